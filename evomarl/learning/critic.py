"""PPO's critic: a value for the team from the global state, or one for each agent from its view."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from evomarl.envs.game import TERMINATED
from evomarl.kernels import Kernel
from evomarl.kernels.adam import Adam
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import derive_seed
from evomarl.kernels.squashing import ONE, ZERO
from evomarl.learning.backprop import Rows
from evomarl.learning.encoding import AUTO_LEAST_SPREAD, scalings
from evomarl.learning.passes import open_pass
from evomarl.policies import LINEAR, Team, make_team
from evomarl.policies.encoder import Encoder
from evomarl.rollout import Arena, Outcomes, Trajectories
from evomarl.spaces import AgentSpace

#: Each round moves the mean and spread of the values this share of the way to its own.
VALUE_SCALE_RATE = 0.05
#: A pass over a whole round takes this many rows at a time: those that stay in a CPU's cache, or
#: that keep a card busy.
PIECE_ROWS, CARD_PIECE_ROWS = 512, 2**17


def in_pieces(rows: Tensor) -> tuple[Tensor, ...]:
    return rows.split(CARD_PIECE_ROWS if rows.is_cuda else PIECE_ROWS)


def _lambda_returns(
    i: int,
    lane: int,
    rewards: Array,
    values: Array,
    alive: Array,
    lengths: Array,
    endings: Array,
    discount: float,
    trace: float,
    goals: Array,
) -> None:
    """A value plus its generalised advantage (Schulman et al. 2016), for one episode.

    An absent agent has no value, so the team's later rewards reach its last action undiluted.
    """
    for k in range(values.shape[2]):
        ahead = ZERO if endings[i] == TERMINATED else values[i, lengths[i], k]
        for t in range(lengths[i] - 1, -1, -1):
            goals[i, t, k] = goal = rewards[i, t] + np.float32(discount) * ahead
            kept = np.float32(trace) if alive[i, t, k] else ONE
            ahead = kept * goal + (ONE - kept) * values[i, t, k]


def _squared_error(
    i: int, lane: int, values: Array, slopes: Array, picks: Array, goals: Array
) -> None:
    """A `Pass`'s loss: half the mean squared error."""
    count = np.float32(len(picks) * goals.shape[1])
    for k in range(goals.shape[1]):
        slopes[i, k, 0] = (values[i, k, 0] - goals[picks[i], k]) / count


class Views(NamedTuple):
    """What the critics see, with a row for each step of each episode, and one for its end."""

    seen: Tensor  # [rows, critics, inputs]
    alive: Tensor  # [rows, critics]


class Critic:
    """Its networks give values in standard units, from inputs scaled as the first round's were."""

    def __init__(
        self, arena: Arena, central: bool, layers: dict[str, Any], max_gradient_norm: float
    ) -> None:
        self._arena, self._central, team = arena, central, arena.team
        everyones = len(team.agents) * max(agent.inputs for agent in team.agents)
        own = [agent.inputs for agent in team.agents]
        widths = [arena.environment.global_inputs or everyones] if central else own
        self._spaces = tuple(AgentSpace(width, 1) for width in widths)
        shared = len(team.networks) < len(team.agents)
        self._policy = LINEAR | layers | {"bias": True, "shared": shared}
        self._encoders: list[Encoder] = []
        blank = self._networks()
        self.weights = blank.sharpened(blank.pack(), 0).to(arena.device)
        self.optimiser = Adam(self.weights, 0, max_gradient_norm)
        pairs = zip(blank.seats, blank.split(self.weights), strict=True)
        self._heads = {seat.network: (p["head_weight"], p["head_bias"]) for seat, p in pairs}
        self._returns = Kernel(_lambda_returns)
        self.mean, self.spread, self._rounds = 0.0, 1.0, 0

    def _networks(self) -> Team:
        seed = derive_seed(self._arena.seed, "critic")
        return make_team(self._spaces, self._policy, seed, self._encoders)

    def _adopt(self, encoders: list[Encoder]) -> None:
        self._encoders = encoders
        self._pass = open_pass(self._networks(), self._arena.device, _squared_error)

    def views(self, tape: Trajectories) -> Views:
        if not self._central:
            return Views(tape.observations.flatten(0, 1), tape.alive.flatten(0, 1))
        state = tape.observations if tape.global_states is None else tape.global_states
        seen = state.flatten(0, 1).flatten(1)[:, None]
        return Views(seen, tape.alive.new_ones(len(seen), 1))

    def judge(
        self, outcomes: Outcomes, tape: Trajectories, rewards: Tensor, discount: float, trace: float
    ) -> tuple[Tensor, Tensor]:
        """The value of each row of the views, and the return that it should have been."""
        views, rows = self.views(tape), tape.played(outcomes.lengths, extra=1).flatten().nonzero()
        if not self._encoders:
            seen = [views.seen[rows[:, 0], k, : s.inputs] for k, s in enumerate(self._spaces)]
            self._adopt(scalings(seen, AUTO_LEAST_SPREAD))
        values = torch.zeros_like(views.alive, dtype=torch.float32)
        for piece in in_pieces(rows[:, 0]):
            values.index_copy_(
                0, piece, self._pass.forward(self.weights, Rows(*views, piece))[..., 0]
            )
        values = values.mul_(self.spread).add_(self.mean)
        goals, count = torch.zeros_like(values), len(rewards)
        by_episode = [tensor.unflatten(0, (count, -1)) for tensor in (values, views.alive, goals)]
        ends = outcomes.lengths.contiguous(), outcomes.endings.contiguous()
        self._returns(count, rewards, *by_episode[:2], *ends, discount, trace, by_episode[2])
        return values, goals

    def rescale(self, goals: Tensor) -> None:
        """Follow the mean and spread of the goals, and keep every value as it is.

        This is PopArt (van Hasselt et al. 2016).
        """
        self._rounds += 1
        rate = max(1 / self._rounds, VALUE_SCALE_RATE)
        variance, centre = map(float, torch.var_mean(goals.double(), correction=0))
        shift = centre - self.mean
        mean = self.mean + rate * shift
        variance = (1 - rate) * (self.spread**2 + rate * shift**2) + rate * variance
        spread = max(variance**0.5, 1e-3 * abs(mean)) or self.spread
        if self._rounds > 1:  # The first head is all zeros, and is best left at the mean.
            for weight, bias in self._heads.values():
                weight.mul_(self.spread / spread)
                bias.mul_(self.spread / spread).add_((self.mean - mean) / spread)
        self.mean, self.spread = mean, spread

    def update(self, views: Views, picks: Tensor, standard_goals: Tensor) -> None:
        gradient = self._pass.gradient(self.weights, Rows(*views, picks), standard_goals)
        self.optimiser.apply(gradient)

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self.optimiser.state_dict(),
            "encoders": [encoder.describe() for encoder in self._encoders],
            "scale": (self.mean, self.spread, self._rounds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.mean, self.spread, self._rounds = state["scale"]
        if state["encoders"]:
            self._adopt([Encoder(**encoder) for encoder in state["encoders"]])
