import functools

import torch

from evomarl.configs import compose, presets
from evomarl.machine import CPU
from evomarl.policies import make_team
from evomarl.rollout import make_engine
from evomarl.runs.setup import make_environment

OUTSIDE = ("gymnasium", "pettingzoo", "ma_gym", "custom")
GAMES = [name for name in presets("env") if name not in OUTSIDE]
MA_GYM_GAMES = [name for name in GAMES if not name.startswith(("mountain_car", "swimmer"))]

config = functools.cache(lambda overrides: compose(overrides.split()))


def game_and_team(overrides):
    game = make_environment(config(overrides)["env"])
    return game, make_team(game.agents, config(overrides)["policy"])


def engine_for(overrides):
    return make_engine(*game_and_team(overrides), CPU)


def saturated(count, size, seed=0):
    """Weights of which half lie on the bounds, as after DE: full of tied scores."""
    generator = torch.Generator().manual_seed(seed)
    return (28 * torch.rand(count, size, generator=generator) - 14).clamp(-7, 7)


def play(engine, weights, seed=0):
    rows = torch.arange(len(weights))
    return engine.play(weights, rows, rows, seed)
