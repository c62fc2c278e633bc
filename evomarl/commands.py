"""The sub-commands. Each docstring is its help, and each keyword argument a `name=value` word."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evomarl import sweeps
from evomarl.errors import SettingError
from evomarl.runs import folder as files
from evomarl.runs.folder import RunFolder


def resume(directory: Path, *, trust: bool = False, jobs: int = 1, **changes: Any) -> int:
    """python -m evomarl resume DIR [budget.episodes=N ...] [device=D] [jobs=N] [trust=true]

    Go on with a run, or with a sweep's unfinished jobs, `jobs` at a time. A finished run goes on
    only if its budget is changed.
    """
    from evomarl import console, experiment

    folder = RunFolder(directory)
    if jobs < 1:
        raise SettingError(f"jobs={jobs}: should be at least 1")
    if not folder.has(files.CONFIG):
        errors = sweeps.finish(folder, changes, trust, jobs)
        for error in errors:
            print(f"error: {error}", file=sys.stderr)
        return int(sweeps.report_jobs(folder) > 0 or bool(errors))
    if not sweeps.needs_work(folder, changes):
        print(f"{directory} is finished; raise its budget to go on")
        return 0
    stored = folder.read_config()
    files.require_trust(stored, folder.path / files.CONFIG, trust)
    config = sweeps.changed(stored, changes)
    with console.progress_bar() as watcher:
        result = experiment.resume(config, folder, trust, watcher)
    print(console.summary(config, result))
    if result["status"] == "interrupted":
        raise KeyboardInterrupt
    return 0


COMMANDS: dict[str, Callable[..., int | None]] = {
    command.__name__: command for command in (resume,)
}
