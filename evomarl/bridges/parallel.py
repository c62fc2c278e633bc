"""The compiled games through PettingZoo's parallel API. It needs the pettingzoo extra."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from evomarl.bridges.exports import OneEpisode
from evomarl.envs.game import Environment
from evomarl.errors import SettingError
from evomarl.spaces import agent_name

try:
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise SettingError('PettingZoo is missing; run pip install ".[pettingzoo]"') from error


class ParallelGame(ParallelEnv):
    """An agent that finishes early, as in Switch, is terminated and leaves `agents`."""

    metadata = {"name": "evomarl", "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, game: Environment, render_mode: str | None = None) -> None:
        self._episode, self.render_mode = OneEpisode(game, render_mode), render_mode
        self.possible_agents = [agent_name(game.agents, i) for i in range(len(game.agents))]
        self.agents: list[Any] = []
        self._spaces = {
            name: self._episode.spaces(i) for i, name in enumerate(self.possible_agents)
        }
        size = game.global_inputs or sum(agent.inputs for agent in game.agents)
        self.state_space = Box(-np.inf, np.inf, (size,))
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self._spaces[agent][0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[agent][1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        seen = self._episode.reset(self._rng)
        return dict(zip(self.agents, seen, strict=True)), {
            name: self._episode.info(i) for i, name in enumerate(self.agents)
        }

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        given = [actions[name] if name in self.agents else None for name in self.possible_agents]
        seen, rewards, over, out_of_time = self._episode.step(given)
        live = {name: self.possible_agents.index(name) for name in self.agents}
        terminated = {name: over or not self._episode.batch.alive[0, i] for name, i in live.items()}
        truncated = {name: out_of_time and not terminated[name] for name in live}
        self.agents = [name for name in live if not (terminated[name] or truncated[name])]
        observations = {name: seen[i] for name, i in live.items()}
        earned = {name: rewards[i] for name, i in live.items()}
        return (
            observations,
            earned,
            terminated,
            truncated,
            {name: self._episode.info(i) for name, i in live.items()},
        )

    def state(self) -> np.ndarray:
        return self._episode.global_state()

    def render(self) -> Any:
        return self._episode.render()
