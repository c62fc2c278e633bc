"""The Game contract, and one file of rules for each built-in game."""

from evomarl.envs.game import Environment, Game, emit

__all__ = ["Environment", "Game", "emit"]
