"""Keep a folder from someone else from running code."""

import hashlib
import importlib.util
import json
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from evomarl.errors import StoredFileError
from evomarl.names import is_nameless, package_of, passed
from evomarl.runs.configs import built_in_targets

#: These look a plain id up in a registry, and import nothing of its choosing.
REGISTRIES = ("gymnasium", "ma_gym", "vmas")


def _imports(name: object, group: str) -> bool:
    return not (is_nameless(name) or passed(group)) or str(name).startswith("evomarl.")


def _chooses_code(env: Mapping[str, Any]) -> bool:
    """An outside environment's id can name a module, and its arguments a file to load."""
    if "id" not in env:
        return False
    harmless = env.get("library") in REGISTRIES and ":" not in str(env["id"])
    return bool(env.get("kwargs")) or (not harmless and _imports(env["id"], "env"))


def _note_of(env: Mapping[str, Any]) -> Path:
    """The file that exists if this user has run this environment, from this same place on disk."""
    import platformdirs  # A host that plays only compiled games may lack it.

    package, spec = package_of(str(env["id"])), None
    if package:
        with suppress(ValueError):  # A running script has no spec.
            spec = importlib.util.find_spec(package) or PathFinder.find_spec(package, [""])
    place = spec and (spec.origin or sorted(set(spec.submodule_search_locations or ())))
    facts = [place, *(env.get(name) for name in ("library", "id", "kwargs"))]
    digest = hashlib.sha256(json.dumps(facts, default=repr).encode()).hexdigest()
    return platformdirs.user_state_path("evomarl") / "environments" / digest


def remember(env: Mapping[str, Any]) -> None:
    """Note that the user chose this environment, so that their runs of it open without `trust`."""
    if "id" in env:
        with suppress(OSError):  # Without a home to write in, `trust` is still asked for.
            (note := _note_of(env)).parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _foreign(group: str, node: Mapping[str, Any]) -> object:
    """What a group would run that is neither evomarl's own nor the user's choice, if anything."""
    if descriptor := node.get("descriptor"):
        return descriptor
    target = node.get("_target_")
    if target is not None and target not in built_in_targets():
        return target if _imports(target, group) else None
    return node["id"] if _chooses_code(node) and not _note_of(node).exists() else None


def require_trust(config: Mapping[str, Any], source: Path, trust: bool) -> None:
    """Refuse a stored config that would import anything that the user has not chosen."""
    if trust:
        return
    for group, node in config.items():
        if isinstance(node, Mapping) and (name := _foreign(group, node)) is not None:
            raise StoredFileError(
                f"{source} would run {name} for its {group}; pass trust=true if you trust "
                "its source"
            )
    if (config.get("ray") or {}).get("address"):
        raise StoredFileError(f"{source} would join a Ray cluster; pass trust=true if you trust it")
