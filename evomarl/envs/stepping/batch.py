"""Step many episodes at once, with actions chosen outside."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from evomarl.envs.game import RUNNING, Game
from evomarl.envs.stepping.driver import LANDMARK_NOTES, LANDMARKS, TOTALS, make_driver, state_dtype
from evomarl.kernels import Kernel, thread
from evomarl.kernels.primitives import Array


class EpisodeBatch(ABC):
    """Live episodes, one per row. `reset` and `step` refresh the attributes."""

    observations: Tensor  # [episodes, agents, most inputs], float32
    masks: Tensor | None = None  # [episodes, agents, most outputs], True where allowed
    rewards: Tensor  # [episodes, agents], of the last step
    totals: Tensor  # [episodes, TOTALS], the team's return and earnings so far, in reward units
    steps: Tensor  # [episodes]
    endings: Tensor  # [episodes], RUNNING, TERMINATED or TRUNCATED
    states: Tensor  # [episodes, state size]
    #: Whether to observe an episode's last state too. No team acts on it, but learners value it.
    shows_endings = True

    @abstractmethod
    def reset(self, seed: int, episodes: Tensor) -> None:
        """Start the episodes with these ids."""

    @abstractmethod
    def step(self, actions: Tensor) -> None:
        """Play one step of each episode. `actions` is [episodes, the team's action width]."""

    @abstractmethod
    def keep(self, rows: Tensor) -> None:
        """Go on with these rows only. Ended episodes must be dropped before the next step."""

    def close(self) -> None:  # noqa: B027 (only some batches hold anything)
        """Release hosted environments."""


class GameBatch(EpisodeBatch):
    """Episodes of a compiled game, on CPU or CUDA."""

    def __init__(self, game: Game, device: torch.device, skip_cycles: bool = False) -> None:
        self.game, self.device = game, device
        self._action_dtype = torch.float64 if game.agents[0].continuous else torch.int64
        self._kernel = _step_kernel(game, skip_cycles)

    def reset(self, seed: int, episodes: Tensor) -> None:
        game, count = self.game, len(episodes)

        def zeros(*shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
            return torch.zeros(count, *shape, dtype=dtype, device=self.device)

        self._seed, self._episodes = seed, episodes.contiguous()
        self.observations = zeros(len(game.agents), game.agents[0].inputs, dtype=torch.float32)
        self.states = zeros(game.state_size, dtype=state_dtype(game))
        self._landmarks = zeros(LANDMARKS * game.state_size, dtype=state_dtype(game))
        self.rewards, self.totals, self._notes = (
            zeros(len(game.agents)),
            zeros(TOTALS),
            zeros(LANDMARK_NOTES),
        )
        self.steps, self.endings = zeros(dtype=torch.int64), zeros(dtype=torch.int64)
        self._launch(zeros(1, dtype=self._action_dtype), starting=True)

    def step(self, actions: Tensor) -> None:
        self._launch(actions.to(self._action_dtype).contiguous(), starting=False)

    def keep(self, rows: Tensor) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value.index_select(0, rows))

    def _launch(self, actions: Tensor, starting: bool) -> None:
        count = len(self.states)
        self._kernel(
            count,
            *(self.states, actions, self.observations.view(count, -1), self.rewards, self.totals),
            *(self.steps, self.endings, self._landmarks, self._notes, self._episodes),
            self._seed,
            starting,
            self.shows_endings,
        )


def _step_kernel(game: Game, skip_cycles: bool) -> Kernel:
    start, look, advance, skip = make_driver(game, skip_cycles)
    agents, inputs = len(game.agents), game.agents[0].inputs
    size, state_type = game.state_size, game.state_dtype

    def step_episode(
        i: int,
        lane: int,
        states: Array,
        actions: Array,
        observations: Array,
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
        # The rules work on a copy, so that a step which fails can be run again to name the fault.
        state, seen, step = thread.local.array(size, state_type), observations[i], steps[i]
        for k in range(size):
            state[k] = states[i, k]
        if starting:
            start(state, seed, episodes[i])
        else:
            endings[i] = advance(state, actions[i], rewards[i], seed, episodes[i], step, totals[i])
            step += 1
        if endings[i] == RUNNING:
            step = skip(state, landmarks[i], notes[i], step, totals[i])
        for k in range(agents * inputs):
            seen[k] = 0
        if endings[i] == RUNNING or shows_endings:
            for agent in range(agents):
                look(state, agent, step, seen, seen, agent * inputs)
        for k in range(size):
            states[i, k] = state[k]
        steps[i] = step

    return Kernel(step_episode)
