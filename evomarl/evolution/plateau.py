"""Notice a search that has stopped improving."""

import math
from typing import Any

from torch import Tensor

#: Looking at a score waits for the device, so it is done only once in this many generations.
LOOK_EVERY = 10


class Plateau:
    def __init__(self) -> None:
        self.record = -math.inf
        #: Generations since the record was set.
        self.length = 0

    def due(self, generation: int, count: int = 1, every: int = LOOK_EVERY) -> bool:
        """Count the generations up to this one, and say whether to look at it."""
        self.length += count
        return generation % every == 0

    def outlasts(self, patience: int, scores: Tensor) -> bool:
        if (best := float(scores.max())) > self.record:
            self.record, self.length = best, 0
        return self.length >= patience

    def state_dict(self) -> dict[str, Any]:
        return {"record": self.record, "length": self.length}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.record, self.length = state["record"], state["length"]
