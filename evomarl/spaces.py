"""What one agent sees and does, as plain values that a saved team can carry."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MASK_KEY = "action_mask"


class Part(NamedTuple):
    """One piece of a structured observation, and where it sits in the nested dicts and tuples."""

    path: tuple[str | int, ...]
    size: int
    one_hot_from: int | None = None


#: How to build an environment's action from an agent's choices and reals, each taken in order:
#: ("choice",), ("choices", shape, dtype), ("reals", shape, dtype), ("tuple", forms), or
#: ("dict", keys, forms).
Form = tuple[Any, ...]
_ONE_CHOICE: Form = ("choices", (), "int64")


@dataclass(frozen=True)
class AgentSpace:
    """An agent's network maps `inputs` numbers to `outputs` scores.

    By default those are the scores of one discrete choice. With `choices` they are those of
    several, of these sizes, end to end. With `low` and `high`, the last are bounded reals.
    """

    inputs: int
    outputs: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    choices: tuple[int, ...] = ()
    # The rest say how an outside environment words its observations and actions.
    parts: tuple[Part, ...] = ()
    #: The number of each choice's first option, where not all are zero.
    starts: tuple[int, ...] = ()
    form: Form = ()
    #: Of an observation that is one array with several axes, such as an image.
    shape: tuple[int, ...] = ()
    name: str | int | None = None

    @functools.cached_property
    def heads(self) -> tuple[int, ...]:
        """The size of each discrete choice."""
        return self.choices or (() if self.low else (self.outputs,))

    @functools.cached_property
    def head_scores(self) -> list[slice]:
        """Where each choice's scores lie among the outputs."""
        return _end_to_end(self.heads)

    @property
    def first_actions(self) -> tuple[int, ...]:
        return self.starts or (0,) * len(self.heads)

    @property
    def continuous(self) -> bool:
        """Whether any part of its action is real."""
        return bool(self.low)

    @property
    def action_width(self) -> int:
        """Columns that this agent takes in a team's row of actions: its choices, then its reals."""
        return len(self.heads) + len(self.low)

    @property
    def action_form(self) -> Form:
        if self.form:
            return self.form
        choices = ("choices", (len(self.choices),), "int64") if self.choices else ("choice",)
        reals = ("reals", (len(self.low),), "float32")
        if self.heads and self.low:
            return "tuple", (choices, reals)
        return reals if self.low else choices

    def flatten(self, observation: Any) -> np.ndarray:
        """An observation, as its environment gives it, as a vector."""
        if not self.parts:
            return np.asarray(observation, dtype=np.float32).reshape(-1)
        pieces = []
        for path, size, one_hot_from in self.parts:
            value = functools.reduce(operator.getitem, path, observation)
            if one_hot_from is not None:
                value = np.arange(one_hot_from, one_hot_from + size) == value
            pieces.append(np.ravel(value))
        return np.concatenate(pieces, dtype=np.float32)

    def batch_of_actions(self, columns: Any, leaf: Callable[[Any, str], Any]) -> Any:
        """Rows of this agent's columns, an array or a tensor, nested as its action space is.

        `leaf(values, dtype)` makes each of the nest's entries, from values with a row an action.
        """
        if not (self.form or self.starts or self.choices or self.low):
            return leaf(columns[:, 0], "int64")
        choices = iter(range(len(self.heads)))
        reals = iter(range(len(self.heads), self.action_width))

        def build(form: Form) -> Any:
            match form:
                case ("tuple", forms):
                    return tuple(map(build, forms))
                case ("dict", keys, forms):
                    return dict(zip(keys, map(build, forms), strict=True))
            kind, shape, dtype = form if len(form) > 1 else _ONE_CHOICE
            own = list(itertools.islice(reals if kind == "reals" else choices, math.prod(shape)))
            values = columns[:, own[0] : own[-1] + 1]
            if self.starts and kind != "reals":
                values = columns[:, own]  # A copy.
                for place, column in enumerate(own):
                    values[:, place] += self.starts[column]
            return leaf(values.reshape(len(values), *shape), dtype)

        return build(self.action_form)

    def actions(self, columns: np.ndarray) -> Iterator[Any]:
        """Each row of this agent's columns, as its environment takes an action."""
        return _rows(self.action_form, self.batch_of_actions(columns, np.ndarray.astype))

    def action(self, columns: np.ndarray) -> Any:
        return next(self.actions(columns[None]))


def _rows(form: Form, batch: Any) -> Iterator[Any]:
    match form:
        case ("choice",):
            return iter(batch.tolist())
        case ("tuple", forms):
            return zip(*map(_rows, forms, batch), strict=True)
        case ("dict", keys, forms):
            rows = _rows(("tuple", forms), batch.values())
            return (dict(zip(keys, row, strict=True)) for row in rows)
    return (batch[row, ...] for row in range(len(batch)))


def _end_to_end(sizes: Sequence[int]) -> list[slice]:
    ends = itertools.accumulate(sizes)
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


Spaces = tuple[AgentSpace, ...]


def agent_name(agents: Spaces, index: int) -> str | int:
    name = agents[index].name
    return f"agent_{index}" if name is None else name


def action_columns(agents: Spaces) -> list[slice]:
    """Where each agent's action lies in a team's row of actions."""
    return _end_to_end([agent.action_width for agent in agents])


def action_mask(observation: Any, info: Any = None) -> Any:
    """PettingZoo puts the mask in the observation, Gymnasium in the info. None if in neither.

    The masks of several choices come as a tuple, and are put end to end.
    """
    for source in (observation, info):
        if isinstance(source, dict) and MASK_KEY in source:
            return _flat_mask(source[MASK_KEY])
    return None


def _flat_mask(mask: Any) -> Any:
    if not isinstance(mask, tuple):
        return mask
    return np.hstack([_flat_mask(part) for part in mask if part is not None])
