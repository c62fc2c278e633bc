import gymnasium
import numpy as np
import pytest
import torch

import evomarl
from evomarl.envs.game import TERMINATED
from evomarl.envs.stepping.batch import GameBatch
from evomarl.envs.swimmer import accelerations
from evomarl.kernels.machine import CPU


def test_mountain_car_has_gymnasiums_dynamics():
    real, ours = (
        gymnasium.make("MountainCar-v0").unwrapped,
        GameBatch(evomarl.make_env("mountain_car"), CPU),
    )
    for episode in range(20):
        ours.reset(0, torch.tensor([episode]))
        real.state = ours.states[0, :2].numpy().copy()
        while not ours.endings:
            action = 2 if real.state[1] >= 0 else 0
            observation, reward, terminated, *_ = real.step(action)
            ours.step(torch.tensor([[action - 1.0]]))
            np.testing.assert_allclose(ours.observations[0, 0], observation, atol=1e-7)
            assert (ours.rewards.item(), ours.endings.item() == TERMINATED) == (reward, terminated)
        assert terminated


def test_observation_noise_has_the_stated_variance():
    batch = GameBatch(evomarl.make_env("mountain_car_noisy"), CPU)
    batch.reset(0, torch.arange(20_000))
    errors = batch.observations[:, 0] - batch.states[:, :2]
    np.testing.assert_allclose(errors.T.cov(), 0.01 * np.eye(2), atol=4e-4)


def test_swimmer_matches_the_log_of_couloms_program():
    state = np.array([-0.0453422, 0, 0, -1.35003, 1.5708, -1.79156, -1.4868, 0, 1.4868])
    rates = np.empty(5)
    accelerations(3)(state, np.array([2.5, 2.5]), rates)
    assert rates == pytest.approx([0.284343, 0, -0.36866, 0, 0.36866], abs=1e-4)


def test_a_longer_swimmer_loses_energy_to_drag_alone():
    """The power that the fluid takes, worked out by hand, equals the fall in kinetic energy."""
    n, rng = 5, np.random.default_rng(0)
    state, rates = rng.normal(size=3 + 2 * n), np.empty(2 + n)
    reach = np.tril(np.ones((n, n)), -1) + np.eye(n) / 2

    def motion(state):
        normals = np.stack([-np.sin(state[3 : 3 + n]), np.cos(state[3 : 3 + n])], axis=1)
        relative = reach @ (state[3 + n :, None] * normals)
        return state[:2] + relative - relative.mean(axis=0), normals, state[3 + n :]

    def energy(state):
        velocities, _, spins = motion(state)
        return ((velocities**2).sum() + (spins**2).sum() / 12) / 2

    accelerations(n)(state, np.zeros(n - 1), rates)
    change = 1e-6 * np.r_[rates[:2], 0, state[3 + n :], rates[2:]]
    velocities, normals, spins = motion(state)
    power = -10 * (((velocities * normals).sum(axis=1) ** 2).sum() + (spins**2).sum() / 12)
    assert (energy(state + change) - energy(state - change)) / 2e-6 == pytest.approx(
        power, rel=1e-6
    )
