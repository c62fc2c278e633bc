"""Score a saved team: in our game, in the real ma-gym, or with one agent idle."""

from torch import Tensor

from evomarl.analysis.saved_run import SavedRun
from evomarl.bridges.ma_gym_twins import twin
from evomarl.envs import Environment
from evomarl.policies import Team
from evomarl.runs.baselines import idle_scores
from evomarl.runs.scoring import Score, episode_count, final_score


def evaluate(run: SavedRun, episodes: int | None, seed: int, real: bool = False) -> Score:
    environment = twin(run.config["env"], run.environment) if real else run.environment
    count = episodes or episode_count(environment, None, final=True)
    return final_score(environment, run.team, count, seed)


class _OneIdle(Team):
    """A team in which one agent stands still, whatever its network says."""

    def __init__(self, team: Team, agent: int, idle_action: int | None) -> None:
        super().__init__(team.agents, list(team.networks), list(team.encoders))
        self._idler, self._idle_action = agent, idle_action

    def choose(self, agent: int, scores: Tensor, masks: Tensor | None = None) -> Tensor:
        if agent == self._idler:
            scores = idle_scores(self.agents[agent], self._idle_action, len(scores))
        return super().choose(agent, scores, masks)


def idle_returns(environment: Environment, team: Team, episodes: int, seed: int) -> list[float]:
    """The team's return with each agent idle in turn. Empty if the game has no way to idle."""
    if not environment.can_idle:
        return []
    count = episode_count(environment, episodes, final=True)
    variants = (_OneIdle(team, a, environment.idle_action) for a in range(len(team.agents)))
    return [final_score(environment, variant, count, seed).mean for variant in variants]
