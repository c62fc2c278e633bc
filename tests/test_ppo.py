"""MAPPO and IPPO: their advantages and loss by hand and by torch, and what they learn."""

import math

import pytest
import torch
from torch.distributions import Categorical, Normal

import evomarl
from evomarl.envs.game import TERMINATED, TRUNCATED
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels import Kernel
from evomarl.learning import surrogate
from evomarl.learning.backprop import Rows
from evomarl.learning.ppo import PPO
from evomarl.learning.surrogate import Choices
from evomarl.policies import Acting
from evomarl.rollout import Outcomes, Trajectories
from evomarl.runs.folder import RunFolder
from evomarl.spaces import AgentSpace

SMALL = "algo.steps_per_round=512 algo.minibatches=2 evaluation.curve_episodes=20"


def sample(name):
    return f"env=custom env._target_=tests.samples.{name}"


def test_advantages_against_hand_computed_values(learner):
    critic = learner(f"algo=ippo {sample('workshop')} algo.critic_hidden=[]").critic
    tape = Trajectories(
        observations=torch.rand(2, 5, 3, 2),
        actions=torch.zeros(2, 4, 5),
        rewards=torch.zeros(2, 4, 3),
        alive=torch.ones(2, 5, 3, dtype=torch.bool),
    )
    tape.alive[:, 1:, 2] = False
    lengths, endings = torch.tensor([2, 3]), torch.tensor([TERMINATED, TRUNCATED])
    rewards = torch.tensor([[1.0, 2, 99, 99], [1, 2, 4, 99]])
    critic.mean = 8.0  # A fresh critic's head is zero, so every value is this.
    outcomes = Outcomes(None, None, lengths, lengths, endings, None)
    values, goals = critic.judge(outcomes, tape, rewards, 0.5, 0.5)
    ended, cut = (goals - values).view(2, 5, 3)
    # Each step's surprise is r + 0.5 x 8 - 8, and the later ones count for 0.25 a step.
    assert ended[:2, 0].tolist() == [-3 + 0.25 * (2 - 8), 2 - 8]
    assert cut[:3, 0].tolist() == [-3 + 0.25 * -2, -2 + 0.25 * 0, 0]
    # The agent that leaves is credited with all that follows.
    assert ended[0, 2] == 1 + 0.5 * 2 - 8
    assert cut[0, 2] == 1 + 0.5 * 2 + 0.25 * 4 + 0.125 * 8 - 8


def judge(agents, scores, actions, advantages, old, alive=None, masks=None, bonus=0.0, sigma=1.0):
    """The kernel's slopes and sums, with a clip of 0.2 and a weight of 1."""
    count = len(scores)
    choices = Choices(
        actions=actions,
        alive=torch.ones(count, len(agents), dtype=torch.bool) if alive is None else alive,
        masks=torch.ones(0, 0, 0, dtype=torch.bool) if masks is None else masks,
        advantages=advantages,
        log_odds=old,
        agents=surrogate.describe_actions(agents),
        log_sigma=torch.tensor([math.log(sigma)]),
        constants=torch.tensor([0.2, bonus, 1]),
        sums=torch.empty(count, surrogate.SUMS),
    )
    slopes, picks = torch.zeros_like(scores), torch.arange(count)
    Kernel(surrogate.surrogate_loss)(count, scores.detach().clone(), slopes, picks, *choices)
    return slopes, choices.sums


def test_the_loss_against_hand_computed_values():
    """The odds are 3/4 and 1/4 now, and were even."""
    scores = torch.tensor([math.log(3), 0]).repeat(4, 1, 1)
    actions, advantages = torch.tensor([[0.0, 0, 1, 1], [2, -2, 2, -2]])[..., None]
    old = torch.full((4, 1), math.log(0.5))
    slopes, sums = judge((AgentSpace(1, 2),), scores, actions, advantages, old)
    assert sums[:, surrogate.GAIN].tolist() == pytest.approx([1.2 * 2, 1.5 * -2, 0.5 * 2, 0.8 * -2])
    assert sums[:, surrogate.CLIPPED].tolist() == [1, 0, 0, 1]
    assert sums[0, surrogate.ENTROPY] == pytest.approx(math.log(4) - 0.75 * math.log(3))
    assert slopes.flatten().tolist() == pytest.approx([0, 0, 0.75, -0.75, 0.75, -0.75, 0, 0])


def test_the_gradient_is_autograds_for_masks_several_choices_reals_and_absent_agents():
    torch.manual_seed(0)
    agents = AgentSpace(1, 3), AgentSpace(1, 7, (0, 0), (1, 1), choices=(2, 3))
    scores, sigma = torch.randn(300, 2, 7, requires_grad=True), torch.tensor(0.7)
    log_sigma = sigma.log().requires_grad_()
    masks, alive = torch.rand(300, 2, 7) < 0.7, torch.rand(300, 2) < 0.8
    masks[..., [0, 2]] = True
    legal = scores.masked_fill(~masks, -math.inf)
    heads = [Categorical(logits=x) for x in (legal[:, 0, :3], legal[:, 1, :2], legal[:, 1, 2:5])]
    reals = Normal(scores[:, 1, 5:], log_sigma.exp())
    drawn, values = [head.sample() for head in heads], reals.sample()
    first, second, third = (head.log_prob(x) for head, x in zip(heads, drawn, strict=True))
    constant = math.log(2 * math.pi)  # The kernel leaves it out, since it cancels in a ratio.
    now = torch.stack([first, second + third + reals.log_prob(values).sum(dim=1) + constant], 1)
    entropy = torch.stack([heads[0].entropy(), heads[1].entropy() + heads[2].entropy()], 1)
    old, advantages = now.detach() + 0.3 * torch.randn(300, 2), torch.randn(300, 2)
    ratio = (now - old).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    loss = -((gain + 0.1 * entropy) * alive).sum()
    actions = torch.column_stack([*drawn, values])
    slopes, sums = judge(agents, scores, actions, advantages, old, alive, masks, 0.1, 0.7)
    expected = torch.autograd.grad(loss, [scores, log_sigma])
    ours = slopes, sums[:, surrogate.SIGMA_SLOPE].sum()
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(sums[:, surrogate.GAIN], (gain * alive).sum(dim=1).detach())


def test_rescaling_the_critic_keeps_its_values(learner):
    ppo = learner(f"algo=mappo env=lumberjacks {SMALL}")
    ppo.step()
    outcomes, tape = ppo.arena.record(ppo.weights, 4, Acting(softmax=True))
    before, _ = ppo.critic.judge(outcomes, tape, tape.rewards.sum(-1), 0.9, 0.9)
    spread = ppo.critic.spread
    ppo.critic.rescale(1000 * torch.randn(99))
    after, _ = ppo.critic.judge(outcomes, tape, tape.rewards.sum(-1), 0.9, 0.9)
    played = tape.played(outcomes.lengths, extra=1).flatten()
    assert ppo.critic.spread > 10 * spread and before[played].std() > 0.1
    torch.testing.assert_close(after[played], before[played], atol=1e-2, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["ppo_mlp", "gru"])
def test_the_scores_that_it_trains_are_those_that_it_acted_on(learner, policy):
    ppo = learner(f"algo=mappo env=predator_prey5x5 policy={policy}")
    weights = torch.randn(len(ppo.weights), generator=torch.Generator().manual_seed(0))
    outcomes, tape = ppo.arena.record(weights, 3, Acting())
    played = tape.played(outcomes.lengths)
    picks = torch.nn.functional.pad(played, (0, 1)).flatten().nonzero()[:, 0]
    rows = Rows(tape.observations.flatten(0, 1), tape.alive.flatten(0, 1), picks)
    chosen = ppo._actors.forward(weights, rows).argmax(dim=-1)
    assert (chosen == tape.actions[played]).double().mean() > 0.99 and len(chosen.unique()) > 1


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "ippo"])
def test_it_learns_masked_choices_and_a_real_for_unlike_agents(train, algo):
    result = train(f"algo={algo} {sample('workshop')} {SMALL} budget.episodes=8000")
    assert result["return"] > 19.8  # The best is 20.


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["policy=gru", "policy._target_=tests.samples.Remembering"])
def test_it_learns_to_remember(train, policy):
    result = train(f"algo=mappo {sample('recall')} {policy} {SMALL} budget.episodes=20000")
    assert result["return"] > 0.95


def test_it_learns_to_talk(train):
    """A listener that goes to the landmarks' middle gets -31. Half the seeds settle at -23."""
    settings = "algo=mappo env=simple_speaker_listener budget.env_steps=1500000"
    returns = [train(settings, seed=seed)["return"] for seed in range(4)]
    assert min(returns) > -25 and max(returns) > -17


@pytest.mark.slow
def test_it_learns_a_gymnasium_environment(train):
    result = train(f"algo=ippo env=gymnasium env.id=CartPole-v1 {SMALL} budget.env_steps=60000")
    assert result["return"] > 200


@pytest.mark.slow
def test_only_mappos_critic_sees_the_global_state(learner):
    for algo, shape in (("mappo", (1, 82)), ("ippo", (2, 71))):
        ppo = learner(f"algo={algo} env=rware env.max_steps=9")
        _, tape = ppo.arena.record(ppo.weights, 1, Acting())
        assert ppo.critic.views(tape).seen.shape[1:] == shape


@pytest.mark.slow
def test_the_scale_of_rewards_does_not_matter(train):
    results = (
        train(f"algo=mappo env=lumberjacks {SMALL} budget.episodes=60 {rewards}")
        for rewards in ("", "env.step_cost=-1024 env.tree_cutdown_reward=10240")
    )
    plain, large = (RunFolder(r["run_dir"]).read_progress()[-1] for r in results)
    assert large["sampled_return"] == pytest.approx(1024 * plain["sampled_return"])
    assert large["entropy"] == pytest.approx(plain["entropy"], rel=1e-3)


def test_weights_that_blow_up_stop_the_run_and_keep_a_team(tmp_path, monkeypatch):
    learn = PPO.learn
    monkeypatch.setattr(
        PPO, "learn", lambda ppo, *play: learn(ppo, *play[:2], 1e32 if ppo._rounds > 2 else 1)
    )
    words = f"algo=mappo env=lumberjacks {SMALL} budget.episodes=900"
    with pytest.raises(TrainingError, match=r"no longer finite.*lower algo\.learning_rate"):
        evomarl.train(*words.split(), device="cpu", run_dir=tmp_path)
    assert evomarl.load_policy(tmp_path).pack().isfinite().all()


def test_a_round_that_cannot_fit_is_refused(train):
    with pytest.raises(SettingError, match=r"a round of .* episodes of 25 steps needs"):
        train("algo=mappo env=simple_spread algo.steps_per_round=100000000000")
