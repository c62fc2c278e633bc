"""Play whole episodes, network included, inside one kernel."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from evomarl.envs import Game, emit
from evomarl.envs.driver import (
    LANDMARK_NOTES,
    LANDMARKS,
    can_skip_cycles,
    make_driver,
    state_dtype,
)
from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.errors import SettingError
from evomarl.kernels import Kernel, bind, coalesced, thread
from evomarl.kernels.primitives import Array, Function
from evomarl.kernels.random import below, normal, start_stream, uniform
from evomarl.policies import Architecture, Team
from evomarl.policies.compiled import compile_network, first_best, within
from evomarl.rollout.engine import Engine, Outcomes, Trajectories


def _sparse_network(
    architecture: Architecture, look: Function, slots: np.ndarray | None
) -> Function:
    """A network whose first layer adds only the inputs that the game emits."""
    (width, begin, add, _), finish = compile_network(architecture)
    selecting = slots is not None

    def add_input(view: Array, index: int, value: float) -> None:
        sums, weights, at, shift = view
        index += shift
        if selecting:
            index = slots[index]  # type: ignore[index]
            if index < 0:
                return
        add(sums, weights, at, index, np.float64(np.float32(value)))

    look_into_layer = bind(look, {id(emit): add_input})

    def run(
        state: Array,
        agent: int,
        steps: int,
        weights: Array,
        at: int,
        memory: Array,
        slot: int,
        out: Array,
    ) -> None:
        sums = thread.local.array(width, np.float64)
        begin(sums, weights, at)
        look_into_layer(state, agent, steps, sums, weights, at)
        finish(sums, weights, at, memory, slot, out)

    return run


def _scorer(team: Team, look: Function) -> Function:
    """Build `score(state, agent, steps, weights, frozen, memory, scores)` for a team."""
    architecture, encoder = team.architecture, team.encoders[0]
    assert architecture is not None
    stride, memory_size = 0 if team.shared else architecture.size, architecture.memory_size
    if encoder.architecture is None:
        slots = None
        if encoder.kept:
            slots = np.full(encoder.inputs, -1)
            slots[list(encoder.kept)] = range(encoder.outputs)
        run = _sparse_network(architecture, look, slots)

        def score(
            state: Array,
            agent: int,
            steps: int,
            weights: Array,
            frozen: Array,
            memory: Array,
            out: Array,
        ) -> None:
            run(state, agent, steps, weights, agent * stride, memory, agent * memory_size, out)

        return score

    encode = _sparse_network(encoder.architecture, look, None)
    code_size, frozen_stride = encoder.outputs, encoder.architecture.size
    (width, _, _, apply), finish = compile_network(architecture)

    def score_code(
        state: Array,
        agent: int,
        steps: int,
        weights: Array,
        frozen: Array,
        memory: Array,
        out: Array,
    ) -> None:
        code, sums = (
            thread.local.array(code_size, np.float64),
            thread.local.array(width, np.float64),
        )
        encode(state, agent, steps, frozen, agent * frozen_stride, memory, 0, code)
        apply(code, sums, weights, agent * stride)
        finish(sums, weights, agent * stride, memory, agent * memory_size, out)

    return score_code


def _chooser(game: Game, recording: bool) -> Function:
    """Build `choose(scores, agent, actions, log, rng, exploration)`.

    Only when recording does it explore, and write what it drew into `log`.
    """
    space = game.agents[0]
    outputs, low, high = space.outputs, np.array(space.low), np.array(space.high)

    def discrete(
        scores: Array, agent: int, actions: Array, log: Array, rng: Array, rate: float
    ) -> None:
        actions[agent] = first_best(scores, outputs)
        if recording:
            if uniform(rng) < rate:
                actions[agent] = below(rng, outputs)
            log[agent] = actions[agent]

    def continuous(
        scores: Array, agent: int, actions: Array, log: Array, rng: Array, noise: float
    ) -> None:
        for k in range(outputs):
            if recording:
                scores[k] += noise * normal(rng)
                log[agent * outputs + k] = scores[k]
            actions[agent * outputs + k] = within(scores[k], low[k], high[k])

    return continuous if space.continuous else discrete


def _episode_kernel(game: Game, team: Team, recording: bool, skip_cycles: bool) -> Kernel:
    assert team.architecture is not None
    start, look, advance, skip = make_driver(game, skip_cycles)
    score, choose = _scorer(team, look), _chooser(game, recording)
    agents, space = len(game.agents), game.agents[0]
    inputs, outputs, action_count = space.inputs, space.outputs, agents * space.action_width
    action_type = np.float64 if space.continuous else np.int64
    state_size, state_type, landmark_size = (
        game.state_size,
        game.state_dtype,
        LANDMARKS * game.state_size,
    )
    memory_size = max(1, agents * team.architecture.memory_size)

    def write_down(state: Array, steps: int, seen: Array) -> None:
        for agent in range(agents):
            look(state, agent, steps, seen, seen, agent * inputs)

    def play_episode(
        i: int,
        lane: int,
        weights: Array,
        frozen: Array,
        rows: Array,
        episodes: Array,
        seed: int,
        returns: Array,
        counts: Array,
        final_states: Array,
        exploration: float = 0.0,
        seen: Array = None,
        chosen: Array = None,
        earned: Array = None,
    ) -> None:
        state = thread.local.array(state_size, state_type)
        landmarks = thread.local.array(landmark_size, state_type)
        notes = thread.local.array(LANDMARK_NOTES, np.float64)
        memory = thread.local.array(memory_size, np.float64)
        scores = thread.local.array(outputs, np.float64)
        actions = thread.local.array(action_count, action_type)
        rewards = thread.local.array(agents, np.float64)
        rng = thread.local.array(1, np.uint64)
        own, episode = weights[rows[i]], episodes[i]
        start(state, seed, episode)
        start_stream(rng, seed + 1, episode, 0)
        for k in range(memory_size):
            memory[k] = 0.0

        steps, simulated, total, ending = 0, 0, 0.0, RUNNING
        while ending == RUNNING:
            steps, total = skip(state, landmarks, notes, steps, total)
            for agent in range(agents):
                score(state, agent, steps, own, frozen, memory, scores)
                if recording:
                    choose(scores, agent, actions, chosen[i, steps], rng, exploration)
                else:
                    choose(scores, agent, actions, actions, rng, 0.0)
            if recording:
                write_down(state, steps, seen[i, steps])
            before = total
            total, ending = advance(state, actions, rewards, seed, episode, steps, total)
            if recording:
                earned[i, steps] = (total - before) / REWARD_UNITS
            steps += 1
            simulated += 1

        if recording:
            write_down(state, steps, seen[i, steps])
        returns[i] = total / REWARD_UNITS
        counts[0, i], counts[1, i], counts[2, i] = steps, simulated, ending
        for k in range(state_size):
            final_states[i, k] = state[k]

    return Kernel(play_episode)


class FusedEngine(Engine):
    """For a compiled game and a built-in policy."""

    name = "fused"
    environment: Game

    def __init__(self, game: Game, team: Team, device: torch.device) -> None:
        super().__init__(game, team, device)
        self._state_dtype = state_dtype(game)
        frozen = [encoder.weights for encoder in team.encoders]
        self._frozen = torch.cat([*frozen, frozen[0].new_zeros(1)]).to(device)  # Never empty.

    @cached_property
    def _play(self) -> Kernel:
        assert self.team.architecture is not None
        skip_cycles = can_skip_cycles(self.environment) and not self.team.architecture.cell
        return _episode_kernel(self.environment, self.team, False, skip_cycles)

    @cached_property
    def _record(self) -> Kernel:
        return _episode_kernel(self.environment, self.team, True, False)

    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int) -> Outcomes:
        return self._launch(self._play, weights, rows, episodes, seed)

    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        tape = self._blank_trajectories(len(episodes))
        logs = (float(exploration), tape.observations.flatten(2), tape.actions, tape.rewards)
        rows = torch.zeros_like(episodes)
        return self._launch(self._record, weights[None], rows, episodes, seed, *logs), tape

    def _launch(
        self,
        kernel: Kernel,
        weights: Tensor,
        rows: Tensor,
        episodes: Tensor,
        seed: int,
        *logs: object,
    ) -> Outcomes:
        count, device = rows.shape[0], self.device
        if weights.shape[1] != self.team.size:  # The kernel would read past the row.
            raise SettingError(f"the team takes {self.team.size} weights, not {weights.shape[1]}")
        returns = torch.empty(count, dtype=torch.float64, device=device)
        counts = torch.empty(3, count, dtype=torch.int64, device=device)
        states = torch.empty(
            count, self.environment.state_size, dtype=self._state_dtype, device=device
        )
        inputs = (coalesced(weights), self._frozen, rows.contiguous(), episodes.contiguous(), seed)
        kernel(count, *inputs, returns, counts, states, *logs)
        lengths, simulated, endings = counts.unbind()
        return Outcomes(returns, lengths, simulated, endings, states)
