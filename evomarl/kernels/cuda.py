"""Run a kernel on CUDA, on torch's own tensors and current stream. All of numba-cuda is here."""

import functools
import warnings
from typing import Any

import torch
from numba import cuda

from evomarl.kernels.linking import bind
from evomarl.kernels.primitives import Function, lane_count, thread

WARP = 32
BLOCK = 128

# Small populations leave most of a card idle, and the user can do nothing about it.
warnings.filterwarnings("ignore", message=".*Grid size .* will likely result in GPU under-util")


def _warp() -> int:
    return WARP


def link(body: Function, rows: bool) -> Function:
    """The CUDA entry point `(count, arguments)`, which gives each item a thread or a warp."""
    jit = cuda.jit(device=True)
    lanes = WARP if rows else 1
    linked = jit(bind(body, {id(thread): cuda, id(lane_count): jit(_warp)}, jit))

    def entry(count: int, arguments: Any) -> None:
        position: int = cuda.grid(1)  # type: ignore[call-arg]
        if position < count * lanes:
            linked(position // lanes, position % lanes, *arguments)

    return entry


def view(tensor: torch.Tensor) -> Any:
    # Kernels run on the tensor's own stream, so they need not wait for it.
    return cuda.as_cuda_array(tensor.detach(), sync=False)


@functools.cache
def _wrap_stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else cuda.default_stream()


def _current_stream() -> Any:
    return _wrap_stream(torch.cuda.current_stream().cuda_stream)


def select(device: torch.device) -> None:
    """Make torch and Numba agree on the card."""
    torch.cuda.set_device(device)
    cuda.select_device(device.index)


def usable() -> bool:
    return bool(cuda.is_available())


def build(body: Function, rows: bool, arguments: tuple[Any, ...]) -> Function:
    """Compile `body` for arguments like these, and return `launch(count, arguments)`."""
    kernel = cuda.jit(link(body, rows))
    items_per_block = BLOCK // WARP if rows else BLOCK

    def launch(count: int, arguments: tuple[Any, ...]) -> None:
        blocks = max(1, -(-count // items_per_block))
        kernel[blocks, BLOCK, _current_stream()](count, arguments)

    launch(0, arguments)  # An empty launch compiles now, while the training clock is stopped.
    return launch
