"""Refuse a population that is too small for its variant of DE, or too large for the device."""

from evotorch import Problem

from evomarl.errors import SettingError
from evomarl.evolution.de.modules import Modules
from evomarl.kernels.machine import require_memory


def require_fitting_size(modules: Modules, problem: Problem, size: int, noisy: bool) -> None:
    for name, value in (("popsize", size), ("final_popsize", modules.final_popsize or size)):
        if not modules.donors < value <= size:
            limits = f"at least {modules.donors + 1} for this DE variant, and at most popsize"
            raise SettingError(f"algo.{name}={value}: should be {limits}")
    # Members, trials, the archive, and the candidates of a start with their copy for scoring.
    candidates = (1 + modules.oversampling) * (1 + modules.opposite_start)
    rows = size * (2 + (modules.archive != "none") * modules.archive_rate + 3 * candidates)
    if noisy and problem.device.type == "cuda":
        rows += 2 * size  # Parents play too, so the card's transposed copies are twice as large.
    width = problem.solution_length
    needed = rows * (width * problem.dtype.itemsize + 32) + modules.eigenvector * 32 * width**2
    require_memory(needed, problem.device, f"algo.popsize={size} with {width} weights")
