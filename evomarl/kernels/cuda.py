"""Run a kernel on CUDA, on torch's own tensors and current stream. All of numba-cuda is here."""

import functools
import importlib
import warnings
from typing import Any

import numpy as np
import torch

from evomarl.errors import SettingError
from evomarl.kernels.linking import bind, calls_users_code, innermost_cause
from evomarl.kernels.primitives import Function, lane_count, thread

# numba-cuda 0.30 names this alias, which NumPy 2.5 removed, when it first compiles.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))
cuda: Any = importlib.import_module("numba.cuda")

WARP = 32
BLOCK = 128

# Small populations leave most of a card idle, and the user can do nothing about it.
warnings.filterwarnings("ignore", message=".*Grid size .* will likely result in GPU under-util")


def _warp() -> int:
    return WARP


def link(body: Function, rows: bool) -> Function:
    """The entry point `(count, failed, arguments)`, which gives each item a thread or a warp."""
    jit = cuda.jit(device=True)
    lanes, checked = WARP if rows else 1, calls_users_code(body)
    linked = jit(bind(body, {id(thread): cuda, id(lane_count): jit(_warp)}, jit))

    def entry(count: int, failed: Any, arguments: Any) -> None:
        position = cuda.grid(1)
        if position < count * lanes:
            linked(position // lanes, position % lanes, *arguments)
            if checked:  # An exception ends its thread without a word, and leaves this flag set.
                failed[position // lanes] = False

    return entry


def view(tensor: torch.Tensor) -> Any:
    # Kernels run on the tensor's own stream, so they need not wait for it.
    return cuda.as_cuda_array(tensor.detach(), sync=False)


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


def build(body: Function, rows: bool, arguments: tuple[Any, ...], device: torch.device) -> Function:
    """Compile `body` for arguments like these, and return `launch(count, arguments)`.

    A launch returns an item that raised, or -1. Only one that calls a user's code waits to know.
    """
    kernel, checked = cuda.jit(link(body, rows)), calls_users_code(body)
    items_per_block = BLOCK // WARP if rows else BLOCK
    unused = view(torch.ones(1, dtype=torch.bool, device=device))

    def launch(count: int, arguments: tuple[Any, ...]) -> int:
        start = kernel[max(1, -(-count // items_per_block)), BLOCK, _current_stream(device)]
        if not (checked and count):
            start(count, unused, arguments)
            return -1
        failed = torch.ones(count, dtype=torch.bool, device=device)
        start(count, view(failed), arguments)
        return int(failed.nonzero()[0]) if failed.any() else -1

    try:
        launch(0, arguments)  # An empty launch compiles now, while the training clock is stopped.
    except Exception as error:
        cause = innermost_cause(error)
        raise SettingError(
            f"a kernel cannot be built for {device}: {cause}; use device=cpu"
        ) from error
    return launch
