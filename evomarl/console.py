"""What a run shows on the screen."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar() -> Iterator[Callable[[Mapping[str, float], float], None]]:
    """A bar on a terminal, and nothing in a pipe or a log file."""
    console = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting (the first run of a game compiles it)", total=None)

        def show(row: Mapping[str, float], spent: float) -> None:
            text = f"return {row['return']:.2f} after {row['episodes']:,.0f} episodes"
            bar.update(task, description=text, completed=spent, total=1)

        yield show


def describe_return(result: Mapping[str, Any]) -> str:
    text = f"{result['return']:.2f}"
    if "return_stderr" in result:
        text += (
            f" +/- {result['return_stderr']:.2f} over {result['return_episodes']:,} fresh episodes"
        )
    if "optimum" in result.get("milestones", {}):
        text += f" (optimum {result['milestones']['optimum']:g})"
    return text


def summary(config: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    rate = result["episodes"] / result["seconds"]
    return "\n".join(
        [
            f"{config['algo']['name']} on {config['env'].get('id', config['env']['name'])}, "
            f"seed {result['seed']}: {result['status']}, {result['stop_reason']}",
            f"  return  {describe_return(result)}",
            f"  played  {result['episodes']:,} episodes in {result['seconds']:.1f} s "
            f"({rate:,.0f} a "
            f"second) on {result['device']}, {result['engine']} engine",
            f"  files   {result['run_dir']}",
        ]
    )
