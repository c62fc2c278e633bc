"""Training play: picks the engine, hands out episode ids, and counts what is spent."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.envs import Environment, Game
from evomarl.kernels.random import derive_seed
from evomarl.machine import require_memory
from evomarl.policies import Team
from evomarl.rollout.engine import Engine, Outcomes, Trajectories
from evomarl.rollout.fused import FusedEngine
from evomarl.rollout.stepped import SteppedEngine

#: Up to this many episodes at once, asking how much memory is free would only cost time.
ALWAYS_FITS = 2**17


def make_engine(environment: Environment, team: Team, device: torch.device) -> Engine:
    """The fastest engine that can play this team in this environment."""
    if isinstance(environment, Game) and team.architecture is not None:
        return FusedEngine(environment, team, device)
    return SteppedEngine(environment, team, device)


class Arena:
    """All play that an algorithm learns from goes through here, so budgets are comparable."""

    def __init__(self, engine: Engine, seed: int = 0) -> None:
        self.engine, self.seed = engine, seed
        self.environment, self.team, self.device = engine.environment, engine.team, engine.device
        self.episodes = 0
        self._episode_seed = derive_seed(seed, "training")
        self._next_id = 0
        # Counted on the device, so that play never waits for it.
        self._steps = torch.zeros((), dtype=torch.int64, device=self.device)
        self._simulated = torch.zeros_like(self._steps)

    @property
    def env_steps(self) -> int:
        return int(self._steps)

    @property
    def simulated_steps(self) -> int:
        return int(self._simulated)

    def require_room(self, teams: int, each: int) -> None:
        """Refuse a round of play whose outcomes would not fit in memory."""
        if teams * each > ALWAYS_FITS:
            game = self.environment
            seen = sum(agent.inputs for agent in game.agents)
            state = game.state_size if isinstance(game, Game) else seen
            what = f"playing {teams:,} teams in {each:,} episodes each"
            require_memory(teams * each * 8 * (state + 12), self.device, what)

    def new_episodes(self, count: int) -> Tensor:
        """Ids of episodes that no team has played yet."""
        self._next_id += count
        return torch.arange(self._next_id - count, self._next_id, device=self.device)

    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor) -> Outcomes:
        """Play `weights[rows[i]]` in the episode `episodes[i]`, for each i."""
        return self._count(self.engine.play(weights, rows, episodes, self._episode_seed))

    def sample(self, weights: Tensor, rows: Tensor, count: int) -> Tensor:
        """Returns, [rows, count], in fresh episodes that all the rows share."""
        return self.returns(weights, rows, self.new_episodes(count).expand(rows.shape[0], -1))

    def returns(self, weights: Tensor, rows: Tensor, episodes: Tensor) -> Tensor:
        """Returns for each row in its own line of `episodes`, [rows, count].

        A return that is not finite becomes minus infinity, so that it loses every comparison.
        """
        count = episodes.shape[1]
        played = self.play(
            weights, rows if count == 1 else rows.repeat_interleave(count), episodes.flatten()
        )
        return played.returns.nan_to_num_(-math.inf, -math.inf, -math.inf).view(-1, count)

    def record(
        self, weights: Tensor, count: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        """Play one team in fresh episodes, and keep every step."""
        episodes = self.new_episodes(count)
        outcomes, tape = self.engine.record(weights, episodes, self._episode_seed, exploration)
        return self._count(outcomes), tape

    def _count(self, outcomes: Outcomes) -> Outcomes:
        self.episodes += outcomes.returns.shape[0]
        self._steps += outcomes.lengths.sum()
        self._simulated += outcomes.simulated.sum()
        return outcomes

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "next_id": self._next_id,
            "env_steps": self.env_steps,
            "simulated_steps": self.simulated_steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes, self._next_id = state["episodes"], state["next_id"]
        self._steps.fill_(state["env_steps"])
        self._simulated.fill_(state["simulated_steps"])
