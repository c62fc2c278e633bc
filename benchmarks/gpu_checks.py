"""Whether a card gives the CPU's results. Each check gives its name, and whether it passed."""

import contextlib
import tempfile

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

import evomarl
from evomarl.evolution import DifferentialEvolution
from evomarl.runs.configs import compose
from evomarl.runs.experiment import Experiment


@contextlib.contextmanager
def started(overrides, device):
    with contextlib.ExitStack() as stack:
        yield Experiment(compose([*overrides.split(), f"device={device}"]), stack)


def agree(env, policy, device):
    """The same trials from the same members, and the same returns from the same teams."""
    here, there = (
        DifferentialEvolution(
            evomarl.make_problem(env, policy, device=own), popsize=200, F=0.7, CR=0.1, bounds=7
        )
        for own in ("cpu", device)
    )
    here.step()
    there.load_state_dict(tree_map_only(torch.Tensor, lambda t: t.to(device), here.state_dict()))
    for search in (here, there):
        search._make_trials(search._control.own, 0.0)
    given = here._trial_values, torch.arange(200), torch.arange(200)
    ours = here.problem.arena.play(*given).returns
    theirs = there.problem.arena.play(*(each.to(device) for each in given)).returns.cpu()
    # A card fuses multiplies with adds, and a game of reals may be chaotic enough to show that.
    least = 0.8 if here.problem.arena.environment.real_valued else 1
    same = torch.isclose(ours, theirs, atol=1e-6).double().mean() >= least
    return f"{env}, {policy}", same and torch.allclose(
        given[0], there._trial_values.cpu(), atol=1e-5
    )


def clouds_agree(settings, device):
    """The card's low-rank play and its recording, against the CPU's play of the full weights."""
    returns = []
    with (
        started(f"algo=es {settings}", "cpu") as here,
        started(f"algo=es {settings}", device) as there,
    ):
        cloud, members = there.algorithm._cloud(100, 0.5), torch.arange(200, device=device)
        rows, acting = cloud[members], here.arena.team.acting
        for own, ours in (
            (members, there.arena.engine.skim(cloud, members, members, 0, acting)),
            (0 * members, there.arena.engine.record(rows[0], members, 0, acting)[0]),
        ):
            exact = here.arena.engine.play(rows.cpu(), own.cpu(), members.cpu(), 0, acting)
            returns.append(torch.isclose(ours.returns.cpu(), exact.returns, atol=1e-3))
    return f"a cloud, {settings}", all(same.double().mean() > 0.9 for same in returns)


def bursts_change_nothing(device):
    found = []
    for bursts in (True, False):
        with started("env=checkers precision=float32", device) as run:
            search = run.algorithm
            search._bursts = search._bursts if bursts else None
            while search.steps_count <= 300:
                search.step()
            found.append(search._evals.mean().item())
    # Two kernels may round a trial differently, and then the searches part.
    return "bursts of generations do as well as single ones", abs(found[0] - found[1]) < 5


def learns(settings, device):
    """Training is in float32. The final score is the CPU's, in float64."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*settings.split(), "precision=float32"]
        result = evomarl.train(*words, device=device, run_dir=folder)
        counts = [result["episodes"]]
        for place in ("cpu", device):
            more = {"episodes": counts[-1] + 2000}
            counts.append(evomarl.resume(folder, device=place, budget=more)["episodes"])
    passed = not result["no_better_than"] and counts == sorted(set(counts))
    return f"{settings} learns, and resumes across devices", passed


def jax_plays_our_games():
    from benchmarks import jax_checkers, jax_spread

    checkers = evomarl.make_problem("checkers", bounds=7)
    teams = checkers.generate_values(200)
    same = np.allclose(jax_checkers.returns(teams.numpy()), checkers.score(teams), atol=1e-3)
    spread = evomarl.make_problem("simple_spread", acting="sample")
    returns = spread.arena.sample(torch.zeros(1, spread.solution_length), torch.arange(1), 20_000)
    return "the JAX peers play our games", same and abs(
        jax_spread.random_return(20_000) - returns.mean()
    ) < 1
