"""The team that a searcher hands over: the best so far, and on a random game not the luckiest."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.rollout import Arena

#: A tournament is held whenever play has grown by this factor, and gets this share of that play.
TOURNAMENT_GROWTH, TOURNAMENT_SHARE = 1.15, 0.1
CULL = 4


class Elite:
    def __init__(self, weights: Tensor) -> None:
        self.weights = weights.clone()
        self.utility = weights.new_full((), -math.inf, dtype=torch.float64)
        self._last_tournament = 0

    def better_of(self, values: Tensor, utility: Tensor) -> tuple[Tensor, Tensor]:
        """The elite or the best row, with its utility. Nothing here waits for the device."""
        top, row = utility.max(dim=0, keepdim=True)
        wins = top[0] > self.utility
        return torch.where(wins, values[row][0], self.weights), torch.where(
            wins, top[0], self.utility
        )

    def offer(self, values: Tensor, utility: Tensor) -> None:
        """Keep the best row if it is better. For exact utilities only."""
        self.weights, self.utility = self.better_of(values, utility)

    def tournament_due(self, arena: Arena) -> bool:
        return arena.episodes >= TOURNAMENT_GROWTH * self._last_tournament

    def hold_tournament(self, arena: Arena, values: Tensor) -> None:
        """Successive halving (Karnin et al. 2013) on fresh, shared episodes, counted as training.

        The elite plays every round, and keeps its place unless the last one standing beats it.
        """
        field = torch.cat([self.weights[None], values])
        alive = torch.arange(len(field), device=field.device)
        totals = torch.zeros(len(field), dtype=torch.float64, device=field.device)
        rounds = 1 + math.ceil(math.log(len(values), CULL))
        allowance = TOURNAMENT_SHARE * (arena.episodes - self._last_tournament) / rounds
        played = 0
        for _ in range(rounds):
            count = max(1, int(allowance / len(alive)))
            totals += arena.sample(field, alive, count).sum(dim=1)
            played += count
            order = totals[1:].argsort(descending=True, stable=True) + 1
            kept = torch.cat([order.new_zeros(1), order[: math.ceil(len(order) / CULL)]])
            alive, totals = alive[kept], totals[kept]
        self.utility = totals[0] / played
        self.offer(field[alive], totals / played)
        self._last_tournament = arena.episodes

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "utility": self.utility, "last": self._last_tournament}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.utility = state["weights"], state["utility"]
        self._last_tournament = state["last"]
