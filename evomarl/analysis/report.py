"""One self-contained HTML page over many runs, with its figures and tables beside it."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from evomarl.analysis import figures, groups, standings, style, tables, verdicts
from evomarl.analysis.figures import Painter, Scale
from evomarl.analysis.groups import Run
from evomarl.analysis.standings import MOST_SHOWN, Contest, Group, Overall
from evomarl.analysis.statistics import estimate, on_grid
from evomarl.analysis.tables import Best, Table
from evomarl.analysis.teams import Stage
from evomarl.errors import SettingError
from evomarl.kernels.machine import torch_threads
from evomarl.names import Factory
from evomarl.runs import folder as files
from evomarl.runs import sweeps, wording
from evomarl.runs.configs import GROUPS
from evomarl.runs.folder import RunFolder, write_together, writing

MARK, PAGE = "evomarl report", "index.html"
#: The names of the files that a report may have, besides its page and summary.csv.
PARTS = re.compile(
    r"((curves|heat)-\d+|games|overall|profiles|efficiency)\.(png|pdf|svg)"
    r"|(details|returns|overall)\.(md|tex)"
)


class Report(NamedTuple):
    page: Path
    #: Each with what it is about.
    verdicts: list[tuple[str, str]]
    notes: list[str]
    tables: dict[str, Table]
    runs: list[Run]

    @property
    def verdict(self) -> str:
        return "\n".join(f"{about}: {verdict}" for about, verdict in self.verdicts)

    @property
    def unreadable(self) -> list[str]:
        results = (run.result for run in self.runs)
        return [result["stop_reason"] for result in results if result["status"] == "unreadable"]


def _heat_map(game: Contest, asked: Sequence[str] | None) -> Figure | None:
    # A setting that some of the runs lack would average unlike algorithms in one cell.
    common = [n for n in game.names if all(run.settings.get(n) is not None for run in game.runs)]
    swept = asked or [n for n in common if n.startswith(GROUPS) and not n.endswith(".name")][:2]
    mapped = [run for run in game.runs if all(name in run.settings for name in swept)]
    shown = len(swept) == 2 and mapped and figures.drawn(game)
    return figures.heat_map(mapped, *swept) if shown else None


def _figures(
    games: Sequence[Contest], overall: Overall | None, heat: Sequence[str] | None, scale: Scale
) -> dict[str, Figure]:
    names = [group.name for game in games for group in game.groups[:MOST_SHOWN]]
    names += [each.name for each in overall.shown] if overall else []
    painter, found = Painter(style.colours(names), scale), {}
    if len(curved := [game for game in games if figures.drawn(game)]) > 1:
        found["games"] = painter.games(curved)
    if overall:
        found["overall"] = painter.overall(overall)
        found["profiles"] = painter.profiles(overall)
        found["efficiency"] = painter.efficiency(overall)
    for index, game in enumerate(games, 1):
        if figures.drawn(game):
            found[f"curves-{index}"] = painter.curves(game)
        if heat_map := _heat_map(game, heat):
            found[f"heat-{index}"] = heat_map
    return found


def _row(game: Contest, group: Group, target: float | None, stage: Stage) -> dict[str, Any]:
    first = group.runs[0]
    at = np.array(first.aims.at)
    returns = [on_grid(curve["episodes"], curve["return"], at) for curve in group.curves]
    earlier = dict(zip(first.aims.at, map(estimate, zip(*returns, strict=True)), strict=False))
    return {
        "group": group,
        "summary": tables.summary(game, group, target),
        "policy": first.settings.get("policy.name"),
        "weights": first.result.get("weights"),
        "earlier": earlier,
        "real": stage.in_real_package(group),
    }


def _section(game: Contest, target: float | None, stage: Stage, games: int) -> dict[str, Any]:
    target = game.target if target is None else target
    means = {name: score.mean for name, score in game.baselines.items()}
    return {
        "game": game,
        "target": target,
        "baselines": wording.describe_baselines(means),
        "drawn": len(figures.drawn(game)),
        "rows": [_row(game, group, target, stage) for group in game.groups],
        "replay": stage.replay(game),
        "contributions": stage.contributions(game, games),
    }


def _page(**content: Any) -> bytes:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda image: base64.b64encode(image).decode()
    templates.filters |= {"number": tables.number, "with_interval": tables.with_interval}
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    return templates.get_template("report.html").render(content).encode()


def require_room(out: Path) -> list[Path]:
    """Refuse a folder in which a report would overwrite others' files. Gives an earlier one's."""
    earlier = [path for path in out.glob("*") if PARTS.fullmatch(path.name)]
    # The page vouches for the files that have no room for a mark, or were written without one.
    vouched = (".csv", ".png") if (out / PAGE).exists() else ()
    for path in (out / PAGE, out / "summary.csv", *earlier):
        if path.suffix not in vouched:
            files.require_replaceable(path, MARK)
    return earlier


def _write(out: Path, contents: Mapping[str, bytes]) -> None:
    earlier = require_room(out)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        write_together({out / name: content for name, content in contents.items()})
        for path in earlier:  # A figure of other runs would mislead.
            if path.name not in contents and MARK.encode() in path.read_bytes():
                path.unlink()


def write_report(
    paths: Sequence[Path],
    out: Path,
    target: float | None = None,
    heat: Sequence[str] | None = None,
    scale: Scale = "log",
    trust: bool = False,
    factories: Mapping[str, Factory] | None = None,
) -> Report:
    require_room(out)
    runs = groups.read_runs(paths)
    configured = [run for run in runs if run.settings]
    for name in heat or ():
        if not any(name in run.settings for run in configured):
            raise SettingError(f"heat: no run has the setting {name}")
    groups.settle_conditions(configured)
    counted, repeats = groups.without_repeats(configured)
    games, stage = standings.contests(counted), Stage(trust, factories or {})
    overall = Overall.of(games)
    notes = [note for path in paths for note in sweeps.read_notes(RunFolder(path))]
    if missing := len(runs) - len(configured):
        notes.append(f"{missing} of {len(runs)} runs never started, or cannot be read.")
    report = Report(
        out / PAGE, verdicts.of_all(games, overall), notes, tables.of(games, overall), runs
    )

    drawn = _figures(games, overall, heat, scale)
    with style.saving(drawn.values(), MARK) as saved, torch_threads(1):
        sections = [_section(game, target, stage, len(games)) for game in games]
        images = dict(zip(drawn, saved, strict=True))
    contents = {f"{name}.{kind}": data for name in images for kind, data in images[name].items()}
    for name, table in report.tables.items():
        contents[f"{name}.md"] = tables.markdown(table, MARK).encode()
        contents[f"{name}.tex"] = tables.latex(table, MARK).encode()
    rows = [row["summary"] for section in sections for row in section["rows"]]
    contents["summary.csv"] = tables.spreadsheet(rows)
    contents[PAGE] = _page(
        report=report,
        sections=sections,
        images=images,
        count=len(runs) - len(repeats),
        unfinished=[run for run in runs if not run.finished],
        repeats=repeats,
    )
    _write(out, contents)
    return report
