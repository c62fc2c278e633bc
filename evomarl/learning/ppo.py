"""MAPPO (Yu et al. 2022) and IPPO (de Witt et al. 2020): one PPO loop, with either critic."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context, annealed
from evomarl.errors import TrainingError
from evomarl.kernels import Kernel
from evomarl.kernels.adam import Adam
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.learning import surrogate
from evomarl.learning.backprop import Rows
from evomarl.learning.critic import Critic, in_pieces
from evomarl.learning.discounts import Discount, choose_discount
from evomarl.learning.passes import open_pass
from evomarl.learning.surrogate import Choices
from evomarl.policies import Acting
from evomarl.policies.acting import SAMPLED_SPREAD
from evomarl.policies.network import Width
from evomarl.rollout import Outcomes, Trajectories
from evomarl.settings import Count, NonNegative, Positive, Probability, Size

#: A fresh team's scores are multiplied by this, so that it starts with nearly even odds.
FIRST_SHARPNESS = 0.01
#: A round's tape has room for every episode to last to the limit. It stays within this.
MOST_TAPE_BYTES = 2**28
USUAL_STEPS, USUAL_EPOCHS = 16384, 2
#: A Python environment's steps are few and dear. Its rounds are sized so that a run has this many,
#: and each is passed over more often.
SLOW_ROUNDS, LEAST_STEPS, SLOW_EPOCHS = 200, 1024, 6
FIGURES = ("sampled_return", "entropy", "divergence", "clipped", "explained_variance")


class PPOSettings(AlgorithmSettings):
    """docs/algorithms.md explains each."""

    learns_odds: ClassVar[bool] = True

    critic: Literal["team", "own"]
    critic_hidden: tuple[Width, ...]
    critic_activation: Literal["sigmoid", "tanh", "relu"]
    steps_per_round: Count | None
    least_episodes: Count
    epochs: Count | None
    minibatches: Count
    learning_rate: Positive
    max_gradient_norm: Positive
    discount: Discount
    trace: Probability
    clip: Positive
    entropy: NonNegative
    sigma: Positive
    anneal: bool
    horizon: Size | None

    @property
    def reads_global_state(self) -> bool:
        return self.critic == "team"

    def start(self, context: Context) -> "PPO":
        return PPO(self, context)


class PPO:
    """Each round plays whole episodes with the current odds, then passes over them a few times."""

    stop_reason: str | None = None

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        self.settings, self.arena = settings, context.arena
        self._progress, self._forecast = context.schedule(settings.horizon), context.forecast
        team, game, device = self.arena.team, self.arena.environment, self.arena.device
        widest = max(agent.inputs + agent.outputs for agent in team.agents)
        row_bytes = 4 * (len(team.agents) * (widest + 8) + game.global_inputs)
        span = game.max_steps + 1
        episode_bytes = span * row_bytes
        self._episodes = self._episodes_for(game.max_steps)
        self._most_episodes = max(self._episodes, MOST_TAPE_BYTES // episode_bytes)
        if self.arena.episodes and not game.compiled:
            # Its limit may be a mere guess, and a first round of a few steps would be overfitted.
            wanted = self._episodes_for(self.arena.env_steps / self.arena.episodes)
            self._episodes = min(wanted, self._most_episodes)
        what = f"a round of {self._episodes:,} episodes of {game.max_steps:,} steps"
        require_memory(3 * self._episodes * episode_bytes, device, what)

        first = team.pack()
        if context.init is None and team.built_in:
            first = team.sharpened(first, FIRST_SHARPNESS)
        self.weights, self._sampling = first.to(device), Acting.sampling(team.agents)
        sigma = settings.sigma * self._sampling.sigma / SAMPLED_SPREAD or 1.0
        self._log_sigma = torch.tensor([math.log(sigma)], device=device)
        self.optimiser = Adam(self.weights, 0, settings.max_gradient_norm)
        self._sigma_optimiser = Adam(self._log_sigma, 0)
        self._actors = open_pass(team, device, surrogate.surrogate_loss, span)
        self._note_log_odds = Kernel(surrogate.note_log_odds)
        self._actions = surrogate.describe_actions(team.agents).to(device)
        layers = {"hidden": settings.critic_hidden, "activation": settings.critic_activation}
        self.critic = Critic(
            self.arena, settings.critic == "team", layers, settings.max_gradient_norm
        )
        self._has_memory = team.has_memory
        self._discount = choose_discount(settings.discount, game.max_steps)
        self._rounds, self._rewarded = 0, False
        self._figures = dict.fromkeys(FIGURES, math.nan)

    def _episodes_for(self, mean_length: float) -> int:
        steps: float = USUAL_STEPS
        if self.arena.environment.slow:
            steps = min(max(self._forecast("env_steps") / SLOW_ROUNDS, LEAST_STEPS), steps)
        wanted = math.ceil((self.settings.steps_per_round or steps) / mean_length)
        return max(wanted, self.settings.least_episodes)

    @property
    def sigma(self) -> float:
        return math.exp(self._log_sigma) if self._sampling.sigma else 0.0

    def step(self) -> None:
        left = annealed(self._progress()) if self.settings.anneal else 1.0
        acting = Acting(self._sampling.softmax, sigma=self.sigma)
        outcomes, tape = self.arena.record(self.weights, self._episodes, acting)
        length = float(outcomes.lengths.double().mean())
        self._episodes = min(self._episodes_for(length), self._most_episodes)
        self._figures["sampled_return"] = float(outcomes.returns.mean())
        self._rounds += 1
        longest = int(outcomes.lengths.max())
        if not self._has_memory and 4 * longest < self.arena.environment.max_steps:
            tape = tape.cut(longest)
        # Until a reward turns up, every advantage is zero.
        self._rewarded = self._rewarded or bool(tape.rewards.any())
        if self._rewarded:
            self.learn(outcomes, tape, left)
        if not (self.weights.isfinite().all() and math.isfinite(self.sigma)):
            raise TrainingError(
                f"the weights are no longer finite after {self.arena.episodes:,} episodes; check "
                "the rewards, or lower algo.learning_rate. Any earlier team is saved"
            )

    def learn(self, outcomes: Outcomes, tape: Trajectories, left: float) -> None:
        """`left` is the share of the learning rate and the entropy bonus that still applies."""
        settings, critic = self.settings, self.critic
        played = torch.nn.functional.pad(tape.played(outcomes.lengths), (0, 1))
        steps, views = played.flatten().nonzero()[:, 0], critic.views(tape)
        rewards = self.arena.soften(tape.rewards.sum(-1), tape.rewards.clamp(min=0).sum(-1))
        values, goals = critic.judge(outcomes, tape, rewards, self._discount, settings.trace)
        judged = (views.alive & played.view(-1, 1)).flatten().nonzero()[:, 0]
        advantages, met = goals - values, goals.take(judged)
        spread, mean = torch.std_mean(advantages.take(judged), correction=0)
        critic.rescale(met)
        standard_goals = (goals - critic.mean) / critic.spread

        seen, alive = tape.observations.flatten(0, 1), tape.alive.flatten(0, 1)
        weight = settings.minibatches / float((alive & played.view(-1, 1)).sum())
        choices = Choices(
            actions=torch.nn.functional.pad(tape.actions, (0, 0, 0, 1)).flatten(0, 1),
            alive=alive,
            masks=alive.new_ones(0, 0, 0) if tape.masks is None else tape.masks.flatten(0, 1),
            advantages=(advantages - mean) / (spread + 1e-8 * critic.spread),
            log_odds=seen.new_empty(alive.shape),
            agents=self._actions,
            log_sigma=self._log_sigma,
            constants=seen.new_tensor([settings.clip, settings.entropy * left, weight]),
            sums=seen.new_empty(len(steps), surrogate.SUMS),
        )
        for piece in [steps] if self._has_memory else in_pieces(steps):
            scores = self._actors.forward(self.weights, Rows(seen, alive, piece))
            self._note_log_odds(len(piece), scores, torch.empty_like(scores), piece, *choices)

        for optimiser in (self.optimiser, self._sigma_optimiser, critic.optimiser):
            optimiser.learning_rate = settings.learning_rate * left
        for picks in self._minibatches(steps, played):
            gradient = self._actors.gradient(self.weights, Rows(seen, alive, picks), *choices)
            self.optimiser.apply(gradient)
            if self._sampling.sigma:
                slopes = choices.sums[: len(picks), surrogate.SIGMA_SLOPE]
                self._sigma_optimiser.apply(slopes.sum(dim=0, keepdim=True))
            critic.update(views, picks, standard_goals)
            if self.arena.meter.out_of_time:
                break

        means = (choices.sums[: len(picks)].sum(dim=0) / alive[picks].sum()).tolist()
        self._figures |= {
            "entropy": means[surrogate.ENTROPY],
            "divergence": means[surrogate.DIVERGENCE],
            "clipped": means[surrogate.CLIPPED],
            "explained_variance": float(1 - spread**2 / met.var(correction=0)),
        }

    def _minibatches(self, steps: Tensor, played: Tensor) -> Iterator[Tensor]:
        """Rows of the tape. A team with memory gets whole episodes, so it remembers as it did."""
        rng = torch.Generator(steps.device).manual_seed(
            derive_seed(self.arena.seed, "order", self._rounds)
        )
        rows = torch.arange(played.numel(), device=steps.device).view_as(played)
        units = len(played) if self._has_memory else len(steps)
        usual = SLOW_EPOCHS if self.arena.environment.slow else USUAL_EPOCHS
        for _ in range(self.settings.epochs or usual):
            order = torch.randperm(units, generator=rng, device=steps.device)
            for part in order.tensor_split(min(self.settings.minibatches, units)):
                yield rows[part][played[part]] if self._has_memory else steps.index_select(0, part)

    def best(self) -> None:
        """Sampled play shows no team's exact return."""

    def nominate(self, closing: bool) -> Tensor:
        return self.weights[None]

    def metrics(self) -> dict[str, float]:
        return self._figures | ({"sigma": self.sigma} if self._sampling.sigma else {})

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self.optimiser.state_dict(),
            "sigma": self._sigma_optimiser.state_dict(),
            "critic": self.critic.state_dict(),
            "counts": (self._rounds, self._episodes, self._rewarded),
            "figures": dict(self._figures),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self._sigma_optimiser.load_state_dict(state["sigma"])
        self.critic.load_state_dict(state["critic"])
        self._rounds, self._episodes, self._rewarded = state["counts"]
        self._figures = state["figures"]
