"""Count the play that a run has spent, and say how much more its budget allows."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from evomarl.envs import Environment
from evomarl.rollout.engine import Outcomes

#: On a random game, this share of every algorithm's episodes goes to picking the saved team.
PICKING_SHARE = 0.1
#: The time and steps that the last picking takes are a guess, so it may pass a limit by this share.
PICKING_SLACK = 0.02
#: Under a time limit, one piece of play is at most this many times the largest so far, and is
#: expected to take at most this share of the time left.
PIECE_GROWTH, PIECE_SHARE = 8, 0.25
FIRST_COMPILED_PIECE = 256
#: Steps are added up for this many episodes at once: a sum costs a tenth of a small generation.
STEPS_SUMMED_EVERY = 4096

_SAVED = ("episodes", "picked", "next_id", "play_seconds", "latest_cost", "piece_limit", "paid")


class Meter:
    """`limits` holds the most `episodes`, `env_steps` and `seconds` of `clock`, where given."""

    def __init__(
        self, environment: Environment, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self.limits: dict[str, float] = {}
        self.clock = clock
        self.episodes = 0
        #: The episodes, among those, that went to picking the saved team.
        self.picked = 0
        self.next_id = 0
        #: Whether lenient training has met a positive reward yet.
        self.paid = False
        self.play_seconds = 0.0
        #: The seconds that an episode took in the latest piece.
        self.latest_cost = 0.0
        self.piece_limit = 1 if environment.slow else FIRST_COMPILED_PIECE
        self._max_steps, self._thrifty = environment.max_steps, environment.thrifty_batch
        self._latest_seconds = 0.0
        self.picking_share = 0.0
        self._picking = False
        # Steps are added up on the device. The host keeps a bound, so that it seldom has to wait.
        self._steps = self._simulated = torch.zeros((), dtype=torch.int64)
        self._most_steps = 0
        self._uncounted: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._uncounted_episodes = 0

    @property
    def env_steps(self) -> int:
        self._add_up()
        self._most_steps = int(self._steps)
        return self._most_steps

    @property
    def simulated_steps(self) -> int:
        self._add_up()
        return int(self._simulated)

    @property
    def owed(self) -> int:
        """The episodes that picking has earned, and has not played yet."""
        earned = (self.episodes - self.picked) * self.picking_share / (1 - self.picking_share)
        return max(0, int(earned) - self.picked)

    def used(self, name: str) -> float:
        return self.clock() if name == "seconds" else getattr(self, name)

    def fraction(self, limits: dict[str, float], **under_way: float) -> float:
        """The share that is spent of the nearest of these limits, with any play not yet counted."""
        shares = ((self.used(n) + under_way.get(n, 0)) / limit for n, limit in limits.items())
        return min(1.0, max(shares, default=0.0))

    def count(self, outcomes: Outcomes, seconds: float) -> None:
        played = outcomes.returns.shape[0]
        self.episodes += played
        self.picked += played * self._picking
        self.play_seconds += seconds
        self.latest_cost, self._latest_seconds = seconds / played, seconds
        self.piece_limit = max(self.piece_limit, PIECE_GROWTH * played)
        self._most_steps += played * self._max_steps
        if self._uncounted and self._uncounted[0][0].device != outcomes.lengths.device:
            self._add_up()  # An encoder is fitted on the CPU, wherever training is.
        self._uncounted.append((outcomes.lengths, outcomes.simulated))
        self._uncounted_episodes += played
        if self._uncounted_episodes >= STEPS_SUMMED_EVERY:
            self._add_up()

    def _add_up(self) -> None:
        if self._uncounted:
            lengths, simulated = map(torch.cat, zip(*self._uncounted, strict=True))
            self._steps = self._steps + lengths.sum()
            self._simulated = self._simulated + simulated.sum()
        self._uncounted, self._uncounted_episodes = [], 0

    @contextmanager
    def picking(self, limited: bool = True) -> Iterator[None]:
        """Play within this block may use what training had to leave."""
        limits = self.limits
        self._picking, self.limits = True, limits if limited else {}
        try:
            yield
        finally:
            self._picking, self.limits = False, limits

    def reached(self) -> str | None:
        """The limit that allows no more training, if one does."""
        return next((name for name in self.limits if self._fitting(name, 1) < 1), None)

    @property
    def out_of_time(self) -> bool:
        return "seconds" in self.limits and self._fitting("seconds", 1) < 1

    def allow(self, wanted: int) -> int:
        """How many of `wanted` episodes to play before asking again. Zero at a limit."""
        for name in self.limits:
            wanted = min(wanted, self._fitting(name, wanted))
        return max(0, wanted)

    def _fitting(self, name: str, wanted: int) -> int:
        limit, held_back, share = self.limits[name], self.owed, self.picking_share
        if self._picking:
            limit *= 1 if name == "episodes" else 1 + PICKING_SLACK
            held_back, share = 0, 0.0
        if name == "episodes":
            return math.ceil((limit - self.episodes - held_back) * (1 - share))
        # What is held back is a share of the episodes so far, and takes that share of their cost.
        reserve = held_back / max(self.episodes, 1)
        if name == "seconds":
            left = limit - self.clock() - reserve * self.play_seconds
            if self._thrifty > 1 and not self._picking:
                left -= self._latest_seconds  # A piece takes about that long, however small.
            fitting = math.ceil(PIECE_SHARE * left / max(self.latest_cost, 1e-9))
            return max(min(fitting, self.piece_limit), self._thrifty) if fitting > 0 else 0
        if (self._most_steps + wanted * self._max_steps) * (1 + reserve) / (1 - share) <= limit:
            return wanted
        return math.ceil((limit - self.env_steps * (1 + reserve)) * (1 - share) / self._max_steps)

    def skip(self, episodes: int, env_steps: int, simulated_steps: int) -> None:
        """Count play that an earlier process made, with its share of picking."""
        counts = {"episodes": episodes, "picked": int(self.picking_share * episodes)}
        steps = {"env_steps": env_steps, "simulated_steps": simulated_steps}
        self.load_state_dict(counts | steps | {"next_id": self.next_id + episodes})

    def state_dict(self) -> dict[str, Any]:
        steps = {"env_steps": self.env_steps, "simulated_steps": self.simulated_steps}
        return {name: getattr(self, name) for name in _SAVED} | steps

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Counts that `state` lacks stay as they are."""
        self._add_up()
        vars(self).update({name: state[name] for name in _SAVED if name in state})
        self._steps = torch.tensor(state["env_steps"])
        self._simulated = torch.tensor(state["simulated_steps"])
        self._most_steps = state["env_steps"]
