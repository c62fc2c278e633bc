"""A short look at random play, from which a run learns what kind of game it has."""

from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.envs.game import RUNNING
from evomarl.kernels.machine import CPU
from evomarl.runs.baselines import random_player

EPISODES, STEPS = 6, 50


class Glimpse(NamedTuple):
    #: [steps, episodes, agents], and NaN once an episode is over.
    rewards: Tensor
    #: The sum of all that was observed.
    seen: float

    @property
    def paid_after_penalties(self) -> float:
        """The share of an agent's steps that pay, from its first penalty on."""
        blamed = ((self.rewards < 0).cumsum(dim=0) > 0) & self.rewards.isfinite()
        return float((self.rewards[blamed] > 0).sum() / blamed.sum().clamp(min=1))


def glimpse(environment: Environment) -> Glimpse:
    """The same episodes every time, if the environment obeys its seed."""
    shape = (STEPS, EPISODES, len(environment.agents))
    rewards, seen = torch.full(shape, torch.nan, dtype=torch.float64), 0.0
    player, live = random_player(environment), torch.arange(EPISODES)
    with closing(environment.open_batch(CPU)) as batch:
        batch.reset(0, live)
        for step in range(STEPS):
            seen += float(batch.observations.double().sum())
            batch.step(player(batch.observations, batch.masks))
            rewards[step, live] = batch.rewards
            going = (batch.endings == RUNNING).nonzero()[:, 0]
            if len(going) == 0:
                break
            batch.keep(going)
            live = live[going]
    return Glimpse(rewards, seen)
