"""The Python interface. Keyword arguments are the command line's settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.kernels.machine import pick_device
from evomarl.policies import Acting, Team, make_team
from evomarl.rollout import Arena, make_engine
from evomarl.runs import experiment
from evomarl.runs.configs import as_overrides, compose, compose_with_folder
from evomarl.runs.folder import RunFolder
from evomarl.runs.overrides import settle
from evomarl.runs.saved_team import load_team
from evomarl.runs.setup import make_environment

if TYPE_CHECKING:
    from evomarl.evolution import TeamProblem

Group = str | Mapping[str, Any]


def train(
    *overrides: str, run_dir: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """Run one training job, and return its result.json with `run_dir` added.

    `train("algo.F=0.5", env="checkers")` and `train(algo={"F": 0.5}, env="checkers")` are the same.
    Ctrl-C saves the run and then raises KeyboardInterrupt.
    """
    words = [*overrides, *as_overrides(settings)]
    config, fresh = compose_with_folder(words)
    result = experiment.run(settle(config, words), RunFolder(Path(run_dir or fresh).absolute()))
    if result["status"] == "interrupted":
        raise KeyboardInterrupt(f"resume it from {result['run_dir']}")
    return result


def load_policy(run_dir: str | os.PathLike[str], trust: bool = False) -> Team:
    """A run's saved team. A module of the user's own is imported only with `trust`."""
    return load_team(RunFolder(run_dir), trust)


def make_env(name: str, **options: Any) -> Environment:
    """An `env` preset, with any of its options changed."""
    return make_environment(compose(as_overrides({"env": {"name": name, **options}}))["env"])


def make_problem(
    env: Group,
    policy: Group = "linear",
    *,
    seed: int = 0,
    device: str = "auto",
    acting: str = "greedy",
    **options: Any,
) -> "TeamProblem":
    """An EvoTorch Problem whose solutions are teams. `options` go to `TeamProblem`.

    A problem cannot know how large its populations will be, so `auto` is the CPU. Its team is
    the plain one, as with `assist=false`.
    """
    from evomarl.evolution import TeamProblem

    config = compose(as_overrides({"env": env, "policy": policy}))
    environment = make_environment(config["env"])
    team = make_team(environment.agents, config["policy"], seed)
    if acting not in ("greedy", "sample"):
        raise SettingError(f"acting={acting!r}: should be greedy or sample")
    if acting == "sample":
        team.acting = Acting.sampling(team.agents)
    engine = make_engine(environment, team, pick_device("cpu" if device == "auto" else device))
    return TeamProblem(Arena(engine, seed), **options)


def parallel_env(name: str, render_mode: str | None = None, **options: Any) -> Any:
    """A built-in game as a PettingZoo ParallelEnv."""
    from evomarl.bridges.parallel import ParallelGame

    return ParallelGame(make_env(name, **options), render_mode)


def gymnasium_env(name: str, render_mode: str | None = None, **options: Any) -> Any:
    """A built-in game with one agent, as a Gymnasium Env."""
    from evomarl.bridges.exports import GymnasiumGame

    return GymnasiumGame(make_env(name, **options), render_mode)
