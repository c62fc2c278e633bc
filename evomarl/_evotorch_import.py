"""Whoever imports EvoTorch from now on gets it quietly, on today's torch, and without pycma."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def _pycma_strategy(*arguments: object) -> object:
    return importlib.import_module("cma").CMAEvolutionStrategy(*arguments)


def _load(execute: Callable[[ModuleType], None], evotorch: ModuleType) -> None:
    import torch

    # EvoTorch reads this on import, and otherwise announces every object that it makes.
    os.environ.setdefault("EVOTORCH_VERBOSE_LEVEL", "0")
    # pycma brings in SciPy's statistics and pyplot, a third of our start-up, for a searcher that we
    # do not use. EvoTorch gets a stand-in that imports it when a user does.
    stand_in = ModuleType("cma")
    vars(stand_in)["CMAEvolutionStrategy"] = _pycma_strategy
    sys.modules.setdefault("cma", stand_in)
    # EvoTorch decorates a few functions with this, which torch 2.16 removed. They work without it.
    jit, real_script = vars(torch.jit), "script" in vars(torch.jit)
    jit.setdefault("script", lambda function: function)
    try:
        execute(evotorch)
    finally:
        if not real_script:
            del jit["script"]
        if sys.modules["cma"] is stand_in:
            del sys.modules["cma"]


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "evotorch" else None
        if spec and spec.loader:
            vars(spec.loader)["exec_module"] = partial(_load, spec.loader.exec_module)
        return spec


sys.meta_path.insert(0, _Finder())
