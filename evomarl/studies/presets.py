"""Write an algorithm with some settings of its own as a preset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from evomarl.runs.configs import GROUPS, setting_of
from evomarl.runs.folder import require_replaceable, write_together, writing
from evomarl.studies.entries import Entry

MARK = "evomarl preset"
#: What belongs to an algorithm, and not to a game, a budget or a machine.
PARTS = ("algo", "policy", "encoder", "noise", "assist", "acting", "leniency")


def _choices(words: Sequence[str]) -> list[Any]:
    chosen = {setting_of(word): word.partition("=")[2] for word in words}
    others = [g for g in GROUPS if g in chosen and g in PARTS and g != "algo"]
    return [chosen["algo"], *({f"override /{g}": chosen[g]} for g in others), "_self_"]


def write_preset(entry: Entry, folder: Path, note: str) -> Path:
    """For `--config-dir folder`."""
    path, config = folder / "algo" / f"{entry.algorithm}.yaml", OmegaConf.create(entry.config)
    preset = OmegaConf.create({"defaults": _choices(entry.words)})
    for name in map(setting_of, entry.words):
        if name.partition(".")[0] in PARTS and name not in GROUPS:
            OmegaConf.update(preset, name, OmegaConf.select(config, name))
    comment = " ".join(f"An {MARK}. {note}".split())
    require_replaceable(path, MARK)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_together(
        {path: f"# @package _global_\n# {comment}\n{OmegaConf.to_yaml(preset)}".encode()}
    )
    return path
