"""A report's figures, at the size of a paper's."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from evomarl.analysis import statistics
from evomarl.analysis.groups import Run
from evomarl.analysis.standings import MOST_SHOWN, Contest, Group, Overall
from evomarl.analysis.statistics import Estimate, on_grid
from evomarl.analysis.style import STYLE, WIDTH
from evomarl.runs import wording
from evomarl.runs.budget import LIMITS

Scale = Literal["log", "linear"]
AXIS_TITLES = {"episodes": "episodes", "env_steps": "environment steps", "seconds": "seconds"}
BASELINE_STYLES = {"random": ":", "idle": "--"}
KNOWN_STYLES = ("-.", (0, (8, 3)), (0, (4, 1, 1, 1, 1, 1)))
POINTS, PANELS_ACROSS = 60, 3
#: A legend's line takes this many inches, and holds this many letters, of which a key takes these.
LINE_HEIGHT, LINE_LETTERS, HANDLE_LETTERS = 0.17, 115, 8

Legend = dict[str, Line2D]


def _figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def _with_legend(figure: Figure, legend: Legend) -> Figure:
    names = [textwrap.fill(name, LINE_LETTERS - 10) for name in legend]
    fitting = max(1, LINE_LETTERS // (max(map(len, names)) + HANDLE_LETTERS))
    if sum(len(name) + HANDLE_LETTERS for name in names) <= LINE_LETTERS:
        fitting = len(names)
    columns = math.ceil(len(names) / math.ceil(len(names) / fitting))
    lines = math.ceil(sum(name.count("\n") + 1 for name in names) / columns)
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * lines)
    figure.legend([*legend.values()], names, loc="outside lower center", ncols=columns)
    return figure


def _level(plot: Axes, value: float, style: Any) -> Line2D:
    return plot.axhline(value, color="0.3", lw=0.8, ls=style, zorder=1)


def drawn(game: Contest) -> list[Group]:
    return [group for group in game.groups[:MOST_SHOWN] if group.curves]


@dataclass(frozen=True)
class Painter:
    colours: Mapping[str, str]
    #: Of the axes that show what was spent.
    scale: Scale

    def _band(self, plot: Axes, xs: np.ndarray, ys: Estimate, name: str) -> Line2D:
        plot.fill_between(xs, ys.low, ys.high, color=self.colours[name], alpha=0.18, lw=0)
        return plot.plot(xs, ys.value, color=self.colours[name])[0]

    def _on_grid(self, groups: Sequence[Group], axis: str) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each group's returns, [points, runs]. A run that ended early keeps its last."""
        spans = np.array([curve[axis][[0, -1]] for group in groups for curve in group.curves])
        spacing = np.geomspace if self.scale == "log" else np.linspace
        first, last = spans.max(axis=0).clip(min=1e-6)
        grid = spacing(first, last, POINTS)
        return grid, [
            np.column_stack([on_grid(c[axis], c["return"], grid) for c in group.curves]).astype(
                np.float32
            )
            for group in groups
        ]

    def _mark_spending(self, plot: Axes, axis: str) -> None:
        plot.set(xscale=self.scale, xlabel=AXIS_TITLES[axis])
        low, high = plot.get_xlim()
        if self.scale == "linear":
            plot.set_xlim(left=0)
            plot.xaxis.set_major_locator(MaxNLocator(4))
        else:
            steps = (1,) if high > 100 * low else (1, 3) if high > 10 * low else (1, 2, 5)
            plot.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
        plot.xaxis.set_minor_locator(NullLocator())
        plot.xaxis.set_major_formatter("{x:g}" if axis == "seconds" else EngFormatter(sep=""))

    def _panel(self, plot: Axes, game: Contest, axis: str) -> Legend:
        legend = {}
        for group in drawn(game):
            grid, returns = self._on_grid([group], axis)
            band = statistics.interquartile_mean(returns)
            legend[group.name] = self._band(plot, grid, band, group.name)
        for name, score in game.baselines.items():
            legend[wording.BASELINE_NAMES[name]] = _level(plot, score.mean, BASELINE_STYLES[name])
        self._mark_spending(plot, axis)
        return legend

    @matplotlib.rc_context(STYLE)
    def curves(self, game: Contest) -> Figure:
        """One game, by episodes, steps and time."""
        figure = _figure(2.2)
        for plot, axis in zip(figure.subplots(1, 3, sharey=True), LIMITS, strict=True):
            legend = self._panel(plot, game, axis)
            for index, (name, value) in enumerate(game.known.items()):
                style = KNOWN_STYLES[index % len(KNOWN_STYLES)]
                legend[f"{name}: {value:.4g}"] = _level(plot, value, style)
        figure.axes[0].set_ylabel("team return")
        return _with_legend(figure, legend)

    @matplotlib.rc_context(STYLE)
    def games(self, games: Sequence[Contest]) -> Figure:
        """Each game, by what its budget is in."""
        down = math.ceil(len(games) / PANELS_ACROSS)
        across = math.ceil(len(games) / down)
        figure, legend = _figure(down * (2.5 if across < 3 else 1.8)), Legend()
        for index, game in enumerate(games):
            plot = figure.add_subplot(down, across, index + 1)
            legend |= self._panel(plot, game, game.axis)
            plot.set_title(textwrap.fill(game.title, 90 // across))
            plot.set_ylabel("" if index % across else "team return")
        last = sorted(legend, key=lambda name: (name not in self.colours, name))
        return _with_legend(figure, {name: legend[name] for name in last})

    def _intervals(self, plot: Axes, rows: Sequence[tuple[str, str, Estimate]]) -> None:
        for place, (_, name, (value, low, high)) in enumerate(rows):
            plot.plot(
                [low, high],
                [place] * 2,
                color=self.colours[name],
                lw=8,
                alpha=0.55,
                solid_capstyle="butt",
            )
            plot.plot(value, place, "|", color=self.colours[name], ms=12, mew=2)
        plot.set_yticks(range(len(rows)), [textwrap.fill(text, 30) for text, *_ in rows])
        plot.set_ylim(len(rows) - 0.5, -0.5)
        plot.grid(axis="x", alpha=0.3)

    @matplotlib.rc_context(STYLE)
    def overall(self, overall: Overall) -> Figure:
        """Normalised scores, and probabilities of improvement."""
        scores = [(each.name, each.name, each.estimate) for each in overall.shown]
        chances = [(f"{a} over {b}", a, p) for (a, b), p in overall.improvements.items()]
        figure = _figure(0.7 + 0.3 * max(len(scores), len(chances)))
        plots = figure.subplots(1, 1 + bool(chances), squeeze=False)[0]
        self._intervals(plots[0], scores)
        plots[0].set_xlabel("interquartile mean of normalised scores")
        if chances:
            self._intervals(plots[1], chances)
            plots[1].axvline(0.5, color="0.3", lw=0.8, ls="--")
            plots[1].set(xlabel="probability of improvement", xlim=(-0.02, 1.02))
        return figure

    @matplotlib.rc_context(STYLE)
    def profiles(self, overall: Overall) -> Figure:
        figure, legend = _figure(2.2), Legend()
        plot, thresholds = figure.subplots(), np.linspace(0, 1, 101)
        for each in overall.shown:
            shares = statistics.profile(each.scores, thresholds)
            legend[each.name] = self._band(plot, thresholds, shares, each.name)
        plot.set(xlabel="normalised score", ylabel="share of runs above it", xlim=(0, 1))
        return _with_legend(figure, legend)

    @matplotlib.rc_context(STYLE)
    def efficiency(self, overall: Overall) -> Figure:
        """Normalised scores over all games, by steps and by time."""
        figure, legend, games = _figure(2.4), Legend(), overall.games
        for plot, axis in zip(figure.subplots(1, 2, sharey=True), LIMITS[1:], strict=True):
            for each in overall.shown:
                groups = [own for game in games if (own := game.group(each.name)) and own.curves]
                if len(groups) == len(games):
                    grid, returns = self._on_grid(groups, axis)
                    scores = [g.normalised(own) for g, own in zip(games, returns, strict=True)]
                    band = statistics.interquartile_mean(scores)
                    legend[each.name] = self._band(plot, grid, band, each.name)
            legend["the better baseline"] = _level(plot, 0, "--")
            self._mark_spending(plot, axis)
        figure.axes[0].set(ylabel="normalised score", ylim=(-0.25, 1.05))
        return _with_legend(figure, legend)


def _values_of(runs: Sequence[Run], name: str) -> list[str]:
    values = {str(run.settings.get(name)): run.settings.get(name) for run in runs}
    numeric = all(type(value) in (int, float) for value in values.values())
    return sorted(values, key=float if numeric else str)


@matplotlib.rc_context(STYLE)
def heat_map(runs: Sequence[Run], across: str, down: str) -> Figure:
    """The interquartile mean return for each pair of two settings, over all other settings."""
    columns, rows = _values_of(runs, across), _values_of(runs, down)
    cells: dict[tuple[str, str], list[float]] = {}
    for run in runs:
        if np.isfinite(run.value):
            place = str(run.settings.get(down)), str(run.settings.get(across))
            cells.setdefault(place, []).append(run.value)
    values = np.array(
        [[statistics.estimate(cells.get((r, c), [])).value for c in columns] for r in rows]
    )
    size = 1.8 + 0.55 * len(columns), 0.9 + 0.35 * len(rows)
    figure = Figure(figsize=size, layout="constrained")
    plot = figure.subplots()
    image = plot.imshow(values, aspect="auto", origin="lower")
    plot.set_xticks(range(len(columns)), columns)
    plot.set_yticks(range(len(rows)), rows)
    plot.set(xlabel=across, ylabel=down)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "black" if np.asarray(image.norm(value)) > 0.6 else "white"
            plot.text(column, row, wording.figure(value), ha="center", va="center", color=colour)
    figure.colorbar(image, label="return")
    return figure
