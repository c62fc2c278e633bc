"""Exploration and record-keeping for the engines that play a step at a time."""

import torch
from torch import Tensor

from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.policies import Team
from evomarl.rollout.engine import Trajectories
from evomarl.spaces import action_columns


class Recorder:
    """Explores, and writes each step of a chunk of episodes onto the tape."""

    def __init__(
        self, team: Team, tape: Trajectories, first: int, exploration: float, rng: torch.Generator
    ) -> None:
        self.team, self.tape, self.first, self.exploration, self.rng = (
            team,
            tape,
            first,
            exploration,
            rng,
        )
        self.columns = action_columns(team.agents)

    def see(self, batch: EpisodeBatch, live: Tensor, step: int) -> None:
        tape, rows = self.tape, self.first + live
        tape.observations[rows, step] = batch.observations
        if step:
            tape.rewards[rows, step - 1] = batch.rewards.sum(dim=1).float()
        if batch.masks is not None:
            if tape.masks is None:
                tape.masks = batch.masks.new_ones(
                    *tape.observations.shape[:3], batch.masks.shape[-1]
                )
            tape.masks[rows, step] = batch.masks

    def choose(
        self, agent: int, scores: Tensor, masks: Tensor | None, live: Tensor, step: int
    ) -> Tensor:
        noise = torch.empty_like(scores)
        if self.team.agents[agent].continuous:
            logged = scores + self.exploration * noise.normal_(generator=self.rng)
            action = self.team.choose(agent, logged)
        else:
            straying = (
                torch.empty_like(scores[:, :1]).uniform_(generator=self.rng) < self.exploration
            )
            scores = torch.where(straying, noise.uniform_(generator=self.rng), scores)
            logged = action = self.team.choose(agent, scores, masks)
        self.tape.actions[self.first + live, step, self.columns[agent]] = logged.float()
        return action
