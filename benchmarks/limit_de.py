"""The peer for DE's main path: one float32 kernel that knows only Checkers and linear teams."""

import numpy as np
from numba import njit

# Counting the references to each row would take as long as all the rest.
UNCOUNTED = {"_nrt": False}
# Cells are numbered on a board of 10 columns, with a border, so that no window leaves it.
WIDTH, INPUTS, WEIGHTS = 10, 47, 470
_CELLS = {(r + 1) * WIDTH + c + 1: (r, c) for r in range(3) for c in range(8)}
INSIDE = sum(1 << cell for cell in _CELLS)
APPLES, LEMONS = (
    sum(1 << cell for cell, (r, c) in _CELLS.items() if c < 6 and (r + c) % 2 == odd)
    for odd in (0, 1)
)
STEPS = np.array([WIDTH, -1, -WIDTH, 1, 0])
WINDOW = np.array([r * WIDTH + c for r in (-1, 0, 1) for c in (-1, 0, 1)])
PLACES = np.zeros((5 * WIDTH, 2), np.float32)
PLACES[list(_CELLS)] = np.round(np.array(list(_CELLS.values())) / (3, 7), 2)


@njit(inline="always")
def _plus(sums, team, at, amount):
    at = np.uint64(at)
    return (
        sums[0] + amount * team[at],
        sums[1] + amount * team[at + np.uint64(1)],
        sums[2] + amount * team[at + np.uint64(2)],
        sums[3] + amount * team[at + np.uint64(3)],
        sums[4] + amount * team[at + np.uint64(4)],
    )


@njit(inline="always")
def _aim(team, agent, here, other, apples, lemons):
    """The cell that an agent wants."""
    first, zero, one = 5 * INPUTS * agent, np.float32(0), np.float32(1)
    sums = _plus((zero, zero, zero, zero, zero), team, first, PLACES[here, 0])
    sums = _plus(sums, team, first + 5, PLACES[here, 1])
    sums = _plus(sums, team, first + 5 * (24 + agent), one)
    for slot in range(9):
        cell = here + WINDOW[slot]
        if (apples | lemons) >> cell & 1:
            sums = _plus(sums, team, first + 5 * (2 + 5 * slot + (apples >> cell & 1)), one)
        elif cell == other:
            sums = _plus(sums, team, first + 5 * (5 + 5 * slot - agent), one)
    action, top = 0, sums[0]
    for option in range(1, 5):
        if sums[option] > top:
            action, top = option, sums[option]
    return here + STEPS[action]


@njit(**UNCOUNTED)
def episode_return(team):
    red, blue, apples, lemons, points = 17, 37, APPLES, LEMONS, 0
    last = older = landmark = (red, blue, apples | lemons)
    for step in range(1, 101):
        red_aim = _aim(team, 0, red, blue, apples, lemons)
        blue_aim = _aim(team, 1, blue, red, apples, lemons)
        red = red_aim if INSIDE >> red_aim & 1 and red_aim != blue else red
        blue = blue_aim if INSIDE >> blue_aim & 1 and blue_aim != red else blue
        points += 10 * ((apples >> red & 1) - (lemons >> red & 1))
        points += (apples >> blue & 1) - (lemons >> blue & 1)
        uneaten = ~(1 << red | 1 << blue)
        apples, lemons = apples & uneaten, lemons & uneaten
        if not apples:
            return points - 0.02 * step
        state = (red, blue, apples | lemons)
        if state == last or state == older or state == landmark:  # noqa: SIM109
            break
        last, older = state, last
        if step & (step - 1) == 0:
            landmark = state
    return points - 2.0


@njit(inline="always")
def _hash(bits):
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    return np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(15))) * np.uint32(0x846CA68B))


@njit(**UNCOUNTED)
def _generation(members, trials, returns):
    size, bound, threshold = len(members), np.float32(7), np.uint32(0.1 * 2**32)
    for i in range(size):
        parent, trial, base = members[i], trials[i], members[np.random.randint(size)]
        a, b = members[np.random.randint(size)], members[np.random.randint(size)]
        scale = np.float32(np.random.uniform(0.05, 0.95))
        key = np.uint32(np.random.randint(2**31))
        for j in range(WEIGHTS):
            mutant = min(max(base[j] + scale * (a[j] - b[j]), -bound), bound)
            kept = parent[j]
            trial[j] = mutant if _hash(np.uint32(key + np.uint32(j))) < threshold else kept
        earned = episode_return(trial)
        if earned >= returns[i]:
            returns[i] = earned
        else:
            for j in range(WEIGHTS):
                trial[j] = parent[j]


@njit
def evolve(size, generations, seed):
    """The default DE's settings, without restarts. Donors may coincide, which is less work."""
    np.random.seed(seed)
    halves = np.random.uniform(-7, 7, (2, size, WEIGHTS)).astype(np.float32)
    returns = np.array([episode_return(team) for team in halves[0]])
    for age in range(generations):
        _generation(halves[age % 2], halves[1 - age % 2], returns)
    return np.max(returns)
