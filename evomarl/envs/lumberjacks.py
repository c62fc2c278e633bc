"""ma-gym's Lumberjacks: a tree falls when enough agents stand on it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.grid import COLUMN_STEP, ROW_STEP
from evomarl.envs.picture import Picture, agent_in_cell, in_cell
from evomarl.envs.state import whole
from evomarl.errors import SettingError
from evomarl.kernels.primitives import Array
from evomarl.kernels.random import below
from evomarl.settings import Count, Real
from evomarl.spaces import AgentSpace

Side = Annotated[int, Field(ge=2, le=32)]


def lumberjacks(
    grid_shape: tuple[Side, Side],
    n_agents: Count,
    n_trees: Count,
    agent_view: tuple[Count, Count],
    step_cost: Real,
    tree_cutdown_reward: Real,
    full_observable: bool,
    max_steps: StepLimit,
) -> Game:
    """Agents and trees start on distinct random cells. A tree's strength is 1 to `n_agents`.

    - State: each agent's row and column, the number of trees standing, each cell's strength.
    - Observation: agent number, row, column, clock; then for each cell in view, the agents on it
      and its tree's strength. All are scaled to [0, 1].
    - Actions: stay, down, left, up, right. Agents may share a cell. As in ma-gym, they are pushed
      out of the last `agent_view` rows and columns, so the trees there never fall.
    - Reward, to every agent: `step_cost`, and `tree_cutdown_reward` for each tree that falls.
    - Termination: no tree is left.
    """
    (rows, columns), (view_rows, view_columns) = grid_shape, agent_view
    if n_agents + n_trees > rows * columns:
        raise SettingError(f"env.grid_shape={list(grid_shape)}: too small for the agents and trees")
    if view_rows >= rows or view_columns >= columns:
        raise SettingError(f"env.agent_view={list(agent_view)}: should be less than the grid")
    view_width = 2 * view_columns + 1

    def reset(state: Array, rng: Array) -> None:
        placed = 0
        for cell in range(rows * columns):
            # Drawing each cell from what is left is a shuffle that numbers the agents by row.
            draw = below(rng, rows * columns - cell)
            if draw < n_agents - placed:
                state.row[placed], state.column[placed] = cell // columns, cell % columns
                placed += 1
            elif draw < n_agents - placed + n_trees - state.standing:
                state.strength[cell // columns, cell % columns] = 1 + below(rng, n_agents)
                state.standing += 1

    def crew(state: Array, row: int, column: int) -> int:
        count = 0
        for agent in range(n_agents):
            count += (state.row[agent] == row) & (state.column[agent] == column)
        return count

    def observe(state: Array, agent: int, view: Array) -> None:
        row, column = state.row[agent], state.column[agent]
        emit(view, 0, agent / n_agents)
        emit(view, 1, row / (rows - 1))
        emit(view, 2, column / (columns - 1))
        for r in range(max(0, row - view_rows), min(rows, row + view_rows + 1)):
            for c in range(max(0, column - view_columns), min(columns, column + view_columns + 1)):
                index = 4 + 2 * ((r - row + view_rows) * view_width + c - column + view_columns)
                if crew(state, r, c):
                    emit(view, index, crew(state, r, c) / n_agents)
                if state.strength[r, c]:
                    emit(view, index + 1, state.strength[r, c] / n_agents)

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        for agent in range(n_agents):
            move = (actions[agent] + 4) % 5
            row, column = (
                state.row[agent] + ROW_STEP[move],
                state.column[agent] + COLUMN_STEP[move],
            )
            state.row[agent] = min(max(row, 0), rows - 1 - view_rows)
            state.column[agent] = min(max(column, 0), columns - 1 - view_columns)
        reward = step_cost
        for agent in range(n_agents):
            row, column = state.row[agent], state.column[agent]
            if 0 < state.strength[row, column] <= crew(state, row, column):
                state.strength[row, column] = 0
                state.standing -= 1
                reward += tree_cutdown_reward
        for agent in range(n_agents):
            rewards[agent] = reward
        return state.standing == 0

    def picture(state: Array) -> Picture:
        shapes = [
            in_cell("block", row, column, "#5cb85c", str(strength))
            for (row, column), strength in np.ndenumerate(state.strength)
            if strength
        ]
        shapes += [agent_in_cell(state.row[a], state.column[a], a) for a in range(n_agents)]
        return Picture(rows, columns, shapes)

    inputs = (4 + 2 * (2 * view_rows + 1) * view_width) * (n_agents if full_observable else 1)
    terms = n_agents * np.array([max_steps * step_cost, n_trees * tree_cutdown_reward])
    return Game(
        agents=(AgentSpace(inputs, 5),) * n_agents,
        max_steps=max_steps,
        deterministic=False,
        return_range=(float(terms[terms < 0].sum()), float(terms[terms > 0].sum())),
        idle_action=0,
        fields={
            "row": whole(n_agents),
            "column": whole(n_agents),
            "standing": whole(),
            "strength": whole(rows, columns),
        },
        reset=reset,
        observe=observe,
        step=step,
        full_observable=full_observable,
        clock_input=3,
        figures=lambda state: {"felled": n_trees - state.standing},
        picture=picture,
    )
