"""From a game's state to a team's actions, as plain functions for the fused kernel."""

import numpy as np

from evomarl.envs import Game, emit
from evomarl.kernels import bind, thread
from evomarl.kernels.primitives import Array, Function
from evomarl.kernels.random import below, normal, uniform
from evomarl.policies import Architecture, Team
from evomarl.policies.compiled import compile_network, first_best, within


def _sparse_network(
    architecture: Architecture, look: Function, slots: np.ndarray | None
) -> Function:
    """A network whose first layer adds only the inputs that the game emits."""
    (width, begin, add, _), finish = compile_network(architecture)
    selecting = slots is not None

    def add_input(view: Array, index: int, value: float) -> None:
        sums, weights, at, shift = view
        index += shift
        if selecting:
            index = slots[index]  # type: ignore[index]
            if index < 0:
                return
        add(sums, weights, at, index, np.float64(np.float32(value)))

    look_into_layer = bind(look, {id(emit): add_input})

    def run(
        state: Array,
        agent: int,
        steps: int,
        weights: Array,
        at: int,
        memory: Array,
        slot: int,
        out: Array,
    ) -> None:
        sums = thread.local.array(width, np.float64)
        begin(sums, weights, at)
        look_into_layer(state, agent, steps, sums, weights, at)
        finish(sums, weights, at, memory, slot, out)

    return run


def make_scorer(team: Team, look: Function) -> Function:
    """Build `score(state, agent, steps, weights, frozen, memory, scores)` for a team."""
    architecture, encoder = team.architecture, team.encoders[0]
    assert architecture is not None
    stride, memory_size = 0 if team.shared else architecture.size, architecture.memory_size
    if encoder.architecture is None:
        slots = None
        if encoder.kept:
            slots = np.full(encoder.inputs, -1)
            slots[list(encoder.kept)] = range(encoder.outputs)
        run = _sparse_network(architecture, look, slots)

        def score(
            state: Array,
            agent: int,
            steps: int,
            weights: Array,
            frozen: Array,
            memory: Array,
            out: Array,
        ) -> None:
            run(state, agent, steps, weights, agent * stride, memory, agent * memory_size, out)

        return score

    encode = _sparse_network(encoder.architecture, look, None)
    code_size, frozen_stride = encoder.outputs, encoder.architecture.size
    (width, _, _, apply), finish = compile_network(architecture)

    def score_code(
        state: Array,
        agent: int,
        steps: int,
        weights: Array,
        frozen: Array,
        memory: Array,
        out: Array,
    ) -> None:
        code, sums = (
            thread.local.array(code_size, np.float64),
            thread.local.array(width, np.float64),
        )
        encode(state, agent, steps, frozen, agent * frozen_stride, memory, 0, code)
        apply(code, sums, weights, agent * stride)
        finish(sums, weights, agent * stride, memory, agent * memory_size, out)

    return score_code


def make_chooser(game: Game, recording: bool) -> Function:
    """Build `choose(scores, agent, actions, log, rng, exploration)`.

    Only when recording does it explore, and write what it drew into `log`.
    """
    space = game.agents[0]
    outputs, low, high = space.outputs, np.array(space.low), np.array(space.high)

    def discrete(
        scores: Array, agent: int, actions: Array, log: Array, rng: Array, rate: float
    ) -> None:
        actions[agent] = first_best(scores, outputs)
        if recording:
            if uniform(rng) < rate:
                actions[agent] = below(rng, outputs)
            log[agent] = actions[agent]

    def continuous(
        scores: Array, agent: int, actions: Array, log: Array, rng: Array, noise: float
    ) -> None:
        for k in range(outputs):
            if recording:
                scores[k] += noise * normal(rng)
                log[agent * outputs + k] = scores[k]
            actions[agent * outputs + k] = within(scores[k], low[k], high[k])

    return continuous if space.continuous else discrete
