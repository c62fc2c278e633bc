"""What random play and standing still earn, without which a return means nothing."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.envs.stepping.trial import Player
from evomarl.kernels.machine import CPU
from evomarl.kernels.random import derive_seed
from evomarl.policies.acting import GREEDY, clip
from evomarl.runs.scoring import MOST_STEPS_UNSKIPPED, Score
from evomarl.spaces import AgentSpace, Spaces

#: Each baseline of a compiled game gets about this many steps, in at most this many episodes.
COMPILED_STEPS, MOST_COMPILED = 200_000, 2000
#: Each of a hosted game gets this share of the episodes that the budget buys, within these counts.
HOSTED_SHARE, LEAST, MOST_HOSTED = 0.025, 2, 100
# All runs of a game share the same baseline episodes.
_SEED = derive_seed("baselines")

Scores = Callable[[AgentSpace, int], Tensor]


class Baselines(NamedTuple):
    #: By `random` and `idle`.
    scores: dict[str, Score]
    #: Whether random play paid some agents, and the team exactly nothing, in every episode.
    zero_sum: bool
    #: The time that an episode of random play took.
    episode_seconds: float

    def as_result(self, team: Score) -> dict[str, Any]:
        known = {name: s for name, s in self.scores.items() if math.isfinite(s.mean)}
        return {
            "baselines": {name: score.mean for name, score in known.items()},
            "baselines_stderr": {name: score.stderr for name, score in known.items()},
            "no_better_than": [name for name, score in known.items() if not team.beats(score)],
            "zero_sum": self.zero_sum and team.mean == team.stderr == 0,
        }


def idle_scores(space: AgentSpace, idle_action: int | None, count: int) -> Tensor:
    """Scores that make an agent stand still, wherever that is allowed."""
    scores = torch.zeros(count, space.outputs, dtype=torch.float64)
    for own, first in zip(space.head_scores, space.first_actions, strict=True):
        scores[:, own.start + (idle_action or 0) - first] = 1
    return scores


def _random_scores(space: AgentSpace, count: int, rng: torch.Generator) -> Tensor:
    scores = torch.rand(count, space.outputs, dtype=torch.float64, generator=rng)
    if space.continuous:
        draws, (low, high) = (
            scores[:, sum(space.heads) :],
            scores.new_tensor([space.low, space.high]),
        )
        bounded = (high - low).isfinite()
        draws.copy_(torch.where(bounded, low.lerp(high, draws), torch.special.ndtri(draws)))
    return scores


def _actions(agents: Spaces, scores: Scores, count: int, masks: Tensor | None) -> Tensor:
    columns = []
    for agent, space in enumerate(agents):
        mask = None if masks is None else masks[:, agent]
        columns.append(clip(space, GREEDY.propose(space, scores(space, count), mask, None)))
    return torch.cat(columns, dim=-1)


def random_player(environment: Environment) -> Player:
    scores = partial(_random_scores, rng=torch.Generator().manual_seed(_SEED))
    return lambda seen, masks: _actions(environment.agents, scores, len(seen), masks)


def _play(batch: EpisodeBatch, environment: Environment, scores: Scores, ids: range) -> Tensor:
    """Each episode's return, earnings and length, as columns, in the order in which they end."""
    batch.shows_endings = False
    batch.reset(_SEED, torch.tensor(ids))
    ended, live = [], len(ids)
    while live:
        batch.step(_actions(environment.agents, scores, live, batch.masks))
        if (over := batch.endings != RUNNING).any():
            ended.append(torch.column_stack([batch.totals / REWARD_UNITS, batch.steps])[over])
            batch.keep((~over).nonzero()[:, 0])
            live -= len(ended[-1])
    return torch.cat(ended)


def _fitting_count(
    environment: Environment, limits: Mapping[str, float], steps: float, seconds: float
) -> int:
    if not environment.slow:
        return max(LEAST, min(COMPILED_STEPS // environment.max_steps, MOST_COMPILED))
    costs = {"episodes": 1, "env_steps": steps, "seconds": seconds}
    affordable = min(limit / costs[name] for name, limit in limits.items())
    return max(LEAST, min(int(HOSTED_SHARE * affordable), MOST_HOSTED))


def measure_baselines(
    environment: Environment, limits: Mapping[str, float], count: int | None = None
) -> Baselines:
    """In `count` episodes each, or in as many as suit a budget with these limits."""
    at_random = partial(_random_scores, rng=torch.Generator().manual_seed(_SEED))

    def idle(space: AgentSpace, live: int) -> Tensor:
        return idle_scores(space, environment.idle_action, live)

    with closing(environment.open_batch(CPU)) as batch:
        started = time.perf_counter()
        # A hosted game's first episodes show what one costs.
        first = LEAST if environment.slow else 0
        played = [_play(batch, environment, at_random, range(first))] if first else []
        seconds = (time.perf_counter() - started) / LEAST if first else 0.0
        steps = float(played[0][:, 2].mean()) if first else 0.0
        count = count or _fitting_count(environment, limits, steps, seconds)
        if count > first:
            played.append(_play(batch, environment, at_random, range(first, count)))
        returns, earnings, _ = torch.cat(played).T
        scores = {"random": Score.of(returns)}
        if environment.can_idle:
            long = environment.compiled and environment.max_steps > MOST_STEPS_UNSKIPPED
            still = environment.open_batch(CPU, skip_cycles=True) if long else batch
            episodes = range(1 if environment.deterministic else count)
            scores["idle"] = Score.of(_play(still, environment, idle, episodes)[:, 0])
    return Baselines(scores, bool(earnings.any() and not returns.any()), seconds)
