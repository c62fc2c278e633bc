"""What every engine takes and gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.envs.game import Figures
from evomarl.kernels.primitives import Function, Scalar
from evomarl.kernels.random import stream_key
from evomarl.policies import Acting, Team
from evomarl.policies.cloud import Cloud

#: The most weights that are held at once for teams that are in play.
WEIGHTS_PER_CHUNK = 2**24


class Outcomes(NamedTuple):
    """One entry per episode."""

    returns: Tensor  # float64
    earnings: Tensor  # The sum of the agents' positive rewards.
    lengths: Tensor  # Steps as the game counts them.
    simulated: Tensor  # Steps really played: the length less the skipped cycles.
    endings: Tensor  # TERMINATED or TRUNCATED
    final_states: Tensor  # [episodes, state size]

    @staticmethod
    def join(pieces: Sequence["Outcomes"]) -> "Outcomes":
        if len(pieces) == 1:
            return pieces[0]
        return Outcomes(*map(torch.cat, zip(*pieces, strict=True)))


def or_worst(returns: Tensor) -> Tensor:
    """Returns with each that is not finite made minus infinity, so that it loses to any other."""
    return returns.nan_to_num(-math.inf, -math.inf, -math.inf)


def plays_alike(environment: Environment, team: Team) -> bool:
    """Whether a team earns the same in every episode."""
    return environment.deterministic and team.acting.deterministic


def acting_key(seed: int, episode: int, steps: int) -> Scalar:
    """Names a step's draws for actions, which are apart from the game's own."""
    return stream_key(seed + 1, episode, steps)


@dataclass
class Trajectories:
    """Every step of some episodes. Entries past an episode's length mean nothing."""

    observations: Tensor  # [episodes, steps + 1, agents, inputs]
    actions: Tensor  # [episodes, steps, action width]; reals before clipping
    rewards: Tensor  # [episodes, steps, agents]
    alive: Tensor  # [episodes, steps + 1, agents]
    global_states: Tensor | None = None  # [episodes, steps + 1, global inputs]
    masks: Tensor | None = None  # [episodes, steps + 1, agents, outputs]

    def allow_all(self, outputs: int) -> Tensor:
        """Its masks, which start out allowing everything."""
        if self.masks is None:
            self.masks = self.alive.new_ones(*self.alive.shape, outputs)
        return self.masks

    @staticmethod
    def join(tapes: Sequence["Trajectories"]) -> "Trajectories":
        if len(tapes) == 1:
            return tapes[0]
        # A piece of a hosted game has no masks if its episodes never met one.
        for outputs in {tape.masks.shape[-1] for tape in tapes if tape.masks is not None}:
            for tape in tapes:
                tape.allow_all(outputs)
        fields: Any = zip(*(vars(tape).values() for tape in tapes), strict=True)
        return Trajectories(*(None if f[0] is None else torch.cat(f) for f in fields))  # type: ignore[arg-type]

    def cut(self, steps: int) -> "Trajectories":
        """A copy with room for only this many steps."""
        spare = self.rewards.shape[1] - steps
        fields: Any = (f if f is None else f[:, :-spare].contiguous() for f in vars(self).values())
        return Trajectories(*fields)

    def played(self, lengths: Tensor, extra: int = 0) -> Tensor:
        """Which steps happened, as [episodes, steps + extra] booleans."""
        steps = torch.arange(self.rewards.shape[1] + extra, device=lengths.device)
        return steps < lengths[:, None] + extra


class Inlined(NamedTuple):
    """Play as a function that another kernel can call, for a team that does not sample."""

    #: `play(i, weights, rows, room)` plays `weights[rows[i]]`, and gives its return.
    play: Function
    #: Gives `room`, the tensors for so many episodes.
    make_room: Callable[[int], tuple[Tensor, ...]]
    #: Gives the outcomes that were written to it.
    read: Callable[..., Outcomes]


class Engine(ABC):
    """Plays teams that have the networks of `team`, with weights given row by row.

    An episode's randomness, in the game and in the acting, depends on `seed` and its id alone.
    """

    name: str
    #: Whether training's networks work in float32. Every reported score is still from `play`.
    rough = False
    #: Told of progress within a long call: the episodes' worth, and the steps, since it last was.
    pulse: Callable[[float, int], None] | None = None

    def __init__(self, environment: Environment, team: Team, device: torch.device) -> None:
        self.environment, self.team, self.device = environment, team, device

    @abstractmethod
    def play(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        """Play `weights[rows[i]]` in the episode `episodes[i]`, for each i."""

    def train(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        """`play`, with the networks in float32 if the engine is `rough`."""
        return self.play(weights, rows, episodes, seed, acting)

    def skim(
        self, teams: Tensor | Cloud, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        """`play`, where float32 will do: for a cloud, or a few teams with many episodes each."""
        if isinstance(teams, Tensor):
            return self.train(teams, rows, episodes, seed, acting)
        size, pieces = max(1, WEIGHTS_PER_CHUNK // self.team.size), []
        for own, ids in zip(rows.split(size), episodes.split(size), strict=True):
            places = torch.arange(len(own), device=own.device)
            pieces.append(self.train(teams[own], places, ids, seed, acting))
        return Outcomes.join(pieces)

    def inlined(self) -> Inlined | None:
        """`train` on a deterministic game, if it is all one kernel."""
        return None

    def examine(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> tuple[Outcomes, list[Figures]]:
        """Play one team, [size], and give each episode's figures too."""
        outcomes = self.play(weights[None], episodes * 0, episodes, seed, acting)
        game = self.environment.compiled
        return outcomes, game.figures_of(outcomes.final_states) if game else []

    @abstractmethod
    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> tuple[Outcomes, Trajectories]:
        """Play one team, [size], and keep every step."""

    def close(self) -> None:  # noqa: B027 (only some engines hold anything)
        """Release hosted environments."""

    def _blank_trajectories(self, count: int) -> Trajectories:
        agents, steps = self.environment.agents, self.environment.max_steps
        global_inputs = self.environment.global_inputs

        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            if self.device.type != "cpu":
                return torch.zeros(count, *shape, dtype=dtype, device=self.device)
            # NumPy asks for huge pages, and never touches those past the episodes' ends.
            blank = np.zeros(count * math.prod(shape) * dtype.itemsize, np.uint8)
            return torch.from_numpy(blank).view(dtype).view(count, *shape)

        return Trajectories(
            observations=zeros(steps + 1, len(agents), max(agent.inputs for agent in agents)),
            actions=zeros(steps, sum(agent.action_width for agent in agents)),
            rewards=zeros(steps, len(agents)),
            alive=zeros(steps + 1, len(agents), dtype=torch.bool),
            global_states=zeros(steps + 1, global_inputs) if global_inputs else None,
        )
