"""Write down what a user's module computes for one observation, so that a kernel can do the same.

The module runs on tensors without values. Each stands for the places of its numbers, so a view or a
concatenation only moves places about. A module that looks at a value, remembers, draws at random or
uses an operation unknown here gives no program, and plays through torch.
"""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

#: A place is an index into one of these, plus that one's number times SPAN.
SCRATCH, WEIGHTS, CONSTANTS, SPAN = 0, 1, 2, 2**40
#: Scratch space is on the stack, and each operation takes a while to compile.
MOST_SCRATCH, MOST_OPERATIONS = 2**13, 80
MOVES = frozenset(
    [
        "alias",
        "cat",
        "clone",
        "detach",
        "expand",
        "flip",
        "permute",
        "repeat",
        "select",
        "slice",
        "split",
        "split_with_sizes",
        "squeeze",
        "stack",
        "t",
        "transpose",
        "unbind",
        "unsqueeze",
        "view",
        "_unsafe_view",
    ]
)
UNARY = frozenset(
    ["abs", "cos", "elu", "exp", "gelu", "neg", "relu", "sigmoid", "silu", "sin", "tanh"]
)
USUAL_LEAK = 0.01
BINARY = frozenset(["add", "div", "mul", "sub"])


class Load(NamedTuple):
    into: tuple[int, ...]
    space: int
    sources: tuple[int, ...]


class Map(NamedTuple):
    """A function of each number of one or two runs of scratch space, as (start, step)."""

    into: int
    length: int
    function: str
    first: tuple[int, int]
    second: tuple[int, int]


class Sum(NamedTuple):
    into: int
    length: int
    start: int


class Product(NamedTuple):
    """Of a run of scratch space and a matrix of weights, stored by rows or else by outputs."""

    into: int
    start: int
    inputs: int
    outputs: int
    weights_at: int
    by_outputs: bool


Operation = Load | Map | Sum | Product


class Program(NamedTuple):
    """Its inputs are the first numbers of its scratch space."""

    inputs: int
    operations: tuple[Operation, ...]
    constants: tuple[float, ...]
    scratch: int
    scores_at: int
    outputs: int


class _Unknown(Exception):
    """The module does something that a program cannot."""


def _require(condition: object) -> None:
    if not condition:
        raise _Unknown


def _run(start: int, length: int) -> Tensor:
    return torch.arange(start, start + length)


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.constants: list[float] = []
        self.scratch = 0
        self._places: dict[int, tuple[Tensor, Tensor]] = {}

    def stand_in(self, places: Tensor) -> Tensor:
        blank = torch.empty_strided(
            places.shape, places.stride(), dtype=torch.float64, device="meta"
        )
        self._places[id(blank)] = blank, places
        return blank

    def places(self, value: Tensor | float) -> Tensor:
        if isinstance(value, Tensor) and value.is_meta:
            return self._places[id(value)][1]
        numbers, first = torch.as_tensor(value, dtype=torch.float64), len(self.constants)
        self.constants += numbers.flatten().tolist()
        _require(len(self.constants) <= MOST_SCRATCH)
        return _run(CONSTANTS * SPAN + first, numbers.numel()).view(numbers.shape)

    def fresh(self, shape: tuple[int, ...]) -> Tensor:
        places = _run(self.scratch, torch.Size(shape).numel()).view(shape)
        self.scratch += places.numel()
        _require(places.numel() and self.scratch <= MOST_SCRATCH)
        return places

    def start_of(self, places: Tensor) -> int:
        """Where these numbers lie side by side in scratch space, once they are loaded there."""
        places, first = places.flatten(), int(places.flatten()[0])
        if first < SPAN and torch.equal(places, _run(first, len(places))):
            return first
        into = self.fresh(places.shape)
        for space in (places // SPAN).unique().tolist():
            own = places // SPAN == space
            sources = tuple((places[own] % SPAN).tolist())
            self.operations.append(Load(tuple(into[own].tolist()), space, sources))
        return int(into[0])

    def _map(self, function: str, *operands: Tensor) -> Tensor:
        shape = torch.broadcast_tensors(*operands)[0].shape
        runs = [
            (self.start_of(own), 0) if own.numel() == 1 else (self.start_of(own.expand(shape)), 1)
            for own in operands
        ]
        into = self.fresh(shape)
        self.operations.append(Map(self.start_of(into), into.numel(), function, runs[0], runs[-1]))
        return into

    def _sum(self, places: Tensor, mean: bool) -> Tensor:
        start, into = self.start_of(places), self.fresh((1,))
        self.operations.append(Sum(int(into), places.numel(), start))
        return self._map("div", into, self.places(places.numel())) if mean else into

    def _product(self, x: Tensor, matrix: Tensor) -> Tensor:
        (inputs, outputs), first = matrix.shape, int(matrix[0, 0])
        whole = _run(first, matrix.numel())
        by_outputs = torch.equal(matrix.T.flatten(), whole)
        _require(len(x) == 1 and first // SPAN == WEIGHTS)
        _require(by_outputs or torch.equal(matrix.flatten(), whole))
        start, into = self.start_of(x), self.fresh((1, outputs))
        self.operations.append(
            Product(int(into[0, 0]), start, inputs, outputs, first % SPAN, by_outputs)
        )
        return into

    def _layer_norm(self, x: Tensor, shape: Any, gain: Any, bias: Any, epsilon: float) -> Any:
        _require(torch.Size(shape).numel() == x.numel())
        centred = self._map("sub", x, mean := self._sum(x, mean=True))
        variance = self._sum(self._map("mul", centred, centred), mean=True)
        spread = self._map("sqrt", self._map("add", variance, self.places(epsilon)))
        x = self._map("div", centred, spread)
        x = x if gain is None else self._map("mul", x, gain)
        return x if bias is None else self._map("add", x, bias), mean, spread  # Nobody reads these.

    def _apply(self, name: str, function: Any, given: tuple[Any, ...], options: Any) -> Any:
        if name in MOVES:
            return function(*given, **options)
        _require(not options)
        if name in UNARY and given[1:] in ((), (1,)):  # ELU is given its usual 1.
            return self._map(name, given[0])
        if name in (*BINARY, "leaky_relu", "rsub"):
            first, second = given[0], given[1] if given[1:] else USUAL_LEAK
            second = second if isinstance(second, Tensor) else self.places(second)
            _require(len(given) <= 2)
            return (
                self._map("sub", second, first)
                if name == "rsub"
                else self._map(name, first, second)
            )
        if name in ("sum", "mean"):
            shape = torch.ops.aten.sum(*given).shape
            _require(shape.numel() == 1)
            return self._sum(given[0], mean=name == "mean").view(shape)
        if name in ("mm", "addmm"):
            product = self._product(*given[-2:])
            return product if name == "mm" else self._map("add", product, given[0])
        _require(name == "native_layer_norm")
        return self._layer_norm(*given)

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, options = function._schema.name.removeprefix("aten::"), kwargs or {}
        _require(torch.Tag.nondeterministic_seeded not in function.tags)
        if not any(getattr(leaf, "is_meta", False) for leaf in tree_leaves((args, options))):
            _require(not function._schema.is_mutable)  # It may be changing a buffer.
            return function(*args, **options)
        given = tree_map_only(Tensor, self.places, args)
        result = self._apply(name.removesuffix("_"), function, given, options)
        if not name.endswith("_"):
            return tree_map_only(Tensor, self.stand_in, result)
        _require(args[0].is_meta and name[:-1] not in MOVES)
        given[0].copy_(result)  # Its views then stand for the new numbers too.
        return args[0]


def _trace_once(network: nn.Module, inputs: int) -> Program:
    tracer, at = _Tracer(), WEIGHTS * SPAN
    tensors = {n: b.double() if b.is_floating_point() else b for n, b in network.named_buffers()}
    for name, parameter in network.named_parameters():
        tensors[name] = tracer.stand_in(_run(at, parameter.numel()).view(parameter.shape))
        at += parameter.numel()
    seen = tracer.stand_in(tracer.fresh((1, inputs)))
    with torch.no_grad(), tracer:
        scores = torch.func.functional_call(network, tensors, (seen,))
    _require(isinstance(scores, Tensor) and len(tracer.operations) <= MOST_OPERATIONS)
    scores_at = tracer.start_of(tracer.places(scores))
    operations, constants = tuple(tracer.operations), tuple(tracer.constants)
    return Program(inputs, operations, constants, tracer.scratch, scores_at, scores.numel())


def trace(network: nn.Module, inputs: int) -> Program | None:
    """None if the module has to run in torch."""
    try:
        spare = copy.deepcopy(network)  # It may keep what it is shown.
        first, second = (_trace_once(spare, inputs) for _ in range(2))
    except Exception:  # A module may fail in any way on tensors without values.
        return None
    return first if first == second else None  # It may count its calls, or use Python's chance.
