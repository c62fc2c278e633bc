"""Kernels for survival: who wins, and copying the winners' rows."""

import math

from evomarl.kernels import lane_count, unsigned
from evomarl.kernels.primitives import Array


def _utility(fitness: float, sign: float) -> float:
    return -math.inf if math.isnan(fitness) or math.isinf(fitness) else sign * fitness


def survives(trial: float, parent: float, sign: float) -> bool:
    """A trial that is no worse takes its parent's place, which lets DE drift across plateaus."""
    return _utility(trial, sign) >= _utility(parent, sign) and _utility(trial, sign) > -math.inf


def decide(
    i: int, lane: int, evals: Array, trial_evals: Array, gains: Array, winners: Array, sign: float
) -> None:
    parent, trial = evals[i, 0], trial_evals[i, 0]
    wins = survives(trial, parent, sign)
    winners[i] = i if wins else -1
    gains[i] = _utility(trial, sign) - _utility(parent, sign) if wins else 0.0
    if wins:
        for k in range(evals.shape[1]):
            evals[i, k] = trial_evals[i, k]


def copy_rows(i: int, lane: int, into: Array, source: Array, rows: Array) -> None:
    """Copy `source[rows[i]]` to `into[i]`, unless that row number is negative."""
    if rows[i] >= 0:
        old, new = into[i], source[rows[i]]
        for j in range(lane, len(old), lane_count()):
            old[unsigned(j)] = new[unsigned(j)]
