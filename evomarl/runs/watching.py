"""Those who follow a run: a progress bar, and the user's callback."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from evomarl.rollout import Meter
from evomarl.runs.budget import TrainingClock
from evomarl.runs.folder import Row

PULSE_SECONDS = 0.1


class Watchers(NamedTuple):
    #: Told each new row. A true answer stops the run.
    row: Callable[[Row], Any] | None = None
    #: Told the share of the budget that is spent, within a generation too.
    spent: Callable[[float], None] | None = None


NOBODY = Watchers()


class Pulse:
    """An engine's `pulse`. It adds the play that is under way to what the meter has counted."""

    def __init__(self, meter: Meter, clock: TrainingClock, tell: Callable[[float], None]) -> None:
        self._meter, self._clock, self._tell = meter, clock, tell
        self._counted, self._told_at = -1, 0.0
        self._under_way: dict[str, float] = {}

    def __call__(self, episodes: float = 0, steps: int = 0) -> None:
        meter = self._meter
        if not self._clock.is_running:  # The referee's play costs nothing.
            return
        if meter.episodes != self._counted:
            self._counted, self._under_way = meter.episodes, {"episodes": 0, "env_steps": 0}
        self._under_way["episodes"] += episodes
        self._under_way["env_steps"] += steps
        if time.monotonic() - self._told_at >= PULSE_SECONDS:
            self._told_at = time.monotonic()
            self._tell(meter.fraction(meter.limits, **self._under_way))
