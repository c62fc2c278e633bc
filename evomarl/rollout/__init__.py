"""Engines that play teams: fused, batched and hosted."""

from evomarl.rollout.arena import Arena, make_engine
from evomarl.rollout.engine import Engine, Outcomes, Trajectories

__all__ = ["Arena", "Engine", "Outcomes", "Trajectories", "make_engine"]
