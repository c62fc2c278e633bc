"""Many runs in one folder. sweep.json lists them, so a broken sweep can be taken up again."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evomarl.errors import SettingError, StoredFileError
from evomarl.runs import folder as files
from evomarl.runs import signals
from evomarl.runs.configs import Config, compose, merged
from evomarl.runs.folder import RunFolder
from evomarl.runs.trust import require_trust

#: What `resume` may change. Anything else would make it another experiment.
RESUMABLE = ("budget", "device", "threads", "workers", "ray", "checkpoint_seconds")


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A stored config with what `resume` was asked to change."""
    for name in changes.keys() - set(RESUMABLE):
        raise SettingError(f"resume cannot change {name}; it can change {', '.join(RESUMABLE)}")
    return merged(config, changes)


def needs_work(folder: RunFolder, changes: Mapping[str, Any]) -> bool:
    if folder.status()[0] != "finished":
        return True
    config = folder.read_config()
    return bool(changed(config, changes)["budget"] != config["budget"])


class Job(NamedTuple):
    folder: RunFolder
    overrides: Sequence[str]
    #: As it was composed when the sweep began, if the plan has it.
    planned: Config | None = None
    #: Whether that config comes from the user's command line, and not from a file.
    typed: bool = False

    def run(self, changes: Mapping[str, Any], trust: bool) -> dict[str, Any] | str | None:
        """Start or resume it. Gives its result, or its error, or None if it was left alone."""
        in_worker = signals.in_sweep_worker()
        try:
            if signals.stop_request() or not needs_work(self.folder, changes):
                return None
            from evomarl.runs.resuming import resume

            result = resume(changed(self._config(trust), changes), self.folder, trust)
        except Exception as error:  # One job's failure must not stop the others.
            self._note_failure(error)
            return f"{self.folder.path}: {error}"
        if result["status"] == "interrupted" and not in_worker:
            raise KeyboardInterrupt
        return result

    def _config(self, trust: bool) -> Config:
        from evomarl.runs.overrides import settle

        if self.folder.has(files.CONFIG):
            config = self.folder.read_config()
            require_trust(config, self.folder.path, trust)
            return config
        config = self.planned or self._composed(trust)
        require_trust(config, self.folder.path, trust or self.typed)
        return settle({**config, "trust": trust}, self.overrides)

    def _composed(self, trust: bool) -> Config:
        for word in self.overrides:
            # An interpolation could read the environment, and Hydra's own settings can import code.
            if not trust and (
                "${" in word or word.lstrip("+~ ").startswith("hydra") or ".." in word
            ):
                raise StoredFileError(
                    f"the sweep would apply {word}; pass trust=true if you trust it"
                )
        return compose(self.overrides)

    def _note_failure(self, error: Exception) -> None:
        """Leave word of a job that failed before it had a run."""
        with contextlib.suppress(OSError, StoredFileError):
            self.folder.require_vacant()
            self.folder.path.mkdir(parents=True, exist_ok=True)
            self.folder.write_json(files.RESULT, {"status": "failed", "stop_reason": str(error)})


def lies_within(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def write_plan(
    folder: RunFolder,
    jobs: Mapping[str, Sequence[str]],
    configs: Mapping[str, Config] | None = None,
) -> None:
    """Each job's overrides and config, by the path of its folder within the sweep's."""
    with files.writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_json(files.SWEEP, {"jobs": jobs, "configs": configs or {}})


def read_plan(folder: RunFolder) -> dict[str, Job]:
    """The planned jobs; without a plan, the runs that lie under the folder."""
    if not folder.has(files.SWEEP):
        root = folder.path.resolve()
        return {os.path.relpath(run.path, root): Job(run, []) for run in files.find_runs([root])}
    plan = folder.read_json(files.SWEEP)
    jobs, configs = plan.get("jobs"), plan.get("configs")
    if not (isinstance(jobs, dict) and isinstance(configs, dict) and all(map(lies_within, jobs))):
        raise StoredFileError(f"{folder.path / files.SWEEP} is damaged")
    return {
        name: Job(RunFolder(folder.path / name), overrides, configs.get(name))
        for name, overrides in jobs.items()
    }


def report_jobs(folder: RunFolder) -> int:
    """Name every job that did not finish, and count them."""
    plan, unfinished = read_plan(folder), 0
    for name, job in plan.items():
        state, reason = job.folder.status()
        if state != "finished":
            unfinished += 1
            print(f"job {name} ({' '.join(job.overrides)}) {state}: {reason}", file=sys.stderr)
    print(f"{len(plan) - unfinished} of {len(plan)} jobs finished, in {folder.path}")
    return unfinished


def pool_size(asked: int, jobs: int) -> int:
    """A worker without a job would take a share of the threads, and would not outlive a signal."""
    import joblib

    return max(1, min(joblib.effective_n_jobs(asked), jobs))


def finish(folder: RunFolder, changes: Mapping[str, Any], trust: bool, jobs: int) -> list[str]:
    """Run or resume a sweep's unfinished jobs, `jobs` at a time. Returns the errors."""
    import joblib

    waiting = [job for job in read_plan(folder).values() if needs_work(job.folder, changes)]
    # joblib shares the cores out between its workers, Numba's threads included.
    pool = joblib.Parallel(pool_size(jobs, len(waiting)), batch_size=1)
    outcomes = pool(joblib.delayed(job.run)(changes, trust) for job in waiting)
    return [outcome for outcome in outcomes if isinstance(outcome, str)]
