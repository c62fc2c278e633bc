"""`make bench-scale`: each algorithm, policy, kind of environment, size and sub-command.

Each path runs through Python, which also fills the kernel cache, and then as a command of its own.
Name sections to run only those.
"""

import contextlib
import io
import os
import re
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import evomarl
from benchmarks.ma_gym_play import plain_rate
from benchmarks.timing import command
from evomarl.cli import commands
from evomarl.runs.configs import expand, presets
from evomarl.runs.folder import RunFolder

HEADER = (
    "| path | steps a second | against a plain loop | Python, s | command, s | command, GB |\n"
    + "| --- " * 6
    + "|"
)
#: No default was tuned on this game.
GAME = "env=checkers env.full_observable=true"
SECONDS = 2
LEARNERS = ("vdn", "vdn_thesis", "qmix", "iql", "mappo", "ippo", "nac", "imitation")
OTHER_GAMES = {"nac": "env=swimmer", "imitation": "env=switch4"}


def timed(work):
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return time.perf_counter() - started


def run(name, overrides, peer=True, episodes=None):
    """A row for one training run. Its times leave out the training itself."""
    words = ["device=cpu", *overrides.split()]
    shutil.rmtree("run", ignore_errors=True)
    evomarl.train(*words, "budget.seconds=0.3", run_dir="run/warm")
    words.append(f"budget.episodes={episodes}" if episodes else f"budget.seconds={SECONDS}")
    in_python = timed(lambda: evomarl.train(*words, run_dir="run/python"))
    as_command, memory = command(*words, "hydra.run.dir=run/command")
    first, second = (RunFolder(f"run/{n}").read_json("result.json") for n in ("python", "command"))
    speed = (first["env_steps"] + second["env_steps"]) / (first["seconds"] + second["seconds"])
    ratio = f"{speed / plain_rate(overrides.split(), 'steps', 1):,.1f}" if peer else ""
    times = f"{in_python - first['seconds']:.1f} | {as_command - second['seconds']:.1f}"
    return f"| {name.format(**first)} | {speed:,.0f} | {ratio} | {times} | {memory:.2f} |"


def algorithms():
    for algo in presets("algo"):
        game = OTHER_GAMES.get(algo, GAME)
        if algo == "evotorch":
            game += " algo._target_=evotorch.algorithms.SNES"
        yield run(f"`algo={algo}`", f"algo={algo} {game}", peer=algo not in LEARNERS)


def policies():
    for policy in ("mlp", "gru", "lstm"):
        yield run(f"`policy={policy}`", f"{GAME} policy={policy}")
    yield run("A module of your own", f"{GAME} policy._target_=examples.gated_policy.Gated")


def environments():
    own = "env=custom env._target_=examples.rendezvous.rendezvous +env.size=30 +env.max_steps=50"
    yield run("A compiled game of your own", own, peer=False)
    few = "evaluation.curve_episodes=2 evaluation.final_episodes=2 algo.popsize=50"
    for library, id in (
        ("gymnasium", "Pendulum-v1"),
        ("pettingzoo", "mpe2.simple_spread_v4"),
        ("ma_gym", "Switch4-v0"),
    ):
        yield run(f"`env={library}`, {id}", f"env={library} env.id={id} {few}")


def larger_games():
    for algo, game in (
        ("es", "env=simple_spread env.N=12"),
        ("mappo", "env=lbf env.task=20x20-8p-6f"),
        ("mappo", "env=vmas env.id=transport evaluation.final_episodes=20"),
        ("mappo", "env.id=rware-tiny-2ag-v2 evaluation.final_episodes=2 env.max_steps=50"),
    ):
        yield run(
            f"`algo={algo} {game.partition(' evaluation')[0]}`", f"algo={algo} {game}", peer=False
        )


def sizes():
    yield run("DE, 20 members", f"{GAME} algo.popsize=20")
    for size in (1000, 10_000, 100_000):  # Equal generations, so that the jobs differ only in size.
        yield run(f"DE, {size:,} members", f"{GAME} algo.popsize={size}", episodes=50 * size)
    for hidden in ("[36,36]", "[176,176]"):
        for algo in ("de", "qd", "cmaes"):
            overrides = f"{GAME} algo={algo} policy=mlp policy.hidden={hidden}"
            yield run(f"`algo={algo}`, {{weights:,}} weights", overrides)


def whole(name, in_python, *words):
    """A row for work that is timed from start to end."""
    seconds = timed(in_python)
    return f"| {name} | | | {seconds:.1f} | " + "{:.1f} | {:.2f} |".format(*command(*words))


def sub_commands():
    folder = Path(evomarl.train("env=lumberjacks", "budget.episodes=1", run_dir="team")["run_dir"])
    for name in ("evaluate", "replay", "export"):
        yield whole(f"`{name}`", lambda name=name: getattr(commands, name)(folder), name, folder)
    more = {"episodes": 1000}
    yield whole(
        "`resume`",
        lambda: commands.resume(folder, budget=more),
        *("resume", folder, "budget.episodes=2000"),
    )
    for game in ("switch4", "checkers"):
        yield whole(f"`solve {game}`", lambda game=game: commands.solve(game), "solve", game)


def many_runs():
    for jobs in (20, 200):
        words = ["budget.episodes=2000", "algo.F=0.5,0.7", "algo.CR=0.1,0.9"]
        words += [f"seed=range({jobs // 4})", "device=cpu"]

        def in_python(words=words, jobs=jobs):
            for number, job in enumerate(expand(words)):
                evomarl.train(*job, run_dir=f"python{jobs}/{number}")

        yield whole(f"A sweep of {jobs} jobs", in_python, "-m", *words, f"hydra.sweep.dir={jobs}")
    for count in (50, 2000):
        folder = Path(f"runs{count}")
        for number in range(count):
            config = (
                shutil.copytree(f"200/{number * 7 % 200}", folder / str(number)) / "config.yaml"
            )
            config.write_text(re.sub(r"(?m)^seed: .*", f"seed: {number}", config.read_text()))
        name = f"`report` over {count:,} runs"
        yield whole(name, lambda folder=folder: commands.report(folder), "report", folder)


def studies():
    for name, words in (
        ("compare", ["env=switch2,checkers", "algo=de,random", "seeds=25"]),
        ("tune", ["env=checkers", "algo=de", "trials=30"]),
    ):
        words = [*words, "budget.episodes=2000"]
        in_python = partial(getattr(evomarl, name), *words, out=f"python-{name}")
        yield whole(f"`{name} {' '.join(words[:-1])}`", in_python, name, *words, f"out={name}")


SECTIONS = {
    section.__name__: section
    for section in (
        algorithms,
        policies,
        environments,
        larger_games,
        sizes,
        sub_commands,
        many_runs,
        studies,
    )
}

if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.fspath(Path.cwd())  # Commands import the examples from here.
    sys.path.insert(0, os.environ["PYTHONPATH"])
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for section in sys.argv[1:] or SECTIONS:
            for row in SECTIONS[section]():
                print(row, flush=True)
