"""The built-in network of one agent: dense layers, an optional recurrent cell, and a head."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from evomarl.kernels.machine import CPU, require_memory
from evomarl.settings import Count, Settings

#: Recurrent state is rounded to this many steps per unit during play. Large weights make a cell
#: chaotic, and it would otherwise blow the last bit of a sum up into another action. The offset
#: is not 0.5, because half-open gates land exactly halfway between two steps.
MEMORY_GRID, MEMORY_OFFSET = 2.0**24, 0.499

ACTIVATIONS = {"sigmoid": torch.sigmoid_, "tanh": torch.tanh_, "relu": torch.relu_}
GATES = {"gru": 3, "lstm": 4}

Width = Annotated[Count, Field(le=4096)]
Parameters = Mapping[str, Tensor]


class Architecture(Settings):
    """Sizes and wiring. Its methods take parameters with any leading batch dimensions.

    Weights are stored [inputs, outputs], so that one active input reads one contiguous run.
    Gates are in torch's order: reset, update, new (GRU); input, forget, cell, output (LSTM).
    """

    inputs: Count
    outputs: Count
    bias: bool
    hidden: tuple[Width, ...] = ()
    activation: Literal["sigmoid", "tanh", "relu"] = "sigmoid"
    cell: Literal["gru", "lstm"] | None = None
    cell_size: Width = 1
    relu_after_cell: bool = False
    dueling: bool = False

    @cached_property
    def layers(self) -> dict[str, tuple[int, int]]:
        """Each affine map's (inputs, outputs), in the order in which they are packed."""
        widths = (self.inputs, *self.hidden)
        layers = {f"dense{i}": widths[i : i + 2] for i in range(len(self.hidden))}
        if self.cell:
            layers["cell"] = (widths[-1], GATES[self.cell] * self.cell_size)
            layers["recurrent"] = (self.cell_size, GATES[self.cell] * self.cell_size)
        layers["head"] = (self.cell_size if self.cell else widths[-1], self.outputs + self.dueling)
        return layers  # type: ignore[return-value]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for name, (inputs, outputs) in self.layers.items():
            shapes[f"{name}_weight"] = (inputs, outputs)
            if self.bias:
                shapes[f"{name}_bias"] = (1, outputs)
        return shapes

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def memory_size(self) -> int:
        """An LSTM's memory is its output, then its cell state."""
        return {None: 0, "gru": 1, "lstm": 2}[self.cell] * self.cell_size

    def affine(self, parameters: Parameters, layer: str, x: Tensor) -> Tensor:
        weight = parameters[f"{layer}_weight"]
        if not self.bias:
            return x @ weight
        if x.ndim == weight.ndim == 3 and len(x) == len(weight):
            return torch.baddbmm(parameters[f"{layer}_bias"], x, weight)
        if x.ndim == weight.ndim == 2:
            return torch.addmm(parameters[f"{layer}_bias"][0], x, weight)
        return x @ weight + parameters[f"{layer}_bias"]

    def body(self, parameters: Parameters, x: Tensor) -> Tensor:
        for i in range(len(self.hidden)):
            x = ACTIVATIONS[self.activation](self.affine(parameters, f"dense{i}", x))
        return x

    def recur(self, parameters: Parameters, x: Tensor, memory: Tensor) -> Tensor:
        output = memory[..., : self.cell_size]
        given, held = (
            self.affine(parameters, "cell", x),
            self.affine(parameters, "recurrent", output),
        )
        if self.cell == "lstm":
            input_gate, forget_gate, new, output_gate = (given + held).chunk(4, dim=-1)
            state = forget_gate.sigmoid() * memory[..., self.cell_size :]
            state = state + input_gate.sigmoid() * new.tanh()
            return torch.cat([output_gate.sigmoid() * state.tanh(), state], dim=-1)
        split = 2 * self.cell_size
        reset, update = (given[..., :split] + held[..., :split]).sigmoid().chunk(2, dim=-1)
        new = (given[..., split:] + reset * held[..., split:]).tanh()
        return new + update * (output - new)

    def head(self, parameters: Parameters, x: Tensor) -> Tensor:
        scores = self.affine(
            parameters, "head", x.relu() if self.cell and self.relu_after_cell else x
        )
        if not self.dueling:
            return scores
        advantages, value = scores[..., :-1], scores[..., -1:]
        return advantages + (value - advantages.mean(dim=-1, keepdim=True))

    def feed(self, parameters: Parameters, x: Tensor) -> Tensor:
        """`forward` for a network without a cell."""
        return self.head(parameters, self.body(parameters, x))

    def forward(
        self, parameters: Parameters, x: Tensor, memory: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Scores for x, [..., batch, inputs], and with a cell also the new memory."""
        if not self.cell:
            return self.feed(parameters, x)
        x = self.body(parameters, x)
        if memory is None:
            memory = x.new_zeros(*x.shape[:-1], self.memory_size)
        memory = self.recur(parameters, x, memory)
        return self.head(parameters, memory[..., : self.cell_size]), memory


def split_weights(flat: Tensor, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
    """View packed weights, [..., size], as named parameters with the same leading dimensions."""
    pieces = flat.split([math.prod(shape) for shape in shapes.values()], dim=-1)
    return {
        name: piece.reshape(flat.shape[:-1] + shape)
        for (name, shape), piece in zip(shapes.items(), pieces, strict=True)
    }


class Network(nn.Module):
    """An `Architecture` with weights, initialised as torch initialises its own layers."""

    def __init__(self, inputs: int, outputs: int, **settings: object) -> None:
        super().__init__()
        self.architecture = Architecture.model_validate(
            {"inputs": inputs, "outputs": outputs, **settings}
        )
        size = self.architecture.size  # Packing, saving and float64 play each take a copy.
        require_memory(24 * size, CPU, f"a network of {size:,} weights")
        for name, shape in self.architecture.shapes.items():
            layer = name.rpartition("_")[0]
            limit = self.architecture.layers["recurrent" if layer == "cell" else layer][0] ** -0.5
            self.register_parameter(name, nn.Parameter(torch.empty(shape).uniform_(-limit, limit)))

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        return self.architecture.forward(dict(self.named_parameters()), x, memory)
