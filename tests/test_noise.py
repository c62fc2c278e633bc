"""Races and their kin, on arms with known means."""

import math

import pytest
import torch

import evomarl
from evomarl.evolution import DifferentialEvolution
from evomarl.evolution.noise import Contest, races
from evomarl.evolution.noise.races import SELECTED, UNDECIDED, Race, race, radius
from evomarl.evolution.noise.uncertainty import Uncertainty, uncertainty
from evomarl.runs.folder import RunFolder
from evomarl.settings import build
from tests.helpers import config

BOUNDS = ["hoeffding", "bernstein", "combined"]


class Arms:
    """Coins with these means, in many contests at once. Counts the pulls."""

    def __init__(self, means, contests, winners):
        self.means, self.pulls = torch.tensor(means, dtype=torch.float64).repeat(contests, 1), 0
        self.rng = torch.Generator().manual_seed(0)
        self.contest = Contest(
            torch.zeros(self.means.shape, dtype=torch.int64), winners, self.sample, (0, 1)
        )

    def sample(self, active, count, share):
        active = torch.ones_like(self.means) if active is None else active
        self.pulls += int(active.sum()) * count
        shape = (len(self.means), self.means.shape[1] if share == "none" else 1, count)
        return (
            (torch.rand(shape, generator=self.rng) < self.means[..., None]) * active[..., None]
        ).double()


def test_radii_are_the_formulas():
    zero, log = torch.zeros(()), math.log(3 * 300 / 0.05)
    assert float(radius("hoeffding", zero, 50, 1, 300, 0.05)) == pytest.approx(0.31, abs=0.005)
    assert float(radius("bernstein", zero, 50, 1, 300, 0.05)) == pytest.approx(0.59, abs=0.005)
    assert float(radius("bernstein", zero + 0.4, 50, 2, 300, 0.05)) == pytest.approx(
        0.4 * (log / 25) ** 0.5 + 6 * log / 50
    )
    assert radius("combined", zero, 50, 1, 300, 0.05) == radius(
        "hoeffding", zero, 50, 1, 300, 0.025
    )


@pytest.mark.parametrize("bound", BOUNDS)
def test_races_select_wrongly_at_most_delta_of_the_time(bound, monkeypatch):
    def error_rate():
        tags = race(Arms([0.505, 0.495], 2000, 1).contest, bound, delta=0.1, limit=600).tags
        return (tags[:, 1] == SELECTED).double().mean()

    assert error_rate() <= 0.1
    # The same arms do show up intervals that are too narrow.
    monkeypatch.setattr(races, "radius", lambda *given: radius(*given) / 12)
    assert error_rate() > 0.1


@pytest.mark.parametrize("bound", BOUNDS)
def test_a_race_ends_when_two_radii_fit_in_the_gap(bound):
    finish = race(Arms([0.65, 0.35], 500, 1).contest, bound, delta=0.1, limit=3000)
    deviation = torch.tensor(0.65 * 0.35).sqrt()
    fitting = next(t for t in range(1, 3000) if radius(bound, deviation, t, 1, 6000, 0.1) < 0.15)
    assert (finish.tags[:, 0] == SELECTED).all()
    assert 0.75 * fitting < finish.episodes[:, 0].median() < 1.05 * fitting


@pytest.mark.parametrize("bound", BOUNDS)
def test_races_finish_on_separable_arms_and_spare_the_clear_ones(bound):
    arms = Arms([0.1, 0.99, 0.7, 0.3, 0.02, 0.9], contests=2000, winners=3)
    finish = race(arms.contest, bound, delta=0.05, limit=1500)
    assert (finish.tags == torch.tensor([-1, 1, 1, -1, -1, 1])).all()
    spent = finish.episodes.double().mean(dim=0)
    assert spent[4] < 0.7 * spent[3] < 0.7 * 1500 and arms.pulls == finish.episodes.sum()


def test_equal_arms_stay_undecided_and_the_limit_adapts():
    assert (race(Arms([0.5] * 4, 500, 2).contest, "combined", 0.05, 100).tags == UNDECIDED).all()
    handler, limits = Race(bound="hoeffding", delta=0.05, max_episodes=50, share="none"), []
    for means in [[0.5, 0.5]] * 8 + [[0.0, 1.0]]:
        limits.append(handler.state["limit"])
        handler.judge(Arms(means, 1, 1).contest)
    assert limits[:3] == [3, 4.5, 6.75] and limits[-1] == 50
    assert handler.state["limit"] == pytest.approx(50 / 1.5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_uncertainty_has_the_sign_of_pycmas():
    from cma.optimization_tools import NoiseHandler

    generator = torch.Generator().manual_seed(0)
    for noise, noisy in ((0.001, False), (5, True)):
        first, second = torch.randn(40, generator=generator) + noise * torch.randn(
            2, 40, generator=generator
        )
        peer = NoiseHandler(2)
        peer.theta, peer.idx = 0.2, list(range(10))
        peer.fit, peer.fitre = first.tolist(), [*second[:10].tolist(), *first[10:].tolist()]
        peer.update_measure()
        assert (uncertainty(first, second[:10], 0.2) > 0) == (peer.noiseS > 0) == noisy


def test_uh_adds_episodes_only_while_ranks_are_noisy():
    for spread, expected in ((0.0, 50), (1.0, 1)):
        handler = Uncertainty(theta=0.2, again=0.5, max_episodes=50, share="none")

        def sample(active, count, share, spread=spread, rng=torch.Generator().manual_seed(0)):  # noqa: B008
            return spread * 100 * torch.arange(20.0)[None, :, None] + torch.randn(
                1, 20, count, generator=rng
            )

        for _ in range(40):
            handler.judge(Contest(torch.zeros(1, 20, dtype=torch.int64), 10, sample))
        assert handler.state["episodes"] == expected


@pytest.mark.parametrize(
    ("share", "alike"), [("all", [True, True]), ("rivals", [True, False]), ("none", [False, False])]
)
def test_who_shares_episodes(share, alike):
    noise = build("noise", config(f"noise=fixed noise.episodes=50 noise.share={share}")["noise"])
    problem = evomarl.make_problem("mountain_car", noise=noise, device="cpu")
    means = problem.compare(
        torch.tensor([[0.0, 50.0]]), torch.zeros(2, 2, dtype=torch.int64), 1
    ).means
    assert [means[0, 0] == means[0, 1], means[0, 0] == means[1, 0]] == alike
    assert problem.arena.episodes == 200


def test_de_plays_every_parent_again():
    search = DifferentialEvolution(
        evomarl.make_problem("lumberjacks", device="cpu"), popsize=20, F=0.7, CR=0.1
    )
    search.step()
    search.population.access_evals().fill_(1e6)
    search.step()
    assert search.population.evals.max() < 500


def test_a_deterministic_game_gets_one_episode_whatever_the_handler(train):
    folder = train("algo=cmaes algo.popsize=10 noise=hoeffding budget.episodes=20")["run_dir"]
    assert [row["episodes"] for row in RunFolder(folder).read_progress()] == [10, 20]


def test_auto_shares_episodes_and_plays_more_as_time_passes():
    handler, arms = build("noise", config("noise=auto")["noise"]), Arms([0.5] * 20, 1, 10)
    assert len(handler.judge(arms.contest).means.unique()) == 1 and arms.pulls == 200
    handler.state["generation"] = 3000
    handler.judge(arms.contest)
    assert arms.pulls == 200 + 400
