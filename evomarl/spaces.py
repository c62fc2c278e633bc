"""What one agent sees and does, as plain values that a saved team can carry."""

import functools
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MASK_KEY = "action_mask"


class Part(NamedTuple):
    """One piece of a structured observation, and where it sits in the nested dicts and tuples."""

    path: tuple[str | int, ...]
    size: int
    one_hot_from: int | None = None


@dataclass(frozen=True)
class AgentSpace:
    """`inputs` numbers in; `outputs` discrete choices out, or as many reals within low and high."""

    inputs: int
    outputs: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    parts: tuple[Part, ...] = ()
    first_action: int = 0
    action_shape: tuple[int, ...] = (-1,)
    action_dtype: str = "float32"
    #: What its environment calls it, if anything.
    name: str | int | None = None

    @property
    def continuous(self) -> bool:
        return bool(self.low)

    @property
    def action_width(self) -> int:
        """Columns that this agent takes in a team's row of actions."""
        return self.outputs if self.continuous else 1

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

    def action(self, columns: np.ndarray) -> int | np.ndarray:
        """This agent's columns of a row of actions, as its environment takes them."""
        if self.continuous:
            return columns.astype(self.action_dtype).reshape(self.action_shape)
        return int(columns[0]) + self.first_action


Spaces = tuple[AgentSpace, ...]


def agent_name(agents: Spaces, index: int) -> str | int:
    name = agents[index].name
    return f"agent_{index}" if name is None else name


def action_columns(agents: Spaces) -> list[slice]:
    """Where each agent's action lies in a team's row of actions."""
    ends = np.cumsum([agent.action_width for agent in agents]).tolist()
    return [slice(end - agent.action_width, end) for agent, end in zip(agents, ends, strict=True)]


def action_mask(observation: Any, info: Any = None) -> Any:
    """PettingZoo puts the mask in the observation, Gymnasium in the info. None if in neither."""
    for source in (observation, info):
        if isinstance(source, dict) and MASK_KEY in source:
            return source[MASK_KEY]
    return None
