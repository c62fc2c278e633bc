"""The float32 kernels for dense layers, against NumPy, autograd and the float64 engine."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from evomarl.kernels import Kernel, machine, products
from evomarl.kernels.machine import CPU
from evomarl.kernels.products import multiply
from evomarl.learning.backprop import DensePass, Rows
from evomarl.learning.sequences import SequenceScorer
from evomarl.policies import LINEAR, Acting, make_team
from evomarl.policies.encoder import Encoder
from evomarl.rollout import make_engine
from evomarl.rollout.fused import FusedEngine
from evomarl.rollout.stepped import SteppedEngine
from evomarl.rollout.tiled import TiledEngine
from evomarl.runs.setup import make_environment
from evomarl.spaces import AgentSpace
from tests.helpers import cloud_of, config, engine_for

sizes = st.integers(1, 100)


def _product(i, lane, out, left, right, rows, depth, columns, adding):
    shape = rows, depth, columns
    multiply((out, 1, columns + 1), (left, 0, 1), rows, (right, 0, columns), shape, adding)


_product.__module__ = products.__name__  # Ours are compiled without bounds checks.


@given(rows=sizes, depth=st.integers(0, 40), columns=sizes, adding=st.booleans())
def test_a_product_is_numpys_and_touches_nothing_else(rows, depth, columns, adding):
    left, right = torch.randn(depth, rows), torch.randn(depth, columns)
    before = torch.randn(rows + 1, columns + 1)
    expected = before.clone()
    expected[:-1, 1:] = torch.tensor(left.numpy().T @ right.numpy()) + adding * before[:-1, 1:]
    compiled, plain, sizes = before.clone(), before.clone(), (rows, depth, columns, adding)
    Kernel(_product)(1, compiled.view(-1), left.view(-1), right.view(-1), *sizes)
    _product(0, 0, *(tensor.view(-1).numpy() for tensor in (plain, left, right)), *sizes)
    torch.testing.assert_close((compiled, plain), (expected, expected), atol=1e-4, rtol=1e-5)


@given(
    shapes=st.lists(st.sampled_from([(3, 2), (3, 2), (16, 17), (70, 1)]), min_size=1, max_size=4),
    layers=st.fixed_dictionaries(
        {
            "hidden": st.lists(st.sampled_from([1, 15, 32, 64, 90]), max_size=3),
            "activation": st.sampled_from(["relu", "tanh", "sigmoid"]),
            **{name: st.booleans() for name in ("bias", "shared", "dueling")},
        }
    ),
    scaled=st.booleans(),
    count=st.sampled_from([1, 7, 73, 700]),
)
def test_the_dense_pass_is_autograds_on_any_number_of_threads(shapes, layers, scaled, count):
    torch.manual_seed(0)
    agents = tuple(AgentSpace(*shape) for shape in shapes)
    encoders = [Encoder(a.inputs, weights=torch.randn(2 * a.inputs), scaled=True) for a in agents]
    team = make_team(agents, LINEAR | layers, encoders=encoders if scaled else None)
    seen = torch.randn(900, len(agents), max(agent.inputs for agent in agents))
    rows = Rows(seen, torch.rand(900, len(agents)) < 0.8, torch.randint(900, (count,)))
    weights = team.pack().double().requires_grad_()
    picked = seen[rows.picks].transpose(0, 1)[:, None].double()
    expected = SequenceScorer(team, CPU).agent_by_agent(weights, picked)[:, 0].transpose(0, 1)
    expected = expected * rows.alive[rows.picks, :, None]
    direction, results = torch.randn(expected.shape), []
    for threads in (1, machine.available_threads()):
        with machine.threads(threads):
            dense = DensePass(team)
            results.append((dense.forward(team.pack(), rows), dense.backward(direction)))
    torch.testing.assert_close(*results, atol=0, rtol=0)
    wanted = expected.detach(), torch.autograd.grad(expected, weights, direction.double())[0]
    torch.testing.assert_close(results[0], wanted, atol=2e-4, rtol=1e-4, check_dtype=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "acting"),
    [
        ("env=lbf env.task=5x5-2p-1f policy=q_mlp policy.shared=true", Acting(epsilon=0.5)),
        ("env=custom env._target_=tests.samples.workshop policy=mlp", Acting(True, sigma=0.2)),
    ],
)
def test_tiles_record_what_the_fused_kernel_does(overrides, acting):
    tiled = engine_for(overrides)
    fused, weights = FusedEngine(tiled.environment, tiled.team, CPU), tiled.team.pack()
    (ours, tape), (theirs, reference) = (
        engine.record(weights, torch.arange(5, 106), 3, acting) for engine in (tiled, fused)
    )
    assert isinstance(tiled, TiledEngine) and np.ptp(ours.returns.numpy()) > 0
    torch.testing.assert_close((ours, vars(tape)), (theirs, vars(reference)), atol=1e-5, rtol=0)


@given(
    hidden=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    shared=st.booleans(),
    pairs=st.integers(1, 40),
    seed=st.integers(0, 2**32),
)
def test_tiles_play_any_cloud_as_torch_plays_its_rows(hidden, shared, pairs, seed):
    settings = config("env=predator_prey5x5 policy=es_mlp")
    game = make_environment(settings["env"])
    policy = settings["policy"] | {"hidden": hidden, "shared": shared}
    team = make_team(game.agents, policy, seed, acting=Acting(softmax=True))
    cloud, members = cloud_of(team, pairs, rank=1), torch.arange(2 * pairs)
    tiled = make_engine(game, team, CPU).skim(cloud, members, members // 2, seed, team.acting)
    plain = SteppedEngine(game, team, CPU).play(
        cloud[members], members, members // 2, seed, team.acting
    )
    # float32 may turn a rare draw.
    assert (tiled.final_states != plain.final_states).any(dim=1).sum() <= 1
