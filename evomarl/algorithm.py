"""The one small protocol that the training loop asks of every algorithm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from evomarl.rollout import Arena
from evomarl.settings import Settings, resolve_size

#: The fraction of a schedule that has passed, from 0 to 1.
Schedule = Callable[[], float]


class Algorithm(Protocol):
    @property
    def stop_reason(self) -> str | None:
        """Why the algorithm has nothing more to do, or None while it has."""

    def step(self) -> None:
        """Train a little: one generation, or one round of play and updates."""

    def team_weights(self) -> Tensor:
        """The packed team that the algorithm would hand over now. Asking changes nothing."""

    def known_return(self) -> float | None:
        """That team's exact return, if it is known without playing."""

    def metrics(self) -> dict[str, float]:
        """Figures for the log, under the same names every time."""

    def state_dict(self) -> dict[str, Any]:
        """All that a resumed run needs, as tensors and plain values."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Context:
    """What a run gives its algorithm."""

    arena: Arena
    #: The `noise` config group.
    noise: Mapping[str, Any]
    #: The fraction of the budget that is spent.
    spent: Schedule
    #: A team to start from.
    init: Tensor | None = None

    def schedule(self, horizon: int | str | None) -> Schedule:
        """A schedule over `horizon` episodes, or over the budget."""
        if horizon is None:
            return self.spent
        episodes = resolve_size(horizon, self.arena.team.size)
        return lambda: min(self.arena.episodes / episodes, 1.0)


class AlgorithmSettings(Settings):
    """The `_target_` of an `algo` config group."""

    def start(self, context: Context) -> Algorithm:
        raise NotImplementedError
