"""`tune` finds better settings, resumes, and writes a preset that means the same."""

import json

import pytest
import yaml

import evomarl
from evomarl.analysis import report
from evomarl.runs import configs
from evomarl.studies import entries, planning, search_space
from evomarl.studies.tuning import Search
from tests.helpers import ALGORITHMS, OLDER

GAME = ("env=compressed_checkers", "budget.episodes=20000", "jobs=1")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "_figures", lambda *_: {})


def trials_in(folder):
    return evomarl.load_results(folder / "tuning").query("seed >= 2_000_000")


@pytest.mark.slow
def test_tuning_mends_a_bad_preset_and_writes_a_better_one(tmp_path):
    (tmp_path / "mine/algo").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [de, _self_]\nalgo: {name: vast, popsize: 10000}\n"
    (tmp_path / "mine/algo/vast.yaml").write_text(text)
    space = ["algo.popsize=tag(log,int(interval(30,10000)))", "algo.CR=0.05,0.2"]
    options = {"config_dir": tmp_path / "mine", "out": tmp_path / "mine", "trials": 12}
    tuned = evomarl.tune(*GAME, *space, "algo=vast", "algo.F=0.6", "policy=mlp", **options)
    assert "vast_tuned (" in tuned.verdict.partition("is ahead of vast")[0]
    trials = trials_in(tuned.folder)
    assert trials["seed"].nunique() == 12 and set(tuned.results["seed"]) == set(range(5))
    assert trials["algo.popsize"].between(30, 10000).all() and set(trials["algo.F"]) == {0.6}

    words = ["algo=vast_tuned", *GAME[:2]]
    again = evomarl.train(*words, config_dir=tuned.folder, run_dir=tmp_path / "again")
    (first,) = tuned.results.query("algo == 'vast_tuned' and seed == 0").to_dict("records")
    assert (again["return"], again["env_steps"]) == (first["return"], first["env_steps"])


def test_a_search_goes_on_and_repeats_the_trial_that_was_cut_off(tmp_path, monkeypatch):
    play, played = planning.play, []

    def stopping(entry, job, watchers=None):
        played.append(job.folder.path)
        if len(played) == 3:
            raise KeyboardInterrupt
        return play(entry, job, watchers)

    monkeypatch.setattr(planning, "play", stopping)
    words = ["env=switch2", "algo=de", "budget.episodes=2000", "jobs=1", "seeds=1", "trials=4"]
    with pytest.raises(KeyboardInterrupt):
        evomarl.tune(*words, out=tmp_path)
    evomarl.tune(*words, out=tmp_path)
    assert played[3] == played[2] and len(trials_in(tmp_path)) == 4
    count = len(played)
    evomarl.tune(*words, out=tmp_path)
    assert len(played) == count


def test_an_evotorch_searcher_is_tuned_over_a_stated_space(tmp_path):
    words = ["algo._target_=evotorch.algorithms.SNES"]
    tuned = evomarl.tune(*GAME, *words, "+algo.popsize=50,100", trials=2, seeds=1, out=tmp_path)
    assert not list(tmp_path.rglob("*+")) and tuned.preset.name == "SNES_tuned.yaml"
    assert evomarl.load_results(tmp_path / "tuning")["status"].eq("finished").sum() == 8


@pytest.mark.slow
def test_hopeless_trials_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr("evomarl.runs.watching.PULSE_SECONDS", 0)
    evomarl.tune(*GAME, "algo=de", "algo.popsize=30,100,1000", trials=24, seeds=1, out=tmp_path)
    pruned = trials_in(tmp_path).query("status == 'stopped'")
    assert len(pruned) > 1 and pruned["episodes"].between(10_000, 19_999).all()


@pytest.mark.slow
def test_each_algorithm_gets_the_same_tuning_before_it_is_compared(cli, tmp_path):
    words = ["env=switch2", "algo=de,random", "budget.episodes=2000", "tune=3", "seeds=2"]
    done = cli("compare", *words, "out=out")
    assert done.returncode == 0 and done.stdout.count("in 3 trials") == 2, done.stderr
    assert trials_in(tmp_path / "out")["algo"].value_counts().to_dict() == {"de": 3, "random": 3}
    assert set(evomarl.load_results(tmp_path / "out")["algo"]) == {"de_tuned", "random_tuned"}


@pytest.mark.slow(but_first=3)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_has_a_space_of_valid_settings(algo, tmp_path):
    (entry,) = entries.entries_of([entries.Line([f"algo={algo}", "env=switch2"])])
    space = search_space.usual(entry)
    Search(entry, space, 1, tmp_path).require_valid()
    assert {dimension.key for dimension in space} <= configs.flatten(entry.config).keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=switch2", "one game and one algorithm"),
        ("env=switch2,checkers algo=de", "compare tune="),
        ("env=switch2 algo=de budget.seconds=1,2", "compare tune="),
        ("env=switch2 algo=de algo.F=interval(1,0)", "should go upward"),
        ("env=switch2 algo=de algo.F=interval(0.1,9)", "algo.F=9"),
        ("env=switch2 algo._target_=evotorch.algorithms.SNES", "state a space"),
    ],
)
def test_a_bad_search_is_refused_before_any_file(command, tmp_path, words, message):
    status, output = command("tune", *words.split(), f"out={tmp_path / 'out'}")
    assert status == 1 and message in output and not (tmp_path / "out").exists()


def test_hydras_own_optuna_sweeper_gets_each_return(cli, tmp_path):
    sweeper = [f"hydra.sweeper.{s}" for s in ("direction=maximize", "n_trials=5", "n_jobs=1")]
    words = ["hydra/sweeper=optuna", *sweeper, "algo.CR=interval(0,1)", "hydra.sweep.dir=sweep"]
    done = cli("-m", *words, *GAME[:2], PYTHONPATH=OLDER)
    assert done.returncode == 0, done.stderr
    best = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())
    returns = [json.loads(path.read_text())["return"] for path in tmp_path.rglob("result.json")]
    assert len(returns) == 5 and best["best_value"] == max(returns)


def test_bounds_matter_only_past_a_squashing_layer(tmp_path):
    def steps(policy):
        words = [*GAME, "algo=modde", "algo.popsize=50", "algo.bounds=1,8", f"policy={policy}"]
        return evomarl.compare(*words, seeds=1, out=tmp_path).results["env_steps"].nunique()

    assert steps("linear") == 1 and steps("mlp") == 2
