"""Whole generations as one kernel: vary, play and select each member while its row is in the cache.

It calls the same functions as a plain generation does, and so gives the same results.
"""

import math

import numpy as np
import torch
from torch import Tensor

from evomarl.evolution.de.modules import Correction, Modules
from evomarl.evolution.de.selection import survives
from evomarl.evolution.de.variation import variation_body
from evomarl.evolution.plateau import LOOK_EVERY
from evomarl.kernels import Kernel, unsigned
from evomarl.kernels.kernel import runs_on_threads
from evomarl.kernels.primitives import Array, Function
from evomarl.rollout import Arena

#: A burst is at most one part in this many of the run so far, so curves keep their detail.
GROWTH_PARTS = 25
#: And it makes at most this many weights, so a signal or a limit is soon obeyed.
MOST_WEIGHTS = 2**25
#: A card gives each member one thread, whose reads are scattered. So the population must fit its
#: cache. A larger one keeps the card busy through the host's work anyway.
MOST_CARD_WEIGHTS = 2**21
#: A look makes the host wait for a card, so it is rarer there, if patience lasts this many looks.
CARD_LOOK_EVERY, PATIENT_LOOKS = 100, 5


def _kernel(vary: Function, play: Function) -> Kernel:
    def live_through(
        i: int,
        lane: int,
        halves: Array,
        evals: Array,
        ages: Array,
        rows: Array,
        rates: Array,
        bounds: Array,
        dither: float,
        seed: int,
        first: int,
        *room: Array,
    ) -> None:
        """One half holds this generation's members, and the other gets the next's."""
        age = ages[i]
        old, new = halves[age % 2], halves[1 - age % 2]
        # Without an archive or a ranking, the arguments for them are never read.
        vary(i, lane, new, old, old, rows, rows, rates, bounds, 1.0, dither, seed, first + age)
        earned = play(age * len(ages) + i, new, rows, room)
        if survives(earned, evals[i, 0], 1.0):
            evals[i, 0] = earned
        else:
            trial, parent = new[i], old[i]
            for j in range(len(parent)):
                trial[unsigned(j)] = parent[unsigned(j)]
        ages[i] = age + 1

    return Kernel(live_through)


def can_burst(modules: Modules, arena: Arena) -> bool:
    compiles = arena.environment.compiled and (arena.team.built_in or arena.team.programs)
    return bool(modules.local and arena.exact and compiles)


class Bursts:
    """A step's generations depend on their numbers alone, and not on the engine."""

    def __init__(self, modules: Modules, fix: Correction, arena: Arena, size: int) -> None:
        self._arena, self._size, self._dither = arena, size, float(modules.dither)
        on_card, weights = not runs_on_threads(arena.device), size * arena.team.size
        rarely = on_card and (modules.patience or math.inf) >= PATIENT_LOOKS * CARD_LOOK_EVERY
        #: The generations between looks for a stall, at each of which a burst ends.
        self.look_every = CARD_LOOK_EVERY if rarely else LOOK_EVERY
        suits = not on_card or weights <= MOST_CARD_WEIGHTS
        self._longest = max(2, MOST_WEIGHTS // weights) if suits else 1
        self._inlined = arena.engine.inlined() if suits else None
        if self._inlined:
            vary = variation_body(modules, np.float32, True, True, fix)
            self._live = _kernel(vary, self._inlined.play)
        self._rows = torch.empty(0)

    def span(self, first: int) -> range:
        """The generations of the step that begins with this one."""
        length = min(self._longest, max(2, first // GROWTH_PARTS), -first % self.look_every + 1)
        return range(first, first + length)

    def run(
        self, span: range, pool: Tensor, evals: Tensor, rates: Tensor, bounds: Tensor, seed: int
    ) -> bool:
        """`pool` holds the members, and then as much spare room. False if it cannot be done."""
        meter, episodes = self._arena.meter, self._size * len(span)
        if self._inlined is None or meter.allow(episodes) < episodes:
            return False
        started, room = meter.clock(), self._inlined.make_room(episodes)
        if self._rows.shape[0] < episodes:
            self._rows = torch.arange(self._size, device=pool.device).repeat(len(span))
            self._halves, self._ages = (
                pool.view(2, self._size, -1),
                self._rows.new_empty(self._size),
            )
        own = self._halves, evals, self._ages.zero_(), self._rows, rates, bounds, self._dither
        self._live.repeat(len(span), self._size, *own, seed, span.start, *room)
        if len(span) % 2:
            self._halves[0].copy_(self._halves[1])
        self._arena.count(self._inlined.read(*room), started)
        return True
