"""Run a kernel on CUDA, on torch's own tensors and current stream. All of numba-cuda is here."""

import functools
import importlib
import warnings
from typing import Any

import numpy as np
import torch
from llvmlite import ir

from evomarl.errors import SettingError
from evomarl.kernels.linking import bind, calls_users_code, innermost_cause
from evomarl.kernels.primitives import Function, lane_count, read_four, thread

# numba-cuda 0.30 names this alias, which NumPy 2.5 removed, when it first compiles.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))
cuda: Any = importlib.import_module("numba.cuda")

WARP = 32
BLOCK = 128
MOST_VIEWS = 4096

_views: dict[tuple[Any, ...], Any] = {}

# Small populations leave most of a card idle, and the user can do nothing about it.
warnings.filterwarnings("ignore", message=".*Grid size .* will likely result in GPU under-util")


def _warp() -> int:
    return WARP


@functools.cache
def _one_read_of_four() -> Any:
    """The compiler cannot know that the numbers are aligned, and would read them one by one."""
    types = importlib.import_module("numba.cuda.types")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = context.make_array(signature.args[0])(context, builder, arguments[0])
        first = builder.gep(numbers.data, [arguments[1]])
        four = builder.load(
            builder.bitcast(first, ir.VectorType(ir.FloatType(), 4).as_pointer()), align=16
        )
        each = [builder.extract_element(four, ir.IntType(32)(k)) for k in range(4)]
        return context.make_tuple(builder, signature.return_type, each)

    def typed(_: Any, numbers: Any, at: Any) -> Any:
        return types.UniTuple(types.float32, 4)(numbers, types.int64), generate

    return importlib.import_module("numba.cuda.extending").intrinsic(typed)


def link(body: Function, rows: bool) -> Function:
    """The entry point `(count, failed, arguments)`, which gives each item a thread or a warp."""
    jit = cuda.jit(device=True)
    lanes, checked = WARP if rows else 1, calls_users_code(body)
    swaps = {id(thread): cuda, id(read_four): _one_read_of_four()}
    swaps |= {id(lane_count): jit(_warp)} if rows else {}
    linked = jit(bind(body, swaps, jit))

    def entry(count: int, failed: Any, arguments: Any) -> None:
        position = cuda.grid(1)
        if position < count * lanes:
            linked(position // lanes, position % lanes, *arguments)
            if checked:  # An exception ends its thread without a word, and leaves this flag set.
                failed[position // lanes] = False

    return entry


def view(tensor: torch.Tensor) -> Any:
    """A view is only an address and a layout, and torch hands the same ones out again and again.

    It does not keep its tensor alive. Kernels run on that tensor's stream, which makes it safe.
    """
    key = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.device
    if (known := _views.get(key)) is None:
        if len(_views) >= MOST_VIEWS:
            _views.clear()
        interface = tensor.detach().__cuda_array_interface__
        known = _views[key] = cuda.from_cuda_array_interface(interface, sync=False)
    return known


def scope(device: torch.device) -> Any:
    """Within this, views and launches go to the given card, since Numba follows torch to it.

    Numba's own way to switch cards loses the caller's context the first time.
    """
    return torch.cuda.device(device)


@functools.cache
def _wrap_stream(device: torch.device, handle: int) -> Any:
    return cuda.external_stream(handle) if handle else cuda.default_stream()


def _current_stream(device: torch.device) -> Any:
    return _wrap_stream(device, torch.cuda.current_stream(device).cuda_stream)


def usable() -> bool:
    return bool(cuda.is_available())


def _starter(kernel: Any) -> Function:
    """Build `start(blocks, stream, arguments, times)` for a kernel that has been launched once.

    numba-cuda would type and pack all arguments at every launch, and that takes twenty times as
    long as the launch itself. Here a view is packed once.
    """
    driving = importlib.import_module("numba.cuda.dispatcher")
    (compiled,) = kernel.overloads.values()
    function, (*own, others) = compiled._codelibrary.get_cufunc().kernel, compiled.argument_types

    def pack(kind: Any, value: Any, stream: Any) -> list[Any]:
        known = getattr(value, "__dict__", {})
        if known.get("packed_as") is not kind:
            if known and cuda.typing.typeof.typeof(value) != kind:
                raise TypeError(f"a kernel that was built for {kind} was given another array")
            known["packed_as"], known["packed"] = kind, []
            compiled._prepare_args(kind, value, stream, [], known["packed"])
        return list(known["packed"])

    def start(blocks: int, stream: Any, arguments: tuple[Any, ...], times: int) -> None:
        stream, shape = (
            kernel[blocks, BLOCK, stream].stream,
            driving.LaunchConfig(blocks, block=BLOCK),
        )
        pairs = zip((*own, *others), (*arguments[:-1], *arguments[-1]), strict=True)
        packed = [number for pair in pairs for number in pack(*pair, stream)]
        for _ in range(times):
            driving.launch(stream, shape, function, *packed)

    return start


def build(body: Function, rows: bool, arguments: tuple[Any, ...], device: torch.device) -> Function:
    """Compile `body` for arguments like these, and return `launch(count, arguments, times)`.

    A launch returns an item that raised, or -1. Only one that calls a user's code waits to know.
    """
    kernel, checked = cuda.jit(link(body, rows)), calls_users_code(body)
    items_per_block = BLOCK // WARP if rows else BLOCK
    unused = view(torch.ones(1, dtype=torch.bool, device=device))

    try:  # An empty launch compiles now, while the training clock is stopped.
        kernel[1, BLOCK, _current_stream(device)](0, unused, arguments)
    except Exception as error:
        cause = innermost_cause(error)
        raise SettingError(
            f"a kernel cannot be built for {device}: {cause}; use device=cpu"
        ) from error
    start = _starter(kernel)

    def launch(count: int, arguments: tuple[Any, ...], times: int) -> int:
        blocks, stream = max(1, -(-count // items_per_block)), _current_stream(device)
        if not (checked and count):
            start(blocks, stream, (count, unused, arguments), times)
            return -1
        for _ in range(times):
            failed = torch.ones(count, dtype=torch.bool, device=device)
            start(blocks, stream, (count, view(failed), arguments), 1)
            if failed.any():
                return int(failed.nonzero()[0])
        return -1

    return launch
