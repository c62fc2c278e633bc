"""Other libraries' conventions, each against the real package."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from mpe2 import simple_spread_v4

import evomarl
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import derive_seed
from evomarl.policies import GREEDY, LINEAR, Acting, make_team
from evomarl.rollout import make_engine
from evomarl.runs.configs import compose
from evomarl.runs.folder import CURVE_COLUMNS, RunFolder
from evomarl.runs.log import Log
from evomarl.runs.setup import make_environment
from tests.helpers import engine_for, play, saturated

QUICK = "evaluation.final_episodes=5 evaluation.curve_episodes=2"
FORAGING = "lbforaging:Foraging-5x5-2p-1f-v3"


class Buttons(gymnasium.Env):
    """Each agent has one allowed button, which it cannot see. The second leaves a step early."""

    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)
    episode_limit = 9

    def __init__(self, by_method=False):
        if by_method:
            self.get_avail_actions = lambda: np.eye(3)[self.allowed]
        self.by_method = by_method

    def _turn(self, **info):
        self.allowed = self.np_random.integers(3, size=2)
        masks = {} if self.by_method else {"action_mask": list(np.eye(3)[self.allowed])}
        return (np.ones(1), np.ones(1)), info | masks

    def get_state(self):
        return np.append(self.allowed, self.count)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._turn(first=7)

    def step(self, actions):
        assert list(actions) == self.allowed.tolist()
        self.count += 1
        seen, info = self._turn(stats={"won": self.count == 3}, note="text")
        return seen, [1, 2], [self.count >= 3, self.count >= 2], [False, False], info


@pytest.mark.parametrize(
    ("id", "steps"), [(FORAGING, 50), ("rware:rware-tiny-2ag-v2", 500), ("rware-tiny-2ag-v2", 500)]
)
def test_a_list_of_rewards_makes_a_team_that_plays_as_in_a_plain_loop(id, steps):
    engine = engine_for(f"env.id={id}")
    team, env = engine.team, gymnasium.make(id, disable_env_checker=True)
    outcomes, tape = engine.record(team.pack(), torch.arange(1), 0, Acting(epsilon=1))
    seen, _ = env.reset(seed=derive_seed(0, 0) % 2**32)
    for step in range(outcomes.lengths[0]):
        np.testing.assert_array_equal(tape.observations[0, step], np.array(seen, np.float32))
        seen, rewards, over, *_ = env.step(tape.actions[0, step].int().tolist())
        np.testing.assert_allclose(tape.rewards[0, step], rewards)
    assert over and len(team.agents) == 2 and engine.environment.max_steps == steps


@pytest.mark.slow
def test_the_real_foraging_is_learnt_and_its_twin_is_named(cli, tmp_path):
    done = cli("algo=mappo", f"env.id={FORAGING}", "budget.env_steps=30000", "hydra.run.dir=run")
    assert "env=lbf env.task=5x5-2p-1f plays the same rules" in done.stdout, done.stderr
    result = RunFolder(tmp_path / "run").read_json("result.json")
    assert result["return"] > 0.9 > 0.7 > result["baselines"]["random"]


@pytest.mark.parametrize(
    "env",
    [
        "env.id=mpe2.simple_spread_v4 +env.kwargs.N=2",
        "env.id=mpe/simple_spread-v4 +env.kwargs.max_cycles=9",
        "env.id=Foraging-2s-8x8-2p-2f-coop-v3",
        "env.id=rware-small-4ag-easy-v2",
        "env=ma_gym env.id=Switch4-v0",
    ],
)
def test_a_twin_has_its_environments_shape(env):
    real = make_environment(compose(env.split())["env"])
    ours = make_environment(compose(real.compiled_twin.split())["env"])
    shapes = ([(a.inputs, a.outputs) for a in each.agents] for each in (real, ours))
    assert next(shapes) == next(shapes) and real.max_steps == ours.max_steps


@pytest.mark.parametrize(
    "id", ["mpe/simple_spread-v4", "mpe2:mpe/simple_spread-v4", "mpe2.simple_spread_v4:env"]
)
def test_pettingzoo_by_registry_or_as_aec_plays_as_by_module(id):
    ways = [engine_for(f"env=pettingzoo env.id={x}") for x in (id, "mpe2.simple_spread_v4")]
    weights = saturated(3, ways[0].team.size)
    torch.testing.assert_close(*(play(engine, weights) for engine in ways), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("id", "message"),
    [
        ("classic/tictactoe-v3", "it is turn-based"),
        ("gym.envs.classic_control.cartpole:CartPoleEnv", "old gym"),
        ("builtins:dict", "it gave a dict"),
        ("examples.meeting:Meting", "Meting"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(id, message):
    with pytest.raises(SettingError, match=message):
        evomarl.make_env("outside", id=id)


def test_pettingzoos_state_is_recorded_for_the_critic_that_reads_it(learner):
    engine = learner("algo=mappo env.id=mpe2.simple_spread_v4 encoder=none").arena.engine
    _, tape = engine.record(engine.team.pack(), torch.arange(1), 0, GREEDY)
    env = simple_spread_v4.parallel_env()
    env.reset(seed=derive_seed(0, 0) % 2**32)
    env.step(dict(zip(env.agents, tape.actions[0, 0].int().tolist(), strict=True)))
    np.testing.assert_array_equal(tape.global_states[0, 1], env.state())
    own = learner("algo=ippo env.id=mpe2.simple_spread_v4 encoder=none")
    assert own.arena.environment.global_inputs == 0


@pytest.mark.parametrize(("algo", "by_method"), [("mappo", False), ("qmix", True)])
def test_masks_state_lives_and_numbers_in_info_are_used(train, algo, by_method):
    env = partial(Buttons, by_method)
    result = train(f"algo={algo} budget.episodes=200 {QUICK}", env=env)
    assert result["return"] == 9 and result["figures"] == {"first": 7, "stats/won": 1}
    rows = RunFolder(result["run_dir"]).read_progress()
    assert rows[-1]["game/stats/won"] == 1
    game = evomarl.make_env("outside", id=env)
    engine = make_engine(game, make_team(game.agents, LINEAR), CPU)
    _, tape = engine.record(engine.team.pack(), torch.arange(1), 0, GREEDY)
    assert tape.alive[0, :3, 1].tolist() == [True, True, False]
    assert torch.equal(tape.global_states[0, :3, :2], tape.actions[0, :3])


def test_a_figure_that_turns_up_late_gets_its_column(tmp_path):
    folder, row = RunFolder(tmp_path), dict.fromkeys(CURVE_COLUMNS[:-1], 1.0)
    log = Log(folder, {}, [row], {})
    folder.write(log.opening())
    for later in ({"game/won": 0.5}, {}):
        log.add(row | later)
        log.flush()
    np.testing.assert_equal([r["game/won"] for r in folder.read_progress()], [np.nan, 0.5, np.nan])


def test_one_agent_with_tuples_of_spaces_stays_one():
    def alone():
        return gymnasium.wrappers.TransformReward(Buttons(), sum)

    (agent,) = evomarl.make_env("outside", id=alone).agents
    assert agent.heads == (3, 3)


@pytest.mark.parametrize(("algo", "size"), [("de", "_size"), ("mappo", "_episodes")])
def test_a_python_environment_gets_smaller_generations_and_rounds(learner, algo, size):
    games = ("env.id=mpe2.simple_spread_v4", "env=simple_spread")
    slow, fast = (learner(f"algo={algo} {game} budget.episodes=1000") for game in games)
    assert 6 * getattr(slow, size) < getattr(fast, size)
