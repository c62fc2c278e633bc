"""Try a user's game as plain Python first, since compiled rules check no index."""

import numpy as np

from evomarl.envs.game import Game
from evomarl.errors import SettingError
from evomarl.kernels.random import start_stream

EPISODES, STEPS = 5, 100


def _play(game: Game, episode: int) -> bool:
    """Play at random. Returns whether the rules drew a random number."""
    space, count, choices = game.agents[0], len(game.agents), np.random.default_rng(episode)
    state: np.ndarray = np.zeros(game.state_size, game.state_dtype)
    rng = np.zeros(1, np.uint64)
    inputs = space.inputs // (count if game.full_observable else 1)
    start_stream(rng, 0, episode, 0)
    untouched = rng[0]
    game.reset(state, rng)
    for _ in range(min(game.max_steps, STEPS)):
        for agent in range(count):
            game.observe(state, agent, (np.zeros(inputs), None, 0, 0))
        if space.continuous:
            actions = (
                choices.normal(size=(count, space.outputs)).clip(space.low, space.high).ravel()
            )
        else:
            actions = choices.integers(space.outputs, size=count)
        if game.step(state, actions, np.zeros(count), rng):
            break
    return bool(rng[0] != untouched)


def try_out(game: Game, name: str) -> None:
    if len(set(game.agents)) != 1:
        raise SettingError(f"{name}: a compiled game's agents must all have the same space")
    try:
        with np.errstate(over="ignore"):  # The random numbers wrap around on purpose.
            random = [_play(game, episode) for episode in range(EPISODES)]
    except Exception as error:
        raise SettingError(f"{name}: its rules raised {error!r}") from error
    if game.deterministic and any(random):
        raise SettingError(f"{name}: its rules draw random numbers, so set deterministic=False")
