"""Follow a function to all that it calls, to compile the whole tree or to fingerprint it.

Rules carry no decorator, so one source serves every backend, and an edit to any callee changes
the fingerprint under which the machine code is cached.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from evomarl.kernels.primitives import Function

_CONSTANTS = (int, float, tuple, np.ndarray, np.generic)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _references(function: Function) -> tuple[dict[str, Any], list[Any]]:
    """The globals that a function names, and the values that it closes over."""
    scope = function.__globals__
    named = {name: scope[name] for name in _global_names(function.__code__) if name in scope}
    return named, [cell.cell_contents for cell in function.__closure__ or ()]


def bind(
    function: Function,
    replacements: Mapping[int, Any],
    wrap: Callable[[Function], Any] = lambda function: function,
) -> Function:
    """Copy a call tree, swapping the objects whose `id` is listed and wrapping every callee."""
    resolved = dict(replacements)

    def resolve(value: Any) -> Any:
        if id(value) not in resolved and isinstance(value, FunctionType):
            resolved[id(value)] = wrap(copy(value))
        return resolved.get(id(value), value)

    def copy(original: Function) -> Function:
        named, enclosed = _references(original)
        scope = {name: resolve(value) for name, value in named.items()}
        scope["__name__"] = original.__module__
        cells = tuple(CellType(resolve(value)) for value in enclosed)
        return FunctionType(original.__code__, scope, None, original.__defaults__, cells)

    return copy(function)


def fingerprint(function: Function) -> str:
    """A digest of the code and constants of a function and of everything that it calls."""
    digests: dict[int, str] = {}

    def describe(value: Any, names: tuple[str, ...] = ()) -> Any:
        if isinstance(value, FunctionType):
            if id(value) not in digests:
                named, enclosed = _references(value)
                used = value.__code__.co_names
                parts = [value.__code__, value.__defaults__, *named.values(), *enclosed]
                text = repr([describe(part, used) for part in parts])
                digests[id(value)] = hashlib.sha256(text.encode()).hexdigest()[:24]
            return digests[id(value)]
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, describe(value.co_consts)
        if isinstance(value, ModuleType):
            # Numba freezes `module.CONSTANT` into the code as well.
            members = [vars(value).get(name) for name in names]
            frozen = [m for m in members if isinstance(m, _CONSTANTS) or hasattr(m, "py_func")]
            return value.__name__, [describe(member) for member in frozen]
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return [describe(item) for item in value]
        if hasattr(value, "py_func"):
            return describe(value.py_func)
        return repr(value)

    return str(describe(function))
