"""Mountain Car with a continuous force, and with or without noisy observations."""

import math

import numpy as np

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.picture import WALL, Picture, Shape, agent_in_cell, in_cell
from evomarl.envs.state import real
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import normal, uniform
from evomarl.settings import NonNegative
from evomarl.spaces import AgentSpace

LEFT_WALL, GOAL, RIGHT_WALL, TOP_SPEED = -1.2, 0.5, 0.6, 0.07
POWER, GRAVITY = 0.001, 0.0025


def _picture(state: Array) -> Picture:
    def ground(position: float) -> tuple[float, float]:
        return 0.5 + 6 * (position - LEFT_WALL), 3.5 - 2 * math.sin(3 * position)

    hill = Shape("line", tuple(ground(p) for p in np.linspace(LEFT_WALL, RIGHT_WALL, 60)), WALL)
    (goal_x, goal_y), (x, y) = ground(GOAL), ground(state.position)
    flag = in_cell("frame", goal_y - 1, goal_x - 0.5, "#5cb85c")
    return Picture(6, 12, [hill, flag, agent_in_cell(y - 1, x - 0.5, 0)], grid=False)


def mountain_car(observation_variance: NonNegative, max_steps: StepLimit) -> Game:
    """The dynamics of Gymnasium's MountainCar-v0, from starts spread over the state space.

    - Observation: position and velocity, each plus Gaussian noise of `observation_variance`.
    - Action: a force in [-1, 1].
    - Reward: -1 a step.
    - Termination: the car is at or past 0.5, and not rolling back.
    """
    noise = math.sqrt(observation_variance)

    def blur(state: Array, rng: Array) -> None:
        if noise > 0:
            state.position_error = noise * normal(rng)
            state.velocity_error = noise * normal(rng)

    def reset(state: Array, rng: Array) -> None:
        state.position = LEFT_WALL + (GOAL - LEFT_WALL) * uniform(rng)
        state.velocity = TOP_SPEED * (2 * uniform(rng) - 1)
        blur(state, rng)

    def observe(state: Array, agent: int, view: Array) -> None:
        emit(view, 0, state.position + state.position_error)
        emit(view, 1, state.velocity + state.velocity_error)

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        velocity = state.velocity + (actions[0] * POWER - math.cos(3 * state.position) * GRAVITY)
        velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
        position = min(max(state.position + velocity, LEFT_WALL), RIGHT_WALL)
        if position == LEFT_WALL and velocity < 0:
            velocity = 0.0
        state.position, state.velocity = position, velocity
        blur(state, rng)
        rewards[0] = -1.0
        return position >= GOAL and velocity >= 0

    return Game(
        agents=(AgentSpace(2, 1, low=(-1.0,), high=(1.0,)),),
        max_steps=max_steps,
        deterministic=False,
        return_range=(-max_steps, -1),
        fields=dict.fromkeys(("position", "velocity", "position_error", "velocity_error"), real()),
        reset=reset,
        observe=observe,
        step=step,
        figures=lambda state: {"reached_goal": state.position >= GOAL},
        picture=_picture,
    )
