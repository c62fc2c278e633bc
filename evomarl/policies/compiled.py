"""The built-in networks as plain functions for kernels, specialised to one architecture."""

import math
from typing import NamedTuple

import numpy as np

from evomarl.kernels import thread, unsigned
from evomarl.kernels.primitives import Array, Function
from evomarl.policies.network import MEMORY_GRID, MEMORY_OFFSET, Architecture


def _sigmoid(x: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-x, 700.0)))


def _tanh(x: float) -> float:
    return 2.0 * _sigmoid(2.0 * x) - 1.0  # Several times faster than the library's.


def _relu(x: float) -> float:
    return max(x, 0.0)


def _settle(x: float) -> float:
    return math.floor(x * MEMORY_GRID + MEMORY_OFFSET) / MEMORY_GRID


_ACTIVATIONS = {"sigmoid": _sigmoid, "tanh": _tanh, "relu": _relu}


class Layer(NamedTuple):
    """An affine map in float64, over the float32 weights of a network that start at `at`.

    `begin(sums, weights, at)` loads the bias; `add(sums, weights, at, index, value)` adds one
    input; `apply(x, sums, weights, at)` does both for a dense `x`.
    """

    width: int
    begin: Function
    add: Function
    apply: Function


def _layer(architecture: Architecture, name: str) -> Layer:
    (inputs, width), bias = architecture.layers[name], architecture.bias
    earlier = list(architecture.layers.values())[: list(architecture.layers).index(name)]
    offset = sum((rows + bias) * columns for rows, columns in earlier)

    def begin(sums: Array, weights: Array, at: int) -> None:
        for j in range(width):
            sums[j] = weights[unsigned(at + offset + inputs * width + j)] if bias else 0.0

    def add(sums: Array, weights: Array, at: int, index: int, value: float) -> None:
        for j in range(width):
            sums[j] += value * np.float64(weights[unsigned(at + offset + index * width + j)])

    def apply(x: Array, sums: Array, weights: Array, at: int) -> None:
        begin(sums, weights, at)
        for i in range(inputs):
            add(sums, weights, at, i, x[i])

    return Layer(width, begin, add, apply)


def _then(layer: Layer, rest: Function) -> Function:
    """Feed activations to `layer`, and its sums to the rest of the network."""
    width, apply = layer.width, layer.apply

    def feed(x: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array) -> None:
        sums = thread.local.array(width, np.float64)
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


def _cell_stage(architecture: Architecture, feed: Function) -> Function:
    size, relu, lstm = (
        architecture.cell_size,
        architecture.relu_after_cell,
        architecture.cell == "lstm",
    )
    width, _, _, recur = _layer(architecture, "recurrent")

    def stage(
        given: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        output, held = thread.local.array(size, np.float64), thread.local.array(width, np.float64)
        for j in range(size):
            output[j] = memory[unsigned(slot + j)]
        recur(output, held, weights, at)
        for j in range(size):
            first = _sigmoid(given[j] + held[j])
            second = _sigmoid(given[size + j] + held[size + j])
            if lstm:
                new = _tanh(given[2 * size + j] + held[2 * size + j])
                state = second * memory[slot + size + j] + first * new
                memory[slot + size + j] = _settle(state)
                value = _sigmoid(given[3 * size + j] + held[3 * size + j]) * _tanh(state)
            else:
                new = _tanh(given[2 * size + j] + first * held[2 * size + j])
                value = new + second * (output[j] - new)
            memory[slot + j] = _settle(value)
            output[j] = _relu(value) if relu else value
        feed(output, weights, at, memory, slot, scores)

    return stage


def _head_stage(outputs: int, dueling: bool) -> Function:
    def stage(
        sums: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        shift = 0.0
        if dueling:
            shift = sums[outputs]
            for j in range(outputs):
                shift -= sums[j] / outputs
        for j in range(outputs):
            scores[j] = sums[j] + shift if dueling else sums[j]

    return stage


def compile_network(architecture: Architecture) -> tuple[Layer, Function]:
    """The first layer, which the caller fills one input at a time, and the rest of the network.

    The rest is `finish(sums, weights, at, memory, slot, scores)`. It updates the agent's memory,
    which starts at `memory[slot]`.
    """
    layer = _layer(architecture, "head")
    rest = _head_stage(architecture.outputs, architecture.dueling)
    if architecture.cell:
        layer, rest = _layer(architecture, "cell"), _cell_stage(architecture, _then(layer, rest))
    for i, width in reversed(list(enumerate(architecture.hidden))):
        rest = _activation_stage(width, _ACTIVATIONS[architecture.activation], _then(layer, rest))
        layer = _layer(architecture, f"dense{i}")
    return layer, rest
