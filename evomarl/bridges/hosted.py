"""Step many copies of a plain Python environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from evomarl.envs.game import RUNNING, TRUNCATED, Environment, in_units
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.envs.stepping.driver import TOTALS
from evomarl.errors import EvomarlError, SettingError, TrainingError
from evomarl.kernels.random import derive_seed
from evomarl.spaces import action_columns, action_mask


class Turn(NamedTuple):
    """What an environment answers, with one entry per agent. An absent agent observes None."""

    observations: Sequence[Any]
    infos: Sequence[Any]
    rewards: Sequence[float]
    ending: int
    #: Who is still in the game. None is everyone.
    alive: Sequence[bool] | None = None


class Adapter(Protocol):
    def reset(self, seed: int) -> Turn: ...
    def step(self, actions: list[Any]) -> Turn: ...
    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Hosted(Environment):
    """An environment that runs as plain Python. `open()` makes one more copy of it."""

    slow: ClassVar[bool] = True
    widest_batch: ClassVar[float] = 256

    id: str
    open: Callable[[], Adapter]
    #: Whether someone asked for `max_steps`. An episode that outlasts a mere guess is an error.
    may_cut: bool = True

    def open_batch(self, device: torch.device, skip_cycles: bool = False) -> "HostedBatch":
        return HostedBatch(self, device)


class HostedBatch(EpisodeBatch):
    """Episodes of a hosted environment. An episode's state is the team's last observation."""

    def __init__(self, environment: Hosted, device: torch.device) -> None:
        self.environment, self.device = environment, device
        self._on_card = device.type != "cpu"
        self._pool: list[Adapter] = []
        self._columns = action_columns(environment.agents)
        self._plain = not any(agent.form or agent.starts for agent in environment.agents)

    def reset(self, seed: int, episodes: Tensor) -> None:
        count = len(episodes)
        self._totals, self._step = np.zeros((count, TOTALS)), 0
        try:
            self._pool += [self.environment.open() for _ in range(count - len(self._pool))]
            self._live = self._pool[:count]
            seeds = [derive_seed(seed, episode) % 2**32 for episode in episodes.tolist()]
            self._absorb([copy.reset(s) for copy, s in zip(self._live, seeds, strict=True)])
        except Exception as error:
            raise self._failure("reset", error) from error

    def step(self, actions: Tensor) -> None:
        agents = list(zip(self.environment.agents, self._columns, strict=True))
        rows = actions.cpu().numpy()
        given = (
            rows.tolist() if self._plain else [[a.action(r[c]) for a, c in agents] for r in rows]
        )
        self._step += 1
        try:
            self._absorb([copy.step(row) for copy, row in zip(self._live, given, strict=True)])
        except Exception as error:
            raise self._failure("step", error) from error

    def keep(self, rows: Tensor) -> None:
        kept = rows.tolist()
        self._live, self._totals = [self._live[row] for row in kept], self._totals[kept]
        # The next step replaces all else, and a Python environment's steps are too short to waste.
        self.observations = self.observations[rows]
        self.masks = None if self.masks is None else self.masks[rows]

    def close(self) -> None:
        while self._pool:
            self._pool.pop().close()

    def _failure(self, call: str, error: Exception) -> EvomarlError:
        if isinstance(error, EvomarlError):
            return type(error)(f"{self.environment.id}: {error}")
        return TrainingError(f"{self.environment.id} raised in {call}: {error!r}")

    def _check_inputs(self, seen: np.ndarray, endings: np.ndarray) -> None:
        """A simulation that blows up may end its episode there. No team acts on that state."""
        ended = endings != RUNNING
        seen[ended] = np.nan_to_num(seen[ended], posinf=0, neginf=0)
        for row, agent, index in np.argwhere(~np.isfinite(seen)):
            raise TrainingError(
                f"input {index} of agent {agent} is {seen[row, agent, index]} after "
                f"{self._step} steps, and a network needs finite inputs"
            )

    def _cut(self, endings: np.ndarray) -> None:
        if not self.environment.may_cut and (endings == RUNNING).any():
            raise SettingError(
                f"it states no step limit, and an episode went on past {self._step:,} steps; set "
                "env.max_steps to the longest episode, or to where episodes should be cut"
            )
        endings[endings == RUNNING] = TRUNCATED

    def _absorb(self, turns: list[Turn]) -> None:
        agents, count = self.environment.agents, len(turns)
        seen = np.zeros((count, len(agents), max(agent.inputs for agent in agents)), np.float32)
        masks = None
        for row, turn in enumerate(turns):
            for index, agent in enumerate(agents):
                if (observation := turn.observations[index]) is None:
                    continue
                seen[row, index, : agent.inputs] = agent.flatten(observation)
                if (mask := action_mask(observation, turn.infos[index])) is not None:
                    if masks is None:
                        masks = np.ones((count, len(agents), max(a.outputs for a in agents)), bool)
                    masks[row, index, : sum(agent.heads)] = mask
        rewards = np.array([turn.rewards for turn in turns], dtype=np.float64)
        endings = np.array([turn.ending for turn in turns])
        if not np.isfinite(seen).all():
            self._check_inputs(seen, endings)
        if self._step >= self.environment.max_steps:
            self._cut(endings)
        sums = np.add.reduce([rewards, np.fmax(rewards, 0)], axis=2).T
        with np.errstate(invalid="ignore"):  # An infinite reward makes the return NaN.
            self._totals = self._totals + in_units(sums, 2 * sums[:, 1:] - sums[:, :1])
        self.observations = self._tensor(seen)
        self.states = self._tensor(seen.reshape(count, -1))
        self.masks = None if masks is None else self._tensor(masks)
        self.rewards = self._tensor(rewards)
        self.totals = self._tensor(self._totals)
        self.endings = self._tensor(endings)
        self.steps = self._tensor(np.full(count, self._step))
        if self.shows_endings:  # Only a recording reads it.
            everyone = [True] * len(agents)
            self.alive = self._tensor(np.array([turn.alive or everyone for turn in turns]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return (
            torch.as_tensor(array, device=self.device) if self._on_card else torch.from_numpy(array)
        )
