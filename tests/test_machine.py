"""Sharing a machine: other processes, quotas, forks, and strangers' folders."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from evomarl.errors import SettingError
from evomarl.kernels import machine

COMMAND = Path(sys.executable).with_name("evomarl")
FORKING = """
import multiprocessing, evomarl

def returns(seed):
    result = evomarl.train("budget.episodes=2000", seed=seed)
    return result["return"], evomarl.load_policy(result["run_dir"]).pack().tolist()

here = returns(0), returns(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert tuple(pool.map_async(returns, [0, 1]).get(120)) == here
"""


@pytest.mark.skipif(machine.available_threads() < 2, reason="one core cannot be shared out")
def test_a_default_run_leaves_busy_cores_to_others(train, monkeypatch):
    seen = []
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 60: pass"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        from evomarl.evolution import DifferentialEvolution

        step = DifferentialEvolution._step
        monkeypatch.setattr(
            DifferentialEvolution,
            "_step",
            lambda s: (seen.append(numba.get_num_threads()), step(s)),
        )
        train("budget.seconds=1")
        assert min(seen) < machine.available_threads() == numba.get_num_threads()
        seen.clear()
        train("budget.seconds=0.3 threads=2")
        assert set(seen) == {2}
    finally:
        for process in others:
            process.kill()
            process.wait()


def test_cores_come_back_when_others_are_done(monkeypatch):
    with machine.SharedCores(None) as cores:
        looks = iter([(time.monotonic() - 8, 1e6), (time.monotonic() - 7, 1e6)])
        cores._seen = (time.monotonic() - 9, 0)
        monkeypatch.setattr(cores, "_look", lambda: next(looks))
        cores.adjust()
        assert numba.get_num_threads() == 1
        cores.adjust()
        assert numba.get_num_threads() == machine.available_threads()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "150000 100000",
                "job/memory.max": "900000000",
                "job/memory.stat": "anon 400000000\nfile 450000000",
                "job/step/cpu.max": "max 100000",
                "job/step/memory.max": "max",
            },
        ),
        (
            # A container is told its group's path on the host, and sees that group as the root.
            "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "900000000",
                "memory/memory.stat": "total_rss 400000000",
            },
        ),
    ],
)
def test_a_containers_limits_are_obeyed(train, tmp_path_factory, monkeypatch, membership, files):
    root = tmp_path_factory.mktemp("cgroup")
    for name, text in {"self": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    monkeypatch.setattr("evomarl.kernels.quotas.MEMBERSHIP", root / "self")
    monkeypatch.setattr("evomarl.kernels.quotas.CGROUPS", root)
    assert train("budget.episodes=200")["threads"] == 1
    with pytest.raises(SettingError, match=r"needs 1\.\d GB on cpu, and 0\.5 GB are free"):
        train("algo.popsize=1500000 budget.episodes=1")


def test_slurms_limits_are_obeyed(train, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert train("budget.episodes=200")["threads"] == 1
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    with pytest.raises(SettingError, match="GB are free"):
        train("algo.popsize=1500000 budget.episodes=1")


@pytest.mark.slow
def test_a_forked_pool_trains_as_its_parent_does(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FORKING], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.slow
@pytest.mark.parametrize("start", [[COMMAND], [sys.executable, "-m", "evomarl"]])
def test_a_command_runs_nothing_from_the_folder_it_is_in(train, start):
    folder = Path(train("budget.episodes=200")["run_dir"])
    for module in ("yaml", "cma", "jax", "loky"):
        (folder / f"{module}.py").write_text("open('ran', 'w')")
    for words in (["evaluate", "."], ["resume", ".", "budget.episodes=400"]):
        done = subprocess.run([*start, *words], cwd=folder, capture_output=True, check=False)
        assert done.returncode == 0 and not (folder / "ran").exists(), done.stderr


def test_the_command_finds_a_module_that_a_setting_names(tmp_path):
    (tmp_path / "mine.py").write_text("from torch.nn import Linear")
    words = ["policy._target_=mine.Linear", "budget.episodes=200"]
    assert "finished" in subprocess.check_output([COMMAND, *words], cwd=tmp_path, text=True)


def test_a_script_may_import_evotorch_straight_after_evomarl():
    script = """
import sys, evomarl
assert "torch" not in sys.modules
from evotorch.algorithms import SNES
assert "cma" not in sys.modules
import cma, torch
assert cma.fmin and not hasattr(torch.jit, "script")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
