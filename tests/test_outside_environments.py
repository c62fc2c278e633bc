import importlib
import random
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

import evomarl
from evomarl.bridges.makers import make_ma_gym
from evomarl.errors import SettingError, TrainingError
from evomarl.kernels.random import derive_seed
from evomarl.policies import GREEDY
from evomarl.runs.folder import RunFolder
from evomarl.runs.scoring import final_seed
from tests import samples
from tests.helpers import GAMES, engine_for, play, saturated

QUICK = "evaluation.final_episodes=5 evaluation.curve_episodes=2"
TAXI = max(id for id in gymnasium.registry if id.startswith("Taxi"))
SMALL = {
    "de": "algo.popsize=8",
    "random": "algo.popsize=8",
    "qd": "algo.popsize=8 algo.episodes=2",
    "cmaes": "",
    "pgpe": "algo.popsize=8",
    "vdn": "algo.warm_up=10",
    "qmix": "algo.warm_up=10 policy=q_gru algo.episodes_per_round=32",
}


def in_a_plain_loop(folder):
    """A saved team's mean in its five final episodes, with none of our bridges."""
    settings, team, total = RunFolder(folder).read_config()["env"], evomarl.load_policy(folder), 0
    library, id, options = settings["library"], settings["id"], settings["kwargs"]
    for episode in range(5):
        seed = derive_seed(final_seed(0), episode) % 2**32
        if library == "gymnasium":
            env = gymnasium.make(id, **options)
            seen = [env.reset(seed=seed)[0]]
        elif library == "pettingzoo":
            env = importlib.import_module(id).parallel_env(**options)
            seen = env.reset(seed=seed)[0]
        else:
            env = make_ma_gym(id)
            env.seed(seed), random.seed(seed)
            seen = env.reset()
        for _ in range(settings["max_steps"] or options["max_cycles"]):
            actions = team.act(seen)
            if library == "gymnasium":
                seen[0], rewards, over, *_ = env.step(*actions)
            elif library == "pettingzoo":
                seen, rewards, *_ = env.step(actions)
                rewards, over = list(rewards.values()), not env.agents
            else:
                seen, rewards, over, _ = env.step(actions)
            total += np.sum(rewards)
            if np.all(over):
                break
    return total / 5


def test_a_team_evolved_on_cartpole_balances_it_in_a_plain_loop(train):
    result = train(
        "algo=cmaes env=gymnasium env.id=CartPole-v1 env.max_steps=100 encoder=normalise "
        f"env.vectorise=false budget.episodes=600 {QUICK}"
    )
    team, env = evomarl.load_policy(result["run_dir"]), gymnasium.make("CartPole-v1")
    assert result["engine"] == "hosted" and result["return"] == 100
    assert team.encoders[0](torch.ones(4)).abs().max() > 3  # The normalisation came with it.
    observation, _ = env.reset(seed=1)
    for _ in range(100):
        observation, _, fell, *_ = env.step(*team.act([observation]))
        assert not fell


@pytest.mark.parametrize("algo", SMALL)
def test_unlike_agents_masks_and_early_exits(train, algo):
    """The environment itself asserts that every action is legal, and from a live agent."""
    result = train(
        f"algo={algo} {SMALL[algo]} env=pettingzoo env.id=tests.samples budget.episodes=600 {QUICK}"
    )
    assert result["return"] == 6 and result["env_steps"] == 4 * result["episodes"]
    team, env = evomarl.load_policy(result["run_dir"]), samples.Relay()
    team.reset(seed=0)
    assert [agent.inputs for agent in team.agents] == [3, 9]
    assert team.act(list(env.reset(seed=0)[0].values())) == [5 + env.open, 1]


def test_discrete_and_continuous_agents_in_one_team(train):
    result = train(
        "algo=cmaes env=pettingzoo env.id=tests.samples +env.kwargs.continuous=true "
        f"budget.episodes=300 {QUICK}"
    )
    assert result["return"] == 6


@pytest.mark.parametrize(
    "overrides",
    [
        "algo=nac env=gymnasium env.id=Pendulum-v1 +env.kwargs.g=5 env.max_steps=20",
        "algo=de algo.popsize=8 env=gymnasium env.id=MountainCarContinuous-v0 env.max_steps=20",
        "algo=vdn algo.warm_up=10 env=gymnasium env.id=Acrobot-v1 env.max_steps=20",
        f"algo=iql algo.warm_up=10 env=gymnasium env.id={TAXI} env.max_steps=20",
        "algo=snes algo.popsize=8 env=pettingzoo env.id=mpe2.simple_spread_v4 "
        "+env.kwargs.max_cycles=20",
        "algo=de algo.popsize=8 env=ma_gym env.id=TrafficJunction4-v0 env.max_steps=10",
    ],
)
def test_real_environments_train_repeatably_within_their_step_cap(train, overrides):
    first, second = (
        train(f"{overrides} acting=greedy budget.episodes=30 {QUICK}") for _ in range(2)
    )
    assert first["return"] == second["return"] == pytest.approx(in_a_plain_loop(first["run_dir"]))
    assert 9 * first["episodes"] < first["env_steps"] <= 20 * first["episodes"]


@pytest.mark.parametrize("id", ["Lumberjacks-v0", "TrafficJunction10-v0"])
def test_a_real_ma_gym_episode_depends_on_its_id_alone(id):
    engine = engine_for(f"env=ma_gym env.id={id} env.max_steps=15")
    weights, ids = saturated(1, engine.team.size), torch.tensor([3, 4, 3])
    states = engine.play(weights, ids * 0, ids, 0, GREEDY).final_states
    assert torch.equal(states[0], states[2]) and not torch.equal(states[0], states[1])
    assert torch.equal(
        engine.play(weights, ids[:1] * 0, ids[1:2], 0, GREEDY).final_states[0], states[1]
    )


def test_the_hosted_real_checkers_scores_a_population_as_ours_does():
    real, weights = engine_for("env=ma_gym env.id=Checkers-v0"), saturated(40, 470)
    assert torch.equal(
        play(real, weights).returns, play(engine_for("env=checkers"), weights).returns
    )


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        (
            "env.id=Odd-v0 +env.kwargs.fault=text",
            SettingError,
            "Odd-v0: the observation space Text",
        ),
        ("env.id=Odd-v0 +env.kwargs.fault=actions", SettingError, "the action space Box"),
        (
            "env.id=Odd-v0 +env.kwargs.fault=step",
            TrainingError,
            "Odd-v0 raised in step.*the engine stalled",
        ),
        ("env.id=CartPoll-v1", SettingError, "CartPoll-v1: could not be made"),
        (
            "env.id=CartPole-v1 noise=bernstein env.return_range=[0,5]",
            TrainingError,
            "outside env.return_range",
        ),
    ],
)
def test_errors_name_the_environment(train, settings, error, message):
    with pytest.raises(error, match=message):
        train(f"env=gymnasium algo.popsize=4 {QUICK} {settings}")


def test_missing_packages_give_their_install_commands(monkeypatch):
    monkeypatch.setitem(sys.modules, "ma_gym", None)
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    monkeypatch.delitem(sys.modules, "evomarl.bridges.parallel", raising=False)
    with pytest.raises(SettingError, match="pip install --no-deps ma-gym"):
        evomarl.make_env("ma_gym", id="Checkers-v0")
    with pytest.raises(SettingError, match=r"pip install .*\[pettingzoo\]"):
        evomarl.parallel_env("switch2")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(infinity|normalized|alternative render modes)")
@pytest.mark.parametrize("game", GAMES)
def test_our_games_pass_their_libraries_checks(game):
    parallel_api_test(evomarl.parallel_env(game), num_cycles=200)
    parallel_seed_test(lambda: evomarl.parallel_env(game))
    if len(evomarl.make_env(game).agents) == 1:
        check_env(evomarl.gymnasium_env(game, render_mode="rgb_array"))


def test_an_exported_game_refuses_an_action_outside_its_space():
    env = evomarl.parallel_env("checkers")
    env.reset()
    with pytest.raises(SettingError, match="not in Discrete"):
        env.step({"agent_0": 99, "agent_1": 0})
