"""CMA-ES (Hansen 2016) on EvoTorch's, ranked by a noise handler, with IPOP restarts."""

import math
import warnings
from typing import Any, Literal

import evotorch.algorithms
import torch
from torch import Tensor

from evomarl.algorithm import Context
from evomarl.errors import SettingError
from evomarl.evolution.plateau import Plateau
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import Searcher, SearchSettings, finite_mean
from evomarl.evolution.step_size import DEFAULT_SIGMA, first_sigma, usual_sigma
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.settings import Count, Positive, Size, resolve_size

#: Above this many weights, `covariance=auto` keeps only the diagonal.
FULL_COVARIANCE_LIMIT = 500
#: A step size this many times larger or smaller than at the start has run away or converged.
SIGMA_RANGE = 1e6
MOST_DOUBLINGS = 6
#: A sampling team's returns are noisy, and a large population averages that out.
SAMPLING_POPSIZE = 100
_DISTRIBUTION = ("m", "sigma", "C", "A", "p_sigma", "p_c", "_steps_count")


class CMASettings(SearchSettings):
    popsize: Size | None
    sigma: Positive | None
    covariance: Literal["auto", "full", "separable"]
    patience: Count | None

    def start(self, context: Context) -> "RestartingCMAES":
        return RestartingCMAES(TeamProblem.for_run(context, DEFAULT_SIGMA), self, context.init)


class RacedCMAES(evotorch.algorithms.CMAES):
    """One descent of CMA-ES, whose candidates `TeamProblem.compare` ranks."""

    def __init__(self, problem: TeamProblem, **settings: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # EvoTorch's own use of torch and NumPy.
            super().__init__(problem, **settings)
        self._rivals = torch.arange(self.popsize, device=problem.device)[None]
        self._zs, self._ys = problem.make_empty(2, self.popsize, problem.solution_length)
        # pycma's lazy gap. EvoTorch factorises five times as often, which costs more than play.
        gap = 0.5 / (problem.solution_length * float(self.c_1 + self.c_mu))
        self.decompose_C_freq = 1 if self.separable else max(1, int(gap))

    def sample_distribution(self, num_samples: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Into the same memory each time: at many weights, fresh pages cost more than the sums."""
        zs, ys, xs = self._zs, self._ys, self._population.access_values()
        zs.normal_(generator=self.problem.generator)
        if self.separable:
            torch.mul(zs, self.A, out=ys)
        else:
            torch.matmul(zs, self.A.T, out=ys)
        return zs, ys, torch.addcmul(self.m, ys, self.sigma, out=xs)

    def get_population_weights(self, xs: Tensor) -> Tensor:
        self.candidates = xs
        self.means, scores = (
            line[0] for line in self.problem.compare(self.candidates, self._rivals, self.mu)
        )
        self._population.set_evals(self.means)
        order = scores.argsort(descending=True, stable=True)
        return torch.empty_like(self.weights).index_copy_(0, order, self.weights)

    def update_m(self, zs: Tensor, ys: Tensor, assigned_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 42, as products that copy no candidate. The best mu have positive weights."""
        weights = assigned_weights.clamp(min=0)
        shift = weights @ ys
        self.m: Tensor = self.m + self.c_m * self.sigma * shift
        return weights @ zs, shift

    def update_C(self, zs: Tensor, ys: Tensor, assigned_weights: Tensor, h_sig: Tensor) -> None:
        """Equations 46 and 47 of the tutorial. EvoTorch's builds a popsize x d x d tensor."""
        weights = assigned_weights
        if self.active:
            weights = torch.where(weights > 0, weights, weights * len(self.m) / zs.square().sum(1))
        stalled = (1 - h_sig) * self.c_c * (2 - self.c_c)
        self.C.mul_(1 + self.c_1 * (stalled - 1) - self.c_mu * self.weights.sum())
        if self.separable:
            self.C.add_(self.c_1 * self.p_c.square()).addmv_(ys.square().T, self.c_mu * weights)
        else:
            weighted = torch.cat([self.c_1 * self.p_c[None], (self.c_mu * weights)[:, None] * ys])
            self.C.addmm_(torch.cat([self.p_c[None], ys]).T, weighted)


class RestartingCMAES(Searcher):
    """Starts again with twice the population when a descent stalls (Auger and Hansen 2005)."""

    saved = ("restarts", "_plateau", "_mean", "_sigma", "_centre")

    def __init__(
        self, problem: TeamProblem, settings: CMASettings, init: Tensor | None = None
    ) -> None:
        super().__init__(problem)
        self.settings, d = settings, problem.solution_length
        self._separable = settings.covariance == "separable" or (
            settings.covariance == "auto" and d > FULL_COVARIANCE_LIMIT
        )
        usual = SAMPLING_POPSIZE if problem.arena.team.acting.softmax else 4 + int(3 * math.log(d))
        self._popsize = resolve_size(settings.popsize or usual, d)
        if d < 2:
            raise SettingError("CMA-ES needs at least two weights; set policy.bias=true")
        if self._popsize < 4:
            raise SettingError(f"algo.popsize={self._popsize}: should be at least 4 for CMA-ES")
        needed = 4 * d * (8 * self._popsize + (0 if self._separable else 6 * d))
        require_memory(needed, problem.device, f"CMA-ES with {self._popsize} x {d} weights")
        self.restarts, self._plateau, self._mean = 0, Plateau(), torch.zeros(())
        self._init, self._centre = init, problem.make_zeros(d) if init is None else init
        self._sigma = settings.sigma or usual_sigma(problem.arena)
        self._descend()

    def _descend(self) -> None:
        problem = self.problem
        self.descent = RacedCMAES(
            problem,
            stdev_init=self._sigma,
            popsize=self._popsize * 2 ** min(self.restarts, MOST_DOUBLINGS),
            center_init=self._centre.clone(),
            separable=self._separable,
            # Negative weights can take a diagonal below zero, where a full matrix is guarded.
            active=not self._separable,
        )

    def _step(self) -> None:
        if self._steps_count == 0 and self._init is not None:
            self._sigma = first_sigma(self.settings.sigma, self.problem.arena, self._init)
            self._descend()
        descent = self.descent
        self.problem.manual_seed(derive_seed(self._seed, self._steps_count))
        try:
            descent.step()
            broken = False
        except torch.linalg.LinAlgError:  # The covariance is too ill-conditioned for float32.
            broken = True
        self._mean = descent.means
        if not self._noisy:
            self._elite.offer(descent.candidates, descent.means)
        if broken or (self._plateau.due(self._steps_count) and self._stalled()):
            if self._noisy:
                self._set_aside(self._favourites())
            self.restarts, self._plateau = self.restarts + 1, Plateau()
            self._descend()

    def _favourites(self) -> Tensor:
        return self.descent.m[None]

    def _stalled(self) -> bool:
        if not 1 / SIGMA_RANGE < self._spread() / self._sigma < SIGMA_RANGE:
            return True
        if self._noisy or self.settings.patience is None:
            return False
        return self._plateau.outlasts(self.settings.patience, self.descent.means)

    def _spread(self) -> float:
        variances = self.descent.C if self._separable else self.descent.C.diagonal()
        return float(self.descent.sigma * variances.mean().sqrt())

    def metrics(self) -> dict[str, float]:
        return {
            "mean_return": finite_mean(self._mean),
            "diversity": self._spread(),
            "popsize": self.descent.popsize,
            "restarts": self.restarts,
        }

    def state_dict(self) -> dict[str, Any]:
        descent = {name.lstrip("_"): getattr(self.descent, name) for name in _DISTRIBUTION}
        return {**super().state_dict(), "descent": descent}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._descend()
        for name in _DISTRIBUTION:
            setattr(self.descent, name, state["descent"][name.lstrip("_")])
