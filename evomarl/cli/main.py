"""The `evomarl` command: Hydra for runs and sweeps, and the sub-commands. Heavy imports wait."""

import argparse
import contextlib
import gc
import inspect
import math
import os
import sys
from pathlib import Path

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from evomarl.cli import planning, studies
from evomarl.errors import EvomarlError, SettingError
from evomarl.runs import signals, sweeps
from evomarl.runs.configs import (
    CONF_DIR,
    implied_presets,
    one_line_errors,
    plain,
    require_unshadowed,
)
from evomarl.runs.folder import CONFIG, RESULT, RunFolder

COMMANDS = ("resume", "evaluate", "replay", "export", "report", "solve")
STUDIES = ("compare", "tune")


def _one_line(error: object) -> str:
    return f"error: {' '.join(str(error).split())}"


def _job(composed: DictConfig) -> float | None:
    runtime = HydraConfig.get()
    if runtime.mode == RunMode.MULTIRUN:
        return _sweep_job(composed, runtime)
    folder = RunFolder(runtime.runtime.output_dir)
    try:
        require_unshadowed(runtime)
        from evomarl.cli import console
        from evomarl.runs import experiment
        from evomarl.runs.overrides import settle

        config = settle(plain(composed), runtime.overrides.task)
        with console.progress_bar() as watchers:
            result = experiment.run(config, folder, watchers)
    except EvomarlError as error:
        with contextlib.suppress(OSError):
            folder.path.rmdir()  # Hydra made it, and a refused run leaves it empty.
        raise SystemExit(_one_line(error)) from None  # Hydra would add lines of its own.
    print(console.summary(config, result), flush=True)
    if result["status"] == "interrupted":
        raise KeyboardInterrupt
    return None


def _sweep_job(composed: DictConfig, runtime: HydraConf) -> float:
    """Gives the return, for a sweeper that searches. A job that fails lets the others go on."""
    from evomarl.cli import console

    folder, config = RunFolder(runtime.runtime.output_dir), plain(composed)
    job = sweeps.Job(folder, list(runtime.overrides.task), config, typed=True)
    # The folder was vacant when the sweep began, so a run in it is this job's, before a requeue.
    outcome = job.run(changes={}, trust=config["trust"] or folder.has(CONFIG))
    if isinstance(outcome, dict):
        print(console.summary(folder.read_config(), outcome), flush=True)
    elif outcome and folder.status()[0] != "failed":
        print(_one_line(outcome), file=sys.stderr)
    return folder.read_json(RESULT)["return"] if folder.status()[0] == "finished" else -math.inf


def _train() -> int:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then hands errors over, instead of printing them.
    # argparse refuses a help text that is not a string, and Hydra 1.3 has one.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    # A config of the user's own may pick the presets itself.
    if not any(word.startswith(("--config", "-cn", "-cd", "-cp")) for word in sys.argv):
        first = next((i for i, word in enumerate(sys.argv) if i and "=" in word), len(sys.argv))
        sys.argv[first:first] = implied_presets(sys.argv[1:])
    try:
        with one_line_errors(), planning.composing_once():
            hydra.main(os.fspath(CONF_DIR), "config", version_base="1.3")(_job)()
    finally:
        sweep = planning.PlanSweep.launched
        started = sweep is not None and any(sweep.path.rglob(RESULT))
        unfinished = sweeps.report_jobs(sweep) if sweep and started else 0
    return int(unfinished > 0)


def _sub_command(name: str, words: list[str]) -> int:
    import pydantic

    from evomarl.cli import commands
    from evomarl.settings import checking

    command = getattr(studies if name in STUDIES else commands, name)
    usage = inspect.getdoc(command) or ""
    if {"-h", "--help"} & set(words):
        print(usage)
        return 0
    if name in STUDIES and words:
        return int(command(words))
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
        with signals.command():
            if len(sys.argv) > 1 and sys.argv[1] in COMMANDS + STUDIES:
                return _sub_command(sys.argv[1], sys.argv[2:])
            return _train()
    except (EvomarlError, OSError) as error:
        print(_one_line(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        again = len(sys.argv) > 1 and sys.argv[1] in STUDIES
        command = "the same command" if again else "`evomarl resume DIR`"
        print(f"interrupted; {command} goes on from the last checkpoint", file=sys.stderr)
        return 130
    finally:
        gc.freeze()  # And exiting spends another.
