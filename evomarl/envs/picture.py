"""A game state as a few shapes. Units are grid cells, with x to the right and y down."""

from typing import Literal, NamedTuple

AGENT_COLOURS = (
    *("#d62728", "#1f77b4", "#9467bd", "#ff7f0e", "#17becf"),
    *("#8c564b", "#e377c2", "#556b2f", "#000080", "#7f7f7f"),
)
WALL = "#33383d"


class Shape(NamedTuple):
    kind: Literal["block", "frame", "disc", "line"]
    points: tuple[tuple[float, float], ...]
    colour: str
    label: str = ""


class Picture(NamedTuple):
    rows: int
    columns: int
    shapes: list[Shape]
    grid: bool = True


def in_cell(
    kind: Literal["block", "frame", "disc"], row: float, column: float, colour: str, label: str = ""
) -> Shape:
    return Shape(kind, ((column, row), (column + 1, row + 1)), colour, label)


def agent_in_cell(row: float, column: float, agent: int) -> Shape:
    return in_cell("disc", row, column, AGENT_COLOURS[agent % len(AGENT_COLOURS)], str(agent + 1))
