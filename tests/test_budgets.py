"""Budgets, targets and baselines mean the same for every algorithm."""

import contextlib
import time

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import evomarl
from evomarl.analysis.groups import Run
from evomarl.errors import EvomarlError
from evomarl.runs import experiment
from evomarl.runs.folder import RunFolder
from tests import mistakes
from tests.helpers import config, contents, paid

ON_A_RANDOM_GAME = ["de", "random", "qd", "cmaes", "pgpe", "cmaes noise=bernstein", "vdn"]
QUICK = "evaluation.final_episodes=20 evaluation.curve_episodes=20"


@pytest.fixture
def pretend_time(monkeypatch):
    """Only the steps of the Paid environment take time: 5 ms each."""
    monkeypatch.setattr(mistakes.Paid, "seconds", 0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: mistakes.Paid.seconds)


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize("algo", ON_A_RANDOM_GAME)
def test_a_budget_of_steps_is_kept_with_a_tenth_for_picking(train, algo):
    result = train(f"algo={algo} env=lumberjacks budget.env_steps=100000 {QUICK}")
    assert result["env_steps"] == pytest.approx(100_000, rel=0.02)
    assert result["picking_episodes"] == pytest.approx(0.1 * result["episodes"], abs=3)


@pytest.mark.parametrize("algo", ["de", "lshade", "qd", "snes", "vdn", "nac env=mountain_car"])
def test_a_budget_of_episodes_is_kept(train, algo):
    assert train(f"algo={algo} budget.episodes=333 {QUICK}")["episodes"] == pytest.approx(
        333, abs=3
    )


@pytest.mark.parametrize("algo", ["de", "qd", "cmaes", "vdn", "nac"])
def test_a_budget_of_time_is_kept_on_a_slow_game_and_scoring_adds_little(train, pretend_time, algo):
    game = paid(quirk="float64" if algo == "nac" else "seeded", length=10)
    result = train(f"algo={algo} {game} env.idle_action=0 budget.seconds=10")
    assert result["seconds"] == pytest.approx(10, rel=0.03)
    assert mistakes.Paid.seconds < 15


def test_curves_and_saving_are_off_the_training_clock(train, pretend_time):
    settings = "evaluation.curve_episodes=50 checkpoint_seconds=1e-9 budget.episodes=400"
    result = train(f"algo=cmaes {paid(quirk='seeded')} {settings}")
    assert result["seconds"] == pytest.approx(0.005 * result["env_steps"])


def test_a_short_run_of_a_learner_has_a_curve_to_draw(train):
    folder = train("algo=vdn env=lumberjacks budget.env_steps=200000")["run_dir"]
    assert len(RunFolder(folder).read_progress()) > 30


@pytest.mark.parametrize("budget", [21_000, 22_000, 23_000])
def test_the_last_generation_reaches_the_saved_team(train, monkeypatch, budget):
    """The search is handed the one good team only in its last generations."""
    from evomarl.evolution.cmaes import RacedCMAES

    step = RacedCMAES.step

    def late(descent):
        step(descent)
        descent.m = torch.tensor([0.0, 50.0 * (descent.problem.arena.episodes > 0.96 * budget)])

    monkeypatch.setattr(RacedCMAES, "step", late)
    assert (
        train(f"algo=cmaes env=mountain_car assist=false budget.episodes={budget}")["return"] > -100
    )


def test_a_target_on_a_random_game_is_confirmed_and_a_report_agrees(train, command, tmp_path):
    settings = "algo=cmaes env=mountain_car_noisy budget.target=-127 budget.episodes=20000"
    results = [train(f"{settings} seed={seed}") for seed in range(6)]
    reached = [result for result in results if "reached" in result["stop_reason"]]
    assert reached and all(result["return"] >= -127 for result in reached)
    for result in results:
        cost = Run.read(RunFolder(result["run_dir"])).cost_of(-127, "episodes")
        assert cost == (result["episodes"] if result["return"] >= -127 else float("inf"))


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ("budget.episodes=20000", "budget.episodes=2000", "20,000 episodes of a budget of 2,000"),
        ("budget.seconds=0.05", "budget.episodes=1e7", "raise budget.seconds, or set it to null"),
    ],
)
def test_a_changed_budget_must_leave_something_to_do(train, command, first, then, message):
    folder = train(first)["run_dir"]
    before = contents(folder)
    status, output = command("resume", folder, then)
    assert status == 1 and message in output and contents(folder) == before


def test_an_encoder_may_not_take_the_whole_budget(train):
    with pytest.raises(EvomarlError, match="takes the whole budget of episodes"):
        train("encoder=normalise budget.episodes=50")


def test_episodes_that_overflow_the_buffer_are_refused_at_once():
    settings = config("algo=vdn env=checkers env.max_steps=1000000 budget.seconds=2")
    with (
        contextlib.ExitStack() as stack,
        pytest.raises(EvomarlError, match=r"overflow algo\.buffer"),
    ):
        experiment.Experiment(settings, stack)


def test_baselines_are_those_of_the_real_game(train):
    ours = train("env=lumberjacks budget.episodes=100")
    real = train(
        "env=ma_gym env.id=Lumberjacks-v0 env.idle_action=0 algo=cmaes budget.episodes=1e9 "
        "budget.target=-500 evaluation.final_episodes=2 evaluation.curve_episodes=2"
    )
    for name in ("random", "idle"):
        gap = abs(ours["baselines"][name] - real["baselines"][name])
        assert gap < 3.5 * real["baselines_stderr"][name] < 15


def test_a_useless_team_is_called_useless_everywhere(train, command, tmp_path):
    folder = train("env=predator_prey5x5 assist=false budget.episodes=10000")["run_dir"]
    verdict = "not clearly better than standing still"
    output = command("resume", folder, "budget.episodes=20000")[1]
    assert verdict in output and "standing still -2.00" in output and "random play -10." in output
    result = RunFolder(folder).read_json("result.json")
    assert result["baselines"]["idle"] == -2 and result["no_better_than"] == ["idle"]
    board = EventAccumulator(folder).Reload()
    assert {event.value for event in board.Scalars("return/standing still")} == {-2}
    assert verdict.encode() in board.Tensors("verdict")[0].tensor_proto.string_val[0]
    command("report", tmp_path)
    for name in ("index.html", "summary.csv"):
        assert verdict in (tmp_path / "report" / name).read_text(encoding="utf-8")
    assert evomarl.train("budget.episodes=9000", run_dir=tmp_path / "good")["no_better_than"] == []
