"""`make bench`: each path beside its peer, in one run. Name sections to run only those."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from operator import attrgetter

import numpy as np
import torch

import evomarl.evolution  # Before EvoTorch, which it quietens.
from benchmarks.learners import es, ippo
from benchmarks.ma_gym_play import plain_rate, real_game
from benchmarks.plain_vdn import PlainVDN
from benchmarks.ports import ports
from benchmarks.timing import HEADER, Ratio, command, medians, rate, train
from evomarl.runs.configs import compose
from evomarl.runs.experiment import Experiment
from evomarl.runs.folder import RunFolder

RANDOM_GAMES = (
    "predator_prey5x5",
    "predator_prey7x7",
    "lumberjacks",
    "traffic_junction4",
    "traffic_junction10",
    "combat",
)


def stepper(step, units=1):
    step()
    return lambda: rate(lambda: [step(), units][1])


def evox_generations(size, width):
    """EvoX's DE on a sphere, eager or compiled, whichever is faster here."""
    from evox.algorithms import DE
    from evox.problems.numerical import Sphere
    from evox.workflows import StdWorkflow

    bound = torch.full((width,), 7.0)
    workflow = StdWorkflow(DE(size, -bound, bound, differential_weight=0.7), Sphere())
    workflow.init_step()
    steps = [workflow.step]
    with contextlib.suppress(Exception):  # Compiling needs a C++ compiler.
        compiled = torch.compile(workflow.step)
        for _ in range(3):
            compiled()
        steps.append(compiled)
    return [stepper(step) for step in steps]


def de():
    runs = {
        "Checkers, 2,350 members, CR 0.1": ("checkers", 2350, 0.1, 5000),
        "Checkers, 2,350 members, CR 0.9": ("checkers", 2350, 0.9, 5000),
        "Switch2, 200 members": ("switch2", 200, 0.1, 1000),
    }
    evox = evox_generations(2350, 470)
    for name, (env, size, crossover, target) in runs.items():
        overrides = (
            f"env={env} algo.popsize={size} algo.CR={crossover} budget.episodes={1000 * size}"
        )
        results = []

        def ours(
            overrides=overrides,
            results=results,
        ):
            results.append(train(f"{overrides} seed={len(results)}"))
            return results[-1]["episodes"] / results[-1]["seconds"]

        speed, real, *peers = medians(
            ours,
            lambda env=env: plain_rate([f"env={env}"], "episodes"),
            *evox * (env == "checkers"),
        )
        played, simulated, steps = (
            sum(r[key] for r in results) for key in ("episodes", "simulated_steps", "env_steps")
        )
        note = (
            f"{simulated / played:.1f} steps simulated, {(steps - simulated) / played:.1f} skipped"
        )
        yield Ratio(f"DE run on {name}, against ma-gym", "episodes", speed, real, target, note)
        for mode, peer in zip(("eager", "compiled"), peers, strict=False):
            yield Ratio(
                f"The same, against {mode} EvoX on a sphere", "generations", speed / size, peer, 3
            )


def limit(episodes=1_000_000):
    from benchmarks import limit_de

    problem = evomarl.make_problem("checkers", bounds=7)
    teams = problem.generate_values(500)
    assert np.allclose([*map(limit_de.episode_return, teams.numpy())], problem.score(teams))
    limit_de.evolve(200, 1, 0)
    seeds = itertools.count(), itertools.count()

    def ours():
        settings = f"env=checkers threads=1 budget.episodes={episodes} seed={next(seeds[0])}"
        return episodes / train(settings)["seconds"]

    def theirs():
        return rate(
            lambda: [limit_de.evolve(200, episodes // 200, next(seeds[1])), episodes][1], 0.01
        )

    name = "The default DE on Checkers, against a kernel written for it alone, one core"
    yield Ratio(name, "episodes", *medians(ours, theirs, repeats=5), 0.7)


def host():
    """What driving a card costs the host, on a driver that runs nothing."""
    from tests.cuda.idle import on_idle_driver

    name = "The host's part of the default DE on a card, against a generation at a time"
    yield Ratio(name, "generations", *on_idle_driver("time"), 10)


def games():
    for game in RANDOM_GAMES:
        problem = evomarl.make_problem(game, bounds=7, device="cpu")
        batch, arena = problem.generate_batch(1000), problem.arena

        def evaluate(problem=problem, batch=batch, arena=arena):
            before = arena.env_steps
            problem.evaluate(batch)
            return arena.env_steps - before

        evaluate()
        speeds = medians(
            lambda work=evaluate: rate(work, 0.5),
            lambda game=game: plain_rate([f"env={game}"], "steps", 0.7),
        )
        yield Ratio(f"{game}, linear teams, against ma-gym", "steps", *speeds, 200)


def vdn():
    for env, options in (("switch2", ["env.full_observable=false"]), ("checkers", [])):
        plain = PlainVDN(real_game(env, *options))
        with contextlib.ExitStack() as stack:
            experiment = Experiment(
                compose(["algo=vdn_thesis", f"env={env}", "device=cpu", *options]), stack
            )
            for _ in range(50):
                experiment.step()
            # A step is one training episode, so validation episodes cost time and earn nothing.
            speeds = medians(
                stepper(experiment.step), lambda plain=plain: plain.episodes_per_second(8)
            )
        yield Ratio(f"vdn_thesis on {env}, against a plain loop", "episodes", *speeds, 4)


def hosted():
    from evotorch.neuroevolution import GymNE

    for id, size in (("CartPole-v1", 100), ("CartPole-v1", 1000), ("Acrobot-v1", 100)):
        theirs = GymNE(id, "Linear(obs_length, act_length, bias=False)", initial_bounds=(-1, 1))
        words = f"algo=snes env.id={id} assist=false noise=fixed noise.episodes=1 device=cpu"
        with contextlib.ExitStack() as stack:
            config = compose(f"{words} threads=1".split())
            ours = Experiment(config, stack).algorithm.problem

            def steps(problem, counter, size=size):
                before = counter(problem)
                problem.evaluate(problem.generate_batch(size))
                return counter(problem) - before

            pairs = (ours, attrgetter("arena.env_steps")), (theirs, attrgetter("interaction_count"))
            speeds = medians(*(partial(rate, partial(steps, *pair)) for pair in pairs))
        name = f"{size:,} linear policies on {id}, against GymNE, one core"
        yield Ratio(name, "steps", *speeds, 2)


def workers():
    speeds = []
    for count in (2, 1):
        overrides = [
            "env=gymnasium",
            "env.id='benchmarks.slow_env:SlowPendulum-v0'",
            "algo=snes",
            "algo.popsize=40",
        ]
        with contextlib.ExitStack() as stack:
            overrides += ["noise=fixed", "noise.episodes=1", "device=cpu", f"workers={count}"]
            problem = Experiment(compose(overrides), stack).algorithm.problem
            batch = problem.generate_batch(40)
            speeds += medians(
                stepper(lambda problem=problem, batch=batch: problem.evaluate(batch), 40 * 50)
            )
    yield Ratio("Two workers against one, at 1 ms a step", "steps", *speeds, 1.7)


def cmaes():
    import cma

    for size in (22, 200):
        peer = cma.CMAEvolutionStrategy(np.ones(470), 1, {"popsize": size, "verbose": -9})

        def generation(peer=peer):
            candidates = peer.ask()
            peer.tell(candidates, np.square(candidates).sum(axis=1))

        def ours(size=size):
            result = train(
                f"algo=cmaes env=checkers algo.popsize={size} algo.patience=null budget.seconds=1.5"
            )
            return result["episodes"] / size / result["seconds"]

        name = f"CMA-ES on Checkers, {size} x 470, against pycma on a sphere"
        yield Ratio(name, "generations", *medians(ours, stepper(generation)), 2)


def sharing():
    """Two default runs at once, each against one alone."""

    def episodes_per_second(env, count):
        with tempfile.TemporaryDirectory() as folder:
            runs = [RunFolder(f"{folder}/{number}") for number in range(count)]
            line = [sys.executable, "-m", "evomarl", f"env={env}", "budget.seconds=4"]
            quiet = {"stdout": subprocess.DEVNULL}
            for process in [
                subprocess.Popen([*line, f"hydra.run.dir={r.path}"], **quiet) for r in runs
            ]:
                process.wait()
            results = [run.read_json("result.json") for run in runs]
        return min(result["episodes"] / result["seconds"] for result in results)

    for env in ("switch2", "checkers"):
        speeds = medians(*(partial(episodes_per_second, env, count) for count in (2, 1)))
        yield Ratio(f"The slower of two runs on {env}, against one alone", "episodes", *speeds, 0.4)


def start_up():
    """Not a ratio: seconds and peak memory of whole commands."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(command, cwd=folder, env={**os.environ, "NUMBA_CACHE_DIR": folder})
        cold, memory = run("algo=de", "env=switch2")
        warm, asking = medians(lambda: run("algo=de", "env=switch2")[0], lambda: run("--help")[0])
    print(
        f"Main command: {cold:.1f} s on first use, {warm:.1f} s warm, {memory:.2f} GB at "
        f"most. --help: {asking:.2f} s.\n"
    )
    yield from ()


SECTIONS = {
    section.__name__: section
    for section in (
        start_up,
        de,
        limit,
        host,
        games,
        ports,
        vdn,
        ippo,
        es,
        hosted,
        cmaes,
        workers,
        sharing,
    )
}

if __name__ == "__main__":
    header = HEADER
    for section in sys.argv[1:] or SECTIONS:
        for ratio in SECTIONS[section]():
            print(f"{header}\n{ratio.row()}".strip(), flush=True)
            header = ""
