"""Moves on a grid, numbered as ma-gym numbers them."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

DOWN, LEFT, UP, RIGHT, STAY = range(5)
ROW_STEP = np.array([1, 0, -1, 0, 0])
COLUMN_STEP = np.array([0, -1, 0, 1, 0])

Side = Annotated[int, Field(ge=5, le=64)]


def move_table(rows: int, columns: int, is_open: Callable[[int, int], bool]) -> np.ndarray:
    """The cell that each move leads to, with cells numbered by row. A blocked move stays put."""
    table = np.empty((rows * columns, 5), dtype=np.int64)
    for cell, move in np.ndindex(table.shape):
        row, column = cell // columns + ROW_STEP[move], cell % columns + COLUMN_STEP[move]
        allowed = 0 <= row < rows and 0 <= column < columns and is_open(row, column)
        table[cell, move] = row * columns + column if allowed else cell
    return table


def coordinate_table(rows: int, columns: int, row_scale: int, column_scale: int) -> np.ndarray:
    """Each cell's scaled row and column, rounded to two decimals as ma-gym rounds them."""
    return np.array(
        [
            (round(row / row_scale, 2), round(column / column_scale, 2))
            for row, column in np.ndindex(rows, columns)
        ],
        dtype=np.float32,
    )
