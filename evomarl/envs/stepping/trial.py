"""Play a user's game as plain Python, which shows mistakes that compiled code hides."""

import dis
import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evomarl.envs.game import RUNNING, Game
from evomarl.envs.stepping.driver import TOTALS, action_dtype, make_driver
from evomarl.errors import RulesError
from evomarl.kernels.linking import locate, reachable
from evomarl.kernels.primitives import Function

EPISODES, STEPS = 5, 100

#: From a team's observations, [1, agents, inputs], and masks, to its row of actions, [1, width].
Player = Callable[[Tensor, Tensor | None], Tensor]


class _State(np.ndarray):
    """A state that refuses a value which its type would cut short."""

    def __getitem__(self, index: Any) -> Any:
        return _Fields(self) if self.dtype.names and index == 0 else super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        # Rules may let 64 bits wrap around on purpose, as a hash does.
        may_lose = np.asarray(value).dtype.kind == "f" or self.itemsize < 8
        if self.dtype.kind != "f" and may_lose and np.any(self[index] != value):
            raise ValueError(
                f"a state of {self.dtype} cannot hold {value}; set state_dtype, or use a real field"
            )


class _Fields:
    """The same for a state with named fields."""

    def __init__(self, records: _State) -> None:
        vars(self)["_records"] = records

    def __getattr__(self, name: str) -> Any:
        return self._records[name][0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._records[name][0] = value


def play_plainly(game: Game, player: Player, episode: int, steps: int) -> None:
    """Play the start of an episode, and raise RulesError if the rules misbehave."""
    driver, agents = make_driver(game), game.agents
    state = np.zeros(game.state_size, game.state_dtype).view(_State)
    shown = state.view()
    shown.flags.writeable = False  # Engines observe a state as often as suits them.
    try:
        with np.errstate(all="ignore"):  # The random numbers wrap around on purpose.
            driver.start(state, 0, episode)
            for step in range(steps):
                seen = np.zeros((len(agents), max(a.inputs for a in agents)), np.float32)
                masks = np.zeros((len(agents), max(a.outputs for a in agents)), bool)
                for agent, space in enumerate(agents):
                    driver.look(shown, agent, step, seen[agent], None, 0)
                    driver.allow(shown, agent, masks[agent, : space.outputs])
                    stuck = not all(masks[agent, own].any() for own in space.head_scores)
                    if driver.alive(shown, agent) and stuck:
                        raise ValueError(f"legal leaves agent {agent} no action")
                driver.survey(shown, np.zeros(game.global_inputs, np.float32))
                row = player(torch.from_numpy(seen)[None], torch.from_numpy(masks)[None])
                actions: np.ndarray = row[0].numpy().astype(action_dtype(game))
                rewards, totals = np.zeros(len(agents)), np.zeros(TOTALS)
                if driver.advance(state, actions, rewards, 0, episode, step, totals) != RUNNING:
                    break
            game.figures_of(torch.from_numpy(np.array(state))[None])
    except Exception as error:
        raise RulesError(f"the game's rules raised {locate(error)}") from error


def _is_unseeded(user: Function, value: Any) -> bool:
    if value is np:
        steps = dis.get_instructions(user)
        return any(s.argval == "random" and s.opname == "LOAD_ATTR" for s in steps)
    if isinstance(value, ModuleType):
        return value in (random, np.random)
    owner = getattr(value, "__self__", value)
    return isinstance(owner, random.Random | np.random.RandomState | np.random.Generator)


def _check_description(game: Game) -> None:
    views = len(game.agents) if game.full_observable else 1
    if min(game.max_steps, game.state_size, len(game.agents)) < 1:
        raise RulesError("a game needs a step, an agent, and fields or a state_size")
    if game.full_observable and any(a.inputs != game.agents[0].inputs for a in game.agents):
        raise RulesError("with full_observable, all agents should have the same inputs")
    if bool(game.global_inputs) != bool(game.observe_globally):
        raise RulesError("global_inputs and observe_globally go together")
    for space in game.agents:
        if min(space.inputs, space.outputs) < 1 or space.inputs % views:
            raise RulesError(f"an agent needs an action, and inputs in a multiple of {views}")
        if len(space.low) != len(space.high) or sum(space.heads) + len(space.low) != space.outputs:
            raise RulesError(f"the choices, and low and high, should make {space.outputs} outputs")
        if game.clock_input not in (None, *range(space.inputs // views)):
            raise RulesError(f"clock_input={game.clock_input} is not one of the game's inputs")


def try_out(game: Game, at_random: Player) -> None:
    """Refuse the mistakes that show in a game's description, its code, or a little random play."""
    _check_description(game)
    for user, value in (pair for rule in game.rules for pair in reachable(rule)):
        if _is_unseeded(user, value):
            raise RulesError(
                f"the rule {user.__name__} draws from a generator that no seed reaches; use "
                "uniform(rng), normal(rng) or below(rng, n) from evomarl.kernels.random"
            )
    for episode in range(EPISODES):
        play_plainly(game, at_random, episode, STEPS)
