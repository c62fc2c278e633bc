"""Evolve teams of agents for cooperative multi-agent reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from evomarl import _evotorch_import  # noqa: F401

if TYPE_CHECKING:
    from evomarl.api import (
        compare,
        evaluate,
        gymnasium_env,
        load_policy,
        load_results,
        make_env,
        make_problem,
        parallel_env,
        replay,
        resume,
        train,
        tune,
    )

__all__ = [
    "compare",
    "evaluate",
    "gymnasium_env",
    "load_policy",
    "load_results",
    "make_env",
    "make_problem",
    "parallel_env",
    "replay",
    "resume",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `--help` should not.
    if name in __all__:
        return getattr(importlib.import_module("evomarl.api"), name)
    raise AttributeError(f"module 'evomarl' has no attribute {name!r}")
