"""Step many episodes at once, with actions chosen outside."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from evomarl.envs.game import RUNNING, Figures, Game
from evomarl.envs.picture import Picture
from evomarl.envs.stepping.driver import (
    LANDMARK_NOTES,
    LANDMARKS,
    TOTALS,
    action_dtype,
    make_driver,
    state_dtype,
)
from evomarl.errors import SettingError
from evomarl.kernels import Kernel, thread
from evomarl.kernels.primitives import Array


class EpisodeBatch(ABC):
    """Live episodes, one per row. `reset` and `step` refresh the attributes."""

    observations: Tensor  # [episodes, agents, most inputs], float32
    masks: Tensor | None = None  # [episodes, agents, most outputs], True where allowed
    alive: Tensor  # [episodes, agents], False once an agent has left
    global_states: Tensor | None = None  # [episodes, global inputs], float32
    rewards: Tensor  # [episodes, agents], of the last step
    totals: Tensor  # [episodes, TOTALS], the team's return and earnings so far, in reward units
    steps: Tensor  # [episodes]
    endings: Tensor  # [episodes], RUNNING, TERMINATED or TRUNCATED
    states: Tensor  # [episodes, state size]
    #: Whether to observe an episode's last state too. No team acts on it, but learners value it.
    shows_endings = True
    #: If this is a list, each episode of an outside environment adds the numbers in its infos.
    figures: list[Figures] | None = None

    @abstractmethod
    def reset(self, seed: int, episodes: Tensor) -> None:
        """Start the episodes with these ids."""

    @abstractmethod
    def step(self, actions: Tensor) -> None:
        """Play one step of each episode. `actions` is [episodes, the team's action width]."""

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows only. Ended episodes must be dropped before the next step."""
        self.observations = self.observations[rows]
        self.masks = None if self.masks is None else self.masks[rows]
        self.alive = self.alive[rows]
        self.global_states = None if self.global_states is None else self.global_states[rows]
        self.rewards = self.rewards[rows]
        self.totals = self.totals[rows]
        self.steps = self.steps[rows]
        self.endings = self.endings[rows]
        self.states = self.states[rows]

    def _note_figures(self, count: int) -> list[Figures]:
        """Where some new episodes should keep their figures. Empty if nobody wants them."""
        if self.figures is None:
            return []
        self.figures += [{} for _ in range(count)]
        return self.figures[-count:]

    @abstractmethod
    def frame(self) -> Picture | np.ndarray:
        """The first episode as it stands: shapes to draw, or RGB pixels."""

    def close(self) -> None:  # noqa: B027 (only some batches hold anything)
        """Release hosted environments."""


class GameBatch(EpisodeBatch):
    """Episodes of a compiled game, on CPU or CUDA."""

    def __init__(self, game: Game, device: torch.device, skip_cycles: bool = False) -> None:
        self.game, self.device = game, device
        self._action_dtype = torch.float64 if action_dtype(game) is np.float64 else torch.int64
        self._kernel = _step_kernel(game, skip_cycles)
        # These stand in for what a game lacks. The kernel never touches them.
        self._no_masks = torch.ones(1, 1, 1, dtype=torch.bool, device=device)
        self._no_global_states = torch.zeros(1, 1, device=device)

    def reset(self, seed: int, episodes: Tensor) -> None:
        game, agents = self.game, self.game.agents

        def zeros(*shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
            return torch.zeros(len(episodes), *shape, dtype=dtype, device=self.device)

        self._seed, self._episodes = seed, episodes.contiguous()
        self.observations = zeros(len(agents), max(a.inputs for a in agents), dtype=torch.float32)
        if game.legal:
            self.masks = zeros(len(agents), max(a.outputs for a in agents), dtype=torch.bool)
        if game.global_inputs:
            self.global_states = zeros(game.global_inputs, dtype=torch.float32)
        self.alive = zeros(len(agents), dtype=torch.bool)
        self.states = zeros(game.state_size, dtype=state_dtype(game))
        self.rewards = zeros(len(agents))
        self.totals = zeros(TOTALS)
        self.steps = zeros(dtype=torch.int64)
        self.endings = zeros(dtype=torch.int64)
        self._landmarks = zeros(LANDMARKS * game.state_size, dtype=state_dtype(game))
        self._notes = zeros(LANDMARK_NOTES)
        self._launch(zeros(1, dtype=self._action_dtype), starting=True)

    def step(self, actions: Tensor) -> None:
        self._launch(actions.to(self._action_dtype).contiguous(), starting=False)

    def keep(self, rows: Tensor) -> None:
        super().keep(rows)
        self._episodes = self._episodes[rows]
        self._landmarks = self._landmarks[rows]
        self._notes = self._notes[rows]

    def frame(self) -> Picture:
        if self.game.picture is None:
            raise SettingError("the game has no picture to replay")
        return self.game.picture(self.game.named(self.states[0].numpy().copy()))

    def _launch(self, actions: Tensor, starting: bool) -> None:
        lacks_global_states = self.global_states is None
        self._kernel(
            len(self.states),
            states=self.states,
            actions=actions,
            observations=self.observations,
            masks=self._no_masks if self.masks is None else self.masks,
            living=self.alive,
            global_states=self._no_global_states if lacks_global_states else self.global_states,
            rewards=self.rewards,
            totals=self.totals,
            steps=self.steps,
            endings=self.endings,
            landmarks=self._landmarks,
            notes=self._notes,
            episodes=self._episodes,
            seed=self._seed,
            starting=starting,
            shows_endings=self.shows_endings,
        )


def _step_kernel(game: Game, skip_cycles: bool) -> Kernel:
    start, look, advance, skip, allow, alive, survey = make_driver(game, skip_cycles)
    agents, inputs = len(game.agents), max(agent.inputs for agent in game.agents)
    size, state_type = game.state_size, game.state_dtype
    masked, global_inputs = game.legal is not None, game.global_inputs
    outputs = np.array([agent.outputs for agent in game.agents])

    def step_episode(
        i: int,
        lane: int,
        states: Array,
        actions: Array,
        observations: Array,
        masks: Array,
        living: Array,
        global_states: Array,
        rewards: Array,
        totals: Array,
        steps: Array,
        endings: Array,
        landmarks: Array,
        notes: Array,
        episodes: Array,
        seed: int,
        starting: bool,
        shows_endings: bool,
    ) -> None:
        if endings[i] != RUNNING:
            return
        # The rules work on a copy, so that a step which fails can be run again to name the fault.
        state, step = thread.local.array(size, state_type), steps[i]
        for k in range(size):
            state[k] = states[i, k]
        if starting:
            start(state, seed, episodes[i])
        else:
            endings[i] = advance(state, actions[i], rewards[i], seed, episodes[i], step, totals[i])
            step += 1
        if endings[i] == RUNNING:
            step = skip(state, landmarks[i], notes[i], step, totals[i])
        shown = endings[i] == RUNNING or shows_endings
        for agent in range(agents):
            seen, living[i, agent] = observations[i, agent], alive(state, agent)
            for k in range(inputs):
                seen[k] = 0
            if shown:
                look(state, agent, step, seen, seen, 0)
                if masked:
                    allow(state, agent, masks[i, agent, : outputs[agent]])
        if global_inputs and shown:
            for k in range(global_inputs):
                global_states[i, k] = 0
            survey(state, global_states[i])
        for k in range(size):
            states[i, k] = state[k]
        steps[i] = step

    return Kernel(step_episode)
