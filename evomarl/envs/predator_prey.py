"""ma-gym's PredatorPrey: a prey is caught only by two predators at once."""

import math

import numpy as np

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.grid import COLUMN_STEP, ROW_STEP, STAY, Side
from evomarl.envs.picture import Picture, agent_in_cell, in_cell
from evomarl.envs.state import whole
from evomarl.errors import SettingError
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import below, uniform
from evomarl.settings import Count, Probability, Real
from evomarl.spaces import AgentSpace

GONE = -9  # The row of a body that is not on the grid: too far off to be seen or touched.
ESCAPE_TRIES = 5


def predator_prey(
    grid_shape: tuple[Side, Side],
    n_agents: Count,
    n_preys: Count,
    prey_move_probs: tuple[Probability, Probability, Probability, Probability, Probability],
    penalty: Real,
    prey_capture_reward: Real,
    step_cost: Real,
    full_observable: bool,
    max_steps: StepLimit,
) -> Game:
    """Predators chase prey that wander at random.

    - State: the row and column of each predator, then of each prey.
    - Start: anywhere but the last row and column, with no prey beside a predator.
    - Observation: row and column; the prey in the 5 x 5 cells around the agent; the clock.
    - Actions: down, left, up, right, stay. Nothing moves onto an occupied cell. A prey draws up to
      five moves, and takes the first that does not end beside a predator.
    - Reward, to every agent: `step_cost`; `penalty` for a prey with one predator beside it; and
      `prey_capture_reward` for one with more, which is then removed.
    - Termination: no prey is left.
    """
    rows, columns = grid_shape
    bodies = n_agents + n_preys
    if 5 * n_agents + n_preys > (rows - 1) * (columns - 1):
        raise SettingError(f"env.grid_shape={list(grid_shape)}: too small for {bodies} animals")
    if not math.isclose(sum(prey_move_probs), 1):
        raise SettingError("env.prey_move_probs: should add up to 1")
    thresholds = np.cumsum(prey_move_probs)

    def vacant(state: Array, row: int, column: int) -> bool:
        free = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        for body in range(bodies):
            free &= (state.row[body] != row) | (state.column[body] != column)
        return free

    def predators_beside(state: Array, row: int, column: int) -> int:
        count = 0
        for agent in range(n_agents):
            count += abs(state.row[agent] - row) + abs(state.column[agent] - column) == 1
        return count

    def move(state: Array, body: int, action: int) -> None:
        row, column = state.row[body] + ROW_STEP[action], state.column[body] + COLUMN_STEP[action]
        if vacant(state, row, column):
            state.row[body], state.column[body] = row, column

    def reset(state: Array, rng: Array) -> None:
        for body in range(bodies):
            state.row[body] = GONE
        for body in range(bodies):
            while state.row[body] == GONE:
                row, column = below(rng, rows - 1), below(rng, columns - 1)
                safe = body < n_agents or predators_beside(state, row, column) == 0
                if safe and vacant(state, row, column):
                    state.row[body], state.column[body] = row, column

    def observe(state: Array, agent: int, view: Array) -> None:
        row, column = state.row[agent], state.column[agent]
        emit(view, 0, row / (rows - 1))
        emit(view, 1, column / (columns - 1))
        for prey in range(n_agents, bodies):
            down, across = state.row[prey] - row, state.column[prey] - column
            if abs(down) <= 2 and abs(across) <= 2:
                emit(view, 2 + 5 * (down + 2) + across + 2, 1.0)

    def flee(state: Array, prey: int, rng: Array) -> None:
        for _ in range(ESCAPE_TRIES):
            draw, action = uniform(rng), 0
            for option in range(4):
                action += draw >= thresholds[option]
            row = state.row[prey] + ROW_STEP[action]
            if predators_beside(state, row, state.column[prey] + COLUMN_STEP[action]) == 0:
                move(state, prey, action)
                return

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        for agent in range(n_agents):
            move(state, agent, actions[agent])
        reward, all_caught = step_cost, True
        for prey in range(n_agents, bodies):
            if state.row[prey] != GONE:
                hunters = predators_beside(state, state.row[prey], state.column[prey])
                if hunters > 1:
                    reward += prey_capture_reward
                    state.row[prey], state.column[prey] = GONE, 0
                else:
                    reward += penalty * hunters
                    all_caught = False
                    flee(state, prey, rng)
        for agent in range(n_agents):
            rewards[agent] = reward
        return all_caught

    def picture(state: Array) -> Picture:
        places = list(zip(state.row, state.column, strict=True))
        shapes = [in_cell("block", r, c, "#5cb85c") for r, c in places[n_agents:] if r != GONE]
        shapes += [agent_in_cell(r, c, agent) for agent, (r, c) in enumerate(places[:n_agents])]
        return Picture(rows, columns, shapes)

    terms = n_agents * np.array(
        [max_steps * step_cost, max_steps * n_preys * penalty, n_preys * prey_capture_reward]
    )
    return Game(
        agents=(AgentSpace(28 * (n_agents if full_observable else 1), 5),) * n_agents,
        max_steps=max_steps,
        deterministic=False,
        return_range=(float(terms[terms < 0].sum()), float(terms[terms > 0].sum())),
        idle_action=STAY,
        fields={"row": whole(bodies), "column": whole(bodies)},
        reset=reset,
        observe=observe,
        step=step,
        full_observable=full_observable,
        clock_input=27,
        figures=lambda state: {"caught": np.mean(state.row[n_agents:] == GONE)},
        picture=picture,
    )
