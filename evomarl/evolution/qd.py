"""Quality-diversity search: MAP-Elites (Mouret and Clune 2015) over hashed behaviours."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from evomarl.algorithm import Context
from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.evolution.cells import Cells, league_of
from evomarl.evolution.de.modules import Modules
from evomarl.evolution.de.selection import copy_rows
from evomarl.evolution.de.variation import Variation
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, SearchSettings, diversity, finite_mean
from evomarl.kernels import Kernel, lane_count, thread
from evomarl.kernels.machine import require_memory
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import below, either_side, start_stream, uniform32
from evomarl.policies import Team
from evomarl.rollout import Outcomes
from evomarl.rollout.engine import plays_alike
from evomarl.settings import Count, NonNegative, Positive, Probability, Repeats, resolve

#: The archive takes at most this much memory, whatever `cells` asks for.
MOST_ARCHIVE_BYTES = 2**28
#: With `popsize=null`: episodes in a generation, and the most memory that its children take.
COMPILED_EPISODES, HOSTED_EPISODES, MOST_CHILD_BYTES = 8192, 256, 2**26
CONTENDERS = 64


class QDSettings(SearchSettings):
    """docs/algorithms.md explains each."""

    uses_noise: ClassVar[bool] = False
    takes_leniency: ClassVar[bool] = False  # An elite keeps its score for good.

    popsize: Annotated[Count, Field(ge=8)] | None
    litter: Count
    cells: Count
    bounds: Positive
    most_redrawn: Count
    de_share: Probability
    F: Annotated[Positive, Field(le=2)]
    CR: Probability
    focus: NonNegative
    greed: NonNegative
    descriptor: str | None
    resolution: Positive
    episodes: Repeats

    def children(self, environment: Environment, team: Team) -> int:
        """The size of a generation."""
        played = HOSTED_EPISODES if environment.slow else COMPILED_EPISODES
        played //= 1 if plays_alike(environment, team) else self.episodes
        return self.popsize or max(8, min(played, MOST_CHILD_BYTES // (4 * team.size)))

    def episodes_at_once(self, environment: Environment, team: Team) -> int:
        each = 1 if plays_alike(environment, team) else self.episodes
        return each * self.children(environment, team)

    def start(self, context: Context) -> "QualityDiversity":
        return QualityDiversity(TeamProblem.for_run(context, self.bounds), self, context.init)


def _mutate(
    i: int,
    lane: int,
    children: Array,
    elites: Array,
    slots: Array,
    most: int,
    bound: float,
    seed: int,
    generation: int,
) -> None:
    """Copy an elite, and redraw between 1 and `most` weights, with small counts the likelier."""
    copy_rows(i, lane, children, elites, slots)
    rng = thread.local.array(1, np.uint64)
    start_stream(rng, seed + 1, generation, i)
    for _ in range(1 + below(rng, 1 + below(rng, most))):
        column, value = below(rng, children.shape[1]), either_side(uniform32(rng), bound)
        if column % lane_count() == lane:  # Only the lane that copied a column may overwrite it.
            children[i, column] = value


def _final_state(outcomes: Outcomes) -> Tensor:
    return outcomes.final_states


class QualityDiversity(Searcher):
    """Keeps the best team for each behaviour, and breeds from the good and the little tried.

    On a random game every team plays the same few episodes, so that scores stay comparable, and a
    tournament on fresh ones picks the team to hand over.
    """

    saved = ("cells", "_mean", "_episodes")

    def __init__(
        self, problem: TeamProblem, settings: QDSettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        self.settings, self._init = settings, init
        self._episodes = problem.arena.new_episodes(settings.episodes if self._noisy else 1)
        d = problem.solution_length
        size = settings.children(problem.arena.environment, problem.arena.team)
        capacity = max(1, min(settings.cells, MOST_ARCHIVE_BYTES // (4 * d)))
        # The children, DE's donors, and on a card this launch's and the last one's transposed copy.
        copies = 2 if problem.device.type == "cpu" else 4
        needed = 4 * d * (copies * size + 3 * capacity)
        require_memory(needed, problem.device, f"algo.popsize={size} with {d} weights")
        problem.arena.require_room(size, len(self._episodes))
        try:
            self._describe: Callable[[Outcomes], Tensor] = (
                resolve(settings.descriptor) if settings.descriptor else _final_state
            )
        except (ImportError, AttributeError, ValueError) as error:
            raise SettingError(f"algo.descriptor={settings.descriptor}: {error}") from error
        self.cells, self._children = Cells(capacity, d, problem.device), problem.make_zeros(size, d)
        self._rows = torch.arange(size, device=problem.device)
        self._copy, self._mutate = Kernel(copy_rows, rows=True), Kernel(_mutate, rows=True)
        self._mean, self._empty = torch.zeros(()), True

        # DE needs a few parents to take differences between.
        crossed = round(settings.de_share * size)
        self._donors = problem.make_zeros(crossed if crossed >= 4 else 0, d)
        modules = Modules(popsize=size, F=settings.F, CR=settings.CR, base="target")
        self._vary = Variation(modules, torch.float32, "saturate")
        self._rates = problem.make_tensor([[settings.F], [settings.CR]]).repeat(1, size)
        self._bounds = problem.make_tensor([[-settings.bounds], [settings.bounds]]).repeat(1, d)

    def _step(self) -> None:
        self._empty = self._empty and not self.cells
        if self._empty:
            self._children.uniform_(-self.settings.bounds, self.settings.bounds, generator=self.rng)
            if self._init is not None and self._steps_count == 0:
                self._children[0] = self._init
        else:
            self._breed()
        utility, behaviours, leagues = self._play()
        self.cells.insert(self._children, utility, behaviours, leagues)
        self._mean = utility
        if not self._noisy:
            self._elite.offer(self._children, utility)

    def _favourites(self) -> Tensor:
        # An elite may owe its place to luck in the fixed episodes, so a few children come too.
        return torch.cat([self.cells.best(CONTENDERS), self._children[: CONTENDERS // 8]])

    def _breed(self) -> None:
        settings, crossed, elites = self.settings, len(self._donors), self.cells.weights
        size = len(self._rows)
        slots = self.cells.choose(-(-size // settings.litter), size, settings.focus, settings.greed)
        self._mutate(
            size - crossed,
            children=self._children[crossed:],
            elites=elites,
            slots=slots[crossed:],
            most=settings.most_redrawn,
            bound=settings.bounds,
            seed=self._seed,
            generation=self._steps_count,
        )
        if crossed:
            self._copy(crossed, self._donors, elites, slots)
            self._vary(
                trials=self._children,
                members=self._donors,
                archive=self._donors,
                archived=self._rows,
                ranking=self._rows,
                rates=self._rates,
                bounds=self._bounds,
                pull=1.0,
                dither=0.0,
                seed=self._seed,
                generation=self._steps_count,
            )

    def _play(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each child's utility, its behaviour in the first episode, and its league."""
        size, count = len(self._rows), len(self._episodes)
        outcomes = self.problem.arena.play(
            self._children, self._rows.repeat_interleave(count), self._episodes.repeat(size)
        )
        firsts = Outcomes(*(field[::count] for field in outcomes))
        if game := self.problem.arena.environment.compiled:
            firsts = firsts._replace(final_states=game.as_numbers(firsts.final_states))
        behaviours = self._behaviours(firsts)
        returns, earnings = (
            sums.view(size, count).mean(dim=1) for sums in (outcomes.returns, outcomes.earnings)
        )
        return self._utility(returns), behaviours, league_of(earnings)

    def _behaviours(self, outcomes: Outcomes) -> Tensor:
        try:
            described = torch.as_tensor(self._describe(outcomes), device=self.problem.device)
            if len(described) != len(self._rows):
                raise ValueError(f"it gave {len(described)} rows for {len(self._rows)} teams")
        except Exception as error:
            raise SettingError(f"algo.descriptor={self.settings.descriptor}: {error!r}") from error
        if described.is_floating_point():
            described = (described / self.settings.resolution).nan_to_num(0.0, 0.0, 0.0).floor()
        return described.reshape(len(described), -1).long()

    def metrics(self) -> dict[str, float]:
        return {
            "mean_return": finite_mean(self._mean),
            "diversity": diversity(self._children),
            "behaviours": len(self.cells),
        }
