"""Search an algorithm's settings with Optuna, and pick a winner that did not win by luck."""

import logging
import math
import statistics
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evomarl.analysis.groups import Run
from evomarl.errors import StoredFileError, TrainingError
from evomarl.runs import folder as files
from evomarl.runs.overrides import settle
from evomarl.runs.watching import Watchers
from evomarl.studies import planning
from evomarl.studies.entries import Entry
from evomarl.studies.pool import Pool, Task
from evomarl.studies.progress import duration
from evomarl.studies.search_space import Space

#: Trials, and then the finals, have seeds that no comparison is likely to use.
FIRST_TRIAL_SEED, FINAL_SEEDS = 2_000_000, range(1_000_000, 1_000_003)
#: One in this many trials reaches the finals, and at most this many.
TRIALS_A_FINALIST, MOST_FINALISTS = 8, 3
#: The first trials are drawn at random and run to their end.
FIRST_TRIALS = 8
#: A run is scored at each tenth of its budget. Before half of it, penalties are still being phased
#: in and learning rates are high, so its return says little.
PARTS, FIRST_PRUNING_PART = 10, 5


class Tuned(NamedTuple):
    #: The overrides that won. None did if the defaults won.
    words: Sequence[str]
    #: What the search did, and what it spent.
    note: str


@dataclass(frozen=True)
class Search:
    entry: Entry
    space: Space
    trials: int
    #: The folder for all searches.
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / planning.place_of(self.entry, self.space)

    @property
    def finalists(self) -> int:
        return min(max(self.trials // TRIALS_A_FINALIST, 1), MOST_FINALISTS)

    def require_valid(self) -> None:
        """Refuse a space whose ends are no settings, before any run."""
        for word in (word for dimension in self.space for word in dimension.extremes):
            entry = self.entry.with_words([word])
            with planning.own_code(entry):
                settle(entry.config, entry.words)

    @contextmanager
    def study(self, seed: int = 0) -> Iterator[Any]:
        """Any process may open it, since it lives in a journal of plain JSON."""
        import optuna
        from optuna.storages.journal import JournalFileBackend, JournalStorage

        log, journal = logging.getLogger("optuna"), self.folder / "trials.jsonl"
        level = log.level
        with files.writing(journal), warnings.catch_warnings(action="ignore"):
            self.folder.mkdir(parents=True, exist_ok=True)
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=FIRST_TRIALS, multivariate=True, constant_liar=True, seed=seed
            )
            backend = JournalFileBackend(str(journal))
        pruner = optuna.pruners.MedianPruner(FIRST_TRIALS, FIRST_PRUNING_PART)
        try:
            log.setLevel(logging.ERROR)
            try:
                storage = JournalStorage(backend)
            except (ValueError, KeyError) as error:
                raise StoredFileError(f"{journal} is damaged ({error!r:.80})") from error
            yield optuna.create_study(
                storage=storage,
                sampler=sampler,
                pruner=pruner,
                study_name="evomarl",
                direction="maximize",
                load_if_exists=True,
            )
        finally:
            log.setLevel(level)

    def ended(self) -> list[Any]:
        """The trials that count. One that was cut off does not, and is tried again."""
        with self.study() as study:
            return [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]

    def reopen(self) -> int:
        """Queue the trials that were cut off. Gives how many trials are still to run."""
        from optuna.trial import TrialState

        with self.study() as study:
            for trial in study.get_trials(states=[TrialState.RUNNING]):
                study.tell(trial.number, state=TrialState.FAIL)
                study.enqueue_trial(trial.params, {"seed": trial.user_attrs.get("seed")})
        return max(self.trials - len(self.ended()), 0)

    def run_trial(self, index: int) -> None:
        from optuna.trial import TrialState

        with self.study(index) as study:
            trial = study.ask()
            words = [dimension.suggest(trial) for dimension in self.space]
            seed = trial.user_attrs.get("seed") or FIRST_TRIAL_SEED + trial.number
            trial.set_user_attr("seed", seed)
            entry = self.entry.with_words(words)
            job = planning.job_of(entry, seed, self.folder)
            if planning.waiting([(entry, job)]):
                planning.play(entry, job, _pruning(trial))
            run = Run.read(job.folder)
            trial.set_user_attr("seconds", run.result.get("seconds", 0))
            if run.result["status"] == "stopped":
                study.tell(trial, state=TrialState.PRUNED)
                return
            if not run.finished:
                trial.set_user_attr("error", run.result["stop_reason"])
            study.tell(trial, run.value if run.finished else -math.inf)

    def field(self) -> list[tuple[Sequence[str], Entry]]:
        """Those who play the finals: the defaults, and the best trials."""
        ended = self.ended()
        scored = [t for t in ended if t.state.name == "COMPLETE" and math.isfinite(t.value)]
        if not scored:
            raise TrainingError(
                f"every trial failed; the first: {ended[0].user_attrs.get('error')}"
            )
        ranked = sorted(scored, key=lambda trial: -trial.value)
        best = [*dict.fromkeys(map(self._words_of, ranked))][: self.finalists]
        return [(w, replace(self.entry.with_words(w), seeds=FINAL_SEEDS)) for w in [(), *best]]

    def _words_of(self, trial: Any) -> tuple[str, ...]:
        """From its numbers, and within the space. A stranger's journal could name any setting."""
        from optuna.trial import FixedTrial

        try:
            return tuple(dimension.suggest(FixedTrial(trial.params)) for dimension in self.space)
        except ValueError as error:
            raise StoredFileError(f"{self.folder} holds a trial outside its space") from error


def _pruning(trial: Any) -> Watchers:
    part = told = 0

    def spent(share: float) -> None:
        nonlocal part
        part = int(PARTS * share)

    def row(figures: dict[str, float]) -> bool:
        nonlocal told
        if part in (told, PARTS):
            return False
        for step in range(told + 1, part + 1):
            trial.report(figures["return"], step)
        told = part
        return bool(trial.should_prune())

    return Watchers(row, spent)


def _winner(search: Search, field: Sequence[tuple[Sequence[str], Entry]]) -> Tuned:
    """By the mean in the finals, where a failed run counts in full. A tie goes to the defaults."""
    finals = [
        [Run.read(job.folder) for _, job in planning.jobs_of([entry], search.folder)]
        for _, entry in field
    ]
    means = [statistics.fmean(r.value if r.finished else -math.inf for r in own) for own in finals]
    words, ended = field[means.index(max(means))][0], search.ended()
    seconds = sum(trial.user_attrs["seconds"] for trial in ended)
    seconds += sum(run.result.get("seconds", 0) for own in finals for run in own)
    pruned = sum(trial.state.name == "PRUNED" for trial in ended)
    failed = sum("error" in trial.user_attrs for trial in ended)
    note = (
        f"Tuning {search.entry.algorithm} on {search.entry.game} took {duration(seconds)} of "
        f"training, in {len(ended)} trials ({pruned} pruned, {failed} failed) and the finals. "
    )
    return Tuned(words, note + (f"It chose {' '.join(words)}." if words else "The defaults won."))


def tune_all(searches: Sequence[Search], pool: Pool) -> list[Tuned]:
    """They take turns, so that all meet the same machine."""
    left = [(search, search.reopen()) for search in searches]
    for search, count in left:
        # The finals and the comparison are still to come, though nobody knows their settings yet.
        later = (1 + search.finalists) * len(FINAL_SEEDS) + len(search.entry.seeds)
        planning.expect(pool, search.entry, count and count + later)
    pool.tally.announce()
    pool.run(
        Task(
            partial(search.run_trial, search.trials - count + turn), planning.kind_of(search.entry)
        )
        for turn in range(max(count for _, count in left))
        for search, count in left
        if turn < count
    )
    fields = [(search, search.field()) for search in searches]
    finals = [planning.jobs_of([entry for _, entry in own], s.folder) for s, own in fields]
    planning.play_all(planning.waiting([job for own in finals for job in own]), pool)
    return [_winner(*pair) for pair in fields]
