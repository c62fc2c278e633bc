"""A game's state by name: fields of whole or real numbers, laid over one row of 8-byte words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evomarl.errors import RulesError


class Field(NamedTuple):
    dtype: type
    shape: tuple[int, ...]


def whole(*shape: int) -> Field:
    """One whole number, or an array of them."""
    return Field(np.int64, shape)


def real(*shape: int) -> Field:
    """One real number, or an array of them."""
    return Field(np.float64, shape)


def record_type(fields: Mapping[str, Field]) -> np.dtype:
    for name in fields:
        if hasattr(np.record, name):
            raise RulesError(f"a field cannot be called {name}, which NumPy uses; rename it")
    return np.dtype((np.record, [(name, *field) for name, field in fields.items()]))
