"""Launch kernels through the real numba-cuda on the idle driver, and print what happened as JSON.

The driver must be in place before Python starts, so this is a program of its own. Each kernel also
runs on the CPU, which gives it its values.
"""

import collections
import contextlib
import ctypes
import importlib
import json
import os
import sys
import types
from functools import partial
from unittest import mock

import numpy as np
import torch

from benchmarks.timing import medians, rate
from evomarl.errors import SettingError
from evomarl.kernels import cpu, kernel
from evomarl.runs.experiment import Experiment
from tests.helpers import config, custom

vars(np).pop("row_stack", None)  # As in NumPy 2.5.
cuda = importlib.import_module("evomarl.kernels.cuda")

DRIVER = ctypes.CDLL(os.environ["NUMBA_CUDA_DRIVER"])
LAUNCHES = (ctypes.c_long * 2).in_dll(DRIVER, "launches")
card = torch.device("cuda", 0)
layouts = collections.defaultdict(set)


def as_if_on_a_card(tensor):
    array = tensor.detach().numpy()
    return {**array.__array_interface__, "version": 2}


class CurrentCard:
    """Does to the driver what `torch.cuda.device` does, which a CPU build of torch lacks."""

    def __init__(self, device):
        self.context, self.before = ctypes.c_void_p(device.index + 1), ctypes.c_void_p()

    def __enter__(self):
        DRIVER.cuCtxGetCurrent(ctypes.byref(self.before))
        DRIVER.cuCtxSetCurrent(self.context)

    def __exit__(self, *_):
        DRIVER.cuCtxSetCurrent(self.before)


def build(body, rows, tensors, device):
    def convert(view, arguments):
        return tuple(view(a) if isinstance(a, torch.Tensor) else a for a in arguments)

    on_card = cuda.build(body, rows, convert(cuda.view, tensors), device)
    on_cpu = cpu.build(
        body, rows, convert(lambda t: t.detach().contiguous().numpy(), tensors), device
    )

    def launch(count, tensors, times):
        arguments = convert(cuda.view, tensors)
        on_card(count, arguments, times)
        layouts[body.__name__, id(on_card)].add(str(cuda.cuda.typing.typeof.typeof(arguments)))
        return on_cpu(count, convert(lambda t: t.detach().contiguous().numpy(), tensors), times)

    return launch


def train(overrides):
    with contextlib.ExitStack() as stack:
        experiment = Experiment(config(f"device=cpu threads=1 {overrides}"), stack)
        for _ in range(3):
            experiment.step()
        one = torch.zeros(1, dtype=torch.int64)
        experiment.arena.play(experiment.arena.team.pack()[None], one, one)  # As a curve does.


@contextlib.contextmanager
def default_de(generation):
    with contextlib.ExitStack() as stack:
        settings = "env=checkers encoder=none device=cpu budget.episodes=1e12 algo.patience=1000000"
        experiment = Experiment(config(settings), stack)
        experiment.step()
        experiment.algorithm._steps_count = generation
        for _ in range(2):
            experiment.step()
        yield experiment


def packs_as_numba_does():
    """What reaches the driver from our launch, and from numba-cuda's own of the same kernel."""
    driving, seen = importlib.import_module("numba.cuda.dispatcher"), []

    def note(stream, shape, function, *packed):
        plain = [(type(each).__name__, getattr(each, "value", each)) for each in packed]
        seen.append(repr([int(stream.handle), shape, id(function), plain]))

    tensors = torch.ones(5, 3), torch.ones(3, 4).T, torch.arange(5)
    with cuda.scope(card), mock.patch.object(driving, "launch", note):
        arguments = (
            5,
            cuda.view(torch.ones(1, dtype=torch.bool)),
            (*map(cuda.view, tensors), 0.5, True),
        )
        compiled, stream = cuda.cuda.jit(cuda.link(_scale, False)), cuda._current_stream(card)
        compiled[7, cuda.BLOCK, stream](*arguments)
        for _ in range(2):
            cuda._starter(compiled)(7, stream, arguments, 1)
    return seen


def _scale(i, lane, into, source, rows, factor, wanted):
    into[i, 0] = factor * source[rows[i] % 4, 0] if wanted else 0


def check():
    global card
    report = {"packed": packs_as_numba_does()}
    train("env=predator_prey5x5 algo.popsize=6")
    train("algo=vdn policy=q_gru policy.hidden=[3] policy.cell_size=2 algo.warm_up=1")
    train(f"{custom('quiz')} algo=random algo.popsize=3")
    with default_de(200) as experiment:
        before = experiment.algorithm.steps_count, LAUNCHES[0]
        experiment.step()
        report["a burst"] = experiment.algorithm.steps_count - before[0], LAUNCHES[0] - before[1]
    report["signatures"] = [[name, len(seen)] for (name, _), seen in layouts.items()]
    report["on the first card"] = list(LAUNCHES)

    with cuda.scope(card):
        card = torch.device("cuda", 1)
        train("algo=random algo.popsize=3")
    report["then on the second"] = list(LAUNCHES)
    try:
        train(f"{custom('large_table')} algo=random algo.popsize=3")
    except SettingError as error:
        report["large table"] = str(error)
    return report


def time():
    """Generations a second, with bursts and without. Nothing runs on the CPU."""
    backend.view, backend.build = cuda.view, cuda.build
    with default_de(3000) as bursting, default_de(3000) as plain:
        plain.algorithm._bursts = None

        def step(experiment):
            before = experiment.algorithm.steps_count
            experiment.step()
            return experiment.algorithm.steps_count - before

        step(plain)
        return medians(*(partial(rate, partial(step, each)) for each in (bursting, plain)))


if __name__ == "__main__":
    torch.Tensor.__cuda_array_interface__ = property(as_if_on_a_card)
    torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0)
    torch.cuda.device = CurrentCard
    backend = types.ModuleType("idle driver")
    backend.view, backend.scope, backend.build = lambda t: t, lambda _: cuda.scope(card), build
    kernel.backend_for = lambda tensor: backend
    print(json.dumps({"check": check, "time": time}[sys.argv[1]]()))
