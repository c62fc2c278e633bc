"""How the groups of runs stand on each game, and over all games."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evomarl.analysis import groups, statistics
from evomarl.analysis.groups import Run
from evomarl.analysis.statistics import Estimate, Scores
from evomarl.runs.budget import LIMITS
from evomarl.runs.scoring import Score

#: Figures show this many of the best groups. Up to this many, every pair is compared.
MOST_SHOWN, MOST_PAIRED = 10, 5
EVOLUTION, GRADIENTS = "evolution", "gradient learning"
#: An algorithm's family, by how its `_target_` starts. The first that fits counts.
FAMILIES = {
    "evomarl.evolution.random_search": None,
    "evomarl.learning.imitation": None,
    "evomarl.evolution": EVOLUTION,
    "evotorch": EVOLUTION,
    "evomarl.learning": GRADIENTS,
}


@dataclass
class Entrant:
    """A group of runs, on one game or on several."""

    name: str
    family: str | None
    scores: Scores
    estimate: Estimate


@dataclass
class Group(Entrant):
    """Runs of one game that differ only in their seeds."""

    #: The settings that set it apart, as they would be typed.
    label: str
    runs: list[Run]

    @classmethod
    def of(cls, runs: list[Run], names: Sequence[str]) -> "Group":
        values = [run.value for run in runs if math.isfinite(run.value)]
        target = str(runs[0].settings.get("algo._target_"))
        return cls(
            name=groups.title(runs[0], names, "algo"),
            family=next((own for start, own in FAMILIES.items() if target.startswith(start)), None),
            scores=[np.array(values)],
            estimate=statistics.estimate(values),
            label=groups.label(runs[0], names or ["algo.name"]) or "the others",
            runs=runs,
        )

    @property
    def scored(self) -> list[Run]:
        return [run for run in self.runs if math.isfinite(run.value)]

    @property
    def teams(self) -> list[Run]:
        """The runs that saved a team with a final score."""
        return [run for run in self.runs if run.result.get("return") is not None]

    @property
    def curves(self) -> list[dict[str, np.ndarray]]:
        return [run.curve for run in self.runs if run.curve]

    def spent(self, axis: str) -> float:
        """By the median run."""
        costs = [run.result[axis] for run in self.runs if axis in run.result]
        return float(np.median(costs)) if costs else math.nan

    def beats(self, baseline: Score) -> bool:
        errors = [run.result.get("return_stderr", 0) for run in self.scored]
        error = math.hypot(*errors) / max(len(errors), 1)
        return Score(self.estimate.value, error, 0).beats(baseline)


@dataclass
class Contest:
    """All the runs of one game. Returns are comparable only within it."""

    title: str
    label: str
    runs: list[Run]

    @cached_property
    def names(self) -> list[str]:
        """The settings in which its groups differ."""
        return groups.differing(self.runs)

    @cached_property
    def groups(self) -> list[Group]:
        """The best first."""
        found = [
            Group.of(own, self.names) for own in groups.group_by(self.runs, self.names).values()
        ]
        return [found[i] for i in np.argsort([-g.estimate.value for g in found], kind="stable")]

    @property
    def scored(self) -> list[Group]:
        return [group for group in self.groups if group.scored]

    @cached_property
    def baselines(self) -> dict[str, Score]:
        """The closest measure of each."""
        found: dict[str, Score] = {}
        for run in sorted(self.runs, key=lambda run: run.result.get("episodes", 0)):
            for name, mean in run.result.get("baselines", {}).items():
                found[name] = Score(mean, run.result["baselines_stderr"][name], 0)
        return found

    @cached_property
    def known(self) -> dict[str, float]:
        """The optimum and published returns, by name."""
        each = [(run.result.get("milestones", {}) | run.aims.published) for run in self.runs]
        return {name: value for own in each for name, value in own.items()}

    @property
    def target(self) -> float | None:
        for asked in (
            {run.aims.threshold for run in self.runs},
            {run.settings.get("budget.target") for run in self.runs},
        ):
            if len(asked := asked - {None}) == 1:
                return asked.pop()
        return self.known.get("optimum")

    @property
    def axis(self) -> str:
        """What its budget is in."""
        given = (n for n in reversed(LIMITS) if self.runs[0].settings.get(f"budget.{n}"))
        return next(given, "seconds")

    @property
    def zero_sum(self) -> bool:
        ended = [run for group in self.groups for run in group.scored]
        return bool(ended) and all(run.result.get("zero_sum") for run in ended)

    def unbeaten(self, group: Group) -> list[str]:
        """The baselines that a group's typical team is not clearly better than."""
        return [name for name, score in self.baselines.items() if not group.beats(score)]

    @cached_property
    def scale(self) -> tuple[float, float] | None:
        """The returns that count as 0 and as 1. None if nothing was learnt."""
        if not self.baselines or all(self.unbeaten(group) for group in self.scored):
            return None
        best = max(float(group.scores[0].max()) for group in self.scored)
        return max(score.mean for score in self.baselines.values()), best

    def normalised(self, returns: Any) -> Any:
        assert self.scale
        return (returns - self.scale[0]) / (self.scale[1] - self.scale[0])

    def group(self, name: str) -> Group | None:
        return next((group for group in self.scored if group.name == name), None)


def contests(runs: Sequence[Run]) -> list[Contest]:
    found = []
    for alike in groups.group_by(runs, ["env.name", "env.id"]).values():
        names = groups.differing(alike, "env.")
        for own in groups.group_by(alike, names).values():
            label = groups.label(own[0], ["env.name", "env.id", *names])
            found.append(Contest(groups.title(own[0], names, "env"), label, own))
    return found


@dataclass
class Overall:
    """Normalised scores over the games on which anything was learnt."""

    games: list[Contest]
    #: Those that played all these games, the best first.
    entrants: list[Entrant]

    @classmethod
    def of(cls, all_games: Sequence[Contest]) -> "Overall | None":
        games, entrants = [game for game in all_games if game.scale], []
        for group in games[0].scored if len(games) > 1 else ():
            own = [game.group(group.name) for game in games]
            scores = [g.normalised(o.scores[0]) for g, o in zip(games, own, strict=True) if o]
            if len(scores) == len(games):
                estimate = statistics.interquartile_mean(scores)
                entrants.append(Entrant(group.name, group.family, scores, estimate))
        entrants.sort(key=lambda entrant: -entrant.estimate.value)
        return cls(games, entrants) if entrants else None

    @property
    def shown(self) -> list[Entrant]:
        return self.entrants[:MOST_SHOWN]

    @cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """Every pair among a few entrants, and among many the leader against each."""
        firsts = self.shown if len(self.shown) <= MOST_PAIRED else self.shown[:1]
        return {
            (first.name, second.name): statistics.improvement(first.scores, second.scores)
            for index, first in enumerate(firsts)
            for second in self.shown[index + 1 :]
        }
