"""The device, threads and memory that a run may use."""

import importlib
import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import psutil
import torch

from evomarl.errors import SettingError

CPU = torch.device("cpu")


def _why_no_cuda() -> str | None:
    if not torch.cuda.is_available():
        return "torch sees no NVIDIA card; use device=cpu, or install a driver and a CUDA torch"
    if importlib.util.find_spec("numba_cuda") is None:
        return 'the cuda extra is missing; run pip install ".[cuda]" in the project folder'
    if not importlib.import_module("evomarl.kernels.cuda").usable():
        return (
            'numba-cuda finds no driver or compiler; run pip install ".[cuda]", or use device=cpu'
        )
    return None


def pick_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`."""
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
    device = torch.device("cuda", index)
    importlib.import_module("evomarl.kernels.cuda").select(device)
    return device


def available_threads() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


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


def require_memory(needed: float, device: torch.device, what: str) -> None:
    """Refuse a size that cannot fit, before anything is allocated."""
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + spare
    else:
        free = psutil.virtual_memory().available
    if needed > free:
        raise SettingError(
            f"{what} needs {needed / 1e9:,.1f} GB on {device}, and {free / 1e9:,.1f} GB are free"
        )
