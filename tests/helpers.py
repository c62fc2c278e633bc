import functools
import os
import time
from pathlib import Path

import torch

from evomarl.kernels.machine import CPU
from evomarl.policies import make_team
from evomarl.policies.cloud import Cloud, team_blocks
from evomarl.rollout import make_engine
from evomarl.runs.configs import compose, presets
from evomarl.runs.folder import CONFIG, config_bytes
from evomarl.runs.setup import make_environment

ROOT = Path(__file__).parent.parent
#: An import path with the libraries that need older versions of ours.
OLDER = os.pathsep.join(map(str, (ROOT / ".venv/older", ROOT)))
OUTSIDE = ("gymnasium", "pettingzoo", "ma_gym", "custom", "outside", "batched", "vmas")
GAMES = [name for name in presets("env") if name not in OUTSIDE]
NOT_MA_GYM = ("mountain_car", "swimmer", "simple_", "lbf", "rware")
MA_GYM_GAMES = [name for name in GAMES if not name.startswith(NOT_MA_GYM)]
ALGORITHMS = [name for name in presets("algo") if name != "evotorch"]
# The others differ from these only in their sizes.
POLICIES = [name for name in presets("policy") if name not in ("linear", "es_mlp", "own")]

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


def cloud_of(team, pairs, rank=2):
    blocks, generator = team_blocks(team), torch.Generator().manual_seed(0)
    factors = torch.randn(pairs, rank, sum(map(sum, blocks)), generator=generator)
    return Cloud(team.pack(), blocks, 0.5 * factors)


def play(engine, weights, seed=0):
    rows = torch.arange(len(weights))
    return engine.play(weights, rows, rows, seed, engine.team.acting)


def custom(game):
    return f"env=custom env._target_=tests.mistakes.{game}"


def paid(**options):
    words = (f"+env.kwargs.{name}={value}" for name, value in options.items())
    return f"env=gymnasium env.id='tests.mistakes:Paid-v0' {' '.join(words)}"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def wait_until(condition, process=None):
    """Fails if the process ends first, or after two minutes."""
    deadline = time.monotonic() + 120
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write_config(folder, content):
    folder.write({CONFIG: config_bytes(content)})
