"""The Python interface. Keyword arguments are the command line's settings."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic

from evomarl.analysis import evaluation
from evomarl.analysis.saved_run import open_run
from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.kernels.machine import pick_device
from evomarl.names import Factory, passing
from evomarl.policies import Acting, Team, make_team
from evomarl.rollout import Arena, make_engine
from evomarl.runs import experiment, resuming
from evomarl.runs.configs import as_overrides, compose, compose_with_folder, searching, with_names
from evomarl.runs.folder import RESULT, RunFolder, output_path
from evomarl.runs.overrides import settle
from evomarl.runs.results import Result
from evomarl.runs.saved_team import load_team
from evomarl.runs.setup import make_environment
from evomarl.runs.watching import Watchers
from evomarl.settings import Repeats, checking

if TYPE_CHECKING:
    import pandas as pd

    from evomarl.evolution import TeamProblem
    from evomarl.studies.comparison import Comparison

#: A preset's name, a class or a function of the user's own, or a group's settings.
Group = str | Factory | Mapping[str, Any]
Folder = str | os.PathLike[str]
#: Sees each row of progress.csv. A true answer stops the run.
Callback = Callable[[dict[str, float]], Any]


def _ended(result: Result) -> Result:
    if result["status"] == "interrupted":
        raise KeyboardInterrupt(f"resume it from {result['run_dir']}")
    return result


def train(
    *overrides: str,
    run_dir: Folder | None = None,
    callback: Callback | None = None,
    config_dir: Folder | None = None,
    **settings: Any,
) -> Result:
    """Run one training job, and return its result.json with `run_dir` added.

    `train("algo.F=0.5", env="checkers")` and `train(algo={"F": 0.5}, env="checkers")` are the same.
    Ctrl-C saves the run and then raises KeyboardInterrupt.
    """
    settings, factories = with_names(settings)
    words = [*overrides, *as_overrides(settings), *searching(config_dir)]
    config, fresh = compose_with_folder(words)
    folder = RunFolder(Path(run_dir or fresh).absolute())
    with passing(factories):
        return _ended(experiment.run(settle(config, words), folder, Watchers(callback)))


def resume(
    run_dir: Folder,
    *,
    env: Factory | None = None,
    policy: Factory | None = None,
    algo: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    **changes: Any,
) -> Result:
    """Go on with a run, as in `resume(folder, budget={"seconds": 600})`."""
    folder = RunFolder(Path(run_dir).absolute())
    with passing({"env": env, "policy": policy, "algo": algo}):
        result = resuming.reopen(folder, changes, trust, Watchers(callback))
    return _ended(result or folder.read_json(RESULT) | {"run_dir": os.fspath(folder.path)})


def compare(*overrides: str, **settings: Any) -> "Comparison":
    """Run some algorithms on some games over seeds, on one budget, and say which is better.

    As in `compare(env=["switch2", MyEnv], algo=["es", "mappo"], seeds=5, budget={"seconds": 20})`.
    The same call again runs only what is missing. docs/comparing.md has the other options.
    """
    from evomarl.studies import comparison

    return comparison.compare(*comparison.CompareOptions.taken_from(overrides, settings))


def tune(*overrides: str, **settings: Any) -> "Comparison":
    """Search one algorithm's settings on one game, and compare the winner with the defaults.

    As in `tune("algo.F=interval(0.1,1)", env="checkers", algo="de", trials=20)`.
    """
    from evomarl.studies import comparison

    return comparison.tune(*comparison.TuneOptions.taken_from(overrides, settings))


def load_results(*folders: Folder, curves: bool = False) -> "pd.DataFrame":
    """A row for each run under the folders. With `curves`, one for each point of its curve."""
    from evomarl.analysis import frames, groups

    runs = groups.read_runs([*map(Path, folders)])
    return frames.of_curves(runs) if curves else frames.of_runs(runs)


def load_policy(run_dir: Folder, trust: bool = False, policy: Factory | None = None) -> Team:
    """A run's saved team. A module of the user's own is imported only with `trust`."""
    with passing({"policy": policy}):
        return load_team(RunFolder(run_dir), trust)


def evaluate(
    run_dir: Folder,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    env: Factory | None = None,
    policy: Factory | None = None,
    trust: bool = False,
) -> Result:
    """A saved team's `return` and `figures` in fresh episodes."""
    with checking("episodes"):
        episodes = pydantic.TypeAdapter(Repeats | None).validate_python(episodes)
    with passing({"env": env, "policy": policy}):
        return evaluation.evaluate(open_run(RunFolder(run_dir), trust), episodes, seed).as_result()


def replay(
    run_dir: Folder,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    env: Factory | None = None,
    policy: Factory | None = None,
    trust: bool = False,
) -> Path:
    """Write one episode of a saved team as a GIF, and give its path."""
    from evomarl.analysis.replay import MARK, write_replay

    path = output_path(out, Path(run_dir, "replay.gif"), MARK)
    with passing({"env": env, "policy": policy}):
        write_replay(open_run(RunFolder(run_dir), trust), path, seed)
    return path


def make_env(name: str, **options: Any) -> Environment:
    """An `env` preset, with any of its options changed."""
    settings, factories = with_names({"env": {"name": name, **options}})
    with passing(factories):
        return make_environment(compose(as_overrides(settings))["env"])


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

    settings, factories = with_names({"env": env, "policy": policy})
    config = compose(as_overrides(settings))
    with passing(factories):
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
