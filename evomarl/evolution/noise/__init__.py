"""How many episodes each candidate deserves. Nothing here knows of games or searchers."""

from evomarl.evolution.noise.contest import Contest, Noise, Share, Verdict

__all__ = ["Contest", "Noise", "Share", "Verdict"]
