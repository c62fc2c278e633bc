"""A study: a comparison whose games have settings of their own, written down in a YAML file."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from evomarl.errors import SettingError
from evomarl.runs.configs import CONF_DIR, one_line_errors, presets, setting_of
from evomarl.runs.sweeps import Aims
from evomarl.settings import Settings, checking
from evomarl.studies.entries import Line


class Grid(Aims):
    #: Overrides, as they would be typed after `-m`.
    sweep: str
    #: The sweep is run once with each of these on top.
    variants: tuple[str, ...] = ("",)


class Study(Settings):
    #: Comes before every sweep.
    common: str = ""
    grids: dict[str, Grid]


def _read(name: str) -> Study:
    built_in = name in presets("experiment")
    path = CONF_DIR / "experiment" / f"{name}.yaml" if built_in else Path(name)
    if not path.is_file():
        known = ", ".join(presets("experiment"))
        raise SettingError(f"study={name}: should be a YAML file, or one of {known}")
    with one_line_errors(), checking(path.name):
        return Study.model_validate(yaml.safe_load(path.read_bytes()))


def lines_in(name: str, typed: Sequence[Line]) -> list[Line]:
    """The study's lines, with the user's own settings on top."""
    study, lines = _read(name), []
    if any(setting_of(word) in ("env", "env.id") for line in typed for word in line.words):
        raise SettingError("env would have no effect: a study names its own games")
    for grid in study.grids.values():
        aims = Aims(**grid.model_dump(include=set(Aims.model_fields)))
        sweep = Line(study.common.split(), aims=aims).then(Line(grid.sweep.split()))
        variants = [sweep.then(Line(variant.split())) for variant in grid.variants]
        lines += [variant.then(own) for variant in variants for own in typed]
    return lines
