"""DE's one-kernel generations, and float32 training, against the plain ways."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import evomarl
from evomarl.errors import EvomarlError
from evomarl.evolution import DifferentialEvolution
from evomarl.runs.folder import RunFolder
from tests.helpers import engine_for, play, saturated


@given(
    size=st.integers(4, 40),
    crossover=st.floats(0, 1),
    dither=st.floats(0, 1),
    patience=st.none() | st.integers(1, 60),
    seed=st.integers(0, 2**31),
)
def test_bursts_give_the_plain_generations_to_the_bit(size, crossover, dither, patience, seed):
    settings = {"popsize": size, "CR": crossover, "dither": dither, "patience": patience}
    fast, plain = (
        DifferentialEvolution(
            evomarl.make_problem("switch2", seed=seed), F=0.6, bounds=7, bursts=on, **settings
        )
        for on in (True, False)
    )
    for _ in range(60):
        fast.step()
    assert fast.steps_count > 90
    plain.run(fast.steps_count)
    torch.testing.assert_close(
        fast.state_dict()["members"], plain.state_dict()["members"], rtol=0, atol=0
    )
    counts = [(s.restarts, s.evaluations, s.problem.arena.env_steps) for s in (fast, plain)]
    assert counts[0] == counts[1] and fast.best()[1] == plain.best()[1]


def test_every_engine_stops_at_the_same_generation(train):
    settings = "algo.popsize=10 budget.target=-0.6 budget.episodes=3333 seed=1"
    fused, batched = (train(f"{settings} engine={engine}") for engine in ("auto", "batched"))
    assert all(fused[name] == batched[name] for name in ("return", "episodes", "env_steps"))
    assert train("algo.popsize=10 budget.episodes=3333")["episodes"] == 3333


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["linear", "mlp", "q_gru"])
def test_float32_plays_nearly_every_episode_as_float64_does(policy):
    engine = engine_for(f"env=checkers policy={policy}")
    weights, rows = (
        saturated(400, engine.team.size) / (1 if policy == "linear" else 14),
        torch.arange(400),
    )
    engine.rough = True
    rough = engine.train(weights, rows, rows, 0, engine.team.acting)
    assert (rough.returns == play(engine, weights).returns).double().mean() >= 0.99


def test_a_team_trained_in_float32_is_reported_by_its_float64_score(train, monkeypatch):
    """Training is made to flatter every team, as rounding might flatter one."""
    best = DifferentialEvolution.best
    monkeypatch.setattr(DifferentialEvolution, "best", lambda s: (best(s)[0], best(s)[1] + 1))
    result = train("precision=float32 budget.episodes=20000")
    assert RunFolder(result["run_dir"]).read_progress()[-1]["return"] == result["return"]
    assert evomarl.evaluate(result["run_dir"])["return"] == result["return"]
    with pytest.raises(EvomarlError, match="independent play"):
        train("budget.episodes=20000")
