"""Make every trial in one pass: mutate, cross over and repair (Storn and Price 1997)."""

import math

import numpy as np
import torch
from torch import Tensor

from evomarl.evolution.de.corrections import correction
from evomarl.evolution.de.modules import Correction, Modules
from evomarl.kernels import Kernel, lane_count, thread, unsigned
from evomarl.kernels.primitives import Array, Function, Scalar
from evomarl.kernels.random import below, column_uniform, next_bits, start_stream, uniform32

MOST_DONORS = 6


def _draw_donors(
    rng: Array, donors: Array, count: int, target: int, members: int, last_pool: int
) -> None:
    """Distinct rows other than the target. The last comes from the first `last_pool` rows."""
    for k in range(count):
        clash = True
        while clash:
            donors[k] = below(rng, last_pool if k == count - 1 else members)
            clash = donors[k] == target
            for earlier in range(k):
                clash |= donors[earlier] == donors[k]


def _parent_picker(modules: Modules) -> Function:
    """Build `pick(...)`, which gives the rows (base, reference, a, b, c, d) of the mutant

    base + F (reference - target) + F (a - b) + F (c - d). Rows past the members are the archive's.
    """
    count, base, reference = modules.donors, modules.base, modules.reference
    rand_base, best_base = base == "rand", base == "best"
    rand_reference, best_reference = reference == "rand", reference == "best"
    pbest_reference, pbest = reference == "pbest", np.float32(modules.pbest or 0)
    archive_only, archive_too = modules.archive == "modde", modules.archive == "jade"
    first, second = int(rand_base) + int(rand_reference), modules.differences == 2

    def pick(rng: Array, target: int, members: int, archived: int, ranking: Array) -> Array:
        donors = thread.local.array(MOST_DONORS, np.int64)
        _draw_donors(
            rng, donors, count, target, members, members + archived if archive_too else members
        )
        if archive_only:
            donors[count] = members + below(rng, archived)
        start = donors[0] if rand_base else ranking[0] if best_base else target
        toward = donors[first - 1] if rand_reference else ranking[0] if best_reference else target
        if pbest_reference:
            size = np.float32(members)
            # SHADE draws the share of the population from [2 / N, 0.2]; L-SHADE fixes it.
            drawn = np.float32(2) + uniform32(rng) * (np.float32(0.2) * size - np.float32(2))
            top: Scalar = np.int64(
                (pbest * size if pbest > np.float32(0) else drawn) + np.float32(0.5)
            )
            toward = ranking[below(rng, max(top, 2))]
        last = first + 2 if second else first
        return start, toward, donors[last], donors[last + 1], donors[first], donors[first + 1]

    return pick


def _run_length(rng: Array, rate: Scalar, width: int) -> Scalar:
    """Exponential crossover takes one column, and each next with probability CR."""
    if rate <= np.float32(0) or rate >= np.float32(1):
        return np.int64(1 if rate <= np.float32(0) else width)
    return 1 + np.int64(math.log(np.float32(1) - uniform32(rng)) / math.log(rate))


def variation_body(
    modules: Modules, real: type, mutate: bool, cross: bool, fix: Correction
) -> Function:
    """Without `mutate`, the mutants are the rows that `trials` already holds."""
    pick, repair = _parent_picker(modules), correction(fix, real)
    pulled, second = modules.reference != "none", modules.differences == 2
    binomial = modules.crossover == "binomial"

    def vary(
        i: int,
        lane: int,
        trials: Array,
        members: Array,
        archive: Array,
        archived: Array,
        ranking: Array,
        rates: Array,
        bounds: Array,
        pull: float,
        dither: float,
        seed: int,
        generation: int,
    ) -> None:
        rng = thread.local.array(1, np.uint64)
        start_stream(rng, seed, generation, i)
        size, width = members.shape
        rows = pick(rng, i, size, archived[0], ranking)
        trial, target, low, high = trials[i], members[i], bounds[0], bounds[1]
        base, reference = members[rows[0]], members[rows[1]]
        a, b = members[rows[2]], members[rows[3]] if rows[3] < size else archive[rows[3] - size]
        c, d = members[rows[4]], members[rows[5] if second else 0]
        cross_key, repair_key, first = next_bits(rng), next_bits(rng), below(rng, width)
        jitter = real(2) * column_uniform(repair_key, width) - real(1)  # No column has this draw.
        scale, rate = real(rates[0, i]) * (real(1) + real(dither) * jitter), rates[1, i]
        pull_scale = scale * real(pull)
        run = 1 if binomial else _run_length(rng, rate, width)

        for column in range(lane, width, lane_count()):
            j = unsigned(column)
            if mutate:
                value = base[j] + scale * (a[j] - b[j])
                if pulled:
                    value += pull_scale * (reference[j] - target[j])
                if second:
                    value += scale * (c[j] - d[j])
            else:
                value = trial[j]
            if cross:
                if binomial:
                    taken = column_uniform(cross_key, column) < rate
                    taken |= np.int32(column) == np.int32(first)
                else:
                    taken = (column - first if column >= first else column - first + width) < run
                parent = target[j]
                value = value if taken else parent
            trial[j] = repair(value, target[j], low[j], high[j], repair_key, column)

    return vary


class Variation:
    """Fills `trials` from `members`. `rates` is each member's F, then its CR: [2, members]."""

    def __init__(self, modules: Modules, dtype: torch.dtype, fix: Correction) -> None:
        real = np.float32 if dtype == torch.float32 else np.float64

        def build(mutate: bool, cross: bool, repair: Correction) -> Kernel:
            return Kernel(variation_body(modules, real, mutate, cross, repair), rows=True)

        if modules.eigenvector:
            self._stages = [
                build(True, False, "none"),
                build(False, True, "none"),
                build(False, False, fix),
            ]
        else:
            self._stages = [build(True, True, fix)]

    def __call__(self, trials: Tensor, members: Tensor, **rest: object) -> None:
        size = members.shape[0]
        self._stages[0](size, trials, members, **rest)
        if len(self._stages) > 1:
            # Cross over along the population's principal axes (Guo and Yang 2015).
            _, axes = torch.linalg.eigh(torch.atleast_2d(members.double().T.cov()))
            axes = axes.to(members.dtype)
            rotated = trials @ axes
            self._stages[1](size, rotated, members @ axes, **rest)
            torch.matmul(rotated, axes.T, out=trials)
            self._stages[2](size, trials, members, **rest)
