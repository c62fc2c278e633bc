"""The searcher beside the modde package, on BBOB functions, for the modules that it gets right."""

import inspect

import ioh
import numpy as np
import pytest
import torch
from evotorch import Problem
from modde import ModularDE, Parameters
from scipy import stats

from evomarl.evolution import DifferentialEvolution

SIZE, BUDGET, SEEDS = 60, 2400, range(15)
VARIANTS = {
    "rand/1/bin": ({}, {}),
    "rand/1/exp": ({"crossover": "exponential"}, {"crossover": "exp"}),
    "thesis": (
        {"reference": "rand", "archive": "modde", "final_popsize": 5, "horizon": BUDGET},
        {"mutation_reference": "rand", "use_archive": True, "lpsr": True},
    ),
    "target-to-best/1": (
        {"base": "target", "reference": "best", "correction": "midpoint"},
        {"mutation_base": "target", "mutation_reference": "best", "bound_correction": "hvb"},
    ),
}


@pytest.fixture(autouse=True)
def known_settings(monkeypatch):
    """modde looks for its settings in a class's namespace, where annotations no longer are."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    settings = [
        inspect.Parameter(name, kind, default=vars(Parameters).get(name, empty))
        for name in inspect.get_annotations(Parameters)
    ]
    monkeypatch.setattr(Parameters, "__signature__", inspect.Signature(settings))


@pytest.fixture(autouse=True)
def distinct_donors(monkeypatch):
    """modde lets donors coincide, which the definition of DE does not."""

    def donors(size, count, rng):
        others = 1 + rng.rand(size, size - 1).argsort(axis=1)[:, :count]
        return (others + np.arange(size)[:, None]) % size

    monkeypatch.setattr("modde.modularde.get_parent_idxs", donors)


def our_error(function, seed, settings):
    def fitness(x):
        return torch.tensor(function(x.tolist()), dtype=torch.float64)

    problem = Problem(
        "min",
        fitness,
        solution_length=5,
        bounds=(-5, 5),
        vectorized=True,
        seed=seed,
        dtype=torch.float64,
    )
    search = DifferentialEvolution(problem, popsize=SIZE, F=0.7, CR=0.9, **settings)
    while search.evaluations < BUDGET:
        search.step()
    return search.status["best_eval"] - function.optimum.y


def their_error(function, seed, settings):
    function.reset()
    rates = {"F": np.array([0.7]), "CR": np.array([0.9])}
    ModularDE(function, lambda_=SIZE, budget=BUDGET, seed=seed, **rates, **settings).run()
    return function.state.current_best.y - function.optimum.y


@pytest.mark.slow(but_first=2)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["Sphere", "Rosenbrock", "Rastrigin"])
def test_errors_have_the_same_distribution(variant, name):
    function, (ours, theirs) = ioh.get_problem(name, 1, 5), VARIANTS[variant]
    errors = (
        [our_error(function, s, ours) for s in SEEDS],
        [their_error(function, s, theirs) for s in SEEDS],
    )
    assert stats.mannwhitneyu(*errors).pvalue > 0.001
