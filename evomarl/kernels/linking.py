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

# Modules whose members the compilers know themselves.
_BUILT_IN = ("math", "cmath", "operator", "numpy", "numba", "thread")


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


def _members(value: Any, user: Function) -> dict[str, Any] | None:
    """What `user` may reach as `module.name`, if `value` is a module that we must look into."""
    if not isinstance(value, ModuleType) or value.__name__.partition(".")[0] in _BUILT_IN:
        return None
    used = {name: vars(value)[name] for name in user.__code__.co_names if name in vars(value)}
    return {name: member for name, member in used.items() if not isinstance(member, ModuleType)}


def bind(
    function: Function,
    replacements: Mapping[int, Any],
    wrap: Callable[[Function], Any] = lambda function: function,
) -> Function:
    """Copy a call tree, swapping the objects whose `id` is listed and wrapping every callee."""
    resolved = dict(replacements)

    def resolve(value: Any, user: Function) -> Any:
        if (members := _members(value, user)) is not None:
            module = ModuleType(value.__name__)
            vars(module).update({name: resolve(member, user) for name, member in members.items()})
            return module
        if id(value) not in resolved and isinstance(value, FunctionType):
            resolved[id(value)] = wrap(copy(value))
        return resolved.get(id(value), value)

    def copy(original: Function) -> Function:
        named, enclosed = _references(original)
        scope = {name: resolve(value, original) for name, value in named.items()}
        scope["__name__"] = original.__module__
        cells = tuple(CellType(resolve(value, original)) for value in enclosed)
        return FunctionType(original.__code__, scope, None, original.__defaults__, cells)

    return copy(function)


def fingerprint(function: Function) -> str:
    """A digest of the code and constants of a function and of everything that it calls."""
    digests: dict[int, str] = {}

    def describe(value: Any, user: Function) -> Any:
        if isinstance(value, FunctionType):
            if id(value) not in digests:
                named, enclosed = _references(value)
                parts = [value.__code__, value.__defaults__, *named.values(), *enclosed]
                text = repr([describe(part, value) for part in parts])
                digests[id(value)] = hashlib.sha256(text.encode()).hexdigest()[:24]
            return digests[id(value)]
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, describe(value.co_consts, user)
        if isinstance(value, ModuleType):
            return value.__name__, describe(tuple((_members(value, user) or {}).values()), user)
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return getattr(value, "_fields", None), [describe(item, user) for item in value]
        if hasattr(value, "py_func"):
            return describe(value.py_func, user)
        return repr(value)

    return str(describe(function, function))
