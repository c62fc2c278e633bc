"""An archive with one elite per behaviour, in a fixed number of cells."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.kernels import Kernel, lane_count
from evomarl.kernels.primitives import Array


def _place_rows(i: int, lane: int, into: Array, source: Array, slots: Array) -> None:
    if slots[i] >= 0:
        old, new = into[slots[i]], source[i]
        for j in range(lane, len(old), lane_count()):
            old[j] = new[j]


class Cells:
    """A behaviour's hash picks its cell. Behaviours that share one compete, which bounds memory."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        self.weights = torch.empty(capacity, width, device=device)
        self.utility = torch.empty(capacity, dtype=torch.float64, device=device)
        self.uses = torch.empty(capacity, device=device)
        self._claims = torch.empty(capacity, dtype=torch.int64, device=device)
        self._place, self._multipliers = Kernel(_place_rows, rows=True), torch.empty(0)
        self.clear()

    def clear(self) -> None:
        self.utility.fill_(-math.inf)
        self.uses.zero_()

    def __len__(self) -> int:
        return int((self.utility > -math.inf).sum())

    def _slots(self, behaviours: Tensor) -> Tensor:
        if len(self._multipliers) != behaviours.shape[1]:
            drawn = torch.randint(
                2**62, behaviours.shape[1:], generator=torch.Generator().manual_seed(0)
            )
            self._multipliers = (2 * drawn + 1).to(behaviours.device)
        hashed = (behaviours * self._multipliers).sum(dim=1)
        hashed = (hashed ^ (hashed >> 29)) * 0x2545F4914F6CDD1D
        return (hashed >> 32) % len(self.utility)

    def insert(self, values: Tensor, utility: Tensor, behaviours: Tensor) -> None:
        """A child that is no worse takes the cell, so elites drift. A better one starts untried."""
        slots, rows = self._slots(behaviours), torch.arange(len(values), device=values.device)
        before = self.utility[slots]
        self.utility.scatter_reduce_(0, slots, utility, "amax")
        after = self.utility[slots]
        bids = torch.where((utility == after) & (utility > -math.inf), rows, -1)
        self._claims.scatter_reduce_(0, slots, bids, "amax", include_self=False)
        self._place(
            len(values), self.weights, values, torch.where(self._claims[slots] == rows, slots, -1)
        )
        self.uses[slots] = self.uses[slots] * (after == before)

    def choose(self, parents: int, children: int, greed: float) -> Tensor:
        """The cell of each child's parent. Over time a cell's tries grow as exp(greed x merit),
        where merit runs from 0 for the worst elite to 1 for the best.
        """
        utility = self.utility.float()
        best, worst = utility.max(), utility.nan_to_num(neginf=math.inf).min()
        merit = utility * (greed / (best - worst).clamp(min=1e-9))
        priority = merit - self.uses.log1p()
        top, slots = priority.topk(min(parents, len(priority)))
        self.uses[slots] += (top > -math.inf).float()
        filled = (top > -math.inf).sum().clamp(min=1)
        return slots[torch.arange(children, device=slots.device) % filled]

    def best(self, count: int) -> Tensor:
        top, slots = self.utility.topk(min(count, len(self.utility)))
        return self.weights[slots[top > -math.inf]]

    def state_dict(self) -> dict[str, Any]:
        filled = self.utility > -math.inf
        return {"utility": self.utility, "uses": self.uses, "weights": self.weights[filled]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.utility, self.uses = state["utility"], state["uses"]
        self.weights[self.utility > -math.inf] = state["weights"]
