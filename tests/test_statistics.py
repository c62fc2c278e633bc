"""The statistics against rliable's, and how often a verdict is wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from evomarl.analysis import standings, statistics, verdicts
from evomarl.analysis.groups import Run
from evomarl.runs.folder import RunFolder
from tests.helpers import OLDER

RLIABLE = """
import json, sys
import numpy as np
from rliable import library, metrics

np.random.seed(0)
x, y, curves, thresholds = map(np.array, json.load(sys.stdin))

def estimates(scores, statistic, reps):
    value, interval = library.get_interval_estimates({"": scores}, statistic, reps=reps)
    return [value[""], *interval[""]]

profile = library.create_performance_profile({"": x}, thresholds)
found = [
    estimates(x, metrics.aggregate_iqm, 5000),
    estimates((x, y), metrics.probability_of_improvement, 600),
    [profile[0][""], *profile[1][""]],
    estimates(curves, lambda s: np.array([*map(metrics.aggregate_iqm, s.T)]), 2000),
]
print(json.dumps([[np.ravel(part).tolist() for part in own] for own in found]))
"""


def test_the_estimates_and_their_intervals_are_rliables():
    rng, thresholds = np.random.default_rng(0), np.linspace(0.05, 0.95, 7)
    # Games differ much, so that a bootstrap without strata would be far too wide. Some scores tie.
    x, y = (np.round(rng.normal([0.1, 0.5, 0.9], 0.12, (10, 3)) + gap, 2) for gap in (0.04, 0))
    curves = x[..., None] * [0.2, 0.6, 1]
    printed = subprocess.check_output(
        [sys.executable, "-c", RLIABLE],
        input=json.dumps([each.tolist() for each in (x, y, curves, thresholds)]),
        env={**os.environ, "PYTHONPATH": OLDER},
        text=True,
    )
    ours = [
        statistics.interquartile_mean([*x.T]),
        statistics.improvement([*x.T], [*y.T]),
        statistics.profile([*x.T], thresholds),
        statistics.interquartile_mean([*curves.transpose(1, 2, 0)]),
    ]
    # A profile's shares come in thirtieths.
    for own, theirs, slack in zip(
        ours, json.loads(printed), (0.006, 0.025, 0.034, 0.01), strict=True
    ):
        np.testing.assert_allclose(np.ravel(own.value), theirs[0], atol=1e-12)
        np.testing.assert_allclose([np.ravel(own.low), np.ravel(own.high)], theirs[1:], atol=slack)


@pytest.mark.parametrize(("games", "seeds"), [(1, 3), (1, 5), (1, 10), (3, 3)])
@pytest.mark.parametrize("kind", ["normal", "solved or not"])
def test_equals_are_seldom_told_apart(games, seeds, kind, monkeypatch):
    monkeypatch.setattr(statistics, "PERMUTATIONS", 1500)
    rng, shape = np.random.default_rng(1), (500, 2, games, seeds)
    pairs = rng.normal(size=shape) if kind == "normal" else 9.0 * (rng.random(shape) < 0.5)
    ordered = (sorted(pair, key=lambda scores: -scores.mean()) for pair in pairs)
    assert np.mean([statistics.is_ahead([*a], [*b]) for a, b in ordered]) < 0.06


def runs(algo, returns, env="maze", idle=0.0, **settings):
    family = "learning" if algo in ("mappo", "vdn") else "evolution"
    settings |= {"algo.name": algo, "algo._target_": f"evomarl.{family}.X", "env.name": env}
    baselines = {"baselines": {"random": -5.0, "idle": idle}}
    baselines["baselines_stderr"] = {"random": 0.1, "idle": 0.0}
    result = {"status": "finished", "return_stderr": 0.05, **baselines}
    return [
        Run(RunFolder(Path()), settings | {"seed": seed}, result | {"return": value})
        for seed, value in enumerate(returns)
    ]


def verdict(*groups):
    games = standings.contests([run for group in groups for run in group])
    return [text for _, text in verdicts.of_all(games, standings.Overall.of(games))]


HIGH, ALSO_HIGH, LOW, STILL = (
    [9, 8, 10, 9, 9],
    [8, 10, 9, 8, 9],
    [3, 4, 5, 4, 4],
    [0, 0, 0.01, 0, 0],
)


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ({"de": HIGH, "mappo": LOW}, "Evolution wins. de (9.00) is ahead of mappo (4.00)."),
        ({"de": LOW, "vdn": HIGH}, "Gradient learning wins. vdn (9.00) is ahead of de (4.00)."),
        ({"de": HIGH, "es": LOW}, "de (9.00) is ahead of es (4.00)."),
        ({"de": HIGH, "mappo": ALSO_HIGH}, "Too close to call between de (9.00) and mappo (8.67)"),
        ({"de": HIGH, "es": ALSO_HIGH, "vdn": LOW}, "Evolution wins. Too close to call between de"),
        ({"de": HIGH, "es": LOW, "vdn": ALSO_HIGH}, "Too close to call between de (9.00) and vdn"),
        ({"de": HIGH, "vdn": [*LOW[1:], -900]}, "Evolution wins."),
        ({"de": HIGH[:2], "vdn": LOW[:2]}, "Too few seeds to call"),
        ({"de": [8.3] * 5, "vdn": [8.3 - 1e-12] * 5}, "Too close to call"),
        ({"de": STILL, "vdn": [-2] * 5}, "Nothing beat standing still (0.00)."),
        ({"de": HIGH}, "de (9.00) beats random play (-5.00) and standing still (0.00)."),
    ],
)
def test_a_games_verdict(returns, expected):
    (said,) = verdict(*(runs(*pair) for pair in returns.items()))
    assert said.startswith(expected)


def test_a_verdict_names_idlers_and_uneven_budgets():
    (said,) = verdict(runs("de", HIGH, **{"budget.seconds": 9}), runs("vdn", STILL))
    assert "Not clearly better than standing still (0.00): vdn" in said and "budgets differ" in said


def test_games_count_alike_whatever_their_scale():
    big = [[1000 * value for value in own] for own in (HIGH, LOW)]
    split = [runs("de", big[0], "a"), runs("vdn", big[1], "a"), runs("de", LOW), runs("vdn", HIGH)]
    assert verdict(*split)[0].startswith("Too close to call between de (0.65) and vdn (0.65)")
    unlearnt = [runs("de", STILL, "b"), runs("vdn", [-3] * 5, "b")]
    assert verdict(*split, *unlearnt)[0] == verdict(*split)[0]
    both = [*split[:2], runs("de", HIGH), runs("vdn", LOW), runs("es", [20] * 5)]
    assert verdict(*both)[0].startswith("Evolution wins. de")
