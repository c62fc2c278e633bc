"""What a compiled game provides: its spaces, and its rules over one episode's state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from evomarl.envs.picture import Picture
from evomarl.kernels.linking import calls_users_code
from evomarl.kernels.primitives import Array, Function
from evomarl.settings import Count
from evomarl.spaces import Spaces

StepLimit = Annotated[Count, Field(le=1_000_000)]

#: Rewards are added as whole numbers of billionths, so a return is the same in any order.
REWARD_UNITS = 1e9
#: But a step's reward is left unrounded if rounding would change it by more than this share.
MOST_ROUNDING = 1e-7
# Adding this and taking it away rounds a float64 to a whole number. CUDA has no np.rint.
_ROUNDER = 1.5 * 2.0**52

#: How an episode stands after a step. Truncation is the step limit; termination is the rules' end.
RUNNING, TERMINATED, TRUNCATED = 0, 1, 2


def in_units(reward: Array, size: Array) -> Array:
    """A team's reward in reward units. `size` is the sum of its agents' absolute rewards.

    It takes numbers in a kernel, and arrays outside one.
    """
    exact = reward * REWARD_UNITS
    rounded = (exact + _ROUNDER) - _ROUNDER
    too_fine = abs(exact - rounded) > MOST_ROUNDING * REWARD_UNITS * size
    return rounded + too_fine * (exact - rounded)


def emit(view: Any, index: int, value: float) -> None:
    """Report one input from `observe`. Inputs start at zero, and each report adds to one.

    This version writes a dense vector. The fused roll-out swaps in one that adds the input's
    weights straight into the first layer.
    """
    vector, _, start, shift = view
    vector[start + shift + index] += np.float32(value)


def _never(state: Array, agent: int) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What algorithms may know of any environment, compiled or hosted."""

    agents: Spaces
    max_steps: int
    deterministic: bool
    #: The least and the most that a team can earn in an episode.
    return_range: tuple[float, float] | None = None
    #: Known returns to compare with, by name. `optimum` is shown in a run's summary.
    milestones: dict[str, float] = field(default_factory=dict)
    #: The discrete action that does nothing, as the environment numbers it. Continuous
    #: agents idle at zero.
    idle_action: int | None = None

    @property
    def can_idle(self) -> bool:
        return self.idle_action is not None or all(agent.continuous for agent in self.agents)


@dataclass(frozen=True, kw_only=True)
class Game(Environment):
    """Rules as plain functions, in the subset of Python that Numba compiles for CPU and CUDA.

    - `reset(state, rng)` fills in a state that starts as zeros.
    - `observe(state, agent, view)` calls `emit(view, index, value)` for each non-zero input.
    - `step(state, actions, rewards, rng)` changes the state, adds to each agent's reward (which
      starts at zero), and returns whether the game is over. The driver counts the steps.

    All agents have the same space. Continuous actions lie end to end in `actions`.
    """

    state_size: int
    state_dtype: type = np.int64
    reset: Function
    observe: Function
    step: Function
    #: Each agent sees every agent's observation, end to end. `inputs` counts them all.
    full_observable: bool = False
    #: The input at which the driver shows the fraction of the step limit that has passed.
    clock_input: int | None = None
    #: `finished(state, agent)`: the agent has left a game that goes on without it.
    finished: Function = _never
    #: Draws a state for replays.
    picture: Callable[[Array], Picture] | None = None
    #: For the solver only: an upper bound on the return still to come, for each row of states.
    most_to_come: Callable[[np.ndarray], np.ndarray] | None = None
    #: For the solver only: a step in which all agents idle changes nothing, and costs at most this.
    idle_cost: float | None = None

    @property
    def rules(self) -> tuple[Function, ...]:
        return self.reset, self.observe, self.step

    @cached_property
    def checked(self) -> bool:
        """Whether the rules are a user's, and so are checked in every episode."""
        return any(map(calls_users_code, self.rules))
