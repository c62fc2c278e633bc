"""Coulom's Swimmer: a chain of segments that moves through a viscous fluid."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.picture import AGENT_COLOURS, Picture, Shape
from evomarl.kernels import thread
from evomarl.kernels.primitives import Array, Function
from evomarl.kernels.random import normal
from evomarl.settings import NonNegative
from evomarl.spaces import AgentSpace

VX, VY, X, ANGLES = range(4)  # The centre's velocity and place, each angle, each angular velocity.
DRAG, MAX_TORQUE = 10.0, 5.0  # Each segment has unit mass and length.
TIME_STEP, SUBSTEPS = 0.0025, 8
# Races need a bounded return. Trained swimmers stay well below this speed.
SPEED_CAP = 5.0


def _levers(n: int) -> np.ndarray:
    """Row i says how far segment i's middle lies from the centre of mass along each segment."""
    reach = np.tril(np.ones((n, n)), -1) + np.eye(n) / 2
    return reach - reach.mean(axis=0)


def accelerations(n: int) -> Function:
    """Build `accelerate(state, torques, rates)`, which gives dV/dt, then each dw/dt."""
    levers = _levers(n)
    inertia = levers.T @ levers
    spins, entries = ANGLES + n, n * n

    def solve(matrix: Array, rates: Array) -> None:
        """Gaussian elimination in place. A mass matrix is positive definite, so needs no pivots."""
        for i in range(n):
            for j in range(i + 1, n):
                factor = matrix[j * n + i] / matrix[i * n + i]
                for k in range(i + 1, n):
                    matrix[j * n + k] -= factor * matrix[i * n + k]
                rates[2 + j] -= factor * rates[2 + i]
        for i in range(n - 1, -1, -1):
            for k in range(i + 1, n):
                rates[2 + i] -= matrix[i * n + k] * rates[2 + k]
            rates[2 + i] /= matrix[i * n + i]

    def accelerate(state: Array, torques: Array, rates: Array) -> None:
        sin, cos = thread.local.array(n, np.float64), thread.local.array(n, np.float64)
        drag = thread.local.array(n, np.float64)  # Along each segment's normal, (-sin, cos).
        matrix = thread.local.array(entries, np.float64)
        for i in range(n):
            sin[i], cos[i] = math.sin(state[ANGLES + i]), math.cos(state[ANGLES + i])
        rates[0] = rates[1] = 0.0
        for i in range(n):
            speed = cos[i] * state[VY] - sin[i] * state[VX]
            for j in range(n):
                speed += levers[i, j] * state[spins + j] * (cos[i] * cos[j] + sin[i] * sin[j])
            drag[i] = -DRAG * speed
            rates[0] -= drag[i] * sin[i] / n
            rates[1] += drag[i] * cos[i] / n
        for i in range(n):
            moment = -DRAG * state[spins + i] / 12
            moment += (torques[i - 1] if i > 0 else 0.0) - (torques[i] if i < n - 1 else 0.0)
            for j in range(n):
                aligned = cos[i] * cos[j] + sin[i] * sin[j]
                crossed = sin[i] * cos[j] - cos[i] * sin[j]
                matrix[i * n + j] = inertia[i, j] * aligned + (1 / 12 if i == j else 0.0)
                moment += levers[j, i] * drag[j] * aligned
                moment -= inertia[i, j] * crossed * state[spins + j] * state[spins + j]
            rates[2 + i] = moment
        solve(matrix, rates)

    return accelerate


def swimmer(
    segments: Annotated[int, Field(ge=2, le=20)], start_noise: NonNegative, max_steps: StepLimit
) -> Game:
    """The swimmer starts at rest, with each angle pi/2 plus Gaussian noise of `start_noise`.

    - Observation: the centre's velocity; then each segment's cosine, sine and angular velocity.
    - Action: a torque within 5 at each joint, held for 8 Euler steps of 0.0025 s.
    - Reward: the centre's x velocity, within 5.
    - Termination: none.
    """
    accelerate = accelerations(segments)
    spins, rate_count = ANGLES + segments, 2 + segments

    def reset(state: Array, rng: Array) -> None:
        for i in range(segments):
            state[ANGLES + i] = math.pi / 2 + start_noise * normal(rng)

    def observe(state: Array, agent: int, view: Array) -> None:
        emit(view, 0, state[VX])
        emit(view, 1, state[VY])
        for i in range(segments):
            emit(view, 2 + 3 * i, math.cos(state[ANGLES + i]))
            emit(view, 3 + 3 * i, math.sin(state[ANGLES + i]))
            emit(view, 4 + 3 * i, state[spins + i])

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        rates = thread.local.array(rate_count, np.float64)
        for _ in range(SUBSTEPS):
            accelerate(state, actions, rates)
            state[X] += TIME_STEP * state[VX]
            state[VX] += TIME_STEP * rates[0]
            state[VY] += TIME_STEP * rates[1]
            for i in range(segments):
                state[ANGLES + i] += TIME_STEP * state[spins + i]
                state[spins + i] += TIME_STEP * rates[2 + i]
        rewards[0] = min(max(state[VX], -SPEED_CAP), SPEED_CAP)
        return False

    def picture(state: Array) -> Picture:
        along = np.stack([np.cos(state[ANGLES:spins]), -np.sin(state[ANGLES:spins])], axis=1)
        width, height = 4 * segments, segments + 1
        middles = _levers(segments) @ along + ((state[X] + segments) % width, height / 2)
        joints = [middles[0] - along[0] / 2, *(middles + along / 2)]
        return Picture(height, width, [Shape("line", tuple(map(tuple, joints)), AGENT_COLOURS[0])])

    limits = (MAX_TORQUE,) * (segments - 1)
    space = AgentSpace(2 + 3 * segments, segments - 1, tuple(-t for t in limits), limits)
    return Game(
        agents=(space,),
        max_steps=max_steps,
        deterministic=start_noise == 0,
        return_range=(-SPEED_CAP * max_steps, SPEED_CAP * max_steps),
        state_size=ANGLES + 2 * segments,
        state_dtype=np.float64,
        reset=reset,
        observe=observe,
        step=step,
        picture=picture,
    )
