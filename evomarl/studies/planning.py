"""From entries to jobs. A job's folder is named after all that shapes its result."""

import itertools
import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evomarl.errors import EvomarlError, SettingError, StoredFileError
from evomarl.names import Factory, passing, resolve
from evomarl.runs import folder as files
from evomarl.runs import provenance, setup
from evomarl.runs.configs import OWN, Config, built_in_targets, flatten
from evomarl.runs.folder import RunFolder
from evomarl.runs.overrides import settle
from evomarl.runs.sweeps import Job, needs_work
from evomarl.runs.watching import Watchers
from evomarl.studies.entries import Entry, slug
from evomarl.studies.pool import Pool, Task

#: Settings that leave a result as it is. A run here always has a budget of its own.
IDLE = (
    "checkpoint_seconds",
    "trust",
    "default_budget.episodes",
    "default_budget.env_steps",
    "default_budget.seconds",
)


@contextmanager
def own_code(entry: Entry) -> Iterator[dict[str, Factory]]:
    """Trust what the user has named, and not whatever a stored file names in its place.

    It gives those classes and functions by their names.
    """
    factories, by_name = dict(entry.factories), {}
    for group, (setting, _) in OWN.items():
        node = entry.config[group]
        if group not in factories and node["_target_"] not in built_in_targets():
            with suppress(ImportError, AttributeError, ValueError):  # Building it names the fault.
                factories[group] = resolve(node["_target_"])
        if group in factories:
            by_name[node.get(setting, node["_target_"])] = factories[group]
    with passing(factories):
        yield by_name


def _examine(entries: Sequence[Entry]) -> list[Entry | str]:
    """Entries of one game. One that does not suit it gives a note instead."""
    with own_code(entries[0]):
        environment = setup.make_environment(entries[0].config["env"])
        rules = provenance.of_rules(environment)
    found: list[Entry | str] = []
    for entry in entries:
        try:
            with own_code(entry):
                config = settle(entry.config_for(entry.seeds[0]), entry.words)
                unsuited = setup.make_recipe(config["algo"]).unsuited(environment)
                entry = replace(entry, config=config, provenance=provenance.of_run(config, rules))
        except EvomarlError as error:
            raise type(error)(f"{entry.algorithm} on {entry.game}: {error}") from error
        found.append(
            f"{entry.algorithm} is left out of {entry.game}: {unsuited}." if unsuited else entry
        )
    return found


def examine(entries: Sequence[Entry], pool: Pool) -> tuple[list[Entry], list[str]]:
    """Refuse bad settings before any run. Gives the entries that suit, and notes on the rest.

    The workers do it, since theirs is the code that will run.
    """
    games: dict[str, list[Entry]] = {}
    for entry in entries:
        games.setdefault(repr(entry.config["env"]), []).append(entry)
    examined = pool.run(Task(partial(_examine, own)) for own in games.values())
    suited, notes = [], []
    for own, outcomes in zip(games.values(), examined, strict=True):
        for entry, found in zip(own, outcomes, strict=True):
            if isinstance(found, str):
                notes.append(found)
            else:
                suited.append(replace(found, factories=entry.factories))
    if not suited:
        raise SettingError(f"nothing is left to run: {' '.join(notes)}")
    return suited, list(dict.fromkeys(notes))


def _essence(config: Config) -> str:
    """The same text for 1000 and 1e3."""
    settings = {name: value for name, value in flatten(config).items() if name not in IDLE}
    plain = json.loads(
        json.dumps(settings), parse_float=lambda s: int(f) if (f := float(s)).is_integer() else f
    )
    return json.dumps(plain, sort_keys=True)


def place_of(entry: Entry, *more: Any) -> str:
    digest = provenance.digest(_essence(entry.config | {"seed": None}), entry.provenance, *more)
    return f"{slug(entry.game)}/{slug(entry.algorithm)}-{digest}"


def job_of(entry: Entry, seed: int, runs: Path) -> Job:
    """Within the folder `runs`. A run that `resume` has changed since is passed over."""
    with own_code(entry):
        config = settle(entry.config_for(seed), entry.words)
    for attempt in itertools.count():
        folder = RunFolder(runs / place_of(entry) / f"seed-{seed}{'+' * attempt}")
        with suppress(StoredFileError):
            if not folder.has(files.CONFIG) or _essence(folder.read_config()) == _essence(config):
                break
    words = [*entry.words, f"seed={seed}"]
    return Job(folder, words, config, typed=True, provenance=entry.provenance, aims=entry.aims)


def kind_of(entry: Entry) -> Hashable:
    """Runs of a kind take about as long."""
    return repr([entry.config["env"], entry.config["budget"], entry.config["algo"]["_target_"]])


def expect(pool: Pool, entry: Entry, count: int) -> None:
    pool.tally.expect(kind_of(entry), count, entry.config["budget"]["seconds"])


def play(entry: Entry, job: Job, watchers: Watchers | None = None) -> dict[str, Any] | str:
    """Its result, or its error."""
    with own_code(entry):
        outcome = job.run({}, entry.config["trust"], watchers)
    if outcome is None or (isinstance(outcome, dict) and outcome["status"] == "interrupted"):
        raise KeyboardInterrupt
    return outcome


def jobs_of(entries: Sequence[Entry], runs: Path) -> list[tuple[Entry, Job]]:
    """A seed at a time, so that rivals meet the same machine, and a stop leaves a fair sample."""
    turns = itertools.zip_longest(
        *([(e, job_of(e, seed, runs)) for seed in e.seeds] for e in entries)
    )
    pairs = (pair for turn in turns for pair in turn if pair)
    return list({job.folder.path: (entry, job) for entry, job in pairs}.values())


def waiting(jobs: Sequence[tuple[Entry, Job]]) -> list[tuple[Entry, Job]]:
    return [(entry, job) for entry, job in jobs if needs_work(job.folder, {})]


def play_all(jobs: Sequence[tuple[Entry, Job]], pool: Pool) -> None:
    pool.run(Task(partial(play, entry, job), kind_of(entry)) for entry, job in jobs)
