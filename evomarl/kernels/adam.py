"""Adam (Kingma and Ba 2015) on one tensor.

torch.optim takes a second to import, and its bookkeeping costs a tenth of a small update.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evomarl.kernels.kernel import Kernel, runs_on_threads
from evomarl.kernels.primitives import Array, lane_count, unsigned

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
#: The weights for one CPU thread, or for one warp, whose every read is a wait.
BLOCK, CARD_BLOCK = 4096, 64


def _adam_step(
    block: int,
    lane: int,
    weights: Array,
    mean: Array,
    square: Array,
    gradient: Array,
    norm: Array,
    max_norm: float,
    size: float,
    epsilon: float,
    span: int,
) -> None:
    clipping = np.float32(max_norm) / (norm[0] + np.float32(1e-6))
    factor, first = np.float32(1) if clipping > np.float32(1) else clipping, block * span
    for offset in range(lane, min(span, len(weights) - first), lane_count()):
        k = unsigned(first + offset)
        slope = factor * gradient[k]
        mean[k] += np.float32(1 - BETA_1) * (slope - mean[k])
        square[k] += np.float32(1 - BETA_2) * (slope * slope - square[k])
        spread = np.float32(math.sqrt(square[k])) + np.float32(epsilon)
        weights[k] -= np.float32(size) * mean[k] / spread


class Adam:
    """A gradient is first shortened to `max_norm`, if it is longer."""

    def __init__(self, weights: Tensor, learning_rate: float, max_norm: float = math.inf) -> None:
        self.weights, self.learning_rate, self._max_norm = weights, learning_rate, float(max_norm)
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._flat = [tensor.detach().view(-1) for tensor in (weights, self._mean, self._square)]
        self._kernel, self._steps = Kernel(_adam_step, rows=True), 0
        self._span = BLOCK if runs_on_threads(weights.device) else CARD_BLOCK

    def descend(self, loss: Tensor) -> None:
        self.apply(torch.autograd.grad(loss, self.weights)[0].reshape(-1))

    def apply(self, gradient: Tensor) -> None:
        """Take a step against a flat gradient."""
        self._steps += 1
        correction = (1 - BETA_2**self._steps) ** 0.5
        size = self.learning_rate * correction / (1 - BETA_1**self._steps)
        norm, span = torch.linalg.vector_norm(gradient, keepdim=True), self._span
        amounts = self._max_norm, size, EPSILON * correction
        self._kernel(-(-gradient.numel() // span), *self._flat, gradient, norm, *amounts, span)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights.detach(),
            "mean": self._mean,
            "square": self._square,
            "steps": self._steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights.data.copy_(state["weights"])
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
        self._steps = state["steps"]
