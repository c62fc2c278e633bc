"""Spread play over EvoTorch's Ray actors, here or on a cluster."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import ray
import torch
from evotorch import Problem
from torch import Tensor

from evomarl.errors import EvomarlError, SettingError, TrainingError
from evomarl.kernels import machine
from evomarl.rollout import Engine, Outcomes, Trajectories

#: Pieces per worker, so that one that draws short episodes can take on more.
PIECES_PER_WORKER = 2
RESTARTS = 10
# Ray remembers the first token that a process uses, so every private Ray here has the same one.
_TOKEN = secrets.token_hex(32)


class _Stage(Problem):
    """What each actor holds. It builds its own engine, since kernels do not travel."""

    def __init__(self, make_engine: Callable[[], Engine], workers: int) -> None:
        self._make_engine, self._engine = make_engine, None
        options = {"num_cpus": 1, "max_restarts": RESTARTS, "max_task_retries": RESTARTS}
        super().__init__("max", solution_length=1, num_actors=2, actor_config=options)
        self._num_actors = workers  # The constructor would turn one actor into none.

    def play(self, weights: Any, rows: Any, episodes: Any, seed: int) -> list[Any] | EvomarlError:
        with machine.threads(1):
            try:
                self._engine = engine = self._engine or self._make_engine()  # type: ignore[assignment]
                outcomes = engine.play(
                    torch.tensor(weights), torch.tensor(rows), torch.tensor(episodes), seed
                )
            except EvomarlError as error:
                return error
        return [field.numpy() for field in outcomes]


class RemoteEngine(Engine):
    """An episode's outcome depends on its team and id alone, so the split changes nothing."""

    def __init__(self, local: Engine, actors: list[Any]) -> None:
        super().__init__(local.environment, local.team, local.device)
        self.name, self._local, self._actors = local.name, local, actors

    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int) -> Outcomes:
        count = min(len(rows), PIECES_PER_WORKER * len(self._actors))
        waiting = list(
            enumerate(zip(rows.tensor_split(count), episodes.tensor_split(count), strict=True))
        )
        idle, busy, done = list(self._actors), dict[Any, Any](), {}
        while waiting or busy:
            while waiting and idle:
                (index, (own_rows, ids)), actor = waiting.pop(), idle.pop()
                needed, renumbered = own_rows.unique(return_inverse=True)
                arguments = [weights[needed].numpy(), renumbered.numpy(), ids.numpy(), seed]
                busy[actor.call.remote("play", arguments, {})] = index, actor
            (ready,), _ = ray.wait(list(busy))
            index, actor = busy.pop(ready)
            done[index] = _collect(ready)
            idle.append(actor)
        fields = zip(*(done[index] for index in range(count)), strict=True)
        return Outcomes(*(torch.cat([torch.tensor(piece) for piece in field]) for field in fields))

    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        return self._local.record(weights, episodes, seed, exploration)


def _collect(reference: Any) -> Any:
    try:
        answer = ray.get(reference)
    except ray.exceptions.RayError as error:
        raise TrainingError(f"a worker failed: {str(error).strip().splitlines()[-1]}") from error
    if isinstance(answer, EvomarlError):
        raise answer
    return answer


def _start_private_ray(workers: int, stack: ExitStack) -> None:
    """By default Ray listens on the machine's address, and asks cloud metadata servers where it is.

    The cluster switch keeps it to loopback. A bootstrap file in its home spares the question.
    """
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    private["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN", _TOKEN)
    stack.enter_context(mock.patch.dict(os.environ, private))
    # EvoTorch has imported Ray already, and Ray read the switch then.
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    stack.callback(ray.shutdown, wait_for_processes=True)
    with mock.patch.dict(os.environ, HOME=os.fspath(home), PYTHONUSERBASE=site.getuserbase()):
        ray.init(
            "local",
            num_cpus=workers,
            num_gpus=0,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=os.fspath(home),
        )


@contextmanager
def spread(
    local: Engine, make: Callable[..., Engine], workers: int, address: str | None
) -> Iterator[Engine]:
    """An engine like `local` that plays on `workers` actors, which end when the block does."""
    if workers < 1:
        raise SettingError("ray.address needs workers=N as well")
    if local.device.type != "cpu":
        raise SettingError("workers play on CPUs; use device=cpu with them")
    with ExitStack() as stack:
        if address and not ray.is_initialized():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise SettingError(f"ray.address={address}: {error}") from error
            stack.callback(ray.shutdown)
        elif not ray.is_initialized():
            machine.require_memory(6e8 * workers, machine.CPU, f"workers={workers}")
            _start_private_ray(workers, stack)
        if workers > (cores := ray.cluster_resources().get("CPU", 0)):
            raise SettingError(f"workers={workers}: the cluster has {cores:g} cores")
        stage = _Stage(partial(make, local.environment, local.team, machine.CPU), workers)
        stage._parallelize()
        stack.callback(stage.kill_actors)
        for ready in [actor.get.remote("_actor_index") for actor in stage.actors]:
            _collect(ready)  # Start-up is not training time.
        yield RemoteEngine(local, stage.actors)
