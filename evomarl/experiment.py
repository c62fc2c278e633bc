"""The one training loop: budget, log and checkpoint, for every algorithm."""

import contextlib
import functools
import importlib.metadata
import math
import os
import platform
import time
from collections.abc import Callable
from typing import Any

import torch

from evomarl import machine
from evomarl.algorithm import AlgorithmSettings, Context
from evomarl.configs import Config
from evomarl.errors import SettingError, StoredFileError, TrainingError
from evomarl.kernels import compile_seconds
from evomarl.policies import Team, make_team
from evomarl.rollout import Arena, Engine, make_engine
from evomarl.rollout.stepped import SteppedEngine
from evomarl.runs import folder as files
from evomarl.runs.folder import Row, RunFolder
from evomarl.runs.log import Log
from evomarl.runs.saved_team import describe_team, rebuild_team
from evomarl.runs.scoring import CurveScorer, final_score
from evomarl.runs.setup import RunSettings, initial_team, make_environment
from evomarl.runs.signals import stop_requests
from evomarl.runs.trust import require_trust
from evomarl.settings import build

Result = dict[str, Any]
#: Told each new row, and the fraction of the budget that is spent.
Watcher = Callable[[Row, float], None]

#: A row is logged whenever the episodes have grown by this factor, so curves are dense at first.
ROW_GROWTH = 1.04
#: On a random game, rows are this many times their own evaluation episodes apart, at least.
ROW_SPACING = 5
#: On a GPU, whatever waits for the card is checked once in this many steps.
GPU_CHECK_EVERY = 16


@functools.cache
def _versions() -> dict[str, str]:
    libraries = {}
    for name in ("evomarl", "torch", "evotorch", "numba", "numpy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
            libraries[name] = importlib.metadata.version(name)
    return {"python": platform.python_version(), **libraries}


def _clock() -> float:
    return time.perf_counter() - compile_seconds()


class Experiment:
    """One run, new or taken up from a checkpoint. It touches no file until `train`."""

    def __init__(self, config: Config, stack: contextlib.ExitStack, saved: Any = None) -> None:
        self.config, self.settings = config, RunSettings.of(config)
        settings, self.rows = self.settings, list[Row]()
        self.device = machine.pick_device(settings.device)
        self.threads = settings.threads or machine.available_threads()
        stack.enter_context(machine.threads(self.threads))
        self.environment = make_environment(config["env"])
        recipe = build("algo", config["algo"])
        if not isinstance(recipe, AlgorithmSettings):
            raise SettingError("algo._target_ should be a subclass of AlgorithmSettings")

        self._started, self._earlier_seconds, self._steps = _clock(), 0.0, 0
        team, init, preparation = self._make_team(saved)
        self._earlier_seconds = _clock() - self._started
        self.arena = Arena(self._make_engine(team, stack), settings.seed)
        if preparation:
            self.arena.load_state_dict(preparation)
        self.limits = self._horizon = settings.limits(team.size)
        context = Context(self.arena, config["noise"], lambda: self.fraction(self._horizon), init)
        self.algorithm = recipe.start(context)
        self._curve = CurveScorer(
            self.arena.engine, settings.evaluation.curve_episodes, settings.seed
        )
        if saved:
            self._restore(saved)

    def _make_team(self, saved: Any) -> tuple[Team, torch.Tensor | None, dict[str, Any] | None]:
        """The team, the weights to start from, and the count of the play that its encoder took."""
        if saved:
            return rebuild_team(saved["team"]), None, None
        settings, agents, policy = self.settings, self.environment.agents, self.config["policy"]
        if start := initial_team(settings, self.environment):
            team = make_team(agents, policy, settings.seed, list(start.encoders))
            if _layout(team) != _layout(start):
                raise SettingError(f"init={settings.init}: its team has other networks than policy")
            team.networks.load_state_dict(start.networks.state_dict())
            return team, team.pack().to(self.device), None
        encoders, preparation = build("encoder", self.config["encoder"]).fit(
            self.environment, settings.seed
        )
        return make_team(agents, policy, settings.seed, encoders), None, preparation

    def _make_engine(self, team: Team, stack: contextlib.ExitStack) -> Engine:
        settings = self.settings
        make = SteppedEngine if settings.engine == "batched" else make_engine
        engine: Engine = make(self.environment, team, self.device)
        stack.callback(engine.close)
        if settings.workers or settings.ray.address:
            from evomarl.evolution.workers import spread

            engine = stack.enter_context(
                spread(engine, make, settings.workers, settings.ray.address)
            )
        return engine

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + _clock() - self._started

    def _used(self, name: str) -> float:
        return float(self.seconds if name == "seconds" else getattr(self.arena, name))

    def fraction(self, limits: dict[str, float]) -> float:
        return min(1.0, max(self._used(name) / limit for name, limit in limits.items()))

    def _stop_reason(self) -> str | None:
        if self.algorithm.stop_reason:
            return self.algorithm.stop_reason
        may_wait = self.device.type == "cpu" or self._steps % GPU_CHECK_EVERY == 0
        budget = self.settings.budget
        if budget.target is not None and self.rows:
            known = self.algorithm.known_return() if may_wait else None
            if budget.meets_target(self.rows[-1]["return"] if known is None else known):
                return f"reached the target {budget.target:g}"
        for name, limit in self.limits.items():
            if self._steps and (may_wait or name != "env_steps") and self._used(name) >= limit:
                return f"spent the budget of {limit:,.10g} {name}"
        return None

    def _row_due(self) -> bool:
        if not self.rows:
            return True
        last = self.rows[-1]["episodes"]
        gap = 1 if self.environment.deterministic else ROW_SPACING * self._curve.episodes
        return self.arena.episodes >= max(last * ROW_GROWTH, last + gap)

    def _measure(self) -> Row:
        known = self.algorithm.known_return()
        mean, stderr, _ = (
            self._curve(self.algorithm.team_weights()) if known is None else (known, 0.0, 1)
        )
        episodes, env_steps, seconds = self.arena.episodes, self.arena.env_steps, self.seconds
        return {
            **{"episodes": episodes, "env_steps": env_steps, "seconds": seconds},
            **{"return": mean, "return_stderr": stderr, "episodes_per_second": episodes / seconds},
            **self.algorithm.metrics(),
        }

    def _save_team(self, folder: RunFolder) -> dict[str, Any]:
        team, weights = self.arena.team, self.algorithm.team_weights()
        if not weights.isfinite().all():
            raise TrainingError("the team's weights are no longer finite")
        team.unpack(weights)
        described = describe_team(team, self.config["policy"])
        folder.write_tensors(files.POLICY, described)
        return described

    def _save(self, folder: RunFolder) -> None:
        """The team first: a folder with a checkpoint then always has a team at least as new."""
        seconds, described = self.seconds, self._save_team(folder)
        state = {"arena": self.arena.state_dict(), "algorithm": self.algorithm.state_dict()}
        state |= {"team": described, "horizon": self._horizon}
        counts = {"rows": self.rows, "seconds": seconds, "steps": self._steps}
        folder.write_tensors(files.CHECKPOINT, {**state, **counts})

    def _restore(self, saved: dict[str, Any]) -> None:
        from torch.utils._pytree import tree_map_only

        self.arena.load_state_dict(saved["arena"])
        state = tree_map_only(torch.Tensor, lambda t: t.to(self.device), saved["algorithm"])
        self.algorithm.load_state_dict(state)
        self.rows, self._horizon = saved["rows"], saved["horizon"]
        self._earlier_seconds, self._steps = saved["seconds"], saved["steps"]

    def train(self, folder: RunFolder, watcher: Watcher | None = None) -> Result:
        (folder.path / files.RESULT).unlink(missing_ok=True)
        log = Log(folder, self.config, self.rows)
        self._started = saved_at = _clock()
        try:
            with stop_requests() as signals:
                while not (reason := self._stop_reason()) and not (signals and self._steps):
                    self.algorithm.step()
                    self._steps += 1
                    if self._row_due():
                        self.rows.append(self._measure())
                        log.add(self.rows[-1])
                        if watcher:
                            watcher(self.rows[-1], self.fraction(self.limits))
                    if _clock() - saved_at > self.settings.checkpoint_seconds:
                        self._save(folder)
                        log.flush()
                        saved_at = _clock()
                    elif self._steps == 1:  # A large population's checkpoint would cost seconds.
                        self._save_team(folder)
                        log.flush()
                # The last row is off the grid, so it stays out of the checkpoint.
                last = self._measure()
                self._save(folder)
            if last["episodes"] > self.rows[-1]["episodes"]:
                log.add(last)
            log.flush()
            result = self._result(
                "finished" if reason else "interrupted", reason or signals[0], last["seconds"]
            )
            result |= self._final_score()
        except Exception as error:
            with contextlib.suppress(StoredFileError):
                log.flush()
                folder.write_json(files.RESULT, self._result("failed", str(error), self.seconds))
            if self._steps:
                with contextlib.suppress(Exception):  # Or else the last one saved stays.
                    self._save_team(folder)
            raise
        folder.write_json(files.RESULT, result)
        return result | {"run_dir": os.fspath(folder.path)}

    def _final_score(self) -> Result:
        asked = self.settings.evaluation.final_episodes
        final = final_score(self.environment, self.arena.team, asked, self.settings.seed)
        if not math.isfinite(final.mean):
            raise TrainingError(f"the best team's return is {final.mean}; check the rewards")
        return final.as_result()

    def _result(self, status: str, reason: str, seconds: float) -> Result:
        return {
            "status": status,
            "stop_reason": reason,
            "return": None,
            "episodes": self.arena.episodes,
            "env_steps": self.arena.env_steps,
            "simulated_steps": self.arena.simulated_steps,
            "seconds": seconds,
            "seed": self.settings.seed,
            "device": str(self.device),
            "engine": self.arena.engine.name,
            "threads": self.threads,
            "weights": self.arena.team.size,
            "milestones": self.environment.milestones,
            "versions": _versions(),
        }


def _layout(team: Team) -> Any:
    return team.architecture, {name: p.shape for name, p in team.networks.named_parameters()}


def run(config: Config, folder: RunFolder, watcher: Watcher | None = None) -> Result:
    """Train in a folder that holds no run yet."""
    with contextlib.ExitStack() as stack:
        experiment = Experiment(config, stack)
        stack.enter_context(folder.locked())
        if any(map(folder.has, (files.CONFIG, files.CHECKPOINT, files.POLICY))):
            raise StoredFileError(
                f"{folder.path} already holds a run; resume it or pick another folder"
            )
        folder.write_config(config)
        return experiment.train(folder, watcher)


def resume(
    config: Config, folder: RunFolder, trust: bool, watcher: Watcher | None = None
) -> Result:
    """Go on from a folder's checkpoint, or from the start if it has none yet.

    The caller has checked that `config` may be trusted; `trust` is for the classes that teams name.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.locked())
        saved = folder.read_tensors(files.CHECKPOINT) if folder.has(files.CHECKPOINT) else None
        try:
            if saved:
                require_trust({"policy": dict(saved["team"]["policy"])}, folder.path, trust)
            experiment = Experiment({**config, "trust": trust}, stack, saved)
        except (KeyError, TypeError, RuntimeError) as error:
            path = folder.path / files.CHECKPOINT
            raise StoredFileError(f"{path} does not fit its config ({error!r:.120})") from error
        folder.write_config(config)
        return experiment.train(folder, watcher)
