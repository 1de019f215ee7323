"""How much of the machine this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

_MEMORY_WHERE_UNKNOWN = 16 << 30


def usable_cpus(root: str = "/") -> int:
    """The processors that affinity and a container's CPU quota leave to this process."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    for group in _control_groups(Path(root), "cpu"):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    return max(cpus, 1)


def usable_memory(root: str = "/") -> int:
    """Physical memory in bytes, or a container's limit if that is lower."""
    memory = _MEMORY_WHERE_UNKNOWN
    with contextlib.suppress(AttributeError, OSError, ValueError):
        memory = _physical_memory() or memory
    for group in _control_groups(Path(root), "memory"):
        limits = _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
        memory = min([memory, *limits])
    return memory


def _physical_memory() -> int:
    """In bytes, or 0 if the system cannot tell."""
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX: its own size, the load, and seven sizes, of which the first is the total.
        status = ctypes.create_string_buffer(struct.pack("<I", 64), 64)
        succeeded = ctypes.WinDLL("kernel32").GlobalMemoryStatusEx(status)
        return int.from_bytes(status.raw[8:16], "little") if succeeded else 0
    return max(os.sysconf("SC_PHYS_PAGES"), 0) * os.sysconf("SC_PAGE_SIZE")


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup folders, v1 and v2, and their ancestors, whose limits bind too."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                # "cpuacct,cpu" may be mounted as "cpu,cpuacct", but has a link under each name.
                for mount in {controllers, controllers and controller}:
                    yield root / "sys/fs/cgroup" / mount / folder


def _numbers(path: Path) -> list[int]:
    """The limits in a cgroup file. "max" and -1 both mean that there is none."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
