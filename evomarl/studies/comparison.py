"""`compare` and `tune`: plan the runs, play those that are missing, and report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evomarl.analysis import report, tables
from evomarl.analysis.figures import Scale
from evomarl.errors import SettingError, StoredFileError
from evomarl.runs import configs, sweeps
from evomarl.runs import folder as files
from evomarl.runs.configs import setting_of
from evomarl.runs.folder import RunFolder
from evomarl.settings import Count, Real, Settings, Whole, checking
from evomarl.studies import planning, search_space, study_files
from evomarl.studies.entries import Entry, Line, entries_of, lines_of, slug
from evomarl.studies.pool import Pool
from evomarl.studies.presets import write_preset
from evomarl.studies.tuning import Search, Tuned, tune_all

if TYPE_CHECKING:
    import pandas as pd

TRIALS = 30


class Options(Settings):
    """What a comparison takes besides the settings of its runs."""

    #: How many, or which.
    seeds: Count | tuple[Whole, ...] | None = None
    out: Path | None = None
    jobs: Count | None = None
    config_dir: Path | None = None
    target: Real | None = None
    scale: Scale = "log"

    @classmethod
    def taken_from(
        cls, overrides: Sequence[str], settings: Mapping[str, Any]
    ) -> tuple[list[Line], Self]:
        """Part the runs' settings from the options. Either may be a word or a keyword."""
        pairs = (word.partition("=") for word in overrides)
        given: dict[str, Any] = {name: text for name, _, text in pairs if name in cls.model_fields}
        if "seeds" in given and not given["seeds"].isdigit():
            given["seeds"] = given["seeds"].strip("[]").split(",")
        words = [word for word in overrides if word.partition("=")[0] not in given]
        given |= {name: value for name, value in settings.items() if name in cls.model_fields}
        with checking(""):
            options = cls(**given)
        return lines_of(words, {k: v for k, v in settings.items() if k not in given}), options

    @property
    def line(self) -> Line:
        words, seeds = configs.searching(self.config_dir), self.seeds
        if seeds is not None:
            listed = f"range({seeds})" if isinstance(seeds, int) else ",".join(map(str, seeds))
            words.append(f"seed={listed}")
        return Line(words)


class CompareOptions(Options):
    study: Path | None = None
    #: The trials that each algorithm gets on each game, before it is compared.
    tune: Count | None = None


class TuneOptions(Options):
    trials: Count = TRIALS


@dataclass(frozen=True, repr=False)
class Comparison:
    """It prints as its table and verdict."""

    _report: report.Report
    folder: Path
    #: After `tune`: the preset's file, and the overrides that it holds.
    preset: Path | None = None
    settings: Sequence[str] = ()

    @property
    def page(self) -> Path:
        return self._report.page

    @property
    def verdict(self) -> str:
        return self._report.verdict

    @cached_property
    def results(self) -> "pd.DataFrame":
        from evomarl.analysis import frames

        return frames.of_runs(self._report.runs)

    @property
    def failures(self) -> list[str]:
        unfinished = (run for run in self._report.runs if not run.finished)
        return [f"{run.folder.path}: {run.result['stop_reason']}" for run in unfinished]

    def __repr__(self) -> str:
        lines = [tables.plain_text(self._report.tables["details"]), "", self.verdict]
        return "\n".join([*lines, *self._report.notes, "", f"report  {self.page}"])


def _require_room(folder: RunFolder) -> None:
    if not folder.has(files.SWEEP):
        folder.require_vacant()
    elif "notes" not in folder.read_json(files.SWEEP):
        raise StoredFileError(f"{folder.path} already holds a sweep; pick another out=")
    report.require_room(folder.path / "report")


def _usual_folder(command: str, entries: Sequence[Entry]) -> Path:
    """The same for the same games, so that the same command goes on where it stopped."""
    games = sorted({slug(entry.game) for entry in entries})
    return Path("outputs", "-".join([command, *games])[:120])


def _tuned(entry: Entry, tuned: Tuned) -> Entry:
    name = configs.literal(f"{slug(entry.algorithm)}_tuned")
    return entry.with_words([*tuned.words, f"algo.name={name}"])


#: Gives the entries to compare, and notes, from those that were asked for.
Preparation = Callable[[list[Entry], Pool], tuple[list[Entry], list[str]]]


def _hold(
    entries: list[Entry], out: Path, options: Options, prepare: Preparation | None = None
) -> Comparison:
    folder, pool = RunFolder(out), Pool([entry.config for entry in entries], options.jobs)
    _require_room(folder)
    with ExitStack() as stack:
        with pool.open():
            entries, notes = planning.examine(entries, pool)
            stack.enter_context(folder.locked())
            if prepare:
                entries, more = prepare(entries, pool)
                notes += more
            jobs = planning.jobs_of(entries, out / "runs")
            names = {job.folder.path.relative_to(out).as_posix(): job for _, job in jobs}
            sweeps.write_plan(folder, names, notes)
            pool.tally.expect_none()
            for entry, _ in (missing := planning.waiting(jobs)):
                planning.expect(pool, entry, 1)
            pool.tally.announce()
            planning.play_all(missing, pool)
        factories: dict[str, Any] = {}
        for entry in entries:
            with planning.own_code(entry) as own:
                factories |= own
        trust = all(entry.config["trust"] for entry in entries)
        written = report.write_report(
            [out], out / "report", options.target, None, options.scale, trust, factories
        )
    return Comparison(written, out)


def compare(lines: Sequence[Line], options: CompareOptions) -> Comparison:
    lines = [line.then(options.line) for line in lines]
    entries = entries_of(
        study_files.lines_in(str(options.study), lines) if options.study else lines
    )
    study = options.study and Path("outputs", "studies", options.study.stem)
    out = (options.out or study or _usual_folder("compare", entries)).absolute()

    def tune_each(asked: list[Entry], pool: Pool) -> tuple[list[Entry], list[str]]:
        trials, root = options.tune or 0, out / "tuning"
        searches = [Search(entry, search_space.usual(entry), trials, root) for entry in asked]
        winners = tune_all(searches, pool)
        tuned = [_tuned(*pair) for pair in zip(asked, winners, strict=True)]
        for entry, search, winner in zip(tuned, searches, winners, strict=True):
            write_preset(entry, search.folder, winner.note)
        return tuned, [winner.note for winner in winners]

    return _hold(entries, out, options, tune_each if options.tune else None)


def tune(lines: Sequence[Line], options: TuneOptions) -> Comparison:
    """The comparison is of the winner with the defaults, on seeds that the search never used."""
    words, stated = search_space.split(lines[0].then(options.line).words)
    if len(lines) > 1 or not {"algo", "algo._target_"} & set(map(setting_of, words)):
        raise SettingError("tune takes one game and one algorithm, as in env=checkers algo=de")
    (entry,) = entries_of([replace(lines[0], words=words)])
    out = (options.out or _usual_folder(f"tune-{slug(entry.algorithm)}", [entry])).absolute()
    search = Search(entry, stated or search_space.usual(entry), options.trials, out / "tuning")
    search.require_valid()
    found: dict[str, Any] = {}

    def search_and_write(asked: list[Entry], pool: Pool) -> tuple[list[Entry], list[str]]:
        (winner,) = tune_all([replace(search, entry=asked[0])], pool)
        tuned = _tuned(asked[0], winner)
        found.update(preset=write_preset(tuned, out, winner.note), settings=winner.words)
        return [*asked, tuned] if winner.words else asked, [winner.note]

    return replace(_hold([entry], out, options, search_and_write), **found)
