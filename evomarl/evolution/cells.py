"""An archive with one elite per behaviour, in a fixed number of cells.

A league holds the teams that earned about the same in positive rewards. A team competes, for cells
and for children, only by how it stands in its league. So one that has earned little, but at little
cost, is not crowded out by those that went further the expensive way.
"""

import math
from typing import Any

import torch
from torch import Tensor

from evomarl.evolution.de.selection import copy_rows
from evomarl.kernels import Kernel

#: Leagues are ratios of earnings, so they need no scale. Their numbers wrap around.
LEAGUES_PER_DOUBLING, LEAGUES = 64, 2048
#: Shortfalls are ranked in this many steps, since whole numbers sort several times faster.
GRADES = 2**19
#: Keeps a division by a range of returns from being one by zero, at any scale of rewards.
TINY = 1e-30
_NOTES = ("utility", "leagues", "keys", "uses")


def league_of(earnings: Tensor) -> Tensor:
    return (earnings.log2() * LEAGUES_PER_DOUBLING).nan_to_num(0, 0, -1).floor().long() % LEAGUES


def _shortfall(utility: Tensor, leagues: Tensor, leaders: Tensor) -> Tensor:
    """How far each is behind its league's leader. An empty cell is infinitely far."""
    return (leaders.index_select(0, leagues) - utility).nan_to_num(math.inf, math.inf)


class Cells:
    """A hash picks each elite's cell. Elites that share one compete, which bounds memory."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        self.weights = torch.empty(capacity, width, device=device)
        self.utility = torch.full((capacity,), -math.inf, dtype=torch.float64, device=device)
        self.leagues = torch.zeros(capacity, dtype=torch.int64, device=device)
        self.keys = torch.zeros_like(self.leagues)
        self.uses = torch.zeros(capacity, device=device)
        self._place, self._multipliers = Kernel(copy_rows, rows=True), torch.empty(0)

    def __len__(self) -> int:
        return int((self.utility > -math.inf).sum())

    def _keys(self, behaviours: Tensor) -> Tensor:
        if len(self._multipliers) != behaviours.shape[1]:
            drawn = torch.randint(
                2**62, behaviours.shape[1:], generator=torch.Generator().manual_seed(0)
            )
            self._multipliers = (2 * drawn + 1).to(behaviours.device)
        hashed = (behaviours * self._multipliers).sum(dim=1)
        return (hashed ^ (hashed >> 29)) * 0x2545F4914F6CDD1D

    def _leaders(self) -> Tensor:
        empty = self.utility.new_full((LEAGUES,), -math.inf)
        return empty.scatter_reduce_(0, self.leagues, self.utility, "amax")

    def insert(self, values: Tensor, utility: Tensor, behaviours: Tensor, leagues: Tensor) -> None:
        """A child that is no worse takes the cell, so elites drift. A better one starts untried."""
        keys = self._keys(behaviours)
        slots = (keys >> 32) % len(self.utility)
        rows = torch.arange(len(values), device=values.device)
        leaders = self._leaders().scatter_reduce_(0, leagues, utility, "amax")
        held = _shortfall(self.utility, self.leagues, leaders)
        # Within one behaviour only the return counts, so the child plays in the holder's league.
        alike = self.keys.index_select(0, slots) == keys
        alike &= held.index_select(0, slots).isfinite()
        met_in = torch.where(alike, self.leagues.index_select(0, slots), leagues)
        offered = _shortfall(utility, met_in, leaders)
        least = held.scatter_reduce(0, slots, offered, "amin")
        bids = torch.where((offered == least.index_select(0, slots)) & offered.isfinite(), rows, -1)
        winners = torch.full_like(self.leagues, -1).scatter_reduce_(0, slots, bids, "amax")
        self._place(len(winners), self.weights, values, winners)
        taken, winners = winners >= 0, winners.clamp(min=0)
        self.utility = torch.where(taken, utility.index_select(0, winners), self.utility)
        self.leagues = torch.where(taken, leagues.index_select(0, winners), self.leagues)
        self.keys = torch.where(taken, keys.index_select(0, winners), self.keys)
        self.uses *= least == held

    def _ranks(self) -> Tensor:
        """Each elite's place in its league, from 1. Those that tie share their mean place."""
        shortfall = _shortfall(self.utility, self.leagues, self._leaders())
        widest = shortfall.nan_to_num(posinf=0).max().clamp(min=TINY)
        grades = (shortfall * ((GRADES - 2) / widest)).clamp(max=GRADES - 1)
        keys, order = (self.leagues * GRADES + grades).int().sort(stable=True)
        firsts = torch.searchsorted(keys, torch.arange(LEAGUES, device=keys.device).int() * GRADES)
        ties = (keys.diff(prepend=keys[:1]) != 0).cumsum(0)
        tied = torch.zeros_like(self.uses).index_add_(0, ties, torch.ones_like(self.uses))
        places = (tied.cumsum(0) - (tied - 1) / 2).index_select(0, ties)
        places = torch.empty_like(places).index_copy_(0, order, places)
        return places - firsts.index_select(0, self.leagues)

    def choose(self, parents: int, children: int, focus: float, greed: float) -> Tensor:
        """The cell of each child's parent.

        Over time an elite's tries are in proportion to exp(greed x merit) / rank ** focus, where
        merit runs from 0 for the worst elite to 1 for the best.
        """
        utility = self.utility.float()
        best, worst = utility.max(), utility.nan_to_num(neginf=math.inf).min()
        merit = (utility - worst) / (best - worst).clamp(min=TINY)
        priority = greed * merit - focus * self._ranks().log() - self.uses.log1p()
        priority = priority.nan_to_num(-math.inf, neginf=-math.inf)
        top, slots = priority.topk(min(parents, len(priority)))
        self.uses[slots] += (top > -math.inf).float()
        filled = (top > -math.inf).sum().clamp(min=1)
        return slots.index_select(0, torch.arange(children, device=slots.device) % filled)

    def best(self, count: int) -> Tensor:
        top, slots = self.utility.topk(min(count, len(self.utility)))
        return self.weights[slots[top > -math.inf]]

    def state_dict(self) -> dict[str, Any]:
        notes = {name: getattr(self, name) for name in _NOTES}
        return {**notes, "weights": self.weights[self.utility > -math.inf]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _NOTES})
        self.weights[self.utility > -math.inf] = state["weights"]
