"""Where the first population is drawn."""

import math
import warnings

import torch
from torch import Tensor

from evomarl.evolution.de.modules import Modules


def _unit_sample(sampler: str, count: int, like: Tensor, rng: torch.Generator) -> Tensor:
    points = like.new_empty(count, len(like))
    if sampler == "uniform":
        return points.uniform_(generator=rng)
    if sampler == "gaussian":
        return points.normal_(0.5, 1 / 6, generator=rng).clamp_(0, 1)
    from scipy.stats import qmc

    engine = {"sobol": qmc.Sobol, "halton": qmc.Halton, "latin": qmc.LatinHypercube}[sampler]
    with warnings.catch_warnings(action="ignore"):  # Sobol prefers a power of two.
        return points.copy_(
            torch.from_numpy(engine(len(like), seed=rng.initial_seed()).random(count))
        )


def first_candidates(
    modules: Modules, size: int, low: Tensor, high: Tensor, rng: torch.Generator
) -> Tensor:
    """At least `size` points. The searcher scores them all and keeps the best.

    With `opposite_start`, each point comes with its mirror image (Rahnamayan et al. 2008).
    """
    points = _unit_sample(modules.sampler, math.floor(size * (1 + modules.oversampling)), low, rng)
    if modules.opposite_start:
        points = torch.cat([points, 1 - points])
    return points.mul_(high - low).add_(low).clamp_(low, high)
