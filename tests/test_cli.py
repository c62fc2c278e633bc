import json
import subprocess
import sys

import pytest

import evomarl
from evomarl.errors import SettingError
from evomarl.runs.configs import GROUPS, compose, presets
from evomarl.runs.folder import RunFolder
from evomarl.settings import build
from tests.helpers import OUTSIDE


def test_the_main_job_solves_switch2_and_says_little(cli, tmp_path):
    done = cli("algo=de", "env=switch2")
    assert (done.returncode, done.stderr) == (0, "")
    (result,) = tmp_path.glob("outputs/*/*/result.json")
    assert json.loads(result.read_text())["return"] >= 8.1
    assert len(done.stdout.splitlines()) == 7
    assert "(optimum 8.3)" in done.stdout and str(result.parent) in done.stdout


def test_help_imports_nothing_heavy(cli):
    done = cli("--help", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and "algo: cmaes, de," in done.stdout
    assert not any(f" {name}\n" in done.stderr for name in ("torch", "numba", "evotorch"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=dee", "algo=dee does not exist; did you mean de?"),
        ("algo.popsiz=3", "algo.popsiz is not a setting; did you mean popsize?"),
        ("algo.CR=1.5", "algo.CR=1.5: should be less than or equal to 1"),
        ("env=gymnasium", "env.id must be set"),
        ("hydra.run.dir=/dev/null/run", "Not a directory"),
    ],
)
def test_a_bad_setting_is_one_line_and_leaves_no_folder(cli, tmp_path, words, message):
    done = cli(words)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and message in done.stderr
    assert not list(tmp_path.glob("outputs/*/*"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo.popsize=3", "at least 4 for this DE variant"),
        ("algo.popsize=5 algo.differences=2", "at least 6"),
        ("algo.popsize=1e12", "needs .* GB"),
        ("algo=cmaes algo.covariance=full policy=mlp policy.hidden=[1000,1000]", "needs .* GB"),
        ("algo=vdn algo.buffer=1e12", "needs .* GB"),
        pytest.param(f"policy=mlp policy.hidden=[{'4096,' * 2000}1]", "needs .* GB", id="deep"),
        ("algo=qd env=combat algo.popsize=1e5 algo.episodes=1e6", "needs .* GB"),
        ("evaluation.final_episodes=1e12", "less than or equal to 1000000"),
        ("noise=fixed noise.episodes=1e12", "less than or equal to 1000000"),
        ("algo=qd algo.descriptor=no.such", "algo.descriptor=no.such"),
        ("algo.F=true", "algo.F=True: should be a number"),
        ("algo.F=nan", "algo.F=nan"),
        ("+algo.G=1", "algo.G is not a setting"),
        ("algo.weighted_F=true", "needs a reference"),
        ("algo=nac", "needs continuous actions"),
        ("algo=imitation env=lumberjacks", "deterministic"),
        ("budget.episodes=-5", "budget.episodes=-5"),
        ("budget.seconds=soon", "budget.seconds='soon'"),
        ("seed=1.5", "seed=1.5"),
        ("device=tpu", "device=tpu"),
        ("threads=9999", "threads=9999"),
        ("env.max_steps=0", "env.max_steps=0"),
        ("env=predator_prey5x5 env.n_agents=9", "too small"),
        ("policy=mlp policy.activation=swish", "policy.activation='swish'"),
        ("policy._target_=no.such.Module", "policy._target_=no.such.Module"),
        ("policy._target_=torch.nn.Identity", "no parameters"),
        ("noise=fixed noise.episodes=0", "noise.episodes=0"),
        ("env=gymnasium env.id=CartPole-v1 noise=hoeffding", "env.return_range"),
    ],
)
def test_bad_settings_are_refused_before_any_file(train, tmp_path, overrides, message):
    with pytest.raises(SettingError, match=message):
        train(overrides)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=mountain_car noise=fixed noise.episodes=1e6 algo.popsize=1e5", "needs .* GB"),
        ("algo=qd algo.descriptor=builtins.list", "algo.descriptor=builtins.list: "),
    ],
)
def test_a_fault_that_shows_only_in_play_is_named(train, overrides, message):
    with pytest.raises(SettingError, match=message):
        train(overrides)


@pytest.mark.parametrize("group", GROUPS)
def test_every_preset_composes_and_passes_its_checks(group):
    for name in set(presets(group)) - {*OUTSIDE, "own", "evotorch"}:
        node = compose([f"{group}={name}"])[group]
        assert node["name"] == name
        if group != "policy":
            build(group, node)


def test_keyword_arguments_are_overrides(tmp_path):
    settings = {
        "algo": {"name": "modde", "F": 1e-3},
        "budget": {"episodes": 400},
        "env": {"clock": False},
    }
    evomarl.train(**settings, seed=3, run_dir=tmp_path)
    assert RunFolder(tmp_path).read_config() == compose(
        ["algo=modde", "algo.F=1e-3", "budget.episodes=400", "seed=3"]
    )


def test_config_files_as_people_save_them(cli, tmp_path):
    folder = tmp_path / "mes réglages" / "algo"
    folder.mkdir(parents=True)
    text = "# @package _global_\r\n# réglé\r\ndefaults: [de, _self_]\r\nalgo:\r\n  CR: 1e-3\r\n"
    (folder / "mine.yaml").write_bytes(text.encode("utf-8-sig"))
    done = cli("--config-dir", folder.parent, "algo=mine", "--cfg", "job")
    assert "CR: 0.001" in done.stdout and "\n  algo:" not in done.stdout, done.stderr


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_reports_failures_and_finishes_the_rest(cli, tmp_path, launcher, command):
    done = cli(
        "-m",
        "algo.F=9,0.5",
        "budget.episodes=400",
        f"hydra/launcher={launcher}",
        "hydra.sweep.dir=sweep",
    )
    assert done.returncode == 1 and "1 of 2 jobs finished" in done.stdout
    assert "job 0 (algo.F=9 budget.episodes=400) failed: algo.F=9" in done.stderr
    assert RunFolder(tmp_path / "sweep/1").read_config()["algo"]["F"] == 0.5
    assert "already holds a sweep" in cli("-m", "seed=1,2", "hydra.sweep.dir=sweep").stderr


def test_resume_runs_the_jobs_that_a_sweep_never_started(command, tmp_path):
    from evomarl.runs import configs, sweeps

    plan = configs.expand(["seed=0,1", "budget.episodes=400"])
    jobs = {str(n): sweeps.Job(RunFolder(tmp_path / str(n)), job) for n, job in enumerate(plan)}
    sweeps.write_plan(RunFolder(tmp_path), jobs)
    evomarl.train(*plan[0], run_dir=tmp_path / "0")
    before = (tmp_path / "0/result.json").stat().st_mtime_ns
    assert command("resume", tmp_path) == (0, f"2 of 2 jobs finished, in {tmp_path}\n")
    assert (tmp_path / "0/result.json").stat().st_mtime_ns == before
    assert RunFolder(tmp_path / "1").read_json("result.json")["seed"] == 1


@pytest.mark.slow
def test_a_built_wheel_runs_outside_the_checkout(tmp_path, pytestconfig):
    def python(*words, **options):
        return subprocess.run(
            [sys.executable, *words], check=True, capture_output=True, text=True, **options
        )

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=pytestconfig.rootpath)
    python("-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), tmp_path / "site")
    code = "import evomarl.runs.configs as c; print(c.CONF_DIR)"
    assert str(tmp_path) in python("-c", code, cwd=tmp_path / "site").stdout
    assert (tmp_path / "site/evomarl/analysis/report.html").exists()
    assert (
        "optimum 8.3"
        in python("-m", "evomarl", "budget.episodes=200", cwd=tmp_path / "site").stdout
    )
