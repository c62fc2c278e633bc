"""Quality-diversity search: MAP-Elites (Mouret and Clune 2015) over hashed behaviours."""

import math
import pkgutil
from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context
from evomarl.errors import SettingError
from evomarl.evolution.cells import Cells
from evomarl.evolution.de.modules import Modules
from evomarl.evolution.de.selection import copy_rows
from evomarl.evolution.de.variation import Variation
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, diversity, finite_mean
from evomarl.kernels import Kernel, thread
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import below, start_stream, uniform32
from evomarl.machine import require_memory
from evomarl.rollout import Outcomes
from evomarl.settings import Count, Positive, Probability

#: The archive takes at most this much memory, whatever `cells` asks for.
MOST_ARCHIVE_BYTES = 2**28
CONTENDERS = 64


class QDSettings(AlgorithmSettings):
    """docs/algorithms.md explains each."""

    popsize: Annotated[Count, Field(ge=8)]
    parents: Count
    cells: Count
    bounds: Positive
    most_redrawn: Count
    de_share: Probability
    F: Annotated[Positive, Field(le=2)]
    CR: Probability
    greed: Positive
    descriptor: str | None
    resolution: Positive
    episodes: Count
    patience: Count | None

    def start(self, context: Context) -> "QualityDiversity":
        return QualityDiversity(TeamProblem.for_run(context, self.bounds), self, context.init)


def _redraw(
    i: int, lane: int, children: Array, most: int, bound: float, seed: int, generation: int
) -> None:
    """Redraw between 1 and `most` weights, with small counts the likelier."""
    rng = thread.local.array(1, np.uint64)
    start_stream(rng, seed + 1, generation, i)
    for _ in range(1 + below(rng, 1 + below(rng, most))):
        value = np.float32(bound) * (np.float32(2) * uniform32(rng) - np.float32(1))
        children[i, below(rng, children.shape[1])] = value


def _final_state(outcomes: Outcomes) -> Tensor:
    return outcomes.final_states


class QualityDiversity(Searcher):
    """Keeps the best team for each behaviour, and breeds from the good and the little tried.

    On a random game every team plays the same few episodes, so that scores stay comparable, and a
    tournament on fresh ones picks the team to hand over.
    """

    saved = ("cells", "_episodes", "_record", "_flat", "restarts", "_mean")

    def __init__(
        self, problem: TeamProblem, settings: QDSettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        self._prepare(problem)
        self._report_best()
        self.settings, self._init, size, d = (
            settings,
            init,
            settings.popsize,
            problem.solution_length,
        )
        capacity = max(1, min(settings.cells, MOST_ARCHIVE_BYTES // (4 * d)))
        require_memory(
            12 * d * (size + capacity), problem.device, f"algo.popsize={size} with {d} weights"
        )
        try:
            self._describe: Callable[[Outcomes], Tensor] = (
                pkgutil.resolve_name(settings.descriptor) if settings.descriptor else _final_state
            )
        except (ImportError, AttributeError, ValueError) as error:
            raise SettingError(f"algo.descriptor={settings.descriptor}: {error}") from error
        self.cells, self._children = Cells(capacity, d, problem.device), problem.make_zeros(size, d)
        self._episodes = problem.arena.new_episodes(settings.episodes if self._noisy else 1)
        self._rows = torch.arange(size, device=problem.device)
        self._copy, self._redraw = Kernel(copy_rows, rows=True), Kernel(_redraw)
        self._record, self._flat, self.restarts, self._mean = -math.inf, 0, 0, torch.zeros(())

        # DE needs a few parents to take differences between.
        crossed = round(settings.de_share * size)
        self._crossed = crossed if crossed >= 4 else 0
        modules = Modules(popsize=size, F=settings.F, CR=settings.CR, base="target")
        self._vary, self._donors = (
            Variation(modules, torch.float32, "saturate"),
            problem.make_zeros(self._crossed, d),
        )
        self._rates = problem.make_tensor([[settings.F], [settings.CR]]).repeat(1, size)
        self._bounds = problem.make_tensor([[-settings.bounds], [settings.bounds]]).repeat(1, d)

    def _step(self) -> None:
        if self._flat == 0 and self._record == -math.inf:
            self._children.uniform_(-self.settings.bounds, self.settings.bounds, generator=self.rng)
            if self._init is not None and self._steps_count == 0:
                self._children[0] = self._init
        else:
            self._breed()
        utility, behaviours = self._play()
        self.cells.insert(self._children, utility, behaviours)
        self._mean = utility
        arena = self.problem.arena
        if not self._noisy:
            self._elite.offer(self._children, utility)
        elif self._elite.tournament_due(arena):
            self._elite.hold_tournament(arena, self.cells.best(CONTENDERS))
        self._watch_for_stall()

    def _breed(self) -> None:
        settings, crossed = self.settings, self._crossed
        slots = self.cells.choose(settings.parents, settings.popsize, settings.greed)
        mutated = self._children[crossed:]
        self._copy(len(mutated), mutated, self.cells.weights, slots[crossed:])
        self._redraw(
            len(mutated),
            mutated,
            settings.most_redrawn,
            settings.bounds,
            self._seed,
            self._steps_count,
        )
        if crossed:
            self._copy(crossed, self._donors, self.cells.weights, slots)
            self._vary(
                *(self._children, self._donors, self._donors, self._rows, self._rows),
                *(self._rates, self._bounds, 1.0, 0.0, self._seed, self._steps_count),
            )

    def _play(self) -> tuple[Tensor, Tensor]:
        size, count = len(self._rows), len(self._episodes)
        outcomes = self.problem.arena.play(
            self._children, self._rows.repeat(count), self._episodes.repeat_interleave(size)
        )
        behaviours = self._describe(Outcomes(*(field[:size] for field in outcomes))).reshape(
            size, -1
        )
        if behaviours.is_floating_point():
            behaviours = (behaviours / self.settings.resolution).nan_to_num(0.0, 0.0, 0.0).floor()
        return self._utility(outcomes.returns.view(count, size).mean(dim=0)), behaviours.long()

    def _watch_for_stall(self) -> None:
        self._flat += 1
        if self._steps_count % 10:
            return
        if (best := float(self.cells.utility.max())) > self._record:
            self._record, self._flat = best, 0
        elif self.settings.patience and self._flat >= self.settings.patience:
            self.cells.clear()
            self._episodes = self.problem.arena.new_episodes(len(self._episodes))
            self._record, self._flat, self.restarts = -math.inf, 0, self.restarts + 1

    def metrics(self) -> dict[str, float]:
        return {
            "mean_return": finite_mean(self._mean),
            "diversity": diversity(self._children),
            "behaviours": len(self.cells),
            "restarts": self.restarts,
        }
