"""Bring in Gymnasium, PettingZoo and ma-gym environments."""

import importlib
import logging
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evomarl.bridges.hosted import Hosted, Turn
from evomarl.envs.game import RUNNING, TERMINATED, TRUNCATED, StepLimit
from evomarl.errors import EvomarlError, SettingError
from evomarl.settings import Real, find_users_modules
from evomarl.spaces import MASK_KEY, AgentSpace, Form, Part

MA_GYM_INSTALL = "pip install pillow setuptools && pip install --no-deps ma-gym==0.0.13 gym==0.17.3"
#: An environment that states no step limit must end its episodes by itself within this many.
ASSUMED_STEP_LIMIT = 1000


def _is(space: Any, *kinds: str) -> bool:
    """By class name, since ma-gym's spaces come from the old gym and not from Gymnasium."""
    return any(base.__name__ in kinds for base in type(space).__mro__)


def _parts(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if _is(space, "Box", "MultiBinary"):
        yield Part(path, int(np.prod(space.shape)))
    elif _is(space, "Discrete"):
        yield Part(path, int(space.n), int(getattr(space, "start", 0)))
    elif _is(space, "MultiDiscrete"):
        for index in np.ndindex(space.shape):
            yield Part((*path, *index), int(space.nvec[index]), int(space.start[index]))
    elif _is(space, "Dict", "Tuple"):
        for key, part in space.spaces.items() if _is(space, "Dict") else enumerate(space.spaces):
            if key != MASK_KEY:
                yield from _parts(part, (*path, key))
    else:
        raise SettingError(f"the observation space {space} is not supported")


class _Actions:
    """Takes an action space apart into its discrete choices and its reals."""

    def __init__(self, space: Any) -> None:
        self.choices: list[int] = []
        self.starts: list[int] = []
        self.low: list[float] = []
        self.high: list[float] = []
        self.form = self._take(space)

    def _take(self, space: Any) -> Form:
        if _is(space, "Tuple"):
            return "tuple", tuple(map(self._take, space.spaces))
        if _is(space, "Dict"):
            return "dict", tuple(space.spaces), tuple(map(self._take, space.spaces.values()))
        if _is(space, "Box") and np.issubdtype(space.dtype, np.floating):
            self.low += space.low.ravel().tolist()
            self.high += space.high.ravel().tolist()
            return "reals", space.shape, space.dtype.name
        if _is(space, "MultiBinary"):
            sizes = np.full(space.shape, 2)
        elif _is(space, "Discrete", "MultiDiscrete"):
            sizes = np.asarray(getattr(space, "nvec", getattr(space, "n", None)))
        else:
            raise SettingError(
                f"the action space {space} is not supported; use Discrete, MultiDiscrete, "
                "MultiBinary, a float Box, or a Tuple or Dict of them"
            )
        self.choices += sizes.ravel().tolist()
        self.starts += np.broadcast_to(getattr(space, "start", 0), sizes.shape).ravel().tolist()
        return ("choice",) if _is(space, "Discrete") else ("choices", space.shape, space.dtype.name)


def _agent_space(name: Any, observations: Any, action_space: Any) -> AgentSpace:
    parts, actions = tuple(_parts(observations)), _Actions(action_space)
    inputs, single = sum(part.size for part in parts), actions.form == ("choice",)
    return AgentSpace(
        inputs=inputs,
        outputs=sum(actions.choices) + len(actions.low),
        low=tuple(actions.low),
        high=tuple(actions.high),
        choices=() if single else tuple(actions.choices),
        parts=() if parts == (Part((), inputs),) else parts,
        starts=tuple(actions.starts) if any(actions.starts) else (),
        form=() if single else actions.form,
        name=name if type(name) in (str, int) else None,  # A saved team holds plain values only.
    )


class GymnasiumAdapter:
    def __init__(self, id: str, arguments: dict[str, Any], max_steps: int | None) -> None:
        import gymnasium

        if ":" in id:
            find_users_modules()
        self.env = gymnasium.make(
            id, max_episode_steps=max_steps, disable_env_checker=True, **arguments
        )
        self.spaces = [(None, self.env.observation_space, self.env.action_space)]
        self.step_limit = self.env.spec and self.env.spec.max_episode_steps

    def reset(self, seed: int) -> Turn:
        observation, info = self.env.reset(seed=seed)
        return Turn((observation,), (info,), (0.0,), RUNNING)

    def step(self, actions: list[Any]) -> Turn:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        ending = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
        return Turn((observation,), (info,), (float(reward),), ending)

    def close(self) -> None:
        self.env.close()


class PettingZooAdapter:
    def __init__(self, id: str, arguments: dict[str, Any], max_steps: int | None) -> None:
        find_users_modules()
        self.env = importlib.import_module(id).parallel_env(**arguments)
        self.names = list(self.env.possible_agents)
        self.spaces = [
            (n, self.env.observation_space(n), self.env.action_space(n)) for n in self.names
        ]
        self.step_limit = getattr(self.env.unwrapped, "max_cycles", None)

    def reset(self, seed: int) -> Turn:
        observations, infos = self.env.reset(seed=seed)
        self._ended: set[Any] = set()
        return self._turn(observations, infos, {}, RUNNING)

    def step(self, actions: list[Any]) -> Turn:
        live = self._live()
        given = {n: action for n, action in zip(self.names, actions, strict=True) if n in live}
        observations, rewards, terminations, truncations, infos = self.env.step(given)
        # Some environments flag an agent's end, and forget to take it off their list.
        self._ended = {
            name
            for name in self.env.agents
            if terminations.get(name, name in self._ended) or truncations.get(name)
        }
        ending = RUNNING if self._live() else TRUNCATED if any(truncations.values()) else TERMINATED
        return self._turn(observations, infos, rewards, ending)

    def _live(self) -> set[Any]:
        return set(self.env.agents) - self._ended

    def _turn(self, observations: Any, infos: Any, rewards: Any, ending: int) -> Turn:
        live = self._live()
        return Turn(
            [observations.get(name) for name in self.names],
            [infos.get(name) for name in self.names],
            [rewards.get(name, 0.0) for name in self.names],
            ending,
            [name in live for name in self.names],
        )

    def close(self) -> None:
        self.env.close()


def make_ma_gym(id: str, **arguments: Any) -> Any:
    """A real ma-gym environment."""
    with warnings.catch_warnings(action="ignore"):
        try:
            importlib.import_module("ma_gym")
        except ImportError as error:
            raise SettingError(f"ma-gym is missing; run: {MA_GYM_INSTALL}") from error
        # Lumberjacks warns of a repeated grid at every reset, wrongly.
        logging.getLogger("ma_gym").setLevel(logging.ERROR)
        return sys.modules["gym"].make(id, **arguments)


class MaGymAdapter:
    def __init__(self, id: str, arguments: dict[str, Any], max_steps: int | None) -> None:
        self.env = make_ma_gym(id, **arguments)
        self.spaces = [
            (None, *both)
            for both in zip(self.env.observation_space, self.env.action_space, strict=True)
        ]
        self.step_limit = getattr(self.env, "_max_steps", None)
        self._module = vars(sys.modules[type(self.env).__module__])
        self._random = random.Random()
        self._call(self.env.reset)  # Lumberjacks does not shuffle its first grid.

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """TrafficJunction draws from the global `random`. Lend each copy a generator of its own."""
        if "random" not in self._module:
            return method(*arguments)
        shared, self._module["random"] = self._module["random"], self._random
        try:
            return method(*arguments)
        finally:
            self._module["random"] = shared

    def reset(self, seed: int) -> Turn:
        self.env.seed(seed)
        self._random.seed(seed)
        self._steps, count = 0, len(self.spaces)
        if hasattr(self.env, "_agents_routes"):  # TrafficJunction shows the last episode's.
            self.env._agents_routes = [-1] * count
        return Turn(self._call(self.env.reset), [None] * count, [0.0] * count, RUNNING)

    def step(self, actions: list[Any]) -> Turn:
        observations, rewards, dones, _ = self._call(self.env.step, actions)
        self._steps += 1
        over = TRUNCATED if self._steps == self.step_limit else TERMINATED
        ending = over if all(dones) else RUNNING
        return Turn(
            observations, [None] * len(dones), rewards, ending, [not done for done in dones]
        )

    def close(self) -> None:
        self.env.close()


_ADAPTERS = {"gymnasium": GymnasiumAdapter, "pettingzoo": PettingZooAdapter, "ma_gym": MaGymAdapter}


def hosted(
    library: str,
    id: str,
    kwargs: dict[str, Any],
    max_steps: StepLimit | None,
    deterministic: bool,
    return_range: tuple[Real, Real] | None,
    idle_action: int | None,
    only_a_cap: bool = False,
) -> Hosted:
    """Describe an outside environment by opening one copy of it.

    `only_a_cap` is for runs stored in format 1, whose episodes ended at whichever limit came first.
    """

    def open_copy() -> Any:
        return _ADAPTERS[library](id, kwargs, max_steps)

    try:
        copy = open_copy()
        copy.close()
        agents = tuple(_agent_space(*spaces) for spaces in copy.spaces)
    except Exception as error:
        reason = error if isinstance(error, EvomarlError) else f"could not be made: {error!r}"
        raise SettingError(f"env.id={id}: {reason}") from error
    if max_steps and max_steps > (copy.step_limit or max_steps) and not only_a_cap:
        option = "max_steps" if library == "ma_gym" else "max_cycles"
        raise SettingError(
            f"env.max_steps={max_steps}: {id} ends after {copy.step_limit} steps; raise its own "
            f"limit, as in +env.kwargs.{option}={max_steps}"
        )
    return Hosted(
        id=id,
        open=open_copy,
        agents=agents,
        max_steps=max_steps or copy.step_limit or ASSUMED_STEP_LIMIT,
        may_cut=bool(max_steps or copy.step_limit or only_a_cap),
        deterministic=deterministic,
        return_range=return_range,
        idle_action=idle_action,
    )
