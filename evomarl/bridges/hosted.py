"""Step many copies of a plain Python environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from evomarl.bridges.frames import take_frame
from evomarl.bridges.outside import Outside, figures_in, require_finite
from evomarl.envs.game import RUNNING, TRUNCATED, in_units
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.envs.stepping.driver import TOTALS
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import derive_seed
from evomarl.spaces import MASK_KEY, action_columns, action_mask


class Turn(NamedTuple):
    """What an environment answers, with one entry per agent. An absent agent observes None."""

    observations: Sequence[Any]
    infos: Sequence[Any]
    rewards: Sequence[float]
    ending: int
    #: Who is still in the game. None is everyone.
    alive: Sequence[bool] | None = None


class Adapter(ABC):
    """One copy of an environment, in any library's convention."""

    #: Each agent's name, observation space and action space.
    spaces: list[tuple[Any, Any, Any]]
    step_limit: int | None = None

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def reset(self, seed: int) -> Turn: ...

    @abstractmethod
    def step(self, actions: list[Any]) -> Turn: ...

    def state(self) -> Any:
        """The global state, if there is one."""
        return None

    def close(self) -> None:
        self.env.close()


@dataclass(frozen=True, kw_only=True)
class Hosted(Outside):
    """An environment that runs as plain Python. `open()` makes one more copy of it."""

    slow: ClassVar[bool] = True
    widest_batch: ClassVar[float] = 256

    open: Callable[..., Adapter]

    def open_batch(self, device: torch.device, skip_cycles: bool = False) -> "HostedBatch":
        return HostedBatch(self, device)

    def sources(self) -> list[Any]:
        with closing(self.open()) as copy:  # A registry's id does not show the class behind it.
            return [self.open, type(getattr(copy.env, "unwrapped", copy.env))]

    def open_filmed(self) -> "HostedBatch":
        return HostedBatch(replace(self, open=partial(self.open, filmed=True)), CPU)


class HostedBatch(EpisodeBatch):
    """Episodes of a hosted environment. An episode's state is the team's last observation."""

    def __init__(self, environment: Hosted, device: torch.device) -> None:
        self.environment, self.device = environment, device
        self._on_card = device.type != "cpu"
        self._pool: list[Adapter] = []
        agents = environment.agents
        self._columns = action_columns(agents)
        self._plain = not any(agent.form or agent.starts for agent in agents)
        self._alike = not any(agent.parts or agent.inputs != agents[0].inputs for agent in agents)

    def reset(self, seed: int, episodes: Tensor) -> None:
        count = len(episodes)
        self._totals, self._step = np.zeros((count, TOTALS)), 0
        self._figures = self._note_figures(count)
        try:
            self._pool += [self.environment.open() for _ in range(count - len(self._pool))]
            self._live = self._pool[:count]
            seeds = [derive_seed(seed, episode) % 2**32 for episode in episodes.tolist()]
            self._absorb([copy.reset(s) for copy, s in zip(self._live, seeds, strict=True)])
        except Exception as error:
            raise self.environment.failure("reset", error) from error

    def step(self, actions: Tensor) -> None:
        rows = actions.cpu().numpy()
        if self._plain:
            given = rows.tolist()
        else:
            agents = zip(self.environment.agents, self._columns, strict=True)
            given = map(list, zip(*(a.actions(rows[:, own]) for a, own in agents), strict=True))
        self._step += 1
        try:
            self._absorb([copy.step(row) for copy, row in zip(self._live, given, strict=True)])
        except Exception as error:
            raise self.environment.failure("step", error) from error

    def keep(self, rows: Tensor) -> None:
        kept = rows.tolist()
        self._live, self._totals = [self._live[row] for row in kept], self._totals[kept]
        self._figures = self._figures and [self._figures[row] for row in kept]
        # The next step replaces all else, and a Python environment's steps are too short to waste.
        self.observations = self.observations[rows]
        self.masks = None if self.masks is None else self.masks[rows]

    def frame(self) -> np.ndarray:
        return take_frame(self.environment.id, self._live[0].env)

    def close(self) -> None:
        while self._pool:
            self._pool.pop().close()

    def _inputs(self, observations: Sequence[Sequence[Any]]) -> np.ndarray:
        agents = self.environment.agents
        shape = len(observations), len(agents), max(agent.inputs for agent in agents)
        if self._alike and not any(own is None for team in observations for own in team):
            return np.array(observations, np.float32).reshape(shape)
        seen = np.zeros(shape, np.float32)
        for row, team in enumerate(observations):
            for index, (agent, own) in enumerate(zip(agents, team, strict=True)):
                if own is not None:
                    seen[row, index, : agent.inputs] = agent.flatten(own)
        return seen

    def _masks(self, observations: Sequence[Any], infos: Sequence[Any]) -> Tensor | None:
        agents, sources = self.environment.agents, (*observations, *infos)
        if not any(isinstance(own, dict) and MASK_KEY in own for team in sources for own in team):
            return None
        masks = np.ones((len(infos), len(agents), max(agent.outputs for agent in agents)), bool)
        for row, index in np.ndindex(masks.shape[:2]):
            own = observations[row][index]
            if own is not None and (mask := action_mask(own, infos[row][index])) is not None:
                masks[row, index, : sum(agents[index].heads)] = mask
        return self._tensor(masks)

    def _absorb(self, turns: list[Turn]) -> None:
        environment, count = self.environment, len(turns)
        observations, infos, paid, ends, alive = zip(*turns, strict=True)
        seen, rewards, endings = self._inputs(observations), np.array(paid, float), np.array(ends)
        if not np.isfinite(seen).all():
            require_finite(seen, endings != RUNNING, self._step)
        if self._step >= environment.max_steps and RUNNING in ends:
            environment.require_cut()
            endings[endings == RUNNING] = TRUNCATED
        sums = np.add.reduce([rewards, np.fmax(rewards, 0)], axis=2).T
        with np.errstate(invalid="ignore"):  # An infinite reward makes the return NaN.
            self._totals = self._totals + in_units(sums, 2 * sums[:, 1:] - sums[:, :1])
        for figures, own in zip(self._figures, infos, strict=False):
            figures |= figures_in(own)
        self.observations = self._tensor(seen)
        self.states = self._tensor(seen.reshape(count, -1))
        self.masks = self._masks(observations, infos)
        self.totals = self._tensor(self._totals)
        self.endings = self._tensor(endings)
        self.steps = self._tensor(np.full(count, self._step))
        if self.shows_endings:  # Only a recording reads these.
            everyone = [True] * len(environment.agents)
            self.alive = self._tensor(np.array([own or everyone for own in alive]))
            self.rewards = self._tensor(rewards)
            if environment.global_inputs:
                states = np.array([copy.state() for copy in self._live], np.float32)
                finite = np.nan_to_num(states, posinf=0, neginf=0)
                self.global_states = self._tensor(finite.reshape(count, -1))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return (
            torch.as_tensor(array, device=self.device) if self._on_card else torch.from_numpy(array)
        )
