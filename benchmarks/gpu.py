"""`python -m benchmarks.gpu`: check a card against the CPU, then time it beside the CPU and JAX.

`--rehearse` runs the same program at small sizes with the CPU in the card's place.
"""

import argparse
import os
import time
from functools import partial
from typing import NamedTuple

import joblib
import torch
from omegaconf import OmegaConf

from benchmarks import gpu_checks
from evomarl.errors import EvomarlError
from evomarl.kernels import machine
from evomarl.runs.configs import load, presets

#: No row is begun after this many seconds, so that the whole ends within five minutes.
DEADLINE = 270
#: Larger sizes only repeat the CPU's rate, and would take most of that time.
LARGEST_ON_CPU = 5000
#: The checks spend their time compiling, so this many go at once.
MOST_CHECKERS = 12
LEARNING = (
    "algo=de env=checkers budget.episodes=40000",
    "algo=es env=simple_spread policy=ppo_mlp budget.episodes=30000",
    "algo=mappo env=simple_spread budget.episodes=8000",
    "algo=vdn env=lumberjacks budget.episodes=3000",
)
DE = "algo=de assist=false noise=fixed noise.episodes=1 algo.F=0.7 algo.popsize={size}"
SPREAD = "env=simple_spread policy=ppo_mlp policy.shared=true"
CLOUDS = (SPREAD, "env=lbf policy=es_mlp policy.shared=false policy.hidden=[5,33] algo.rank=2")
ES = f"{SPREAD} algo=es algo.heats=1 algo.growth=0 algo.popsize={{size}}"
PPO = f"{SPREAD} algo=mappo algo.minibatches=4 algo.steps_per_round=1 algo.least_episodes={{size}}"


class Work(NamedTuple):
    name: str
    settings: str
    unit: str
    #: Of the population, or in episodes a round.
    sizes: tuple[int, ...]
    #: Gives the first state of the same work in JAX, its step, and the units that a step does.
    peer: object = None


def _jax_de(size):
    from benchmarks import jax_checkers

    return jax_checkers.first_state(size), jax_checkers.generation, size


def _jax_es(size):
    from benchmarks import jax_spread as peer

    return peer.first_state(peer.ACTOR), lambda s: peer.es_generation(s, size), peer.STEPS * size


def _jax_ppo(size):
    from benchmarks import jax_spread as peer

    first = peer.first_state(peer.ACTOR, peer.CRITIC)
    return first, lambda state: peer.ppo_round(state, size, 2, 4), peer.STEPS * size


WORKS = (
    Work("`de` on Checkers", f"{DE} env=checkers", "episodes", (200, 2350, 30_000, 10**6), _jax_de),
    Work("`es` on spread, 64 x 64", ES, "env_steps", (256, 16_384, 262_144), _jax_es),
    Work("`mappo` on spread, 64 x 64", PPO, "env_steps", (656, 65_536), _jax_ppo),
    *(
        Work(f"`de`, {settings}", f"{DE} {settings}", "env_steps", (200, 30_000))
        for settings in ("env=lbf", "env=rware", "env=simple_spread", "env=combat", "policy=lstm")
    ),
)


def per_second(step, wait, seconds):
    """`step` does some work, and `wait` gives all the units that are done once it has ended."""
    for _ in range(3):
        step()
    before, started, count = wait(), time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        for _ in range(max(1, count // 2)):
            step()
            count += 1
        done = wait()
    return (done - before) / (time.perf_counter() - started)


def our_rate(work, size, device, seconds):
    with gpu_checks.started(
        f"{work.settings.format(size=size)} budget.episodes=1e15", device
    ) as run:

        def wait():
            machine.wait_for(run.device)
            return run.meter.used(work.unit)

        return per_second(run.algorithm.step, wait, seconds)


def jax_rate(work, size, seconds):
    import jax

    (state, advance, units), steps = work.peer(size), 0

    def step():
        nonlocal state, steps
        state, steps = advance(state), steps + 1

    return per_second(step, lambda: [jax.block_until_ready(state), steps * units][1], seconds)


def check_all(device, rehearse):
    compiled = [n for n in presets("env") if not OmegaConf.missing_keys(load([f"env={n}"]).env)]
    pairs = [(env, "linear") for env in compiled] + [
        ("checkers", p) for p in ("mlp", "lstm", "gru")
    ]
    checks = [partial(gpu_checks.learns, settings, device) for settings in LEARNING]
    checks += [
        partial(gpu_checks.agree, *pair, device) for pair in pairs[: 2 if rehearse else None]
    ]
    checks += [partial(gpu_checks.clouds_agree, settings, device) for settings in CLOUDS]
    checks += [partial(gpu_checks.bursts_change_nothing, device), gpu_checks.jax_plays_our_games]
    jobs = 1 if rehearse else min(MOST_CHECKERS, joblib.cpu_count())
    results = joblib.Parallel(jobs, batch_size=1)(joblib.delayed(check)() for check in checks)
    for name, passed in results:
        print(f"{'ok' if passed else 'FAILED':6} {name}", flush=True)
    return all(passed for _, passed in results)


def main(rehearse):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Torch shares the card.
    began, device = time.monotonic(), "cpu" if rehearse else str(machine.pick_device("cuda"))
    print(
        "No card is used: these are not GPU figures." if rehearse else torch.cuda.get_device_name()
    )
    if not check_all(device, rehearse):
        raise SystemExit("the card and the CPU disagree")

    print("\n| work | size | per second | card | CPU | JAX on the card | card / JAX |")
    print("| --- " * 7 + "|")
    seconds = 0.05 if rehearse else 0.5
    for work in WORKS[: 4 if rehearse else None]:
        for size in work.sizes[: 1 if rehearse else None]:
            if not rehearse and time.monotonic() - began > DEADLINE:
                print(f"| {work.name} | {size:,} | | left out for lack of time | | | |")
                continue
            ours, on_cpu, versus = our_rate(work, size, device, seconds), "", " | "
            if work.peer and size <= LARGEST_ON_CPU:
                on_cpu = f"{our_rate(work, size, 'cpu', seconds):,.0f}"
            if work.peer:
                torch.cuda.empty_cache()
                peer = jax_rate(work, size, seconds)
                versus = f"{peer:,.0f} | {ours / peer:.1f}"
            unit = work.unit.removeprefix("env_")
            print(
                f"| {work.name} | {size:,} | {unit} | {ours:,.0f} | {on_cpu} | {versus} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    try:
        main(parser.parse_args().rehearse)
    except EvomarlError as error:
        raise SystemExit(f"error: {error}") from None
