"""When a run ends."""

from typing import NamedTuple

from evomarl.settings import Positive, Real, Settings, Size, resolve_size

#: Returns are sums of decimals, so a target is met a hair below its value.
TARGET_TOLERANCE = 1e-6


class Spent(NamedTuple):
    episodes: int
    env_steps: int
    seconds: float


class Budget(Settings):
    """The first limit that is reached ends the run, after the step that reaches it."""

    episodes: Size | None = None
    env_steps: Size | None = None
    seconds: Positive | None = None
    target: Real | None = None

    def limits(self, weights: int) -> dict[str, float]:
        given = {name: getattr(self, name) for name in Spent._fields}
        return {name: resolve_size(limit, weights) for name, limit in given.items() if limit}

    def meets_target(self, value: float | None) -> bool:
        return (
            self.target is not None
            and value is not None
            and value >= self.target - TARGET_TOLERANCE
        )
