"""`make bench-outside`: learning and speed on other libraries' environments, at the defaults."""

import statistics
import sys
import tempfile
import time

import evomarl
from benchmarks import learner_peers
from benchmarks.timing import train
from evomarl.runs.wording import describe_baselines, describe_return

SEEDS = range(3)
#: BenchMARL's versions of the scenarios.
SCENARIOS = {
    "balance": "+env.kwargs.n_agents=4",
    "navigation": "+env.kwargs.n_agents=3 +env.kwargs.shared_rew=false",
}


def show(name, overrides):
    result = train(overrides)
    beside = describe_baselines(result["baselines"])
    steps = f"{result['env_steps']:,} steps"
    print(f"{name}: {describe_return(result)}, in {steps}, beside {beside}", flush=True)


def pendulum():
    for algo, seconds, seeds in (("mappo", 60, SEEDS), ("es", 120, range(9))):
        for seed in seeds:
            settings = f"algo={algo} budget.seconds={seconds} seed={seed}"
            show(f"Pendulum, {settings}", f"env.id=Pendulum-v1 {settings}")


def sb3(target=-200, episodes=100):
    """Seconds until a team earns the target in a fixed set of episodes."""

    def ours(seed):
        with tempfile.TemporaryDirectory() as folder:
            result = evomarl.train(
                "algo=mappo",
                "env.id=Pendulum-v1",
                seed=seed,
                evaluation={"curve_episodes": episodes, "final_episodes": 2},
                callback=lambda row: row["return"] >= target,
                run_dir=folder,
            )
        return result["seconds"] if result["status"] == "stopped" else float("inf")

    times = [
        (ours(seed), learner_peers.sb3_seconds_to(target, episodes, seed, 300)) for seed in SEEDS
    ]
    for name, own in zip(("mappo", "Stable-Baselines3"), zip(*times, strict=True), strict=True):
        listed = ", ".join(f"{seconds:.1f}" for seconds in own)
        print(f"Pendulum to {target}, {name}: median {statistics.median(own):.1f} s of {listed}")


def foraging():
    for seed in SEEDS:
        settings = f"algo=mappo budget.seconds=120 evaluation.final_episodes=1000 seed={seed}"
        show(f"lbforaging, {settings}", f"env.id=Foraging-8x8-2p-2f-coop-v3 {settings}")


def vmas():
    for scenario, options in SCENARIOS.items():
        for algo in ("mappo", "es"):
            settings = f"env.id={scenario} algo={algo} budget.seconds=150"
            show(f"VMAS, {settings}", f"env=vmas {options} {settings}")


def benchmarl():
    for scenario in SCENARIOS:
        value, steps = learner_peers.benchmarl_return(scenario, 0, 300)
        print(f"VMAS, {scenario}, BenchMARL in 300 s: {value:.2f}, in {steps:,} steps", flush=True)


def overhead():
    """The share of a population's play on mpe2 that is spent outside the package."""
    problem = evomarl.make_problem({"id": "mpe2.simple_spread_v4"}, "es_mlp", acting="sample")
    for size in (32, 200):
        batch, inside = problem.generate_batch(size), [0.0]
        problem.evaluate(batch)

        def timed(call, inside=inside):
            def timed_call(*arguments, **options):
                started = time.perf_counter()
                answer = call(*arguments, **options)
                inside[0] += time.perf_counter() - started
                return answer

            return timed_call

        for copy in problem.arena.engine._batch._pool:
            copy.env.step, copy.env.reset = timed(copy.env.step), timed(copy.env.reset)
        started = time.perf_counter()
        problem.evaluate(batch)
        share = 1 - inside[0] / (time.perf_counter() - started)
        print(f"mpe2's spread, {size} teams: {share:.1%} of the time is ours", flush=True)


SECTIONS = {f.__name__: f for f in (overhead, pendulum, sb3, foraging, vmas, benchmarl)}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
