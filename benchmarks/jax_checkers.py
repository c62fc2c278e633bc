"""The GPU peer: rand/1/bin DE on Checkers with linear teams, as one jitted, vmapped JAX program."""

import jax
import jax.numpy as jnp
import numpy as np

ROWS, COLUMNS, STEPS, WEIGHTS = 3, 8, 100, 470
MOVES = np.array([[1, 0], [0, -1], [-1, 0], [0, 1], [0, 0]])
EMPTY, LEMON, APPLE = range(3)
# The board has a border of empty cells, so that a 3 x 3 window never leaves it.
BOARD = np.pad(
    [[(APPLE, LEMON)[(r + c) % 2] * (c < 6) for c in range(COLUMNS)] for r in range(ROWS)], 1
).astype(np.int8)
SCALED_ROWS, SCALED_COLUMNS = (
    np.round(np.arange(ROWS) / ROWS, 2),
    np.round(np.arange(COLUMNS) / (COLUMNS - 1), 2),
)


def _observe(board, places, agent):
    row, column = places[agent]
    window = jax.lax.dynamic_slice(board, (row, column), (3, 3))
    rows, columns = row - 1 + jnp.arange(3)[:, None], column - 1 + jnp.arange(3)
    bodies = [(rows == places[other, 0]) & (columns == places[other, 1]) for other in range(2)]
    cells = jnp.stack([window == LEMON, window == APPLE, *bodies, jnp.zeros((3, 3), bool)], axis=-1)
    place = jnp.stack([jnp.asarray(SCALED_ROWS)[row], jnp.asarray(SCALED_COLUMNS)[column]])
    return jnp.concatenate([place, cells.ravel()])


def episode_return(weights):
    layers = weights.reshape(2, 47, 5)

    def step(state, _):
        board, places, total = state
        playing = (board == APPLE).any()
        actions = [
            (_observe(board, places, agent)[:, None] * layers[agent]).sum(0).argmax()
            for agent in range(2)
        ]
        for agent, taste in enumerate((10, 1)):
            target = jnp.clip(
                places[agent] + jnp.asarray(MOVES)[actions[agent]],
                0,
                jnp.array([ROWS - 1, COLUMNS - 1]),
            )
            target = jnp.where((target == places[1 - agent]).all(), places[agent], target)
            cell = (target[0] + 1, target[1] + 1)
            total += playing * (taste * jnp.array([0, -1, 1])[board[cell]] - 0.01)
            board, places = board.at[cell].set(EMPTY), places.at[agent].set(target)
        return (board, places, total), None

    start = (jnp.asarray(BOARD), jnp.array([[0, 6], [2, 6]]), jnp.float32(0))
    return jax.lax.scan(step, start, length=STEPS)[0][2]


returns = jax.jit(jax.vmap(episode_return))


@jax.jit
def generation(state):
    key, members, fitness = state
    key, donor_key, cross_key, column_key = jax.random.split(key, 4)
    size = len(members)
    # Donors may coincide here, which only makes the peer's work lighter.
    base, a, b = members[jax.random.randint(donor_key, (3, size), 0, size)]
    forced = jnp.arange(WEIGHTS) == jax.random.randint(column_key, (size, 1), 0, WEIGHTS)
    taken = jax.random.bernoulli(cross_key, 0.1, members.shape) | forced
    trials = jnp.where(taken, jnp.clip(base + 0.7 * (a - b), -7, 7), members)
    scores = returns(trials)
    return (
        key,
        jnp.where((scores >= fitness)[:, None], trials, members),
        jnp.maximum(scores, fitness),
    )


def first_state(size):
    members = jax.random.uniform(jax.random.key(0), (size, WEIGHTS), minval=-7, maxval=7)
    return jax.random.key(1), members, returns(members)
