"""One function, run once per item on whichever device holds its tensors."""

import importlib
import time
from types import ModuleType
from typing import Any

import torch

from evomarl.kernels import cpu
from evomarl.kernels.linking import fingerprint
from evomarl.kernels.primitives import Function

_launchers: dict[tuple[Any, ...], Function] = {}
_compile_seconds = 0.0


def compile_seconds() -> float:
    """Time that this process has spent compiling kernels or loading them from the cache."""
    return _compile_seconds


def backend_for(tensor: torch.Tensor) -> ModuleType:
    return importlib.import_module("evomarl.kernels.cuda") if tensor.is_cuda else cpu


def coalesced(matrix: torch.Tensor) -> torch.Tensor:
    """Lay a matrix out for a kernel in which each thread reads one row.

    A CPU thread wants its row contiguous. The threads of a warp want the same column of their
    rows contiguous, which costs one transposing copy on the card.
    """
    return matrix.contiguous() if backend_for(matrix) is cpu else matrix.t().contiguous().t()


class Kernel:
    """Runs `body(item, lane, *arguments)` for each item, in parallel, writing tensors in place.

    With `rows=True`, `lane_count()` threads share an item, and the body should visit the columns
    `range(lane, width, lane_count())`. Otherwise `lane` is 0. The first argument must be a tensor.
    The first call fixes the device and the types of the arguments.
    """

    def __init__(self, body: Function, *, rows: bool = False) -> None:
        self._body, self._rows = body, rows
        self._launch: Function | None = None
        self._last: tuple[Any, ...] = ()
        self._views: list[Any] = []

    def __call__(self, count: int, *arguments: Any) -> None:
        if self._launch is None:
            self._launch = self._compile(arguments)
        self._launch(count, self._convert(arguments))

    def _convert(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Most tensors are the same from call to call, and a view costs more than a launch."""
        view = self._backend.view
        self._views = [
            known if new is old else view(new) if isinstance(new, torch.Tensor) else new
            for new, old, known in zip(arguments, self._last, self._views, strict=True)
        ]
        self._last = arguments
        return tuple(self._views)

    def _compile(self, arguments: tuple[Any, ...]) -> Function:
        global _compile_seconds
        started = time.perf_counter()
        self._backend = backend_for(arguments[0])
        self._last = (None,) * len(arguments)
        self._views = list(self._last)
        kinds = [
            (a.dtype, a.ndim, a.is_contiguous()) if isinstance(a, torch.Tensor) else type(a)
            for a in arguments
        ]
        key = (fingerprint(self._body), self._rows, self._backend, *kinds)
        if key not in _launchers:
            _launchers[key] = self._backend.build(self._body, self._rows, self._convert(arguments))
        _compile_seconds += time.perf_counter() - started
        return _launchers[key]
