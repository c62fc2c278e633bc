"""From a config to the objects of a run. Every bad setting is refused here, before any file."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from evomarl.algorithm import AlgorithmSettings
from evomarl.envs import Environment
from evomarl.envs.stepping.trial import try_out
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU, available_threads, pick_device
from evomarl.policies import Team
from evomarl.rollout import Engine, make_engine
from evomarl.rollout.fused import MOST_CARD_TABLES, table_bytes
from evomarl.rollout.stepped import SteppedEngine
from evomarl.runs.baselines import random_player
from evomarl.runs.budget import Budget
from evomarl.runs.configs import GROUPS, built_in_targets
from evomarl.settings import (
    Count,
    Positive,
    Probability,
    Repeats,
    Settings,
    Whole,
    build,
    checking,
    split_target,
)


class Evaluation(Settings):
    curve_episodes: Repeats | None
    final_episodes: Annotated[Repeats, Field(ge=2)] | None


class Ray(Settings):
    address: str | None


class RunSettings(Settings):
    """The settings outside the config groups. conf/config.yaml explains them."""

    acting: Literal["auto", "greedy", "sample"]
    leniency: Literal["auto"] | Probability
    assist: bool
    seed: Annotated[Whole, Field(lt=2**63)]
    device: str
    engine: Literal["auto", "batched"]
    precision: Literal["auto", "float32", "float64"] = "auto"
    threads: Count | None
    workers: Whole
    ray: Ray
    budget: Budget
    default_budget: Budget
    evaluation: Evaluation
    checkpoint_seconds: Positive
    init: str | None
    trust: bool

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "RunSettings":
        with checking(""):
            settings = cls(**{key: value for key, value in config.items() if key not in GROUPS})
        if (settings.threads or 1) > available_threads():
            raise SettingError(f"threads={settings.threads}: there are only {available_threads()}")
        return settings

    def limits(self, weights: int) -> dict[str, float]:
        """The user's limits, or the preset's if the user gave none."""
        limits = self.budget.limits(weights) or self.default_budget.limits(weights)
        if not limits:
            raise SettingError("budget: set episodes, env_steps or seconds")
        return limits

    @property
    def target(self) -> float | None:
        return self.default_budget.target if self.budget.target is None else self.budget.target


def make_environment(node: Mapping[str, Any]) -> Environment:
    environment = build("env", node)
    if not isinstance(environment, Environment):
        raise SettingError(f"env._target_={node['_target_']}: should return an evomarl.envs.Game")
    if environment.compiled and ("id" in node or node["_target_"] not in built_in_targets()):
        try_out(environment.compiled, random_player(environment))
    for index, agent in enumerate(environment.agents):
        for first, size in zip(agent.first_actions, agent.heads, strict=True):
            if environment.idle_action not in (None, *range(first, first + size)):
                raise SettingError(
                    f"env.idle_action={environment.idle_action}: agent {index} has the actions "
                    f"{first} to {first + size - 1}"
                )
    return environment


def make_recipe(node: Mapping[str, Any]) -> AlgorithmSettings:
    target, arguments = split_target("algo", node)
    if isinstance(target, type) and issubclass(target, AlgorithmSettings):
        return build("algo", node)
    if not callable(target):
        raise SettingError("algo._target_ should be an EvoTorch searcher, or make one")
    from evomarl.evolution.foreign import ForeignSettings

    return ForeignSettings(make=target, arguments=arguments)


def require_fit(team: Team, environment: Environment, source: object) -> None:
    def shapes(agents: Any) -> list[tuple[int, int, tuple[int, ...]]]:
        return [(agent.inputs, agent.outputs, agent.heads) for agent in agents]

    if shapes(team.agents) != shapes(environment.agents):
        have, need = ([shape[:2] for shape in shapes(x.agents)] for x in (team, environment))
        raise SettingError(
            f"{source}: the team's (inputs, actions) are {have}, and the game's {need}"
        )


def choose_device(
    settings: RunSettings, recipe: AlgorithmSettings, environment: Environment, team: Team
) -> torch.device:
    """`auto` takes a card only for a job that can run there, and should be faster there."""
    if settings.device == "auto":
        suits = (
            (game := environment.compiled)
            and not settings.workers
            and recipe.gains_from_a_card(environment, team, settings.threads or available_threads())
            and table_bytes(game) <= MOST_CARD_TABLES
        )
        if not suits:
            return CPU
    return pick_device(settings.device)


def open_engine(
    settings: RunSettings,
    environment: Environment,
    team: Team,
    device: torch.device,
    stack: ExitStack,
) -> Engine:
    make = SteppedEngine if settings.engine == "batched" else make_engine
    engine: Engine = make(environment, team, device)
    stack.callback(engine.close)
    if settings.workers or settings.ray.address:
        if settings.precision == "float32":
            raise SettingError("precision=float32 would have no effect: workers play in float64")
        from evomarl.rollout.workers import spread

        return stack.enter_context(spread(engine, make, settings.workers, settings.ray.address))
    on_card = device.type == "cuda"
    engine.rough = on_card if settings.precision == "auto" else settings.precision == "float32"
    return engine
