"""The parts of a report that play saved teams. One that cannot be played gets a note instead."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evomarl.analysis.evaluation import evaluate, idle_returns
from evomarl.analysis.groups import Run
from evomarl.analysis.replay import film
from evomarl.analysis.saved_run import SavedRun, open_run
from evomarl.analysis.standings import MOST_SHOWN, Contest, Group
from evomarl.errors import EvomarlError
from evomarl.names import Factory, passing
from evomarl.runs.configs import OWN
from evomarl.runs.scoring import HOSTED_EPISODES

#: Contributions are played for this many teams in all, and this many of one group.
MOST_TEAMS, MOST_OF_A_GROUP = 60, 10
CONTRIBUTION_EPISODES, FRAMES = 30, 50


def _or_note(part: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return part()
    except EvomarlError as error:
        return {"note": str(error)}


def _best(group: Group) -> Run:
    return max(group.teams, key=lambda run: run.value)


@dataclass(frozen=True)
class Stage:
    trust: bool
    #: The user's own classes and functions, by the names that configs have for them.
    factories: Mapping[str, Factory]

    def _open(self, run: Run) -> SavedRun:
        names = {
            group: run.settings.get(f"{group}.{setting}", run.settings.get(f"{group}._target_"))
            for group, (setting, _) in OWN.items()
        }
        with passing({group: self.factories.get(str(name)) for group, name in names.items()}):
            return open_run(run.folder, self.trust)

    def replay(self, game: Contest) -> dict[str, Any]:
        """Of the leading group's best team."""
        group = next((group for group in game.groups if group.teams), None)
        if group is None:
            return {}

        def filmed() -> dict[str, Any]:
            gif, earned = film(self._open(run := _best(group)), 0, FRAMES)
            return {"gif": gif, "earned": earned, "name": group.name, "run": run}

        return _or_note(filmed)

    def _contribution(self, group: Group, most_teams: int) -> dict[str, Any]:
        first = self._open(group.teams[0])
        if len(first.team.agents) == 1 or not first.environment.can_idle:
            return {}
        compiled = first.environment.compiled
        runs = group.teams[: most_teams if compiled else 1]
        episodes = HOSTED_EPISODES[0] if first.environment.slow else CONTRIBUTION_EPISODES
        saved = [first, *map(self._open, runs[1:])]
        idle = [idle_returns(each.environment, each.team, episodes, 0) for each in saved]
        whole = float(np.mean([run.value for run in runs]))
        return {"teams": len(runs), "whole": whole, "idle": np.mean(idle, axis=0).tolist()}

    def contributions(self, game: Contest, games: int) -> dict[str, dict[str, Any]]:
        """For the best groups, the mean return of some teams, and the same with each agent idle."""
        quota = max(1, MOST_TEAMS // games)
        groups = [group for group in game.groups if group.teams][: min(quota, MOST_SHOWN)]
        teams = min(quota // max(len(groups), 1), MOST_OF_A_GROUP)
        found = {g.name: _or_note(partial(self._contribution, g, teams)) for g in groups}
        return {name: share for name, share in found.items() if share}

    def in_real_package(self, group: Group) -> dict[str, Any]:
        """The best team's score there, if its study asks for that."""
        if not (group.teams and (episodes := group.runs[0].aims.real_episodes)):
            return {}
        run = _best(group)
        return _or_note(lambda: {"run": run, "real": evaluate(self._open(run), episodes, 1, True)})
