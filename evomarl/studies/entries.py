"""From the user's words to the algorithms on the games that they ask for."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evomarl.errors import SettingError
from evomarl.names import Factory
from evomarl.runs import configs
from evomarl.runs.budget import LIMITS
from evomarl.runs.configs import OWN, Config, setting_of
from evomarl.runs.sweeps import Aims

ALGORITHMS, SEEDS, SECONDS = "de,es,vdn,mappo", 5, 30
MOST_RUNS = 100_000
#: Groups in which a setting goes only to the presets that have it.
SELECTIVE = ("env", "algo")


@dataclass(frozen=True)
class Line:
    """Overrides as they would be typed after `-m`."""

    words: Sequence[str] = ()
    #: The classes and functions that they name, by group.
    factories: Mapping[str, Factory] = field(default_factory=dict)
    aims: Aims = field(default_factory=Aims)

    def then(self, other: "Line") -> "Line":
        """The other's settings win. One limit of its own sets all this line's aside."""
        beaten = set(map(setting_of, other.words))
        if beaten & (limits := {f"budget.{name}" for name in LIMITS}):
            beaten |= limits
        kept = [word for word in self.words if setting_of(word) not in beaten]
        return Line([*kept, *other.words], {**self.factories, **other.factories}, self.aims)


@dataclass(frozen=True)
class Entry:
    """One algorithm with its settings, on one game."""

    words: Sequence[str]
    config: Config
    seeds: Sequence[int]
    factories: Mapping[str, Factory]
    aims: Aims
    #: The digest of the code behind the config, once that has been examined.
    provenance: str = ""

    @property
    def game(self) -> str:
        env = self.config["env"]
        return " ".join(map(str, filter(None, [env.get("id", env["name"]), env.get("task")])))

    @property
    def algorithm(self) -> str:
        return str(self.config["algo"]["name"])

    def with_words(self, words: Sequence[str]) -> "Entry":
        words = Line(self.words).then(Line(words)).words
        return replace(self, words=words, config=configs.compose(words))

    def config_for(self, seed: int) -> Config:
        if any("${" in word for word in self.words):  # Another setting may follow the seed.
            return configs.compose([*self.words, f"seed={seed}"])
        return self.config | {"seed": seed}


def slug(name: str) -> str:
    """For a folder's name."""
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:60] or "_"


def lines_of(overrides: Sequence[str], settings: Mapping[str, Any]) -> list[Line]:
    """The Python interface's arguments. A list for `env` or `algo` gives a line for each."""
    named: dict[str, Factory] = {}

    def line(own: Mapping[str, Any]) -> Line:
        plain, factories = configs.with_names(own)
        for group, factory in factories.items():
            node, setting = plain[group], OWN[group][0]
            if named.setdefault(node[setting], factory) is not factory:  # As with two lambdas.
                node[setting] = f"{node[setting].removesuffix('>')} {len(named) + 1}>"
                named[node[setting]] = factory
        return Line(configs.as_overrides(plain), factories)

    listed = {g: settings[g] for g in SELECTIVE if isinstance(settings.get(g), list | tuple)}
    for group in (group for group, choices in listed.items() if not choices):
        raise SettingError(f"{group}=[]: name at least one")
    common = Line(overrides).then(line({k: v for k, v in settings.items() if k not in listed}))
    choices = ([line({group: one}) for one in many] for group, many in listed.items())
    return [functools.reduce(Line.then, picked, common) for picked in itertools.product(*choices)]


def _with_defaults(line: Line) -> list[str]:
    """Every run has one core unless the user says otherwise, so that seconds are comparable."""
    usual = Line(["device=cpu", "threads=1", f"budget.seconds={SECONDS}", f"seed=range({SEEDS})"])
    words = [*usual.then(line).words]
    words = [*configs.implied_presets(words), *words]
    typed = set(map(setting_of, words))
    if "env" not in typed:
        raise SettingError("env must be set, as in env=switch2,checkers or env.id=CartPole-v1")
    for name in typed - {"hydra.searchpath"}:
        if name.startswith("hydra"):
            raise SettingError(f"{name} is not a setting here; use out= and jobs=")
    return words if "algo" in typed else [*words, f"algo={ALGORITHMS}"]


def _seeds(words: Sequence[str]) -> list[int]:
    (override,) = configs.parse([word for word in words if setting_of(word) == "seed"][-1:])
    swept = override.is_discrete_sweep()
    given = (
        itertools.islice(override.sweep_iterator(), MOST_RUNS + 1) if swept else [override.value()]
    )
    seeds: list[Any] = list(given)
    if not seeds or not all(type(seed) is int and seed >= 0 for seed in seeds):
        raise SettingError(f"{override.input_line}: should be whole numbers from 0")
    return list(dict.fromkeys(seeds))


def _narrowed(jobs: Sequence[list[str]]) -> Iterator[list[str]]:
    """In `algo=de,es algo.F=0.3`, only de has an F. A word that no job takes stays in."""

    @functools.cache
    def settings_of(group: str, *words: str) -> set[str]:
        return set(map(str, configs.load(words)[group]))

    def takes(job: list[str], word: str) -> bool:
        group, name, *_ = *setting_of(word).split("."), None
        if group not in SELECTIVE or name is None:
            return True
        choice = [own for own in job if setting_of(own) in (group, "hydra.searchpath")]
        # A preset that names only a target passes on whatever is added to it.
        added = word.startswith("+") and settings_of(group, *choice) == {"name", "_target_"}
        return added or name in settings_of(group, *choice)

    taken = {word for job in jobs for word in job if takes(job, word)}
    for job in jobs:
        yield [word for word in job if word not in taken or takes(job, word)]


def _require_few(words: Sequence[str]) -> None:
    runs = 1
    for override in configs.parse(words):
        if override.is_discrete_sweep():
            runs *= sum(1 for _ in itertools.islice(override.sweep_iterator(), MOST_RUNS + 1))
    if runs > MOST_RUNS:
        raise SettingError(f"that is over {MOST_RUNS:,} runs; ask for fewer seeds or settings")


def entries_of(lines: Sequence[Line]) -> list[Entry]:
    jobs = []
    for line in lines:
        _require_few(words := _with_defaults(line))
        unseeded = [word for word in words if setting_of(word) != "seed"]
        jobs += [(job, _seeds(words), line) for job in configs.expand(unseeded)]
    found: dict[tuple[str, ...], Entry] = {}
    for words, (_, seeds, line) in zip(_narrowed([job for job, *_ in jobs]), jobs, strict=True):
        if earlier := found.get(key := tuple(words)):
            found[key] = replace(earlier, seeds=list(dict.fromkeys([*earlier.seeds, *seeds])))
        else:
            found[key] = Entry(words, configs.compose(words), seeds, line.factories, line.aims)
    return list(found.values())
