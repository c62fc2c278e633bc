"""Games and environments with the mistakes and quirks that users' own have."""

import enum
import itertools
import os
import random
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.random import rand
from pettingzoo import ParallelEnv

from evomarl.envs import Game, emit
from evomarl.kernels.random import uniform
from evomarl.spaces import AgentSpace


def _start(state, rng):
    pass


def _one(state, agent, view):
    emit(view, 0, 1.0)


def _position(state, agent, view):
    emit(view, state[0], 1.0)


def _game(observe, step, *, inputs=1, steps=6, deterministic=True):
    return Game(
        agents=(AgentSpace(inputs, 3),),
        max_steps=steps,
        deterministic=deterministic,
        state_size=1,
        reset=_start,
        observe=observe,
        step=step,
    )


def quiz(pay: float = 1.0):
    """Six questions, each with its own right answer."""

    def step(state, actions, rewards, rng):
        rewards[0] = pay * (actions[0] == state[0] % 3)
        state[0] += 1
        return False

    return _game(_position, step, inputs=7)


def edited_quiz():
    return quiz(float(os.environ["PAY"]))


def tally():
    """The quiz, told only through how often an input is emitted."""

    def observe(state, agent, view):
        emit(view, 0, 1.0)
        for _ in range(state[0] % 3):
            emit(view, 1, 1.0)

    return _game(observe, quiz().step, inputs=2)


def enum_quiz():
    Pay = enum.IntEnum("Pay", {"RIGHT": int(os.environ["PAY"])})

    def step(state, actions, rewards, rng):
        rewards[0] = Pay.RIGHT.value * (actions[0] == 1)
        return True

    return _game(_one, step)


def corridor(fault: str):
    """Each fault lies 30 steps along, where only a trained team gets."""
    table = np.ones(30)

    def walk(state, actions, rewards, rng):
        state[0] = max(state[0] + actions[0] - 1, 0)
        rewards[0] = actions[0]
        return False

    def past_the_inputs(state, agent, view):
        emit(view, state[0] // 30, 1.0)

    def before_the_inputs(state, agent, view):
        emit(view, -(state[0] // 30), 1.0)

    def infinite_input(state, agent, view):
        emit(view, 0, np.inf if state[0] >= 30 else 1.0)

    def observing_moves(state, agent, view):
        emit(view, 0, 1.0)
        if state[0] >= 30:
            state[0] = 0

    def past_a_table(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        rewards[0] *= table[state[0]]
        return False

    def lottery(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        return state[0] >= 30 and uniform(rng) < 0.5

    def fraction(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        if state[0] >= 30:
            state[0] += 0.5
        return False

    def numpy_draw(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        return state[0] >= 30 and np.random.random() < 0.5

    def imported_draw(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        return state[0] >= 30 and rand() < 0.5

    def python_draw(state, actions, rewards, rng):
        walk(state, actions, rewards, rng)
        return state[0] >= 30 and random.random() < 0.5

    rule = locals()[fault]
    observes = rule.__code__.co_argcount == 3
    return _game(rule if observes else _one, walk if observes else rule, steps=40)


def large_table():
    table = np.arange(9000.0)

    def step(state, actions, rewards, rng):
        state[0] = (7 * state[0] + actions[0]) % len(table)
        rewards[0] = table[state[0]]
        return False

    return _game(_one, step)


def endless_step():
    """A step that never ends, where random play never gets."""

    def step(state, actions, rewards, rng):
        state[0] += actions[0] == 2
        while state[0] >= 35:
            state[0] = 35 + (state[0] + 1) % 2
        return False

    return _game(_one, step, steps=40)


class Restless(torch.nn.Linear):
    """A policy that counts its calls, and so never plays the same way twice."""

    calls = itertools.count()

    def forward(self, x):
        return super().forward(x).roll(next(self.calls) // 7, dims=-1)


def total(action):
    if isinstance(action, tuple | dict):
        return sum(map(total, action.values() if isinstance(action, dict) else action))
    return np.sum(action)


class Paid(gymnasium.Env):
    """Pays for each action in proportion to it, and ends by itself after `length` steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    #: Stands in for the time, for tests that must not depend on the machine's speed.
    seconds = 0.0

    def __init__(self, quirk=None, pay=1.0, length=5):
        self.quirk, self.pay, self.length = quirk, pay, length
        self.action_space = {
            "float64": spaces.Box(-0.1, 0.1, (1,), np.float64),
            "from_minus_one": spaces.Discrete(3, start=-1),
            "multi_discrete": spaces.MultiDiscrete([2, 3], start=[1, -1]),
            "multi_binary": spaces.MultiBinary(3),
            "boxes": spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1, 2))]),
            "mixed": spaces.Dict(gear=spaces.Discrete(3), gas=spaces.Box(-1, 1, ())),
        }.get(quirk, spaces.Discrete(3))

    def _seen(self):
        return np.array(
            [1, np.nan if self.quirk == "undefined" and self.count == 2 else 0], np.float32
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._seen(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count += 1
        Paid.seconds += 0.005
        while self.quirk == "hangs" and Path("hang").exists():
            Path("hanging").touch()
            time.sleep(0.01)
        noise = {"seeded": self.np_random.normal, "global": np.random.normal}.get(self.quirk, float)
        return (
            self._seen(),
            self.pay * total(action) + noise(),
            False,
            self.count >= self.length,
            {},
        )


gymnasium.register("Paid-v0", Paid)


class parallel_env(ParallelEnv):
    """Flags the end after four steps, and leaves `agents` as it was. Rivals' rewards cancel."""

    metadata: ClassVar = {}
    possible_agents: ClassVar = ["left", "right"]

    def __init__(self, rivals=False):
        self.rivals = rivals

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "left" else 3)

    def _all(self, value):
        return dict.fromkeys(self.agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.count = list(self.possible_agents), 0
        return self._all(np.ones(1)), self._all({})

    def step(self, actions):
        self.count += 1
        lead = actions["left"] - actions["right"]
        rewards = {"left": lead, "right": -lead} if self.rivals else actions
        ends = self._all(False), self._all(self.count >= 4)
        return self._all(np.ones(1)), rewards, *ends, self._all({})
