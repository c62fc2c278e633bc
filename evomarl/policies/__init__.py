"""Policies as torch modules, and the same networks as functions for the fused roll-out."""

from evomarl.policies.acting import GREEDY, Acting
from evomarl.policies.assembly import make_team
from evomarl.policies.network import Architecture, Network
from evomarl.policies.team import Team

#: The simplest `policy` group, for play whose actions the networks do not decide.
LINEAR = {"_target_": "evomarl.policies.Network", "bias": False}

__all__ = ["GREEDY", "LINEAR", "Acting", "Architecture", "Network", "Team", "make_team"]
