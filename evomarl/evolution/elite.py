"""The best solution that a searcher has seen, where fitness is exact."""

import math
from typing import Any

import torch
from torch import Tensor


class Elite:
    def __init__(self, weights: Tensor) -> None:
        self.weights = weights.clone()
        self.utility = weights.new_full((), -math.inf, dtype=torch.float64)

    def better_of(self, values: Tensor, utility: Tensor) -> tuple[Tensor, Tensor]:
        """The elite or the best row, with its utility. Nothing here waits for the device."""
        top, row = utility.max(dim=0, keepdim=True)
        wins = top[0] > self.utility
        weights = torch.where(wins, values[row][0], self.weights)
        return weights, torch.where(wins, top[0], self.utility)

    def offer(self, values: Tensor, utility: Tensor) -> None:
        """Keep the best row if it is better."""
        self.weights, self.utility = self.better_of(values, utility)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "utility": self.utility}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.utility = state["weights"], state["utility"]
