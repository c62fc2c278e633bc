"""Bring what any released version stored up to today's format, one version at a time.

To change a format, add a step here, and a folder of the new version to tests/stored.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

Content = dict[str, Any]
#: Changes one file's content in place. It may ask for the config of the run that the file is in.
Step = Callable[[Content, Callable[[], Content]], None]


def _config_1(config: Content, _: Callable[[], Content]) -> None:
    config |= {"acting": "greedy", "leniency": 0, "assist": False}
    if isinstance(policy := config.get("policy"), dict):
        policy["numbered"] = False
    if isinstance(algo := config.get("algo"), dict) and "q_learning" in str(algo.get("_target_")):
        algo.pop("validation_episodes", None)
    if isinstance(env := config.get("env"), dict) and "library" in env:
        env["only_a_cap"] = True
        if env.get("_target_") == "evomarl.envs.adapters.hosted":
            env["_target_"] = "evomarl.bridges.adapters.hosted"


def _team_1(team: Content, _: Callable[[], Content]) -> None:
    team["acting"] = {}
    team["policy"]["numbered"] = False
    for agent in team["agents"]:
        first, shape = agent.pop("first_action"), agent.pop("action_shape")
        agent["starts"] = (first,) if first else ()
        agent["form"] = ("reals", shape, "float32") if agent["low"] and shape != (-1,) else ()


def _checkpoint_1(checkpoint: Content, read_config: Callable[[], Content]) -> None:
    """Each algorithm picked its own team, and nothing had checked it."""
    import torch

    algorithm, meter = checkpoint["algorithm"], checkpoint.pop("arena")
    incumbent = {"value": -math.inf, "latest": math.nan, "challenged_at": meter["episodes"]}
    if elite := algorithm.get("elite"):
        incumbent |= {"weights": elite["weights"], "challenged_at": elite.pop("last")}
        algorithm["shortlist"] = None
    else:
        incumbent |= algorithm.pop("best", None) or {"weights": algorithm["weights"]}
    meter["picked"] = incumbent["challenged_at"] // 10

    _team_1(checkpoint["team"], read_config)
    if "record" in algorithm:
        algorithm["plateau"] = {"record": algorithm.pop("record"), "length": algorithm.pop("flat")}
    if "replay" in algorithm:
        slots = algorithm["replay"]["slots"]
        slots["masks"] = slots.pop("allowed")
        slots["facts"] = torch.cat([slots["facts"], slots["facts"][:1].clamp(min=0)])
    elif "descent" in algorithm:
        algorithm["sigma"] = read_config()["algo"]["sigma"]
        algorithm["centre"] = torch.zeros_like(elite["weights"])
    elif "velocity" in algorithm:
        algorithm["first_sigma"] = read_config()["algo"]["sigma"]
    elif "cells" in algorithm:  # Its fixed episodes were the first after the encoder's.
        config = read_config()
        first = 0 if config["init"] else config["encoder"].get("episodes", 0)
        count = config["algo"]["episodes"] if incumbent["challenged_at"] else 1
        algorithm["episodes"] = torch.arange(first, first + count)
    checkpoint |= {"meter": meter, "incumbent": incumbent, "rivals": [], "referee": None}


def _sweep_1(sweep: Content, _: Callable[[], Content]) -> None:
    sweep["configs"] = {}
    for name, overrides in sweep["jobs"].items():
        kept = [word for word in overrides if "validation_episodes" not in word]
        sweep["jobs"][name] = [*kept, "assist=false", "++policy.numbered=false"]


#: The steps from format 1 to 2, from 2 to 3, and so on, by the name of the file that they change.
_CHAIN: list[Mapping[str, Step]] = [
    {
        "config.yaml": _config_1,
        "checkpoint.pt": _checkpoint_1,
        "policy.pt": _team_1,
        "sweep.json": _sweep_1,
    },
]
FORMAT = len(_CHAIN) + 1


def migrate(name: str, content: Content, version: int, read_config: Callable[[], Content]) -> None:
    for steps in _CHAIN[version - 1 :]:
        if name in steps:
            steps[name](content, read_config)
