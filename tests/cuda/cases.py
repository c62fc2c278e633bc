"""Small jobs that between them launch every kernel, for every game, policy and algorithm."""

import contextlib

import torch

from evomarl.runs.configs import presets
from evomarl.runs.experiment import Experiment
from tests.helpers import GAMES, POLICIES, config

TINY_Q = (
    "algo.warm_up=1 algo.updates_per_round=1 algo.batch=2 algo.chunk=2 algo.episodes_per_round=2"
)
# Adam blows the rounding of a zero gradient up to a full step. Its moments still show gradients.
TINY_PPO = (
    "algo.steps_per_round=1 algo.least_episodes=2 algo.epochs=1 algo.minibatches=1 "
    "algo.critic_hidden=[3] algo.learning_rate=5e-5"
)
TINY_NET = "policy.hidden=[3]"
ALGORITHMS = {
    "de": "algo.popsize=6",
    "modde": "algo.popsize=7",
    "lshade": "algo.popsize=7",
    "random": "algo.popsize=3",
    "qd": "algo.popsize=8 algo.litter=2 algo.cells=16 algo.de_share=0.5",
    "cmaes": "algo.popsize=4",
    "es": f"algo.popsize=4 {TINY_NET}",
    "pgpe": "algo.popsize=4",
    "snes": "algo.popsize=4",
    "vdn": f"{TINY_Q} {TINY_NET}",
    "iql": f"{TINY_Q} {TINY_NET}",
    "qmix": f"{TINY_Q} policy=q_lstm {TINY_NET} policy.cell_size=2",
    "vdn_thesis": f"{TINY_Q} {TINY_NET} policy.cell_size=2",
    "mappo": f"{TINY_PPO} {TINY_NET}",
    "ippo": f"{TINY_PPO} policy=gru {TINY_NET} policy.cell_size=2",
    "nac": "env=mountain_car algo.episodes=2",
    "imitation": "algo.updates_per_round=2 env.max_steps=2",
}
PLAY = "algo=random algo.popsize=3"
CASES = [
    *(f"{PLAY} env={game}" for game in GAMES),
    *(f"{PLAY} policy={policy} {TINY_NET}" for policy in POLICIES),
    *(f"algo={algo} {ALGORITHMS[algo]}" for algo in presets("algo") if algo != "evotorch"),
    f"{PLAY} env=checkers engine=batched",
    f"{PLAY} env=checkers policy=lstm precision=float32",
    f"{PLAY} env=simple_reference env.continuous_actions=true engine=batched",
    f"{PLAY} env=lbf env.task=1s-5x5-6p-2f engine=batched",
    f"{PLAY} env=rware env.task=tiny-9ag engine=batched",
    f"{PLAY} env=predator_prey5x5 assist=true",
    f"{PLAY} env=predator_prey5x5 assist=true engine=batched",
    f"{PLAY} assist=true acting=sample env=custom env._target_=tests.samples.workshop",
    f"algo=vdn {TINY_Q} {TINY_NET} env=custom +env.harbours=2 "
    "env._target_=examples.lighthouse.lighthouse",
    f"algo=mappo {TINY_PPO} {TINY_NET} env=custom env._target_=tests.samples.workshop",
    f"{PLAY} env=checkers encoder=pca encoder.episodes=4",
    f"{PLAY} env=checkers encoder=varying encoder.episodes=4",
    "algo.popsize=7 algo.crossover=exponential algo.differences=2 algo.correction=cotn",
    "algo.popsize=7 algo.correction=mirror algo.eigenvector=true",
]


def run_case(overrides, steps=2):
    """The tensors in an algorithm's state after a few steps."""
    with contextlib.ExitStack() as stack:
        short = "" if "env=custom" in overrides else "env.max_steps=6"
        experiment = Experiment(config(f"device=cpu {short} budget.episodes=80 {overrides}"), stack)
        for _ in range(steps):
            experiment.step()
        state = [
            experiment.algorithm.state_dict(),
            experiment.incumbent.state_dict(),
            experiment.meter.env_steps,
        ]
    leaves = torch.utils._pytree.tree_leaves(state)
    return [torch.as_tensor(leaf) for leaf in leaves if not isinstance(leaf, str | None)]
