"""Play a user's game as plain Python, which shows mistakes that compiled code hides."""

import dis
import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from evomarl.envs.game import RUNNING, Game
from evomarl.envs.stepping.driver import TOTALS, make_driver
from evomarl.errors import RulesError
from evomarl.kernels.linking import locate, reachable
from evomarl.kernels.primitives import Function

EPISODES, STEPS = 5, 100

#: From a team's observations, [agents, inputs], to its row of actions.
Player = Callable[[np.ndarray], Any]


class _State(np.ndarray):
    """A state that refuses a value which its type would cut short."""

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        # Rules may let 64 bits wrap around on purpose, as a hash does.
        may_lose = np.asarray(value).dtype.kind == "f" or self.itemsize < 8
        if self.dtype.kind != "f" and may_lose and np.any(self[index] != value):
            raise ValueError(f"a state of {self.dtype} cannot hold {value}; set state_dtype")


def play_plainly(game: Game, player: Player, episode: int, steps: int) -> None:
    """Play the start of an episode, and raise RulesError if the rules misbehave."""
    start, look, advance, _ = make_driver(game)
    count, space = len(game.agents), game.agents[0]
    state = np.zeros(game.state_size, game.state_dtype).view(_State)
    shown = state.view()
    shown.flags.writeable = False  # Engines observe a state as often as suits them.
    try:
        with np.errstate(all="ignore"):  # The random numbers wrap around on purpose.
            start(state, 0, episode)
            for step in range(steps):
                seen = np.zeros((count, space.inputs), np.float32)
                for agent in range(count):
                    look(shown, agent, step, seen[agent], None, 0)
                actions = np.ravel(player(seen)).astype(float if space.continuous else int)
                rewards, totals = np.zeros(count), np.zeros(TOTALS)
                if advance(state, actions, rewards, 0, episode, step, totals) != RUNNING:
                    return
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
    if len(set(game.agents)) != 1:
        raise RulesError("a compiled game's agents must all have the same space")
    space = game.agents[0]
    views = len(game.agents) if game.full_observable else 1
    if min(space.inputs, space.outputs, game.max_steps) < 1:
        raise RulesError("a game needs at least one input, one action and one step")
    if space.inputs % views:
        raise RulesError(f"with full_observable, inputs should be a multiple of the {views} agents")
    if space.continuous and not len(space.low) == len(space.high) == space.outputs:
        raise RulesError(f"low and high should have {space.outputs} entries, one for each output")
    if game.clock_input not in (None, *range(space.inputs // views)):
        raise RulesError(f"clock_input={game.clock_input} is not one of the game's inputs")


def try_out(game: Game) -> None:
    """Refuse the mistakes that show in a game's description, its code, or a little random play."""
    _check_description(game)
    for user, value in (pair for rule in game.rules for pair in reachable(rule)):
        if _is_unseeded(user, value):
            raise RulesError(
                f"the rule {user.__name__} draws from a generator that no seed reaches; use "
                "uniform(rng), normal(rng) or below(rng, n) from evomarl.kernels.random"
            )
    space, choices = game.agents[0], np.random.default_rng(0)

    def at_random(seen: np.ndarray) -> np.ndarray:
        if space.continuous:
            return choices.normal(size=(len(seen), space.outputs)).clip(space.low, space.high)
        return choices.integers(space.outputs, size=len(seen))

    for episode in range(EPISODES):
        play_plainly(game, at_random, episode, STEPS)
