"""A traced module's program, as the plain functions that the fused kernel takes for a network."""

import math
from collections.abc import Sequence

import numpy as np

from evomarl.kernels import thread, unsigned
from evomarl.kernels.primitives import Array, Function
from evomarl.policies.compiled import Layer, gathering, nothing, squashing
from evomarl.policies.tracing import CONSTANTS, WEIGHTS, Load, Map, Operation, Product, Program, Sum

#: A dot product keeps this many sums, which the compiler puts in vector registers.
STRANDS = 8
_sigmoid, _tanh, _relu, _ = squashing(np.float64)
_FUNCTIONS: dict[str, Function] = {
    "abs": lambda x, _: abs(x),
    "add": lambda x, y: x + y,
    "cos": lambda x, _: math.cos(x),
    "div": lambda x, y: x / y,
    "elu": lambda x, _: x if x > 0 else math.expm1(x),
    "exp": lambda x, _: math.exp(x),
    "gelu": lambda x, _: 0.5 * x * (1 + math.erf(x * 0.5**0.5)),
    "leaky_relu": lambda x, leak: x if x > 0 else leak * x,
    "mul": lambda x, y: x * y,
    "neg": lambda x, _: -x,
    "relu": lambda x, _: _relu(x),
    "sigmoid": lambda x, _: _sigmoid(x),
    "silu": lambda x, _: x * _sigmoid(x),
    "sin": lambda x, _: math.sin(x),
    "sqrt": lambda x, _: math.sqrt(x),
    "sub": lambda x, y: x - y,
    "tanh": lambda x, _: _tanh(x),
}


def _load(load: Load, constants: Sequence[float]) -> Function:
    into, sources, length = np.array(load.into), np.array(load.sources), len(load.into)
    fixed, weighted = load.space == CONSTANTS, load.space == WEIGHTS
    values = np.array([constants[k] for k in load.sources] if fixed else [0.0])

    def run(numbers: Array, weights: Array, at: int) -> None:
        for j in range(length):
            if fixed:
                numbers[unsigned(into[j])] = values[j]
            elif weighted:
                numbers[unsigned(into[j])] = weights[unsigned(at + sources[j])]
            else:
                numbers[unsigned(into[j])] = numbers[unsigned(sources[j])]

    return run


def _map(each: Map) -> Function:
    into, length, name, (first, first_step), (second, second_step) = each
    function = _FUNCTIONS[name]

    def run(numbers: Array, weights: Array, at: int) -> None:
        for j in range(length):
            x, y = numbers[first + first_step * j], numbers[second + second_step * j]
            numbers[into + j] = function(x, y)

    return run


def _sum(total: Sum) -> Function:
    into, length, start = total

    def run(numbers: Array, weights: Array, at: int) -> None:
        numbers[into] = 0.0
        for j in range(length):
            numbers[into] += numbers[start + j]

    return run


def _product(product: Product) -> Function:
    into, start, inputs, outputs, weights_at, by_outputs = product
    blocks = inputs // STRANDS

    def along_rows(numbers: Array, weights: Array, at: int) -> None:
        for j in range(outputs):
            numbers[into + j] = 0.0
        for i in range(inputs):
            x, row = numbers[start + i], at + weights_at + i * outputs
            for j in range(outputs):
                numbers[into + j] += x * weights[unsigned(row + j)]

    def along_outputs(numbers: Array, weights: Array, at: int) -> None:
        strands = thread.local.array(STRANDS, np.float64)
        for j in range(outputs):
            own, total = at + weights_at + j * inputs, 0.0
            for k in range(STRANDS):
                strands[k] = 0.0
            for block in range(blocks):
                for k in range(STRANDS):
                    i = block * STRANDS + k
                    strands[k] += numbers[unsigned(start + i)] * weights[unsigned(own + i)]
            for i in range(blocks * STRANDS, inputs):
                total += numbers[unsigned(start + i)] * weights[unsigned(own + i)]
            for k in range(STRANDS):
                total += strands[k]
            numbers[unsigned(into + j)] = total

    return along_outputs if by_outputs else along_rows


def _in_turn(operations: Sequence[Operation], constants: Sequence[float]) -> Function:
    match operations:
        case []:  # The module only picks among its inputs.
            return nothing
        case [Load() as load]:
            return _load(load, constants)
        case [Map() as each]:
            return _map(each)
        case [Sum() as total]:
            return _sum(total)
        case [Product() as product]:
            return _product(product)
    half = len(operations) // 2
    first, second = _in_turn(operations[:half], constants), _in_turn(operations[half:], constants)

    def run(numbers: Array, weights: Array, at: int) -> None:
        first(numbers, weights, at)
        second(numbers, weights, at)

    return run


def compile_program(program: Program) -> tuple[Layer, Function]:
    """As `compile_network`, in float64."""
    inputs, operations, constants, scratch, scores_at, outputs = program
    run = _in_turn(operations, constants)

    def finish(
        sums: Array, weights: Array, at: int, memory: Array, slot: int, scores: Array
    ) -> None:
        numbers = thread.local.array(scratch, np.float64)
        for i in range(inputs):
            numbers[i] = sums[i]
        run(numbers, weights, at)
        for j in range(outputs):
            scores[j] = numbers[scores_at + j]

    return gathering(inputs, np.float64), finish
