"""A report never pools unlike runs, or counts one twice."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.helpers import custom


@pytest.fixture
def report(command, tmp_path):
    """The rows of a report over all the test's runs, by group."""

    def run():
        assert command("report", tmp_path)[0] == 0
        with (tmp_path / "report/summary.csv").open(encoding="utf-8-sig") as file:
            return [(row["group"], int(row["runs"])) for row in csv.DictReader(file)]

    return run


def test_a_presets_budget_tells_runs_apart_as_the_users_does(train, report):
    train("default_budget.episodes=400")
    train("default_budget.episodes=30000")
    train("budget.episodes=3e4 budget.seconds=60 seed=1")
    assert sorted(report()) == [("budget.episodes=30000", 2), ("budget.episodes=400", 1)]


def test_copies_of_a_run_count_once(train, report, tmp_path):
    folder = train("budget.episodes=400")["run_dir"]
    shutil.copytree(folder, tmp_path / "copy")
    train("budget.episodes=400 threads=1")
    assert report() == [("algo=de", 1)]
    assert "2 more repeat another" in (tmp_path / "report/index.html").read_text()


def test_a_null_setting_is_named(train, report):
    train("budget.episodes=400")
    train("budget.episodes=400 algo.patience=null")
    assert sorted(report()) == [("algo.patience=1000", 1), ("algo.patience=null", 1)]


def test_the_engine_tells_runs_apart_only_against_the_clock(train, report):
    train("budget.seconds=0.05")
    train("budget.seconds=0.05 seed=1 engine=batched")
    assert sorted(report()) == [("engine=batched", 1), ("engine=fused", 1)]


def test_runs_of_an_edited_game_are_not_pooled(train, report, monkeypatch):
    for pay in (1, 10):
        monkeypatch.setenv("PAY", str(pay))
        train(f"{custom('edited_quiz')} budget.episodes=400 seed={pay}")
    assert report() == [("algo=de", 1)] * 2


def test_an_extended_schedule_is_not_pooled_with_a_whole_one(train, command, report):
    train("algo=modde budget.episodes=4000")
    command(
        "resume", train("algo=modde budget.episodes=2000 seed=1")["run_dir"], "budget.episodes=4000"
    )
    assert len(report()) == 2


@pytest.mark.parametrize(
    "resave", [lambda text: text.replace(",", ";"), lambda text: f"My run\n{text}"]
)
def test_a_curve_that_cannot_be_read_is_an_error(train, command, resave):
    path = Path(train("budget.episodes=400")["run_dir"], "progress.csv")
    path.write_text(resave(path.read_text()))
    status, output = command("report", path.parent)
    assert status == 1 and "progress.csv" in output and "with commas between them" in output
