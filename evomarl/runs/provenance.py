"""A digest of what a config only names: the game's rules, the user's code, and a starting team."""

import functools
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from evomarl.envs import Environment
from evomarl.kernels.linking import references
from evomarl.names import is_nameless, name_of, resolve
from evomarl.runs.configs import Config
from evomarl.runs.folder import POLICY
from evomarl.runs.glimpse import glimpse
from evomarl.runs.results import versions
from evomarl.settings import split_target

_LIBRARIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
_PLAIN = (int, float, complex, str, bytes, range, type(None), np.generic)


def digest(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]


class _Reader:
    """Follows some objects to all the code that they name.

    A module counts by its file. What a script or a notebook defines counts by its compiled code, so
    that the lines around it may change.
    """

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}

    def facts(self, *values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, _PLAIN):
                yield repr(value)
            elif id(value) not in self._seen:
                self._seen[id(value)] = value  # Holding it keeps its id from being used again.
                yield from self._parts(value)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, ModuleType):
            yield from self._module(value)
        elif isinstance(value, type | FunctionType):
            yield from self._definition(value)
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names
            yield from self.facts(*value.co_consts)
        elif isinstance(value, np.ndarray | torch.Tensor):
            yield value.tolist()
        elif isinstance(value, Mapping):
            yield from self.facts(*value.keys(), *value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            yield from self.facts(
                *value if isinstance(value, list | tuple) else sorted(value, key=repr)
            )
        elif isinstance(value, functools.partial):
            yield from self.facts(value.func, *value.args, value.keywords)
        else:  # A method, a property, a decorated function, or an object of the user's own.
            inner = (getattr(value, name, None) for name in ("__func__", "fget", "__wrapped__"))
            yield from self.facts(type(value), *(part for part in inner if callable(part)))
            if not _is_installed(sys.modules.get(type(value).__module__)):
                yield from self.facts(getattr(value, "__dict__", None))

    def _module(self, module: ModuleType) -> Iterator[Any]:
        package, file = module.__name__.partition(".")[0], getattr(module, "__file__", None)
        if package in ("evomarl", "__main__", *sys.stdlib_module_names):
            return
        yield str(vars(sys.modules.get(package, module)).get("__version__"))
        if file:
            yield digest(Path(file).read_bytes())
        if not _is_installed(module):
            kinds = ModuleType | type | FunctionType
            yield from self.facts(*(v for v in list(vars(module).values()) if isinstance(v, kinds)))

    def _definition(self, value: type | FunctionType) -> Iterator[Any]:
        home = sys.modules.get(value.__module__)
        if not is_nameless(name_of(value)) or (isinstance(value, type) and _is_installed(home)):
            yield from self.facts(home)
        elif isinstance(value, type):
            members = sorted(vars(value).items())
            own = (member for name, member in members if callable(member) or not _is_pythons(name))
            yield from self.facts(*value.__bases__, *own)
        else:
            named, enclosed = references(value)
            yield from self.facts(value.__code__, value.__defaults__, value.__kwdefaults__)
            yield from self.facts(*enclosed, *(() if _is_installed(home) else named.values()))


def _is_pythons(member: str) -> bool:
    return member.startswith(("__", "_abc_"))


def _is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    ours = module.__name__.partition(".")[0] == "evomarl"
    return ours or file is None or not _LIBRARIES.isdisjoint(Path(file).parents)


def of_rules(environment: Environment) -> str:
    """Its code, and what random play shows of any data that it reads, if that play repeats."""
    code = [*_Reader().facts(*environment.sources())]
    looks = {
        (f"{g.seen:.6g}", f"{g.rewards.nansum():.6g}") for g in map(glimpse, [environment] * 2)
    }
    return digest(code, environment.max_steps, looks if len(looks) == 1 else None)


def of_run(config: Config, rules: str) -> str:
    """`rules` is that of its environment."""
    own = [split_target(group, config[group])[0] for group in ("policy", "algo")]
    if descriptor := config["algo"].get("descriptor"):
        own.append(resolve(descriptor))
    facts = [rules, *_Reader().facts(*own)]
    if config["init"] is not None:
        facts.append(Path(config["init"], POLICY).read_bytes())
    return digest(*facts, versions().get("evomarl"))
