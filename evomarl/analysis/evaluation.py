"""Score a saved team: in our game, in the real package, or with one agent idle."""

from contextlib import closing
from typing import Any

import torch
from torch import Tensor

from evomarl.analysis.saved_run import SavedRun
from evomarl.bridges.twins import twin
from evomarl.envs import Environment
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.policies import GREEDY, Team
from evomarl.rollout.stepped import SteppedEngine
from evomarl.runs.baselines import idle_scores
from evomarl.runs.scoring import Score, episode_count, final_score, independent_engine

#: Unlikely to be a run's own seed, so the episodes are not those of its final score.
SEED = 1_000_003


def evaluate(run: SavedRun, episodes: int | None, seed: int | None, real: bool = False) -> Score:
    environment = twin(run.config["env"], run.environment) if real else run.environment
    count = episodes or episode_count(environment, run.team, None, final=True)
    return final_score(
        independent_engine(environment, run.team), count, SEED if seed is None else seed
    )


class _OneIdle(SteppedEngine):
    """The agents take turns, by the episode's id, to stand still whatever their networks say."""

    def propose(self, batch: EpisodeBatch, episodes: Tensor, *others: Any) -> list[Tensor]:
        proposed = super().propose(batch, episodes, *others)
        idlers = episodes % len(self.team.agents)
        for agent, space in enumerate(self.team.agents):
            rows = (idlers == agent).nonzero()[:, 0]
            scores = idle_scores(space, self.environment.idle_action, len(rows))
            mask = None if batch.masks is None else batch.masks[rows, agent]
            proposed[agent][rows] = GREEDY.propose(space, scores, mask, None)
        return proposed


def idle_returns(environment: Environment, team: Team, episodes: int, seed: int) -> list[float]:
    """The team's return with each agent idle in turn. Empty if the game has no way to idle."""
    if not environment.can_idle:
        return []
    count = episode_count(environment, team, episodes, final=True)
    ids = torch.arange(count * len(team.agents))
    with closing(independent_engine(environment, team, _OneIdle)) as engine:
        played = engine.play(team.pack()[None], ids * 0, ids, seed, team.acting)
    return played.returns.view(count, -1).mean(dim=0).tolist()
