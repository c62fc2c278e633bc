"""Simulators that step a whole batch: VMAS, Gymnasium's own, and a user's."""

import gymnasium
import numpy as np
import pytest
import torch
import vmas
from gymnasium import spaces

import evomarl
from evomarl.errors import EvomarlError
from evomarl.kernels.random import derive_seed
from evomarl.policies import Acting
from examples.meeting import Meetings
from tests.helpers import engine_for, play, saturated


class Locks:
    """Nested spaces and a mask. Row i ends after 1 + i % 3 steps."""

    observation_spaces = (
        spaces.Dict(digit=spaces.Discrete(3, start=1), action_mask=spaces.MultiBinary(3)),
    )
    action_spaces = (spaces.Dict(key=spaces.Discrete(3, start=1), turn=spaces.Box(-1, 1, (1,))),)

    def __init__(self, count, device, fault=None):
        self.count, self.fault = count, fault

    def _observations(self):
        self.digits = torch.randint(1, 4, (self.count,), generator=self.rng)
        return [{"digit": self.digits, "action_mask": self.digits[:, None] == torch.arange(1, 4)}]

    def reset(self, seed):
        self.rng, self.steps = torch.Generator().manual_seed(seed), 0
        return self._observations()

    def state(self):
        return self.digits[:, None]

    def step(self, actions):
        assert torch.equal(actions[0]["key"], self.digits) and self.fault != "raises"
        self.steps += 1
        over = (torch.arange(self.count) % 3 < self.steps) & (self.fault != "endless")
        return self._observations(), [actions[0]["turn"]], over, over & False, [{"at": over}]


@pytest.mark.parametrize("options", [{}, {"continuous_actions": False}])
def test_vmas_plays_as_in_a_plain_loop(options):
    words = " ".join(f"+env.kwargs.{name}={value}" for name, value in options.items())
    engine = engine_for(f"env=vmas env.id=balance env.max_steps=40 {words}")
    acting = Acting(epsilon=1, sigma=1)
    outcomes, tape = engine.record(engine.team.pack(), torch.arange(16), 0, acting)
    env = vmas.make_env("balance", 16, **options)
    seen, totals = env.reset(seed=derive_seed(0, 0, 16) % 2**32), torch.zeros(16)
    running = torch.ones(16, dtype=torch.bool)
    for step in range(int(outcomes.lengths.max())):
        assert torch.equal(tape.observations[running, step], torch.stack(seen, 1)[running])
        actions = tape.actions[:, step].view(16, 3, -1)
        seen, rewards, done, _ = env.step(
            list((actions if options else actions.clamp(-1, 1)).unbind(1))
        )
        totals += running * sum(rewards)
        running &= ~done
        assert torch.equal(running & (step < 39), outcomes.lengths > step + 1)
    torch.testing.assert_close(outcomes.returns.float(), totals, atol=1e-3, rtol=1e-5)


def test_a_population_plays_vmas_in_one_batch_and_its_infos_are_logged(train, monkeypatch):
    sizes, make = [], vmas.make_env
    monkeypatch.setattr(vmas, "make_env", lambda *a, **k: sizes.append(a[1]) or make(*a, **k))
    settings = "env.max_steps=15 budget.episodes=12000 evaluation.final_episodes=300"
    result = train(f"algo=es env=vmas env.id=navigation {settings}")
    assert 1024 in sizes and result["repeatable"] and not result["no_better_than"]
    assert "pos_rew" in result["figures"]


def test_cartpoles_native_vector_scores_teams_as_its_copies_do():
    native, copies = (engine_for(f"env.id=CartPole-v1 env.vectorise={x}") for x in (True, False))
    weights = saturated(6, native.team.size).repeat_interleave(40, dim=0)
    means = [play(e, weights).returns.view(6, 40).log().mean(dim=1) for e in (native, copies)]
    assert (native.name, copies.name) == ("batched", "hosted") and means[0].std() > 0.5
    torch.testing.assert_close(*means, atol=0.2, rtol=0)
    with_options = evomarl.make_env("gymnasium", id="CartPole-v1", kwargs={"render_mode": None})
    assert with_options.slow and gymnasium.spec("CartPole-v1").vector_entry_point


@pytest.mark.parametrize("algo", ["de", "vdn"])
def test_a_users_simulator_is_learnt(train, algo):
    result = train(f"algo={algo} budget.episodes=8000", env={"name": "batched", "id": Meetings})
    assert result["figures"]["met"] > 0.95 and result["baselines"]["random"] < 1.2


@pytest.mark.slow
def test_nested_spaces_masks_state_and_rows_that_end_early(train):
    result = train("algo=mappo budget.env_steps=200000", env={"name": "batched", "id": Locks})
    assert result["return"] == pytest.approx(2, abs=0.05) and result["figures"] == {"at": 1}
    team = evomarl.load_policy(result["run_dir"])
    assert team.act([{"digit": 2, "action_mask": np.array([0, 1, 0])}])[0]["key"] == 2


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"name": "batched", "id": Locks, "kwargs": {"fault": "raises"}}, "Locks raised in step"),
        ({"name": "batched", "id": Locks, "kwargs": {"fault": "endless"}}, "set env.max_steps"),
        ({"name": "batched", "id": "os.system"}, "as module:name"),
        ({"name": "vmas", "id": "ballance"}, "no such scenario; choose from balance"),
    ],
)
def test_faults_are_named(train, env, message):
    with pytest.raises(EvomarlError, match=message):
        train("budget.episodes=100", env=env)
