"""What every driver adds to a game's rules: seeding, the clock, step counts and skipped cycles."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from evomarl.envs.game import RUNNING, TERMINATED, TRUNCATED, Game, emit, in_units
from evomarl.kernels import bind, thread
from evomarl.kernels.primitives import Array, Function, Scalar
from evomarl.kernels.random import start_stream

# To spot a cycle, keep the last two states, which catch nearly all at once, and the state at the
# last power of two, which catches every other in the end (Brent 1980).
LANDMARKS = 3
# An episode's totals, in reward units: the sum of all rewards, and of the positive ones alone.
RETURN, EARNINGS, TOTALS = 0, 1, 2
NOTES_EACH = TOTALS + 1  # The totals at a landmark, then its step.
LANDMARK_NOTES = NOTES_EACH * LANDMARKS
_DRAWS = "they draw random numbers, so set deterministic=False"


class Driver(NamedTuple):
    """Functions over one episode, for use inside kernels.

    - `start(state, seed, episode)`
    - `look(state, agent, steps, target, weights, offset)` emits all of an agent's inputs.
    - `advance(state, actions, rewards, seed, episode, steps, totals)` plays one step, adds its
      rewards to the totals, and returns how the episode stands.
    - `skip(state, landmarks, notes, steps, totals)` is called before each step. It adds all the
      whole cycles that fit, always leaving a step to play, and returns the step after them.
    - `allow(state, agent, mask)` fills in which of an agent's options are legal.
    - `alive(state, agent)` says whether an agent is still in the game.
    - `survey(state, target)` adds the global state to a vector.

    Here a state is a row of words. The rules get it by its fields' names.
    """

    start: Function
    look: Function
    advance: Function
    skip: Function
    allow: Function
    alive: Function
    survey: Function


def state_dtype(game: Game) -> torch.dtype:
    return torch.from_numpy(np.empty(0, game.state_dtype)).dtype


def action_dtype(game: Game) -> type:
    return np.float64 if any(agent.continuous for agent in game.agents) else np.int64


def can_skip_cycles(game: Game) -> bool:
    """Whether a repeated state fixes the rest of the episode, for a policy without memory."""
    return game.deterministic and game.clock_input is None


def _no_skip(state: Array, landmarks: Array, notes: Array, steps: int, totals: Array) -> int:
    return steps


def _with_checked_inputs(observe: Function) -> Function:
    def checked_emit(view: Array, index: int, value: float) -> None:
        if index < 0 or index >= view[4]:
            raise IndexError("emit was given an index outside the inputs")
        if not math.isfinite(np.float32(value)):
            raise ValueError("emit was given a value that is not finite")
        emit(view, index, value)

    return bind(observe, {id(emit): checked_emit})


def _nothing(state: Array, agent: Any = None, mask: Array = None) -> None:
    """Stands for a rule that a game leaves out."""


def make_driver(game: Game, skip_cycles: bool = False) -> Driver:
    """`skip_cycles` holds only where the game allows it."""
    reset, observe, step, finished = game.reset, game.observe, game.step, game.finished
    legal, observe_globally = game.legal or _nothing, game.observe_globally or _nothing
    named, global_inputs = game.named, game.global_inputs
    size, max_steps, agents = game.state_size, game.max_steps, len(game.agents)
    full, random = game.full_observable, not game.deterministic
    part_inputs = game.agents[0].inputs // (agents if full else 1)
    widths = np.array([part_inputs if full else agent.inputs for agent in game.agents])
    has_clock, clock = game.clock_input is not None, game.clock_input or 0
    forbid_draws = game.checked and game.deterministic
    if game.checked:
        observe, observe_globally = map(_with_checked_inputs, (observe, observe_globally))

    def allow(state: Array, agent: int, mask: Array) -> None:
        for k in range(len(mask)):
            mask[k] = True
        legal(named(state), agent, mask)

    def alive(state: Array, agent: int) -> bool:
        return not finished(named(state), agent)

    def survey(state: Array, target: Array) -> None:
        observe_globally(named(state), (target, target, 0, 0, global_inputs))

    def start(state: Array, seed: int, episode: int) -> None:
        rng = thread.local.array(1, np.uint64)
        start_stream(rng, seed, episode, 0)
        for k in range(size):
            state[k] = 0
        untouched = rng[0]
        reset(named(state), rng)
        if forbid_draws and rng[0] != untouched:
            raise ValueError(_DRAWS)

    def look(state: Array, agent: int, steps: int, target: Array, weights: Array, at: int) -> None:
        for part in range(agents if full else 1):
            view = (target, weights, at, part * part_inputs, widths[agent])
            observe(named(state), part if full else agent, view)
            if has_clock:
                emit(view, clock, steps / max_steps)

    def advance(
        state: Array,
        actions: Array,
        rewards: Array,
        seed: int,
        episode: int,
        steps: int,
        totals: Array,
    ) -> int:
        # A stream per step keeps the teams that share an episode on the same draws.
        rng = thread.local.array(1, np.uint64)
        if random:
            start_stream(rng, seed, episode, steps + 1)
        else:
            rng[0] = 0
        for agent in range(agents):
            rewards[agent] = 0.0
        over = step(named(state), actions, rewards, rng)
        if forbid_draws and rng[0] != 0:
            raise ValueError(_DRAWS)
        reward = earned = 0.0
        for agent in range(agents):
            reward += rewards[agent]
            earned += rewards[agent] if rewards[agent] > 0.0 else 0.0
        totals[RETURN] += in_units(reward, 2 * earned - reward)
        totals[EARNINGS] += in_units(earned, earned)
        return TERMINATED if over else TRUNCATED if steps + 1 >= max_steps else RUNNING

    def remember(
        state: Array, landmarks: Array, notes: Array, slot: int, steps: int, totals: Array
    ) -> None:
        for k in range(size):
            landmarks[slot * size + k] = state[k]
        for k in range(TOTALS):
            notes[slot * NOTES_EACH + k] = totals[k]
        notes[slot * NOTES_EACH + TOTALS] = steps

    def skip(state: Array, landmarks: Array, notes: Array, steps: int, totals: Array) -> int:
        if steps == 0:
            for slot in range(LANDMARKS):
                remember(state, landmarks, notes, slot, steps, totals)
            return steps
        for slot in range(LANDMARKS):
            same = True
            for k in range(size):
                same &= landmarks[slot * size + k] == state[k]
            if same:
                period: Scalar = steps - np.int64(notes[slot * NOTES_EACH + TOTALS])
                cycles = (max_steps - 1 - steps) // period
                for k in range(TOTALS):
                    totals[k] += cycles * (totals[k] - notes[slot * NOTES_EACH + k])
                return steps + cycles * period
        remember(landmarks, landmarks, notes, 1, notes[TOTALS], notes)  # The first to the second.
        remember(state, landmarks, notes, 0, steps, totals)
        if steps & (steps - 1) == 0:
            remember(state, landmarks, notes, 2, steps, totals)
        return steps

    skipping = skip_cycles and can_skip_cycles(game)
    return Driver(start, look, advance, skip if skipping else _no_skip, allow, alive, survey)
