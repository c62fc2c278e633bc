"""EvoTorch's PGPE and SNES, made to meet the training loop's protocol."""

from typing import Any, Literal

from evotorch import SolutionBatch
from evotorch.algorithms import PGPE, SNES
from torch import Tensor

from evomarl.algorithm import AlgorithmSettings, Context
from evomarl.errors import SettingError
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, finite_mean
from evomarl.kernels.random import derive_seed
from evomarl.machine import require_memory
from evomarl.settings import Positive, Size, resolve_size

#: With all scores tied, the spread drifts without limit, and would overflow in the end.
SIGMA_RANGE = 1e4


class GaussianSettings(AlgorithmSettings):
    method: Literal["pgpe", "snes"]
    popsize: Size
    sigma: Positive
    center_learning_rate: Positive
    stdev_learning_rate: Positive

    def start(self, context: Context) -> "GaussianSearch":
        return GaussianSearch(TeamProblem.for_run(context, self.sigma), self, context.init)


class GaussianSearch(Searcher):
    def __init__(
        self, problem: TeamProblem, settings: GaussianSettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        size, d = resolve_size(settings.popsize, problem.solution_length), problem.solution_length
        if size < 4 or size % 2:
            raise SettingError(f"algo.popsize={size}: should be even, and at least 4")
        require_memory(32 * size * d, problem.device, f"algo.popsize={size} with {d} weights")
        self._search = {"pgpe": PGPE, "snes": SNES}[settings.method](
            problem,
            popsize=size,
            stdev_init=settings.sigma,
            center_init=problem.make_zeros(d) if init is None else init,
            center_learning_rate=settings.center_learning_rate,
            stdev_learning_rate=settings.stdev_learning_rate,
            stdev_min=settings.sigma / SIGMA_RANGE,
            stdev_max=settings.sigma * SIGMA_RANGE,
            optimizer=None if settings.method == "snes" else "clipup",
        )

    def _step(self) -> None:
        self.problem.manual_seed(derive_seed(self._seed, self._steps_count))
        self._search.step()
        if not self._noisy:
            self._elite.offer(*self._population())
        elif self._elite.tournament_due(self.problem.arena):
            self._elite.hold_tournament(self.problem.arena, self._search._distribution.mu[None])

    def _population(self) -> tuple[Tensor, Tensor]:
        batch = self._search.population
        return batch.access_values(keep_evals=True), batch.access_evals(0)

    def metrics(self) -> dict[str, float]:
        spread = float(self._search._distribution.sigma.mean())
        return {"mean_return": finite_mean(self._population()[1]), "diversity": spread}

    # EvoTorch saves a searcher only by pickling it, so these two reach inside.

    def state_dict(self) -> dict[str, Any]:
        search, (values, evals) = self._search, self._population()
        inner = {"mu": search._distribution.mu, "sigma": search._distribution.sigma}
        velocity = search._optimizer and search._optimizer._velocity
        return {
            **super().state_dict(),
            **inner,
            "velocity": velocity,
            "values": values,
            "evals": evals,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        search = self._search
        search._distribution = search._distribution.modified_copy(
            mu=state["mu"], sigma=state["sigma"]
        )
        if search._optimizer:
            search._optimizer._velocity = state["velocity"]
        search._population, search._first_iter = (
            SolutionBatch(self.problem, len(state["evals"]), empty=True),
            False,
        )
        search._population.set_values(state["values"])
        search._population.set_evals(state["evals"])
