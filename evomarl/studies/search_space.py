"""The settings that tuning may try, written as Hydra's sweeps."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml
from hydra.core.override_parser.types import Override

from evomarl.errors import SettingError
from evomarl.runs import configs
from evomarl.runs.configs import CONF_DIR, flatten, setting_of
from evomarl.studies.entries import Entry

#: What trials must have in common, or else they could win by the game or the budget.
FIXED = ("env", "budget", "default_budget", "evaluation", "seed", "threads", "workers", "device")
MOST_CHOICES, DIGITS = 1000, 3


class Dimension(NamedTuple):
    #: With its `+`, if it has one.
    key: str
    #: As they would be typed. Empty for an interval.
    choices: tuple[str, ...] = ()
    low: float = math.nan
    high: float = math.nan
    log: bool = False

    @classmethod
    def of(cls, override: Override) -> "Dimension":
        key, line = override.get_key_element(), override.input_line
        if setting_of(key).partition(".")[0] in FIXED or key == "algo":
            raise SettingError(
                f"{line}: tune takes one algorithm, game and budget; for several, use "
                "`evomarl compare tune=TRIALS`"
            )
        if override.is_discrete_sweep():
            pairs = zip(range(MOST_CHOICES + 1), override.sweep_string_iterator(), strict=False)
            if not 0 < len(choices := tuple(choice for _, choice in pairs)) <= MOST_CHOICES:
                raise SettingError(
                    f"{line}: should be 1 to {MOST_CHOICES:,} choices, or an interval"
                )
            return cls(key, choices)
        sweep: Any = override.value()
        log = "log" in sweep.tags
        if not (0 if log else -math.inf) < sweep.start < sweep.end < math.inf:
            raise SettingError(f"{line}: should go upward{', from above 0' * log}")
        return cls(key, (), sweep.start, sweep.end, log)

    @property
    def extremes(self) -> list[str]:
        ends = (self.choices[0], self.choices[-1]) if self.choices else (self.low, self.high)
        return [f"{self.key}={end}" for end in ends]

    def suggest(self, trial: Any) -> str:
        """An override, from an Optuna trial."""
        if self.choices:
            return f"{self.key}={trial.suggest_categorical(self.key, self.choices)}"
        if isinstance(self.low, int):
            return f"{self.key}={trial.suggest_int(self.key, self.low, self.high, log=self.log)}"
        value = trial.suggest_float(self.key, self.low, self.high, log=self.log)
        # Fewer digits make a readable preset, and must still tell a narrow interval's points apart.
        digits = DIGITS - math.floor(math.log10(min(abs(value) or 1, self.high - self.low))) - 1
        return f"{self.key}={min(max(round(value, digits), self.low), self.high)}"


Space = Sequence[Dimension]


def split(words: Sequence[str]) -> tuple[list[str], Space]:
    """The fixed settings, and the space that the sweeps among the words state."""
    parsed = list(zip(words, configs.parse(words), strict=True))
    swept = {
        word: own for word, own in parsed if own.is_sweep_override() and setting_of(word) != "seed"
    }
    return [word for word in words if word not in swept], [*map(Dimension.of, swept.values())]


def usual(entry: Entry) -> Space:
    """The algorithm's own space, without the settings that the user has fixed."""
    spaces = yaml.safe_load((CONF_DIR / "spaces.yaml").read_bytes())
    words = spaces.get(entry.config["algo"]["_target_"].rpartition(".")[2], [])
    free = flatten(entry.config).keys() - set(map(setting_of, entry.words))
    if "policy._target_" not in free:  # A user's own module may take none of our settings.
        free = {name for name in free if not name.startswith("policy.")}
    if not (space := split([word for word in words if setting_of(word) in free])[1]):
        raise SettingError(
            f"{entry.algorithm} has nothing to tune by default; state a space for `evomarl tune`, "
            "as in 'algo.NAME=interval(0.1,1)'"
        )
    return space
