"""The team to save. One rule picks it for every algorithm, by its true return and not by luck."""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.rollout.arena import Arena, How
from evomarl.rollout.engine import or_worst

#: On a random game, a tournament is held whenever play has grown by this factor.
TOURNAMENT_GROWTH = 1.15
#: None is held past this share of the budget, so that the closing one is too large to win by luck.
LAST_TOURNAMENT = 0.93
#: Where a small batch takes as long as a large one, a tournament waits to fill this part of one.
LEAST_BATCH_PARTS = 4
CULL = 4
#: With this many episodes for each team, a round is faster in float32 tiles.
SKIMMED_EPISODES = 8
#: Search keeps a sampling team's choices more open than is best. So the likeliest challenger also
#: enters with its scores multiplied by each of these.
SHARPENINGS = (2, 64)


def _rounds(challengers: int) -> int:
    return 1 + math.ceil(math.log(challengers, CULL))


class Incumbent:
    """Its play picks the team, so it counts against the budget."""

    def __init__(self, arena: Arena, weights: Tensor | None = None) -> None:
        self._arena, self.weights = arena, weights
        #: Its return: exact on a deterministic game, and else its mean in the latest tournament.
        self.value = -math.inf
        #: The same for the best of the latest challengers.
        self.latest = math.nan
        #: The episodes that had been played at the end of the latest challenge.
        self.challenged_at = 0

    @property
    def open_to_challenge(self) -> bool:
        meter = self._arena.meter
        if self._arena.exact or self.weights is None:
            return True
        least = max(2, self._arena.environment.thrifty_batch // LEAST_BATCH_PARTS)
        grown = meter.episodes >= TOURNAMENT_GROWTH * self.challenged_at and meter.owed >= least
        return grown and meter.fraction(meter.limits) < LAST_TOURNAMENT

    def challenge(self, teams: Tensor) -> None:
        """Let some teams try to take the place. The likeliest come first."""
        arena, teams = self._arena, teams[teams.isfinite().all(dim=1)]
        if len(teams) == 0:
            return
        if self.weights is None:
            self.weights = teams[0].clone()
        if arena.team.acting.softmax and arena.team.built_in:
            sharper = (arena.team.sharpened(teams[0], factor) for factor in SHARPENINGS)
            teams = torch.cat([teams[:1], torch.stack([*sharper]), teams[1:]])
        if arena.exact:
            # These few episodes may pass the budget, or else its last training would be lost.
            with arena.meter.picking(limited=False):
                rows, episode = torch.arange(len(teams), device=arena.device), arena.new_episodes(1)
                played = arena.play(teams, rows, episode.expand(len(teams)), "play")
            self._offer(teams, or_worst(played.returns))
        else:
            with arena.meter.picking():
                self._hold_tournament(torch.cat([self.weights[None], teams]))
        self.challenged_at = arena.episodes

    def _offer(self, teams: Tensor, returns: Tensor) -> None:
        best = int(returns.argmax())
        self.latest = float(returns[best])
        if self.latest > self.value:
            self.weights, self.value = teams[best].clone(), self.latest

    def _hold_tournament(self, field: Tensor) -> None:
        """Successive halving (Karnin et al. 2013) on fresh episodes that all the teams share.

        The holder, in the first row, plays every round, so it never stays on an old lucky score.
        """
        arena, challengers = self._arena, len(field) - 1
        while challengers > 1 and (challengers + 1) * _rounds(challengers) > arena.meter.owed:
            challengers -= 1
        alive = torch.arange(challengers + 1, device=field.device)
        totals, played = torch.zeros_like(alive, dtype=torch.float64), 0
        for rounds_left in range(_rounds(challengers), 0, -1):
            if count := arena.meter.owed // (rounds_left * len(alive)):
                returns = self._play_round(field, alive, count)
                totals, played = totals + returns.sum(dim=0), played + len(returns)
            order = totals[1:].argsort(descending=True, stable=True) + 1
            kept = torch.cat([order.new_zeros(1), order[: math.ceil(len(order) / CULL)]])
            alive, totals = alive[kept], totals[kept]
        if played:
            self.value = float(totals[0]) / played
            self._offer(field[alive[1:]], totals[1:] / played)

    def _play_round(self, field: Tensor, alive: Tensor, count: int) -> Tensor:
        """Returns, [episodes, teams], in the episodes that all could play within the budget."""
        arena, before = self._arena, self._arena.episodes
        episodes = arena.new_episodes(count).repeat_interleave(len(alive))
        how: How = "skim" if count >= SKIMMED_EPISODES else "train"
        played = arena.play(field, alive.repeat(count), episodes, how)
        returns = or_worst(played.returns).view(count, -1)
        return returns[: (arena.episodes - before) // len(alive)]

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "value": self.value,
            "latest": self.latest,
            "challenged_at": self.challenged_at,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.value = state["weights"], state["value"]
        self.latest, self.challenged_at = state["latest"], state["challenged_at"]
