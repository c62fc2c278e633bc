"""modDE's ways to bring a value back within its bounds."""

import math

import numpy as np

from evomarl.evolution.de.modules import Correction
from evomarl.kernels.primitives import Function, Scalar
from evomarl.kernels.random import column_uniform

# Each gives the new distance from the violated bound. `excess` is how far past it the value
# went, `parent` how far inside it the parent lies; all are fractions of the range.


def _resample(excess: float, parent: float, key: Scalar, column: int) -> float:
    return column_uniform(key, column)


def _cotn(excess: float, parent: float, key: Scalar, column: int) -> float:
    radius = math.sqrt(-2 * math.log(1 - column_uniform(key, column)))
    return abs(radius * math.cos(2 * math.pi * column_uniform(key >> np.uint64(32), column))) / 3


def _toroidal(excess: float, parent: float, key: Scalar, column: int) -> float:
    return 1 - excess % 1


def _mirror(excess: float, parent: float, key: Scalar, column: int) -> float:
    return 1 - abs(1 - excess % 2)


def _midpoint(excess: float, parent: float, key: Scalar, column: int) -> float:
    return parent / 2


def _exp_target(excess: float, parent: float, key: Scalar, column: int) -> float:
    """An exponential distribution, cut off at `parent`."""
    return -math.log(1 + column_uniform(key, column) * (math.exp(-parent) - 1))


def _exp_center(excess: float, parent: float, key: Scalar, column: int) -> float:
    return _exp_target(excess, 0.5, key, column)


def _exp_spread(excess: float, parent: float, key: Scalar, column: int) -> float:
    return _exp_target(excess, 1.0, key, column)


_DISTANCES = {
    "resample": _resample,
    "cotn": _cotn,
    "toroidal": _toroidal,
    "mirror": _mirror,
    "midpoint": _midpoint,
    "exp_target": _exp_target,
    "exp_center": _exp_center,
    "exp_spread": _exp_spread,
}


def _leave(value: float, parent: float, low: float, high: float, key: Scalar, column: int) -> float:
    return value


def _saturate(
    value: float, parent: float, low: float, high: float, key: Scalar, column: int
) -> float:
    value = value if value > low else low
    return value if value < high else high


def correction(name: Correction, real: type) -> Function:
    """Build `repair(value, parent, low, high, key, column)` for values of the type `real`."""
    if name in ("none", "saturate"):
        return _leave if name == "none" else _saturate
    distance = _DISTANCES[name]

    def repair(
        value: float, parent: float, low: float, high: float, key: Scalar, column: int
    ) -> float:
        if value < low or value > high:
            bound, inward = (low, high - low) if value < low else (high, low - high)
            fraction = distance((bound - value) / inward, (parent - bound) / inward, key, column)
            value = bound + inward * real(fraction)
        return _saturate(value, parent, low, high, key, column)  # Rounding may still overstep.

    return repair
