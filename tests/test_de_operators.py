"""Each DE module against its definition."""

import itertools
import math
import typing

import numpy as np
import pytest
import torch
from evotorch import Problem
from hypothesis import given
from hypothesis import strategies as st
from modde.modularde import perform_correction
from scipy import stats

from evomarl.evolution import DifferentialEvolution
from evomarl.evolution.de.archive import Archive
from evomarl.evolution.de.control import Control
from evomarl.evolution.de.corrections import correction
from evomarl.evolution.de.modules import Correction, Modules
from evomarl.evolution.de.sampling import first_candidates
from evomarl.evolution.de.variation import Variation
from evomarl.kernels.machine import CPU

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def modules(**settings):
    return Modules(**{"popsize": 10, "F": 0.5, "CR": 1.0, **settings})


def vary(members, *, archived=None, generation=0, pull=1.0, bound=1e9, **settings):
    chosen, (size, width) = modules(**settings), members.shape
    archive, trials = members if archived is None else archived, torch.empty_like(members)
    rates = torch.tensor([[chosen.F], [chosen.CR]]).repeat(1, size)
    bounds = torch.tensor([[-bound], [bound]], dtype=members.dtype).repeat(1, width)
    ranking = torch.arange(size).flip(0)  # The last member is the best.
    variation = Variation(chosen, members.dtype, chosen.correction)
    variation(
        trials,
        members,
        archive=archive,
        archived=torch.tensor([len(archive)]),
        ranking=ranking,
        rates=rates,
        bounds=bounds,
        pull=pull,
        dither=float(chosen.dither),
        seed=1,
        generation=generation,
    )
    return trials


def mutants(**settings):
    """With one-hot members and archive, a mutant shows the coefficient of every row in it."""
    basis = torch.eye(26)
    for generation in range(150):
        yield from enumerate(
            vary(basis[:20], archived=basis[20:], generation=generation, **settings)
        )


def test_rand_1_takes_three_distinct_donors_evenly():
    bases = []
    for target, mutant in mutants():
        assert mutant[target] == 0 and sorted(mutant[mutant != 0]) == [-0.5, 0.5, 1]
        bases.append((int(mutant.argmax()) - target) % 20)
    assert stats.chisquare(np.bincount(bases)[1:]).pvalue > 0.001


def test_best_2_uses_four_distinct_donors():
    for target, mutant in mutants(base="best", differences=2):
        mutant[19] -= 1
        assert mutant[target] == 0 and sorted(mutant[mutant != 0]) == [-0.5, -0.5, 0.5, 0.5]


def test_the_thesiss_mutant():
    """v = x_r1 + F (x_r2 - x_i) + F (x_r3 - a), with a from the archive alone."""
    for target, mutant in mutants(reference="rand", archive="modde"):
        assert mutant[target] == -0.5 and mutant[20:].sum() == -0.5
        assert sorted(mutant[mutant > 0]) == [0.5, 0.5, 1]


def test_target_to_pbest_with_weighted_f_and_jades_archive():
    references, from_archive = set(), []
    settings = {"base": "target", "reference": "pbest", "pbest": 0.2, "archive": "jade"}
    for target, mutant in mutants(pull=0.25, **settings):
        mutant[target] -= 1 - 0.125
        (reference,) = (mutant % 0.5).nonzero()[:, 0].tolist()
        mutant[reference] -= 0.125
        assert mutant[target] == 0 and sorted(mutant[mutant != 0]) == [-0.5, 0.5]
        references.add(reference)
        from_archive.append(int(mutant.argmin()) >= 20)
    assert references == {16, 17, 18, 19}
    assert np.mean(from_archive) == pytest.approx(6 / 24, abs=0.03)


@pytest.mark.parametrize("rate", [0, 0.1, 0.9])
def test_binomial_crossover_takes_one_column_and_each_other_at_the_rate(rate):
    members = torch.randn(4000, 30, generator=torch.Generator().manual_seed(0))
    taken = (vary(members, CR=rate) != members).double()
    assert taken.sum(1).min() >= 1
    assert float(taken.sum(1).mean()) == pytest.approx(1 + 29 * rate, abs=0.1)
    assert float(taken.sum(1).var()) == pytest.approx(29 * rate * (1 - rate), rel=0.1)
    assert (taken.mean(0) - taken.mean()).abs().max() < 0.025


def test_exponential_crossover_takes_one_run_of_geometric_length():
    members = torch.randn(4000, 30, generator=torch.Generator().manual_seed(0))
    taken = vary(members, CR=0.8, crossover="exponential") != members
    assert (taken & ~taken.roll(1, 1)).sum(1).max() == 1
    assert float(taken.sum(1).double().mean()) == pytest.approx((1 - 0.8**30) / 0.2, abs=0.25)


def test_eigenvector_crossover_moves_along_one_principal_axis():
    members = torch.randn(200, 4) @ torch.randn(4, 4)
    steps = (vary(members, CR=0, eigenvector=True) - members).numpy() @ np.linalg.eigh(
        np.cov(members.T)
    )[1]
    assert np.sort(abs(steps))[:, -2].max() < 1e-3 < np.median(abs(steps).max(axis=1))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    {
        "saturate": "saturate",
        "resample": "unif_resample",
        "cotn": "COTN",
        "toroidal": "toroidal",
        "mirror": "mirror",
        "midpoint": "hvb",
        "exp_target": "expc_target",
        "exp_center": "expc_center",
        "exp_spread": "exps",
    }.items(),
)
def test_corrections_are_moddes(ours, theirs):
    repair, rng = correction(ours, np.float64), np.random.RandomState(0)
    for value in (-1.3, -0.2, 1.1, 2.6):
        values, keys = np.full(1500, value), rng.randint(2**63, size=1500, dtype=np.uint64)
        expected = perform_correction(values.copy(), values == value, theirs, rng, values * 0 + 0.3)
        fixed = (
            np.array([repair(10 * value - 2, 1.0, -2.0, 8.0, key, 0) for key in keys]) + 2
        ) / 10
        assert stats.ks_2samp(fixed.round(9), expected.round(9)).pvalue > 1e-4


@given(
    name=st.sampled_from(typing.get_args(Correction)[1:]),
    value=st.floats(-1e6, 1e6, width=32),
    key=st.integers(0, 2**64 - 1),
)
def test_every_correction_stays_within_bounds(name, value, key):
    low, high = np.float32(-0.7), np.float32(0.1)
    assert (
        low
        <= correction(name, np.float32)(np.float32(value), low, low, high, np.uint64(key), 3)
        <= high
    )


@given(generation=st.integers(0, 10**9), name=st.sampled_from(["saturate", "midpoint"]))
def test_trials_stay_within_bounds(generation, name):
    trials = vary(torch.rand(20, 9) * 2 - 1, generation=generation, F=2, bound=1.0, correction=name)
    assert trials.abs().max() <= 1


def draw(control, progress=1.0):
    generator = torch.Generator().manual_seed(0)
    return control.draw(lambda: generator, progress)


def test_jde_resamples_a_tenth_and_keeps_only_what_wins():
    control = Control(modules(CR=0.5, adapt_F="jde", adapt_CR="jde"), 20_000, CPU)
    rates = draw(control)
    assert (rates != 0.5).double().mean(1).tolist() == pytest.approx([0.1, 0.1], abs=0.01)
    assert rates[0].min() >= 0.1
    control.learn(rates, torch.arange(20_000) - 10_000, torch.zeros(20_000))
    assert (control.own[:, :10_000] == 0.5).all() and torch.equal(
        control.own[:, 10_000:], rates[:, 10_000:]
    )


@pytest.mark.parametrize(("method", "mean_cr"), [("shade", 0.5), ("lshade", 0.56)])
def test_shade_draws_and_learns_by_its_formulas(method, mean_cr):
    control = Control(modules(CR=0.5, adapt_F="shade", adapt_CR=method, memory_size=2), 5000, CPU)
    F, CR = draw(control)
    cauchy = stats.cauchy(0.5, 0.1).rvs(5000, random_state=0)
    assert stats.ks_2samp(F, cauchy[cauchy > 0].clip(max=1)).pvalue > 0.001
    assert stats.kstest(CR, stats.norm(0.5, 0.1).cdf).pvalue > 0.001
    rates, gains = torch.tensor([[0.4, 0.8, 0.1], [0.2, 0.6, 0.9]]), torch.tensor([1.0, 3.0, 0.0])
    control.learn(rates, torch.tensor([0, 1, 2]), gains * 0)
    control.learn(rates, torch.tensor([0, 1, 2]), gains)
    lehmer = (0.4**2 + 3 * 0.8**2) / (0.4 + 3 * 0.8)
    torch.testing.assert_close(control.memory, torch.tensor([[lehmer, 0.5], [mean_cr, 0.5]]))


def test_jso_caps():
    control = Control(modules(F=0.9, CR=0.2, jso_caps=True), 1, CPU)
    rates = [draw(control, progress)[:, 0].tolist() for progress in (0.1, 0.4, 0.55, 0.7)]
    np.testing.assert_allclose(rates, [[0.7, 0.7], [0.7, 0.6], [0.7, 0.2], [0.9, 0.2]], rtol=1e-6)


def test_dither_spreads_f_evenly():
    F = [float(-mutant.min()) for _, mutant in mutants(dither=0.4)]
    assert stats.kstest(F, stats.uniform(0.3, 0.4).cdf).pvalue > 0.001


@pytest.mark.parametrize("sampler", ["uniform", "gaussian", "sobol", "halton", "latin"])
def test_samplers_and_opposite_starts(sampler):
    settings = modules(sampler=sampler, oversampling=1, opposite_start=True)
    points = first_candidates(
        settings,
        256,
        torch.full((3,), 2.0),
        torch.full((3,), 8.0),
        torch.Generator().manual_seed(1),
    )
    torch.testing.assert_close(points[:512] + points[512:], torch.full((512, 3), 10.0))
    fit = stats.kstest(
        points[:512, 0], (stats.norm(5, 1) if sampler == "gaussian" else stats.uniform(2, 6)).cdf
    )
    assert fit.pvalue > (0.01 if sampler in ("uniform", "gaussian") else 0.999)


def test_the_archive_appends_beaten_parents_then_replaces_at_random():
    members, rng = torch.arange(1.0, 5)[:, None], torch.Generator().manual_seed(0)
    archive = Archive(members, 5)
    archive.add(members, torch.tensor([True, False, True, True]), 5, rng)
    assert archive.rows[: archive.count, 0].tolist() == [1, 3, 4]
    archive.add(10 * members, torch.tensor([True, True, False, True]), 5, rng)
    assert archive.count == 5 and 40 in archive.rows and 30 not in archive.rows


def searcher(function, **settings):
    problem = Problem(
        "min",
        function,
        solution_length=5,
        bounds=(-5, 5),
        vectorized=True,
        seed=0,
    )
    return DifferentialEvolution(problem, **{"popsize": 40, "F": 0.5, "CR": 0.9, **settings})


def sphere(x):
    return (x**2).sum(-1)


def test_reduction_is_linear_and_drops_the_worst():
    search = searcher(sphere, final_popsize=5, horizon=400)
    search.step()
    while search.evaluations < 400:
        before = search.population.evals[:, 0].clone()
        search.step()
        after = search.population.evals[:, 0]
        assert len(after) == round(40 - 35 * min(search.evaluations / 400, 1))
        assert (after.sort().values <= before.sort().values[: len(after)]).all()
        assert torch.equal(after, sphere(search.population.values))


def test_generation_jumping_mirrors_within_the_populations_range():
    seen = []
    search = searcher(lambda x: seen.append(x.clone()) or sphere(x - 2), opposite_rate=1)
    search.run(2)
    members = torch.where((sphere(seen[1] - 2) <= sphere(seen[0] - 2))[:, None], seen[1], seen[0])
    torch.testing.assert_close(seen[2], members.amin(0) + members.amax(0) - members)
    best = sphere(torch.cat([members, seen[2]]) - 2).sort().values[:40]
    assert torch.equal(search.population.evals[:, 0], best)


def test_ties_go_to_the_trial_and_a_plateau_restarts_or_stops():
    search = searcher(lambda x: x[:, 0] * 0, patience=20)
    search.step()
    before = search.population.values.clone()
    search.step()
    assert (search.population.values != before).any(1).all()
    search.run(40)
    assert search.restarts == 1
    search = searcher(sphere, min_diversity=0.01, on_stall="stop")
    generations = next(n for n in itertools.count() if search.step() or search.stop_reason)
    assert generations < 200 and "diversity" in search.stop_reason


@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
def test_fitness_that_is_not_finite_never_wins(poison):
    search = searcher(
        lambda x: torch.where(x[:, 0] > 1, poison, sphere(x)), adapt_F="shade", adapt_CR="shade"
    )
    search.run(200)
    assert 0 <= search.status["best_eval"] < 1e-3 and search.population.evals.isfinite().all()
    assert sphere(search.status["best"].values) == search.status["best_eval"]
