"""The processes that play a study's runs."""

import gc
import multiprocessing
import pickle
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from joblib.externals import loky

from evomarl.errors import SettingError, TrainingError
from evomarl.runs import signals
from evomarl.runs.configs import Config
from evomarl.studies.progress import Tally

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")]
#: An idle worker ends after this long, so that none outlives a command that was killed.
IDLE_SECONDS = 60


class Task(NamedTuple):
    call: Callable[[], Any]
    #: Its kind in the tally. None if it is not a run.
    kind: Hashable = None


def _cores_of(config: Config, cores: int) -> int:
    """Runs that shared a card or a cluster would take each other's time."""
    counts = [config["threads"], config["workers"] or 1]
    alone = config["device"] != "cpu" or config["ray"]["address"] or counts[0] is None
    return cores if alone else min(max(n if type(n) is int else 1 for n in [*counts, 1]), cores)


def _prepare_worker() -> None:
    gc.set_threshold(200_000)  # As the command does.
    signals.in_sweep_worker()


class Pool:
    """With a width of one, it runs its tasks in this process."""

    def __init__(self, configs: Sequence[Config], jobs: int | None) -> None:
        from evomarl.kernels.machine import available_threads

        cores = available_threads()
        self._threads = max(_cores_of(config, cores) for config in configs)
        most = cores // self._threads
        if jobs and jobs > most:
            raise SettingError(
                f"jobs={jobs}: only {most} such runs fit on {cores} cores, and more would take "
                "each other's time"
            )
        self.width = jobs or most
        self.tally = Tally(self.width)
        self._executor: Any = None

    @contextmanager
    def open(self) -> Iterator[None]:
        """The workers are new each time, since old ones would remember the user's old code."""
        strangers = set(multiprocessing.active_children())
        if self.width > 1:
            variables = dict.fromkeys(THREAD_VARIABLES, str(self._threads))
            self._executor = loky.ProcessPoolExecutor(
                self.width, initializer=_prepare_worker, timeout=IDLE_SECONDS, env=variables
            )
        try:
            with self.tally.shown(), warnings.catch_warnings():
                # Compiling makes a worker grow, and the pool then replaces it between two runs.
                warnings.filterwarnings("ignore", "A worker stopped while")
                yield
        except BaseException:
            signals.stop_workers(set(multiprocessing.active_children()) - strangers, at_once=False)
            raise
        finally:
            if self._executor:
                self._executor.shutdown()

    def _submit(self, task: Task) -> Future[Any]:
        if self._executor:
            return self._executor.submit(task.call)
        future = Future[Any]()
        future.set_result(task.call())
        return future

    def run(self, tasks: Iterable[Task]) -> list[Any]:
        """Their results. Only those that run are handed out, so that the tally knows which."""
        futures: list[Future[Any]] = []
        running: dict[Future[Any], Task] = {}

        def collect() -> None:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()  # An error ends them all.
                if (task := running.pop(future)).kind is not None:
                    self.tally.finish(id(task))

        try:
            for task in tasks:
                if task.kind is not None:
                    self.tally.start(id(task), task.kind)
                futures.append(self._submit(task))
                running[futures[-1]] = task
                if len(running) == self.width:
                    collect()
            while running:
                collect()
        except loky.BrokenProcessPool as error:
            raise TrainingError(
                "a run's process died, or could not load the user's classes; run the same "
                "comparison to go on, with jobs=1 to see the cause"
            ) from error
        except pickle.PicklingError as error:
            raise SettingError(
                f"a class or function cannot be sent to other processes; pass jobs=1 ({error})"
            ) from error
        return [future.result() for future in futures]
