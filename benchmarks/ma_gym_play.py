"""The thesis's way to score a team: the real ma-gym, one episode at a time, with torch modules."""

import torch

from benchmarks.timing import rate
from evomarl.configs import compose
from evomarl.envs.adapters import make_ma_gym
from evomarl.envs.ma_gym_twins import twin_arguments
from evomarl.machine import torch_threads


def real_game(preset, *overrides):
    id, arguments = twin_arguments(compose([f"env={preset}", *overrides])["env"])
    return make_ma_gym(id, **arguments)


def real_rate(preset, unit, seconds=1.5):
    """Episodes or steps a second, with fresh random linear agents in each episode."""
    env = real_game(preset)
    spaces = zip(env.observation_space, env.action_space, strict=True)
    agents = [torch.nn.Linear(seen.shape[0], actions.n, bias=False) for seen, actions in spaces]

    @torch.no_grad()
    def episode():
        for agent in agents:
            agent.weight.uniform_(-7, 7)
        observations, dones, steps = env.reset(), [False], 0
        while not all(dones):
            inputs = (torch.tensor(seen, dtype=torch.float32) for seen in observations)
            actions = [int(agent(x).argmax()) for agent, x in zip(agents, inputs, strict=True)]
            observations, _, dones, _ = env.step(actions)
            steps += 1
        return 1 if unit == "episodes" else steps

    with torch_threads(1):
        return rate(episode, seconds)
