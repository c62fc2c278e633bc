"""Team Q-learning with the mixer passed in: VDN, QMIX and IQL."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context
from evomarl.envs import Environment
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.learning.adam import Adam
from evomarl.learning.mixers import MIXERS
from evomarl.learning.replay import Chunks, Replay
from evomarl.learning.sequences import sequence_scores
from evomarl.policies import Acting, Team
from evomarl.settings import Count, Positive, Probability, Size, Whole
from evomarl.spaces import Spaces

#: An update on a card is a few hundred launches. One CPU thread makes this many products of a
#: weight and a step in that time.
CARD_PRODUCTS = 5e7
#: Episodes that overflow the buffer are refused if a round's record would take more than this.
MOST_WASTED_BYTES = 2**28


class QSettings(AlgorithmSettings):
    """docs/algorithms.md explains each."""

    mixer: Literal["sum", "monotonic", "independent"]
    episodes_per_round: Count
    updates_per_round: Count
    batch: Count
    chunk: Count
    buffer: Count
    warm_up: Whole
    learning_rate: Positive
    max_gradient_norm: Positive
    loss: Literal["huber", "squared"]
    discount: Probability
    trace: Probability
    double: bool
    truncation: Literal["bootstrap", "terminal"]
    target_every: Count
    epsilon_start: Probability
    epsilon_end: Probability
    epsilon_share: Positive
    horizon: Size | None
    validate_every: Count

    def start(self, context: Context) -> "QLearner":
        return QLearner(self, context)

    def gains_from_a_card(self, environment: Environment, team: Team, threads: int) -> bool:
        return self.batch * self.chunk * team.size >= CARD_PRODUCTS


def _choice_masks(agents: Spaces, device: torch.device) -> Tensor | None:
    """Which outputs belong to each choice, [agents, 1, 1, choices, outputs], if any has several."""
    if (most := max(len(agent.heads) for agent in agents)) == 1:
        return None
    masks = torch.zeros(len(agents), most, max(a.outputs for a in agents), dtype=torch.bool)
    for index, agent in enumerate(agents):
        for head, own in enumerate(agent.head_scores):
            masks[index, head, own] = True
    return masks[:, None, None].to(device)


class QLearner:
    """Each round plays some episodes with exploration, then updates from the replay buffer."""

    stop_reason: str | None = None

    def __init__(self, settings: QSettings, context: Context) -> None:
        self.settings, self.arena = settings, context.arena
        self.team, agents, device = self.arena.team, self.arena.team.agents, self.arena.device
        if any(agent.continuous for agent in agents):
            raise SettingError(
                "Q-learning needs discrete actions; use de, cmaes or nac on this env"
            )
        if settings.warm_up > settings.buffer:
            raise SettingError(f"algo.warm_up={settings.warm_up}: should be at most algo.buffer")
        max_steps, step_bytes = (
            self.arena.environment.max_steps,
            8 * sum(a.inputs + 8 for a in agents),
        )
        played = settings.episodes_per_round * max_steps
        if max_steps > settings.buffer and played * step_bytes > MOST_WASTED_BYTES:
            raise SettingError(
                f"env.max_steps={max_steps}: one episode would overflow algo.buffer="
                f"{settings.buffer}; lower the first, or raise the second"
            )
        sampled = settings.batch * (settings.chunk + 1) * (settings.updates_per_round + 16)
        needed = (played + sampled) * step_bytes
        require_memory(needed, device, "a round of algo.episodes_per_round and algo.batch")

        self._progress = context.schedule(settings.horizon)
        self.mixer, self.replay = (
            MIXERS[settings.mixer](agents),
            Replay(agents, settings.buffer, device),
        )
        mixing = self.mixer.first_weights(
            torch.Generator().manual_seed(derive_seed(self.arena.seed, "mixer"))
        )
        self._sizes = [self.team.size, len(mixing)]
        self.weights = torch.cat([self.team.pack(), mixing]).to(device).requires_grad_()
        self.target = self.weights.detach().clone()
        self.optimiser = Adam(self.weights, settings.learning_rate, settings.max_gradient_norm)
        self._incumbent = context.incumbent
        self._in_choice = _choice_masks(agents, device)
        self._rng, self._rounds, self._loss = torch.Generator(device), 0, math.nan
        lag = torch.arange(settings.chunk, device=device)
        self._later_steps = (
            (settings.discount * settings.trace) ** (lag - lag[:, None]).clamp(min=0)
        ).triu(1)

    @property
    def epsilon(self) -> float:
        settings = self.settings
        fallen = min(self._progress() / settings.epsilon_share, 1.0)
        return settings.epsilon_start + fallen * (settings.epsilon_end - settings.epsilon_start)

    def step(self) -> None:
        settings, current = self.settings, self.weights.detach()[: self.team.size]
        outcomes, tape = self.arena.record(
            current, settings.episodes_per_round, Acting(epsilon=self.epsilon)
        )
        self.replay.add(outcomes, tape, settings.truncation == "bootstrap")
        if len(self.replay) >= settings.warm_up:
            self._rng.manual_seed(derive_seed(self.arena.seed, "replay", self._rounds))
            batches = self.replay.sample(
                settings.updates_per_round, settings.batch, settings.chunk, self._rng
            )
            losses = []
            for chunks in batches:
                losses.append(self.update(chunks))
                if self.arena.meter.out_of_time:
                    break
            self._loss = float(torch.stack(losses).mean())
            if not math.isfinite(self._loss):
                raise TrainingError(
                    f"the loss is {self._loss} after {self.arena.episodes:,} episodes; check the "
                    "rewards, or lower algo.learning_rate. The best team so far is saved"
                )
        self._rounds += 1
        if self._rounds % settings.target_every == 0:
            self.target.copy_(self.weights.detach())

    def update(self, chunks: Chunks) -> Tensor:
        loss = self.loss(chunks)
        self.optimiser.descend(loss)
        return loss.detach()

    def loss(self, chunks: Chunks) -> Tensor:
        """Summed over a chunk's steps, and averaged over the chunks."""
        own, mixing = (
            self.weights.split(self._sizes) if self._sizes[1] else (self.weights, self.weights)
        )
        now = chunks.observations[:, :-1]
        # Only double Q-learning needs the online network's view of the last observation.
        scores = sequence_scores(
            self.team, own, chunks.observations if self.settings.double else now
        )
        taken = (scores[:, :-1] if self.settings.double else scores).gather(-1, chunks.actions)
        values, goals = (
            self.mixer(mixing, self._agent_values(taken), now),
            self.goals(chunks, scores.detach()),
        )
        measure = (
            torch.nn.functional.smooth_l1_loss
            if self.settings.loss == "huber"
            else torch.nn.functional.mse_loss
        )
        total = measure(values * chunks.real, goals * chunks.real, reduction="sum")
        return total / (len(values) * chunks.real.shape[1])

    def _agent_values(self, chosen: Tensor) -> Tensor:
        """An agent with several choices is worth the sum of their values."""
        if self._in_choice is None:
            return chosen.squeeze(-1)
        return (chosen * self._in_choice.any(dim=-1)).sum(dim=-1)

    @torch.no_grad()
    def goals(self, chunks: Chunks, online_scores: Tensor) -> Tensor:
        """Peng's Q(lambda) returns from the target network. With no trace, one-step targets."""
        settings, (own, mixing) = self.settings, self.target.split(self._sizes)
        scores = sequence_scores(self.team, own, chunks.observations)
        judge = online_scores if settings.double else scores
        if chunks.masks is not None:
            judge = judge.masked_fill(~chunks.masks, -math.inf)
        judge = judge.unsqueeze(-2)
        if self._in_choice is not None:
            judge = judge.masked_fill(~self._in_choice, -math.inf)
        best = self._agent_values(scores.gather(-1, judge.argmax(dim=-1)))
        values = self.mixer(mixing, best, chunks.observations)
        rewards = self.arena.soften(chunks.rewards, chunks.earnings)
        goals = torch.addcmul(rewards, chunks.goes_on, values[:, 1:], value=settings.discount)
        if settings.trace:
            goals += self._later_steps @ ((goals - values[:, :-1]) * chunks.real)
        return goals

    def best(self) -> None:
        """Exploring shows no greedy team's return."""

    def nominate(self, closing: bool) -> Tensor | None:
        due = closing or (self._rounds - 1) % self.settings.validate_every == 0
        return self.weights.detach()[None, : self.team.size] if due else None

    def metrics(self) -> dict[str, float]:
        return {
            "greedy_return": self._incumbent.latest,
            "loss": self._loss,
            "epsilon": self.epsilon,
        }

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("optimiser", "replay")}
        return {**parts, "target": self.target, "rounds": self._rounds, "loss": self._loss}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("optimiser", "replay"):
            getattr(self, name).load_state_dict(state[name])
        self.target, self._rounds, self._loss = state["target"], state["rounds"], state["loss"]
