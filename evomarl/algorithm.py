"""The one small protocol that the training loop asks of every algorithm."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor

from evomarl.envs import Environment
from evomarl.policies import Team
from evomarl.rollout import Arena, Incumbent
from evomarl.settings import Settings, resolve_size

#: The fraction of a schedule that has passed, from 0 to 1.
Schedule = Callable[[], float]
#: A run that is resumed past the end of its schedule goes on learning at this share of its rate.
OVERTIME_RATE = 0.1


def annealed(progress: float) -> float:
    """The share of a learning rate that is left."""
    return 1 - progress if progress < 1 else OVERTIME_RATE


class Algorithm(Protocol):
    @property
    def stop_reason(self) -> str | None:
        """Why the algorithm has nothing more to do, or None while it has."""

    def step(self) -> None:
        """Train a little: one generation, or one round of play and updates."""

    def best(self) -> tuple[Tensor, float] | None:
        """The best packed team whose exact return training has shown, with that return."""

    def nominate(self, closing: bool) -> Tensor | None:
        """Teams of unknown return that may deserve to be saved, a row each, the likeliest first.

        `closing` says that the run will not ask again.
        """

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
    #: The run's best team so far, for an algorithm that logs it or stops by it.
    incumbent: Incumbent
    #: A team to start from.
    init: Tensor | None = None
    #: Whether `auto` settings should turn on what helps on a random game.
    helped: bool = False

    def forecast(self, count: str) -> float:
        """The `episodes` or `env_steps` that the whole budget buys, at the rate so far."""
        return self.arena.meter.used(count) / (self.spent() or math.inf)

    def schedule(self, horizon: int | str | None) -> Schedule:
        """A schedule over `horizon` episodes, or over the budget."""
        if horizon is None:
            return self.spent
        episodes = resolve_size(horizon, self.arena.team.size)
        return lambda: min(self.arena.episodes / episodes, 1.0)


class AlgorithmSettings(Settings):
    """The `_target_` of an `algo` config group."""

    #: Whether the `noise` config group decides how many episodes its candidates play.
    uses_noise: ClassVar[bool] = False
    #: Whether it can shape scores into the odds of actions, so that `acting=auto` may sample.
    learns_odds: ClassVar[bool] = False
    #: Whether it does so by scaling the last layer, which only a built-in network allows.
    scales_scores: ClassVar[bool] = False
    #: Whether it can learn from rewards that change over the run.
    takes_leniency: ClassVar[bool] = True
    #: On a compiled game, `policy.shared=auto` gives each agent its own network, if the team then
    #: has no more weights than this.
    most_unshared_weights: ClassVar[int] = 0

    @property
    def reads_global_state(self) -> bool:
        return False

    def start(self, context: Context) -> Algorithm:
        raise NotImplementedError

    def unsuited(self, environment: Environment) -> str | None:
        """Why it cannot take this game's actions, if it cannot."""
        return None

    def ignored(self) -> dict[str, str]:
        """Settings that are given, and that the others leave without effect, with the reasons."""
        return {}

    def gains_from_a_card(self, environment: Environment, team: Team, threads: int) -> bool:
        """Whether a step has enough work to repay the host's cost of driving a card."""
        return False
