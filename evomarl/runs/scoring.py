"""Score a team on episodes that training never sees."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import derive_seed
from evomarl.policies import Team
from evomarl.rollout import Engine, Outcomes
from evomarl.rollout.engine import plays_alike
from evomarl.rollout.stepped import SteppedEngine

#: Episodes for a point on a curve, and for the final score, on a random game.
COMPILED_EPISODES, HOSTED_EPISODES = (200, 2000), (10, 100)
#: Independent play takes every step of an episode up to this long, and skips a longer one's cycles.
MOST_STEPS_UNSKIPPED = 10_000
#: A difference is clear once it is this many standard errors.
CLEAR = 2


class Score(NamedTuple):
    mean: float
    stderr: float
    episodes: int
    #: The means of the game's named figures.
    figures: Mapping[str, float] = MappingProxyType({})

    @classmethod
    def of(cls, returns: Tensor) -> "Score":
        count = len(returns)
        if count == 1 or bool((returns == returns[0]).all()):  # A mean would add rounding error.
            return cls(float(returns[0]), 0.0, count)
        return cls(float(returns.mean()), float(returns.std()) / math.sqrt(count), count)

    @classmethod
    def of_play(cls, environment: Environment, outcomes: Outcomes) -> "Score":
        figures = environment.mean_figures(outcomes.final_states)
        return cls.of(outcomes.returns)._replace(figures=figures)

    def beats(self, other: "Score") -> bool:
        margin = CLEAR * math.hypot(self.stderr, other.stderr)
        return self.mean > other.mean + margin and not math.isclose(self.mean, other.mean)

    def as_result(self) -> dict[str, Any]:
        result = {"return": self.mean, "figures": dict(self.figures)}
        spread = {"return_stderr": self.stderr, "return_episodes": self.episodes}
        return result if self.episodes == 1 else result | spread


def episode_count(environment: Environment, team: Team, asked: int | None, final: bool) -> int:
    if plays_alike(environment, team):
        return 1
    usual = HOSTED_EPISODES if environment.slow else COMPILED_EPISODES
    return asked or usual[final]


def play_team(engine: Engine, weights: Tensor, count: int, seed: int) -> Outcomes:
    episodes = torch.arange(count, device=engine.device)
    return engine.play(
        weights[None].to(engine.device), episodes * 0, episodes, seed, engine.team.acting
    )


def independent_engine(
    environment: Environment, team: Team, make: Callable[..., Engine] = SteppedEngine
) -> Engine:
    """Plays through the torch module, on the CPU, step by step: a check on the kernels."""
    return make(environment, team, CPU, skip_cycles=environment.max_steps > MOST_STEPS_UNSKIPPED)


def final_seed(seed: int) -> int:
    return derive_seed(seed, "final score")


def final_outcomes(engine: Engine, count: int, seed: int) -> Outcomes:
    """The engine's own team in the episodes that end a run of this seed. It closes the engine."""
    with closing(engine):
        return play_team(engine, engine.team.pack(), count, final_seed(seed))
