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
import types

import numpy as np
import torch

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

    def launch(count, tensors):
        arguments = convert(cuda.view, tensors)
        on_card(count, arguments)
        layouts[body.__name__, id(on_card)].add(str(cuda.cuda.typing.typeof.typeof(arguments)))
        return on_cpu(count, convert(lambda t: t.detach().contiguous().numpy(), tensors))

    return launch


def train(overrides):
    with contextlib.ExitStack() as stack:
        experiment = Experiment(config(f"device=cpu threads=1 {overrides}"), stack)
        for _ in range(3):
            experiment.step()
        one = torch.zeros(1, dtype=torch.int64)
        experiment.arena.play(experiment.arena.team.pack()[None], one, one)  # As a curve does.


if __name__ == "__main__":
    torch.Tensor.__cuda_array_interface__ = property(as_if_on_a_card)
    torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0)
    torch.cuda.device = CurrentCard
    backend = types.ModuleType("idle driver")
    backend.view, backend.scope, backend.build = lambda t: t, lambda _: cuda.scope(card), build
    kernel.backend_for = lambda tensor: backend

    report = {}
    train("env=predator_prey5x5 algo.popsize=6")
    train("algo=vdn policy=q_gru policy.hidden=[3] policy.cell_size=2 algo.warm_up=1")
    train(f"{custom('quiz')} algo=random algo.popsize=3")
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
    print(json.dumps(report))
