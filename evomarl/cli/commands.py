"""The sub-commands. Each docstring is its help, and each keyword argument a `name=value` word."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evomarl.runs import folder as files
from evomarl.runs import sweeps
from evomarl.runs.folder import RunFolder
from evomarl.runs.wording import describe_figures, describe_return, figure
from evomarl.settings import Count, Real, Repeats, Whole


def resume(directory: Path, *, trust: bool = False, jobs: Count = 1, **changes: Any) -> int:
    """evomarl resume DIR [budget.episodes=N ...] [device=D] [jobs=N] [trust=true]

    Go on with a run, or with a sweep's unfinished jobs, `jobs` at a time. A finished run goes on
    only if its budget is changed.
    """
    from evomarl.cli import console
    from evomarl.runs import resuming

    folder = RunFolder(directory)
    if not folder.has(files.CONFIG):
        errors = sweeps.finish(folder, changes, trust, jobs)
        for error in errors:
            print(f"error: {error}", file=sys.stderr)
        return int(sweeps.report_jobs(folder) > 0 or bool(errors))
    with console.progress_bar() as watchers:
        result = resuming.reopen(folder, changes, trust, watchers)
    if result is None:
        print(f"{directory} is finished; raise its budget to go on")
        return 0
    print(console.summary(folder.read_config(), result))
    if result["status"] == "interrupted":
        raise KeyboardInterrupt
    return 0


def evaluate(
    directory: Path,
    *,
    real: bool = False,
    episodes: Annotated[Repeats, Field(ge=2)] | None = None,
    seed: Whole | None = None,
    env: dict[str, Any] | None = None,
    trust: bool = False,
) -> None:
    """evomarl evaluate DIR [real=true] [episodes=N] [seed=S] [env.OPTION=V] [trust=true]

    Score a saved team on fresh episodes. With real=true it plays the package that the game is
    a port of.
    """
    from evomarl.analysis import evaluation
    from evomarl.analysis.saved_run import open_run

    run = open_run(RunFolder(directory), trust, env)
    score = evaluation.evaluate(run, episodes, seed, real)
    print(
        f"return {describe_return(score.as_result() | {'milestones': run.environment.milestones})}"
    )
    if score.figures:
        print(describe_figures(score.figures))


def replay(
    directory: Path,
    *,
    out: Path | None = None,
    seed: Whole = 0,
    env: dict[str, Any] | None = None,
    trust: bool = False,
) -> None:
    """evomarl replay DIR [out=FILE] [seed=S] [env.OPTION=V] [trust=true]

    Write one episode of a saved team as a GIF, by default to DIR/replay.gif.
    """
    from evomarl.analysis.replay import MARK, write_replay
    from evomarl.analysis.saved_run import open_run

    out = files.output_path(out, directory / "replay.gif", MARK)
    value = write_replay(open_run(RunFolder(directory), trust, env), out, seed)
    print(f"wrote {out}, an episode with return {figure(value)}")


def export(directory: Path, *, out: Path | None = None, trust: bool = False) -> None:
    """evomarl export DIR [out=FILE] [trust=true]

    Write a team that runs with torch alone, by default to DIR/team.pt2.
    """
    from evomarl.analysis.export import MARK, write_export
    from evomarl.runs.saved_team import load_team

    out = files.output_path(out, directory / "team.pt2", MARK)
    write_export(load_team(RunFolder(directory), trust), out)
    print(f"wrote {out}")


def report(
    *directories: Path,
    out: Path | None = None,
    target: Real | None = None,
    heat: tuple[str, str] | None = None,
    scale: Literal["log", "linear"] = "log",
    trust: bool = False,
) -> int:
    """evomarl report DIR... [out=DIR] [target=RETURN] [heat=[A,B]] [scale=linear] [trust=true]

    Compare all the runs under the folders in one HTML page, by default in report/ under the first.
    `heat` names the two settings of the heat map.
    """
    from evomarl.analysis.report import write_report

    out = out or directories[0] / "report"
    written = write_report(directories, out, target, heat, scale, trust)
    print(written.verdict, f"wrote {written.page}", sep="\n")
    for reason in written.unreadable:
        print(f"error: {reason}", file=sys.stderr)
    return int(bool(written.unreadable))


def solve(game: str, *, only: Whole | None = None, env: dict[str, Any] | None = None) -> None:
    """evomarl solve ENV [only=AGENT] [env.OPTION=V]

    Find the exact optimum of a small deterministic game, and a plan that earns it. With only=0,
    every agent but the first idles.
    """
    from evomarl.api import make_env
    from evomarl.learning.solver import Solver

    plan = Solver(make_env(game, **env or {}), only).solve()
    print(f"optimum {plan.value:g} in {len(plan.actions)} steps")
    for agent, actions in enumerate(plan.actions.T):
        print(f"agent {agent}: {' '.join(map(str, actions))}")
