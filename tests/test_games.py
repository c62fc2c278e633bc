"""Every ma-gym game beside the real package: each observation, reward and ending."""

import sys

import numpy as np
import pytest
import torch
from scipy import stats

from evomarl.bridges.ma_gym_twins import compress, twin_arguments
from evomarl.bridges.makers import make_ma_gym
from evomarl.envs.game import TERMINATED, TRUNCATED
from evomarl.envs.stepping.batch import GameBatch
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import below, start_stream, uniform
from evomarl.learning.solver import Solver
from tests.helpers import MA_GYM_GAMES, config, game_and_team

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

OPTIONS = [
    "switch2 env.full_observable=false env.clock=true env.step_cost=-0.25 env.max_steps=30",
    "checkers env.full_observable=true env.clock=true env.step_cost=-1 env.max_steps=40",
    "predator_prey5x5 env.grid_shape=[5,8] env.full_observable=true env.penalty=-2 "
    "env.prey_move_probs=[0.5,0,0.3,0.2,0]",
    "lumberjacks env.grid_shape=[6,4] env.n_agents=3 env.agent_view=[2,1] env.n_trees=3 "
    "env.step_cost=-0.5",
    "traffic_junction4 env.n_max=6 env.grid_size=9 env.arrive_prob=0.2 env.full_observable=true",
    "combat env.grid_shape=[8,9] env.n_agents=4 env.n_opponents=2 env.step_cool=2 "
    "env.init_health=2 env.step_cost=-0.1",
]


class OurDraws:
    """Stands in for ma-gym's generators, and feeds it the stream that our game is about to use."""

    def __init__(self, seed, episode, step, inclusive):
        self.rng, self.inclusive = np.zeros(1, np.uint64), inclusive
        start_stream(self.rng, seed, episode, step)

    def uniform(self, low, high):
        return uniform(self.rng)

    def randint(self, low, high):
        return low + int(below(self.rng, high - low + self.inclusive))

    def choice(self, options, size=None, p=None):
        if p is not None:
            return [int(np.searchsorted(np.cumsum(p), uniform(self.rng), side="right"))]
        return options[below(self.rng, len(options))]


def read_start(real):
    """The real environment's start, as our state."""
    kind, agents = type(real).__name__, range(real.n_agents)
    if kind == "PredatorPrey":
        return np.ravel([*real.agent_pos.values(), *real.prey_pos.values()], order="F")
    if kind == "Lumberjacks":
        rows, columns = real._agent_view
        trees = real._tree_map[rows:-rows, columns:-columns]
        places = [real._to_relative_coordinates(agent.pos) for agent in real._agents]
        return np.r_[np.ravel(places, order="F"), np.count_nonzero(trees), trees.ravel()]
    if kind == "TrafficJunction":
        headings = {(0, 0): 0, (0, 1): 0, (-1, 0): 1, (0, -1): 2, (1, 0): 3}
        return np.ravel(
            [
                (
                    *real.agent_pos[i],
                    real._on_the_road[i],
                    headings[real._agents_direction[i]] * real._on_the_road[i],
                    abs(real._agents_routes[i] - 1) - (real._agents_routes[i] < 0),
                    0,
                    0,
                )
                for i in agents
            ],
            order="F",
        )
    places = [*real.agent_pos.values(), *real.opp_pos.values()]
    return np.ravel([(*place, real._init_health, 0) for place in places], order="F")


def reset_real(real):
    if hasattr(real, "_agents_routes"):
        real._agents_routes = [-1] * real.n_agents  # It would show the last episode's.
    return real.reset()


def open_pair(preset):
    node = config(f"env={preset}")["env"]
    id, arguments = twin_arguments(node)
    real = make_ma_gym(id, **arguments)
    real.seed(0)
    vars(sys.modules[type(real).__module__]).get("random", np.random.RandomState()).seed(0)
    real.reset()
    return node, real, GameBatch(game_and_team(f"env={preset}")[0], CPU)


def compare_episode(node, real, ours, episode, choose):
    game, module = ours.game, sys.modules[type(real).__module__]

    def check(observations):
        if node.get("compressed"):
            observations = [compress(observation, node["clock"]) for observation in observations]
        np.testing.assert_array_equal(ours.observations[0], np.float32(observations))

    observations = reset_real(real)
    ours.reset(7, torch.tensor([episode]))
    if game.deterministic:
        check(observations)
    else:
        ours.states[0] = torch.tensor(read_start(real))
    total = 0.0
    for step in range(1, game.max_steps + 1):
        actions = choose(step - 1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(real, "np_random", OurDraws(7, episode, step, False), raising=False)
            patch.setattr(module, "random", OurDraws(7, episode, step, True), raising=False)
            observations, rewards, dones, _ = real.step(list(actions))
        ours.step(torch.tensor(np.array([actions])))
        check(observations)
        np.testing.assert_allclose(ours.rewards[0], rewards, atol=1e-12)
        total += sum(rewards)
        ending = int(ours.endings)
        assert [bool(ending or not alive) for alive in ours.alive[0]] == dones
        if ending:
            assert ending == TERMINATED or step == game.max_steps
            assert game.return_range[0] - 1e-9 <= total <= game.return_range[1]
            return total, ending
    raise AssertionError("the episode outlived its step limit")


@pytest.mark.slow(but_first=4)
@pytest.mark.parametrize("preset", MA_GYM_GAMES + OPTIONS)
def test_random_play_matches_ma_gym(preset):
    node, real, ours = open_pair(preset)
    rng, agents = np.random.default_rng(0), ours.game.agents
    for episode in range(25):
        # Habits take agents further than even odds would.
        odds = rng.dirichlet(np.ones(agents[0].outputs), len(agents))
        compare_episode(
            node, real, ours, episode, lambda _, odds=odds: [rng.choice(len(p), p=p) for p in odds]
        )


@pytest.mark.parametrize(
    ("preset", "only", "known"),
    [
        ("switch2", None, 8.3),
        ("switch2", 0, -0.6),
        ("switch4", None, 16.1),
        ("switch4", 0, -10.6),
        ("checkers", None, 86.26),
        ("compressed_checkers", 0, 59.64),
    ],
)
def test_the_solvers_plan_earns_the_known_optimum_in_ma_gym(preset, only, known):
    node, real, ours = open_pair(preset)
    plan = Solver(ours.game, only).solve()
    total, ending = compare_episode(node, real, ours, 0, plan.actions.__getitem__)
    assert total == pytest.approx(known) and plan.value == pytest.approx(known)
    assert ending == (TRUNCATED if known < 0 else TERMINATED)
    assert ours.game.milestones["optimum" if only is None else "one agent alone"] == known


@pytest.mark.parametrize(
    "preset", ["predator_prey7x7", "lumberjacks", "traffic_junction4", "combat"]
)
def test_starts_and_random_moves_have_ma_gyms_distribution(preset):
    _, real, ours = open_pair(preset)
    starts, moved, idle = [], [], [ours.game.idle_action] * real.n_agents
    for _ in range(600):
        reset_real(real)
        starts.append(read_start(real))
        for _ in range(3):
            observations, *_ = real.step(idle)
        moved.append(np.ravel(observations))
    ours.reset(0, torch.arange(6000))
    our_starts = ours.states.numpy().copy()
    for _ in range(3):
        ours.step(torch.tensor([idle] * 6000))
    pairs = zip(
        np.c_[starts, np.float32(moved)].T,
        np.c_[our_starts, ours.observations.flatten(1)].T,
        strict=True,
    )
    p_values = [stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs]
    assert min(p_values) > 0.01 / len(p_values)


def test_presets_are_ma_gyms_registered_games():
    ids = {
        "switch2": "Switch2-v1",
        "switch4": "Switch4-v1",
        "checkers": "Checkers-v0",
        "combat": "Combat-v0",
        "predator_prey5x5": "PredatorPrey5x5-v0",
        "predator_prey7x7": "PredatorPrey7x7-v0",
        "lumberjacks": "Lumberjacks-v0",
        "traffic_junction4": "TrafficJunction4-v0",
        "traffic_junction10": "TrafficJunction10-v0",
    }
    for preset, id in ids.items():
        ours, registered = twin_arguments(config(f"env={preset}")["env"]), make_ma_gym(id)
        built = vars(make_ma_gym(ours[0], **ours[1]))
        for name, value in vars(registered).items():
            if isinstance(value, int | float | tuple):
                assert np.array_equal(built[name], value), (preset, name)
