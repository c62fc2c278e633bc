"""The few names whose meaning depends on the device, as plain Python runs them.

Each backend swaps in its own, so a function that uses them also runs in a debugger.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

# Numba types arrays and scalars at compile time, from the call; mypy cannot follow that.
Array = Any
Scalar = Any
Function = Callable[..., Any]


def thread_namespace(allocate: Any) -> Any:
    """A stand-in for `numba.cuda` with only `local.array`, made of modules, which Numba types."""
    namespace: Any = ModuleType("thread")
    namespace.local = ModuleType("local")
    namespace.local.array = allocate
    return namespace


#: `thread.local.array(size, dtype)` is uninitialised scratch space of a constant size.
thread = thread_namespace(np.empty)

#: An index that cannot be negative spares Numba's wrap-around test, which blocks vector loads.
unsigned = np.uint64


def lane_count() -> int:
    """How many threads share one row in a `Kernel(..., rows=True)`: a warp on CUDA, else one."""
    return 1


def read_four(numbers: Array, at: int) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Four neighbours in a float32 vector, which must start at a multiple of 16 bytes."""
    return numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + 3]
