"""Keep a folder from someone else from running code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evomarl.errors import StoredFileError
from evomarl.runs.configs import built_in_targets


def require_trust(config: Mapping[str, Any], source: Path, trust: bool) -> None:
    """Refuse a stored config that would import anything but evomarl's own presets."""
    if trust:
        return
    for group, node in config.items():
        if not isinstance(node, Mapping):
            continue
        name = node.get("descriptor") or node.get("_target_")
        foreign = bool(node.get("descriptor")) or (
            name is not None and name not in built_in_targets()
        )
        # An outside environment's id and arguments can name a module, or a file to load.
        if not foreign and "library" in node:
            name = str(node.get("id"))
            foreign = node["library"] == "pettingzoo" or ":" in name or bool(node.get("kwargs"))
        if foreign:
            raise StoredFileError(
                f"{source} would run {name} for its {group}; pass trust=true if you trust "
                "its source"
            )
    if (config.get("ray") or {}).get("address"):
        raise StoredFileError(f"{source} would join a Ray cluster; pass trust=true if you trust it")
