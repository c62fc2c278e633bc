"""Import EvoTorch quietly, on any supported torch, and without waiting for pycma."""

import importlib
import os
import sys
from types import ModuleType

import torch

# EvoTorch reads this on import, and otherwise announces every object that it makes.
os.environ.setdefault("EVOTORCH_VERBOSE_LEVEL", "0")


def _pycma_strategy(*arguments: object) -> object:
    return importlib.import_module("cma").CMAEvolutionStrategy(*arguments)


# pycma brings in SciPy's statistics and pyplot, a third of our start-up, for a searcher that we
# do not use. EvoTorch gets a stand-in that imports it when a user does.
_stand_in = ModuleType("cma")
vars(_stand_in)["CMAEvolutionStrategy"] = _pycma_strategy
sys.modules.setdefault("cma", _stand_in)
# EvoTorch decorates a few functions with this, which torch 2.16 removed. They work without it.
_lacks_script = not hasattr(torch.jit, "script")
vars(torch.jit).setdefault("script", lambda function: function)
try:
    importlib.import_module("evotorch")
finally:
    if _lacks_script:
        del torch.jit.script
    if sys.modules["cma"] is _stand_in:
        del sys.modules["cma"]
