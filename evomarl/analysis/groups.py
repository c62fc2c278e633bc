"""Read runs, and group them by the settings in which they differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evomarl.configs import GROUPS, flatten
from evomarl.errors import StoredFileError
from evomarl.runs import folder as files
from evomarl.runs.budget import Budget
from evomarl.runs.folder import RunFolder

#: Settings that do not make a run another experiment.
INCIDENTAL = ("seed", "threads", "workers", "ray", "checkpoint_seconds", "trust", "default_budget")
AXES = ("episodes", "env_steps", "seconds")


@dataclass
class Run:
    folder: RunFolder
    settings: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    curve: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        """A run that cannot be read is kept, with the reason as its status."""
        run = cls(
            folder, result={"status": "unfinished", "stop_reason": "killed, running or not started"}
        )
        try:
            if folder.has(files.RESULT):
                run.result = folder.read_json(files.RESULT)
            if folder.has(files.CONFIG):
                run.settings = flatten(folder.read_config())
            if folder.has(files.PROGRESS) and (rows := folder.read_progress()):
                run.curve = {
                    name: np.array([row[name] for row in rows]) for name in (*AXES, "return")
                }
        except (StoredFileError, KeyError) as error:
            run.result = {"status": "unreadable", "stop_reason": str(error)}
        return run

    @property
    def finished(self) -> bool:
        return self.result.get("status") == "finished"

    @property
    def value(self) -> float:
        """The final return, or the last logged one of a run that never got so far."""
        final = self.result.get("return")
        return float(
            final if final is not None else self.curve["return"][-1] if self.curve else math.nan
        )

    def cost_of(self, target: float, axis: str) -> float:
        """What was spent when the curve first met the target, or infinity."""
        met = map(Budget(target=target).meets_target, self.curve.get("return", ()))
        return next(
            (float(x) for x, ok in zip(self.curve.get(axis, ()), met, strict=True) if ok), math.inf
        )


def differing(runs: Sequence[Run]) -> list[str]:
    """The settings that tell these runs apart. A preset's name stands for what it sets."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    chosen = []
    for name in names:
        group = name.partition(".")[0]
        if group in INCIDENTAL:
            continue
        by_preset = group in GROUPS and name != f"{group}.name"
        seen: dict[Any, set[str]] = {}
        for run in runs:
            preset = run.settings.get(f"{group}.name") if by_preset else None
            seen.setdefault(preset, set()).add(repr(run.settings.get(name)))
        if any(len(values) > 1 for values in seen.values()):
            chosen.append(name)
    return sorted(chosen, key=lambda name: (name != "algo.name", not name.endswith(".name")))


def label(run: Run, names: Sequence[str]) -> str:
    given = [name for name in names if run.settings.get(name) is not None]
    return ", ".join(f"{name.removesuffix('.name')}={run.settings[name]}" for name in given)


def group_by(runs: Sequence[Run], names: Sequence[str]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(label(run, names), []).append(run)
    return groups
