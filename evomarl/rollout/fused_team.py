"""From a game's state to a team's actions, as plain functions for the fused kernel."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from evomarl.envs import Game, emit
from evomarl.envs.stepping.driver import Driver
from evomarl.kernels import bind, thread, unsigned
from evomarl.kernels.primitives import Array, Function, Scalar
from evomarl.policies import Architecture, Team
from evomarl.policies.acting import compile_acting
from evomarl.policies.compiled import Layer, compile_network
from evomarl.policies.encoder import Encoder
from evomarl.policies.quads import compile_dense
from evomarl.policies.traced import compile_program
from evomarl.spaces import action_columns


class Actor(NamedTuple):
    """Functions for some agents, with `brain` as (weights, the encoders' weights, memory).

    - `prepare(brain)` is called once an episode, on a memory of zeros.
    - `act(state, steps, brain, actions, proposed, key, epsilon, sigma)` writes their actions.
    """

    prepare: Function
    act: Function
    #: Where their part of the memory ends.
    memory_end: int


def _feeding(layer: Layer, look: Function, encoder: Encoder) -> Function:
    """`look`, made to add each input that the game emits straight into a layer's sums."""
    add, real = layer.add, layer.real
    selecting, scaled = bool(encoder.kept), encoder.scaled
    slots = np.full(encoder.inputs, -1)
    slots[list(encoder.kept or ())] = range(len(encoder.kept or ()))

    def add_input(view: Array, index: int, value: float) -> None:
        sums, (weights, factors), at, shift, _ = view
        index += shift
        amount = real(np.float32(value))
        if scaled:
            amount *= factors[unsigned(index)]
        if selecting:
            index = slots[index]
            if index < 0:
                return
        add(sums, weights, at, index, amount)

    return bind(look, {id(emit): add_input})


def _first_layer(
    layer: Layer, look: Function, encoder: Encoder, base_at: int
) -> tuple[Function, Function]:
    """Build `prepare(brain, at, frozen_at, k)` and `fill(state, agent, steps, brain, at,
    frozen_at, k, sums)`, for the k-th network of a crew, whose weights start at `at`.
    """
    width, real, begin, add, _ = layer
    inputs, scaled = encoder.inputs, encoder.scaled

    def prepare(brain: Array, at: int, frozen_at: int, k: int) -> None:
        """Centring would make every input non-zero, so its share of the sums is worked out once."""
        if scaled:
            weights, frozen, memory = brain
            sums = thread.local.array(width, real)
            begin(sums, weights, at)
            for i in range(inputs):
                centre = real(frozen[frozen_at + i]) * frozen[frozen_at + inputs + i]
                add(sums, weights, at, i, -centre)
            for j in range(width):
                memory[base_at + k * width + j] = sums[j]

    if encoder.architecture is None:
        feed = _feeding(layer, look, encoder)

        def fill(
            state: Array,
            agent: int,
            steps: int,
            brain: Array,
            at: int,
            frozen_at: int,
            k: int,
            sums: Array,
        ) -> None:
            weights, frozen, memory = brain
            if scaled:
                for j in range(width):
                    sums[j] = memory[unsigned(base_at + k * width + j)]
            else:
                begin(sums, weights, at)
            feed(state, agent, steps, sums, (weights, frozen[frozen_at + inputs :]), at)

        return prepare, fill

    coding, finish_code = compile_network(encoder.architecture, real)
    feed_code, begin_code = _feeding(coding, look, encoder), coding.begin
    code_width, code_size = coding.width, encoder.outputs

    def fill_with_code(
        state: Array,
        agent: int,
        steps: int,
        brain: Array,
        at: int,
        frozen_at: int,
        k: int,
        sums: Array,
    ) -> None:
        weights, frozen, memory = brain
        raw = thread.local.array(code_width, real)
        code = thread.local.array(code_size, real)
        begin_code(raw, frozen, frozen_at)
        feed_code(state, agent, steps, raw, (frozen, frozen), frozen_at)
        finish_code(raw, frozen, frozen_at, memory, 0, code)
        begin(sums, weights, at)
        for i in range(code_size):
            add(sums, weights, at, i, code[i])

    return prepare, fill_with_code


def _crew_actor(
    game: Game, driver: Driver, team: Team, crew: range, memory_at: int, modes: "Modes"
) -> Actor:
    """For neighbouring agents that differ only in their weights and their numbers."""
    first, count = crew.start, len(crew)
    space, seat, encoder = team.agents[first], team.seats[first], team.encoders[first]
    sizes = team.sizes
    if modes.rank is not None:
        (layer, finish), memory_size = compile_dense(team, seat.network, modes.rank), 0
        sizes = [1] * len(sizes)  # Such a network is found by its number.
    elif team.programs:
        (layer, finish), memory_size = compile_program(team.programs[seat.network]), 0
    else:
        architecture: Architecture = team.network(first).architecture  # type: ignore[assignment]
        layer, finish = compile_network(architecture, modes.real)
        memory_size = architecture.memory_size
    real = layer.real
    width, add, outputs, action_width = layer.width, layer.add, space.outputs, space.action_width

    own_networks = int(team.seats[crew[-1]].network != seat.network)
    networks = count if own_networks else 1
    weights_at, stride = sum(sizes[: seat.network]), own_networks * sizes[seat.network]
    frozen_at = sum(len(other.weights) for other in team.encoders[:first])
    frozen_stride = len(encoder.weights)
    numbered, number_at = seat.numbers > 0, encoder.outputs + seat.number
    column = action_columns(team.agents)[first].start
    base_at = memory_at + count * memory_size
    prepare_one, fill = _first_layer(layer, driver.look, encoder, base_at)

    masked, allow, alive = game.legal is not None, driver.allow, driver.alive
    choose = compile_acting(space, modes.softmax, modes.explores, masked)
    # A user's rules might read the action of an agent that has left, and a learner logs it.
    skips_absent = not (game.checked or modes.recording)

    def prepare(brain: Array) -> None:
        for k in range(networks):
            prepare_one(brain, weights_at + k * stride, frozen_at + k * frozen_stride, k)

    def act(
        state: Array,
        steps: int,
        brain: Array,
        actions: Array,
        proposed: Array,
        key: Scalar,
        epsilon: float,
        sigma: float,
    ) -> None:
        sums = thread.local.array(width, real)
        scores = thread.local.array(outputs, np.float64)
        mask = thread.local.array(outputs, np.bool_)
        weights, _, memory = brain
        for k in range(count):
            agent, at = first + k, weights_at + k * stride
            if skips_absent and not alive(state, agent):
                continue
            fill(
                state,
                agent,
                steps,
                brain,
                at,
                frozen_at + k * frozen_stride,
                k * own_networks,
                sums,
            )
            if numbered:
                add(sums, weights, at, number_at + k, real(1))
            finish(sums, weights, at, memory, memory_at + k * memory_size, scores)
            if masked:
                allow(state, agent, mask)
            choose(scores, mask, actions, proposed, column + k * action_width, key, epsilon, sigma)

    return Actor(prepare, act, base_at + encoder.scaled * networks * width)


def _both(first: Actor, second: Actor) -> Actor:
    (prepare_first, act_first, _), (prepare_second, act_second, memory_end) = first, second

    def prepare(brain: Array) -> None:
        prepare_first(brain)
        prepare_second(brain)

    def act(
        state: Array,
        steps: int,
        brain: Array,
        actions: Array,
        proposed: Array,
        key: Scalar,
        epsilon: float,
        sigma: float,
    ) -> None:
        act_first(state, steps, brain, actions, proposed, key, epsilon, sigma)
        act_second(state, steps, brain, actions, proposed, key, epsilon, sigma)

    return Actor(prepare, act, memory_end)


class Modes(NamedTuple):
    """What a kernel is specialised to, besides its game and its networks."""

    softmax: bool
    explores: bool
    recording: bool
    rough: bool = False
    #: If set, all episodes share one centre, and add noise of this rank to it.
    rank: int | None = None

    @property
    def real(self) -> type:
        """The type of the networks' sums."""
        return np.float32 if self.rough else np.float64


def _crews(team: Team) -> list[range]:
    def kind(agent: int) -> Any:
        space, encoder = team.agents[agent], team.encoders[agent]
        scaling = encoder.weights.tolist() if encoder.scaled else None
        program = team.programs and team.programs[team.seats[agent].network]
        return space, encoder.kept, encoder.architecture, scaling, program

    runs = (list(run) for _, run in itertools.groupby(range(len(team.agents)), kind))
    return [range(run[0], run[-1] + 1) for run in runs]


def make_actor(game: Game, driver: Driver, team: Team, modes: Modes) -> Actor:
    """For the whole team."""
    first, *others = _crews(team)
    actor = _crew_actor(game, driver, team, first, 0, modes)
    for crew in others:
        actor = _both(actor, _crew_actor(game, driver, team, crew, actor.memory_end, modes))
    return actor
