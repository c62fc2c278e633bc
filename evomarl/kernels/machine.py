"""The device, threads and memory that a run may use."""

import importlib
import importlib.util
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self

import numba
import psutil
import torch

from evomarl.errors import SettingError
from evomarl.kernels import cpu, quotas

CPU = torch.device("cpu")
#: Linux counts a core's time in hundredths of a second, so a shorter look would be mostly noise.
LOAD_SECONDS = 0.1


def _why_no_cuda() -> str | None:
    if not torch.cuda.is_available():
        return "torch sees no NVIDIA card; use device=cpu, or install a driver and a CUDA torch"
    if importlib.util.find_spec("numba_cuda") is None:
        return 'the cuda extra is missing; run pip install ".[cuda]" in the project folder'
    try:
        usable = importlib.import_module("evomarl.kernels.cuda").usable()
    except Exception as error:  # It can fail in many ways beside a NumPy or Numba newer than it.
        return f"numba-cuda cannot be imported ({error!r}); upgrade it, or use device=cpu"
    if not usable:
        return (
            'numba-cuda finds no driver or compiler; run pip install ".[cuda]", or use device=cpu'
        )
    return None


def pick_device(name: str) -> torch.device:
    """Resolve `cpu`, `cuda`, `cuda:N`, or `auto`, which is a card if there is a usable one."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise SettingError(f"device={name}: should be auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return CPU
    if obstacle := _why_no_cuda():
        if name == "auto":
            return CPU
        raise SettingError(f"device={name}: {obstacle}")
    index = int(name.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise SettingError(f"device={name}: the last card is cuda:{torch.cuda.device_count() - 1}")
    return torch.device("cuda", index)


def wait_for(device: torch.device) -> None:
    """Return once the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def available_threads() -> int:
    started = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return 1 if cpu.forked() else int(min(started, quotas.cores()))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Give the kernels `count` threads and torch one, since its sums depend on the count."""
    with torch_threads(1):
        before = numba.get_num_threads()
        numba.set_num_threads(count)
        torch.set_num_threads(1)  # Starting Numba's threads resets it.
        try:
            yield
        finally:
            numba.set_num_threads(before)


class SharedCores(AbstractContextManager["SharedCores"]):
    """Gives the kernels the threads asked for, or else the cores that other processes leave free.

    Threads spin while they wait for each other, so one that shares its core holds up all the rest.
    No result depends on their number.
    """

    def __init__(self, asked: int | None) -> None:
        self.most = asked or available_threads()
        self._fixed, self._stack = asked is not None or self.most == 1, ExitStack()
        process = psutil.Process()
        own = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None
        self._cores = own or range(psutil.cpu_count() or 1)
        self._seen = self._look()

    def __enter__(self) -> Self:
        self._stack.enter_context(threads(self.most))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _look(self) -> tuple[float, float]:
        """The time, and the processor time that others have had of our cores so far."""
        times = psutil.cpu_times(percpu=True)
        own = (times[core] for core in self._cores if core < len(times))
        busy = sum(each.user + each.system + getattr(each, "nice", 0) for each in own)
        return time.monotonic(), busy - time.process_time()

    def adjust(self) -> None:
        if self._fixed or time.monotonic() - self._seen[0] < LOAD_SECONDS:
            return
        (then, before), self._seen = self._seen, self._look()
        others = (self._seen[1] - before) / (self._seen[0] - then)
        # A process that competes for a core gets only a part of it, so round its use up early.
        numba.set_num_threads(max(1, min(self.most, len(self._cores) - int(others + 0.6))))


def require_memory(needed: float, device: torch.device, what: str) -> None:
    """Refuse a size that cannot fit, before anything is allocated."""
    free: float
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + spare
    else:
        resident = psutil.Process().memory_info().rss
        free = min(psutil.virtual_memory().available, quotas.free_memory(resident))
    if needed > free:
        raise SettingError(
            f"{what} needs {needed / 1e9:,.1f} GB on {device}, and {free / 1e9:,.1f} GB are free"
        )
