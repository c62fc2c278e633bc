"""The Game contract, and one file of rules for each built-in game."""

from evomarl.envs.game import Environment, Game, emit
from evomarl.envs.state import real, whole

__all__ = ["Environment", "Game", "emit", "real", "whole"]
