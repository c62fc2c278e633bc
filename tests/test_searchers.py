"""CMA-ES, quality-diversity and NAC against independent answers."""

import math

import evotorch.algorithms
import numpy as np
import pytest
import torch

import evomarl
from evomarl.analysis.evaluation import evaluate
from evomarl.analysis.saved_run import open_run
from evomarl.evolution.cells import Cells
from evomarl.evolution.cmaes import RacedCMAES
from evomarl.kernels.machine import CPU
from evomarl.runs.folder import RunFolder


# On a diagonal with a stalled path, EvoTorch departs from the tutorial's equation 47. We do not.
@pytest.mark.parametrize(("h_sig", "separable"), [(0.0, False), (1.0, False), (1.0, True)])
def test_sampling_and_the_updates_are_evotorchs(h_sig, separable):
    problem = evomarl.make_problem("switch2", device="cpu")
    ours, theirs = (
        kind(
            problem,
            stdev_init=2,
            popsize=30,
            center_init=torch.ones(40),
            separable=separable,
            active=not separable,
        )
        for kind in (RacedCMAES, evotorch.algorithms.CMAES)
    )
    zs, ys, path, weights = (
        torch.randn(30, 40),
        torch.randn(30, 40),
        torch.randn(40),
        ours.weights[torch.randperm(30)],
    )
    for search in (ours, theirs):
        search.p_c = path
        search.update_C(zs, ys, weights, torch.tensor(h_sig))
    torch.testing.assert_close(ours.C, theirs.C)
    samples = []
    for search in (ours, theirs):
        search.decompose_C()
        problem.manual_seed(1)
        samples.append((search.sample_distribution(), search.update_m(zs, ys, weights), search.m))
    torch.testing.assert_close(*samples)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo",
    ["nac algo.sigma=0.5 algo.divergence=0.1", "cmaes", "cmaes algo.covariance=separable", "snes"],
)
def test_the_linear_quadratic_optimum_is_found(train, algo):
    """The Riccati equation gives P = 1 + P / (1 + P), and the gain -P / (1 + P) = -0.618."""
    settings = "env=custom env._target_=tests.samples.regulator policy.bias=true encoder=none"
    runs = [train(f"algo={algo} {settings} budget.episodes=40000 seed={seed}") for seed in range(5)]
    gain_and_bias = np.median([evomarl.load_policy(run["run_dir"]).pack() for run in runs], axis=0)
    assert gain_and_bias == pytest.approx([-(5**0.5 - 1) / 2, 0], abs=0.05)


def test_cmaes_restarts_with_a_doubled_population(train):
    rows = RunFolder(
        train("algo=cmaes algo.patience=10 budget.episodes=5000")["run_dir"]
    ).read_progress()
    assert rows[-1]["restarts"] >= 2 and all(
        row["popsize"] == 15 * 2 ** row["restarts"] for row in rows
    )


def test_cells_keep_each_behaviours_best_and_give_ties_to_the_newcomer():
    cells, expected, rng = Cells(100_000, 1, CPU), {}, torch.Generator().manual_seed(0)
    for round in range(20):
        values = torch.arange(50.0)[:, None] + 50 * round
        utility, behaviours = (
            torch.randint(4, (50,), generator=rng).double(),
            torch.randint(5, (50, 2), generator=rng),
        )
        cells.insert(values, utility, behaviours, behaviours[:, 0])
        for value, score, behaviour in zip(
            values[:, 0].tolist(), utility.tolist(), behaviours.tolist(), strict=True
        ):
            expected[tuple(behaviour)] = max(
                expected.get(tuple(behaviour), (-1, 0)), (score, value)
            )
    assert sorted(cells.best(99)[:, 0].tolist()) == sorted(value for _, value in expected.values())


def filled_cells(capacity, utility, leagues):
    """An archive in which team i has the one weight i, and a behaviour of its own."""
    cells, teams = Cells(capacity, 1, CPU), torch.arange(len(utility))[:, None]
    cells.insert(teams.float(), torch.tensor(utility).double(), teams, torch.tensor(leagues))
    return cells


def test_tries_follow_each_elites_rank_in_its_own_league():
    utility, leagues = [80, 70, 70, 60, 5, 4, float("-inf")], [9, 9, 9, 9, 2, 2, 2]
    cells, ranks = filled_cells(1000, utility, leagues), [1, 2.5, 2.5, 4, 1, 2]
    parents = torch.cat([cells.weights[cells.choose(1, 1, 2.0, 1.0), 0] for _ in range(1500)])
    shares = torch.tensor(
        [math.exp((u - 4) / 76) / r**2 for u, r in zip(utility[:6], ranks, strict=True)]
    )
    torch.testing.assert_close(
        parents.long().bincount().float(), 1500 * shares / shares.sum(), atol=5, rtol=0
    )


def test_a_full_archive_keeps_a_poor_leagues_leader_over_a_rich_leagues_tail():
    cells = filled_cells(50, [1, *range(1000, 3000)], [2] + [9] * 2000)
    assert len(cells) == 50 and {0, 2000} <= set(cells.best(50)[:, 0].tolist())


def test_a_better_team_takes_its_behaviours_cell_whatever_its_league():
    cells = filled_cells(1000, [10, 90], [2, 9])
    cells.insert(*map(torch.tensor, ([[7.0]], np.array([11.0]), [[0]], [9])))
    assert cells.best(9)[:, 0].tolist() == [1, 7]


def test_qd_gets_all_four_switch_agents_home(train):
    result = train("algo=qd env=switch4 budget.episodes=6e6 budget.target=10")
    assert evaluate(open_run(RunFolder(result["run_dir"]), False), None, 0, real=True).mean >= 10


def test_qd_takes_a_descriptor_and_bounds_its_archive(train):
    def behaviours(settings):
        result = train(f"algo=qd env=checkers budget.episodes=200000 {settings}")
        return RunFolder(result["run_dir"]).read_progress()[-1]["behaviours"]

    assert (
        1
        < behaviours("algo.descriptor=tests.samples.lengths")
        <= 100
        < behaviours("algo.cells=300")
        <= 300
    )
