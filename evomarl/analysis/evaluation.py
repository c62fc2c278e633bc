"""Score a saved team: in our game, in the real ma-gym, or with one agent idle."""

from collections.abc import Container

import torch
from torch import Tensor

from evomarl.analysis.saved_run import SavedRun
from evomarl.envs import Environment
from evomarl.envs.ma_gym_twins import twin
from evomarl.policies import LINEAR, Team, make_team
from evomarl.runs.scoring import Score, final_score


def evaluate(run: SavedRun, episodes: int | None, seed: int, real: bool = False) -> Score:
    environment = twin(run.config["env"], run.environment) if real else run.environment
    return final_score(environment, run.team, episodes, seed)


class _Overruled(Team):
    """A team in which some agents idle, or act at random, whatever their networks say."""

    def __init__(self, team: Team, agents: Container[int], action: int | None) -> None:
        super().__init__(team.agents, list(team.networks), list(team.encoders))
        self._overruled, self._action = agents, action
        self._rng = torch.Generator().manual_seed(0)

    def choose(self, agent: int, scores: Tensor, masks: Tensor | None = None) -> Tensor:
        space = self.agents[agent]
        if agent not in self._overruled:
            return super().choose(agent, scores, masks)
        if self._action is None:
            draws = torch.empty_like(scores).uniform_(generator=self._rng)
            if space.continuous:
                draws = scores.new_tensor(space.low).lerp(scores.new_tensor(space.high), draws)
            return super().choose(agent, draws, masks)
        if space.continuous:
            return super().choose(agent, torch.zeros_like(scores))
        return torch.full((len(scores), 1), self._action)


def idle_returns(environment: Environment, team: Team, episodes: int, seed: int) -> list[float]:
    """The team's return with each agent idle in turn. Empty if the game has no way to idle."""
    if environment.idle_action is None and not all(agent.continuous for agent in team.agents):
        return []
    variants = (
        _Overruled(team, [a], environment.idle_action or 0) for a in range(len(team.agents))
    )
    return [final_score(environment, variant, episodes, seed).mean for variant in variants]


def reference_returns(environment: Environment) -> dict[str, Score]:
    """What random play and standing still earn on a random game."""
    team = make_team(environment.agents, LINEAR)
    actions = {"random play": None, "standing still": environment.idle_action or 0}
    return {
        name: final_score(environment, _Overruled(team, range(len(team.agents)), action), None, 0)
        for name, action in actions.items()
    }
