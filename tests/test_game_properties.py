"""What must hold in any task, seed and play. The rules run as plain Python, so no size compiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.envs.lbf import lbf
from evomarl.envs.rware import FORWARD, REQUESTED, SHELF, rware
from evomarl.envs.stepping.driver import make_driver
from evomarl.runs.setup import make_environment
from tests.helpers import config

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
seeds = st.integers(0, 2**32)


def random_play(game, seed, favourite=0):
    """Each state, a copy of the one before it, and the rewards between them."""
    driver, rng = make_driver(game), np.random.default_rng(seed)
    words, totals = np.zeros(game.state_size, game.state_dtype), np.zeros(2)
    driver.start(words, seed, 0)
    for step in range(game.max_steps):
        before, rewards = words.copy(), np.zeros(len(game.agents))
        actions = [rng.choice([favourite, rng.integers(agent.outputs)]) for agent in game.agents]
        ending = driver.advance(words, np.array(actions), rewards, seed, 0, step, totals)
        for agent, space in enumerate(game.agents):
            driver.look(words, agent, step, seen := np.zeros(space.inputs, np.float32), seen, 0)
            assert np.isfinite(seen).all()
        yield game.named(words), game.named(before), rewards
        if ending != RUNNING:
            break
    least, most = game.return_range or (-np.inf, np.inf)
    assert ending != RUNNING and least <= totals[0] / REWARD_UNITS <= most


@given(
    seeds, st.integers(5, 9), st.integers(2, 5), st.integers(1, 2), st.booleans(), st.integers(2, 3)
)
def test_foragers_walk_on_the_grid_and_are_paid_the_food_that_goes(
    seed, size, players, foods, coop, version
):
    game = lbf(f"{size}x{size}-{players}p-{foods}f{'-coop' * coop}", version, 40)
    for now, before, rewards in random_play(game, seed, favourite=5):
        places = np.array([now["row"], now["column"]])
        assert 0 <= places.min() <= places.max() < size and (now["level"] == before["level"]).all()
        assert np.abs(places - [before["row"], before["column"]]).sum(axis=0).max() <= 1
        left, had = (own["food_level"][: own["foods"]].sum() for own in (now, before))
        assert rewards.min() >= 0 and rewards.sum() == pytest.approx((had - left) / now["spawned"])


@given(seeds, st.sampled_from(["tiny", "small"]), st.integers(1, 12))
def test_robots_never_meet_and_no_shelf_or_request_is_lost(seed, size, robots):
    for now, before, _ in random_play(rware(f"{size}-{robots}ag", 1, 60), seed, favourite=FORWARD):
        assert len(set(now["cell"])) == robots
        for flag in (SHELF, REQUESTED):
            counts = (np.count_nonzero(own["floor"] & flag) for own in (now, before))
            assert len(set(counts)) == 1


@given(seeds, st.sampled_from([1, 2, 3, 7]))
def test_spreads_team_pays_for_uncovered_landmarks_and_for_collisions(seed, count):
    game = make_environment(config("env=simple_spread")["env"] | {"N": count})
    for now, _, rewards in random_play(game, seed):
        agents, marks = (now[f"{own}x"] + 1j * now[f"{own}y"] for own in ("", "landmark_"))
        touching = (np.abs(agents[:, None] - agents) < 0.3).sum() - count
        uncovered = np.abs(agents[:, None] - marks).min(axis=0).sum()
        assert rewards.sum() == pytest.approx(-(count * uncovered + touching) / 2, rel=1e-5)
