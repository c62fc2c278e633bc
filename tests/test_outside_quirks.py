"""Outside environments as people write them."""

import pytest
from mpe2 import simple_speaker_listener_v4

import evomarl
from evomarl.errors import EvomarlError
from tests import mistakes
from tests.helpers import paid

SMALL = "algo.popsize=10 budget.episodes=200"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"{paid(quirk='undefined')} {SMALL}", "input 1 of agent 0 is nan after 2 steps"),
        (f"{paid(quirk='undefined')} algo=vdn algo.warm_up=1", "input 1 of agent 0 is nan"),
        (f"{paid(quirk='seeded')} env.deterministic=true {SMALL}", "env.deterministic=false"),
        (f"{paid(length=1500)} algo.popsize=4 budget.episodes=4", "1,000 steps; set env.max_steps"),
        (
            f"env=pettingzoo env.id=mpe2.simple_spread_v4 env.max_steps=50 {SMALL}",
            r"ends after 25 steps.*\+env.kwargs.max_cycles=50",
        ),
        (f"env=ma_gym env.id=Switch2-v0 env.max_steps=60 {SMALL}", r"kwargs.max_steps=60"),
        (f"{paid()} env.idle_action=3 {SMALL}", "idle_action=3: agent 0 has the actions 0 to 2"),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(train, settings, message):
    with pytest.raises(EvomarlError, match=message):
        train(settings)


def test_a_long_episode_is_played_whole_once_its_limit_is_given(train):
    settings = "env.max_steps=2000 env.deterministic=true algo.popsize=10 budget.episodes=10"
    assert train(f"{paid(length=1500)} {settings}")["return"] == 3000


def test_a_float64_action_stays_in_its_box(train):
    result = train(f"{paid(quirk='float64')} {SMALL}")
    assert result["return"] == 0.5
    (action,) = evomarl.load_policy(result["run_dir"]).act([[1, 0]])
    assert mistakes.Paid("float64").action_space.contains(action)


def test_tiny_rewards_are_kept(train):
    assert train(f"{paid(pay=1e-10)} {SMALL}")["return"] == pytest.approx(1e-9, rel=1e-9, abs=0)


def test_a_run_says_when_its_seed_does_not_fix_it(train, command):
    assert train(f"{paid(quirk='seeded')} {SMALL}")["repeatable"]
    result = train(f"{paid(quirk='global')} {SMALL}")
    assert not result["repeatable"]
    status, output = command("resume", result["run_dir"], "budget.episodes=300", "trust=true")
    assert status == 0 and "the seed does not fix this result" in output


def test_an_episode_ends_when_its_agents_are_flagged(train):
    assert train(f"env=pettingzoo env.id=tests.mistakes acting=greedy {SMALL}")["return"] == 12


def test_the_idle_action_is_the_environments_own_number(train):
    result = train(f"{paid(quirk='from_minus_one')} env.idle_action=0 {SMALL}")
    assert result["baselines"]["idle"] == 0 and result["return"] == 5


def test_a_zero_sum_game_is_called_one(train, command):
    result = train(f"env=pettingzoo env.id=tests.mistakes +env.kwargs.rivals=true {SMALL}")
    output = command("resume", result["run_dir"], "budget.episodes=300", "trust=true")[1]
    assert "the team's reward is always zero" in output


def test_a_team_takes_and_gives_pettingzoos_dicts(train):
    settings = "env.id=mpe2.simple_speaker_listener_v4 acting=greedy evaluation.final_episodes=2"
    folder = train(f"env=pettingzoo {settings} algo.popsize=4 budget.episodes=8")["run_dir"]
    team, env = evomarl.load_policy(folder), simple_speaker_listener_v4.parallel_env()
    seen, _ = env.reset(seed=0)
    actions = team.act(dict(reversed(seen.items())))
    assert list(actions) == env.agents and list(actions.values()) == team.act(list(seen.values()))
    assert team.act({"listener_0": seen["listener_0"]}) == {"listener_0": actions["listener_0"]}
    with pytest.raises(EvomarlError, match="got 'listener'"):
        team.act({"listener": seen["listener_0"]})


def test_pca_by_default_keeps_all_of_a_few_inputs(train):
    folder = train("env=mountain_car encoder=pca budget.episodes=1000")["run_dir"]
    assert evomarl.load_policy(folder).encoders[0].outputs == 2
