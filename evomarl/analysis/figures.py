"""A report's figures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from evomarl.analysis.groups import AXES, Run
from evomarl.analysis.statistics import estimate, on_grid
from evomarl.runs import wording

AXIS_TITLES = {"episodes": "episodes", "env_steps": "environment steps", "seconds": "seconds"}
MILESTONE_STYLES = (":", "--", "-.", (0, (8, 3)), (0, (4, 1, 1, 1, 1, 1)))
# Settings are the user's text, and a dollar sign in one is not mathematics.
STYLE: Any = {"text.parse_math": False, "axes.formatter.use_mathtext": False, "font.size": 10}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


@matplotlib.rc_context(STYLE)
def curves(groups: Mapping[str, Sequence[Run]], milestones: Mapping[str, float]) -> bytes:
    """The thesis's plot: the mean over runs, within the band from the worst to the best."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for plot, axis in zip(figure.subplots(1, 3, sharey=True), AXES, strict=True):
        for name, runs in groups.items():
            logged = [run.curve for run in runs if run.curve]
            first, last = max(c[axis][0] for c in logged), max(c[axis][-1] for c in logged)
            grid = np.geomspace(max(first, 1e-6), max(last, 1e-6), 200)
            # A run that ended early keeps its last return.
            returns = np.array([on_grid(curve[axis], curve["return"], grid) for curve in logged])
            (line,) = plot.plot(grid, returns.mean(axis=0), label=f"{name} ({len(logged)} runs)")
            plot.fill_between(
                grid,
                returns.min(axis=0),
                returns.max(axis=0),
                color=line.get_color(),
                alpha=0.18,
                lw=0,
            )
        for index, (name, value) in enumerate(milestones.items()):
            plot.axhline(
                value,
                color="0.25",
                lw=0.9,
                ls=MILESTONE_STYLES[index % len(MILESTONE_STYLES)],
                label=f"{name}: {value:.4g}",
            )
        plot.set(xscale="log", xlabel=AXIS_TITLES[axis])
        plot.xaxis.set_major_formatter("{x:g}" if axis == "seconds" else EngFormatter(sep=""))
        plot.xaxis.set_minor_formatter("")
        plot.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("team return")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    return _png(figure)


def _levels(runs: Sequence[Run], name: str) -> list[str]:
    values = {str(run.settings.get(name)): run.settings.get(name) for run in runs}
    numeric = all(type(value) in (int, float) for value in values.values())
    return sorted(values, key=float if numeric else str)


@matplotlib.rc_context(STYLE)
def heat_map(runs: Sequence[Run], across: str, down: str) -> bytes:
    """The interquartile mean return for each pair of two settings, over all other settings."""
    columns, rows = _levels(runs, across), _levels(runs, down)
    cells: dict[tuple[str, str], list[float]] = {}
    for run in runs:
        if np.isfinite(run.value):
            cells.setdefault(
                (str(run.settings.get(down)), str(run.settings.get(across))), []
            ).append(run.value)
    values = np.array(
        [[estimate(cells.get((row, column), [])).value for column in columns] for row in rows]
    )
    figure = Figure(figsize=(2.5 + 0.8 * len(columns), 1.2 + 0.5 * len(rows)), layout="constrained")
    plot = figure.subplots()
    image = plot.imshow(values, aspect="auto", origin="lower")
    plot.set_xticks(range(len(columns)), columns)
    plot.set_yticks(range(len(rows)), rows)
    plot.set(xlabel=across, ylabel=down)
    for (row, column), value in np.ndenumerate(values):
        colour = "black" if np.isnan(value) or np.asarray(image.norm(value)) > 0.6 else "white"
        plot.text(
            column,
            row,
            "" if np.isnan(value) else wording.figure(value),
            ha="center",
            va="center",
            color=colour,
        )
    figure.colorbar(image, label="return")
    return _png(figure)
