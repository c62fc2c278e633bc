"""Score a team on episodes that training never sees."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.envs.hosted import Hosted
from evomarl.kernels.random import derive_seed
from evomarl.policies import Team
from evomarl.rollout import Engine
from evomarl.rollout.stepped import SteppedEngine

#: Episodes for a point on a curve, and for the final score, on a random game.
COMPILED_EPISODES, HOSTED_EPISODES = (200, 2000), (10, 100)


class Score(NamedTuple):
    mean: float
    stderr: float
    episodes: int

    def as_result(self) -> dict[str, Any]:
        if self.episodes == 1:
            return {"return": self.mean}
        return {"return": self.mean, "return_stderr": self.stderr, "return_episodes": self.episodes}


def episode_count(environment: Environment, asked: int | None, final: bool) -> int:
    if environment.deterministic:
        return 1
    return (
        asked or (HOSTED_EPISODES if isinstance(environment, Hosted) else COMPILED_EPISODES)[final]
    )


def score(engine: Engine, weights: Tensor, count: int, seed: int) -> Score:
    episodes = torch.arange(count, device=engine.device)
    returns = engine.play(weights[None], torch.zeros_like(episodes), episodes, seed).returns
    stderr = float(returns.std()) / math.sqrt(count) if count > 1 else 0.0
    return Score(float(returns.mean()), stderr, count)


class CurveScorer:
    """Scores every point of a curve on the same episodes, so only a new team moves it."""

    def __init__(self, engine: Engine, asked: int | None, seed: int) -> None:
        self.episodes = episode_count(engine.environment, asked, final=False)
        self._engine, self._seed = engine, derive_seed(seed, "curve")
        self._last: tuple[Tensor, Score] | None = None

    def __call__(self, weights: Tensor) -> Score:
        if self._last is None or not torch.equal(self._last[0], weights):
            self._last = weights.clone(), score(self._engine, weights, self.episodes, self._seed)
        return self._last[1]


def final_score(environment: Environment, team: Team, asked: int | None, seed: int) -> Score:
    """Through the torch module, on the CPU and with no cycle skipped: a check on the kernels."""
    engine = SteppedEngine(environment, team, torch.device("cpu"), skip_cycles=False)
    try:
        count = episode_count(environment, asked, final=True)
        return score(engine, team.pack(), count, derive_seed(seed, "final score"))
    finally:
        engine.close()
