"""The run folder, budgets, and resuming, for every algorithm."""

import contextlib
import errno
import os
import signal
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import evomarl
from evomarl.errors import SettingError, StoredFileError, TrainingError
from evomarl.runs import experiment, resuming
from evomarl.runs.configs import compose, presets
from evomarl.runs.experiment import Experiment
from evomarl.runs.folder import RunFolder
from evomarl.runs.migrations import FORMAT
from evomarl.runs.overrides import settle
from evomarl.runs.watching import Watchers
from tests.helpers import ALGORITHMS, config

SMALL_VDN = "algo.warm_up=100 algo.updates_per_round=2 algo.buffer=3000 algo.episodes_per_round=8"
SETTINGS = {
    "de": "algo.popsize=20 algo.patience=10 budget.episodes=3000",
    "modde": "algo.popsize=30 budget.episodes=1500",
    "lshade": "algo.popsize=30 budget.episodes=1500",
    "random": "algo.popsize=20 budget.episodes=1000",
    "qd": "algo.popsize=64 algo.litter=8 algo.cells=50 budget.episodes=3000",
    "cmaes": "algo.patience=10 budget.episodes=1500",
    "es": "algo.popsize=20 budget.episodes=1000",
    "pgpe": "algo.popsize=20 budget.episodes=1000",
    "snes": "algo.popsize=20 budget.episodes=1000",
    "vdn": f"{SMALL_VDN} budget.episodes=300",
    "qmix": f"{SMALL_VDN} budget.episodes=300",
    "iql": f"{SMALL_VDN} budget.episodes=300",
    "vdn_thesis": f"{SMALL_VDN} budget.episodes=30",
    "mappo": "algo.steps_per_round=600 algo.minibatches=2 budget.episodes=300",
    "ippo": "algo.steps_per_round=600 algo.minibatches=2 budget.episodes=300",
    "nac": "budget.episodes=600",
    "imitation": "algo.updates_per_round=1 algo.learning_rate=0.001 budget.episodes=12",
}
TIMED = ("seconds", "episodes_per_second")


def every_algorithm():
    for algo in ALGORITHMS:
        if algo != "nac":
            yield f"algo={algo} env=switch2 {SETTINGS[algo]}"
        if algo not in ("imitation", "vdn_thesis", "iql", "qmix"):
            env = "mountain_car" if algo == "nac" else "predator_prey5x5"
            yield (
                f"algo={algo} env={env} evaluation.curve_episodes=4 "
                f"evaluation.final_episodes=20 {SETTINGS[algo]}"
            )
    yield f"algo=qd env=mountain_car encoder=normalise encoder.episodes=9 {SETTINGS['qd']}"
    few = "evaluation.curve_episodes=4 evaluation.final_episodes=20"
    yield f"algo=qmix env=simple_spread policy=q_gru {few} {SETTINGS['qmix']}"
    yield f"algo=mappo env=simple_spread env.continuous_actions=true {few} {SETTINGS['mappo']}"
    for noise in set(presets("noise")) - {"auto"}:
        yield (
            f"algo=cmaes env=mountain_car noise={noise} evaluation.curve_episodes=4 "
            "budget.episodes=1500"
        )


def untimed(folder):
    folder = RunFolder(folder)
    rows = [
        {k: repr(v) for k, v in row.items() if k not in TIMED} for row in folder.read_progress()
    ]
    result = {
        k: v for k, v in folder.read_json("result.json").items() if k not in (*TIMED, "threads")
    }
    return rows, result, evomarl.load_policy(folder.path).pack().tolist()


def scalars(folder, tag):
    return [
        (event.step, event.value)
        for event in EventAccumulator(os.fspath(folder)).Reload().Scalars(tag)
    ]


@pytest.mark.slow(but_first=2)
@pytest.mark.parametrize("overrides", sorted(every_algorithm()))
def test_a_killed_run_resumes_exactly_at_another_thread_count(overrides, train, tmp_path):
    whole, broken = train(overrides), RunFolder(tmp_path / "broken")

    def kill(row):
        if row["episodes"] > 0.45 * whole["episodes"]:
            raise SystemExit

    settings = config(f"{overrides} device=cpu checkpoint_seconds=1e-9 threads=1")
    with pytest.raises(SystemExit):
        experiment.run(settings, broken, Watchers(kill))
    assert not broken.has("result.json")
    resuming.resume({**settings, "checkpoint_seconds": 100}, broken, trust=False)
    assert untimed(broken.path) == untimed(whole["run_dir"])
    assert scalars(broken.path, "return") == scalars(whole["run_dir"], "return")


def test_a_run_folder_holds_what_is_promised(train):
    before = Path.cwd()
    result = train("env=checkers budget.episodes=20000")
    folder = RunFolder(result.pop("run_dir"))
    assert Path.cwd() == before and folder.read_json("result.json") == result
    assert (result["status"], result["episodes"], result["engine"]) == ("finished", 20_000, "fused")
    assert result["simulated_steps"] * 5 < result["env_steps"] <= 100 * 20_000
    assert folder.read_config() == config("env=checkers budget.episodes=20000 device=cpu")
    rows = folder.read_progress()
    assert rows[-1]["return"] == result["return"] > rows[0]["return"]
    for tag in ("return", "mean_return", "diversity", "episodes_per_second"):
        assert scalars(folder.path, tag) == [
            (row["episodes"], pytest.approx(row[tag])) for row in rows
        ]
    assert EventAccumulator(os.fspath(folder.path)).Reload().PluginTagToContent("hparams")
    for name in ("policy.pt", "checkpoint.pt"):
        assert torch.load(folder.path / name, weights_only=True)["format"] == FORMAT


@pytest.mark.parametrize(
    ("budget", "reason"),
    [
        ("episodes=10d", "400 episodes"),
        ("env_steps=50000", "env_steps"),
        ("seconds=0.2", "seconds"),
        ("target=-0.6", "target -0.6"),
    ],
)
def test_each_budget_stops_the_run_and_says_so(train, budget, reason):
    result = train(f"budget.{budget}")
    assert reason in result["stop_reason"] and result["seconds"] < 5
    if budget.startswith("env_steps"):
        assert 50_000 <= result["env_steps"] < 50_050


def test_a_raised_budget_ends_as_a_longer_run_does(train, command):
    short, long = train("budget.episodes=10000"), train("budget.episodes=30000")
    assert "is finished" in command("resume", short["run_dir"])[1]
    assert "cannot change algo" in command("resume", short["run_dir"], "algo.F=0.3")[1]
    assert command("resume", short["run_dir"], "budget.episodes=30000")[0] == 0
    assert untimed(short["run_dir"]) == untimed(long["run_dir"])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["es", "mappo", "vdn"])
def test_an_annealed_run_goes_on_learning_when_its_budget_is_raised(train, command, algo):
    folder = RunFolder(train(f"algo={algo} acting=sample {SETTINGS[algo]}")["run_dir"])
    before = folder.read_tensors("checkpoint.pt")["algorithm"]["optimiser"]["weights"]
    assert command("resume", folder.path, "budget.episodes=1400")[0] == 0
    after = folder.read_tensors("checkpoint.pt")["algorithm"]["optimiser"]["weights"]
    assert (after - before).abs().max() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_a_run_that_resumes(number, cli, command, train, tmp_path):
    folder, settings = RunFolder(tmp_path / "run"), "device=cpu budget.episodes=600000"
    process = cli(*settings.split(), "checkpoint_seconds=0.01", "hydra.run.dir=run", wait=False)
    while not folder.has("checkpoint.pt") and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode != 0
    assert number == signal.SIGKILL or folder.read_json("result.json")["status"] == "interrupted"
    assert command("resume", folder.path, "checkpoint_seconds=100")[0] == 0
    assert untimed(folder.path) == untimed(train(settings)["run_dir"])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["de", "qd", "random", "cmaes", "snes", "pgpe", "vdn"])
def test_init_starts_the_search_itself_from_a_saved_team(train, algo):
    """A run never saves a worse team than `init` anyway, so ask the algorithm."""
    first = train("env=checkers budget.episodes=150000")
    found = []
    for start in (f"init='{first['run_dir']}'", "policy=linear"):
        with contextlib.ExitStack() as stack:
            words = ["env=checkers", f"algo={algo}", start]
            run = Experiment(settle(compose(words), words), stack)
            run.step()
        found.append((run.algorithm.best() or (None, run.incumbent.latest))[1])
    assert found[0] >= 0.8 * first["return"] > 40 > found[1]


def test_a_team_of_the_wrong_shape_is_refused(train):
    first = train("budget.episodes=200")["run_dir"]
    with pytest.raises(SettingError, match=r"\(4, 5\).*\(47, 5\)"):
        train("env=checkers", init=first)
    with pytest.raises(SettingError, match="other networks"):
        train("policy=mlp", init=first)


def test_no_run_overwrites_another(train):
    first = train("budget.episodes=200")["run_dir"]
    before = untimed(first)
    with pytest.raises(StoredFileError, match="already holds a run"):
        evomarl.train("budget.episodes=400", run_dir=first)
    with RunFolder(first).locked(), pytest.raises(StoredFileError, match="in use"):
        resuming.resume(RunFolder(first).read_config(), RunFolder(first), trust=False)
    assert untimed(first) == before


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, command, monkeypatch):
    folder = Path(train("budget.episodes=200")["run_dir"])
    before, replace = (folder / "checkpoint.pt").read_bytes(), os.fsync

    def fill_up(descriptor):
        if (folder / ".checkpoint.pt.part").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    status, output = command("resume", folder, "budget.episodes=1000")
    assert status == 1 and "checkpoint.pt: No space left" in output
    assert (folder / "checkpoint.pt").read_bytes() == before and not list(folder.glob("*.part"))


@pytest.mark.parametrize("algo", ["de", "es", "random", "qd", "cmaes", "pgpe", "snes"])
def test_returns_that_are_not_finite_never_win(train, algo):
    result = train(
        f"algo={algo} {SETTINGS[algo]} env=custom "
        "env._target_=tests.samples.poisoned_game engine=batched"
    )
    assert result["return"] == 2


@pytest.mark.parametrize("algo", ["de", "random", "qd", "cmaes", "snes", "vdn"])
def test_the_luckiest_team_is_not_the_one_saved(train, algo):
    result = train(
        f"algo={algo} env=custom env._target_=tests.samples.lottery policy=linear acting=greedy "
        f"engine=batched budget.episodes={5000 if algo == 'vdn' else 100_000}"
    )
    assert (result["return"], result["return_stderr"]) == pytest.approx((0.6, 0))


def test_a_game_with_no_finite_return_fails_clearly(train):
    with pytest.raises(TrainingError, match="return is nan"):
        train(
            "env=custom env._target_=tests.samples.matrix_game "
            "+env.payoffs=[[nan,nan],[nan,nan]] engine=batched budget.episodes=400"
        )
