"""Engines that play teams: fused, batched and hosted."""

from evomarl.rollout.arena import Arena, make_engine
from evomarl.rollout.engine import Engine, Outcomes, Trajectories
from evomarl.rollout.incumbent import Incumbent
from evomarl.rollout.meter import Meter

__all__ = ["Arena", "Engine", "Incumbent", "Meter", "Outcomes", "Trajectories", "make_engine"]
