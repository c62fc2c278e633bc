"""Evolution strategies, and the engines that play a cloud of members without their weights."""

import pytest
import torch

import evomarl
from evomarl.errors import SettingError
from evomarl.evolution import heats
from evomarl.evolution.es import pair_gaps
from evomarl.kernels import machine
from evomarl.kernels.machine import CPU
from evomarl.policies import Acting
from evomarl.rollout.centred import CentredEngine
from evomarl.rollout.stepped import SteppedEngine, is_wide
from evomarl.rollout.tiled import TiledEngine
from evomarl.runs.folder import RunFolder
from tests.helpers import cloud_of, engine_for, game_and_team, play, saturated

SAMPLING = Acting(softmax=True)
DENSE = [
    "env=traffic_junction10 policy=es_mlp policy.shared=true",
    "env=traffic_junction10 policy=q_mlp policy.bias=false policy.hidden=[5,33]",
    "env=custom env._target_=tests.samples.workshop policy=mlp",
]


@pytest.mark.parametrize("policy", ["policy=lstm", "policy._target_=examples.gated_policy.Gated"])
def test_members_are_mirrored_and_of_low_rank_and_the_gradient_sums_their_noise(policy):
    _, team = game_and_team(f"env=checkers {policy}")
    cloud, amounts = cloud_of(team, 5), torch.linspace(-1, 2, 5)
    noise = cloud[torch.arange(10)] - cloud.centre
    torch.testing.assert_close(noise[::2], -noise[1::2])
    torch.testing.assert_close(cloud.weighted_noise(amounts), amounts @ noise[::2])
    matrices = [matrix for matrix in team.split(noise[0])[0].values() if matrix.ndim == 2]
    assert max(torch.linalg.matrix_rank(matrix, rtol=1e-4) for matrix in matrices) == 2
    part, places = cloud.only(members := torch.tensor([7, 2, 6]))
    assert len(part) == 4 and torch.equal(part[places], cloud[members])


@pytest.mark.slow
@pytest.mark.parametrize("overrides", DENSE)
def test_tiles_play_a_cloud_as_its_rows_play_on_any_number_of_threads(overrides):
    tiled = engine_for(overrides)
    cloud, episodes = cloud_of(tiled.team, 40), torch.arange(150)
    members = torch.randint(80, (150,), generator=torch.Generator().manual_seed(0))
    results = []
    for threads in (1, machine.available_threads()):
        with machine.threads(threads):
            results.append(tiled.skim(cloud, members, episodes, 3, SAMPLING))
    torch.testing.assert_close(*results, atol=0, rtol=0)
    rows = cloud[torch.arange(80)]
    exact = SteppedEngine(tiled.environment, tiled.team, CPU).play(
        rows, members, episodes, 3, SAMPLING
    )
    assert isinstance(tiled, TiledEngine) and len(exact.returns.unique()) > 5
    for ours in (results[0], tiled.skim(rows, members, episodes, 3, SAMPLING)):
        assert torch.isclose(ours.returns, exact.returns, atol=1e-3).double().mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("overrides", DENSE)
def test_a_cards_engine_plays_a_cloud_and_records_its_centre_as_torch_does(overrides):
    game, team = game_and_team(overrides)
    centred, stepped = CentredEngine(game, team, CPU), SteppedEngine(game, team, CPU)
    centred.rough, cloud, episodes = True, cloud_of(team, 40), torch.arange(150)
    members = torch.randint(80, (150,), generator=torch.Generator().manual_seed(0))
    pairs = [
        (
            centred.skim(cloud, members, episodes, 3, SAMPLING),
            stepped.play(cloud[torch.arange(80)], members, episodes, 3, SAMPLING),
        ),
        [engine.record(cloud.centre, episodes, 3, SAMPLING)[0] for engine in (centred, stepped)],
    ]
    for ours, exact in pairs:
        assert len(exact.returns.unique()) > 5
        assert torch.isclose(ours.returns, exact.returns, atol=1e-3).double().mean() > 0.98


@pytest.mark.parametrize("policy", ["q_mlp policy.shared=true", "q_gru", "q_mlp policy.bias=false"])
def test_torch_plays_a_wide_cloud_as_its_rows_play(policy):
    game, team = game_and_team(f"env=predator_prey5x5 policy={policy}")
    engine, cloud, members = SteppedEngine(game, team, CPU), cloud_of(team, 50), torch.arange(100)
    cloud.factors.mul_(0.5)
    ours = engine.skim(cloud, members, members, 3, SAMPLING)
    exact = engine.play(cloud[members], members, members, 3, SAMPLING)
    assert is_wide(team) and len(exact.lengths.unique()) > 5
    assert (ours.returns == exact.returns).double().mean() > 0.95


def test_a_disaster_counts_for_its_size_once_hope_is_phased_out():
    returns = torch.tensor([1, 0, 1, 0, 1, 0, -1000, 0, -torch.inf, 5], dtype=torch.float64)
    hopeful, plain = pair_gaps(returns, 1), pair_gaps(returns, 0)
    assert hopeful.sum() > 0 > plain.sum() and hopeful[-1] == plain[-1] == 0
    torch.testing.assert_close(plain[:4] / plain[0], torch.tensor([1.0, 1, 1, -1000]))
    assert not pair_gaps(torch.ones(4, dtype=torch.float64), 0.5).any()


@pytest.mark.parametrize("algo", ["es", "de"])
def test_it_hunts_where_standing_still_is_a_trap(train, algo):
    result = train(f"algo={algo} env=predator_prey5x5 budget.episodes=600000")
    assert result["return"] > 2 and result["baselines"]["idle"] == pytest.approx(-2)


def test_de_holds_its_spread_only_with_help_on_a_random_game(learner):
    spreads = []
    for overrides in ("env=predator_prey5x5", "env=predator_prey5x5 assist=false", "env=switch2"):
        de = learner(f"algo=de {overrides}")
        for _ in range(3):
            de.step()
        spreads.append((de.population.values.std(dim=0, correction=0), de.modules.CR))
    (held, rate), *free = spreads
    assert held.max() - held.min() < 1e-4 and 0.399 < held.max() < 0.4 and rate == 0.7
    assert all(spread.min() > 3 and rate == 0.1 for spread, rate in free)


@pytest.mark.slow
def test_a_million_weights_and_a_thousand_members_hold_no_row_of_noise(learner):
    es = learner(
        "algo=es env=simple_spread env.max_steps=2 policy.hidden=[1000,1000] algo.popsize=1000"
    )
    before = es.centre.clone()
    with torch.profiler.profile(profile_memory=True) as profile:
        es.step()
    assert len(before) > 1e6 and not torch.equal(es.centre, before)
    assert 4e6 < max(event.cpu_memory_usage for event in profile.events()) < 4e7


@pytest.mark.slow
def test_each_family_goes_on_from_the_others_team(train):
    game = "env=simple_speaker_listener evaluation.final_episodes=500"
    learnt = train(f"algo=mappo {game} budget.env_steps=600000")
    evolved = train(f"algo=es {game} budget.episodes=20000", init=learnt["run_dir"])
    rows = RunFolder(evolved["run_dir"]).read_progress()
    assert evolved["weights"] == learnt["weights"] and rows[-1]["sigma"] < 0.25
    assert rows[-1]["mean_return"] > learnt["return"] - 0.3 * (learnt["return"] + 80)

    evolved = train(f"algo=es {game} budget.episodes=300000")
    learnt = train(f"algo=mappo {game} budget.env_steps=300000", init=evolved["run_dir"])
    rows = RunFolder(learnt["run_dir"]).read_progress()
    assert learnt["weights"] == evolved["weights"] == evomarl.load_policy(learnt["run_dir"]).size
    assert min(row["sampled_return"] for row in rows) > evolved["return"] - 8


@pytest.mark.parametrize(
    ("overrides", "networks"), [("", 3), ("env.N=6", 1), ("policy.shared=true", 1)]
)
def test_only_a_small_teams_agents_get_their_own_networks(learner, overrides, networks):
    es = learner(f"algo=es env=simple_spread {overrides}")
    assert len(es.problem.arena.team.networks) == networks


def test_an_odd_population_is_refused(train):
    with pytest.raises(SettingError, match="should be even"):
        train("algo=es algo.popsize=7")


def test_the_best_of_the_heats_goes_on_and_a_short_run_has_one(learner, monkeypatch):
    monkeypatch.setattr(heats, "GENERATIONS", 2)
    arena = learner("algo=es env=checkers policy=linear").problem.arena
    teams = saturated(40, arena.team.size)
    returns = play(arena.engine, teams).returns
    worst, best, start = teams[returns.argmin()], teams[returns.argmax()], teams[0]
    many = heats.Heats(arena, 3)
    given = [many.advance(team, start, 0.01) for team in (worst, worst, best, best, worst, worst)]
    assert given[::2] == [None] * 3 and given[1] is given[3] is start
    assert torch.equal(given[5], best) and returns.max() > returns.min()
    assert all(many.advance(worst, start, 0.02) is None for _ in range(5))
    one = heats.Heats(arena, 3)
    assert all(one.advance(worst, start, 0.2) is None for _ in range(5))
