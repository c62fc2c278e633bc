"""`python -m evomarl`: Hydra for runs and sweeps, and the sub-commands. Heavy imports wait."""

import contextlib
import gc
import inspect
import os
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from evomarl import sweeps
from evomarl.configs import CONF_DIR, one_line_errors, plain
from evomarl.errors import EvomarlError, SettingError
from evomarl.runs.folder import RESULT, RunFolder

COMMANDS = ("resume", "evaluate", "replay", "export", "report", "solve")


def _one_line(error: Exception) -> str:
    return f"error: {' '.join(str(error).split())}"


def _job(composed: DictConfig) -> None:
    from evomarl import console, experiment

    runtime = HydraConfig.get()
    folder, sweeping = RunFolder(runtime.runtime.output_dir), runtime.mode == RunMode.MULTIRUN
    try:
        config = plain(composed)
        with contextlib.nullcontext() if sweeping else console.progress_bar() as watcher:
            result = experiment.run(config, folder, watcher)
    except EvomarlError as error:
        if sweeping and sweeps.note_failure(folder, error):
            return  # The other jobs go on, and this one is named at the end.
        with contextlib.suppress(OSError):
            folder.path.rmdir()  # Hydra made it, and a refused run leaves it empty.
        raise SystemExit(_one_line(error)) from None  # Hydra would add lines of its own.
    except Exception as error:
        sweeps.note_failure(folder, error)
        raise
    print(console.summary(config, result), flush=True)
    if result["status"] == "interrupted":
        raise KeyboardInterrupt


def _train() -> int:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then hands errors over, instead of printing them.
    try:
        with one_line_errors(), sweeps.composing_once():
            hydra.main(os.fspath(CONF_DIR), "config", version_base="1.3")(_job)()
    finally:
        sweep = sweeps.PlanSweep.launched
        started = sweep is not None and any(sweep.path.rglob(RESULT))
        unfinished = sweeps.report_jobs(sweep) if sweep and started else 0
    return int(unfinished > 0)


def _sub_command(name: str, words: list[str]) -> int:
    import pydantic

    from evomarl import commands
    from evomarl.settings import checking

    command = getattr(commands, name)
    usage = inspect.getdoc(command) or ""
    if {"-h", "--help"} & set(words):
        print(usage)
        return 0
    places = [word for word in words if "=" not in word or Path(word).exists()]
    with one_line_errors():
        given = OmegaConf.to_container(
            OmegaConf.from_dotlist([w for w in words if w not in places])
        )
    assert isinstance(given, dict)
    settings = {str(key): value for key, value in given.items()}
    many = any(p.kind == p.VAR_POSITIONAL for p in inspect.signature(command).parameters.values())
    if not places or (len(places) > 1 and not many):
        raise SettingError(f"usage: {usage.splitlines()[0]}")
    with checking(""):
        return int(pydantic.validate_call(command)(*places, **settings) or 0)


def main() -> int:
    gc.set_threshold(200_000)  # Importing torch and EvoTorch spends a second in the collector.
    try:
        if len(sys.argv) > 1 and sys.argv[1] in COMMANDS:
            return _sub_command(sys.argv[1], sys.argv[2:])
        return _train()
    except (EvomarlError, OSError) as error:
        print(_one_line(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "interrupted; `python -m evomarl resume DIR` goes on from the last checkpoint",
            file=sys.stderr,
        )
        return 130
    finally:
        gc.freeze()  # And exiting spends another.
