import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import evomarl
from evomarl.errors import SettingError
from evomarl.policies import GREEDY, Network, make_team
from evomarl.settings import build
from evomarl.spaces import AgentSpace
from tests.helpers import config, game_and_team


@pytest.mark.parametrize(
    ("overrides", "per_agent"),
    [
        ("env=switch2", 20),
        ("env=checkers", 235),
        ("env=compressed_checkers", 120),
        ("env=compressed_checkers policy.bias=true", 125),
        ("env=compressed_checkers policy=mlp", 406),
        ("algo=vdn_thesis env.full_observable=false", 8773),
        ("algo=vdn_thesis", 8901),
        ("algo=vdn_thesis env=checkers", 11653),
    ],
)
def test_sizes_are_the_thesiss(overrides, per_agent):
    assert game_and_team(overrides)[1].size == 2 * per_agent
    assert (
        game_and_team(f"{overrides} policy.shared=true policy.numbered=false")[1].size == per_agent
    )


@pytest.mark.parametrize(("name", "kind"), [("gru", nn.GRUCell), ("lstm", nn.LSTMCell)])
def test_cells_are_torchs_and_carry_their_state(name, kind):
    ours, cell = Network(3, 2, bias=True, cell=name, cell_size=4), kind(3, 4)
    cell.load_state_dict(
        {
            "weight_ih": ours.cell_weight.T,
            "bias_ih": ours.cell_bias[0],
            "weight_hh": ours.recurrent_weight.T,
            "bias_hh": ours.recurrent_bias[0],
        }
    )
    memory = state = None
    for x in torch.randn(6, 5, 3):
        (scores, memory), state = ours(x, memory), cell(x, state)
        output = state[0] if name == "lstm" else state
        torch.testing.assert_close(scores, output @ ours.head_weight + ours.head_bias)


@given(
    hidden=st.lists(st.integers(1, 5), max_size=2),
    cell=st.sampled_from([None, "gru", "lstm"]),
    bias=st.booleans(),
    shared=st.booleans(),
)
def test_pack_and_unpack_round_trip(hidden, cell, bias, shared):
    policy = {"hidden": hidden, "cell": cell, "bias": bias, "shared": shared}
    team = make_team((AgentSpace(3, 2),) * 3, {"_target_": "evomarl.policies.Network", **policy})
    row = torch.randn(team.size)
    team.unpack(row)
    assert torch.equal(team.pack(), row)
    for agent, parameters in enumerate(team.split(row)):
        torch.testing.assert_close(parameters, dict(team.network(agent).named_parameters()))


def test_a_team_unpacks_from_a_solution_batch_and_earns_its_fitness():
    problem = evomarl.make_problem("checkers", bounds=7, device="cpu")
    batch, team = problem.generate_batch(300), problem.arena.team
    problem.evaluate(batch)
    best = batch[int(batch.argbest())]
    team.unpack(best.values)
    env, total = evomarl.parallel_env("checkers"), 0
    observations, _ = env.reset()
    while env.agents:
        actions = team.act(list(observations.values()))
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        total += sum(rewards.values())
    assert total == pytest.approx(float(best.evals)) and total > 0


def test_a_tie_goes_to_the_first_action_in_any_order_of_summation():
    _, team = game_and_team("env=switch2")
    scores = torch.tensor([[0, 0.3, 0.1 + 0.2, 0, 0], [0, 0.3, 0.3001, 0, 0]], dtype=torch.float64)
    assert GREEDY.propose(team.agents[0], scores, None, None).tolist() == [[1], [2]]


def test_act_names_what_is_wrong_with_its_input():
    _, team = game_and_team("env=switch2")
    with pytest.raises(SettingError, match="2 agents"):
        team.act([[0, 0, 0, 0]])
    with pytest.raises(SettingError, match="agent 1 takes 4 inputs, not 2"):
        team.act([[0, 0, 0, 0], [0, 0]])


@pytest.mark.parametrize("encoder", ["pca", "vae encoder.updates=300"])
def test_an_encoder_keeps_each_agents_hidden_factors(encoder):
    """Three agents, of two widths, each see two factors through a mixing of their own."""
    rng = torch.Generator().manual_seed(0)
    factors = torch.randn(3, 2000, 2, generator=rng)
    seen = [f @ torch.randn(2, n, generator=rng) for f, n in zip(factors, (9, 6, 9), strict=True)]
    fitter = build("encoder", config(f"encoder={encoder} encoder.size=2")["encoder"])
    torch.manual_seed(0)
    for encode, own, hidden in zip(
        fitter.encoders([(x, x) for x in seen]), seen, factors, strict=True
    ):
        codes = torch.nn.functional.pad(encode(own), (0, 1), value=1)
        assert (codes @ torch.linalg.lstsq(codes, hidden).solution - hidden).square().mean() < 0.1
