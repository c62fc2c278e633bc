"""Score a saved team: in our game, in the real ma-gym, or with one agent idle."""

import torch
from torch import Tensor

from evomarl.analysis.saved_run import SavedRun
from evomarl.envs import Environment
from evomarl.envs.ma_gym_twins import twin
from evomarl.policies import Team
from evomarl.runs.scoring import Score, final_score


def evaluate(run: SavedRun, episodes: int | None, seed: int, real: bool = False) -> Score:
    environment = twin(run.config["env"], run.environment) if real else run.environment
    return final_score(environment, run.team, episodes, seed)


class _WithIdleAgent(Team):
    def __init__(self, team: Team, idle: int, action: int) -> None:
        super().__init__(team.agents, list(team.networks), list(team.encoders))
        self._idle, self._action = idle, action

    def choose(self, agent: int, scores: Tensor, masks: Tensor | None = None) -> Tensor:
        if agent != self._idle:
            return super().choose(agent, scores, masks)
        if self.agents[agent].continuous:
            return super().choose(agent, torch.zeros_like(scores))
        return torch.full((len(scores), 1), self._action)


def idle_returns(environment: Environment, team: Team, episodes: int, seed: int) -> list[float]:
    """The team's return with each agent idle in turn. Empty if the game has no way to idle."""
    if environment.idle_action is None and not all(agent.continuous for agent in team.agents):
        return []
    variants = (
        _WithIdleAgent(team, idle, environment.idle_action or 0) for idle in range(len(team.agents))
    )
    return [final_score(environment, variant, episodes, seed).mean for variant in variants]
