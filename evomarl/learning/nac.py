"""Episodic Natural Actor-Critic (Peters and Schaal 2008), for continuous actions."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context
from evomarl.envs import Environment
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels.machine import require_memory
from evomarl.policies import Acting, Network
from evomarl.rollout import Outcomes, Trajectories
from evomarl.settings import Count, Positive
from evomarl.spaces import action_columns

RIDGE = 1e-6


class NACSettings(AlgorithmSettings):
    episodes: Count
    sigma: Positive
    divergence: Positive

    def unsuited(self, environment: Environment) -> str | None:
        chooses = any(agent.heads for agent in environment.agents)
        return "algo=nac needs continuous actions" if chooses else None

    def start(self, context: Context) -> "NaturalActorCritic":
        return NaturalActorCritic(self, context)


class NaturalActorCritic:
    """Acts with Gaussian noise of `sigma` while it learns. The saved team acts without it."""

    stop_reason: str | None = None

    def __init__(self, settings: NACSettings, context: Context) -> None:
        self.settings, self.arena, self.team = settings, context.arena, context.arena.team
        if not all(type(n) is Network and not n.architecture.cell for n in self.team.networks):
            raise SettingError("algo=nac needs policy=linear or policy=mlp")
        inputs = sum(agent.inputs for agent in self.team.agents)
        # A regression with no more episodes than unknowns only fits the noise.
        self._episodes = max(settings.episodes, 2 * (self.team.size + inputs + 1))
        needed = 16 * self._episodes * (self._episodes + inputs * self.arena.environment.max_steps)
        require_memory(needed, self.arena.device, f"NAC with {self.team.size} weights")
        self.weights, self._mean = self.team.pack().to(self.arena.device), math.nan

    def step(self) -> None:
        outcomes, tape = self.arena.record(
            self.weights, self._episodes, Acting(sigma=self.settings.sigma)
        )
        self._mean = float(outcomes.returns.mean())
        if not math.isfinite(self._mean):
            raise TrainingError(f"the mean return is {self._mean}; check the rewards")
        if len(outcomes.returns) < self._episodes:  # The budget has run out.
            return
        scores = self._summed_scores(outcomes, tape)
        gradient = natural_gradient(
            scores,
            tape.observations[:, 0].flatten(1).double(),
            self.arena.soften(outcomes.returns, outcomes.earnings),
        )
        # A step of a fixed KL divergence suits rewards of any scale.
        fisher_norm = (scores @ gradient).square().mean()
        size = (2 * self.settings.divergence / fisher_norm).sqrt().nan_to_num(0.0, 0.0)
        self.weights = self.weights + (size * gradient).float()

    def _summed_scores(self, outcomes: Outcomes, tape: Trajectories) -> Tensor:
        """The gradient of each episode's log-likelihood: [episodes, weights]."""
        copies = self.weights.expand(self._episodes, -1).clone().requires_grad_()
        played, log_likelihood = tape.played(outcomes.lengths).unsqueeze(-1), copies.new_zeros(())
        columns = action_columns(self.team.agents)
        for agent, parameters in enumerate(self.team.split(copies)):
            means, _ = self.team.scores(agent, parameters, tape.observations[:, :-1, agent], None)
            errors = (tape.actions[..., columns[agent]] - means) * played / self.settings.sigma
            log_likelihood = log_likelihood - errors.square().sum() / 2
        return torch.autograd.grad(log_likelihood, copies)[0].double()

    def best(self) -> None:
        """Acting with noise shows no team's own return."""

    def nominate(self, closing: bool) -> Tensor:
        return self.weights[None]

    def metrics(self) -> dict[str, float]:
        return {"mean_return": self._mean}

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "mean": self._mean}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self._mean = state["weights"], state["mean"]


def natural_gradient(scores: Tensor, starts: Tensor, returns: Tensor) -> Tensor:
    """Regress returns on summed scores and start-state features. The scores' part is the answer."""
    features = torch.cat([scores, starts], dim=1)
    features, returns = features - features.mean(dim=0), returns - returns.mean()
    gram = features.T @ features
    gram += torch.diag(RIDGE * gram.diagonal() + 1e-12)
    return torch.linalg.solve(gram, features.T @ returns)[: scores.shape[1]]
