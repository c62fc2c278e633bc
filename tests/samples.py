"""Users' own games, policies and environments, for configs to name."""

import dataclasses
import math
import pathlib
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch import nn

from evomarl.envs import Game, emit, real, whole
from evomarl.kernels.random import below, normal, uniform
from evomarl.spaces import AgentSpace


def _nothing(state, rng):
    pass


def _constant(state, agent, view):
    emit(view, 0, 1.0)


def matrix_game(payoffs: list[list[float]]):
    table = np.array(payoffs)

    def step(state, actions, rewards, rng):
        rewards[0] = table[actions[0], actions[1]]
        return True

    agents = (AgentSpace(1, len(table)),) * 2
    return Game(
        agents=agents,
        max_steps=1,
        deterministic=True,
        state_size=1,
        reset=_nothing,
        observe=_constant,
        step=step,
    )


def poisoned_game():
    """The first two actions earn NaN and infinity, the third 1 and the last 2."""
    return matrix_game([[math.nan] * 4, [math.inf] * 4, [1] * 4, [2] * 4])


def lottery():
    """The first action pays 0.6 for sure. The second pays 0 on average, and now and then a lot."""

    def step(state, actions, rewards, rng):
        rewards[0] = 0.6 if actions[0] == 0 else 3 * normal(rng)
        return True

    return Game(
        agents=(AgentSpace(1, 2),),
        max_steps=1,
        deterministic=False,
        state_size=1,
        reset=_nothing,
        observe=_constant,
        step=step,
    )


def regulator():
    """x' = x + u at a cost of x^2 + u^2."""

    def reset(state, rng):
        state[0] = 4 * uniform(rng) - 2

    def observe(state, agent, view):
        emit(view, 0, state[0])

    def step(state, actions, rewards, rng):
        rewards[0] = -(state[0] ** 2 + actions[0] ** 2)
        state[0] += actions[0]
        return False

    space = AgentSpace(1, 1, (-100.0,), (100.0,))
    return Game(
        agents=(space,),
        max_steps=30,
        deterministic=False,
        state_size=1,
        state_dtype=np.float64,
        reset=reset,
        observe=observe,
        step=step,
    )


def faulty(fault: str):
    def uncompilable(state, actions, rewards, rng):
        rewards[0] = len(pathlib.PurePath("a").name)
        return True

    def overrunning(state, actions, rewards, rng):
        state[1] = 1
        return True

    def secretly_random(state, actions, rewards, rng):
        return uniform(rng) < 0.5

    return dataclasses.replace(matrix_game([[0, 0], [0, 0]]), step=locals()[fault])


def short_corridor():
    """Sutton and Barto's example 13.1. All cells look alike, and the second swaps the two moves."""

    def step(state, actions, rewards, rng):
        move = 2 * actions[0] - 1
        state[0] = max(0, state[0] + (-move if state[0] == 1 else move))
        rewards[0] = -1.0
        return state[0] == 3

    return dataclasses.replace(lottery(), step=step, max_steps=200, deterministic=True)


def far_corridor():
    def observe(state, agent, view):
        emit(view, 0, 100 * state[0])

    return dataclasses.replace(short_corridor(), observe=observe)


def recall():
    """A cue shows at the first step, and must be repeated at the fourth."""

    def reset(state, rng):
        state.cue = below(rng, 2)

    def observe(state, agent, view):
        emit(view, 0, 2 * state.cue - 1 if state.time == 0 else 0)

    def step(state, actions, rewards, rng):
        state.time += 1
        rewards[0] = state.time == 4 and actions[0] == state.cue
        return state.time == 4

    fields = {"cue": whole(), "time": whole()}
    return dataclasses.replace(
        lottery(), fields=fields, reset=reset, observe=observe, step=step, max_steps=4
    )


def workshop():
    """Two like agents around one with two choices and a real, on whole and real fields.

    The last agent leaves after two steps. The best return is 4 x (1 + 3 + 0.5) + 2.
    """

    def reset(state, rng):
        state.heat = uniform(rng)

    def observe(state, agent, view):
        emit(view, 0, 100 + 50 * state.heat)
        if agent == 1:
            emit(view, 1, state.time)

    def legal(state, agent, mask):
        mask[2] = agent == 1 or state.time < 0

    def finished(state, agent):
        return agent == 2 and state.time >= 2

    def step(state, actions, rewards, rng):
        rewards[0] = actions[0]
        rewards[1] = actions[1] + actions[2] + actions[3]
        rewards[2] = 0 if finished(state, 2) else actions[4] == 0
        state.time += 1
        state.heat = uniform(rng)
        return False

    hand, smith = AgentSpace(1, 3), AgentSpace(2, 6, (-0.5,), (0.5,), choices=(2, 3))
    return Game(
        agents=(hand, smith, hand),
        max_steps=4,
        deterministic=False,
        fields={"time": whole(), "heat": real()},
        reset=reset,
        observe=observe,
        step=step,
        legal=legal,
        finished=finished,
    )


def stag_hunt():
    """Meeting on the first action pays 11, going there alone costs 30, and the last is safe."""
    return dataclasses.replace(
        matrix_game([[11, -30, -30], [-30, 0, 0], [-30, 0, 5]]), deterministic=False
    )


def approach():
    """An agent starts 2 or 3 cells from its goal, and is paid for each cell that it gains."""

    def reset(state, rng):
        state[0] = 2 + below(rng, 2)

    def observe(state, agent, view):
        emit(view, 0, state[0])

    def step(state, actions, rewards, rng):
        before = state[0]
        state[0] = abs(before + actions[0] - 1)
        rewards[0] += before - state[0]
        return False

    rules = {"reset": reset, "observe": observe, "step": step}
    return Game(
        agents=(AgentSpace(1, 3),), max_steps=40, deterministic=False, state_size=1, **rules
    )


def lengths(outcomes):
    return outcomes.lengths


class Normed(nn.Sequential):
    def __init__(self, inputs, outputs, width=6):
        super().__init__(
            nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Linear(width, outputs)
        )


class Remembering(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(inputs, 4), nn.Linear(4, outputs)

    def forward(self, x, memory=None):
        memory = self.cell(x, memory)
        return self.head(memory[0]), memory


class Stacked(nn.Module):
    """Its memory counts episodes along its second axis, and does not start as zeros."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer, self.outputs = nn.Linear(inputs, outputs), outputs

    def forward(self, x, memory=None):
        memory = x.new_ones(2, len(x), self.outputs).cumsum(-1) if memory is None else memory
        return self.layer(x) + memory[1], torch.stack([self.layer(x), -memory[0]])


class Hoarding(nn.Linear):
    def forward(self, x, memory=None):
        return super().forward(x), x if memory is None else torch.cat([memory, x], dim=1)


class Branching(nn.Linear):
    """vmap cannot follow this."""

    def forward(self, x):
        scores = super().forward(x)
        return scores if scores.sum() > 0 else -scores


class Relay(ParallelEnv):
    """Unlike agents. The runner leaves after two steps, and has one legal action."""

    metadata: ClassVar = {"name": "relay"}
    possible_agents: ClassVar = ["runner", "coach"]

    def __init__(self, continuous=False):
        self.continuous = continuous

    def observation_space(self, agent):
        if agent == "runner":
            return spaces.Dict(
                observation=spaces.Discrete(3, start=1), action_mask=spaces.MultiBinary(3)
            )
        return spaces.Dict(
            a=spaces.Box(0, 1, (2, 2)), b=spaces.Tuple([spaces.MultiDiscrete([2, 3])])
        )

    def action_space(self, agent):
        if agent == "runner":
            return spaces.Discrete(3, start=5)
        return spaces.Box(-1, 1, (1, 2)) if self.continuous else spaces.Discrete(2)

    def _observe(self):
        self.open = int(self.rng.integers(3))
        runner = {"observation": 1, "action_mask": np.eye(3, dtype=np.int8)[self.open]}
        seen = {"runner": runner, "coach": {"a": np.ones((2, 2)), "b": (np.array([1, 2]),)}}
        return {agent: seen[agent] for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.rng = (
            list(self.possible_agents),
            0,
            np.random.default_rng(seed),
        )
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        assert actions.get("runner", 5 + self.open) == 5 + self.open
        self.steps += 1
        rewards = {
            agent: 1.0 if agent == "runner" else float(np.mean(actions[agent])) for agent in actions
        }
        over = {agent: self.steps >= (2 if agent == "runner" else 4) for agent in actions}
        seen = self._observe()
        self.agents = [agent for agent in self.agents if not over[agent]]
        return seen, rewards, over, dict.fromkeys(actions, False), {agent: {} for agent in actions}


parallel_env = Relay


class Odd(gymnasium.Env):
    def __init__(self, fault):
        self.observation_space = spaces.Text(4) if fault == "text" else spaces.Box(0, 1, (1,))
        self.action_space = (
            spaces.Box(0, 9, (2,), int) if fault == "actions" else spaces.Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        raise ZeroDivisionError("the engine stalled")


gymnasium.register("Odd-v0", Odd, max_episode_steps=5)
