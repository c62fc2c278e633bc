"""A report's tables, and how each format keeps users' text as text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evomarl.analysis import verdicts
from evomarl.analysis.standings import Contest, Group, Overall
from evomarl.analysis.statistics import Estimate
from evomarl.runs import wording
from evomarl.runs.budget import LIMITS, meets

#: With more groups than this, a column for each would not fit a page.
MOST_COLUMNS = 6
#: In LaTeX, a column with more letters than this is wrapped.
LONGEST_LINE = 24
DASH = "\N{EN DASH}"


class Best(str):
    """A cell of the leader, or of one that it is not clearly ahead of."""


class Table(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    #: The columns that hold words. The others hold numbers.
    worded: tuple[int, ...]
    note: str


def number(value: float, form: str | None = None) -> str:
    if not math.isfinite(value):
        return DASH
    return format(value, form) if form else wording.figure(value)


def with_interval(estimate: Estimate) -> str:
    value, low, high = map(number, estimate)
    return value if low == DASH else f"{value} [{low}, {high}]"


def summary(game: Contest, group: Group, target: float | None) -> dict[str, Any]:
    """A row of summary.csv."""
    runs, scored, baselines = group.runs, group.scored, game.baselines
    row: dict[str, Any] = {"game": game.label, "group": group.label, "runs": len(runs)}
    row["unfinished"] = sum(not run.finished for run in runs)
    row |= dict(zip(("return", "low", "high"), group.estimate, strict=True))
    row |= {n: baselines[n].mean if n in baselines else math.nan for n in wording.BASELINE_NAMES}
    row["verdict"] = verdicts.of_group(game, group)
    each = [run.result["figures"] for run in scored if run.result.get("figures")]
    means = {n: float(np.mean([f[n] for f in each if n in f])) for own in each for n in own}
    row["figures"] = wording.describe_figures(means)
    row |= dict.fromkeys(
        ("target", "successes", "episodes_to_target", "seconds_to_target"), math.nan
    )
    if target is not None:
        row |= {"target": target, "successes": sum(meets(run.value, target) for run in scored)}
        for axis in ("episodes", "seconds"):
            # Runs that never got there count as infinitely slow, so a median needs half to succeed.
            row[f"{axis}_to_target"] = float(np.median([r.cost_of(target, axis) for r in runs]))
    return row | {axis: group.spent(axis) for axis in LIMITS}


def _returns(game: Contest) -> dict[str, str]:
    close = {each.name for each in verdicts.leaders(game.scored)} if game.scale else set()
    return {
        group.name: (Best if group.name in close and not game.unbeaten(group) else str)(
            with_interval(group.estimate)
        )
        for group in game.groups
    }


def _baseline(game: Contest, name: str) -> str:
    return number(game.baselines[name].mean if name in game.baselines else math.nan)


RETURNS_NOTE = (
    "Interquartile mean returns, with 95% bootstrap intervals. Bold marks the best, and those that "
    "it is not clearly ahead of."
)


def _by_game(games: Sequence[Contest], returns: Sequence[Mapping[str, str]]) -> Table:
    names = list(dict.fromkeys(name for own in returns for name in own))
    head = ["game", *wording.BASELINE_NAMES.values(), *names]
    rows = [
        [game.title, *(_baseline(game, name) for name in wording.BASELINE_NAMES)]
        + [own.get(name, DASH) for name in names]
        for game, own in zip(games, returns, strict=True)
    ]
    if any(game.known for game in games):
        head.append("known")
        for game, row in zip(games, rows, strict=True):
            row.append("; ".join(f"{name} {value:g}" for name, value in game.known.items()))
    return Table(head, rows, (0, 3 + len(names)), RETURNS_NOTE)


def _spent(group: Group) -> tuple[str, str]:
    return number(group.spent("seconds"), ",.1f"), number(group.spent("env_steps"), ",.0f")


def _by_group(games: Sequence[Contest], returns: Sequence[Mapping[str, str]]) -> Table:
    rows = []
    for game, own in zip(games, returns, strict=True):
        lines = [[g.name, str(len(g.runs)), own[g.name], *_spent(g)] for g in game.groups]
        beside = {wording.BASELINE_NAMES[n]: s.mean for n, s in game.baselines.items()} | game.known
        lines += [[name, "", number(value), "", ""] for name, value in beside.items()]
        rows += [["" if index else game.title, *line] for index, line in enumerate(lines)]
    head = ["game", "algorithm", "runs", "return", "seconds", "steps"]
    return Table(head, rows, (0, 1), f"{RETURNS_NOTE} Seconds and steps are the median run's.")


def _overall(overall: Overall) -> Table:
    first = overall.entrants[0].name
    chances = {b: with_interval(p) for (a, b), p in overall.improvements.items() if a == first}
    return Table(
        ["algorithm", "normalised score", f"chance that {first} beats it"],
        [[e.name, with_interval(e.estimate), chances.get(e.name, "")] for e in overall.shown],
        (0,),
        f"Over {len(overall.games)} games, with 95% stratified bootstrap intervals. In each game, "
        "0 is the better baseline, and 1 the best run.",
    )


def of(games: Sequence[Contest], overall: Overall | None) -> dict[str, Table]:
    returns = [_returns(game) for game in games]
    tables = {"details": _by_group(games, returns)}
    if len({name for own in returns for name in own}) <= MOST_COLUMNS:
        tables["returns"] = _by_game(games, returns)
    return tables | ({"overall": _overall(overall)} if overall else {})


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def plain_text(table: Table) -> str:
    lines = [[*map(_one_line, row)] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    forms = [f"{'<' if i in table.worded else '>'}{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, line, forms)).rstrip() for line in lines)


def markdown(table: Table, mark: str) -> str:
    def cell(text: str) -> str:
        plain = re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", _one_line(text))
        return f"**{plain}**" if isinstance(text, Best) else plain

    rule = ["---" if column in table.worded else "--:" for column in range(len(table.head))]
    lines = [map(cell, table.head), rule, *(map(cell, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{body}\n\n{table.note}\n\n<!-- {mark} -->\n"


_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After the end of a row, LaTeX would take the first three for its options.
    | {sign: f"{{{sign}}}" for sign in "[]*-`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex(table: Table, mark: str) -> str:
    def cell(column: int, text: str, heading: bool) -> str:
        if heading or column in table.worded:
            return _one_line(text).translate(_LATEX)
        value, _, interval = text.replace("-", "$-$").replace(DASH, "--").partition(" ")
        value = rf"\textbf{{{value}}}" if isinstance(text, Best) else value
        # An interval beside each return would make the table wider than a page.
        lines = rf"{value}\\{{\scriptsize {interval}}}"
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}" if interval else value

    def line(row: list[str], heading: bool = False) -> str:
        return " & ".join(cell(*pair, heading) for pair in enumerate(row)) + r" \\"

    def kind(column: int) -> str:
        longest = max(len(row[column]) for row in (table.head, *table.rows))
        return "r" if column not in table.worded else "l" if longest <= LONGEST_LINE else "p{2.8cm}"

    columns = "".join(map(kind, range(len(table.head))))
    lines = [f"% An {mark}. It needs the booktabs package.", f"% {table.note}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.head, True), r"\midrule"]
    return "\n".join([*lines, *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""])


def spreadsheet(rows: Sequence[Mapping[str, Any]]) -> bytes:
    def cell(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"
        return "" if isinstance(value, float) and not math.isfinite(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(
        [rows[0], *(map(cell, row.values()) for row in rows)] if rows else []
    )
    return text.getvalue().encode("utf-8-sig")
