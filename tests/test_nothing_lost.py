"""No command replaces a better team, a result or a stranger's file."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import evomarl
from evomarl.errors import EvomarlError
from evomarl.runs import resuming, sweeps
from evomarl.runs.folder import RunFolder
from evomarl.runs.watching import Watchers
from tests.helpers import contents, custom, paid, wait_until

LONG = "budget.episodes=1500000 device=cpu"


def result_of(folder):
    return RunFolder(folder).read_json("result.json")


def test_a_run_without_its_checkpoint_goes_on_from_its_team(train, command):
    first = train("env=checkers budget.episodes=300000")
    folder = RunFolder(first["run_dir"])
    rows = folder.read_progress()
    (folder.path / "checkpoint.pt").unlink()
    assert command("resume", folder.path, "budget.episodes=301000")[0] == 0
    assert result_of(folder.path)["return"] >= first["return"] > 60
    later = folder.read_progress()
    assert later[: len(rows)] == rows and 0 < len(later) - len(rows) < 4


def test_a_lone_team_outlasts_a_resume_that_is_killed_early(train):
    first = train("env=checkers budget.episodes=300000")
    folder = RunFolder(first["run_dir"])
    (folder.path / "checkpoint.pt").unlink()
    folder.write_json("result.json", result_of(folder.path) | {"status": "interrupted"})
    before = contents(folder.path)
    longer = sweeps.changed(folder.read_config(), {"budget": {"episodes": 320_000}})
    with pytest.raises(SystemExit):
        resuming.resume(longer, folder, False, Watchers(lambda row: sys.exit()))
    # Without its result, the next resume would take it for a young run, and start again.
    assert contents(folder.path) == before


@pytest.mark.parametrize("algo", ["cmaes", "snes", "pgpe", "de", "vdn"])
def test_a_warm_start_never_ends_below_its_team(train, algo):
    first = train("algo=imitation env=switch2 policy=q_mlp")
    result = train(f"algo={algo} budget.episodes=300", init=first["run_dir"])
    rows = RunFolder(result["run_dir"]).read_progress()
    assert result["return"] == rows[0]["return"] == first["return"] == 8.3
    # Random teams average about -9.
    assert algo in ("de", "vdn") or rows[0]["mean_return"] > -5


def test_a_warm_start_on_a_random_game_never_ends_below_its_team(train):
    first = train("algo=cmaes env=lumberjacks budget.episodes=40000")
    for seed in range(3):
        settings = f"env=lumberjacks seed={seed} algo=cmaes algo.sigma=5"
        untrained, trained = (
            train(f"{settings} budget.episodes={count}", init=first["run_dir"])
            for count in (1, 1000)
        )
        assert trained["return"] >= untrained["return"] > -100


@pytest.mark.parametrize("name", ["export", "replay"])
def test_an_output_replaces_only_an_earlier_one_of_its_kind(train, command, tmp_path, name):
    folder = Path(train("budget.episodes=200")["run_dir"])
    before = contents(folder)
    for precious in ("policy.pt", "result.json"):
        status, output = command(name, folder, f"out={folder / precious}")
        assert status == 1 and f"is not an evomarl {name}" in output
    assert contents(folder) == before
    for _ in range(2):
        assert command(name, folder, f"out={tmp_path / 'copy'}")[0] == 0


@pytest.mark.parametrize("name", ["index.html", "summary.csv"])
def test_a_report_leaves_a_strangers_files_alone(train, command, tmp_path, name):
    folder = train("budget.episodes=200")["run_dir"]
    (tmp_path / name).write_text("mine")
    assert command("report", folder, f"out={tmp_path}")[0] == 1
    assert contents(tmp_path) == {name: b"mine"}
    assert command("report", folder)[0] == command("report", folder)[0] == 0


@pytest.mark.parametrize("name", ["progress.csv", "result.json"])
def test_a_run_leaves_a_strangers_files_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(EvomarlError, match=f"already holds a {name}"):
        evomarl.train("budget.episodes=200", run_dir=tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("room", range(4))
def test_extending_a_run_on_a_full_disk_keeps_it_as_it_was(train, command, monkeypatch, room):
    folder, files = train("budget.episodes=200")["run_dir"], iter(range(room))
    before = contents(folder)

    def fill_up(descriptor):
        if next(files, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    status, output = command("resume", folder, "budget.episodes=1000")
    assert status == 1 and "No space left" in output and contents(folder) == before


def test_a_killed_sweep_with_its_own_folders_and_presets_resumes_whole(cli, command, tmp_path):
    preset = tmp_path / "presets/algo/mine.yaml"
    preset.parent.mkdir(parents=True)
    preset.write_text("# @package _global_\ndefaults: [de, _self_]\nalgo: {name: mine, F: 0.6}\n")
    words = f"-m --config-dir presets algo=mine seed=0,1,2,3 {LONG} hydra.sweep.dir=sweep"
    process = cli(*words.split(), "hydra.sweep.subdir=s${seed}", wait=False)
    wait_until((tmp_path / "sweep/s1/config.yaml").exists, process)
    process.kill()
    process.communicate()
    preset.unlink()
    assert "4 of 4 jobs finished" in command("resume", tmp_path / "sweep")[1]
    config = RunFolder(tmp_path / "sweep/s3").read_config()
    assert (config["algo"]["F"], config["seed"]) == (0.6, 3)


def test_a_sweep_whose_jobs_would_share_a_folder_is_refused(cli, tmp_path):
    done = cli("-m", "algo.F=0.5,0.6", "budget.episodes=200", "hydra.sweep.subdir=s${seed}")
    assert done.returncode == 1 and "job 1 would get s0" in done.stderr
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_parallel_jobs_save_and_stop_with_their_sweep(cli, command, tmp_path, number):
    words = "-m hydra/launcher=joblib hydra.launcher.n_jobs=2 seed=0,1,2 budget.seconds=20"
    process = cli(*words.split(), "device=cpu", "hydra.sweep.dir=sweep", wait=False)
    jobs = [RunFolder(tmp_path / f"sweep/{n}") for n in range(3)]
    wait_until(lambda: all(job.has("config.yaml") for job in jobs[:2]), process)
    workers = psutil.Process(process.pid).children()
    try:
        process.send_signal(number)
        process.wait(60)
        for job in jobs[:2]:
            wait_until(lambda job=job: job.has("result.json"))
            assert result_of(job.path)["status"] == "interrupted" and job.has("checkpoint.pt")
        assert not jobs[2].has("config.yaml")
    finally:
        for worker in psutil.wait_procs(workers, timeout=1)[1]:
            worker.kill()
        process.communicate()
    more = max(result_of(job.path)["episodes"] for job in jobs[:2]) + 1000
    assert "3 of 3" in command("resume", tmp_path / "sweep", f"budget.episodes={more}")[1]


@pytest.mark.slow
def test_a_pre_empted_job_saves_and_goes_on_when_requeued(cli, tmp_path):
    process = cli(
        "-m", "hydra/launcher=submitit_local", *LONG.split(), "hydra.sweep.dir=s", wait=False
    )
    wait_until((tmp_path / "s/0/config.yaml").exists, process)
    children = psutil.Process(process.pid).children(recursive=True)
    (job,) = (child for child in children if "submitit.core._submit" in child.cmdline())
    job.send_signal(signal.SIGUSR2)
    assert "1 of 1 jobs finished" in process.communicate(timeout=120)[0]
    (log,) = tmp_path.glob("s/.submitit/*/*log.out")
    assert "requeued" in log.read_text().lower()
    assert result_of(tmp_path / "s/0")["episodes"] == 1_500_000


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
def test_a_second_signal_stops_a_run_that_hangs(cli, tmp_path, compiled):
    game = custom("endless_step") if compiled else paid(quirk="hangs")
    process = cli(*game.split(), "threads=1", "hydra.run.dir=run", wait=False)
    try:
        wait_until((tmp_path / "run/config.yaml").exists, process)
        if not compiled:
            (tmp_path / "hang").touch()
            wait_until((tmp_path / "hanging").exists, process)
        process.terminate()
        # A run that is not hanging would end now. One that compiles first needs the time.
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(8 if compiled else 1)
        process.terminate()
        assert process.wait(30) != 0
    finally:
        process.kill()
        process.communicate()
