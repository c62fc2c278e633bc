"""Many runs in one folder. sweep.json lists them, so a broken sweep can be taken up again."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from evomarl.configs import Config, compose, one_line_errors
from evomarl.errors import EvomarlError, SettingError, StoredFileError
from evomarl.runs import folder as files
from evomarl.runs.folder import RunFolder
from evomarl.runs.trust import require_trust

#: Each job's overrides, by the path of its folder within the sweep's.
Plan = Mapping[str, Sequence[str]]

#: What `resume` may change. Anything else would make it another experiment.
RESUMABLE = ("budget", "device", "threads", "workers", "ray", "checkpoint_seconds")


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """The jobs of a sweep, in Hydra's order."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    return BasicSweeper.split_arguments(parsed, None)[0]


@contextlib.contextmanager
def composing_once() -> Iterator[None]:
    """Hydra composes each job twice, to check it and to run it, and that outlasts a short job."""
    checked: dict[tuple[str, ...], DictConfig] = {}
    load = ConfigLoaderImpl.load_sweep_config

    def load_or_reuse(
        self: ConfigLoaderImpl, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        if (job := tuple(sweep_overrides)) in checked:
            return checked.pop(job)
        checked[job] = load(self, master_config, sweep_overrides)
        return checked[job]

    ConfigLoaderImpl.load_sweep_config = load_or_reuse  # type: ignore[method-assign]
    try:
        yield
    finally:
        ConfigLoaderImpl.load_sweep_config = load  # type: ignore[method-assign]


class PlanSweep(Callback):
    """Writes sweep.json before Hydra launches the first job."""

    #: The sweep that this process launched.
    launched: ClassVar[RunFolder | None] = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        hydra = config.hydra
        folder = RunFolder(Path(hydra.sweep.dir).absolute())
        grid = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        try:
            if folder.has(files.SWEEP):
                raise StoredFileError(f"{folder.path} already holds a sweep; resume it")
            if OmegaConf.to_container(hydra.sweep)["subdir"] == "${hydra.job.num}":  # type: ignore[index,call-overload]
                plan = {str(n): job for n, job in enumerate(expand([*grid, *hydra.overrides.task]))}
                write_plan(folder, plan)
            PlanSweep.launched = folder
        except EvomarlError as error:  # Hydra would only warn of it, and go on.
            raise SystemExit(f"error: {error}") from None


def write_plan(folder: RunFolder, plan: Plan) -> None:
    with files.writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_json(files.SWEEP, {"jobs": plan})


def read_plan(folder: RunFolder) -> dict[str, list[str]]:
    """The planned jobs; without a plan, the runs that lie under the folder."""
    if not folder.has(files.SWEEP):
        root = folder.path.resolve()
        return {os.path.relpath(run.path, root): [] for run in files.find_runs([root])}
    plan = folder.read_json(files.SWEEP).get("jobs")
    if not isinstance(plan, dict) or any(
        Path(n).is_absolute() or ".." in Path(n).parts for n in plan
    ):
        raise StoredFileError(f"{folder.path / files.SWEEP} is damaged")
    return plan


def status(folder: RunFolder) -> tuple[str, str]:
    """How a job stands, and why."""
    if not folder.has(files.RESULT):
        return "unfinished", "it was killed, or has not run"
    result = folder.read_json(files.RESULT)
    return result["status"], result["stop_reason"]


def note_failure(folder: RunFolder, error: Exception) -> bool:
    """Leave word of a job that failed before it had a run. Returns whether its folder says so."""
    if not folder.has(files.CONFIG):
        with contextlib.suppress(OSError, StoredFileError):
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.write_json(files.RESULT, {"status": "failed", "stop_reason": str(error)})
    return status(folder)[0] == "failed"


def report_jobs(folder: RunFolder) -> int:
    """Name every job that did not finish, and count them."""
    plan, unfinished = read_plan(folder), 0
    for name, overrides in plan.items():
        state, reason = status(RunFolder(folder.path / name))
        if state != "finished":
            unfinished += 1
            print(f"job {name} ({' '.join(overrides)}) {state}: {reason}", file=sys.stderr)
    print(f"{len(plan) - unfinished} of {len(plan)} jobs finished, in {folder.path}")
    return unfinished


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A stored config with what `resume` was asked to change."""
    for name in changes.keys() - set(RESUMABLE):
        raise SettingError(f"resume cannot change {name}; it can change {', '.join(RESUMABLE)}")
    merged = {k: {**config[k], **v} if isinstance(v, Mapping) else v for k, v in changes.items()}
    return {**config, **merged}


def needs_work(folder: RunFolder, changes: Mapping[str, Any]) -> bool:
    if status(folder)[0] != "finished":
        return True
    config = folder.read_config()
    return bool(changed(config, changes)["budget"] != config["budget"])


def _planned_config(overrides: Sequence[str], trust: bool) -> Config:
    # An interpolation could read the environment, and Hydra's own settings can import code.
    risky = [o for o in overrides if "${" in o or o.lstrip("+~ ").startswith("hydra") or ".." in o]
    if risky and not trust:
        raise StoredFileError(f"the sweep would apply {risky[0]}; pass trust=true if you trust it")
    with one_line_errors():
        return compose(overrides)


def _finish_job(
    folder: RunFolder, overrides: Sequence[str], changes: Mapping[str, Any], trust: bool
) -> str | None:
    from evomarl import experiment

    try:
        config = (
            folder.read_config() if folder.has(files.CONFIG) else _planned_config(overrides, trust)
        )
        require_trust(config, folder.path, trust)
        result = experiment.resume(changed(config, changes), folder, trust)
    except Exception as error:  # One job's failure must not stop the others.
        note_failure(folder, error)
        return f"{folder.path}: {error}"
    if result["status"] == "interrupted":
        raise KeyboardInterrupt
    return None


def finish(folder: RunFolder, changes: Mapping[str, Any], trust: bool, jobs: int) -> list[str]:
    """Run or resume a sweep's unfinished jobs, `jobs` at a time. Returns the errors."""
    import joblib

    runs = [(RunFolder(folder.path / name), job) for name, job in read_plan(folder).items()]
    work = (
        joblib.delayed(_finish_job)(*run, changes, trust)
        for run in runs
        if needs_work(run[0], changes)
    )
    # joblib shares the cores out between its workers, Numba's threads included.
    return [error for error in joblib.Parallel(jobs, batch_size=1)(work) if error]
