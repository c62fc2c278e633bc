"""A frozen map in front of an agent's policy: a choice of inputs, a scaling, or a network."""

from typing import Any

import torch
from torch import Tensor, nn

from evomarl.policies.network import Architecture, split_weights


class Encoder(nn.Module):
    """Keeps the inputs in `kept`, or passes all through a network, to give `outputs` numbers.

    If it is `scaled`, its weights are each input's centre, and then the factor for each.
    """

    weights: Tensor

    def __init__(
        self,
        inputs: int,
        kept: tuple[int, ...] | None = None,
        architecture: dict[str, Any] | None = None,
        weights: Tensor | None = None,
        scaled: bool = False,
    ) -> None:
        super().__init__()
        self.inputs, self.kept, self.scaled = inputs, kept, scaled
        self.architecture = None if architecture is None else Architecture(**architecture)
        self.outputs = (
            self.architecture.outputs if self.architecture else len(kept or range(inputs))
        )
        size = self.architecture.size if self.architecture else 2 * inputs * scaled
        given = torch.empty(0) if weights is None else weights.detach().float().cpu()
        self.register_buffer("weights", given.reshape(size))

    def describe(self) -> dict[str, Any]:
        """The constructor's arguments, as tensors and plain values."""
        return {
            "inputs": self.inputs,
            "kept": self.kept,
            "architecture": self.architecture and self.architecture.model_dump(),
            "weights": self.weights.cpu(),
            "scaled": self.scaled,
        }

    def forward(self, x: Tensor) -> Tensor:
        """Encode observations, which may be padded to the width of the team's widest."""
        if self.kept:
            return x[..., list(self.kept)]
        x = x[..., : self.inputs]
        if self.scaled:
            centre, factor = self.weights.to(x).chunk(2)
            return (x - centre) * factor
        if self.architecture is None:
            return x
        parameters = split_weights(self.weights.to(x), self.architecture.shapes)
        return self.architecture.feed(parameters, x)
