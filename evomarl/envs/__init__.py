"""Games whose rules are compiled, and adapters for plain Python environments."""

from evomarl.envs.game import Environment, Game, emit

__all__ = ["Environment", "Game", "emit"]
