"""A compiled game with unlike agents, masks, a global state and a named figure. From the project's
folder:

python -m examples.lighthouse
"""

import evomarl
from evomarl.envs import Game, emit, whole
from evomarl.kernels.random import below
from evomarl.spaces import AgentSpace

KEEPER, BOAT = range(2)
WEST, EAST, DOCK = range(3)


def lighthouse(harbours: int) -> Game:
    """Only the keeper sees which harbour is open, and only the boat can sail there.

    The keeper shows one of as many lights as there are harbours. The boat sees the light and its
    own place, so the two must agree on what each light means.
    """

    def reset(state, rng):
        state.harbour = below(rng, harbours)
        state.boat = below(rng, harbours)
        state.light = -1

    def observe(state, agent, view):
        if agent == KEEPER:
            emit(view, state.harbour, 1.0)
        elif state.light >= 0:
            emit(view, state.light * harbours + state.boat, 1.0)

    def legal(state, agent, mask):
        if agent == BOAT:
            mask[WEST] = state.boat > 0
            mask[EAST] = state.boat < harbours - 1
            mask[DOCK] = state.light >= 0

    def step(state, actions, rewards, rng):
        state.light = actions[KEEPER]
        if actions[BOAT] == DOCK:
            state.docked = state.boat == state.harbour
            rewards[BOAT] = state.docked
            return True
        state.boat += 1 if actions[BOAT] == EAST else -1
        return False

    def observe_globally(state, view):
        emit(view, state.harbour, 1.0)
        emit(view, harbours + state.boat, 1.0)

    return Game(
        agents=(AgentSpace(harbours, harbours), AgentSpace(harbours * harbours, 3)),
        max_steps=3 * harbours,
        deterministic=False,
        fields={"harbour": whole(), "boat": whole(), "light": whole(), "docked": whole()},
        reset=reset,
        observe=observe,
        step=step,
        legal=legal,
        global_inputs=2 * harbours,
        observe_globally=observe_globally,
        figures=lambda state: {"docked": state.docked},
    )


if __name__ == "__main__":
    game = {"name": "custom", "_target_": "examples.lighthouse.lighthouse", "harbours": 3}
    result = evomarl.train(algo="cmaes", env=game, budget={"episodes": 200_000})
    print(f"The boat docks in the open harbour {result['figures']['docked']:.0%} of the time.")
