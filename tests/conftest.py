import collections
import contextlib
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import evomarl
from evomarl.runs.experiment import Experiment
from tests.helpers import config

gc.set_threshold(200_000)  # As the command line does. Compiling makes many short-lived objects.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`slow(but_first=N)` leaves a test's first N cases in `make test`."""
    seen = collections.Counter()
    for item in items:
        seen[item.function] += 1
        mark = item.get_closest_marker("slow")
        if mark and seen[item.function] <= mark.kwargs.get("but_first", 0):
            item.own_markers.remove(mark)


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Each test is a user who has run no environment before."""
    monkeypatch.setenv("XDG_STATE_HOME", os.fspath(tmp_path_factory.mktemp("state")))


@pytest.fixture
def train(tmp_path):
    """`evomarl.train` on overrides in one string, each run in a folder of its own."""

    def run(overrides="", **settings):
        folder = tmp_path / f"run {len(list(tmp_path.iterdir()))} é"
        return evomarl.train("device=cpu", *overrides.split(), run_dir=folder, **settings)

    return run


@pytest.fixture
def learner():
    """A run's algorithm, ready for its first step."""
    with contextlib.ExitStack() as stack:
        yield lambda overrides: Experiment(config(f"device=cpu {overrides}"), stack).algorithm


@pytest.fixture
def cli(tmp_path):
    """The real command, in a process of its own."""

    def run(*words, wait=True, **environment):
        command = [sys.executable, "-m", "evomarl", *map(str, words)]
        root = os.fspath(Path(__file__).parent.parent)
        options = {
            "cwd": tmp_path,
            "text": True,
            "env": {**os.environ, "PYTHONPATH": root, **environment},
        }
        if wait:
            return subprocess.run(command, capture_output=True, check=False, timeout=300, **options)
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """A sub-command in this process. Gives its exit status and all that it printed."""
    from evomarl.cli.main import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["evomarl", *map(str, words)])
        capsys.readouterr()
        status = main()
        return status, "".join(capsys.readouterr())

    return run
