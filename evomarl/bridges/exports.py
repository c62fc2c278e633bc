"""The compiled games as Gymnasium and PettingZoo environments."""

from typing import Any

import gymnasium
import numpy as np
import torch

from evomarl.envs.game import TERMINATED, TRUNCATED, Environment, Game
from evomarl.envs.picture import render
from evomarl.envs.stepping.batch import GameBatch
from evomarl.errors import SettingError


class OneEpisode:
    """A game played one episode at a time, with arrays in and out."""

    def __init__(self, game: Environment, render_mode: str | None) -> None:
        if not isinstance(game, Game):
            raise SettingError("only a compiled game can be exported")
        self.game, self.render_mode, self.batch = (
            game,
            render_mode,
            GameBatch(game, torch.device("cpu")),
        )
        self.over = True

    def spaces(self) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
        space = self.game.agents[0]
        observations = gymnasium.spaces.Box(-np.inf, np.inf, (space.inputs,), np.float32)
        if space.continuous:
            return observations, gymnasium.spaces.Box(
                np.array(space.low, "f"), np.array(space.high, "f")
            )
        return observations, gymnasium.spaces.Discrete(space.outputs)

    def reset(self, rng: np.random.Generator) -> np.ndarray:
        self.batch.reset(int(rng.integers(2**62)), torch.zeros(1, dtype=torch.int64))
        self.over = False
        return self.batch.observations[0].numpy().copy()

    def step(self, actions: list[Any]) -> tuple[np.ndarray, list[float], bool, bool]:
        if self.over:
            raise gymnasium.error.ResetNeeded("call reset() to start an episode")
        space, row = (
            self.game.agents[0],
            np.array(actions, dtype=np.float64).reshape(len(actions), -1),
        )
        # Compiled rules index tables with an action, and check nothing.
        if space.continuous:
            valid = row.shape[1] == space.outputs and not np.isnan(row).any()
            row = row.clip(space.low, space.high) if valid else row
        else:
            valid = row.shape[1] == 1 and bool(np.isin(row, range(space.outputs)).all())
        if not valid:
            raise SettingError(f"the actions {actions} are not in {self.spaces()[1]}")
        self.batch.step(torch.from_numpy(row).view(1, -1))
        ending = int(self.batch.endings)
        self.over = bool(ending)
        seen, rewards = self.batch.observations[0].numpy().copy(), self.batch.rewards[0].tolist()
        return seen, rewards, ending == TERMINATED, ending == TRUNCATED

    def finished(self, agent: int) -> bool:
        return bool(self.game.finished(self.batch.states[0].numpy(), agent))

    def render(self) -> Any:
        if self.render_mode == "rgb_array" and self.game.picture:
            return np.array(render(self.game.picture(self.batch.states[0].numpy())))
        return None


class GymnasiumGame(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, game: Environment, render_mode: str | None = None) -> None:
        if len(game.agents) != 1:
            raise SettingError(
                "a Gymnasium environment has one agent; use parallel_env for this game"
            )
        self._episode, self.render_mode = OneEpisode(game, render_mode), render_mode
        self.observation_space, self.action_space = self._episode.spaces()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._episode.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, rewards, terminated, truncated = self._episode.step([action])
        return seen[0], rewards[0], terminated, truncated, {}

    def render(self) -> Any:
        return self._episode.render()
