"""Evolution strategies (Salimans et al. 2017), with low-rank noise that is never held in full."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from evomarl.algorithm import Context, Schedule, annealed
from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.evolution.gaps import hopeful, unit_gaps
from evomarl.evolution.heats import Heats
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, SearchSettings
from evomarl.evolution.step_size import first_sigma, narrowed
from evomarl.kernels.adam import Adam
from evomarl.kernels.machine import require_memory
from evomarl.policies import Team
from evomarl.policies.cloud import Cloud, team_blocks
from evomarl.settings import Count, NonNegative, Positive, Probability, Size, resolve_size

USUAL_SIGMA = 0.25
#: Real actions need precision, so a team without choices gets less noise, and moves this many times
#: as many sigmas.
REALS_SIGMA, REALS_REACH = 0.1, 2
#: A saved team's weights are at least this many sigmas in size.
WEIGHT_SIGMAS = 5
#: A matrix with more rows than this gets smaller steps, so that its sums move no further.
USUAL_ROWS = 32
#: The learning rate is for this many pairs. Fewer give a noisier gradient, and take shorter steps.
USUAL_PAIRS = 512
#: On a Python environment, a run with fewer episodes than this must take longer steps to get
#: anywhere: by the root of the ratio, and up to this many times the learning rate.
AMPLE_EPISODES, LONGEST_STEP = 1e6, 2
#: The population stops growing at this many members, or when its factors are this many numbers.
MOST_MEMBERS, MOST_FACTORS = 2**14, 2**24


class Pace(NamedTuple):
    """The defaults that depend on what a step costs."""

    popsize: int
    growth: float
    hopeful_share: float


def pace_of(environment: Environment) -> Pace:
    if environment.compiled:
        return Pace(256, 2, 0.7)
    return Pace(32, 0.3, 0.3) if environment.slow else Pace(environment.thrifty_batch, 2, 0.3)


class ESSettings(SearchSettings):
    """docs/algorithms.md explains each."""

    uses_noise: ClassVar[bool] = False
    # Agents with their own networks find roles, but each added weight slows the search.
    most_unshared_weights: ClassVar[int] = 1300

    growth: NonNegative | None
    rank: Count
    heats: Count
    sigma: Positive | None
    learning_rate: Positive
    weight_scale: Positive | None
    hopeful_share: Probability | None
    horizon: Size | None

    def first_size(self, environment: Environment, team: Team) -> int:
        return resolve_size(self.popsize or pace_of(environment).popsize, team.size)

    def episodes_at_once(self, environment: Environment, team: Team) -> int:
        return self.first_size(environment, team)

    def start(self, context: Context) -> "EvolutionStrategy":
        problem, schedule = TeamProblem(context.arena), context.schedule(self.horizon)
        return EvolutionStrategy(problem, self, schedule, context.init, context.forecast)


def pair_gaps(returns: Tensor, hope: float) -> Tensor:
    """By how much each pair's first member beat its second, in units of the usual gap.

    A share `hope` of that goes by hopeful returns. The rest counts a rare disaster in full.
    """
    plain = unit_gaps(returns[::2], returns[1::2])
    hopes = hopeful(returns).where(returns.isfinite(), returns)
    return torch.lerp(plain, unit_gaps(hopes[::2], hopes[1::2]), hope).float()


class EvolutionStrategy(Searcher):
    """Each mirrored pair plays one fresh episode, and Adam moves the centre along their gaps."""

    saved = ("_optimiser", "_sigma", "_mean_return", "_pairs", "_start", "_warm", "_heats")

    def __init__(
        self,
        problem: TeamProblem,
        settings: ESSettings,
        schedule: Schedule,
        init: Tensor | None = None,
        forecast: Callable[[str], float] | None = None,
    ) -> None:
        super().__init__(problem)
        team, device = problem.arena.team, problem.device
        self.settings, self._schedule, self._warm = settings, schedule, init is not None
        size = settings.first_size(problem.arena.environment, team)
        if size < 2 or size % 2:
            raise SettingError(f"algo.popsize={size}: should be even")
        pace = pace_of(problem.arena.environment)
        self._forecast = forecast if problem.arena.environment.slow and not self._warm else None
        self._growth = pace.growth if settings.growth is None else settings.growth
        self._hope = (
            pace.hopeful_share if settings.hopeful_share is None else settings.hopeful_share
        )
        self._blocks = blocks = team_blocks(team)
        numbers = settings.rank * sum(map(sum, blocks))
        self._pairs = self._first_pairs = size // 2
        self._most_pairs = max(self._pairs, min(MOST_MEMBERS // 2, MOST_FACTORS // numbers))
        needed = 8 * self._pairs * numbers + 32 * team.size
        require_memory(needed, device, f"algo.popsize={size} with {team.size:,} weights")
        problem.arena.require_room(size, 1)

        # A fresh team starts with even odds. Greedy ties would all go to the first action.
        even = team.built_in and team.acting.softmax
        fresh = team.sharpened(team.pack(), 0) if even else team.pack()
        self._start = (fresh if init is None else init).to(device).clone()
        self.centre = self._start.clone()
        self._optimiser = Adam(self.centre, 0)
        chooses = any(agent.heads for agent in team.agents)
        self._usual_sigma, self._reach = (USUAL_SIGMA, 1) if chooses else (REALS_SIGMA, REALS_REACH)
        self._sigma = settings.sigma or self._usual_sigma
        self._mean_return: Tensor | float = math.nan  # Reading it would wait for a card.
        self._heats = Heats(problem.arena, 1 if self._warm else settings.heats)

        sizes = torch.tensor(blocks)
        scales = (USUAL_ROWS / sizes[:, 0]).sqrt().clamp(max=1)
        self._weight_scales = scales.repeat_interleave(sizes.prod(dim=1)).to(device)
        # Two factors multiply, so each carries the root of the scale.
        self._factor_scales = scales.sqrt().repeat_interleave(sizes.sum(dim=1)).to(device)

    def _cloud(self, pairs: int, sigma: float) -> Cloud:
        """Factors of plus or minus one give every weight noise of the same size."""
        rank = self.settings.rank
        factors = self.centre.new_empty(pairs, rank, len(self._factor_scales))
        sizes = self._factor_scales * math.sqrt(sigma / math.sqrt(rank))
        factors.random_(2, generator=self.rng).mul_(2 * sizes).sub_(sizes)
        return Cloud(self.centre, self._blocks, factors)

    def _fit_sigma(self) -> None:
        """A gradient learner's weights are small, and the usual steps would wipe them out."""
        scales = self._weight_scales
        size = float((self.centre / scales).square().mean().sqrt())
        largest = min(self._usual_sigma, size / WEIGHT_SIGMAS or math.inf)
        self._sigma = first_sigma(
            self.settings.sigma, self.problem.arena, self.centre, largest, scales
        )

    def _step(self) -> None:
        settings, arena = self.settings, self.problem.arena
        if self._steps_count == 0 and self._warm:
            self._fit_sigma()
        grown = self._first_pairs + int(self._growth * self._heats.age / 2)
        self._pairs = pairs = min(grown, self._most_pairs)
        progress = self._schedule()
        sigma = narrowed(self._sigma, progress)
        cloud = self._cloud(pairs, sigma)
        members = torch.arange(2 * pairs, device=self.centre.device)
        episodes = arena.new_episodes(pairs).repeat_interleave(2)
        returns = arena.returns(cloud, members, episodes[:, None])[:, 0]
        self._mean_return = returns.where(returns.isfinite(), math.nan).nanmean()
        if not self._noisy:
            self._set_aside(cloud[returns.argmax(keepdim=True)])

        share = 0.0 if self._warm else self._hope
        gaps = pair_gaps(returns, max(1 - progress / share, 0.0) if share else 0.0)
        rate = settings.learning_rate * self._step_length() * annealed(progress)
        self._move(cloud.weighted_noise(gaps) / (sigma * math.sqrt(pairs)), rate)
        if (weights := self._heats.advance(self.centre, self._start, progress)) is not None:
            self._optimiser = Adam(self.centre.copy_(weights), 0)

    def _step_length(self) -> float:
        """As a multiple of the learning rate."""
        usual = math.sqrt(self._pairs / USUAL_PAIRS)
        if self._forecast is None:
            return usual
        hasty = usual * math.sqrt(AMPLE_EPISODES / max(self._forecast("episodes"), 1))
        return max(usual, min(hasty, LONGEST_STEP))

    def _move(self, gradient: Tensor, rate: float) -> None:
        """`rate` is in units of sigma, so that a smaller fitted sigma also takes shorter steps."""
        before, step = self.centre.clone(), rate * self._reach * self._sigma
        self._optimiser.learning_rate = step
        self._optimiser.apply(-gradient)
        self.centre.sub_(before).mul_(self._weight_scales).add_(before)
        if scale := self.settings.weight_scale:
            # With this pull, steps that are pure noise leave a weight about `scale` sigmas away.
            self.centre.lerp_(self._start, min((rate / scale) ** 2 / 2, 1.0))

    def best(self) -> None:
        """The centre is never played, and its members are played in float32."""

    def _pick(self) -> tuple[Tensor, float]:
        return self._tournament_winner()

    def nominate(self, closing: bool) -> Tensor:
        self._set_aside(self.centre[None])
        teams, self._shortlist = self._shortlist, None
        assert teams is not None
        return teams

    def metrics(self) -> dict[str, float]:
        sigma = narrowed(self._sigma, self._schedule())
        return {"mean_return": float(self._mean_return), "popsize": 2 * self._pairs, "sigma": sigma}
