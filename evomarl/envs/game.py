"""What a compiled game provides: its spaces, and its rules over one episode's state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import pydantic
import torch

from evomarl.envs.picture import Picture
from evomarl.envs.state import Field, record_type
from evomarl.kernels.linking import calls_users_code, fingerprint
from evomarl.kernels.primitives import Array, Function
from evomarl.settings import Count
from evomarl.spaces import Spaces

if TYPE_CHECKING:
    from evomarl.envs.stepping.batch import EpisodeBatch, GameBatch

#: An episode's named numbers, such as whether it was won.
Figures = dict[str, float]
StepLimit = Annotated[Count, pydantic.Field(le=1_000_000)]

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
    vector, _, start, shift, _ = view
    vector[start + shift + index] += np.float32(value)


def _never(state: Array, agent: int) -> bool:
    return False


def _as_it_is(words: Array) -> Array:
    return words


@dataclass(frozen=True, kw_only=True)
class Environment(ABC):
    """What engines and algorithms may know of any environment."""

    #: Whether a step costs microseconds of Python, and not nanoseconds of compiled code.
    slow: ClassVar[bool]
    #: The most episodes that one batch should hold.
    widest_batch: ClassVar[float] = math.inf
    #: A smaller batch than this takes nearly as long.
    thrifty_batch: ClassVar[int] = 1
    #: Whether an episode's id fixes its luck. If not, the batch as a whole has one seed.
    seeds_each_episode: ClassVar[bool] = True

    agents: Spaces
    max_steps: int
    deterministic: bool
    #: The least and the most that a team can earn in an episode.
    return_range: tuple[float, float] | None = None
    #: Known returns to compare with, by name, for summaries and reports. `optimum` is the best.
    milestones: dict[str, float] = field(default_factory=dict)
    #: The discrete action that does nothing, as the environment numbers it. Reals idle at zero.
    idle_action: int | None = None
    #: The size of the global state, which only training may see. Zero if there is none.
    global_inputs: int = 0
    #: The settings of a compiled game with the same rules.
    compiled_twin: str | None = None

    @property
    def can_idle(self) -> bool:
        return self.idle_action is not None or not any(agent.heads for agent in self.agents)

    @property
    def compiled(self) -> "Game | None":
        """Its rules, if a kernel can run them."""
        return None

    @abstractmethod
    def open_batch(self, device: torch.device, skip_cycles: bool = False) -> "EpisodeBatch":
        """`skip_cycles` is for play without memory or chance. It holds where the game allows."""

    @abstractmethod
    def sources(self) -> list[Any]:
        """The functions and classes whose code makes its rules."""

    def open_filmed(self) -> "EpisodeBatch":
        """A batch that can give frames."""
        return self.open_batch(torch.device("cpu"))


@dataclass(frozen=True, kw_only=True)
class Game(Environment):
    """Rules as plain functions, in the subset of Python that Numba compiles for CPU and CUDA.

    - `reset(state, rng)` fills in a state that starts as zeros.
    - `observe(state, agent, view)` calls `emit(view, index, value)` for each non-zero input.
    - `step(state, actions, rewards, rng)` changes the state, adds to each agent's reward (which
      starts at zero), and returns whether the game is over. The driver counts the steps.

    The agents' actions lie end to end in `actions`, which holds reals if any action is one.
    """

    slow: ClassVar[bool] = False

    #: The state's fields, which the rules reach as `state.name`.
    fields: Mapping[str, Field] | None = None
    #: Without fields, the state is one array of this size and type.
    state_size: int = 0
    state_dtype: type = np.int64
    reset: Function
    observe: Function
    step: Function
    #: `legal(state, agent, mask)` sets to False the options that the agent may not take now.
    legal: Function | None = None
    #: `observe_globally(state, view)` emits the `global_inputs`.
    observe_globally: Function | None = None
    #: `finished(state, agent)`: the agent has left a game that goes on, and its action is unused.
    finished: Function = _never
    #: Named figures of an episode's last state, such as whether it was won. Any Python will do.
    figures: Callable[[Array], Mapping[str, float]] | None = None
    #: Each agent sees every agent's observation, end to end. `inputs` counts them all.
    full_observable: bool = False
    #: The input at which the driver shows the fraction of the step limit that has passed.
    clock_input: int | None = None
    #: Draws a state for replays.
    picture: Callable[[Array], Picture] | None = None
    #: For the solver only: an upper bound on the return still to come, for each row of states.
    most_to_come: Callable[[np.ndarray], np.ndarray] | None = None
    #: For the solver only: a step in which all agents idle changes nothing, and costs at most this.
    idle_cost: float | None = None

    def __post_init__(self) -> None:
        if self.fields:
            any_whole = any(dtype is np.int64 for dtype, _ in self.fields.values())
            object.__setattr__(self, "state_size", record_type(self.fields).itemsize // 8)
            object.__setattr__(self, "state_dtype", np.int64 if any_whole else np.float64)

    @property
    def real_valued(self) -> bool:
        kinds = [dtype for dtype, _ in self.fields.values()] if self.fields else [self.state_dtype]
        return any(np.dtype(kind).kind == "f" for kind in kinds)

    @property
    def compiled(self) -> "Game":
        return self

    def open_batch(self, device: torch.device, skip_cycles: bool = False) -> "GameBatch":
        from evomarl.envs.stepping.batch import GameBatch

        return GameBatch(self, device, skip_cycles)

    @property
    def rules(self) -> list[Function]:
        optional = (self.legal, self.observe_globally)
        return [self.reset, self.observe, self.step, self.finished, *filter(None, optional)]

    def sources(self) -> list[Any]:
        return [fingerprint(rule) or rule for rule in self.rules]

    @cached_property
    def checked(self) -> bool:
        """Whether the rules are a user's, and so are checked in every episode."""
        return any(map(calls_users_code, self.rules))

    @cached_property
    def named(self) -> Function:
        """From a state's row of words to the state as the rules see it, in a kernel or outside."""
        if not self.fields:
            return _as_it_is
        record = record_type(self.fields)

        def named(words: Array) -> Array:
            return words.view(record)[0]

        return named

    def as_numbers(self, states: torch.Tensor) -> torch.Tensor:
        """Rows of words as the numbers that they hold, where whole and real fields are mixed."""
        if not self.fields or states.is_floating_point() or not self.real_valued:
            return states
        kinds = [
            kind is np.float64 for kind, shape in self.fields.values() for _ in np.ndindex(shape)
        ]
        reals = torch.tensor(kinds, device=states.device)
        return torch.where(reals, states.view(torch.float64), states.double())

    def figures_of(self, final_states: torch.Tensor) -> list[Figures]:
        if self.figures is None:
            return [{}] * len(final_states)
        rows = (self.figures(self.named(words)) for words in final_states.cpu().numpy())
        return [{name: float(value) for name, value in row.items()} for row in rows]
