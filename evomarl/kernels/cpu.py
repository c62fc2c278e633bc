"""Run a kernel on CPU threads, with its machine code cached on disk."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name
from numba.core import cgutils, types
from numba.core.errors import NumbaError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from evomarl.errors import SettingError
from evomarl.kernels.linking import bind, fingerprint
from evomarl.kernels.primitives import Function, thread, thread_namespace

# Without Numba's runtime, passing an array costs no reference counting.
_CALLEE_OPTIONS = {
    "_nrt": False,
    "forceinline": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


@intrinsic(prefer_literal=True)
def _stack_array(_: Any, size: Any, dtype: Any) -> Any:
    """An array on the caller's stack. LLVM keeps small ones in registers."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        width = context.get_constant(types.intp, context.get_abi_sizeof(element))
        array = context.make_array(array_type)(context, builder)
        populate_array(
            array,
            data=cgutils.alloca_once(builder, element, size=max(size.literal_value, 1)),
            shape=[context.get_constant(types.intp, size.literal_value)],
            strides=[width],
            itemsize=width,
            meminfo=None,
        )
        return array._getvalue()

    return array_type(size, dtype), generate


_stack = thread_namespace(_stack_array)


def _body(*_: Any) -> None:
    """Stands for the kernel's body in `_launch`, since Numba does not cache closures."""


def _launch(count: int, arguments: Any) -> None:
    for item in numba.prange(count):
        _body(np.int64(item), 0, *arguments)


def _rename(function: Function, digest: str) -> Function:
    """Numba names cache files and machine symbols after a function, so names must be unique."""
    function.__qualname__ = f"{function.__name__}_{digest}"
    return function


def view(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy()


@contextmanager
def _compiler_settings() -> Iterator[None]:
    config: Any = numba.config
    vectorise, torch_threads = config.SLP_VECTORIZE, torch.get_num_threads()
    config.SLP_VECTORIZE = 1  # Short, unrolled layers are scalar without it: half the speed.
    try:
        yield
    finally:
        config.SLP_VECTORIZE = vectorise
        torch.set_num_threads(torch_threads)  # Starting Numba's threads resets it.


def build(body: Function, rows: bool, arguments: tuple[Any, ...]) -> Function:
    """Compile `body` for arguments like these, and return `launch(count, arguments)`."""
    signature = (types.int64, numba.typeof(arguments))
    # One file per variant, so that jobs which compile side by side never write the same slot.
    variant = f"{fingerprint(body)} {signature} {get_host_cpu_name()}"
    digest = hashlib.sha256(variant.encode()).hexdigest()[:24]

    def jit(function: Function) -> Any:
        return numba.njit(**_CALLEE_OPTIONS)(_rename(function, digest))  # type: ignore[call-overload]

    linked = jit(bind(body, {id(thread): _stack}, jit))
    launch = _rename(bind(_launch, {id(_body): linked}), digest)
    with _compiler_settings():
        try:
            return numba.njit([signature], parallel=True, cache=True)(launch)
        except NumbaError as error:
            # Numba wraps the cause once per call level; the innermost comes first.
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            cause = next((line for line in lines if not line.startswith("Failed in")), "")
            place = next((line for line in lines if line.startswith("File ")), "")
            raise SettingError(f"a rule cannot be compiled: {place} {cause}") from error
        except Exception:  # An unwritable or damaged cache costs time, and nothing else.
            with suppress(Exception):
                numba.njit(cache=True)(launch).recompile()  # Empties its index, for next time.
            return numba.njit([signature], parallel=True)(launch)
