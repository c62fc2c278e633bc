"""MPE, foraging and the warehouse beside the real packages: each observation, reward and ending."""

import collections
import itertools
import sys

import gymnasium
import lbforaging  # noqa: F401 (registers its ids)
import networkx
import numpy as np
import pytest
import rware  # noqa: F401
import torch
from scipy import optimize, stats

import evomarl
from evomarl.analysis.evaluation import evaluate
from evomarl.analysis.saved_run import open_run
from evomarl.bridges.twins import twin
from evomarl.envs.lbf import most_foods
from evomarl.envs.rware import REQUESTED, ROBOT, SHELF
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU
from evomarl.runs.folder import RunFolder
from evomarl.spaces import action_columns
from tests import players
from tests.helpers import config, game_and_team


def read_particles(env, state):
    world = env.unwrapped.world
    movers = [agent for agent in world.agents if agent.movable]
    state.x, state.y = np.transpose([mover.state.p_pos for mover in movers])
    state.speed_x, state.speed_y = np.transpose([mover.state.p_vel for mover in movers])
    state.landmark_x, state.landmark_y = np.transpose([m.state.p_pos for m in world.landmarks])
    if "goal" in state.dtype.names:
        knowing = [agent for agent in world.agents[::-1] if agent._goal_b]
        state.goal = np.squeeze([world.landmarks.index(agent.goal_b) for agent in knowing])


def read_foraging(env, state):
    state.row, state.column, state.level = np.transpose(
        [(*player.position, player.level) for player in env.players]
    )
    foods = np.c_[np.argwhere(env.field), env.field[env.field > 0]]
    padded = np.pad(foods, ((0, env.max_num_food - len(foods)), (0, 0)))
    state.food_row, state.food_column, state.food_level = padded.T
    state.foods, state.spawned = len(foods), env._food_spawned


def read_warehouse(env, state):
    columns = env.grid_size[1]
    state.cell, state.facing, state.carrying = np.transpose(
        [(a.y * columns + a.x, a.dir.value, bool(a.carrying_shelf)) for a in env.agents]
    )
    state.floor = (ROBOT * env.grid[0] + SHELF * (env.grid[1] > 0)).ravel()
    for shelf in env.request_queue:
        state.floor[shelf.y * columns + shelf.x] += REQUESTED


class Pair:
    """One episode of our game, started from the real one's state."""

    def __init__(self, preset):
        node, (self.game, _) = config(f"env={preset}")["env"], game_and_team(f"env={preset}")
        self.name, self.real = node["name"], twin(node, self.game).open()
        self.ours = self.game.open_batch(CPU)
        self.read = {"lbf": read_foraging, "rware": read_warehouse}.get(self.name, read_particles)

    @property
    def state(self):
        return self.game.named(self.ours.states[0].numpy())

    def real_words(self):
        words = np.zeros(self.game.state_size, self.game.state_dtype)
        self.read(self.real.env, self.game.named(words))
        return words

    def reset(self, episode):
        self.real.reset(episode)
        self.ours.reset(0, torch.tensor([episode]))
        self.ours.states[0] = torch.from_numpy(self.real_words())

    def choice(self, shelves):
        """Stands in for rware's generator, and requests a shelf that our game has requested."""
        columns = self.real.env.grid_size[1]
        return next(s for s in shelves if self.state.floor[s.y * columns + s.x] & REQUESTED)

    def step(self, row):
        self.ours.step(torch.tensor(row)[None])
        pairs = zip(self.game.agents, action_columns(self.game.agents), strict=True)
        with pytest.MonkeyPatch.context() as patch:
            if self.name == "rware":
                patch.setattr(self.real.env, "_np_random", self)
            return self.real.step([space.action(row[own]) for space, own in pairs])

    def compare(self, episode, choose, steps=None):
        """The team's return. `choose(pair)` gives a row of actions."""
        self.reset(episode)
        total, exact = 0.0, self.read is not read_particles
        for _ in range(steps or self.game.max_steps):
            turn = self.step(np.asarray(choose(self)))
            for space, ours, real in zip(
                self.game.agents, self.ours.observations[0], turn.observations, strict=True
            ):
                np.testing.assert_allclose(ours[: space.inputs], real, 0, 0 if exact else 1e-6)
            np.testing.assert_allclose(self.ours.rewards[0], turn.rewards, rtol=1e-9)
            assert int(self.ours.endings) == turn.ending
            if exact:
                np.testing.assert_array_equal(self.ours.states[0], self.real_words())
            else:
                np.testing.assert_allclose(
                    self.ours.global_states[0], self.real.env.state(), 0, 1e-6
                )
            total += sum(turn.rewards)
            if turn.ending:
                break
        assert turn.ending or steps
        assert self.game.return_range[0] <= total <= self.game.return_range[1]
        return total


def habits(game, seed):
    """Random play with uneven odds, which takes agents further than even ones would."""
    rng = np.random.default_rng(seed)
    if game.agents[0].continuous:
        return lambda _: np.float32(rng.random(sum(space.outputs for space in game.agents)))
    odds = [rng.dirichlet(np.ones(space.outputs)) for space in game.agents]
    return lambda _: [rng.choice(len(p), p=p) for p in odds]


@pytest.fixture
def ties_in_order(monkeypatch):
    """networkx lists a part of a graph by hashes if it is under half of the whole."""

    def in_order(graph, nodes):
        part = graph.copy()
        part.remove_nodes_from(set(graph) - set(nodes))
        return part

    monkeypatch.setattr(networkx.DiGraph, "subgraph", in_order)


PARTICLES = [
    "simple_spread",
    "simple_spread env.N=9 env.local_ratio=0.2 env.max_steps=12 env.continuous_actions=true",
    "simple_spread env.N=1",
    "simple_speaker_listener",
    "simple_speaker_listener env.continuous_actions=true env.max_steps=40",
    "simple_reference",
    "simple_reference env.continuous_actions=true env.local_ratio=0.9",
]
FORAGING = [
    "lbf",
    "lbf env.task=2s-9x12-7p-6f",
    "lbf env.task=5x5-9p-2f env.max_steps=30",
    "lbf env.task=15x15-3p-5f env.version=2",
]
CROWDED_WAREHOUSE = "rware env.task=tiny-55ag-hard env.max_steps=60"
WAREHOUSES = ["rware", "rware env.task=medium-6ag-easy env.sensor_range=2 env.max_steps=200"]


@pytest.mark.slow(but_first=2)
@pytest.mark.parametrize("preset", [*PARTICLES, *FORAGING, *WAREHOUSES, CROWDED_WAREHOUSE])
def test_random_play_matches_the_real_package(preset, ties_in_order):
    pair = Pair(preset)
    for episode in range(4 if pair.name == "rware" else 20):
        pair.compare(episode, habits(pair.game, episode))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "player", "least"),
    [
        ("simple_spread", players.spread, -45),
        ("simple_speaker_listener", players.speaker_listener, -30),
        ("simple_reference", players.reference, -20),
        *((preset, players.foraging, 0.4) for preset in FORAGING),
        *((preset, players.warehouse, 3) for preset in WAREHOUSES),
    ],
)
def test_good_play_matches_the_real_package(preset, player, least, ties_in_order):
    pair, rng = Pair(preset), np.random.default_rng(0)
    episodes = range(3 if pair.name == "rware" else 25)
    assert np.mean([pair.compare(k, lambda p: player(p, rng)) for k in episodes]) > least


@pytest.mark.slow
def test_rings_of_robots_move_as_in_rware(ties_in_order):
    pair, rng, rings = Pair(CROWDED_WAREHOUSE), np.random.default_rng(0), 0

    def choose(pair):
        nonlocal rings
        actions = rng.choice(5, len(pair.game.agents), p=[0, 0.8, 0, 0.1, 0.1])
        moving = [a for a, action in zip(pair.real.env.agents, actions, strict=True) if action == 1]
        steps = [(0, -1), (0, 1), (-1, 0), (1, 0)]
        ways = networkx.DiGraph(
            ((a.x, a.y), (a.x + steps[a.dir.value][0], a.y + steps[a.dir.value][1])) for a in moving
        )
        rings += sum(len(ring) > 2 for ring in networkx.strongly_connected_components(ways))
        return actions

    for episode in range(150):
        pair.compare(episode, choose, steps=3)
    assert rings >= 5


def test_unaltered_rware_differs_only_in_which_of_two_equal_lines_moves():
    pair, rng, differing = Pair(CROWDED_WAREHOUSE), np.random.default_rng(0), 0
    for episode in range(60):
        pair.reset(episode)
        before = pair.state.cell.copy()
        pair.step(rng.choice(2, len(before), p=[0.2, 0.8]))
        cells = pair.state.cell, pair.game.named(pair.real_words()).cell
        differing += not np.array_equal(*cells)
        assert np.sum(cells[0] != before) == np.sum(cells[1] != before)
        assert set(cells[0]) - set(before) == set(cells[1]) - set(before)
    assert differing


def assert_same_distribution(real, ours):
    pairs = zip(np.transpose(real), np.transpose(ours), strict=True)
    p_values = [stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs]
    assert min(p_values) > 0.01 / len(p_values)


@pytest.mark.parametrize(
    "preset", ["simple_spread", "simple_speaker_listener", "simple_reference", *FORAGING, "rware"]
)
def test_starts_have_the_real_packages_distribution(preset):
    pair, starts = Pair(preset), []
    for episode in range(1000):
        seen = pair.real.reset(episode).observations
        state = pair.game.as_numbers(torch.from_numpy(pair.real_words())[None])[0]
        starts.append(np.r_[state, np.hstack(seen)])
    pair.ours.reset(0, torch.arange(10_000))
    seen = [pair.ours.observations[:, k, : a.inputs] for k, a in enumerate(pair.game.agents)]
    assert_same_distribution(starts, np.hstack([pair.game.as_numbers(pair.ours.states), *seen]))


def test_a_delivery_requests_any_other_shelf_with_equal_odds():
    game, _ = game_and_team("env=rware")
    batch, home, goal = game.open_batch(CPU), 11, 104
    batch.reset(0, torch.arange(6200))
    words = np.zeros(game.state_size, np.int64)
    state = game.named(words)
    state.floor = game.named(batch.states[0].numpy()).floor & SHELF
    state.cell, state.carrying, state.floor[home] = (goal, 0), (1, 0), 0
    state.floor[goal], state.floor[0] = SHELF + REQUESTED + ROBOT, 2 * ROBOT
    batch.states[:] = torch.from_numpy(words)
    batch.step(torch.zeros(6200, 2))
    floors = [game.named(row).floor for row in batch.states.numpy()]
    counts = collections.Counter(np.flatnonzero(floor & REQUESTED).item() for floor in floors)
    assert batch.rewards.mean(dim=0).tolist() == [1, 0]
    assert len(counts) == 31 and goal not in counts
    assert stats.chisquare([*counts.values()]).pvalue > 0.001


def test_version_2_never_asks_for_the_pooled_level():
    for version, gap in ((2, 1), (3, 0)):
        game, _ = game_and_team(f"env=lbf env.task=15x15-3p-5f env.version={version}")
        batch = game.open_batch(CPU)
        batch.reset(0, torch.arange(500))
        states = map(game.named, batch.states.numpy())
        assert min(state.level.sum() - state.food_level.max() for state in states) == gap


@pytest.mark.parametrize(
    ("name", "form", "tasks"),
    [
        ("lbf", "Foraging-{}-v3", ["8x8-2p-2f-coop", "2s-10x10-3p-3f", "19x19-9p-4f"]),
        ("rware", "rware-{}-v2", ["tiny-2ag", "small-5ag-hard", "medium-4ag", "large-19ag-easy"]),
    ],
)
def test_tasks_are_the_packages_registered_ones(name, form, tasks):
    for task in tasks:
        node = config(f"env={name} env.task={task}")["env"]
        ours = vars(twin(node, evomarl.make_env(name, task=task)).open().env)
        registered = gymnasium.make(form.format(task), disable_env_checker=True).unwrapped
        for key, value in vars(registered).items():
            if isinstance(value, int | float | tuple | np.ndarray):
                assert np.array_equal(ours[key], value), (task, key)
        assert ours["action_space"] == registered.action_space


def test_the_global_states_tell_what_one_agent_cannot_see():
    pair = Pair("lbf env.task=2s-9x12-7p-6f")
    pair.compare(0, habits(pair.game, 0), steps=5)
    env, pieces = pair.real.env, pair.ours.global_states[0].view(-1, 3).tolist()
    assert pieces[6:] == [[*player.position, player.level] for player in env.players]
    assert [p for p in pieces[:6] if p[2]] == [
        [*at, env.field[*at]] for at in np.argwhere(env.field)
    ]

    pair, rng = Pair("rware"), np.random.default_rng(0)
    pair.compare(0, lambda p: players.warehouse(p, rng), steps=30)
    env, (robots, places) = pair.real.env, pair.ours.global_states[0].tensor_split([18])
    assert torch.equal(robots.view(2, 9)[:, :8], pair.ours.observations[0, :, :8])
    ids, requested = env.grid[1][env.highways == 0], [shelf.id for shelf in env.request_queue]
    np.testing.assert_array_equal(places.view(-1, 2), np.c_[ids == 0, np.isin(ids, requested)])
    assert (ids == 0).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "preset", ["simple_speaker_listener env.continuous_actions=true", "lbf env.task=5x5-2p-1f"]
)
def test_a_trained_team_earns_the_same_in_the_real_package(train, preset):
    result = train(f"algo=cmaes env={preset} budget.episodes=30000")
    real = evaluate(open_run(RunFolder(result["run_dir"]), False), 200, 0, real=True)
    assert not result["no_better_than"]
    assert abs(real.mean - result["return"]) < 4 * np.hypot(real.stderr, result["return_stderr"])


def test_a_missing_package_or_twin_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rware.warehouse", None)
    with pytest.raises(SettingError, match="rware is missing; run: pip install rware"):
        Pair("rware")
    with pytest.raises(SettingError, match="swimmer is not a port"):
        Pair("swimmer")


@pytest.mark.parametrize(
    ("name", "task", "cause"),
    [
        ("lbf", "8x8-2p-2f-cop", "should be like 8x8-2p-2f"),
        ("lbf", "5x5-2p-3f", "holds at most 2"),
        ("lbf", "3x3-9p-1f", "too small for the players"),
        ("lbf", "2x8-2p-1f", "sides should be 3 to"),
        ("lbf", "8x8-0p-1f", "1 to 100 players"),
        ("rware", "huge-2ag", "tiny, small, medium, large"),
        ("rware", "tiny-16ag-easy", "more than the 32 shelves"),
    ],
)
def test_a_bad_task_gets_one_clear_line(name, task, cause):
    with pytest.raises(SettingError, match=f"^env.task={task}: .*{cause}.*$"):
        evomarl.make_env(name, task=task)


def test_the_room_for_foods_is_that_of_the_best_packing():
    for rows, columns in [*itertools.combinations_with_replacement(range(1, 9), 2), (8, 10)]:
        cells = np.argwhere(np.ones((rows, columns)))
        near = np.abs(cells[:, None] - cells).sum(axis=-1) <= 1
        limit = optimize.LinearConstraint(near, ub=1)
        best = optimize.milp(-np.ones(len(cells)), constraints=limit, integrality=1)
        assert most_foods(rows, columns) == round(-best.fun), (rows, columns)


def test_published_scores_appear_only_under_their_own_rules(train, command):
    def scores(name, **options):
        return [*evomarl.make_env(name, **options).milestones.values()]

    assert scores("lbf", task="15x15-3p-5f", version=2) == [0.77, 0.09]
    assert scores("rware", task="tiny-4ag") == [42]
    assert not scores("lbf", task="15x15-3p-5f") + scores("lbf", max_steps=25)
    assert not scores("rware", sensor_range=2) + scores("simple_spread")
    folder = train("env=lbf budget.episodes=100")["run_dir"]
    printed = command("resume", folder, "budget.episodes=200")[1]
    assert "MAPPO (Papoudakis et al. 2021) 1, QMIX (Papoudakis et al. 2021) 0.96" in printed
