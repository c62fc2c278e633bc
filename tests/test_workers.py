"""Ray. These start a private one, which listens on loopback only."""

import contextlib
import ipaddress

import psutil
import pytest
import ray
import torch

import evomarl
from evomarl.policies import Acting
from evomarl.rollout import make_engine
from evomarl.rollout.workers import _start_private_ray, spread
from evomarl.runs.folder import RunFolder
from examples.meeting import Meeting
from tests.helpers import cloud_of, engine_for, play, saturated


def descendants():
    return {
        p for p in psutil.Process().children(recursive=True) if p.status() != psutil.STATUS_ZOMBIE
    }


@pytest.mark.slow
def test_workers_stay_private_survive_a_kill_and_leave_nothing_behind():
    local, before = engine_for("env.id=CartPole-v1 env.vectorise=false"), descendants()
    weights = saturated(30, local.team.size)
    expected = play(local, weights)
    with spread(local, make_engine, 2, None) as remote:
        assert all(map(torch.equal, play(remote, weights), expected))
        cloud, ids = cloud_of(local.team, 8), torch.arange(11)
        skims = (e.skim(cloud, ids + 3, ids, 0, Acting(softmax=True)) for e in (remote, local))
        torch.testing.assert_close(*skims, atol=0, rtol=0)
        tapes = (e.record(weights[0], ids, 0, Acting(epsilon=0.5))[1] for e in (remote, local))
        torch.testing.assert_close(*map(vars, tapes), atol=0, rtol=0)
        started = descendants() - before
        sockets = [
            socket
            for process in (psutil.Process(), *started)
            for socket in process.net_connections()
        ]
        addresses = [
            ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end
        ]
        assert addresses and all(
            (getattr(a, "ipv4_mapped", None) or a).is_loopback for a in addresses
        )
        next(p for p in started if p.cmdline()[0].startswith("ray::Worker")).kill()
        assert all(map(torch.equal, play(remote, weights), expected))
        started |= descendants() - before
    _, alive = psutil.wait_procs(started, timeout=10)
    assert not [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] and not ray.is_initialized()


@pytest.mark.slow
def test_workers_serve_a_learner_on_a_class_that_has_no_name(train):
    class Env(Meeting):
        pass

    settings = "algo=mappo budget.episodes=600 evaluation.final_episodes=20"
    alone, spread_out = (train(f"{settings} workers={count}", env=Env) for count in (0, 2))
    teams = (evomarl.load_policy(each["run_dir"]).pack() for each in (alone, spread_out))
    rows = (RunFolder(each["run_dir"]).read_progress()[-1] for each in (alone, spread_out))
    assert torch.equal(*teams) and next(rows)["game/met"] == next(rows)["game/met"]


@pytest.mark.slow
def test_a_run_that_joins_a_cluster_equals_one_with_no_workers(train, cli, tmp_path):
    settings = "env=predator_prey5x5 algo.popsize=20 budget.episodes=1000 device=cpu"
    alone = train(settings)
    assert not ray.is_initialized()
    with contextlib.ExitStack() as stack:
        _start_private_ray(1, stack)
        address = ray.get_runtime_context().gcs_address
        done = cli(*settings.split(), "workers=1", f"ray.address='{address}'", "hydra.run.dir=run")
        assert done.returncode == 0 and ray.nodes()[0]["Alive"], done.stderr
    assert f"return  {alone['return']:.2f}" in done.stdout
    teams = (evomarl.load_policy(folder).pack() for folder in (alone["run_dir"], tmp_path / "run"))
    assert torch.equal(*teams)
