"""Keep a learner's best greedy team: the thesis's elitist VDN (Appendix C)."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.rollout import Arena


class BestTeam:
    """Its episodes choose the team, so they count as training."""

    def __init__(self, arena: Arena, episodes: int) -> None:
        self._arena, self._episodes = arena, episodes
        self.weights = arena.team.pack().to(arena.device)
        self.value, self.latest = -math.inf, math.nan

    def consider(self, weights: Tensor) -> None:
        arena = self._arena
        if arena.environment.deterministic:
            self.latest = float(
                arena.sample(
                    weights[None], torch.zeros(1, dtype=torch.int64, device=arena.device), 1
                )
            )
        else:
            # The holder plays the same fresh episodes, so it never stays on an old lucky score.
            both, rows = torch.stack([self.weights, weights]), torch.arange(2, device=arena.device)
            self.value, self.latest = arena.sample(both, rows, self._episodes).mean(dim=1).tolist()
        if self.latest > self.value and weights.isfinite().all():
            self.weights, self.value = weights.clone(), self.latest

    def known_return(self) -> float | None:
        return self.value if self._arena.environment.deterministic else None

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "value": self.value, "latest": self.latest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.value, self.latest = state["weights"], state["value"], state["latest"]
