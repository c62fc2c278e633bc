"""VDN with the thesis's settings, as a plain per-agent, per-step loop on the real ma-gym."""

import collections
import copy
import random
import time

import torch
from torch import nn

BATCH, CHUNK, UPDATES, DISCOUNT, WARM_UP = 32, 10, 10, 0.99, 2000


class Agent(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU())
        self.cell, self.head = nn.GRUCell(32, 32), nn.Linear(32, actions)

    def forward(self, x, memory):
        memory = self.cell(self.body(x), memory)
        return self.head(memory), memory


def team_values(agents, observations, memory):
    results = [agent(observations[:, i], memory[:, i]) for i, agent in enumerate(agents)]
    return (torch.stack(part, dim=1) for part in zip(*results, strict=True))


class PlainVDN:
    def __init__(self, env):
        self.env, self.buffer, self.episodes = env, collections.deque(maxlen=50_000), 0
        self.agents = nn.ModuleList(Agent(space.shape[0], 5) for space in env.observation_space)
        self.target = copy.deepcopy(self.agents)
        self.optimiser = torch.optim.Adam(self.agents.parameters(), 1e-3)

    @torch.no_grad()
    def play(self, epsilon):
        seen, over = torch.tensor(self.env.reset()), False
        memory = torch.zeros(1, len(self.agents), 32)
        while not over:
            values, memory = team_values(self.agents, seen[None], memory)
            greedy = values[0].argmax(dim=1).tolist()
            actions = [random.randrange(5) if random.random() < epsilon else a for a in greedy]
            after, rewards, dones, _ = self.env.step(actions)
            after, over = torch.tensor(after), all(dones)
            self.buffer.append(
                (
                    seen,
                    torch.tensor(actions),
                    torch.tensor(float(sum(rewards))),
                    after,
                    torch.tensor(float(not over)),
                )
            )
            seen = after

    def update(self):
        starts = [random.randrange(len(self.buffer) - CHUNK) for _ in range(BATCH)]
        steps = [self.buffer[start + t] for t in range(CHUNK) for start in starts]
        columns = (
            torch.stack(column).unflatten(0, (CHUNK, BATCH)) for column in zip(*steps, strict=True)
        )
        memory = target_memory = torch.zeros(BATCH, len(self.agents), 32)
        loss = 0
        for seen, actions, reward, after, goes_on in zip(*columns, strict=True):
            values, memory = team_values(self.agents, seen, memory)
            with torch.no_grad():
                future, target_memory = team_values(self.target, after, target_memory)
                goal = reward + DISCOUNT * goes_on * future.amax(dim=2).sum(dim=1)
            loss += nn.functional.smooth_l1_loss(
                values.gather(2, actions[..., None]).sum(dim=(1, 2)), goal
            )
            memory, target_memory = (
                held * goes_on[:, None, None] for held in (memory, target_memory)
            )
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.agents.parameters(), 5)
        self.optimiser.step()

    def episodes_per_second(self, episodes):
        """After the warm-up, whose episodes have no updates."""
        while len(self.buffer) < WARM_UP:
            self.play(0.9)
        started = time.perf_counter()
        for _ in range(episodes):
            self.play(0.9)
            for _ in range(UPDATES):
                self.update()
            self.episodes += 1
            if self.episodes % 20 == 0:
                self.target.load_state_dict(self.agents.state_dict())
        return episodes / (time.perf_counter() - started)
