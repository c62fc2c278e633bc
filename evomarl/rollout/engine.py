"""What every engine takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.policies import Team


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


@dataclass
class Trajectories:
    """Every step of some episodes. Entries past an episode's length are zero."""

    observations: Tensor  # [episodes, steps + 1, agents, inputs]
    actions: Tensor  # [episodes, steps, action width]; continuous ones before clipping
    rewards: Tensor  # [episodes, steps], the team's
    masks: Tensor | None = None  # [episodes, steps + 1, agents, outputs]

    @staticmethod
    def join(tapes: Sequence["Trajectories"]) -> "Trajectories":
        if len(tapes) == 1:
            return tapes[0]
        fields = ((tape.observations, tape.actions, tape.rewards) for tape in tapes)
        joined = Trajectories(*map(torch.cat, zip(*fields, strict=True)))
        # A piece has no masks if its episodes never met one.
        if masks := [tape.masks for tape in tapes if tape.masks is not None]:
            free = torch.ones_like(masks[0][:1])
            joined.masks = torch.cat(
                [
                    free.expand(len(t.rewards), -1, -1, -1) if t.masks is None else t.masks
                    for t in tapes
                ]
            )
        return joined

    def played(self, lengths: Tensor, extra: int = 0) -> Tensor:
        """Which steps happened, as [episodes, steps + extra] booleans."""
        steps = torch.arange(self.rewards.shape[1] + extra, device=lengths.device)
        return steps < lengths[:, None] + extra


class Engine(ABC):
    """Plays teams that have the networks of `team`, with weights given row by row."""

    name: str

    def __init__(self, environment: Environment, team: Team, device: torch.device) -> None:
        self.environment, self.team, self.device = environment, team, device

    @abstractmethod
    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int) -> Outcomes:
        """Play `weights[rows[i]]` in the episode `episodes[i]`, for each i.

        An episode's randomness depends on `seed` and its id alone.
        """

    @abstractmethod
    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        """Play one team, [size], and keep every step.

        `exploration` is each agent's chance of a random discrete action, or the standard deviation
        of the Gaussian noise on a continuous one.
        """

    def close(self) -> None:  # noqa: B027 (only some engines hold anything)
        """Release hosted environments."""

    def _blank_trajectories(self, count: int) -> Trajectories:
        agents, steps = self.environment.agents, self.environment.max_steps
        inputs, width = max(a.inputs for a in agents), sum(a.action_width for a in agents)
        return Trajectories(
            torch.zeros(count, steps + 1, len(agents), inputs, device=self.device),
            torch.zeros(count, steps, width, device=self.device),
            torch.zeros(count, steps, device=self.device),
        )
