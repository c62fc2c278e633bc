"""CMA-ES, quality-diversity and NAC against independent answers."""

import evotorch.algorithms
import pytest
import torch

import evomarl
from evomarl.evolution.cells import Cells
from evomarl.evolution.cmaes import RacedCMAES
from evomarl.machine import CPU
from evomarl.runs.folder import RunFolder


@pytest.mark.parametrize("h_sig", [0.0, 1.0])
def test_the_covariance_update_is_evotorchs_without_its_big_tensor(h_sig):
    problem = evomarl.make_problem("switch2", device="cpu")
    ours, theirs = (
        kind(problem, stdev_init=1, popsize=30) for kind in (RacedCMAES, evotorch.algorithms.CMAES)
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


@pytest.mark.parametrize(
    "algo",
    ["nac algo.sigma=0.5 algo.divergence=0.1", "cmaes", "cmaes algo.covariance=separable", "snes"],
)
def test_the_linear_quadratic_optimum_is_found(train, algo):
    """The Riccati equation gives P = 1 + P / (1 + P), and the gain -P / (1 + P) = -0.618."""
    result = train(
        f"algo={algo} env=custom env._target_=tests.samples.regulator "
        "policy.bias=true budget.episodes=40000"
    )
    gain_and_bias = evomarl.load_policy(result["run_dir"]).pack().tolist()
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
        cells.insert(values, utility, behaviours)
        for value, score, behaviour in zip(
            values[:, 0].tolist(), utility.tolist(), behaviours.tolist(), strict=True
        ):
            expected[tuple(behaviour)] = max(
                expected.get(tuple(behaviour), (-1, 0)), (score, value)
            )
    assert sorted(cells.best(99)[:, 0].tolist()) == sorted(value for _, value in expected.values())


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
