"""EvoTorch's PGPE and SNES, made to meet the training loop's protocol."""

from typing import Any, Literal

from evotorch import SolutionBatch
from evotorch.algorithms import PGPE, SNES
from torch import Tensor

from evomarl.algorithm import Context
from evomarl.errors import SettingError
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, SearchSettings, finite_mean
from evomarl.evolution.step_size import DEFAULT_SIGMA, first_sigma, usual_sigma
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.settings import Positive, Size, resolve_size

#: With all scores tied, the spread drifts without limit, and would overflow in the end.
SIGMA_RANGE = 1e4


class GaussianSettings(SearchSettings):
    method: Literal["pgpe", "snes"]
    popsize: Size
    sigma: Positive | None
    center_learning_rate: Positive
    stdev_learning_rate: Positive

    def start(self, context: Context) -> "GaussianSearch":
        return GaussianSearch(TeamProblem.for_run(context, DEFAULT_SIGMA), self, context.init)


class GaussianSearch(Searcher):
    saved = ("_first_sigma",)

    def __init__(
        self, problem: TeamProblem, settings: GaussianSettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        size, d = resolve_size(settings.popsize, problem.solution_length), problem.solution_length
        if size < 4 or size % 2:
            raise SettingError(f"algo.popsize={size}: should be even, and at least 4")
        require_memory(32 * size * d, problem.device, f"algo.popsize={size} with {d} weights")
        self.settings, self._size, self._init = settings, size, init
        self._first_sigma = settings.sigma or usual_sigma(problem.arena)
        self._begin()

    def _begin(self) -> None:
        problem, settings, sigma = self.problem, self.settings, self._first_sigma
        centre = problem.make_zeros(problem.solution_length) if self._init is None else self._init
        # PGPE's rate is a length, so it must shrink with a fitted step size. SNES's is a ratio.
        fitted = settings.method == "pgpe" and settings.sigma is None
        self._search = {"pgpe": PGPE, "snes": SNES}[settings.method](
            problem,
            popsize=self._size,
            stdev_init=sigma,
            center_init=centre,
            center_learning_rate=settings.center_learning_rate * (sigma if fitted else 1),
            stdev_learning_rate=settings.stdev_learning_rate,
            stdev_min=sigma / SIGMA_RANGE,
            stdev_max=sigma * SIGMA_RANGE,
            optimizer=None if settings.method == "snes" else "clipup",
        )

    def _step(self) -> None:
        if self._steps_count == 0 and self._init is not None:
            self._first_sigma = first_sigma(self.settings.sigma, self.problem.arena, self._init)
            self._begin()
        self.problem.manual_seed(derive_seed(self._seed, self._steps_count))
        self._search.step()
        if not self._noisy:
            self._elite.offer(*self._population())

    def _favourites(self) -> Tensor:
        return self._search._distribution.mu[None]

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
        self._begin()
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
