"""Team Q-learning with the mixer passed in: VDN, QMIX and IQL."""

import math
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context, annealed
from evomarl.envs import Environment
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels.adam import Adam
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.learning.discounts import Discount, choose_discount
from evomarl.learning.encoding import AUTO_LEAST_SPREAD, scalings
from evomarl.learning.mixers import MIXERS
from evomarl.learning.replay import Chunks, Replay
from evomarl.learning.sequences import SequenceScorer
from evomarl.policies import Acting, Team
from evomarl.policies.encoder import Encoder
from evomarl.rollout import Outcomes, Trajectories
from evomarl.settings import Count, Positive, Probability, Size, Whole
from evomarl.spaces import Spaces

#: An update on a card is a few hundred launches. One CPU thread makes this many products of a
#: weight and a step in that time.
CARD_PRODUCTS = 5e7
#: Episodes that overflow the buffer are refused if a round's record would take more than this.
MOST_WASTED_BYTES = 2**28
#: The episodes of a round. A Python environment plays fewer, so that a run has this many rounds.
USUAL_EPISODES, LEAST_EPISODES, SLOW_ROUNDS = 32, 4, 1500


class QSettings(AlgorithmSettings):
    """docs/algorithms.md explains each."""

    learns_odds: ClassVar[bool] = True
    scales_scores: ClassVar[bool] = True

    mixer: Literal["sum", "monotonic", "independent"]
    episodes_per_round: Count | None
    updates_per_round: Count
    batch: Count
    chunk: Count
    buffer: Count
    warm_up: Whole
    learning_rate: Positive
    max_gradient_norm: Positive
    loss: Literal["huber", "squared"]
    discount: Discount
    trace: Probability
    double: bool
    truncation: Literal["bootstrap", "terminal"]
    target_every: Count
    epsilon_start: Probability
    epsilon_end: Probability
    epsilon_share: Positive
    horizon: Size | None
    validate_every: Count
    memory: Literal["stored", "empty"] = "empty"
    anneal: bool = False
    scale_rewards: bool = False
    sharpness: tuple[Positive, Positive] = (1.0, 4.0)

    @property
    def reads_global_state(self) -> bool:
        return MIXERS[self.mixer].uses_states

    def unsuited(self, environment: Environment) -> str | None:
        reals = any(agent.continuous for agent in environment.agents)
        return "Q-learning needs discrete actions" if reals else None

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
        if settings.warm_up > settings.buffer:
            raise SettingError(f"algo.warm_up={settings.warm_up}: should be at most algo.buffer")
        max_steps, step_bytes = (
            self.arena.environment.max_steps,
            8 * sum(a.inputs + 8 for a in agents),
        )
        played = (settings.episodes_per_round or USUAL_EPISODES) * max_steps
        if max_steps > settings.buffer and played * step_bytes > MOST_WASTED_BYTES:
            raise SettingError(
                f"env.max_steps={max_steps}: one episode would overflow algo.buffer="
                f"{settings.buffer}; lower the first, or raise the second"
            )
        sampled = settings.batch * (settings.chunk + 1) * (settings.updates_per_round + 16)
        needed = (played + sampled) * step_bytes
        require_memory(needed, device, "a round of algo.episodes_per_round and algo.batch")

        self._progress, self._forecast = context.schedule(settings.horizon), context.forecast
        self._online, self._delayed = (SequenceScorer(self.team, device) for _ in range(2))
        self._memory_size = self._online.memory_size if settings.memory == "stored" else 0
        if self._memory_size and not self._online.can_store_memory:
            raise SettingError(
                "the policy's memory cannot be stored, since it grows or is not all tensors by "
                "episode; set algo.memory=empty"
            )
        kind, global_inputs = MIXERS[settings.mixer], self.arena.environment.global_inputs
        everyones = len(agents) * max(agent.inputs for agent in agents)
        self.mixer = kind(len(agents), global_inputs or everyones)
        self.replay = Replay(
            agents, settings.buffer, device, global_inputs * kind.uses_states, self._memory_size
        )
        self._state_scaling: Encoder | None = None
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
        self._discount, self._reward_scale = choose_discount(settings.discount, max_steps), 1.0
        self._samples, self._gap = self.team.acting.softmax and self.team.built_in, 1.0
        lag = torch.arange(settings.chunk, device=device)
        self._later_steps = (
            (self._discount * settings.trace) ** (lag - lag[:, None]).clamp(min=0)
        ).triu(1)

    @property
    def epsilon(self) -> float:
        settings = self.settings
        fallen = min(self._progress() / settings.epsilon_share, 1.0)
        return settings.epsilon_start + fallen * (settings.epsilon_end - settings.epsilon_start)

    def _player(self) -> Tensor:
        """The team as it acts. One that samples has its values scaled to Boltzmann's odds."""
        values = self.weights.detach()[: self.team.size]
        if not self._samples:
            return values
        first, last = self.settings.sharpness
        return self.team.sharpened(values, first * (last / first) ** self._progress() / self._gap)

    @torch.no_grad()
    def _action_gap(self, chunks: Chunks) -> float:
        """How far the values of a choice's allowed options lie from their mean.

        It is a root mean square, since a median would be set by the steps in which nothing matters.
        """
        scores = self._online(self.weights[: self.team.size], chunks.observations, chunks.memory)
        allowed = (
            torch.ones_like(scores, dtype=torch.bool) if chunks.masks is None else chunks.masks
        )
        allowed = allowed.unsqueeze(-2) & (True if self._in_choice is None else self._in_choice)
        options = scores.unsqueeze(-2).where(allowed, math.nan)
        gaps = (options - options.nanmean(dim=-1, keepdim=True)).abs().nanmean(dim=-1)
        return float(gaps.where(gaps > 0, math.nan).square().nanmean().sqrt().nan_to_num())

    def _round_size(self) -> int:
        usual = USUAL_EPISODES
        if self.arena.environment.slow:
            usual = min(max(int(self._forecast("episodes") / SLOW_ROUNDS), LEAST_EPISODES), usual)
        return self.settings.episodes_per_round or usual

    def step(self) -> None:
        settings, current = self.settings, self.weights.detach()[: self.team.size]
        acting = Acting(self._samples, self.epsilon)
        outcomes, tape = self.arena.record(self._player(), self._round_size(), acting)
        self._keep(outcomes, tape, current)
        if settings.scale_rewards:
            self._reward_scale = 1 / (self.replay.reward_spread() or 1)
        if settings.anneal:
            self.optimiser.learning_rate = settings.learning_rate * annealed(self._progress())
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
            if self._samples:
                self._gap = self._action_gap(chunks) or self._gap
            if not math.isfinite(self._loss):
                raise TrainingError(
                    f"the loss is {self._loss} after {self.arena.episodes:,} episodes; check the "
                    "rewards, or lower algo.learning_rate. The best team so far is saved"
                )
        self._rounds += 1
        if self._rounds % settings.target_every == 0:
            self.target.copy_(self.weights.detach())

    def _keep(self, outcomes: Outcomes, tape: Trajectories, acted_with: Tensor) -> None:
        memories = None
        if self._memory_size:
            seen = tape.observations[:, : int(outcomes.lengths.max()) + 1].permute(2, 1, 0, 3)
            memories = self._delayed.memories(acted_with, seen)
        if self.mixer.uses_states and tape.global_states is not None:
            if self._state_scaling is None:
                met = tape.global_states[tape.played(outcomes.lengths, extra=1)]
                (self._state_scaling,) = scalings([met], AUTO_LEAST_SPREAD)
            tape.global_states = self._state_scaling(tape.global_states)
        self.replay.add(outcomes, tape, self.settings.truncation == "bootstrap", memories)

    def _states(self, chunks: Chunks) -> Tensor:
        """The game's global states, or else all the observations end to end."""
        if chunks.states is None:
            return chunks.observations.movedim(0, -2).flatten(-2)
        return chunks.states

    def update(self, chunks: Chunks) -> Tensor:
        loss = self.loss(chunks)
        self.optimiser.descend(loss)
        return loss.detach()

    def loss(self, chunks: Chunks) -> Tensor:
        """Summed over a chunk's steps, and averaged over the chunks."""
        own, mixing = (
            self.weights.split(self._sizes) if self._sizes[1] else (self.weights, self.weights)
        )
        # Only double Q-learning needs the online network's view of the last observation.
        seen = chunks.observations if self.settings.double else chunks.observations[:, :-1]
        scores = self._online(own, seen, chunks.memory)
        taken = (scores[:, :-1] if self.settings.double else scores).gather(-1, chunks.actions)
        values = self.mixer(mixing, self._agent_values(taken), self._states(chunks)[:-1])
        goals = self.goals(chunks, scores.detach())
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
        scores = self._delayed(own, chunks.observations, chunks.memory)
        judge = online_scores if settings.double else scores
        if chunks.masks is not None:
            judge = judge.masked_fill(~chunks.masks, -math.inf)
        judge = judge.unsqueeze(-2)
        if self._in_choice is not None:
            judge = judge.masked_fill(~self._in_choice, -math.inf)
        best = self._agent_values(scores.gather(-1, judge.argmax(dim=-1)))
        values = self.mixer(mixing, best, self._states(chunks))
        rewards = self.arena.soften(chunks.rewards, chunks.earnings) * self._reward_scale
        goals = torch.addcmul(rewards, chunks.goes_on, values[:, 1:], value=self._discount)
        if settings.trace:
            goals += self._later_steps @ ((goals - values[:, :-1]) * chunks.real)
        return goals

    def best(self) -> None:
        """Exploring shows no greedy team's return."""

    def nominate(self, closing: bool) -> Tensor | None:
        due = closing or (self._rounds - 1) % self.settings.validate_every == 0
        return self._player()[None] if due else None

    def metrics(self) -> dict[str, float]:
        return {
            "greedy_return": self._incumbent.latest,
            "loss": self._loss,
            "epsilon": self.epsilon,
        }

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("optimiser", "replay")}
        if self._state_scaling:
            parts["state_scaling"] = self._state_scaling.describe()
        return {
            **parts,
            "target": self.target,
            "rounds": self._rounds,
            "loss": self._loss,
            "gap": self._gap,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("optimiser", "replay"):
            getattr(self, name).load_state_dict(state[name])
        self._gap = state.get("gap", self._gap)
        if "state_scaling" in state:
            self._state_scaling = Encoder(**state["state_scaling"])
        self.target, self._rounds, self._loss = state["target"], state["rounds"], state["loss"]
