"""Summaries over seeds that a few odd runs cannot sway (Agarwal et al. 2021)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, the mean of what is left without the top and bottom quarters."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def estimate(values: Sequence[float]) -> Estimate:
    """The interquartile mean, with a 95% percentile bootstrap interval if there are two values."""
    sample = np.array(values, dtype=float)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else math.nan, math.nan, math.nan)
    resamples = np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample)))
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5])
    return Estimate(float(interquartile_mean(sample)), float(low), float(high))


def on_grid(xs: np.ndarray, ys: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The last y logged at or before each grid point, and NaN before the first."""
    before = np.searchsorted(xs, grid, side="right") - 1
    return np.where(before >= 0, ys[before], math.nan)
