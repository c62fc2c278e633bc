"""The exact optimum of a small deterministic game, by dynamic programming over its own rules."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch

from evomarl.envs.game import REWARD_UNITS, RUNNING, TERMINATED, Environment, Game
from evomarl.envs.stepping.batch import GameBatch
from evomarl.envs.stepping.driver import EARNINGS, RETURN, TOTALS, make_driver
from evomarl.errors import SettingError
from evomarl.kernels import Kernel, thread
from evomarl.kernels.primitives import Array

MOST_JOINT_ACTIONS, MOST_STATES = 4096, 5_000_000
TRANSITIONS_AT_ONCE = 1_000_000


class Plan(NamedTuple):
    value: float
    actions: np.ndarray  # [steps, the team's action width]


def _transition_kernel(game: Game) -> Kernel:
    driver, agents, size = make_driver(game), len(game.agents), game.state_size
    advance, allow, alive, masked = driver.advance, driver.allow, driver.alive, bool(game.legal)
    # For each column of a joint action: its agent, and where its scores start.
    heads = np.array([(a, own.start) for a, s in enumerate(game.agents) for own in s.head_scores])
    outputs = np.array([space.outputs for space in game.agents])
    widest = int(outputs.max())

    def is_legal(state: Array, actions: Array) -> bool:
        mask, legal = thread.local.array(widest, np.bool_), True
        for column in range(len(heads)):
            agent = heads[column, 0]
            allow(state, agent, mask[: outputs[agent]])
            legal &= mask[heads[column, 1] + actions[column]] or not alive(state, agent)
        return legal

    def transition(
        i: int,
        lane: int,
        states: Array,
        joint: Array,
        steps: int,
        after: Array,
        gains: Array,
        endings: Array,
    ) -> None:
        rewards, state = thread.local.array(agents, np.float64), after[i]
        for k in range(size):
            state[k] = states[i // len(joint), k]
        if masked and not is_legal(state, joint[i % len(joint)]):
            endings[i], gains[i] = TERMINATED, -math.inf
            return
        totals = thread.local.array(TOTALS, np.float64)
        totals[RETURN] = totals[EARNINGS] = 0.0
        endings[i] = advance(state, joint[i % len(joint)], rewards, 0, 0, steps, totals)
        gains[i] = totals[RETURN]

    return Kernel(transition)


def _best_of_each(states: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The rows that hold each distinct state's best total."""
    weights = np.random.default_rng(0).integers(2**62, size=states.shape[1])
    order = np.argsort(states.view(np.int64) @ weights, kind="stable")
    ordered = states[order]
    first = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    group = np.cumsum(first) - 1
    best = np.flatnonzero(
        totals[order] == np.maximum.reduceat(totals[order], np.flatnonzero(first))[group]
    )
    return order[best[np.r_[True, np.diff(group[best]) > 0]]]


class Solver:
    def __init__(self, environment: Environment, only: int | None = None) -> None:
        """With `only`, every agent but that one idles."""
        game = environment.compiled
        if not (game and game.deterministic) or any(agent.continuous for agent in game.agents):
            raise SettingError(
                "only a compiled, deterministic game with discrete actions can be solved"
            )
        count = len(game.agents)
        if only is not None and (not 0 <= only < count or game.idle_action is None):
            raise SettingError(
                f"only={only}: should be an agent from 0 to {count - 1}, in a game that can idle"
            )
        options = []
        for agent, space in enumerate(game.agents):
            for size in space.heads:
                # Idling comes first, so that of equal plans the one with no needless moves is kept.
                moves = sorted(range(size), key=lambda action: action != game.idle_action)
                options.append(moves if only in (None, agent) else moves[:1])
        if math.prod(map(len, options)) > MOST_JOINT_ACTIONS:
            raise SettingError(
                f"the game has over {MOST_JOINT_ACTIONS} joint actions: too many to solve"
            )
        self.game, self.joint = game, np.array(list(itertools.product(*options)))
        self._kernel = _transition_kernel(game)
        batch = GameBatch(game, torch.device("cpu"))
        batch.reset(0, torch.zeros(1, dtype=torch.int64))
        self.start = batch.states.numpy()

    def successors(
        self, states: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next state, reward units and ending for each state, and in it each joint action."""
        count = len(states) * len(self.joint)
        results = (
            np.empty((count, states.shape[1]), states.dtype),
            np.empty(count),
            np.empty(count, np.int64),
        )
        self._kernel(
            count,
            torch.from_numpy(states),
            torch.from_numpy(self.joint),
            steps,
            *map(torch.from_numpy, results),
        )
        return results

    def solve(self) -> Plan:
        """Search with a falling floor. A plan that clears the floor beats all that were cut off."""
        if self.game.most_to_come is None:
            return self._search(-math.inf)
        ceiling, slack = float(self.game.most_to_come(self.start)[0]), 0.5
        while (plan := self._search(ceiling - slack)).value < ceiling - slack:
            slack *= 2
        return plan

    def _search(self, floor: float) -> Plan:
        game, fan = self.game, len(self.joint)
        states, totals = self.start, np.zeros(1)
        origins: list[np.ndarray] = []  # Per step, each state's parent row x fan + joint action.
        seen: dict[bytes, float] = {}
        best, best_end, visited = -math.inf, (0, 0, 0), 0
        for steps in range(game.max_steps):
            found = []
            for first in range(0, len(states), stride := max(1, TRANSITIONS_AT_ONCE // fan)):
                after, gains, endings = self.successors(states[first : first + stride], steps)
                sums = np.repeat(totals[first : first + stride], fan) + gains
                ends = np.where(endings == RUNNING, -math.inf, sums)
                idle_steps = 0 if game.idle_cost is None else game.max_steps - steps - 1
                if idle_steps:  # Joint action 0 is everyone idling, here to the end.
                    ends[::fan] = sums[::fan] + idle_steps * gains[::fan]
                if ends[row := int(ends.argmax())] > best:
                    best, best_end = (
                        ends[row],
                        (steps, first * fan + row, idle_steps * (row % fan == 0)),
                    )
                hope = (
                    sums / REWARD_UNITS + game.most_to_come(after)
                    if game.most_to_come
                    else math.inf
                )
                rows = np.flatnonzero(
                    (endings == RUNNING) & (hope >= max(floor, best / REWARD_UNITS))
                )
                if len(rows):
                    rows = rows[_best_of_each(after[rows], sums[rows])]
                    found.append((after[rows], sums[rows], first * fan + rows))
            if not found:
                break
            states, totals, origin = map(np.concatenate, zip(*found, strict=True))
            rows = self._undominated(states, totals, steps, seen)
            states, totals = states[rows], totals[rows]
            origins.append(origin[rows])
            if (visited := visited + len(rows)) > MOST_STATES:
                raise SettingError(f"the game has over {MOST_STATES:,} states: too many to solve")

        steps, origin_row, idle_steps = best_end
        moves = [0] * idle_steps + [origin_row % fan]
        for layer in reversed(origins[:steps]):
            origin_row = layer[origin_row // fan]
            moves.append(origin_row % fan)
        return Plan(float(best / REWARD_UNITS), self.joint[moves[::-1]])

    def _undominated(
        self, states: np.ndarray, totals: np.ndarray, steps: int, seen: dict[bytes, float]
    ) -> np.ndarray:
        """Drop a state if an earlier visit, made to idle at the end, would do as well."""
        rows = _best_of_each(states, totals)
        if self.game.idle_cost is None:
            return rows
        merits = totals[rows] + steps * round(self.game.idle_cost * REWARD_UNITS)
        keys = states[rows].view(f"V{states.shape[1] * states.itemsize}").ravel().tolist()
        better = merits > np.array([seen.get(key, -math.inf) for key in keys])
        seen.update(itertools.compress(zip(keys, merits.tolist(), strict=True), better))
        return rows[better]
