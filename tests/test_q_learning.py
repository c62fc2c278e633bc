import math

import pytest
import torch

import evomarl
from evomarl.envs.game import TERMINATED, TRUNCATED
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels.adam import Adam
from evomarl.kernels.machine import CPU
from evomarl.learning.mixers import Monotonic
from evomarl.learning.q_learning import QLearner
from evomarl.learning.replay import Chunks, Replay
from evomarl.learning.sequences import SequenceScorer
from evomarl.rollout import Outcomes, Trajectories
from evomarl.runs.folder import RunFolder
from evomarl.spaces import AgentSpace
from tests.helpers import game_and_team

MATRIX = "env=custom env._target_=tests.samples.matrix_game policy=linear engine=batched"


@pytest.mark.parametrize(
    ("settings", "goals"),
    [
        # The next observation is 2, where the target's values are (2, 6) and (8, 4). The online
        # network prefers the first action for one agent, and the second for the other.
        ("algo.double=false algo.trace=0", [1 + 0.5 * 14, 3]),
        ("algo.double=true algo.trace=0", [1 + 0.5 * 6, 3]),
        ("algo.double=false algo.trace=0.25", [1 + 0.5 * (0.75 * 14 + 0.25 * 3), 3]),
    ],
)
def test_one_update_against_a_hand_computed_target(learner, settings, goals):
    q = learner(
        f"algo=vdn {MATRIX} +env.payoffs=[[0,0],[0,0]] algo.chunk=3 algo.discount=0.5 "
        f"algo.loss=squared {settings}"
    )
    q.weights.data[:] = torch.tensor([2.0, 1, 0, 3])
    q.target[:] = torch.tensor([1.0, 3, 4, 2])

    def column(*values):
        return torch.tensor(values)[:, None]

    chunks = Chunks(
        observations=column(1.0, 2, 5, 5).expand(2, 4, 1)[..., None],
        masks=None,
        actions=torch.stack([column(0, 1, 0), column(1, 1, 0)])[..., None],
        rewards=column(1.0, 3, 99),
        earnings=column(1.0, 3, 99),
        goes_on=column(1.0, 0, 1),
        real=column(1.0, 1, 0),
    )
    first, second = (2 + 3) - goals[0], 2 * (1 + 3) - goals[1]
    assert float(q.update(chunks)) == pytest.approx(first**2 + second**2)
    # Adam's first step is the learning rate, against the sign of the gradient.
    gradient = torch.tensor([first, 2 * second, 0, first + 2 * second])
    expected = torch.tensor([2.0, 1, 0, 3]) - q.settings.learning_rate * gradient.sign()
    torch.testing.assert_close(q.weights.detach(), expected)


def fitted_values(learner, algo, payoffs):
    schedule = (
        "algo.epsilon_end=1 algo.warm_up=0 algo.learning_rate=0.02 algo.chunk=1 "
        "algo.batch=256 algo.loss=squared algo.anneal=false algo.scale_rewards=false "
        "algo.updates_per_round=8"
    )
    q = learner(f"algo={algo} {MATRIX} +env.payoffs={payoffs} {schedule}")
    for round in range(150):
        q.optimiser.learning_rate *= 0.95 if round > 80 else 1
        q.step()
    own, mixing = q.weights.detach().split([4, len(q.weights) - 4])
    pairs = torch.stack(torch.meshgrid(own[:2], own[2:], indexing="ij"))
    return q.mixer(mixing, pairs, torch.ones(2, 2, 2))


def test_vdn_decomposes_an_additive_game(learner):
    values = fitted_values(learner, "vdn", "[[0,1],[2,3]]")[0]
    torch.testing.assert_close(values, torch.tensor([[0.0, 1], [2, 3]]), atol=0.05, rtol=0)


def test_only_qmix_fits_a_monotonic_game(learner):
    payoffs = torch.tensor([[0.0, 1], [1, 8]])
    assert (fitted_values(learner, "qmix", "[[0,1],[1,8]]")[0] - payoffs).abs().max() < 0.2
    assert (fitted_values(learner, "vdn", "[[0,1],[1,8]]")[0] - payoffs).abs().min() > 1


def test_iql_learns_each_actions_mean_payoff(learner):
    values = fitted_values(learner, "iql", "[[0,1],[2,3]]")
    torch.testing.assert_close(values[0, :, 0], torch.tensor([0.5, 2.5]), atol=0.1, rtol=0)
    torch.testing.assert_close(values[1, 0, :], torch.tensor([1.0, 2]), atol=0.1, rtol=0)


def test_qmix_is_monotonic_in_every_agents_value():
    mixer, values = (
        Monotonic(3, 12),
        (5 * torch.randn(3, 7, 100)).requires_grad_(),
    )
    weights = 10 * mixer.first_weights(torch.Generator().manual_seed(0))
    (slopes,) = torch.autograd.grad(mixer(weights, values, torch.randn(7, 100, 12)).sum(), values)
    assert slopes.min() >= 0 and slopes.mean() > 0


@pytest.mark.parametrize(
    "policy", ["q_gru", "q_lstm", "q_mlp policy.shared=true", "q_gru policy.bias=false"]
)
def test_stacked_scan_has_autograds_values_and_gradients(policy):
    _, team = game_and_team(f"env=checkers policy={policy}")
    generator = torch.Generator().manual_seed(0)
    weights, seen = (
        (3 * team.pack()).requires_grad_(),
        torch.randn(2, 10, 6, 47, generator=generator),
    )
    direction = torch.randn(2, 10, 6, 5, generator=generator)
    score = SequenceScorer(team, CPU)
    memory = (
        score.memories(weights, seen)[:, [0, 0, 4, 4, 9, 9], range(6)] if team.has_memory else None
    )
    fast, plain = (f(weights, seen, memory) for f in (score, score.agent_by_agent))
    torch.testing.assert_close(fast, plain, atol=2e-5, rtol=1e-4)
    gradients = (torch.autograd.grad(scores, weights, direction)[0] for scores in (fast, plain))
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        "policy=q_gru",
        "policy=q_lstm",
        "policy._target_=tests.samples.Remembering",
        "policy._target_=tests.samples.Stacked",
    ],
)
def test_a_chunk_starts_from_the_memory_that_the_agents_acted_with(learner, policy):
    def share_of_actions_explained(memory):
        still = (
            "algo.epsilon_start=0 algo.epsilon_end=0 algo.warm_up=99999 algo.episodes_per_round=4"
        )
        q = learner(
            f"algo=vdn env=predator_prey5x5 {policy} {still} algo.memory={memory} acting=greedy"
        )
        q.weights.data.normal_(generator=torch.Generator().manual_seed(0)).mul_(0.5)
        q.step()
        (chunks,) = q.replay.sample(1, 2000, 2, torch.Generator().manual_seed(0))
        scores = q._online(q.weights, chunks.observations[:, :-1], chunks.memory)
        explained = scores.argmax(dim=-1, keepdim=True) == chunks.actions
        return explained[:, chunks.real.bool()].double().mean()

    assert share_of_actions_explained("stored") == 1
    assert share_of_actions_explained("empty") < 0.99


def test_a_memory_that_grows_cannot_be_stored(learner):
    with pytest.raises(SettingError, match=r"set algo\.memory=empty"):
        learner("algo=vdn policy._target_=tests.samples.Hoarding")


@pytest.mark.slow
def test_qmix_mixes_on_what_no_agent_sees(learner):
    q = learner("algo=qmix env=rware env.max_steps=20 algo.warm_up=0 algo.chunk=4")
    q.step()
    (chunks,) = q.replay.sample(1, 50, 4, torch.Generator().manual_seed(0))
    assert chunks.states.shape == (5, 50, q.arena.environment.global_inputs)
    elsewhere = chunks._replace(states=chunks.states.roll(1, dims=1))
    assert q.loss(chunks) == q.loss(chunks) != q.loss(elsewhere)


def test_adam_is_torchs():
    ours, theirs = (torch.linspace(-3, 3, 7).requires_grad_() for _ in range(2))
    flat, reference = Adam(ours, 0.1, max_norm=5), torch.optim.Adam([theirs], 0.1)
    for _ in range(30):
        flat.descend((ours - 1).pow(4).sum())
        reference.zero_grad()
        (theirs - 1).pow(4).sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 5)
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_chunks_stay_in_their_episode_as_the_ring_wraps(bootstrap):
    replay, lengths = Replay((AgentSpace(2, 2),), 37, CPU), torch.tensor([2, 5, 1])
    endings = torch.tensor([TERMINATED, TRUNCATED, TERMINATED])
    for round in range(9):
        episode, step = torch.meshgrid(
            3.0 * round + torch.arange(3), torch.arange(6.0), indexing="ij"
        )
        tape = Trajectories(
            torch.stack([episode, step], -1)[:, :, None],
            torch.zeros(3, 5, 1),
            step[:, 1:, None],
            torch.ones(3, 6, 1),
        )
        replay.add(Outcomes(None, None, lengths, lengths, endings, None), tape, bootstrap)
    (chunks,) = replay.sample(1, 500, 4, torch.Generator().manual_seed(0))
    (episode, step), real = chunks.observations[0].unbind(-1), chunks.real.bool()
    assert (episode == episode[0]).all() and (step[1:] == step[:-1] + 1)[real].all()
    assert torch.equal(chunks.rewards[real], step[1:][real])
    kind = episode[1:].long() % 3
    assert torch.equal(real, step[:-1] < lengths[kind])
    last = (step[1:] == lengths[kind]) & ((kind != 1) | (not bootstrap))
    assert torch.equal(chunks.goes_on[real] == 0, last[real]) and last.any()


def test_vdn_solves_switch2_and_saves_its_best_team(train):
    result = train("algo=vdn budget.episodes=100000 budget.target=8.1")
    rows = RunFolder(result["run_dir"]).read_progress()
    assert result["return"] >= 8.1 and result["return"] == rows[-1]["return"]
    assert all(row["return"] >= row["greedy_return"] for row in rows)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_files(
    tmp_path, monkeypatch
):
    loss = QLearner.loss
    monkeypatch.setattr(
        QLearner, "loss", lambda q, chunks: loss(q, chunks) * (math.nan if q._rounds > 5 else 1)
    )
    with pytest.raises(TrainingError, match="the loss is nan"):
        evomarl.train(
            "budget.episodes=5000",
            "checkpoint_seconds=1e-9",
            algo="vdn",
            device="cpu",
            run_dir=tmp_path,
        )
    folder = RunFolder(tmp_path)
    assert folder.read_json("result.json")["status"] == "failed"
    assert evomarl.load_policy(tmp_path).pack().isfinite().all()
    assert (
        folder.read_tensors("checkpoint.pt")["algorithm"]["optimiser"]["weights"].isfinite().all()
    )


def test_continuous_actions_are_refused(train):
    with pytest.raises(SettingError, match="discrete actions"):
        train("algo=vdn env=swimmer")
