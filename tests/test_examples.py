"""The examples, the README's commands, and the programs in benchmarks/."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import scale

ROOT = Path(__file__).parent.parent


def python(folder, *words):
    # JAX lives apart, since EvoTorch would import it at every start.
    path = os.pathsep.join(map(str, (ROOT, ROOT / ".venv/jax")))
    done = subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_example_game_is_learnt(tmp_path):
    assert (
        float(re.search(r"in (\S+) steps", python(tmp_path, "-m", "examples.rendezvous"))[1]) < 3.5
    )


def test_the_example_with_unlike_agents_is_learnt(tmp_path):
    assert int(re.search(r"(\d+)%", python(tmp_path, "-m", "examples.lighthouse"))[1]) > 95


@pytest.mark.slow
def test_the_example_policy_is_learnt(tmp_path):
    assert (
        float(re.search(r"earns (\S+)\.$", python(tmp_path, "-m", "examples.gated_policy"))[1]) > 50
    )


def test_the_example_environments_are_learnt(tmp_path):
    shares = re.findall(r"(\d+)%", python(tmp_path, "-m", "examples.meeting"))
    assert len(shares) == 2 and min(map(int, shares)) > 90


@pytest.mark.slow
def test_the_gpu_benchmark_rehearses(tmp_path):
    printed = python(tmp_path, "-m", "benchmarks.gpu", "--rehearse")
    assert "FAILED" not in printed and printed.count("ok  ") == 10
    assert "| `mappo` on spread, 64 x 64 | 656 | steps |" in printed


def test_the_scale_benchmark_fills_its_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scale, "SECONDS", 0.1)
    name, *figures = scale.run("{weights} weights", "env=switch2").strip("| ").split(" | ")
    assert name == "40 weights" and len([float(f.replace(",", "")) for f in figures]) == 5


def follow(page, folder):
    """Run a page's commands and code in order, with every time limit cut to a tenth."""
    text = (ROOT / page).read_text(encoding="utf-8")
    text = re.sub(r"(?<=budget.seconds=)\d+", lambda limit: str(int(limit[0]) / 10), text)
    printed = []
    for before, kind, block in re.findall(
        r"([^\n]*\n[^\n]*)\n\n```(sh|python)\n(.*?)```", text, re.S
    ):
        if name := re.search(r"Save this as `(\S+)`", before):
            (folder / name[1]).write_text(block)
        elif kind == "python":
            printed.append(python(folder, "-c", block))
        else:
            commands = re.findall(r"^evomarl [^#\n]*", block, re.MULTILINE)
            printed += [python(folder, "-m", *shlex.split(command)) for command in commands]
    return printed


@pytest.mark.slow
def test_the_readmes_commands_and_code_run(tmp_path):
    printed = follow("README.md", tmp_path)
    assert len(printed) >= 4 and "Over 2 games" in printed[0]


@pytest.mark.slow
def test_the_tutorial_runs_from_an_environment_to_a_comparison(tmp_path):
    first, _, compared, more, table, tuned = follow("docs/tutorial.md", tmp_path)
    assert "standing still 0.00" in first and (tmp_path / "first/replay.gif").exists()
    assert "crate:Crate, in 1 second:" in compared and re.search(r"mappo +5 ", more)
    assert len(list(tmp_path.glob("crates/runs/*/*/*"))) == 20
    assert "game/lifted" in table and "in 12 trials" in tuned
