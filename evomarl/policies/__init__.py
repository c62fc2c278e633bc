"""Policies as torch modules, and the same networks as functions for the fused roll-out."""

from evomarl.policies.network import Architecture, Network
from evomarl.policies.team import Team, make_team

#: The simplest `policy` group, for play whose actions the networks do not decide.
LINEAR = {"_target_": "evomarl.policies.Network", "bias": False}

__all__ = ["LINEAR", "Architecture", "Network", "Team", "make_team"]
