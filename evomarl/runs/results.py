"""What result.json says of any run, however it ended."""

import contextlib
import functools
import importlib.metadata
import platform
from typing import Any

from evomarl.rollout import Arena

Result = dict[str, Any]


@functools.cache
def versions() -> dict[str, str]:
    libraries = {}
    for name in ("evomarl", "torch", "evotorch", "numba", "numpy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
            libraries[name] = importlib.metadata.version(name)
    return {"python": platform.python_version(), **libraries}


def describe_run(arena: Arena, status: str, reason: str, threads: int) -> Result:
    meter, environment = arena.meter, arena.environment
    twin = {"compiled_twin": environment.compiled_twin} if environment.compiled_twin else {}
    return {
        "status": status,
        "stop_reason": reason,
        "return": None,
        "episodes": meter.episodes,
        "picking_episodes": meter.picked,
        "env_steps": meter.env_steps,
        "simulated_steps": meter.simulated_steps,
        "seconds": meter.clock(),
        "seed": arena.seed,
        "device": str(arena.device),
        "engine": arena.engine.name,
        "threads": threads,
        "weights": arena.team.size,
        "acting": "greedy" if arena.team.acting.deterministic else "sample",
        "milestones": environment.milestones,
        "versions": versions(),
        **twin,
    }
