"""Random search, the thesis's baseline and the slides' random weight guessing."""

import numpy as np
import torch
from torch import Tensor

from evomarl.algorithm import Context
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, SearchSettings, diversity, finite_mean
from evomarl.kernels import Kernel, lane_count, thread, unsigned
from evomarl.kernels.machine import require_memory
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import column_uniform, either_side, next_bits, start_stream
from evomarl.settings import Positive, Size, resolve_size

#: On a random game, this many of each generation go on to the next tournament.
CONTENDERS = 4


class RandomSettings(SearchSettings):
    popsize: Size
    bounds: Positive

    def start(self, context: Context) -> "RandomSearch":
        return RandomSearch(TeamProblem.for_run(context, self.bounds), self, context.init)


def _guess(i: int, lane: int, values: Array, bound: float, seed: int, generation: int) -> None:
    rng = thread.local.array(1, np.uint64)
    start_stream(rng, seed, generation, i)
    key, row = next_bits(rng), values[i]
    for j in range(lane, len(row), lane_count()):
        row[unsigned(j)] = either_side(column_uniform(key, j), bound)


class RandomSearch(Searcher):
    """Draws `popsize` teams at a time, uniformly within the bounds, and keeps the best."""

    saved = ("_mean",)

    def __init__(
        self, problem: TeamProblem, settings: RandomSettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        size = resolve_size(settings.popsize, problem.solution_length)
        require_memory(12 * size * problem.solution_length, problem.device, f"algo.popsize={size}")
        self._bounds, self._init = settings.bounds, init
        self._values = problem.make_zeros(size, problem.solution_length)
        self._mean = torch.zeros(())
        self._guess = Kernel(_guess, rows=True)

    def _step(self) -> None:
        problem, values = self.problem, self._values
        self._guess(len(values), values, self._bounds, self._seed, self._steps_count)
        if self._init is not None and self._steps_count == 0:
            values[0] = self._init
        if self._noisy:
            rivals = torch.arange(len(values), device=problem.device)[None]
            self._mean, scores = (line[0] for line in problem.compare(values, rivals, 1))
            self._set_aside(values[scores.argsort(descending=True, stable=True)[:CONTENDERS]])
        else:
            self._mean = problem.score(values)
            self._elite.offer(values, self._mean)

    def _favourites(self) -> Tensor:
        return self._values[:0]  # Each generation has set its best aside already.

    def metrics(self) -> dict[str, float]:
        return {"mean_return": finite_mean(self._mean), "diversity": diversity(self._values)}
