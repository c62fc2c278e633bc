"""Run a kernel on CPU threads, with its machine code cached on disk."""

import functools
import hashlib
import inspect
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name
from numba.core import cgutils, types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from evomarl.errors import RulesError
from evomarl.kernels import products
from evomarl.kernels.linking import bind, calls_users_code, fingerprint, innermost_cause, is_ours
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


def _launch(count: int, arguments: Any, times: int) -> int:
    for _ in range(times):
        for item in numba.prange(count):
            _body(np.int64(item), 0, *arguments)
    return -1


def _call(item: int, arguments: Any) -> None:
    _body(item, 0, *arguments)  # Numba cannot spread arguments within a `try`.


def _attempt(item: Any, arguments: Any) -> int:
    try:
        _call(item, arguments)
    except Exception:
        return item
    return -1


def _launch_checked(count: int, arguments: Any, times: int) -> int:
    """Numba loses an exception that leaves a parallel loop, so each item catches its own."""
    for _ in range(times):
        failed = -1
        for item in numba.prange(count):
            failed = max(failed, _attempt(np.int64(item), arguments))
        if failed >= 0:
            return failed
    return -1


_forked = False


def forked() -> bool:
    """Whether this process was forked after its parent's threads began. It cannot start any."""
    return _forked


def _note_fork() -> None:
    global _forked
    with suppress(ValueError):  # The parent never started its threads.
        numba.threading_layer()
        _forked = True
        torch.set_num_threads(1)  # It shares those threads, and would wait for them forever.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def _rename(function: Function, digest: str) -> Function:
    """Numba names cache files and machine symbols after a function, so names must be unique."""
    function.__qualname__ = f"{function.__name__}_{digest}"
    return function


@functools.cache
def _machine_code_makers() -> str:
    """What shapes a kernel, and is not in its fingerprint."""
    return get_host_cpu_name() + inspect.getsource(products)


def view(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy()


def scope(device: torch.device) -> nullcontext[None]:
    return nullcontext()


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


def build(body: Function, rows: bool, arguments: tuple[Any, ...], device: torch.device) -> Function:
    """Compile `body` for arguments like these, and return `launch(count, arguments, times)`.

    A launch returns an item that raised, or -1.
    """
    signature, code = (types.int64, numba.typeof(arguments), types.int64), fingerprint(body)
    options: dict[str, Any] = {"parallel": not _forked, "nogil": True}
    # One file per variant, so that jobs which compile side by side never write the same slot.
    variant = f"{code or secrets.token_hex()} {signature} {options} {_machine_code_makers()}"
    digest = hashlib.sha256(variant.encode()).hexdigest()[:24]

    def jit(function: Function) -> Any:
        compiler = numba.njit(**_CALLEE_OPTIONS, boundscheck=not is_ours(function))  # type: ignore[call-overload]
        return compiler(_rename(function, digest))

    linked = jit(bind(body, {id(thread): _stack, id(products.block): products.compiled_block}, jit))
    loop = _launch_checked if calls_users_code(body) else _launch
    launch = _rename(bind(loop, {id(_body): linked}, jit), digest)
    with _compiler_settings():
        try:
            return numba.njit([signature], cache=code is not None, **options)(launch)
        except (NumbaError, UnsupportedBytecodeError) as error:
            lines = (line.strip() for line in str(error).splitlines())
            place = next((line for line in lines if line.startswith("File ")), "")
            cause = innermost_cause(error)
            raise RulesError(f"a rule cannot be compiled: {place} {cause}") from error
        except Exception:  # An unwritable or damaged cache costs time, and nothing else.
            with suppress(Exception):
                numba.njit(cache=True)(launch).recompile()  # Empties its index, for next time.
            return numba.njit([signature], **options)(launch)
