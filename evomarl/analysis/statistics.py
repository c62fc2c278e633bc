"""Summaries over seeds and games that a few odd runs cannot sway (Agarwal et al. 2021).

`Scores` has an array for each game, with a score for each run along its last axis.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES, CURVE_RESAMPLES, PERMUTATIONS = 2000, 400, 10_000
#: Resamples are drawn in batches of about this many numbers.
BATCH_NUMBERS = 2**22
#: Fewer runs than this show no lead, however large it is.
LEAST_RUNS = 3
#: Each of two one-sided tests may show a lead. Either way round, equals then get one in about 5%.
LEVEL = 0.02
#: Scores that agree to this many digits are tied.
DIGITS = 9

Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """With its 95% interval, which is NaN if a game has one run. On a curve, all are arrays."""

    value: Any
    low: Any
    high: Any


def _bootstrapped(
    statistic: Callable[[Scores], np.ndarray], games: Scores, resamples: int, width: int = 1
) -> Estimate:
    """SciPy resamples each array by itself, and that is the stratified bootstrap."""
    value = statistic(games)
    if min(game.shape[-1] for game in games) < 2:
        return Estimate(value, value * math.nan, value * math.nan)
    interval = stats.bootstrap(
        games,
        lambda *drawn, axis: statistic(drawn),
        n_resamples=resamples,
        batch=max(1, BATCH_NUMBERS // (width * sum(game.size for game in games))),
        vectorized=True,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, *interval)


def _interquartile_mean(games: Scores) -> np.ndarray:
    scores = np.sort(np.concatenate(games, axis=-1))
    count = scores.shape[-1]
    return scores[..., count // 4 : count - count // 4].mean(axis=-1)


def interquartile_mean(games: Scores) -> Estimate:
    """Of all runs of all games. Arrays of [points, runs] give a curve with its band."""
    resamples = RESAMPLES if games[0].ndim == 1 else CURVE_RESAMPLES
    return _bootstrapped(_interquartile_mean, games, resamples)


def estimate(values: Sequence[float]) -> Estimate:
    """The interquartile mean of one game's runs."""
    if len(values) == 0:
        return Estimate(math.nan, math.nan, math.nan)
    return Estimate(*map(float, interquartile_mean([np.array(values, dtype=float)])))


def profile(games: Scores, thresholds: np.ndarray) -> Estimate:
    """The share of runs that score above each threshold."""

    def shares(drawn: Scores) -> np.ndarray:
        return np.greater.outer(-thresholds, -np.concatenate(drawn, axis=-1)).mean(axis=-1)

    return _bootstrapped(shares, games, RESAMPLES, len(thresholds))


def _rounded(scores: np.ndarray) -> np.ndarray:
    return np.array([float(f"{score:.{DIGITS}g}") for score in scores])


def _chance(ranks: np.ndarray, count: int) -> np.ndarray:
    """From joint ranks, that one of the first `count` runs beats one of the rest. A tie is half."""
    wins = ranks[..., :count].sum(axis=-1) - count * (count + 1) / 2
    return wins / (count * (ranks.shape[-1] - count))


def improvement(ours: Scores, theirs: Scores) -> Estimate:
    """The probability that a run of ours beats one of theirs, on one of the games."""

    def mean_chance(drawn: Scores) -> np.ndarray:
        pairs = zip(drawn[: len(ours)], drawn[len(ours) :], strict=True)
        chances = [
            _chance(stats.rankdata(np.concatenate(pair, axis=-1), axis=-1), pair[0].shape[-1])
            for pair in pairs
        ]
        return np.mean(chances, axis=0)

    return _bootstrapped(mean_chance, [*map(_rounded, (*ours, *theirs))], RESAMPLES)


def _rank_test(ours: Scores, theirs: Scores) -> float:
    """The p-value of `improvement`, from shuffling the runs within each game."""
    rng, seen, shuffled = np.random.default_rng(0), 0.0, np.zeros(PERMUTATIONS)
    for own, other in zip(ours, theirs, strict=True):
        ranks = stats.rankdata(np.concatenate([own, other]))
        seen += float(_chance(ranks, len(own)))
        shuffled += _chance(rng.permuted(np.tile(ranks, (PERMUTATIONS, 1)), axis=1), len(own))
    return float((shuffled >= seen - 1e-9).mean())


def is_ahead(ours: Scores, theirs: Scores) -> bool:
    """Whether our lead is more than the luck of seeds.

    Over a few seeds, bootstrap intervals are too narrow to say so. Ranks stand a failed run, but
    need four runs of a game. Welch's test can tell three apart.
    """
    if min(map(len, (*ours, *theirs))) < LEAST_RUNS:
        return False
    ours, theirs = [*map(_rounded, ours)], [*map(_rounded, theirs)]
    if len(ours) == 1 and ours[0].min() > theirs[0].max():
        with warnings.catch_warnings(action="ignore"):  # SciPy distrusts runs that all agree.
            test = stats.ttest_ind(ours[0], theirs[0], equal_var=False, alternative="greater")
        if test.pvalue < LEVEL:
            return True
    return _rank_test(ours, theirs) < LEVEL


def on_grid(xs: np.ndarray, ys: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The last y logged at or before each grid point, and NaN before the first."""
    before = np.searchsorted(xs, grid, side="right") - 1
    return np.where(before >= 0, ys[before], math.nan)
