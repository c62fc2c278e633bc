"""Many runs in one folder. sweep.json lists them, so a broken sweep can be taken up again."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evomarl.errors import RulesError, SettingError, StoredFileError
from evomarl.runs import folder as files
from evomarl.runs import signals
from evomarl.runs.configs import Config, compose, merged
from evomarl.runs.folder import RunFolder
from evomarl.runs.trust import require_trust
from evomarl.settings import Count, Real, Repeats, Settings, checking

if TYPE_CHECKING:
    from evomarl.runs.watching import Watchers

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


class Aims(Settings):
    """What a study asks its report to show of a job."""

    #: The return that counts as a success.
    threshold: Real | None = None
    #: Others' returns, by name.
    published: dict[str, Real] = {}  # noqa: RUF012 (pydantic copies it)
    #: Play the best seed's team this often in the package that the game is a port of.
    real_episodes: Repeats | None = None
    #: Give the return after each of these numbers of episodes too.
    at: tuple[Count, ...] = ()


class Job(NamedTuple):
    folder: RunFolder
    overrides: Sequence[str]
    #: As it was composed when the sweep began, if the plan has it.
    planned: Config | None = None
    #: Whether that config comes from the user's command line, and not from a file.
    typed: bool = False
    #: In a comparison, the digest of the code that it was planned for.
    provenance: str | None = None
    aims: Aims = Aims()

    def run(
        self, changes: Mapping[str, Any], trust: bool, watchers: "Watchers | None" = None
    ) -> dict[str, Any] | str | None:
        """Start or resume it. Gives its result, or its error, or None if it was left alone."""
        in_worker = signals.in_sweep_worker()
        try:
            if signals.stop_request() or not needs_work(self.folder, changes):
                return None
            from evomarl.runs.resuming import resume
            from evomarl.runs.watching import NOBODY

            config = changed(self._config(trust), changes)
            if self.provenance and not self.typed:
                self._require_same_code(config)
            result = resume(config, self.folder, trust, watchers or NOBODY)
        except Exception as error:  # One job's failure must not stop the others.
            self._note_failure(error)
            return f"{self.folder.path}: {error}"
        if result["status"] == "interrupted" and not in_worker:
            raise KeyboardInterrupt
        return result

    def _config(self, trust: bool) -> Config:
        from evomarl.runs.overrides import settle

        if self.folder.has(files.CONFIG) and not self.typed:
            config = self.folder.read_config()
            require_trust(config, self.folder.path, trust)
            return config
        config = self.planned or self._composed(trust)
        require_trust(config, self.folder.path, trust or self.typed)
        return settle({**config, "trust": trust}, self.overrides)

    def _require_same_code(self, config: Config) -> None:
        from evomarl.runs.provenance import of_rules, of_run
        from evomarl.runs.setup import make_environment

        if of_run(config, of_rules(make_environment(config["env"]))) != self.provenance:
            raise RulesError("the game or the code has changed since; run the comparison again")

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
    folder: RunFolder, jobs: Mapping[str, Job], notes: Sequence[str] | None = None
) -> None:
    """`jobs` are by the paths of their folders within the sweep's. A comparison has `notes`."""
    plan: dict[str, Any] = {
        "jobs": {name: job.overrides for name, job in jobs.items()},
        "configs": {name: job.planned for name, job in jobs.items() if job.planned},
    }
    if notes is not None:
        plan["notes"] = notes
        plan["provenance"] = {name: job.provenance for name, job in jobs.items()}
        plan["aims"] = {n: job.aims.model_dump(exclude_defaults=True) for n, job in jobs.items()}
    with files.writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_json(files.SWEEP, plan)


def read_notes(folder: RunFolder) -> list[str]:
    """What a comparison left out, and what it spent on tuning."""
    return folder.read_json(files.SWEEP).get("notes", []) if folder.has(files.SWEEP) else []


def read_plan(folder: RunFolder) -> dict[str, Job]:
    """The planned jobs; without a plan, the runs that lie under the folder."""
    if not folder.has(files.SWEEP):
        root = folder.path.resolve()
        return {os.path.relpath(run.path, root): Job(run, []) for run in files.find_runs([root])}
    plan = folder.read_json(files.SWEEP)
    provenance, aims = plan.get("provenance", {}), plan.get("aims", {})
    parts = (plan.get("jobs"), plan.get("configs"), provenance, aims)
    if not (all(isinstance(part, dict) for part in parts) and all(map(lies_within, plan["jobs"]))):
        raise StoredFileError(f"{folder.path / files.SWEEP} is damaged")
    with checking(str(folder.path / files.SWEEP)):
        return {
            name: Job(
                RunFolder(folder.path / name),
                overrides,
                plan["configs"].get(name),
                provenance=provenance.get(name),
                aims=Aims.model_validate(aims.get(name, {})),
            )
            for name, overrides in plan["jobs"].items()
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
