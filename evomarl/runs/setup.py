"""From a config to the objects of a run. Every bad setting is refused here, before any file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from evomarl.configs import GROUPS, built_in_targets
from evomarl.envs import Environment, Game
from evomarl.envs.trial import try_out
from evomarl.errors import SettingError
from evomarl.machine import available_threads
from evomarl.policies import Team
from evomarl.runs.budget import Budget
from evomarl.runs.folder import RunFolder
from evomarl.runs.saved_team import load_team
from evomarl.settings import Count, Positive, Repeats, Settings, Whole, build, checking


class Evaluation(Settings):
    curve_episodes: Repeats | None
    final_episodes: Annotated[Repeats, Field(ge=2)] | None


class Ray(Settings):
    address: str | None


class RunSettings(Settings):
    """The settings outside the config groups. conf/config.yaml explains them."""

    seed: Annotated[Whole, Field(lt=2**63)]
    device: str
    engine: Literal["auto", "batched"]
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


def make_environment(node: Mapping[str, Any]) -> Environment:
    environment = build("env", node)
    if not isinstance(environment, Environment):
        raise SettingError(f"env._target_={node['_target_']}: should return an evomarl.envs.Game")
    if isinstance(environment, Game) and node["_target_"] not in built_in_targets():
        try_out(environment, f"env._target_={node['_target_']}")
    return environment


def require_fit(team: Team, environment: Environment, source: object) -> None:
    def shapes(agents: Any) -> list[tuple[int, int, bool]]:
        return [(agent.inputs, agent.outputs, agent.continuous) for agent in agents]

    if shapes(team.agents) != shapes(environment.agents):
        have, need = ([shape[:2] for shape in shapes(x.agents)] for x in (team, environment))
        raise SettingError(
            f"{source}: the team's (inputs, actions) are {have}, and the game's {need}"
        )


def initial_team(settings: RunSettings, environment: Environment) -> Team | None:
    if settings.init is None:
        return None
    team = load_team(RunFolder(settings.init), settings.trust)
    require_fit(team, environment, f"init={settings.init}")
    return team
