"""One self-contained HTML page over many runs, with its figures and a CSV beside it."""

import base64
import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from evomarl.analysis import figures
from evomarl.analysis.evaluation import idle_returns
from evomarl.analysis.groups import Run, differing, group_by, settle_conditions, without_repeats
from evomarl.analysis.saved_run import open_run
from evomarl.analysis.statistics import estimate
from evomarl.errors import EvomarlError, SettingError
from evomarl.runs import folder as files
from evomarl.runs import sweeps, wording
from evomarl.runs.budget import meets
from evomarl.runs.configs import GROUPS
from evomarl.runs.folder import RunFolder, write_together, writing
from evomarl.runs.scoring import Score

MARK = "evomarl report"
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


def _baselines(runs: Sequence[Run]) -> dict[str, Score]:
    """The closest measure of each, among runs of one game."""
    found: dict[str, Score] = {}
    for run in sorted(runs, key=lambda run: run.result.get("episodes", 0)):
        for name, mean in run.result.get("baselines", {}).items():
            found[name] = Score(mean, run.result["baselines_stderr"][name], 0)
    return found


def _verdict(runs: Sequence[Run], value: float, baselines: Mapping[str, Score]) -> str:
    """Says so if a group's typical team is no better than a baseline."""
    if runs and all(run.result.get("zero_sum") for run in runs):
        return "the team's reward is always zero"
    stderr = math.hypot(*(run.result.get("return_stderr", 0) for run in runs)) / max(len(runs), 1)
    unbeaten = [
        name for name, score in baselines.items() if not Score(value, stderr, 0).beats(score)
    ]
    return wording.no_better_than(unbeaten) if unbeaten and runs else ""


def _summarise(
    runs: Sequence[Run], target: float | None, baselines: Mapping[str, Score]
) -> dict[str, Any]:
    scored = [run for run in runs if math.isfinite(run.value)]
    value, low, high = estimate([run.value for run in scored])
    row: dict[str, Any] = {"runs": len(runs), "unfinished": sum(not run.finished for run in runs)}
    row |= {"return": value, "low": low, "high": high}
    row |= {n: baselines[n].mean if n in baselines else math.nan for n in wording.BASELINE_NAMES}
    row["verdict"] = _verdict(scored, value, baselines)
    each = [run.result["figures"] for run in scored if run.result.get("figures")]
    means = {n: float(np.mean([f[n] for f in each if n in f])) for own in each for n in own}
    row["figures"] = wording.describe_figures(means)
    if target is None:
        return row | dict.fromkeys(
            ("target", "successes", "episodes_to_target", "seconds_to_target"), math.nan
        )
    return row | {
        "target": target,
        "successes": sum(meets(run.value, target) for run in scored),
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
    baselines = _baselines(runs)
    rows = [
        {"group": name or "the others", **_summarise(group, target, baselines)}
        for name, group in groups.items()
    ]
    order = np.argsort([-row["return"] for row in rows], kind="stable")
    rows, members = [rows[i] for i in order], [list(groups.values())[i] for i in order]
    best = list(zip(rows, members, strict=True))
    drawn = {
        row["group"]: group for row, group in best[:MOST_CURVES] if any(run.curve for run in group)
    }

    means = {name: score.mean for name, score in baselines.items()}
    lines = milestones | {wording.BASELINE_NAMES[name]: mean for name, mean in means.items()}
    images = {"curves": figures.curves(drawn, lines)} if drawn else {}
    # A setting that some of the runs lack would average unlike algorithms in one cell.
    common = [n for n in names if all(run.settings.get(n) is not None for run in runs)]
    swept = heat or [n for n in common if n.startswith(GROUPS) and not n.endswith(".name")][:2]
    mapped = [run for run in runs if all(name in run.settings for name in swept)]
    if len(swept) == 2 and drawn and mapped:
        images["heat"] = figures.heat_map(mapped, *swept)
    shares = {row["group"]: _contributions(group, trust) for row, group in best[:MOST_REPLAYED]}
    return {
        **{"title": title, "rows": rows, "target": target, "images": images, "drawn": len(drawn)},
        "baselines": wording.describe_baselines(means),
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
) -> tuple[Path, list[str]]:
    """Returns the page's path, and what is wrong with each run that could not be read."""
    runs = _read(paths)
    configured = [run for run in runs if run.settings]
    for name in heat or ():
        if not any(name in run.settings for run in configured):
            raise SettingError(f"heat: no run has the setting {name}")
    settle_conditions(configured)
    counted, repeats = without_repeats(configured)
    # Returns are comparable only within one game.
    env_names = ["env.name", "env.id", *(n for n in differing(counted) if n.startswith("env."))]
    games = group_by(counted, list(dict.fromkeys(env_names)))
    sections = [_section(title, own, target, heat, trust) for title, own in games.items()]

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda image: base64.b64encode(image).decode()
    templates.filters["number"] = lambda value, form=None: (
        "\N{EN DASH}"
        if not math.isfinite(value)
        else format(value, form)
        if form
        else wording.figure(value)
    )
    page = templates.get_template("report.html").render(
        sections=sections,
        count=len(runs) - len(repeats),
        unfinished=[run for run in runs if not run.finished],
        repeats=repeats,
    )
    contents = {out / "index.html": page.encode(), out / "summary.csv": _table(sections)}
    for index, section in enumerate(sections, 1):
        contents |= {out / f"{name}-{index}.png": png for name, png in section["images"].items()}
    # The page vouches for the files beside it.
    for path in [out / "index.html"] if (out / "index.html").exists() else contents:
        files.require_replaceable(path, MARK)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    write_together(contents)
    unreadable = [run.result["stop_reason"] for run in runs if run.result["status"] == "unreadable"]
    return out / "index.html", unreadable
