"""Each member's F and CR: fixed or adapted.

jDE is from Brest et al. 2006, SHADE from Tanabe and Fukunaga 2013 and 2014, and the caps and
weights from jSO (Brest et al. 2017).
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from evomarl.evolution.de.modules import Modules

JDE_RESAMPLING, JDE_LEAST_F = 0.1, 0.1
SHADE_SPREAD = 0.1
TERMINAL = -1.0  # L-SHADE's mark for a memory slot whose CR has reached zero for good.


def reference_weight(progress: float) -> float:
    return 0.7 if progress < 0.2 else 0.8 if progress < 0.4 else 1.2


class Control:
    """`own` holds each member's F and CR, [2, members]; `memory` holds SHADE's, [2, slots]."""

    def __init__(self, modules: Modules, size: int, device: torch.device) -> None:
        self._modules = modules
        start = torch.tensor([[modules.F], [modules.CR]], device=device)
        self.own, self.memory = start.repeat(1, size), start.repeat(1, modules.memory_size)
        self._slot = torch.zeros(1, dtype=torch.int64, device=device)
        self._methods = (modules.adapt_F, modules.adapt_CR)
        self._shade = any("shade" in method for method in self._methods)
        self._fixed = self._methods == ("none", "none") and not modules.jso_caps

    def draw(self, rng: Callable[[], torch.Generator], progress: float) -> Tensor:
        """The rates for this generation's trials."""
        if self._fixed:
            return self.own
        modules, (F, CR) = self._modules, self.own
        u = torch.empty(5, len(F), device=F.device).uniform_(generator=rng())
        centres = self.memory[
            :, (u[0] * modules.memory_size).long().clamp(max=modules.memory_size - 1)
        ]
        if modules.adapt_F == "jde":
            F = torch.where(u[1] < JDE_RESAMPLING, JDE_LEAST_F + (1 - JDE_LEAST_F) * u[2], F)
        elif modules.adapt_F != "none":
            centre = centres[0] if modules.adapt_F == "shade" else self.memory[0].mean()
            # Inverting the part of the Cauchy distribution above zero is the same as redrawing.
            least = torch.atan(-centre / SHADE_SPREAD)
            F = (centre + SHADE_SPREAD * torch.tan(least + u[1] * (math.pi / 2 - least))).abs()
            F = F.clamp(1e-6, 1)
        if modules.adapt_CR == "jde":
            CR = torch.where(u[3] < JDE_RESAMPLING, u[4], CR)
        elif modules.adapt_CR != "none":
            drawn = centres[1] + SHADE_SPREAD * torch.empty_like(CR).normal_(generator=rng())
            CR = torch.where(centres[1] == TERMINAL, 0, drawn.clamp(0, 1))
        if modules.jso_caps:
            F = F.clamp(max=0.7) if progress < 0.6 else F
            CR = CR.clamp(min=0.7 if progress < 0.25 else 0.6 if progress < 0.5 else 0)
        return torch.stack([F, CR])

    def learn(self, rates: Tensor, winners: Tensor, gains: Tensor) -> None:
        """Take in which trials won (`winners` is not negative there), and by how much."""
        for row, method in enumerate(self._methods):
            if method == "jde":
                self.own[row] = torch.where(winners >= 0, rates[row], self.own[row])
        if not self._shade:
            return
        weights = gains.nan_to_num(0.0, 0.0, 0.0)  # Beating a failed parent says nothing.
        first, second = (rates * weights).sum(dim=1), (rates.square() * weights).sum(dim=1)
        old, (F, CR) = self.memory[:, self._slot][:, 0], second / first  # Weighted Lehmer means.
        if self._modules.adapt_CR == "lshade":
            CR = torch.where((first[1] == 0) | (old[1] == TERMINAL), TERMINAL, CR)
        else:
            CR = first[1] / weights.sum()
        improved = weights.sum() > 0
        self.memory[:, self._slot] = torch.where(improved, torch.stack([F, CR]).float(), old)[
            :, None
        ]
        self._slot = (self._slot + improved) % self._modules.memory_size

    def keep(self, rows: Tensor) -> None:
        self.own = self.own[:, rows].contiguous()

    def state_dict(self) -> dict[str, Any]:
        return {"own": self.own, "memory": self.memory, "slot": self._slot}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.own, self.memory, self._slot = state["own"], state["memory"], state["slot"]
