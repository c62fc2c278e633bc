"""Sampled actions, unlike agents, masks, and the help that every algorithm gets."""

import contextlib
import dataclasses
import math

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test
from scipy import stats

import evomarl
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU
from evomarl.learning.solver import Solver
from evomarl.policies import Acting
from evomarl.rollout.stepped import SteppedEngine
from evomarl.runs.experiment import Experiment
from evomarl.runs.folder import RunFolder
from tests import mistakes
from tests.helpers import config, engine_for, paid, saturated
from tests.samples import matrix_game

SAMPLE = "env=custom env._target_=tests.samples."
LIGHTHOUSE = "env=custom env._target_=examples.lighthouse.lighthouse +env.harbours=3"
ACTINGS = [Acting(), Acting(softmax=True), Acting(epsilon=0.3, sigma=0.2), Acting(True, 0.3, 0.2)]


def started(overrides):
    with contextlib.ExitStack() as stack:
        return Experiment(config(f"device=cpu {overrides}"), stack)


@pytest.mark.slow
def test_a_task_that_needs_sampling_is_learnt(train):
    """The book's best policy goes right with probability 2 - sqrt 2, and earns -6 - 4 sqrt 2."""
    settings = f"{SAMPLE}short_corridor algo=cmaes budget.episodes=100000"
    assert train(f"{settings} acting=auto")["return"] == -200
    result = train(f"{settings} acting=sample")
    assert result["return"] == pytest.approx(-6 - 4 * 2**0.5, abs=0.8)
    team = evomarl.load_policy(result["run_dir"])
    team.reset(seed=0)
    assert np.mean([team.act([[1]]) for _ in range(500)]) == pytest.approx(2 - 2**0.5, abs=0.1)


@pytest.mark.slow
def test_a_task_that_needs_memory_is_learnt(train):
    settings = f"{SAMPLE}recall algo=cmaes budget.episodes=100000"
    assert train(settings)["return"] < 0.55 < 0.98 < train(f"{settings} policy=gru")["return"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cmaes budget.episodes=200000", "vdn budget.episodes=32000"])
def test_a_task_that_needs_masks_and_unlike_agents_is_learnt(train, command, tmp_path, algo):
    result = train(f"{LIGHTHOUSE} algo={algo}")
    assert result["engine"] == "fused" and result["baselines"]["random"] < 0.4
    assert result["return"] == result["figures"]["docked"] > 0.95
    last = RunFolder(result["run_dir"]).read_progress()[-1]
    assert last["game/docked"] == pytest.approx(last["return"])
    command("report", tmp_path, "trust=true")
    assert f"docked {result['return']:.2f}" in (tmp_path / "report/index.html").read_text()


@pytest.mark.slow
def test_choices_and_reals_of_unlike_agents_are_learnt_from_unscaled_inputs(train):
    assert train(f"{SAMPLE}workshop algo=cmaes budget.episodes=60000")["return"] > 19.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        f"{SAMPLE}workshop",
        f"{SAMPLE}workshop policy=gru",
        f"{SAMPLE}workshop assist=false",
        LIGHTHOUSE,
        "env=traffic_junction4",
        "env=predator_prey5x5 policy=mlp policy.shared=false",
        "env=checkers policy.shared=true encoder=pca encoder.episodes=5",
    ],
)
def test_both_engines_play_and_record_alike_however_a_team_acts(overrides):
    fused = started(overrides).arena.engine
    stepped, ids = SteppedEngine(fused.environment, fused.team, CPU, False), torch.arange(30)
    weights = saturated(30, fused.team.size) / 7
    assert fused.name == "fused"
    for acting in ACTINGS[1::2] if "workshop" not in overrides else ACTINGS:
        ours, theirs = (engine.play(weights, ids, ids, 5, acting) for engine in (fused, stepped))
        torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    (outcomes, ours), (_, theirs) = (
        engine.record(weights[0], ids, 5, ACTINGS[-1]) for engine in (fused, stepped)
    )
    for name, tape in vars(ours).items():
        if tape is not None:
            played = ours.played(outcomes.lengths, extra=tape.shape[1] - ours.rewards.shape[1])
            if name == "masks":  # Each pads a narrower agent's in its own way.
                tape, theirs.masks = tape[..., :3], theirs.masks[..., :3]
            torch.testing.assert_close(tape[played], getattr(theirs, name)[played], msg=name)


def test_draws_follow_the_softmax_and_epsilon_within_the_mask():
    engine, ids = engine_for(f"{SAMPLE}workshop"), torch.arange(20_000)
    weights = torch.zeros(engine.team.size)
    weights[:3] = torch.tensor([0, 1, 9]) / 125  # The third is never legal.
    _, tape = engine.record(weights, ids, 0, Acting(softmax=True, epsilon=0.2, sigma=0.3))
    chosen, odds = tape.actions[:, 0, 0], torch.sigmoid(tape.observations[:, 0, 0, 0] / 125)
    expected = float((0.8 * odds + 0.1).mean())
    assert chosen.max() == 1 and stats.binomtest(int(chosen.sum()), 20_000, expected).pvalue > 0.001
    assert stats.kstest(tape.actions[:, 0, 3] / 0.3, "norm").pvalue > 0.001
    assert (tape.actions[:, :2].flatten(1).T.corrcoef() - torch.eye(10)).abs().max() < 0.03
    assert tape.alive[0, :, 2].tolist() == [True, True, False, False, False]


def test_rivals_share_their_draws():
    engine = engine_for(f"{SAMPLE}short_corridor")
    rows, ids = torch.arange(2).repeat_interleave(200), torch.arange(200).repeat(2)
    weights = torch.tensor([[0, 0.3], [0, 0.301]])
    returns = engine.play(weights, rows, ids, 0, Acting(softmax=True)).returns.view(2, -1)
    assert (returns[0] == returns[1]).float().mean() > 0.95 and returns.std() > 5


def test_a_saved_team_samples_wherever_it_plays(train, command):
    folder = train(f"{SAMPLE}short_corridor acting=sample algo=cmaes budget.episodes=5000")[
        "run_dir"
    ]
    team = evomarl.load_policy(folder)

    def actions(seed):
        team.reset(seed=seed)
        return [team.act([[1]])[0] for _ in range(40)]

    assert actions(1) == actions(1) != actions(2)
    assert "+/-" in command("evaluate", folder, "trust=true")[1]
    command("export", folder)
    exported = torch.export.load(f"{folder}/team.pt2").module()
    given = torch.ones(1, 1), exported.empty_memory, torch.ones(1, 2, dtype=torch.bool)
    odds = float(team.pack().softmax(0)[1])
    torch.manual_seed(0)
    share = np.mean([float(exported(*given)[0]) for _ in range(600)])
    assert share == pytest.approx(odds, abs=4 * math.sqrt(0.25 / 600))


def test_a_replay_samples_by_its_seed(train, command):
    folder = train("env=checkers acting=sample algo=cmaes budget.episodes=400")["run_dir"]
    first, again, *others = (command("replay", folder, f"seed={s}")[1] for s in (0, 0, 1, 2))
    assert first == again and {first} != set(others)


@pytest.mark.parametrize(
    ("overrides", "helped"),
    [
        ("env=lumberjacks", True),
        ("env=lumberjacks assist=false", False),
        ("env=lumberjacks algo=modde", False),
        ("env=lumberjacks algo=random", False),
        ("env=checkers", False),
    ],
)
def test_help_is_for_random_games_and_not_for_the_papers_presets(overrides, helped):
    arena = started(overrides).arena
    arena.sample(arena.team.pack()[None], torch.zeros(1, dtype=torch.int64), 10)
    team, penalty = arena.team, arena.soften(torch.tensor(-1.0), torch.tensor(0.0))
    found = team.acting.softmax, len(team.networks) == 1, team.architecture.bias
    assert (*found, team.encoders[0].scaled, bool(penalty > -0.5)) == (helped,) * 5


def test_like_agents_share_a_network_and_are_told_apart():
    team = started(f"{SAMPLE}workshop").arena.team
    assert team.network(0) is team.network(2) is not team.network(1)
    seen = torch.full((1, 2), 125.0)
    assert [team.encode(agent, seen)[0, 1:].tolist() for agent in (0, 2)] == [[1, 0], [0, 1]]
    assert abs(team.encode(0, seen)[0, 0]) < 0.2 and team.encode(1, seen).shape == (1, 2)


def test_a_deterministic_games_large_inputs_are_scaled():
    assert started(f"{SAMPLE}far_corridor").arena.team.encoders[0].scaled


def test_leniency_gets_evolution_past_standing_still(train):
    settings = "env=predator_prey5x5 algo=cmaes budget.episodes=300000"
    assert train(f"{settings} leniency=0")["return"] < 0 < 3 < train(settings)["return"]


@pytest.mark.slow
def test_a_learners_targets_count_penalties_by_the_same_schedule():
    experiment = started(
        f"{SAMPLE}stag_hunt algo=vdn algo.chunk=1 encoder=none budget.episodes=1000 "
        "algo.episodes_per_round=8 algo.scale_rewards=false"
    )
    learner = experiment.algorithm
    for _ in range(25):
        learner.step()
    (chunks,) = learner.replay.sample(1, 300, 1, torch.Generator().manual_seed(0))
    goals = learner.goals(chunks, torch.zeros(2, 2, 300, 3))[0][chunks.real.bool()]
    # A fifth of the budget is spent, of the half over which penalties are phased in.
    assert goals.unique().tolist() == pytest.approx([-30 * 0.4, 0, 5, 11])


def test_curves_and_picking_go_by_the_true_return():
    experiment = started(f"{SAMPLE}stag_hunt algo=cmaes policy.shared=false budget.episodes=1e9")
    team = experiment.arena.team
    reckless, safe = (torch.zeros(team.size) for _ in range(2))
    team.split(reckless)[0]["head_bias"][0, 0] = 50
    for parameters in team.split(safe):
        parameters["head_bias"][0, 1] = 50
    rows = torch.arange(2)
    teams = torch.stack([reckless, safe])
    assert experiment.arena.sample(teams, rows, 5000).mean(dim=1).argmax() == 0
    experiment.incumbent.challenge(teams)
    assert torch.equal(experiment.incumbent.weights, safe)


def test_leniency_leaves_a_game_of_penalties_alone(train):
    folder = train(f"{paid(pay=-1)} algo=snes algo.popsize=10 budget.episodes=10000")["run_dir"]
    assert RunFolder(folder).read_progress()[0]["mean_return"] < -2


@pytest.mark.slow
def test_leniency_does_not_pay_a_team_for_going_back_and_forth(train):
    """Its rewards are for progress, so no true return passes the distance to the goal."""
    settings = f"{SAMPLE}approach algo=es budget.episodes=30000"
    lenient, usual = (
        [row["mean_return"] for row in RunFolder(train(words)["run_dir"]).read_progress()]
        for words in (f"{settings} leniency=0.5", settings)
    )
    assert max(usual) <= 3 < 6 < max(lenient) and usual[-1] > 2


def test_leniency_keeps_returns_within_the_range_that_races_need():
    arena = started("env=lumberjacks algo=cmaes budget.episodes=1e9").arena
    arena.environment = dataclasses.replace(arena.environment, return_range=(-200, 0))
    rows = torch.arange(50)
    assert arena.sample(saturated(50, arena.team.size), rows, 5).max() == 0


def test_leniency_is_refused_where_it_cannot_work(train):
    with pytest.raises(SettingError, match="leniency would have no effect"):
        train("algo=qd leniency=0.5")


@pytest.mark.parametrize(
    ("quirk", "algo"),
    [
        *((quirk, "cmaes") for quirk in ("multi_discrete", "multi_binary", "boxes", "mixed")),
        ("multi_discrete", "vdn algo.warm_up=50"),
    ],
)
def test_an_outside_environments_compound_actions_are_learnt(train, quirk, algo):
    """The environment itself asserts that each action lies in its space."""
    result = train(f"{paid(quirk=quirk)} algo={algo} budget.episodes=1500")
    (action,) = evomarl.load_policy(result["run_dir"]).act([[1, 0]])
    assert result["return"] == 15 and mistakes.Paid(quirk).action_space.contains(action)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|State)")
@pytest.mark.parametrize("game", ["examples.lighthouse.lighthouse", "tests.samples.workshop"])
def test_a_game_with_unlike_agents_is_a_proper_pettingzoo_environment(game):
    options = {"harbours": 3} if "lighthouse" in game else {}
    env = evomarl.parallel_env("custom", _target_=game, **options)
    parallel_api_test(env)
    seen, infos = env.reset(seed=0)
    assert env.state_space.contains(env.state())
    if options:
        assert infos["agent_1"]["action_mask"][2] == 0
        assert env.state()[:3].tolist() == seen["agent_0"].tolist()


@pytest.mark.slow
def test_the_solver_keeps_to_legal_actions():
    def legal(state, agent, mask):
        mask[1] = agent == 0

    game = matrix_game([[1, 9], [2, 8]])
    assert Solver(game).solve().value == 9
    assert Solver(dataclasses.replace(game, legal=legal)).solve().value == 2
