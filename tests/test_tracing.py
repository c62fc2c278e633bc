"""A user's module in the fused kernel plays as it does in torch, or else is left to torch."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import evomarl
from evomarl.kernels.machine import CPU
from evomarl.names import passing
from evomarl.policies import Acting, make_team
from evomarl.policies.traced import compile_program
from evomarl.policies.tracing import trace
from evomarl.rollout import make_engine
from evomarl.rollout.stepped import SteppedEngine
from tests import samples
from tests.helpers import play, saturated


class Formula(nn.Module):
    def __init__(self, formula, inputs=11, outputs=4):
        super().__init__()
        self.formula, self.first, self.last = formula, nn.Linear(inputs, 10), nn.Linear(10, outputs)
        self.matrix, self.norm = nn.Parameter(torch.randn(10, 10)), nn.LayerNorm(10)
        self.register_buffer("fixed", torch.randn(10))

    def forward(self, x):
        return self.last(self.formula(self, self.first(x)))


def halves_changed_in_place(m, x):
    x = x.clone()
    x[:, :5].tanh_()
    x += m.fixed
    return x


STAGES = [
    *(lambda m, x, f=f: f(x) for f in (nn.ReLU(True), nn.ELU(), nn.GELU(), nn.SiLU(), nn.Tanh())),
    *(lambda m, x, f=f: f(x) for f in (nn.LeakyReLU(), nn.LeakyReLU(0.3), nn.Dropout().eval())),
    lambda m, x: m.norm(x),
    lambda m, x: x @ m.matrix + x,
    lambda m, x: x @ m.matrix.T * m.matrix[:, 2],
    lambda m, x: (1 - x.sigmoid()) / (2 + x.sin()) - 3 * m.fixed.abs(),
    lambda m, x: x - x.mean(dim=-1, keepdim=True) + x[..., :3].sum(),
    lambda m, x: torch.cat([-x.chunk(2, dim=1)[1], m.matrix[:1, :2], x[:, 1:7:2].cos()], dim=1),
    lambda m, x: (-x.abs()).exp().view(-1, 2, 5).transpose(1, 2).flatten(1),
    halves_changed_in_place,
]


@settings(max_examples=80)
@given(st.lists(st.sampled_from(STAGES), max_size=4), st.integers(0, 2**31))
def test_a_program_computes_what_its_module_does(stages, seed):
    def formula(module, x):
        for stage in stages:
            x = stage(module, x)
        return x

    torch.manual_seed(seed)
    module, seen = Formula(formula), torch.randn(1, 11).double()
    for parameter in module.parameters():
        parameter.data.normal_()
    weights, scores = (
        nn.utils.parameters_to_vector(module.parameters()).detach(),
        torch.zeros(4).double(),
    )
    _, finish = compile_program(trace(module, 11))
    finish(seen[0].numpy(), weights.numpy(), 0, None, 0, scores.numpy())
    torch.testing.assert_close(scores, module.double()(seen)[0], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: x if x.sum() > 0 else -x,
        lambda m, x: x * x.tolist()[0][0],
        lambda m, x: x + torch.randn(10),
        lambda m, x: x * random.random(),
        lambda m, x: x + m.fixed.add_(1),
        lambda m, x: torch.add(x, x, alpha=2),
        lambda m, x: nn.functional.elu(x, 0.5),
        lambda m, x: nn.functional.gelu(x, approximate="tanh"),
        lambda m, x: x.view(2, 5).sum(0).repeat(1, 2),
        lambda m, x: x.cumsum(1),
    ],
)
def test_what_a_program_cannot_do_is_left_to_torch(formula):
    assert trace(Formula(formula), 11) is None


def test_a_module_with_memory_is_left_to_torch():
    assert trace(samples.Remembering(11, 4), 11) is None


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize(("game", "shared"), [("checkers", False), ("predator_prey5x5", True)])
def test_the_fused_kernel_plays_a_module_as_torch_does(game, shared):
    def own(inputs, outputs):
        return Formula(lambda m, x: m.norm(x).tanh() @ m.matrix + x * m.fixed, inputs, outputs)

    environment = evomarl.make_env(game)
    with passing({"policy": own}):
        team = make_team(
            environment.agents, {"_target_": "<own>", "shared": shared, "numbered": True}
        )
    team.acting = Acting(softmax=shared)
    fused, weights = make_engine(environment, team, CPU), saturated(400, team.size)
    ours, torchs = (play(e, weights) for e in (fused, SteppedEngine(environment, team, CPU)))
    assert fused.name == "fused" and len(ours.returns.unique()) > 5
    assert torch.equal(ours.returns, torchs.returns) and torch.equal(ours.lengths, torchs.lengths)
