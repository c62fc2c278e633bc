"""One self-contained HTML page over many runs, with its figures and a CSV beside it."""

import base64
import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from evomarl import sweeps
from evomarl.analysis import figures
from evomarl.analysis.evaluation import idle_returns
from evomarl.analysis.groups import Run, differing, group_by
from evomarl.analysis.saved_run import open_run
from evomarl.analysis.statistics import estimate
from evomarl.errors import EvomarlError, SettingError
from evomarl.runs import folder as files
from evomarl.runs.budget import Budget
from evomarl.runs.folder import RunFolder, write_whole, writing

MOST_CURVES = 10
#: Contributions are played afresh, for this many groups of a game and runs of a group.
MOST_REPLAYED, CONTRIBUTION_EPISODES = 10, 100


def _read(paths: Sequence[Path]) -> list[Run]:
    folders: dict[Path, None] = {}
    for path in paths:
        sweep = RunFolder(path)
        if sweep.has(files.SWEEP):  # Its plan also names the jobs that never started.
            folders |= {(path / name).resolve(): None for name in sweeps.read_plan(sweep)}
        else:
            folders |= {run.path: None for run in files.find_runs([path])}
    return [Run.read(RunFolder(path)) for path in folders]


def _summarise(runs: Sequence[Run], target: float | None) -> dict[str, Any]:
    scored = [run for run in runs if math.isfinite(run.value)]
    value, low, high = estimate([run.value for run in scored])
    row = {"runs": len(runs), "unfinished": sum(not run.finished for run in runs)}
    row |= {"return": value, "low": low, "high": high}  # type: ignore[dict-item]
    if target is None:
        return row | dict.fromkeys(
            ("target", "successes", "episodes_to_target", "seconds_to_target"), math.nan
        )
    return row | {
        "target": target,
        "successes": sum(Budget(target=target).meets_target(run.value) for run in scored),
        # Runs that never got there count as infinitely slow, so a median needs half to succeed.
        **{
            f"{a}_to_target": float(np.median([r.cost_of(target, a) for r in runs]))
            for a in ("episodes", "seconds")
        },
    }


def _contributions(runs: Sequence[Run], trust: bool) -> dict[str, Any]:
    """The mean return of some saved teams, and the same with each agent idle."""
    played = [run for run in runs if run.result.get("return") is not None][:MOST_REPLAYED]
    try:
        saved = [open_run(run.folder, trust) for run in played]
        if not saved or len(saved[0].team.agents) == 1:
            return {}
        idle = [idle_returns(s.environment, s.team, CONTRIBUTION_EPISODES, 0) for s in saved]
    except EvomarlError as error:
        return {"note": str(error)}
    whole = float(np.mean([run.value for run in played]))
    return (
        {"teams": len(played), "whole": whole, "idle": np.mean(idle, axis=0).tolist()}
        if idle[0]
        else {}
    )


def _section(
    title: str, runs: list[Run], target: float | None, heat: Sequence[str] | None, trust: bool
) -> dict[str, Any]:
    names = differing(runs)
    groups = group_by(runs, names or ["algo.name"])
    milestones: dict[str, float] = next(
        (run.result["milestones"] for run in runs if "milestones" in run.result), {}
    )
    targets = {run.settings.get("budget.target") for run in runs} - {None}
    if target is None:
        target = targets.pop() if len(targets) == 1 else milestones.get("optimum")
    rows = [
        {"group": name or "defaults", **_summarise(group, target)} for name, group in groups.items()
    ]
    order = np.argsort([-row["return"] for row in rows], kind="stable")
    rows, members = [rows[i] for i in order], [list(groups.values())[i] for i in order]
    best = list(zip(rows, members, strict=True))
    drawn = {
        row["group"]: group for row, group in best[:MOST_CURVES] if any(run.curve for run in group)
    }

    images = {"curves": figures.curves(drawn, milestones)} if drawn else {}
    # A setting that some of the runs lack would average unlike algorithms in one cell.
    common = [n for n in names if all(run.settings.get(n) is not None for run in runs)]
    swept = (
        heat or [n for n in common if not n.startswith("budget.") and not n.endswith(".name")][:2]
    )
    if len(swept) == 2 and drawn and all(name in runs[0].settings for name in swept):
        images["heat"] = figures.heat_map(runs, *swept)
    shares = {row["group"]: _contributions(group, trust) for row, group in best[:MOST_REPLAYED]}
    return {
        **{"title": title, "rows": rows, "target": target, "images": images, "drawn": len(drawn)},
        "contributions": {name: share for name, share in shares.items() if share},
    }


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if isinstance(value, float) and not math.isfinite(value) else value


def _table(sections: Sequence[dict[str, Any]]) -> bytes:
    rows = [{"game": section["title"], **row} for section in sections for row in section["rows"]]
    text = io.StringIO()
    csv.writer(text).writerows(
        [list(rows[0]), *([_cell(v) for v in row.values()] for row in rows)] if rows else []
    )
    return text.getvalue().encode("utf-8-sig")


def write_report(
    paths: Sequence[Path], out: Path, target: float | None, heat: Sequence[str] | None, trust: bool
) -> Path:
    runs = _read(paths)
    configured = [run for run in runs if run.settings]
    for name in heat or ():
        if not any(name in run.settings for run in configured):
            raise SettingError(f"heat: no run has the setting {name}")
    # Returns are comparable only within one game.
    env_names = ["env.name", "env.id", *(n for n in differing(configured) if n.startswith("env."))]
    games = group_by(configured, list(dict.fromkeys(env_names)))
    sections = [_section(title, own, target, heat, trust) for title, own in games.items()]

    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    for index, section in enumerate(sections, 1):
        for name, image in section["images"].items():
            write_whole(out / f"{name}-{index}.png", image)
    write_whole(out / "summary.csv", _table(sections))
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda image: base64.b64encode(image).decode()
    templates.filters["number"] = lambda value, form: (
        format(value, form) if math.isfinite(value) else "\N{EN DASH}"
    )
    page = templates.get_template("report.html").render(
        sections=sections, runs=runs, unfinished=[run for run in runs if not run.finished]
    )
    write_whole(out / "index.html", page.encode())
    return out / "index.html"
