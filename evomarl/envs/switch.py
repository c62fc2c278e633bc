"""ma-gym's Switch: agents take turns in a corridor to reach the far side."""

from typing import Annotated

import numpy as np
from pydantic import Field

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.grid import STAY, coordinate_table, move_table
from evomarl.envs.picture import AGENT_COLOURS, WALL, Picture, agent_in_cell, in_cell
from evomarl.kernels.primitives import Array
from evomarl.settings import Real
from evomarl.spaces import AgentSpace

ROWS, COLUMNS = 3, 7
STARTS = np.array([1, 5, 15, 19])
HOMES = np.array([6, 0, 20, 14])
HOME_REWARD = 5.0
# By (agents, step cost, step limit). The tests derive these with the solver.
MILESTONES = {
    (2, -0.1, 50): {"optimum": 8.3, "one agent alone": -0.6},
    (4, -0.1, 50): {"optimum": 16.1, "one agent alone": -10.6},
}


def _is_open(row: int, column: int) -> bool:
    return row == 1 or not 2 <= column <= 4


MOVES = move_table(ROWS, COLUMNS, _is_open)
COORDINATES = coordinate_table(ROWS, COLUMNS, ROWS - 1, COLUMNS - 1)


def switch(
    n_agents: Annotated[int, Field(ge=2, le=4)],
    full_observable: bool,
    clock: bool,
    step_cost: Real,
    max_steps: StepLimit,
) -> Game:
    """Two rooms on a 3 x 7 grid, joined by a corridor one cell wide.

    - State: each agent's cell.
    - Observation: the agent's row and column, scaled to [0, 1]; then the clock, if any.
    - Actions: down, left, up, right, stay. Agents move in order, and never onto another.
    - Reward: 5 on reaching home, `step_cost` for every step before that, nothing after.
    - Termination: all agents are home.
    """

    def reset(state: Array, rng: Array) -> None:
        for agent in range(n_agents):
            state[agent] = STARTS[agent]

    def observe(state: Array, agent: int, view: Array) -> None:
        emit(view, 0, COORDINATES[state[agent], 0])
        emit(view, 1, COORDINATES[state[agent], 1])

    def finished(state: Array, agent: int) -> bool:
        return state[agent] == HOMES[agent]

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        all_home = True
        for agent in range(n_agents):
            if not finished(state, agent):
                target = MOVES[state[agent], actions[agent]]
                taken = False
                for other in range(n_agents):
                    taken |= state[other] == target
                if not taken:
                    state[agent] = target
                rewards[agent] = HOME_REWARD if finished(state, agent) else step_cost
                all_home &= finished(state, agent)
        return all_home

    def picture(state: Array) -> Picture:
        shapes = [in_cell("block", r, c, WALL) for r, c in np.ndindex(3, 7) if not _is_open(r, c)]
        for agent in range(n_agents):
            row, column = divmod(HOMES[agent], COLUMNS)
            shapes.append(in_cell("frame", row, column, AGENT_COLOURS[agent]))
        shapes += [
            agent_in_cell(cell // COLUMNS, cell % COLUMNS, a) for a, cell in enumerate(state)
        ]
        return Picture(ROWS, COLUMNS, shapes)

    def most_to_come(states: np.ndarray) -> np.ndarray:
        return (states != HOMES[:n_agents]).sum(axis=1) * HOME_REWARD

    inputs = (2 + clock) * (n_agents if full_observable else 1)
    drift = n_agents * max_steps * step_cost
    return Game(
        agents=(AgentSpace(inputs, 5),) * n_agents,
        max_steps=max_steps,
        deterministic=True,
        return_range=(min(drift, 0), n_agents * HOME_REWARD + max(drift, 0)),
        milestones=MILESTONES.get((n_agents, step_cost, max_steps), {}),
        idle_action=STAY,
        state_size=n_agents,
        reset=reset,
        observe=observe,
        step=step,
        full_observable=full_observable,
        clock_input=2 if clock else None,
        finished=finished,
        figures=lambda state: {"all_home": all(state == HOMES[:n_agents])},
        picture=picture,
        most_to_come=most_to_come if step_cost <= 0 else None,
        idle_cost=-n_agents * step_cost if step_cost <= 0 else None,
    )
