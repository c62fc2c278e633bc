import numpy as np
import pytest
import torch
from evotorch.algorithms import CEM, CMAES, PGPE, SNES, PyCMAES
from hypothesis import given
from hypothesis import strategies as st

import evomarl
from evomarl.bridges.twins import twin
from evomarl.envs.checkers import APPLES
from evomarl.evolution import DifferentialEvolution
from evomarl.kernels.machine import CPU
from evomarl.policies import GREEDY, Acting, make_team
from evomarl.rollout import Meter, make_engine
from evomarl.rollout.stepped import SteppedEngine
from evomarl.settings import build
from tests.helpers import GAMES, POLICIES, config, engine_for, game_and_team, play, saturated


def assert_agrees_with_plain_stepping(engine, weights, seed=0):
    stepping = SteppedEngine(engine.environment, engine.team, CPU, skip_cycles=False)
    ours, plain = play(engine, weights, seed), play(stepping, weights, seed)
    for name in ("returns", "earnings", "lengths", "endings", "final_states"):
        assert torch.equal(getattr(ours, name), getattr(plain, name)), name
    return ours


@pytest.mark.slow(but_first=3)
@pytest.mark.parametrize(
    "overrides",
    [f"env={game}" for game in GAMES]
    + [f"env=checkers policy={policy}" for policy in POLICIES]
    + [
        "env=switch2 env.clock=true policy=mlp policy.hidden=[3,4] "
        "policy.activation=tanh policy.shared=true"
    ],
)
def test_fused_and_batched_engines_agree(overrides):
    engine = engine_for(overrides)
    assert engine.name == "fused"
    assert_agrees_with_plain_stepping(engine, saturated(60, engine.team.size))


@pytest.mark.parametrize(
    ("env", "policy"), [("checkers", "linear"), ("checkers", "mlp"), ("switch2", "linear")]
)
def test_engines_agree_on_evolved_saturated_populations(env, policy):
    problem = evomarl.make_problem(env, policy, device="cpu")
    search = DifferentialEvolution(problem, popsize=400, F=1.5, CR=0.9, bounds=7)
    search.run(200)
    weights = search.population.access_values()
    assert (weights.abs() == 7).float().mean() > 0.5
    outcomes = assert_agrees_with_plain_stepping(problem.arena.engine, weights)
    assert outcomes.simulated.sum() < outcomes.lengths.sum() / 2


@given(
    seed=st.integers(0, 2**32), game=st.sampled_from(["switch4", "checkers"]), fused=st.booleans()
)
def test_skipping_cycles_equals_stepping(seed, game, fused):
    engine = (
        engine_for(f"env={game}") if fused else SteppedEngine(*game_and_team(f"env={game}"), CPU)
    )
    outcomes = assert_agrees_with_plain_stepping(engine, saturated(200, engine.team.size, seed))
    assert outcomes.simulated.sum() < outcomes.lengths.sum() / 4


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["varying", "pca", "vae encoder.updates=20", "normalise"])
def test_engines_agree_behind_an_encoder(encoder):
    settings, (game, _) = (
        config(f"env=checkers encoder={encoder} encoder.episodes=20"),
        game_and_team("env=checkers"),
    )
    meter = Meter(game)
    encoders = build("encoder", settings["encoder"]).fit(game, 0, meter)
    engine = make_engine(game, make_team(game.agents, settings["policy"], 0, encoders), CPU)
    assert meter.episodes == 20 and engine.name == "fused"
    assert (
        len(
            assert_agrees_with_plain_stepping(
                engine, saturated(100, engine.team.size)
            ).returns.unique()
        )
        > 3
    )


@pytest.mark.parametrize(
    "module",
    [
        "tests.samples.Normed",
        "tests.samples.Remembering",
        "tests.samples.Branching",
        "torch.nn.Linear",
    ],
)
def test_a_users_module_plays_in_a_population_as_it_does_alone(module):
    engine = engine_for(f"env=checkers env.max_steps=100 policy._target_={module}")
    weights, env, team = (
        saturated(6, engine.team.size),
        evomarl.parallel_env("checkers"),
        engine.team,
    )
    for row, expected in zip(weights, play(engine, weights).returns, strict=True):
        team.unpack(row)
        team.reset()
        observations, total = env.reset()[0], 0
        while env.agents:
            actions = dict(zip(env.agents, team.act(list(observations.values())), strict=True))
            observations, rewards, *_ = env.step(actions)
            total += sum(rewards.values())
        assert total == pytest.approx(float(expected))


def test_earnings_are_the_positive_rewards_of_the_real_game():
    engine = engine_for("env=checkers")
    team, real = engine.team, twin(config("env=checkers")["env"], engine.environment)
    weights = saturated(40, team.size)
    ours = play(engine, weights)
    eaten = np.bitwise_count(APPLES & ~ours.final_states[:, -1].numpy())
    assert eaten.max() > 1 and (0.99 * eaten <= ours.earnings.numpy() + 1e-9).all()
    assert (ours.earnings.numpy() <= 9.99 * eaten + 1e-9).all()
    torch.testing.assert_close(
        ours.earnings, play(SteppedEngine(real, team, CPU), weights).earnings
    )


def test_an_episode_depends_only_on_the_seed_and_its_id():
    engine = engine_for("env=lumberjacks")
    weights, ids = saturated(2, engine.team.size), torch.arange(50)
    first = engine.play(weights, ids * 0 + 1, ids, 3, GREEDY).final_states
    assert torch.equal(
        engine.play(weights[1:], ids[:7] * 0, ids.flip(0)[:7], 3, GREEDY).final_states,
        first.flip(0)[:7],
    )
    assert len(first.unique(dim=0)) == 50
    assert not torch.equal(engine.play(weights, ids * 0 + 1, ids, 4, GREEDY).final_states, first)


@pytest.mark.parametrize("game", ["checkers", "mountain_car"])
def test_both_engines_record_the_same_steps_and_explore_as_much(game):
    fused = engine_for(f"env={game}")
    stepped, ids = SteppedEngine(fused.environment, fused.team, CPU), torch.arange(40)
    weights = saturated(1, fused.team.size)[0]
    (outcomes, tape), (_, other) = (
        engine.record(weights, ids, 0, GREEDY) for engine in (fused, stepped)
    )
    torch.testing.assert_close(vars(tape), vars(other))
    torch.testing.assert_close(tape.rewards.sum((1, 2)), outcomes.returns.float())
    for engine in (fused, stepped):
        outcomes, tape = engine.record(weights * 0, ids, 0, Acting(epsilon=0.5, sigma=0.5))
        actions = tape.actions[tape.played(outcomes.lengths)]
        spread = actions.std() if game == "mountain_car" else (actions != 0).float().mean() * 5 / 4
        assert float(spread) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: CMAES(p, stdev_init=1, popsize=50, separable=True),
        lambda p: PyCMAES(p, stdev_init=1, popsize=50, separable=True),
        lambda p: SNES(p, stdev_init=1, popsize=50),
        lambda p: CEM(p, stdev_init=1, popsize=100, parenthood_ratio=0.2),
        lambda p: PGPE(
            p, stdev_init=1, popsize=50, center_learning_rate=0.5, stdev_learning_rate=0.1
        ),
    ],
)
def test_evotorchs_own_searchers_learn_on_the_problem(make):
    search = make(evomarl.make_problem("compressed_checkers", device="cpu"))
    search.step()
    first = search.status["mean_eval"]
    search.run(150)
    assert search.status["mean_eval"] > first + 5
