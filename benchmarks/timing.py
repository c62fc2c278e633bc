"""Measure ours and a peer side by side."""

import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import evomarl

REPEATS = 3


class Ratio(NamedTuple):
    name: str
    unit: str
    ours: float
    peer: float
    target: float
    note: str = ""

    def row(self):
        ratio = self.ours / self.peer
        verdict = "" if ratio >= self.target else " MISSED"
        figures = f"{self.ours:,.0f} | {self.peer:,.1f} | {ratio:,.2f}{verdict} | {self.target:,g}"
        return f"| {self.name} | {self.unit} | {figures} | {self.note} |"


HEADER = "| work | per second | ours | peer | ratio | target | note |\n" + "| --- " * 7 + "|"


def rate(work, seconds=1.0):
    """How many units a second `work` does. It returns the units that one call did."""
    started, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        done += work()
    return done / elapsed


def medians(*measures, repeats=REPEATS):
    """Each measure's median, taken in turns so that a slow spell of the machine hits all alike."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def train(overrides):
    """A whole run. Its `seconds` are those of training alone."""
    with tempfile.TemporaryDirectory() as folder:
        return evomarl.train("device=cpu", *overrides.split(), run_dir=folder)


def command(*words, **options):
    """The seconds and the peak gigabytes of a whole `python -m evomarl` command."""
    started, line = time.perf_counter(), [sys.executable, "-m", "evomarl", *map(str, words)]
    # A forked child would count this process's memory as its own, so a small one starts it.
    watch = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kilobytes = subprocess.check_output([sys.executable, "-c", watch, *line], **options)
    return time.perf_counter() - started, int(kilobytes) / 1e6
