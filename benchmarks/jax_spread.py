"""The GPU peers on MPE's spread, as jitted JAX programs: a generation of ES, and a round of MAPPO.

Both have our benchmark's sizes: one 64 x 64 tanh network for the three agents, who sample actions.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

AGENTS, STEPS = 3, 25
ACTOR, CRITIC = (21, 64, 64, 5), (54, 128, 128, 1)
PUSHES = 5.0 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
OTHERS = np.array([[1, 2], [0, 2], [0, 1]])


def _observe(places, speeds, landmarks):
    around = [(landmarks - places[:, None]), (places[OTHERS] - places[:, None])]
    parts = [speeds, places, *(own.reshape(AGENTS, -1) for own in around), jnp.zeros((AGENTS, 4))]
    return jnp.concatenate([*parts, jnp.eye(AGENTS)], axis=1)


def _gaps(places):
    gaps = places[:, None] - places[OTHERS]
    return gaps, jnp.linalg.norm(gaps, axis=-1, keepdims=True)


def episode(scores_of, key):
    """Each step's observations, actions and team reward."""
    start, acting = jax.random.split(key)
    places, landmarks = jax.random.uniform(start, (2, AGENTS, 2), minval=-1, maxval=1)

    def step(state, key):
        places, speeds = state
        seen = _observe(places, speeds, landmarks)
        actions = jax.random.categorical(key, scores_of(seen))
        gaps, lengths = _gaps(places)
        contact = 100 * gaps / lengths * 1e-3 * jnp.logaddexp(0, (0.3 - lengths) / 1e-3)
        force = jnp.asarray(PUSHES)[actions] + contact.sum(axis=1)
        places, speeds = places + 0.1 * speeds, 0.75 * speeds + 0.1 * force
        nearest = jnp.linalg.norm(places[:, None] - landmarks, axis=-1).min(axis=0)
        reward = -0.5 * (AGENTS * nearest.sum() + (_gaps(places)[1] < 0.3).sum())
        return (places, speeds), (seen, actions, reward)

    return jax.lax.scan(step, (places, 0 * places), jax.random.split(acting, STEPS))[1]


def network(sizes):
    """A layer's bias is its last row."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    return [0.1 * jax.random.normal(jax.random.key(i), shape) for i, shape in enumerate(shapes)]


def feed(layers, x, noise=None):
    for index, layer in enumerate(layers):
        sums = x @ layer[:-1] + layer[-1]
        if noise:
            left, right = noise[index]
            sums += (x @ left[:-1] + left[-1])[..., None] * right
        x = sums if layer is layers[-1] else jnp.tanh(sums)
    return x


def random_return(count):
    play = jax.vmap(partial(episode, lambda seen: jnp.zeros((AGENTS, 5))))
    return float(play(jax.random.split(jax.random.key(0), count))[2].sum(axis=1).mean())


def first_state(*sizes):
    weights = [network(own) for own in sizes]
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.random.key(0), (weights, zeros, zeros)


def _adam(state, slopes, rate):
    weights, mean, square = state
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, slopes)
    moved = jax.tree.map(lambda w, m, s: w - rate * m / (s**0.5 + 1e-8), weights, mean, square)
    return moved, mean, square


@partial(jax.jit, static_argnums=1)
def es_generation(state, size):
    """Mirrored pairs with rank-1 noise, an episode each."""
    (key, noise_key, play_key), (centre,) = jax.random.split(state[0], 3), state[1][0]
    keys, pairs = iter(jax.random.split(noise_key, 2 * len(centre))), size // 2
    noise = [
        [
            0.5 * jax.random.rademacher(next(keys), (pairs, side), jnp.float32)
            for side in layer.shape
        ]
        for layer in centre
    ]

    def earned(sign, noise, key):
        signed = [(sign * left, right) for left, right in noise]
        return episode(partial(feed, centre, noise=signed), key)[2].sum()

    play, episodes = jax.vmap(earned, (None, 0, 0)), jax.random.split(play_key, pairs)
    gaps = play(1, noise, episodes) - play(-1, noise, episodes)
    slopes = [-(left * gaps[:, None]).T @ right / gaps.std() for left, right in noise]
    return key, _adam(state[1], [slopes], 0.01)


def _values(critic, seen):
    return feed(critic, seen[..., :18].reshape(*seen.shape[:-2], -1))[..., 0]


def _log_odds(actor, seen, actions):
    every = jax.nn.log_softmax(feed(actor, seen))
    return jnp.take_along_axis(every, actions[..., None], -1)[..., 0], every


def _loss(weights, seen, actions, old, advantages, goals):
    new, every = _log_odds(weights[0], seen, actions)
    ratio, advantages = jnp.exp(new - old), advantages[:, None]
    gain = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()
    error = jnp.square(_values(weights[1], seen) - goals).mean()
    return error / 2 - gain + 0.005 * (jnp.exp(every) * every).sum(axis=-1).mean()


@partial(jax.jit, static_argnums=(1, 2, 3))
def ppo_round(state, episodes, epochs, minibatches):
    (key, play_key, order_key), (actor, critic) = jax.random.split(state[0], 3), state[1][0]
    play = jax.vmap(partial(episode, partial(feed, actor)), out_axes=1)
    seen, actions, rewards = play(jax.random.split(play_key, episodes))
    values = _values(critic, seen)

    def back(ahead, now):
        goal = now[0] + 0.9 * ahead
        return 0.8 * goal + 0.2 * now[1], goal

    goals = jax.lax.scan(back, values[-1], (rewards, values), reverse=True)[1]
    advantages = jax.nn.standardize(goals - values, axis=(0, 1))
    facts = seen, actions, _log_odds(actor, seen, actions)[0], advantages, goals
    facts = [own.reshape(-1, *own.shape[2:]) for own in facts]

    def update(learner, picks):
        return _adam(
            learner, jax.grad(_loss)(learner[0], *(own[picks] for own in facts)), 1e-3
        ), None

    shuffle = partial(jax.random.permutation, x=STEPS * episodes)
    picks = jax.vmap(shuffle)(jax.random.split(order_key, epochs)).reshape(epochs * minibatches, -1)
    return key, jax.lax.scan(update, state[1], picks)[0]
