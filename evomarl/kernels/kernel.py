"""One function, run once per item on whichever device holds its tensors."""

import importlib
import time
from types import ModuleType
from typing import Any

import numpy as np
import torch

from evomarl.errors import RulesError
from evomarl.kernels import cpu
from evomarl.kernels.linking import fingerprint, locate
from evomarl.kernels.primitives import Function

_launchers: dict[tuple[Any, ...], Function] = {}
_compile_seconds = 0.0


def compile_seconds() -> float:
    """Time that this process has spent compiling kernels or loading them from the cache."""
    return _compile_seconds


def backend_for(tensor: torch.Tensor) -> ModuleType:
    return importlib.import_module("evomarl.kernels.cuda") if tensor.is_cuda else cpu


def runs_on_threads(device: torch.device) -> bool:
    """Whether kernels on this device run on CPU threads, and so may use `products`."""
    return backend_for(torch.empty(0, device=device)) is cpu


def coalesced(matrix: torch.Tensor) -> torch.Tensor:
    """Lay a matrix out for a kernel in which each thread reads one row.

    A CPU thread wants its row contiguous. The threads of a warp want the same column of their
    rows contiguous, which costs one transposing copy on the card.
    """
    if backend_for(matrix) is cpu:
        return matrix.contiguous()
    # Numba would take a lone row for the other layout, and compile the kernel a second time.
    return matrix.expand(max(2, len(matrix)), -1).t().contiguous().t()


class Kernel:
    """Runs `body(item, lane, *arguments)` for each item, in parallel, writing tensors in place.

    With `rows=True`, `lane_count()` threads share an item, and the body should visit the columns
    `range(lane, width, lane_count())`. Otherwise `lane` is 0. The first argument must be a tensor.
    Arguments may be given by the body's names for them.
    The first call fixes the device and the types of the arguments.

    A body that calls a user's code is checked. An item that fails is run again as plain Python to
    name the fault, so the body must not change its inputs before that code has run.
    """

    def __init__(self, body: Function, *, rows: bool = False) -> None:
        self._body, self._rows = body, rows
        self._names = body.__code__.co_varnames[2 : body.__code__.co_argcount]
        self._launch: Function | None = None
        self._forked = False
        self._last: tuple[Any, ...] = ()
        self._views: list[Any] = []

    def __call__(self, count: int, *arguments: Any, **named: Any) -> None:
        if named:
            names = self._names[len(arguments) : len(arguments) + len(named)]
            arguments += tuple(map(named.__getitem__, names))
        self.repeat(1, count, *arguments)

    def repeat(self, times: int, count: int, *arguments: Any) -> None:
        """Launch it this often. All items of one launch end before the next begins."""
        if self._launch is None or self._forked != cpu.forked():
            self._launch, self._forked = self._compile(arguments), cpu.forked()
        with self._scope:
            failed = self._launch(count, self._convert(arguments), times)
        if failed >= 0:
            self._explain(failed, arguments)

    def _explain(self, item: int, arguments: tuple[Any, ...]) -> None:
        plain = [a.detach().cpu().numpy() if isinstance(a, torch.Tensor) else a for a in arguments]
        try:
            with np.errstate(all="ignore"):  # The random numbers wrap around on purpose.
                self._body(item, 0, *plain)
        except Exception as error:
            raise RulesError(f"the game's rules raised {locate(error)}") from error
        raise RulesError(
            "the game's rules failed only when compiled; look for a whole number that overflows, "
            "or for scratch space that is read before it is written"
        )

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
        self._backend, device = backend_for(arguments[0]), arguments[0].device
        self._scope = self._backend.scope(device)
        self._last = (None,) * len(arguments)
        self._views = list(self._last)
        kinds = [
            (a.dtype, a.ndim, a.is_contiguous()) if isinstance(a, torch.Tensor) else type(a)
            for a in arguments
        ]
        code = fingerprint(self._body)
        key = (code, self._rows, self._backend, device, cpu.forked(), *kinds)
        with self._scope:
            launch = _launchers.get(key) or self._backend.build(
                self._body, self._rows, self._convert(arguments), device
            )
        if code is not None:
            _launchers[key] = launch
        _compile_seconds += time.perf_counter() - started
        return launch
