"""A Python environment whose step keeps a core busy for about a millisecond."""

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv


class SlowPendulum(PendulumEnv):
    def step(self, action):
        sum(i * i for i in range(20_000))
        return super().step(action)


gymnasium.register("SlowPendulum-v0", SlowPendulum, max_episode_steps=50)
