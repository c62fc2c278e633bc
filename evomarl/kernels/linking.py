"""Follow a function to all that it calls, to compile the whole tree or to fingerprint it.

Rules carry no decorator, so one source serves every backend, and an edit to any callee changes
the fingerprint under which the machine code is cached.
"""

import builtins
import enum
import hashlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from evomarl.kernels.primitives import Function

# Modules whose members the compilers know themselves.
_BUILT_IN = ("math", "cmath", "operator", "numpy", "numba", "thread")
# Values whose text says all that a compiler can learn from them.
_PLAIN = (int, float, complex, str, bytes, range, slice, type(None), type(...), np.generic)
_PACKAGE = Path(__file__).parent.parent


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def references(function: Function) -> tuple[dict[str, Any], list[Any]]:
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


def reachable(function: Function) -> Iterator[tuple[Function, Any]]:
    """Every value that a call tree names, with the function that names it."""
    waiting, seen = [function], {id(function)}
    yield function, function
    while waiting:
        user = waiting.pop()
        named, enclosed = references(user)
        values = [*named.values(), *enclosed]
        for value in values:
            value = getattr(value, "py_func", value)
            yield user, value
            values += (_members(value, user) or {}).values()
            if isinstance(value, tuple):
                values += value
            if isinstance(value, FunctionType) and id(value) not in seen:
                seen.add(id(value))
                waiting.append(value)


def is_ours(function: Function) -> bool:
    return (function.__module__ or "").partition(".")[0] == _PACKAGE.name


def calls_users_code(function: Function) -> bool:
    """Our own rules are tested. Anyone else's are compiled with checks."""
    return any(isinstance(v, FunctionType) and not is_ours(v) for _, v in reachable(function))


def locate(error: Exception) -> str:
    """An error, with the line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"


def innermost_cause(error: Exception) -> str:
    """A compiler's complaint. Numba wraps it once per call level, and the innermost comes first."""
    lines = (line.strip() for line in str(error).splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), repr(error))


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
        named, enclosed = references(original)
        scope = {name: resolve(value, original) for name, value in named.items()}
        scope |= {"__name__": original.__module__, "__builtins__": builtins}
        cells = tuple(CellType(resolve(value, original)) for value in enclosed)
        return FunctionType(original.__code__, scope, None, original.__defaults__, cells)

    return copy(function)


class _Opaque(Exception):
    """A value may mean more to the compiler than we can see in it."""


def fingerprint(function: Function) -> str | None:
    """A digest of the code and constants of a function and of everything that it calls.

    None if the tree names a value of a kind unknown here. Such a tree must never be cached.
    """
    digests: dict[int, str] = {}

    def describe(value: Any, user: Function) -> Any:
        if isinstance(value, FunctionType):
            if id(value) not in digests:
                digests[id(value)] = f"function {len(digests)}"  # It may call itself.
                named, enclosed = references(value)
                parts = [value.__code__, value.__defaults__, *named.values(), *enclosed]
                text = repr([is_ours(value), *(describe(part, value) for part in parts)])
                digests[id(value)] = hashlib.sha256(text.encode()).hexdigest()[:24]
            return digests[id(value)]
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, describe(value.co_consts, user)
        if isinstance(value, ModuleType):
            return value.__name__, describe(tuple((_members(value, user) or {}).values()), user)
        if isinstance(value, np.dtype):
            return str(value)
        if isinstance(value, np.ndarray | np.void):
            return str(value.dtype), value.shape, value.tobytes()
        if isinstance(value, tuple):
            return getattr(value, "_fields", None), [describe(item, user) for item in value]
        if isinstance(value, enum.EnumType):
            members: Mapping[str, Any] = value.__members__
            return [(name, describe(member.value, user)) for name, member in members.items()]
        if isinstance(value, enum.Enum):
            return value.name, describe(type(value), user)
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, type | BuiltinFunctionType | np.ufunc):
            home = (getattr(value, "__module__", None) or "numpy").partition(".")[0]
            if home in ("builtins", *_BUILT_IN):
                return home, value.__name__
        if isinstance(value, type) and hasattr(value, "_fields"):
            return value._fields, describe(value.__new__.__defaults__, user)
        if hasattr(value, "py_func"):
            return repr(value.targetoptions), repr(value.locals), describe(value.py_func, user)
        raise _Opaque

    try:
        return str(describe(function, function))
    except _Opaque:
        return None
