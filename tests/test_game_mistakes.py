"""A mistake in a user's compiled game is refused, or handled rightly."""

import math
from pathlib import Path

import numba
import pytest
import torch

import evomarl
from evomarl.errors import EvomarlError
from evomarl.kernels import Kernel
from evomarl.kernels.machine import CPU
from evomarl.rollout.stepped import SteppedEngine
from evomarl.runs.folder import RunFolder
from tests.helpers import contents, custom, engine_for, play


@pytest.mark.slow
def test_an_input_emitted_twice_adds_up_in_every_engine(train):
    result = train(f"{custom('tally')} budget.episodes=20000")
    assert result["return"] == RunFolder(result["run_dir"]).read_progress()[-1]["return"] == 6


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("past_the_inputs", r"index outside the inputs.*mistakes\.py, line"),
        ("before_the_inputs", "index outside the inputs"),
        ("past_the_inputs engine=batched", "index outside the inputs"),
        ("past_the_inputs algo=vdn algo.discount=0", "index outside the inputs"),
        ("infinite_input", "not finite"),
        ("past_a_table", r"index 30 is out of bounds.*mistakes\.py, line"),
        ("lottery", "set deterministic=False"),
        ("fraction", "cannot hold 30.5; set state_dtype"),
        ("observing_moves", "read-only"),
        ("numpy_draw", r"numpy_draw .*uniform\(rng\), normal\(rng\)"),
        ("imported_draw", "no seed reaches"),
        ("python_draw", "no seed reaches"),
    ],
)
def test_a_fault_that_random_play_never_meets_is_named(train, fault, message):
    with pytest.raises(EvomarlError, match=message):
        train(f"{custom('corridor')} budget.episodes=3000 +env.fault={fault}")


def test_a_false_score_fails_the_run_early_and_stays_out_of_reports(train, command, tmp_path):
    with pytest.raises(EvomarlError, match=r"independent play .* the policy module is random"):
        train(f"{custom('quiz')} policy._target_=tests.mistakes.Restless budget.episodes=1000000")
    (folder,) = tmp_path.iterdir()
    result = RunFolder(folder).read_json("result.json")
    assert result["status"] == "failed" and result["episodes"] <= 20_000
    assert evomarl.load_policy(folder, trust=True).size == 21
    command("report", folder)
    assert ",1,1,," in (folder / "report/summary.csv").read_text()


def test_a_kernel_that_scores_a_random_game_wrongly_is_caught(train, monkeypatch):
    from evomarl.rollout.fused import FusedEngine

    honest = FusedEngine.play

    def flattering(*arguments):
        outcomes = honest(*arguments)
        return outcomes._replace(returns=outcomes.returns + 0.01)

    monkeypatch.setattr(FusedEngine, "play", flattering)
    with pytest.raises(EvomarlError, match="independent play"):
        train("env=lumberjacks budget.episodes=2000")


@pytest.mark.slow
def test_tiny_rewards_are_learnt_and_a_target_is_relative_to_them(train):
    result = train(f"{custom('quiz')} +env.pay=1e-10 budget.episodes=20000 budget.target=6e-10")
    assert result["return"] == pytest.approx(6e-10, rel=1e-9, abs=0)
    assert "reached" in result["stop_reason"]


@pytest.mark.slow
def test_an_edited_enum_is_never_run_from_the_cache(train, monkeypatch):
    for pay in (1, 5):
        monkeypatch.setenv("PAY", str(pay))
        assert train(f"{custom('enum_quiz')} budget.episodes=200")["return"] == pay


def test_a_value_of_an_unknown_kind_is_never_cached():
    def kernel_for(amount):
        raised = numba.vectorize(["float32(float32)"])(lambda x: x + amount)

        def body(i, lane, out):
            out[i] = raised(out[i])

        return Kernel(body)

    for amount in (1, 2):
        kernel_for(amount)(1, out := torch.zeros(1))
        assert out == amount


@pytest.mark.parametrize("algo", ["de", "vdn policy=linear"])
def test_an_edited_game_is_not_resumed_on_its_old_scores(train, command, monkeypatch, algo):
    monkeypatch.setenv("PAY", "10")
    folder = Path(train(f"{custom('edited_quiz')} algo={algo} budget.episodes=400")["run_dir"])
    before = contents(folder)
    monkeypatch.setenv("PAY", "1")
    status, output = command("resume", folder, "budget.episodes=4000", "trust=true")
    assert status == 1 and "has changed" in output and "init=" in output
    assert contents(folder) == before


def test_scores_that_are_not_finite_give_one_action_in_every_engine():
    fused = engine_for(
        "env=custom env._target_=tests.samples.matrix_game +env.payoffs=[[0,0,0],[1,1,1],[2,2,2]]"
    )
    nan, inf = math.nan, math.inf
    scores = [[0, nan, 1], [nan, 1, 0], [nan, nan, nan], [nan, -inf, nan], [0, inf, nan]]
    weights = torch.tensor(scores).repeat(1, 2)
    for engine in (fused, SteppedEngine(fused.environment, fused.team, CPU)):
        assert play(engine, weights).returns.tolist() == [2, 1, 0, 0, 1]
