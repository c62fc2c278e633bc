"""Episodes of a simulator that steps a whole batch in one call."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from evomarl.bridges.frames import go_headless, take_frame
from evomarl.bridges.outside import Outside, as_number, figures_in, require_finite
from evomarl.envs.game import REWARD_UNITS, RUNNING, TERMINATED, TRUNCATED, Environment
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.envs.stepping.driver import TOTALS
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import derive_seed
from evomarl.spaces import MASK_KEY, AgentSpace, action_columns

#: Simulators of this many sizes are kept open.
SIZES_KEPT = 4


class Simulator(Protocol):
    """Built as `(count, device, **kwargs)`. docs/your-own.md has the optional parts.

    Each list has an entry for each agent, and each tensor a row for each of `count` episodes.
    """

    observation_spaces: list[Any]
    action_spaces: list[Any]

    def reset(self, seed: int) -> Sequence[Any]:
        """Start every episode, and give the observations."""

    def step(self, actions: list[Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Observations, rewards, which episodes are terminated and truncated, and infos."""


def close(simulator: Any) -> None:
    if hasattr(simulator, "close"):
        simulator.close()


@dataclass(frozen=True, kw_only=True)
class Batched(Outside):
    slow: ClassVar[bool] = False
    seeds_each_episode: ClassVar[bool] = False
    thrifty_batch: ClassVar[int] = 1024

    open: Callable[..., Simulator]
    #: The same environment as plain copies, if only those can render.
    filmed_as: Environment | None = None

    def open_batch(self, device: torch.device, skip_cycles: bool = False) -> "SimulatorBatch":
        return SimulatorBatch(self, device)

    def sources(self) -> list[Any]:
        return [self.open]

    def open_filmed(self) -> EpisodeBatch:
        go_headless()
        return self.filmed_as.open_filmed() if self.filmed_as else self.open_batch(CPU)


def _roomy(count: int) -> int:
    """At most a quarter more, and one of few sizes, since a simulator may be slow to build."""
    grain = 1 << max(0, count.bit_length() - 3)
    return -(-count // grain) * grain


def _as_tensor(values: Any) -> Tensor:
    """`torch.as_tensor` is slower on an array, and would make a list's floats float32."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.asarray(values))


def _side_by_side(columns: Sequence[Tensor]) -> Tensor:
    return columns[0].unsqueeze(1) if len(columns) == 1 else torch.stack(list(columns), dim=1)


def _part(value: Any, key: Any) -> Any:
    return value[key] if isinstance(value, Mapping | tuple | list) else value[:, key]


def _flatten(agent: AgentSpace, observations: Any, device: torch.device) -> Tensor:
    """`AgentSpace.flatten` for a batch."""
    pieces = []
    for path, size, first in agent.parts or [((), agent.inputs, None)]:
        value = _as_tensor(functools.reduce(_part, path, observations)).to(device)
        if first is not None:
            value = value.reshape(-1, 1) == torch.arange(first, first + size, device=device)
        flat = value if value.shape[1:] == (size,) else value.reshape(len(value), size)
        pieces.append(flat.float())
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=1)


class SimulatorBatch(EpisodeBatch):
    """The simulator steps all its rows to the end. Those of ended episodes are not read."""

    def __init__(self, environment: Batched, device: torch.device) -> None:
        self.environment, self.device = environment, device
        self._open: dict[int, Simulator] = {}
        self._columns = action_columns(environment.agents)
        # On a small batch, a step's time is in the number of torch's operations.
        units = REWARD_UNITS * torch.eye(TOTALS, dtype=torch.float64, device=device)
        self._summing = units.repeat_interleave(len(environment.agents), dim=0)
        self._truncated = torch.tensor(TRUNCATED, device=device)

    def _simulator_of(self, size: int) -> Simulator:
        known = self._open.pop(size, None)
        self._open[size] = self.environment.open(size, self.device) if known is None else known
        if len(self._open) > SIZES_KEPT:
            close(self._open.pop(next(iter(self._open))))
        return self._open[size]

    def _seat(self, rows: Tensor) -> None:
        """`rows` are the simulator's rows of the live episodes. The others copy the first."""
        self._rows, self._sources = rows, rows.new_zeros(self._size)
        self._sources[rows] = torch.arange(len(rows), device=self.device)

    def reset(self, seed: int, episodes: Tensor) -> None:
        count, self._step = len(episodes), 0
        self._size = _roomy(count)
        self._seat(torch.arange(count, device=self.device))
        self._figures = self._note_figures(count)
        self.totals = torch.zeros(count, TOTALS, dtype=torch.float64, device=self.device)
        self.rewards = self.totals.new_zeros(count, len(self.environment.agents))
        self.alive = torch.ones_like(self.rewards, dtype=torch.bool)
        self.steps = torch.zeros_like(self._rows)
        self.endings, self.global_states = torch.full_like(self._rows, RUNNING), None
        try:
            self._simulator = self._simulator_of(self._size)
            self._see(self._simulator.reset(derive_seed(seed, int(episodes[0]), count) % 2**32))
        except Exception as error:
            raise self.environment.failure("reset", error) from error

    def step(self, actions: Tensor) -> None:
        self._step += 1
        self.steps += 1
        try:
            observations, *outcome, infos = self._simulator.step(self._spread(actions))
            self._settle(*outcome)
            self._see(observations)
            if self._figures:
                self._read_figures(infos)
        except Exception as error:
            raise self.environment.failure("step", error) from error

    def _spread(self, actions: Tensor) -> list[Any]:
        """A row that nobody plays still gets an action that its mask allows."""
        whole, agents = actions.index_select(0, self._sources), self.environment.agents
        if self.masks is not None:
            for agent, own, mask in zip(agents, self._columns, self._all_masks, strict=True):
                if mask is not None:
                    for head, options in enumerate(agent.head_scores):
                        whole[:, own.start + head] = mask[:, options].byte().argmax(dim=1)
            whole.index_copy_(0, self._rows, actions)
        if hasattr(self._simulator, "device"):
            whole = whole.to(self._simulator.device)

        def leaf(columns: Tensor, dtype: str) -> Tensor:
            return columns.to(getattr(torch, dtype), copy=True)

        pairs = zip(agents, self._columns, strict=True)
        return [agent.batch_of_actions(whole[:, own], leaf) for agent, own in pairs]

    def _live(self, values: Any, dtype: torch.dtype) -> Tensor:
        values = _as_tensor(values).to(self.device, dtype)
        if values.numel() != self._size:
            raise SettingError(f"expected a value for each episode, and got {(*values.shape,)}")
        return values.take(self._rows)

    def _settle(self, rewards: Any, terminated: Any, truncated: Any) -> None:
        self.rewards = _side_by_side([self._live(own, torch.float64) for own in rewards])
        self.totals.addmm_(torch.cat([self.rewards, self.rewards.relu()], dim=1), self._summing)
        self.endings = self._live(truncated, torch.bool) * self._truncated
        self.endings.masked_fill_(self._live(terminated, torch.bool), TERMINATED)
        if self._step >= self.environment.max_steps and (self.endings == RUNNING).any():
            self.environment.require_cut()
            self.endings.masked_fill_(self.endings == RUNNING, TRUNCATED)

    def _see(self, observations: Sequence[Any]) -> None:
        agents, rows = self.environment.agents, self._rows
        widest = max(agent.inputs for agent in agents)
        views = [_flatten(*pair, self.device) for pair in zip(agents, observations, strict=True)]
        padded = [pad(v, (0, widest - v.shape[1])) if v.shape[1] < widest else v for v in views]
        seen = _side_by_side(padded).index_select(0, rows)
        self.masks, self._all_masks = None, list[Tensor | None]([None] * len(agents))
        for index, (agent, own) in enumerate(zip(agents, observations, strict=True)):
            if isinstance(own, Mapping) and MASK_KEY in own:
                if self.masks is None:
                    outputs = max(agent.outputs for agent in agents)
                    self.masks = self.alive.new_ones(*seen.shape[:2], outputs)
                self._all_masks[index] = mask = torch.as_tensor(own[MASK_KEY]).to(self.masks)
                self.masks[:, index, : sum(agent.heads)] = mask[rows]
        if not math.isfinite(seen.sum()):
            mended = seen.cpu().numpy()
            require_finite(mended, (self.endings != RUNNING).cpu().numpy(), self._step)
            seen = torch.as_tensor(mended, device=self.device)
        self.observations, self.states = seen, seen.flatten(1)
        if self.shows_endings and self.environment.global_inputs:
            states = self._simulator.state().to(seen).reshape(self._size, -1)  # type: ignore[attr-defined]
            self.global_states = states[rows].nan_to_num(0.0, 0.0, 0.0)

    def _read_figures(self, infos: Any) -> None:
        def read(value: Any) -> Tensor | None:
            an_array = isinstance(value, Tensor) or np.asarray(value).dtype.kind in "biuf"
            one_each = an_array and tuple(np.shape(value)) in ((self._size,), (self._size, 1))
            return self._live(value, torch.float64) if one_each else None

        for name, values in figures_in(
            [infos] if isinstance(infos, Mapping) else infos, read
        ).items():
            for figures, value in zip(self._figures, values.tolist(), strict=True):
                if as_number(value) is not None:
                    figures[name] = value

    def keep(self, rows: Tensor) -> None:
        super().keep(rows)
        self._seat(self._rows[rows])
        self._figures = self._figures and [self._figures[row] for row in rows.tolist()]

    def frame(self) -> np.ndarray:
        return take_frame(self.environment.id, self._simulator)

    def close(self) -> None:
        while self._open:
            close(self._open.popitem()[1])
