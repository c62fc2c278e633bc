"""Runs and their curves as pandas DataFrames."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from evomarl.analysis import groups, standings
from evomarl.analysis.groups import Run
from evomarl.errors import StoredFileError
from evomarl.runs.budget import LIMITS
from evomarl.runs.wording import BASELINE_NAMES


def _named(runs: Sequence[Run]) -> list[tuple[Run, dict[str, Any]]]:
    """Each run that began, with the columns that say which it is."""
    for run in runs:
        if run.result["status"] == "unreadable":
            raise StoredFileError(run.result["stop_reason"])
    began = [run for run in runs if run.settings]
    groups.settle_conditions(began)
    return [
        (
            run,
            {
                "algo": run.settings.get("algo.name"),
                "env": run.settings.get("env.id", run.settings.get("env.name")),
                "seed": run.settings.get("seed"),
                "game": game.title,
                "group": groups.title(run, game.names, "algo"),
                "run_dir": str(run.folder.path),
            },
        )
        for game in standings.contests(began)
        for run in game.runs
    ]


def of_runs(runs: Sequence[Run]) -> pd.DataFrame:
    rows = []
    for run, row in _named(runs):
        result = run.result
        row |= {"return": run.value, "status": result["status"]}
        row |= {name: result.get(name, math.nan) for name in ("return_stderr", *LIMITS, "weights")}
        row |= {name: result.get("baselines", {}).get(name, math.nan) for name in BASELINE_NAMES}
        row |= {f"game/{name}": value for name, value in result.get("figures", {}).items()}
        rows.append(row | {name: value for name, value in run.settings.items() if name not in row})
    return pd.DataFrame(rows)


def of_curves(runs: Sequence[Run]) -> pd.DataFrame:
    curves = [pd.DataFrame(names | run.curve) for run, names in _named(runs) if run.curve]
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()
