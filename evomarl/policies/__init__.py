"""Policies as torch modules, and the same networks as functions for the fused roll-out."""

from evomarl.policies.network import Architecture, Network
from evomarl.policies.team import Team, make_team

__all__ = ["Architecture", "Network", "Team", "make_team"]
