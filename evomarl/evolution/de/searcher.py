"""Differential evolution (Storn and Price 1997), with the modules of modDE (Vermetten et al. 2023).

docs/algorithms.md lists where it follows the original papers and not the modde package.
"""

import math
from typing import Any

import torch
from evotorch import Problem, SolutionBatch
from evotorch.algorithms.searchalgorithm import SinglePopulationAlgorithmMixin
from torch import Tensor

from evomarl.algorithm import Schedule
from evomarl.errors import SettingError
from evomarl.evolution.de.archive import Archive
from evomarl.evolution.de.burst import Bursts, can_burst
from evomarl.evolution.de.control import Control, reference_weight
from evomarl.evolution.de.held import clear_wins, hold_spread
from evomarl.evolution.de.modules import Modules
from evomarl.evolution.de.sampling import first_candidates, search_bounds
from evomarl.evolution.de.selection import copy_rows, decide
from evomarl.evolution.de.sizes import require_fitting_size
from evomarl.evolution.de.variation import Variation
from evomarl.evolution.plateau import LOOK_EVERY, Plateau
from evomarl.evolution.searcher import (
    MOST_NOMINEES,
    Searcher,
    diversity,
    finite_mean,
)
from evomarl.evolution.step_size import first_sigma, narrowed
from evomarl.kernels import Kernel
from evomarl.kernels.random import derive_seed
from evomarl.settings import checking, resolve_size


class DifferentialEvolution(Searcher, SinglePopulationAlgorithmMixin):
    """DE on any single-objective Problem. `settings` are the fields of `Modules`.

    Population reduction and the jSO modules follow `schedule`, or else run over `horizon`
    evaluations. `init` is a solution to put in the first population. With `bursts`, a step on a
    deterministic compiled game may be several generations.
    """

    saved = ("_control", "_archive", "_fresh", "_plateau", "restarts", "evaluations")

    evaluations: int
    _steps_count: int
    _members: Tensor

    def __init__(
        self,
        problem: Problem,
        *,
        schedule: Schedule | None = None,
        init: Tensor | None = None,
        bursts: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(problem)
        with checking("algo"):
            self.modules = modules = Modules(**settings)
        self._full_size = size = resolve_size(modules.popsize, problem.solution_length)
        require_fitting_size(modules, problem, size, self._noisy)
        if modules.scheduled and schedule is None and modules.horizon is None:
            raise SettingError("population reduction and the jSO modules need a horizon")
        horizon = resolve_size(modules.horizon or 2**62, problem.solution_length)
        self._schedule = schedule or (lambda: min(self.evaluations / horizon, 1.0))
        self._init, self._spread = init, modules.spread if self._noisy else None
        self._start_bounds, self._bounds, bounded = search_bounds(problem, modules.bounds)

        # Members, then trials, in one batch, so that one call can play both.
        self._pool = SolutionBatch(problem, 2 * size, empty=True)
        self._resize(size)
        self._archive = Archive(self._members, self._archive_capacity())
        self._control = Control(modules, size, problem.device)
        fix = modules.correction if bounded else "none"
        self._vary = Variation(modules, problem.dtype, fix)
        self._bursts = (
            Bursts(modules, fix, problem.arena, size)
            if bursts and can_burst(modules, problem.arena)
            else None
        )
        self._decide, self._copy = Kernel(decide), Kernel(copy_rows, rows=True)
        self._fresh, self._plateau = True, Plateau()
        self.restarts = self.evaluations = 0
        SinglePopulationAlgorithmMixin.__init__(self)

    def _resize(self, size: int) -> None:
        self._size, first_trial = size, self._full_size
        self._population, self._trials = (
            self._pool[:size],
            self._pool[first_trial : first_trial + size],
        )
        self._members, self._evals = (
            self._population.access_values(keep_evals=True),
            self._population.access_evals(),
        )
        self._trial_values, self._trial_evals = (
            self._trials.access_values(),
            self._trials.access_evals(),
        )
        self._rows = torch.arange(size, device=self.problem.device)
        self._winners = torch.empty_like(self._rows)
        self._gains = torch.empty_like(self._rows, dtype=torch.float64)

    def _archive_capacity(self) -> int:
        return (
            0 if self.modules.archive == "none" else round(self.modules.archive_rate * self._size)
        )

    @property
    def population(self) -> SolutionBatch:
        return self._population

    def _step(self) -> None:
        if self._fresh:
            self._populate()
            return
        first, bursts = self._steps_count, self._bursts
        span = bursts.span(first) if bursts else range(first, first + 1)
        pool = self._pool.access_values(keep_evals=True)
        if bursts and bursts.run(
            span, pool, self._evals, self._control.own, self._bounds, self._seed
        ):
            self._steps_count = span[-1]
            self.evaluations += len(span) * self._size
        else:
            for self._steps_count in span:
                self._generation()
                if bursts and self.problem.arena.meter.reached():
                    break
        self._watch_for_stall(self._steps_count - first + 1)

    def _generation(self) -> None:
        progress = self._schedule() if self.modules.scheduled else 0.0
        rates = self._control.draw(lambda: self.rng, progress)
        self._make_trials(rates, progress)
        self._select(rates)
        self._try_opposites()
        self._shrink()

    def _favourites(self) -> Tensor:
        mean = self._members.mean(dim=0, keepdim=True)
        if self._spread:
            return mean
        return torch.cat([mean, self._members[self._order(self._fitness())[:MOST_NOMINEES]]])

    def _populate(self) -> None:
        low, high = self._start_bounds
        candidates = first_candidates(self.modules, self._size, low, high, self.rng)
        init = None if self.restarts else self._init
        if self._spread:
            if init is not None:
                self._spread = first_sigma(None, self.problem.arena, init, self._spread)
            candidates += (0 if init is None else init) - candidates.mean(dim=0)
            hold_spread(candidates, self._spread, self._bounds)
        elif init is not None:
            candidates[0] = init
        if len(candidates) > self._size:
            self.evaluations += len(candidates)
            candidates = candidates[self._order(self._score(candidates))[: self._size]]
        self._members.copy_(candidates)
        self.problem.evaluate(self._population)
        self.evaluations += self._size
        self._control = Control(self.modules, self._size, self.problem.device)
        self._archive.start(self._members[: self._size if self.modules.archive == "modde" else 0])
        self._fresh, self._plateau = False, Plateau()

    def _make_trials(self, rates: Tensor, progress: float) -> None:
        ranking = self._order(self._fitness()) if self.modules.ranked else self._rows
        pull = reference_weight(progress) if self.modules.weighted_F else 1.0
        self._vary(
            trials=self._trial_values,
            members=self._members,
            archive=self._archive.rows,
            archived=self._archive.count,
            ranking=ranking,
            rates=rates,
            bounds=self._bounds,
            pull=pull,
            dither=float(self.modules.dither),
            seed=self._seed,
            generation=self._steps_count,
        )

    def _select(self, rates: Tensor) -> None:
        if self._noisy:
            # The parent plays again too, so it never survives on an old lucky score.
            pairs = torch.stack([self._rows, self._rows + self._full_size], dim=1)
            pool = self._pool.access_values(keep_evals=True)
            means, _ = self.problem.compare(pool, pairs, 1, averaged=bool(self._spread))
            self._evals[:, 0], self._trial_evals[:, 0] = means.T
            if self._spread:
                self._trial_evals.masked_fill_(~clear_wins(means)[:, None], -math.inf)
        else:
            self.problem.evaluate(self._trials)
        self.evaluations += self._size
        self._decide(
            self._size, self._evals, self._trial_evals, self._gains, self._winners, self._sign
        )
        if self.modules.archive != "none":
            self._archive.add(self._members, self._gains > 0, self._archive_capacity(), self.rng)
        self._copy(self._size, self._members, self._trial_values, self._winners)
        self._control.learn(rates, self._winners, self._gains)
        if self._spread:
            hold_spread(self._members, narrowed(self._spread, self._schedule()), self._bounds)

    def _try_opposites(self) -> None:
        """Generation jumping: mirror the population in its own range, and keep the best half."""
        rate = self.modules.opposite_rate
        if rate and derive_seed(self._seed, "jump", self._steps_count) < rate * 2**63:
            low, high = self._members.aminmax(dim=0)
            self._trial_values.copy_((low + high - self._members).clamp(low, high))
            self.problem.evaluate(self._trials)
            self.evaluations += self._size
            both = torch.cat([self._rows, self._rows + self._full_size])
            best = self._order(self._utility(self._pool.access_evals(0)[both]))[: self._size]
            self._control.keep(best % self._size)
            self._take(both[best])

    def _shrink(self) -> None:
        if (final := self.modules.final_popsize) is None:
            return
        size = round(self._full_size + (final - self._full_size) * self._schedule())
        if size < self._size:
            # Only the survivors at the end move, into the places of the dropped.
            order = self._order(self._fitness())
            survivors, dropped = order[:size].sort().values, order[size:].sort().values
            holes, movers = dropped[:size], survivors.flip(0)[: len(dropped)]
            rows = self._rows.clone()
            rows[holes] = torch.where(holes < size, movers, holes)
            rows = rows[:size]
            self._copy(size, self._members, self._members, torch.where(rows >= size, rows, -1))
            self._evals[:size] = self._evals[rows]
            self._control.keep(rows)
            self._resize(size)
            self._archive.limit(self._archive_capacity())

    def _take(self, rows: Tensor) -> None:
        self._members.copy_(self._pool.access_values(keep_evals=True)[rows])
        self._evals.copy_(self._pool.access_evals()[rows])

    def _watch_for_stall(self, generations: int) -> None:
        modules, every = self.modules, self._bursts.look_every if self._bursts else LOOK_EVERY
        if not self._plateau.due(self._steps_count, generations, every):
            return
        reason = None
        # A noisy best score cannot show a plateau.
        patience = None if self._noisy else modules.patience
        if patience and self._plateau.outlasts(patience, self._fitness()):
            reason = f"no gain in {self._plateau.length} generations"
        if modules.min_diversity and diversity(self._members) < modules.min_diversity:
            reason = f"diversity fell below {modules.min_diversity}"
        if reason and modules.on_stall == "stop":
            self.stop_reason = reason
        elif reason:
            if self._noisy:
                self._set_aside(self._favourites()[:2])
            else:
                self._elite.offer(self._members, self._fitness())
            self._fresh, self.restarts = True, self.restarts + 1

    def _fitness(self) -> Tensor:
        return self._utility(self._evals[:, 0])

    @staticmethod
    def _order(utility: Tensor) -> Tensor:
        return utility.argsort(descending=True, stable=True)

    def _best(self) -> tuple[Tensor, Tensor]:
        return self._elite.better_of(self._members, self._fitness())

    def metrics(self) -> dict[str, float]:
        return {
            "mean_return": finite_mean(self._evals[:, 0]),
            "diversity": diversity(self._members),
            "popsize": self._size,
            "restarts": self.restarts,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            **super().state_dict(),
            "members": self._members.clone(),
            "evals": self._evals.clone(),
            "spread": self._spread,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._resize(len(state["members"]))
        self._spread = state.get("spread")
        self._members.copy_(state["members"])
        self._evals.copy_(state["evals"])
