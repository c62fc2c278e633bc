"""A new compiled game. From the project's folder:

python -m examples.rendezvous
"""

import statistics

import evomarl
from evomarl.envs import Game, emit
from evomarl.kernels.random import below
from evomarl.spaces import AgentSpace


def rendezvous(size: int, max_steps: int) -> Game:
    """Two agents on a ring cannot see each other, so they must agree on a place to meet."""

    def reset(state, rng):
        state[0], state[1] = below(rng, size), below(rng, size)

    def observe(state, agent, view):
        emit(view, state[agent], 1.0)

    def step(state, actions, rewards, rng):
        for agent in range(2):
            state[agent] = (state[agent] + actions[agent] - 1) % size
            rewards[agent] = -1.0
        return state[0] == state[1]

    return Game(
        agents=(AgentSpace(inputs=size, outputs=3),) * 2,
        max_steps=max_steps,
        deterministic=False,
        state_size=2,
        reset=reset,
        observe=observe,
        step=step,
    )


if __name__ == "__main__":
    game = {
        "name": "custom",
        "_target_": "examples.rendezvous.rendezvous",
        "size": 9,
        "max_steps": 20,
    }
    runs = [
        evomarl.train(algo="snes", env=game, budget={"episodes": 100_000}, seed=seed)
        for seed in range(3)
    ]
    print(f"They meet in {-statistics.median(run['return'] for run in runs) / 2:.1f} steps.")
