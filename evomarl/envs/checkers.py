"""ma-gym's Checkers, and the thesis's Compressed Checkers: clear the lemons for your partner."""

import numpy as np

from evomarl.envs.game import Game, StepLimit, emit
from evomarl.envs.grid import STAY, coordinate_table, move_table
from evomarl.envs.picture import Picture, agent_in_cell, in_cell
from evomarl.envs.state import whole
from evomarl.kernels.primitives import Array
from evomarl.settings import Real
from evomarl.spaces import AgentSpace

ROWS, COLUMNS = 3, 8
ALL_FRUIT = sum(1 << cell for cell in range(ROWS * COLUMNS) if cell % COLUMNS < 6)
APPLES = sum(1 << (r * COLUMNS + c) for r, c in np.ndindex(ROWS, 6) if (r + c) % 2 == 0)
MOVES = move_table(ROWS, COLUMNS, lambda row, column: True)
COORDINATES = coordinate_table(ROWS, COLUMNS, ROWS, COLUMNS - 1)
CENTRE = 4
# By (step cost, step limit). The tests derive the first two with the solver. The last is from
# Mu et al. 2023, as the thesis cites it.
MILESTONES = {(-0.01, 100): {"optimum": 86.26, "one agent alone": 59.64, "published VDN": 79.84}}


def _window(cell: int, slot: int) -> int:
    """The cell at one of the nine slots around a cell, or a cell that is always empty."""
    row, column = cell // COLUMNS + slot // 3 - 1, cell % COLUMNS + slot % 3 - 1
    return row * COLUMNS + column if 0 <= row < ROWS and 0 <= column < COLUMNS else ROWS * COLUMNS


WINDOWS = np.array([[_window(cell, slot) for slot in range(9)] for cell in range(ROWS * COLUMNS)])


def _reset(state: Array, rng: Array) -> None:
    state.cell[0], state.cell[1], state.fruit = 6, 22, ALL_FRUIT


def _observe(state: Array, agent: int, view: Array) -> None:
    here = state.cell[agent]
    emit(view, 0, COORDINATES[here, 0])
    emit(view, 1, COORDINATES[here, 1])
    emit(view, 2 + 5 * CENTRE + 2 + agent, 1.0)
    for slot in range(9):
        cell = WINDOWS[here, slot]
        if state.fruit >> cell & 1:
            emit(view, 2 + 5 * slot + (APPLES >> cell & 1), 1.0)
        elif cell == state.cell[1 - agent]:
            emit(view, 2 + 5 * slot + 3 - agent, 1.0)


def _observe_compressed(state: Array, agent: int, view: Array) -> None:
    for neighbour in range(8):
        cell = WINDOWS[state.cell[agent], neighbour + (neighbour >= CENTRE)]
        if state.fruit >> cell & 1:
            emit(view, 3 * neighbour + (APPLES >> cell & 1), 1.0)
        elif cell == state.cell[1 - agent]:
            emit(view, 3 * neighbour + 2, 1.0)


def _picture(state: Array) -> Picture:
    shapes = [
        in_cell("block", *divmod(cell, COLUMNS), "#5cb85c" if APPLES >> cell & 1 else "#f7e15a")
        for cell in range(ROWS * COLUMNS)
        if state.fruit >> cell & 1
    ]
    shapes += [
        agent_in_cell(state.cell[a] // COLUMNS, state.cell[a] % COLUMNS, a) for a in range(2)
    ]
    return Picture(ROWS, COLUMNS, shapes)


def _figures(state: Array) -> dict[str, float]:
    return {"apples_left": int(state.fruit & APPLES).bit_count()}


def _most_to_come(states: np.ndarray) -> np.ndarray:
    return 10.0 * np.bitwise_count(states[:, -1] & APPLES)


def checkers(
    compressed: bool, full_observable: bool, clock: bool, step_cost: Real, max_steps: StepLimit
) -> Game:
    """Nine apples and nine lemons, chequered over the first six columns of a 3 x 8 grid.

    - State: each agent's cell, and one bit for each cell that still has its fruit.
    - Observation: row and column; the 3 x 3 cells around the agent, each as lemon, apple, agent 1,
      agent 2, wall; then the clock, if any. Compressed: only the 8 neighbours, each as lemon,
      apple, other agent.
    - Actions: down, left, up, right, stay. Agents move in order, and never onto each other.
    - Reward: `step_cost`, plus 10 for an apple and -10 for a lemon to agent 1, 1 and -1 to agent 2.
    - Termination: no apple is left.
    """

    def step(state: Array, actions: Array, rewards: Array, rng: Array) -> bool:
        for agent in range(2):
            target = MOVES[state.cell[agent], actions[agent]]
            if target != state.cell[1 - agent]:
                state.cell[agent] = target
            here = 1 << state.cell[agent]
            taste = 10.0 if agent == 0 else 1.0
            rewards[agent] = step_cost
            if state.fruit & here:
                rewards[agent] += taste if APPLES & here else -taste
                state.fruit ^= here
        return state.fruit & APPLES == 0

    own_inputs = 24 if compressed else 47
    drift = 2 * max_steps * step_cost
    return Game(
        agents=(AgentSpace((own_inputs + clock) * (2 if full_observable else 1), 5),) * 2,
        max_steps=max_steps,
        deterministic=True,
        return_range=(-90 + min(drift, 0), 90 + max(drift, 0)),
        milestones=MILESTONES.get((step_cost, max_steps), {}),
        idle_action=STAY,
        fields={"cell": whole(2), "fruit": whole()},
        reset=_reset,
        observe=_observe_compressed if compressed else _observe,
        step=step,
        full_observable=full_observable,
        clock_input=own_inputs if clock else None,
        figures=_figures,
        picture=_picture,
        most_to_come=_most_to_come if step_cost <= 0 else None,
        idle_cost=-2 * step_cost if step_cost <= 0 else None,
    )
