"""Play whole episodes, network included, inside one kernel."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from evomarl.envs import Game
from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.envs.stepping.driver import (
    EARNINGS,
    LANDMARK_NOTES,
    LANDMARKS,
    RETURN,
    TOTALS,
    can_skip_cycles,
    make_driver,
    state_dtype,
)
from evomarl.errors import SettingError
from evomarl.kernels import Kernel, coalesced, thread
from evomarl.kernels.linking import reachable
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import start_stream
from evomarl.policies import Team
from evomarl.rollout.acting import make_chooser, make_scorer
from evomarl.rollout.engine import Engine, Outcomes, Trajectories

#: A card reserves a kernel's scratch space for every thread that it can hold, about 270,000 on a
#: large one. This much for each is 2 GB.
MOST_CARD_SCRATCH = 8192
#: A card keeps a kernel's tables in its constant memory, which is this large.
MOST_CARD_TABLES = 2**16


def table_bytes(game: Game) -> int:
    values = (value for rule in game.rules for _, value in reachable(rule))
    return sum({id(v): v.nbytes for v in values if isinstance(v, np.ndarray)}.values())


def scratch_fits_a_card(game: Game, team: Team) -> bool:
    """Whether a thread of the fused kernel can afford the game's state and the networks' sums."""
    assert team.architecture is not None
    sums = sum(width for _, width in team.architecture.layers.values())
    memory = len(game.agents) * team.architecture.memory_size
    return 8 * (sums + memory + (1 + LANDMARKS) * game.state_size) <= MOST_CARD_SCRATCH


def _episode_kernel(game: Game, team: Team, recording: bool, skip_cycles: bool) -> Kernel:
    assert team.architecture is not None
    start, look, advance, skip = make_driver(game, skip_cycles)
    score, choose = make_scorer(team, look), make_chooser(game, recording)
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
        sums: Array,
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
        totals = thread.local.array(TOTALS, np.float64)
        rng = thread.local.array(1, np.uint64)
        own, episode = weights[rows[i]], episodes[i]
        start(state, seed, episode)
        start_stream(rng, seed + 1, episode, 0)
        for k in range(memory_size):
            memory[k] = 0.0

        totals[RETURN] = totals[EARNINGS] = 0.0
        steps, simulated, ending = 0, 0, RUNNING
        while ending == RUNNING:
            steps = skip(state, landmarks, notes, steps, totals)
            for agent in range(agents):
                score(state, agent, steps, own, frozen, memory, scores)
                if recording:
                    choose(scores, agent, actions, chosen[i, steps], rng, exploration)
                else:
                    choose(scores, agent, actions, actions, rng, 0.0)
            if recording:
                write_down(state, steps, seen[i, steps])
            before = totals[RETURN]
            ending = advance(state, actions, rewards, seed, episode, steps, totals)
            if recording:
                earned[i, steps] = (totals[RETURN] - before) / REWARD_UNITS
            steps += 1
            simulated += 1

        if recording:
            write_down(state, steps, seen[i, steps])
        for k in range(TOTALS):
            sums[k, i] = totals[k] / REWARD_UNITS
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
        sums = torch.empty(TOTALS, count, dtype=torch.float64, device=device)
        counts = torch.empty(3, count, dtype=torch.int64, device=device)
        states = torch.empty(
            count, self.environment.state_size, dtype=self._state_dtype, device=device
        )
        inputs = (coalesced(weights), self._frozen, rows.contiguous(), episodes.contiguous(), seed)
        kernel(count, *inputs, sums, counts, states, *logs)
        (returns, earnings), (lengths, simulated, endings) = sums.unbind(), counts.unbind()
        return Outcomes(returns, earnings, lengths, simulated, endings, states)
