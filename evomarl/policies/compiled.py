"""The built-in networks as plain functions for kernels, specialised to one architecture."""

import math
from typing import NamedTuple

import numpy as np

from evomarl.kernels import thread, unsigned
from evomarl.kernels.primitives import Array, Function
from evomarl.policies.network import MEMORY_GRID, MEMORY_OFFSET, Architecture


class Squashing(NamedTuple):
    sigmoid: Function
    tanh: Function
    relu: Function
    #: Rounds recurrent state to the grid that every engine uses.
    settle: Function


def squashing(real: type) -> Squashing:
    """A bare constant would turn float32 into float64."""
    zero, one, two, grid, offset = map(real, (0, 1, 2, MEMORY_GRID, MEMORY_OFFSET))
    largest_power = real(700 if real is np.float64 else 80)

    def sigmoid(x: float) -> float:
        return one / (one + real(math.exp(min(-x, largest_power))))

    def tanh(x: float) -> float:
        return two * sigmoid(two * x) - one  # Several times faster than the library's.

    def relu(x: float) -> float:
        return max(x, zero)

    def settle(x: float) -> float:
        return real(math.floor(x * grid + offset)) / grid

    return Squashing(sigmoid, tanh, relu, settle)


class Layer(NamedTuple):
    """An affine map in the type `real`, over the float32 weights of a network that start at `at`.

    `begin(sums, weights, at)` loads the bias; `add(sums, weights, at, index, value)` adds one
    input; `apply(x, sums, weights, at)` does both for a dense `x`.
    """

    width: int
    real: type
    begin: Function
    add: Function
    apply: Function


def _layer(architecture: Architecture, name: str, real: type) -> Layer:
    (inputs, width), bias = architecture.layers[name], architecture.bias
    earlier = list(architecture.layers.values())[: list(architecture.layers).index(name)]
    offset = sum((rows + bias) * columns for rows, columns in earlier)

    def begin(sums: Array, weights: Array, at: int) -> None:
        for j in range(width):
            sums[j] = weights[unsigned(at + offset + inputs * width + j)] if bias else real(0)

    def add(sums: Array, weights: Array, at: int, index: int, value: float) -> None:
        for j in range(width):
            sums[j] += value * real(weights[unsigned(at + offset + index * width + j)])

    def apply(x: Array, sums: Array, weights: Array, at: int) -> None:
        begin(sums, weights, at)
        for i in range(inputs):
            add(sums, weights, at, i, x[i])

    return Layer(width, real, begin, add, apply)


def nothing(numbers: Array, weights: Array, at: int) -> None:
    """Stands for a part that has no work."""


def gathering(inputs: int, real: type) -> Layer:
    """A first layer whose sums are just the inputs, for a network that needs them all at once."""

    def begin(sums: Array, weights: Array, at: int) -> None:
        for i in range(inputs):
            sums[i] = 0

    def add(sums: Array, weights: Array, at: int, index: int, value: float) -> None:
        sums[unsigned(index)] += value

    return Layer(inputs, real, begin, add, nothing)


def _then(layer: Layer, rest: Function) -> Function:
    """Feed activations to `layer`, and its sums to the rest of the network."""
    width, real, apply = layer.width, layer.real, layer.apply

    def feed(x: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array) -> None:
        sums = thread.local.array(width, real)
        apply(x, sums, weights, at)
        rest(sums, weights, at, memory, slot, scores)

    return feed


def _activation_stage(width: int, activate: Function, feed: Function) -> Function:
    def stage(
        sums: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        for j in range(width):
            sums[j] = activate(sums[j])
        feed(sums, weights, at, memory, slot, scores)

    return stage


def _cell_stage(architecture: Architecture, real: type, feed: Function) -> Function:
    size, rectified = architecture.cell_size, architecture.relu_after_cell
    lstm = architecture.cell == "lstm"
    width, _, _, _, recur = _layer(architecture, "recurrent", real)
    sigmoid, tanh, relu, settle = squashing(real)

    def stage(
        given: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        output, held = thread.local.array(size, real), thread.local.array(width, real)
        for j in range(size):
            output[j] = memory[unsigned(slot + j)]
        recur(output, held, weights, at)
        for j in range(size):
            first = sigmoid(given[j] + held[j])
            second = sigmoid(given[size + j] + held[size + j])
            if lstm:
                new = tanh(given[2 * size + j] + held[2 * size + j])
                state = second * memory[slot + size + j] + first * new
                memory[slot + size + j] = settle(state)
                value = sigmoid(given[3 * size + j] + held[3 * size + j]) * tanh(state)
            else:
                new = tanh(given[2 * size + j] + first * held[2 * size + j])
                value = new + second * (output[j] - new)
            memory[slot + j] = settle(value)
            output[j] = relu(value) if rectified else value
        feed(output, weights, at, memory, slot, scores)

    return stage


def head_stage(outputs: int, dueling: bool, real: type) -> Function:
    def stage(
        sums: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        shift = real(0)
        if dueling:
            shift = sums[outputs]
            for j in range(outputs):
                shift -= sums[j] / real(outputs)
        for j in range(outputs):
            scores[j] = sums[j] + shift if dueling else sums[j]

    return stage


def compile_network(architecture: Architecture, real: type) -> tuple[Layer, Function]:
    """The first layer, which the caller fills one input at a time, and the rest of the network.

    The rest is `finish(sums, weights, at, memory, slot, scores)`. It updates the agent's memory,
    which starts at `memory[slot]`.
    """
    layer = _layer(architecture, "head", real)
    rest = head_stage(architecture.outputs, architecture.dueling, real)
    activate = getattr(squashing(real), architecture.activation)
    if architecture.cell:
        rest = _cell_stage(architecture, real, _then(layer, rest))
        layer = _layer(architecture, "cell", real)
    for i, width in reversed(list(enumerate(architecture.hidden))):
        rest = _activation_stage(width, activate, _then(layer, rest))
        layer = _layer(architecture, f"dense{i}", real)
    return layer, rest
