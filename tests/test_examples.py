"""The examples, the README's commands, and the programs in benchmarks/."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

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


def test_the_example_game_is_learnt(tmp_path):
    assert (
        float(re.search(r"in (\S+) steps", python(tmp_path, "-m", "examples.rendezvous"))[1]) < 3.5
    )


def test_the_example_policy_is_learnt(tmp_path):
    assert (
        float(re.search(r"earns (\S+)\.$", python(tmp_path, "-m", "examples.gated_policy"))[1]) > 50
    )


def test_the_gpu_benchmark_rehearses(tmp_path):
    printed = python(tmp_path, "-m", "benchmarks.gpu", "--rehearse")
    assert (
        "ok     the JAX peer plays the same Checkers" in printed
        and "| checkers | linear | 200 |" in printed
    )


def test_the_readmes_commands_and_code_run(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"^python (-m evomarl [^#\n]*)", readme, re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        assert python(tmp_path, *shlex.split(command))
    for code in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        assert python(tmp_path, "-c", code)
