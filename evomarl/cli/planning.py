"""Write down a Hydra sweep's jobs before the first is launched."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, flag_override

from evomarl.errors import EvomarlError, SettingError, StoredFileError
from evomarl.runs import folder as files
from evomarl.runs import sweeps
from evomarl.runs.configs import expand, one_line_errors, plain, require_unshadowed
from evomarl.runs.folder import RunFolder


@contextlib.contextmanager
def composing_once() -> Iterator[None]:
    """A job is composed to plan it, to check it and to run it, and that outlasts a short job."""
    composed: dict[tuple[str, ...], DictConfig] = {}
    load = ConfigLoaderImpl.load_sweep_config

    def load_or_reuse(
        self: ConfigLoaderImpl, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        if (job := tuple(sweep_overrides)) not in composed:
            composed[job] = load(self, master_config, sweep_overrides)
        return composed[job]

    ConfigLoaderImpl.load_sweep_config = load_or_reuse  # type: ignore[method-assign]
    try:
        yield
    finally:
        ConfigLoaderImpl.load_sweep_config = load  # type: ignore[method-assign]


class PlanSweep(Callback):
    """Writes sweep.json, with each job's folder and whole config."""

    #: The sweep that this process launched.
    launched: ClassVar[RunFolder | None] = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            with one_line_errors():
                folder = RunFolder(Path(config.hydra.sweep.dir).absolute())
                _plan(config, folder)
        except EvomarlError as error:  # Hydra would only warn of it, and go on.
            raise SystemExit(f"error: {error}") from None
        PlanSweep.launched = folder


def _plan(config: DictConfig, folder: RunFolder) -> None:
    hydra = config.hydra
    require_unshadowed(hydra)
    if folder.has(files.SWEEP):
        raise StoredFileError(f"{folder.path} already holds a sweep; resume it")
    if folder.has("multirun.yaml"):
        raise StoredFileError(f"{folder.path} already holds a multirun.yaml; pick another folder")
    folder.require_vacant()
    if not hydra.sweeper._target_.endswith(BasicSweeper.__name__):
        return  # It makes its jobs up as it goes.
    pattern = OmegaConf.to_container(hydra.sweep)["subdir"]  # type: ignore[index,call-overload]
    if any(changing in str(pattern) for changing in ("job.id", "${now:", "${unique:")):
        raise SettingError(
            f"hydra.sweep.subdir={pattern}: a sweep can be resumed only if its jobs' folders are "
            "known in advance; build it from settings or ${hydra.job.num}"
        )
    grid = [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()]
    loader = GlobalHydra.instance().config_loader()
    jobs: dict[str, sweeps.Job] = {}
    for number, overrides in enumerate(expand([*grid, *hydra.overrides.task], loader)):
        job = loader.load_sweep_config(config, overrides)
        job.hydra.job.id = job.hydra.job.num = number
        HydraConfig.instance().set_config(job)  # A setting may refer to it.
        name = os.path.normpath(str(job.hydra.sweep.subdir))
        if name in jobs or not sweeps.lies_within(name):
            raise SettingError(
                f"hydra.sweep.subdir={pattern}: job {number} would get {name}, which is another "
                "job's or outside the sweep's folder"
            )
        jobs[name] = sweeps.Job(RunFolder(folder.path / name), overrides, plain(job))
        jobs[name].folder.require_vacant()
        OmegaConf.set_readonly(job.hydra, None)  # The launcher gets this same config.
    sweeps.write_plan(folder, jobs)
    if (asked := hydra.launcher.get("n_jobs")) is not None:
        with flag_override(hydra, "readonly", False):
            hydra.launcher.n_jobs = sweeps.pool_size(asked, len(jobs))
