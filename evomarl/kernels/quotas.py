"""The cores and memory that a container or a batch scheduler leaves to this process."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """This process's control groups and those above them, in the layouts of both versions."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / level for level in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _slurm(name: str) -> float:
    """Zero stands for no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() and int(value) else math.inf


def cores() -> float:
    most = _slurm("CPUS_PER_TASK")
    for group in _groups("cpu"):
        older = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        with suppress(ValueError):  # The group has no quota.
            quota, period = map(int, (_read(group / "cpu.max") or older).split())
            # A thread beyond the quota would only make the others wait for it.
            most = min(most, max(1, quota // period)) if quota > 0 else most
    return most


def free_memory(resident: int) -> float:
    """In bytes. `resident` is what this process holds."""
    granted = min(_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))
    free = granted * 2**20 - resident
    for group in _groups("memory"):
        limit = (_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            # Cached files count as used too, but give way.
            used = dict(line.split() for line in _read(group / "memory.stat").splitlines())
            free = min(
                free, int(limit) - int(used.get("anon") or used.get("total_rss") or resident)
            )
    return free
