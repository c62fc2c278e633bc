"""Beaten parents, kept as donors (Zhang and Sanderson 2009)."""

from typing import Any

import torch
from torch import Tensor

from evomarl.evolution.de.selection import copy_rows
from evomarl.kernels import Kernel


class Archive:
    """Preallocated rows. The count stays on the device, so adding never waits for it."""

    def __init__(self, like: Tensor, capacity: int) -> None:
        self.rows = like.new_zeros(max(capacity, 1), like.shape[1])
        self.count = like.new_zeros(1, dtype=torch.int64)
        self._copy = Kernel(copy_rows, rows=True)

    def start(self, members: Tensor) -> None:
        self.rows[: len(members)] = members
        self.count.fill_(len(members))

    def add(self, members: Tensor, beaten: Tensor, capacity: int, rng: torch.Generator) -> None:
        """Append the beaten members. Once it is full, each takes the place of a random row."""
        size, device = len(members), members.device
        slots = self.count + beaten.cumsum(0) - 1
        anywhere = torch.randint(capacity, (size,), generator=rng, device=device)
        slots = torch.where(beaten, torch.where(slots < capacity, slots, anywhere), capacity)
        # If two draw one slot, the later gets it, as it would if they came in turn.
        owners = slots.new_full((capacity + 1,), -1)
        owners.scatter_reduce_(0, slots, torch.arange(size, device=device), "amax")
        self._copy(capacity, self.rows, members, owners)
        self.count += beaten.sum()
        self.limit(capacity)

    def limit(self, capacity: int) -> None:
        self.count.clamp_(max=capacity)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows[: int(self.count)].clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start(state["rows"])
