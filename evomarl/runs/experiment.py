"""The one training loop: budget, incumbent, log and checkpoint, for every algorithm."""

import contextlib
import dataclasses
import math
import os
import time
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from evomarl.algorithm import Context
from evomarl.errors import MismatchError, RulesError, SettingError, TrainingError
from evomarl.kernels import machine
from evomarl.rollout import Arena, Incumbent, Meter
from evomarl.runs import assistance, setup, signals
from evomarl.runs import folder as files
from evomarl.runs.budget import TrainingClock, meets
from evomarl.runs.configs import Config
from evomarl.runs.first_team import borrowed_team, fresh_team
from evomarl.runs.folder import Row, RunFolder
from evomarl.runs.records import Records
from evomarl.runs.referee import Referee
from evomarl.runs.results import Result, describe_run
from evomarl.runs.saved_team import describe_team, rebuild_team
from evomarl.runs.scoring import Score
from evomarl.runs.watching import NOBODY, Pulse, Watchers

#: A row is logged whenever the episodes have grown by this factor, so curves are dense at first.
ROW_GROWTH = 1.04
#: On an outside environment, rows are at least this many times their own episodes apart.
ROW_SPACING = 5
#: The team is checked whenever the episodes have grown by this factor, and before it is saved.
CHECK_GROWTH = 10
#: On a GPU, whatever waits for the card is done once in this many steps.
GPU_CHECK_EVERY = 16


class Experiment:
    """One run. It touches no file until `train`.

    It starts anew, or from the checkpoint `saved`, or from the team in the folder `source`.
    """

    def __init__(
        self,
        config: Config,
        stack: contextlib.ExitStack,
        saved: Any = None,
        source: RunFolder | None = None,
    ) -> None:
        self.config, self._stack, self._saved = config, stack, saved
        self.settings = settings = setup.RunSettings.of(config)
        self._cores = stack.enter_context(machine.SharedCores(settings.threads))
        self.environment = setup.make_environment(config["env"])
        recipe = setup.make_recipe(config["algo"])
        if reason := recipe.unsuited(self.environment):
            raise SettingError(f"{reason}; use mappo, es or de on this env")
        if not (self.environment.compiled or recipe.reads_global_state):
            self.environment = dataclasses.replace(self.environment, global_inputs=0)
        self.clock = TrainingClock()
        self.meter = Meter(self.environment, self.clock)
        source = source or (None if settings.init is None else RunFolder(settings.init))
        acting = assistance.choose_acting(settings, self.environment, recipe, config["policy"])
        if saved:
            team, self._policy = rebuild_team(saved["team"]), saved["team"]["policy"]
        elif source:
            team, self._policy = borrowed_team(config, self.environment, acting, source)
        else:
            team, self._policy = fresh_team(
                config, self.environment, recipe, acting, self.meter, self.clock
            )
        self.meter.limits = self._horizon = settings.limits(team.size)
        self.device = setup.choose_device(settings, recipe, self.environment, team)
        engine = setup.open_engine(settings, self.environment, team, self.device, stack)
        blame = assistance.choose_blame(settings, self.environment, recipe, self._progress)
        self.arena = Arena(engine, settings.seed, self.meter, blame)

        init = team.pack().to(self.device) if source and not saved else None
        #: Teams that the run must not end below: the one it began with, or one that a failure left.
        self.rivals = [] if init is None else [init]
        self.incumbent = Incumbent(self.arena, init)
        helped = assistance.is_helped(settings, self.environment)
        self.algorithm = recipe.start(
            Context(self.arena, config["noise"], self._progress, self.incumbent, init, helped)
        )
        self.rows: list[Row] = []
        self._steps, self._scheduled = 0, False
        self._refuted: Tensor | None = None
        if saved:
            self._restore(saved)

    def _progress(self) -> float:
        self._scheduled = True
        return self.meter.fraction(self._horizon)

    def step(self) -> None:
        self.algorithm.step()
        self._steps += 1
        if self.incumbent.open_to_challenge:
            self._hear_nominees(closing=False)

    def _hear_nominees(self, closing: bool) -> None:
        if (teams := self.algorithm.nominate(closing)) is not None:
            self.incumbent.challenge(teams)

    def _champion(self) -> tuple[Tensor, float | None]:
        """The best team that training has found, and its exact return if that is known."""
        weights, value = self.incumbent.weights, self.incumbent.value
        if (best := self.algorithm.best()) and self.arena.engine.rough:
            best = best[0], self.referee.curve_score(best[0]).mean
        if best and (weights is None or best[1] >= value):
            weights, value = best
        if weights is None:
            raise TrainingError("the team's weights are no longer finite")
        return weights, value if self.arena.exact and math.isfinite(value) else None

    def _standing(self) -> tuple[Tensor, Score]:
        """The team that would be saved now, and its score on the curve."""
        weights, known = self._champion()
        own = self.referee.curve_score(weights) if known is None else Score(known, 0.0, 1)
        rivals = [(rival, self.referee.curve_score(rival)) for rival in self.rivals]
        return max([(weights, own), *rivals], key=lambda pair: pair[1].mean)

    def _reached_target(self, target: float) -> bool:
        if self.arena.exact:
            may_wait = self.device.type == "cpu" or self._steps % GPU_CHECK_EVERY == 0
            return may_wait and meets(self._standing()[1].mean, target)
        if not meets(self.rows[-1]["return"], target):
            return False
        with self.clock.running(False):
            weights, score = self._standing()
            if self._refuted is not None and torch.equal(weights, self._refuted):
                return False
            self._refuted = weights.clone()
            return meets(score.mean, target) and self.referee.confirms(weights, target)

    def stop_reason(self) -> str | None:
        if not self._steps:
            return None
        if (target := self.settings.target) is not None and self._reached_target(target):
            return f"reached the target {target:g}"
        if name := self.meter.reached():
            return f"spent the budget of {self.meter.limits[name]:,.10g} {name}"
        return self.algorithm.stop_reason

    def _row_due(self) -> bool:
        if not self.rows:
            return True
        last, costly = self.rows[-1]["episodes"], not self.environment.compiled
        gap = ROW_SPACING * self.referee.curve_episodes if costly else 1
        return self.meter.episodes >= max(last * ROW_GROWTH, last + gap)

    def _measure(self) -> Row:
        episodes, seconds, (weights, score) = self.meter.episodes, self.clock(), self._standing()
        game = self.environment.compiled
        figures = self.referee.curve_score(weights).figures if not game or game.figures else {}
        return {
            "episodes": episodes,
            "env_steps": self.meter.env_steps,
            "seconds": seconds,
            "return": score.mean,
            "return_stderr": score.stderr,
            "episodes_per_second": episodes / seconds,
            **self.algorithm.metrics(),
            **{f"game/{name}": value for name, value in figures.items()},
        }

    def _check(self) -> Tensor:
        """The team that would be saved now, once independent play has borne its score out."""
        weights, score = self._standing()
        self.referee.check(weights, score.mean)
        return weights

    def _describe(self, weights: Tensor) -> dict[str, Any]:
        self.arena.team.unpack(weights)
        return describe_team(self.arena.team, self._policy)

    def _save(self, records: Records) -> Tensor:
        team = self._describe(weights := self._check())
        parts = ("meter", "incumbent", "algorithm", "referee")
        checkpoint = {name: getattr(self, name).state_dict() for name in parts}
        checkpoint |= {"team": team, "rivals": self.rivals, "horizon": self._horizon}
        checkpoint |= {"rows": self.rows, "seconds": self.clock(), "steps": self._steps}
        records.save(team, checkpoint)
        return weights

    def _restore(self, saved: dict[str, Any]) -> None:
        moved = {name: saved[name] for name in ("incumbent", "algorithm", "rivals")}
        moved = tree_map_only(Tensor, lambda tensor: tensor.to(self.device), moved)
        self.meter.load_state_dict(saved["meter"])
        self.incumbent.load_state_dict(moved["incumbent"])
        self.algorithm.load_state_dict(moved["algorithm"])
        self.rivals, self.rows, self._horizon = moved["rivals"], saved["rows"], saved["horizon"]
        self.clock.seconds, self._steps = saved["seconds"], saved["steps"]

    def call_referee(self) -> None:
        """Measure the baselines, and hold a checkpoint against the game as it is now."""
        saved = self._saved and self._saved["referee"]
        self.referee = Referee(self.arena, self.settings.evaluation, saved)
        self._stack.callback(self.referee.close)
        if self._saved:
            weights, score = self._standing()
            self.referee.check_same_game(weights, score.mean)

    def train(self, folder: RunFolder, watchers: Watchers = NOBODY) -> Result:
        baselines = {name: score.mean for name, score in self.referee.baselines.scores.items()}
        with signals.listening():  # From before the folder looks like a run.
            records = Records(folder, self.config, self.rows, baselines)
            try:
                with self.clock.running():
                    status, reason = self._loop(records, watchers)
                    machine.wait_for(self.device)
                result = self._conclude(records, watchers, status, reason)
            except Exception as error:
                self._record_failure(records, folder, error)
                raise
        return result | {"run_dir": os.fspath(folder.path)}

    def _loop(self, records: Records, watchers: Watchers) -> tuple[str, str]:
        saved_at, checked_at = time.monotonic(), 0
        pulse = Pulse(self.meter, self.clock, watchers.spent) if watchers.spent else None
        self.arena.engine.pulse = pulse
        while not (reason := self.stop_reason()):
            if self._steps and (request := signals.stop_request()):
                return "interrupted", request
            self._cores.adjust()
            self.step()
            if pulse:
                pulse()
            row_due = self._row_due()
            save_due = time.monotonic() - saved_at > self.settings.checkpoint_seconds
            if not (row_due or save_due):
                continue
            machine.wait_for(self.device)
            with self.clock.running(False):
                if self.meter.episodes >= CHECK_GROWTH * checked_at:
                    self._check()
                    checked_at = self.meter.episodes
                if row_due:
                    self.rows.append(self._measure())
                    records.add(self.rows[-1])
                    if watchers.row and watchers.row(dict(self.rows[-1])):
                        return "stopped", "the callback asked to stop"
                if save_due:
                    self._save(records)
                    saved_at = time.monotonic()
        # A team that has met the target stays. Otherwise the last of the training gets its chance.
        if not reason.startswith("reached") and self.incumbent.challenged_at < self.meter.episodes:
            self._hear_nominees(closing=True)
        return "finished", reason

    def _conclude(self, records: Records, watchers: Watchers, status: str, reason: str) -> Result:
        saved = self._save(records)
        contenders = [saved, self._champion()[0], *self.rivals] if self.rivals else [saved]
        weights, score = self.referee.finalist(contenders)
        # The last row is off the grid, so it stays out of the checkpoint.
        if (last := self._measure())["episodes"] > self.rows[-1]["episodes"]:
            records.add(last)
            if watchers.row:
                watchers.row(dict(last))
        result = self._result(status, reason) | score.as_result()
        result |= self.referee.baselines.as_result(score) | {"repeatable": self.referee.repeatable}
        records.finish(None if weights is saved else self._describe(weights), result)
        return result

    def _record_failure(self, records: Records, folder: RunFolder, error: Exception) -> None:
        result, team = self._result("failed", str(error)), None
        # A team whose score proved false must not replace one whose score was checked.
        result["discredited"] = isinstance(error, MismatchError | RulesError)
        if not (result["discredited"] and folder.has(files.POLICY)) and self._steps:
            with contextlib.suppress(Exception):  # Or else the last one saved stays.
                team = self._describe(self._standing()[0])
        records.fail(team, result)

    def _result(self, status: str, reason: str) -> Result:
        result = describe_run(self.arena, status, reason, self._cores.most)
        if self._scheduled and self._horizon != self.meter.limits:
            result["schedule"] = self._horizon
        return result


def run(config: Config, folder: RunFolder, watchers: Watchers = NOBODY) -> Result:
    """Train in a folder that holds no run yet."""
    folder.require_vacant()
    with contextlib.ExitStack() as stack:
        experiment = Experiment(config, stack)
        experiment.call_referee()
        stack.enter_context(folder.locked())
        folder.require_vacant()  # Another run may have come and gone meanwhile.
        return experiment.train(folder, watchers)
