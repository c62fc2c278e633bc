import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import evomarl
from evomarl.analysis.evaluation import evaluate, idle_returns
from evomarl.analysis.saved_run import open_run
from evomarl.runs.folder import RunFolder
from tests.helpers import GAMES, write_config


@pytest.mark.parametrize("game", ["switch2", "checkers", "compressed_checkers"])
def test_the_saved_team_earns_its_return_in_the_real_ma_gym(train, command, game):
    result = train(f"env={game} budget.episodes=150000")
    assert (
        f"return {result['return']:.2f}" in command("evaluate", result["run_dir"], "real=true")[1]
    )


def test_a_team_on_a_random_game_earns_the_same_in_the_real_ma_gym(train):
    result = train("algo=cmaes env=lumberjacks budget.episodes=20000")
    real = evaluate(open_run(RunFolder(result["run_dir"]), False), 60, 0, real=True)
    assert abs(real.mean - result["return"]) < 3.5 * real.stderr < 25


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_every_game_replays_as_a_gif(train, command, game):
    folder = train(f"env={game} algo.popsize=4 budget.episodes=1 evaluation.final_episodes=2")[
        "run_dir"
    ]
    assert command("replay", folder)[0] == 0
    with Image.open(Path(folder) / "replay.gif") as gif:
        assert gif.n_frames > 1 and len(gif.convert("RGB").getcolors(10**6)) > 3


@pytest.mark.parametrize("settings", ["env=checkers policy=lstm", "env=mountain_car"])
def test_an_exported_team_plays_alike_with_torch_alone(train, command, tmp_path, settings):
    folder = train(f"{settings} budget.episodes=400")["run_dir"]
    assert command("export", folder, f"out={tmp_path / 'team.pt2'}")[0] == 0
    team = evomarl.load_policy(folder)
    seen = torch.randn(20, len(team.agents), team.agents[0].inputs)
    torch.save(
        (seen, torch.ones(len(team.agents), team.agents[0].outputs, dtype=torch.bool)),
        tmp_path / "in.pt",
    )
    program = """
import sys, torch
sys.modules["evomarl"] = None
team, (seen, allowed) = torch.export.load("team.pt2").module(), torch.load("in.pt")
memory = team.empty_memory
for observations in seen:
    actions, memory = team(observations, memory, allowed)
    print(*actions.tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    expected = [np.ravel(team.act(list(observations))) for observations in seen]
    np.testing.assert_allclose(np.loadtxt(printed.splitlines(), ndmin=2), expected)


def test_idling_an_agent_exposes_the_lazy_one(train):
    run = open_run(
        RunFolder(
            train("env=checkers algo=imitation algo.only=0 policy=q_gru algo.learning_rate=0.01")[
                "run_dir"
            ]
        ),
        False,
    )
    without_first, without_second = idle_returns(run.environment, run.team, 1, 0)
    assert without_second == 59.64 and without_first < 5


def test_a_report_groups_runs_marks_the_unfinished_and_keeps_text_as_text(train, command, tmp_path):
    results = [
        train(f"algo.F={F} algo.CR={CR} seed={seed} budget.episodes=4000")
        for F in (0.5, 0.7)
        for CR in (0.1, 0.9)
        for seed in range(2)
    ]
    killed, hostile = (
        RunFolder(results[0]["run_dir"]),
        RunFolder(train("budget.episodes=200")["run_dir"]),
    )
    (killed.path / "result.json").unlink()
    config = hostile.read_config()
    write_config(
        hostile,
        {"=HYPERLINK(1)": "$x^$<script>", **config, "env": {**config["env"], "name": "<b>"}},
    )
    evil = RunFolder(train("budget.episodes=200")["run_dir"])
    write_config(evil, {"=HYPERLINK(1)": 2, **config, "env": {**config["env"], "name": "<b>"}})
    assert command("report", tmp_path, "target=-0.6")[0] == 0

    page = (tmp_path / "report/index.html").read_text()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert (
        "(1 unfinished)" in page
        and str(killed.path) in page
        and "http" not in page.replace("base64", "")[:3000]
    )
    assert page.count("data:image/png") == len(list(tmp_path.glob("report/*.png"))) >= 3
    with (tmp_path / "report/summary.csv").open(encoding="utf-8-sig") as file:
        rows = {row["group"]: row for row in csv.DictReader(file)}
    assert len(rows) == 6 and "'=HYPERLINK(1)=2" in rows
    returns, row = [result["return"] for result in results[-2:]], rows["algo.F=0.7, algo.CR=0.9"]
    assert float(row["return"]) == pytest.approx(np.mean(returns))
    assert int(row["successes"]) == sum(value >= -0.6 for value in returns)


def test_solve_prints_the_optimum_and_refuses_what_it_cannot_do(command):
    assert command("solve", "switch2")[1].startswith("optimum 8.3 in 12 steps\nagent 0:")
    assert command("solve", "switch2", "only=1")[1].startswith("optimum -0.6 in 50 steps")
    assert "deterministic" in command("solve", "combat")[1]
    assert "usage" in command("solve")[1] and "only=AGENT" in command("solve", "--help")[1]


def test_the_solvers_shortcuts_change_nothing():
    import dataclasses

    from evomarl.learning.solver import Solver

    for name, steps in (("switch2", 9), ("switch2", 20), ("checkers", 7)):
        game = evomarl.make_env(name, max_steps=steps)
        plain = dataclasses.replace(game, most_to_come=None, idle_cost=None)
        assert Solver(game).solve().value == Solver(plain).solve().value


def test_imitation_says_whether_a_policy_can_represent_the_plan(train):
    fitted = train("algo=imitation env=switch2 policy=q_mlp")
    assert fitted["return"] == 8.3 and "represents" in fitted["stop_reason"]
    blind = train("algo=imitation env=switch2 policy=q_mlp env.full_observable=false")
    assert "needs different actions" in blind["stop_reason"]


def test_a_heat_map_takes_any_two_settings_that_exist(train, command, tmp_path):
    for settings in ("algo.opposite_start=true", "algo.opposite_start=false algo.sampler=sobol"):
        train(f"{settings} budget.episodes=400")
    assert command("report", tmp_path)[0] == 0 and (tmp_path / "report/heat-1.png").exists()
    assert "no run has the setting algo.G" in command("report", tmp_path, "heat=[algo.F,algo.G]")[1]
