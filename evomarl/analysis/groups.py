"""Read runs, and group them by the settings in which they differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from evomarl.errors import StoredFileError
from evomarl.runs import folder as files
from evomarl.runs import sweeps
from evomarl.runs.budget import LIMITS, meets
from evomarl.runs.configs import GROUPS, flatten
from evomarl.runs.folder import RunFolder
from evomarl.runs.sweeps import Aims

#: Settings that do not make a run another experiment, or that count through what they led to.
INCIDENTAL = ("seed", "ray", "checkpoint_seconds", "trust", "default_budget", "env.only_a_cap")
#: Settings that change only how fast a run goes, and so matter only if it has a time limit.
PACE = ("device", "threads", "workers", "engine")
#: A run that lacks these is not taken to differ in them.
SHOWN_BY_RESULT = ("env.random_play", "evomarl", "schedule")


@dataclass
class Run:
    folder: RunFolder
    settings: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    curve: dict[str, np.ndarray] = field(default_factory=dict)
    aims: Aims = field(default_factory=Aims)

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        """A run that cannot be read is kept, with the reason as its status."""
        run = cls(folder)
        try:
            status, reason = folder.status()
            run.result = {"status": status, "stop_reason": reason}
            if folder.has(files.RESULT):
                run.result |= folder.read_json(files.RESULT)
            if folder.has(files.CONFIG):
                run.settings = _with_real_budget(flatten(folder.read_config()))
            rows = folder.read_progress() if folder.has(files.PROGRESS) else []
            if rows and not run.result.get("discredited"):
                run.curve = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        except StoredFileError as error:
            run.result = {"status": "unreadable", "stop_reason": str(error)}
        return run

    @property
    def finished(self) -> bool:
        return self.result.get("status") == "finished"

    @property
    def value(self) -> float:
        """The final return, or the last logged one of a run that never got so far."""
        if (final := self.result.get("return")) is not None:
            return float(final)
        return float(self.curve["return"][-1]) if self.curve else math.nan

    def cost_of(self, target: float, axis: str) -> float:
        """What was spent until the team met the target for good. Infinity if it ends below it."""
        if not meets(self.value, target):
            return math.inf
        returns = self.curve.get("return", ())
        below = [index for index, value in enumerate(returns) if not meets(value, target)]
        first = below[-1] + 1 if below else 0
        # On a random game, a run that stops at its target has confirmed it only then.
        confirmed = "return_stderr" in self.result and self.settings.get("budget.target") == target
        if confirmed or first == len(returns):
            return float(self.result.get(axis, math.inf))
        return float(self.curve[axis][first])


def read_runs(paths: Sequence[Path]) -> list[Run]:
    """Every run under these folders. A plan also names the jobs that never started."""
    aims: dict[Path, Aims] = {}
    for path in paths:
        for job in sweeps.read_plan(RunFolder(path)).values():
            aims[job.folder.path.resolve()] = job.aims
    return [replace(Run.read(RunFolder(path)), aims=own) for path, own in aims.items()]


def _with_real_budget(settings: dict[str, Any]) -> dict[str, Any]:
    """The preset's budget stands in where the user gave none."""
    unset = [name for name in (*LIMITS, "target") if settings.get(f"budget.{name}") is None]
    if not set(LIMITS) <= set(unset):  # One limit of the user's sets all the preset's aside.
        unset = [name for name in unset if name not in LIMITS]
    return settings | {f"budget.{name}": settings.get(f"default_budget.{name}") for name in unset}


def _conditions(run: Run) -> dict[str, Any]:
    result = run.result
    found = {"schedule": result.get("schedule"), "evomarl": result["versions"].get("evomarl")}
    # A compiled game's baseline episodes are always the same, so they show an edited rule.
    if result["engine"] != "hosted" and "random" in result.get("baselines", {}):
        found["env.random_play"] = float(f"{result['baselines']['random']:.4g}")
    return found | {name: result.get(name, run.settings.get(name)) for name in PACE}


def settle_conditions(runs: Sequence[Run]) -> None:
    """Add to each run's settings whatever else its result shows to have shaped it.

    A run without a result takes these from another of the same settings.
    """
    timed = any(str(run.result["stop_reason"]).endswith(" seconds") for run in runs)
    ended = [run for run in runs if "versions" in run.result]
    typical = {_identity(run, with_seed=False): _conditions(run) for run in ended}
    for run in runs:
        if "versions" in run.result:
            run.settings |= _conditions(run)
        else:
            run.settings |= typical.get(_identity(run, with_seed=False), {})
        if not timed:
            run.settings = {name: value for name, value in run.settings.items() if name not in PACE}


def _is_incidental(name: str) -> bool:
    return name in INCIDENTAL or name.partition(".")[0] in INCIDENTAL


def _identity(run: Run, with_seed: bool) -> str:
    names = (name for name in run.settings if not _is_incidental(name))
    seed = run.settings.get("seed") if with_seed else None
    return repr((seed, sorted((name, _plain(run.settings[name])) for name in names)))


def _plain(value: Any) -> str:
    """The same text for 1000 and 1e3."""
    if value is None:
        return "null"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def without_repeats(runs: Sequence[Run]) -> tuple[list[Run], list[tuple[Run, Run]]]:
    """One run for each experiment and seed, and each other one with the run that it repeats."""
    kept: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: not run.finished):
        kept.setdefault(_identity(run, with_seed=True), run)
    pairs = [(run, kept[_identity(run, with_seed=True)]) for run in runs]
    return [a for a, b in pairs if a is b], [(a, b) for a, b in pairs if a is not b]


def differing(runs: Sequence[Run], prefix: str = "") -> list[str]:
    """The settings that tell these runs apart. A preset's name stands for what it sets."""
    names = dict.fromkeys(n for run in runs for n in run.settings if n.startswith(prefix))
    chosen = []
    for name in names:
        group = name.partition(".")[0]
        if _is_incidental(name):
            continue
        by_preset = group in GROUPS and name != f"{group}.name"
        seen: dict[Any, set[str]] = {}
        for run in runs:
            if name in run.settings or name not in SHOWN_BY_RESULT:
                preset = run.settings.get(f"{group}.name") if by_preset else None
                seen.setdefault(preset, set()).add(_plain(run.settings.get(name)))
        if any(len(values) > 1 for values in seen.values()):
            chosen.append(name)
    chosen.sort(key=lambda name: (name != "algo.name", not name.endswith(".name")))
    return [name for name in chosen if not _follows(runs, name, chosen)]


def _follows(runs: Sequence[Run], name: str, chosen: Sequence[str]) -> bool:
    """An algorithm brings its policy, and a game's settings what random play earns in it."""
    if name == "env.random_play":
        leaders = [other for other in chosen if other != name]
    elif name.startswith("policy."):
        leaders = ["algo.name"]
    else:
        return False
    return len(group_by(runs, leaders)) == len(group_by(runs, [*leaders, name]))


def _shown(run: Run, names: Sequence[str]) -> dict[str, str]:
    """A null is shown where it is a choice, and not where it only means that there is no limit."""
    shown = {}
    for name in names:
        value = run.settings.get(name)
        if value is not None or (name in run.settings and name.partition(".")[0] in GROUPS):
            shown[name] = _plain(value)
    return shown


def label(run: Run, names: Sequence[str]) -> str:
    """The settings as they would be typed."""
    pairs = _shown(run, names).items()
    return ", ".join(f"{name.removesuffix('.name')}={value}" for name, value in pairs)


def title(run: Run, names: Sequence[str], group: str) -> str:
    """A game or an algorithm as a reader would call it, as in `de, F=0.5`."""
    own = [f"{group}.{name}" for name in ("name", "id", "task")]
    head, rest = _shown(run, own), _shown(run, [name for name in names if name not in own])
    if own[1] in head:
        head.pop(own[0], None)
    tail = (
        f"{name.removeprefix(f'{group}.').removesuffix('.name')}={value}"
        for name, value in rest.items()
    )
    return ", ".join([" ".join(head.values()), *tail])


def group_by(runs: Sequence[Run], names: Sequence[str]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(label(run, names), []).append(run)
    return groups
