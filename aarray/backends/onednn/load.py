"""Finds how many processors the program's own threads, such as an event loop's, keep busy.

OpenMP's threads spin while they wait for each other. So a team that shares a processor with a busy
thread is slower than one that leaves it alone.
"""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import aarray_engine as engine

#: A processor counts as taken from this share on. A thread that never idles gets only half of one
#: while it competes with a team.
TAKEN = 0.4
#: The estimate covers about this many seconds, counting only those in which a team was at work.
MEMORY = 0.05

_busy = 0.0
_usable_cpus = functools.cache(engine.usable_cpus)


def affordable(threads: int) -> int:
    """As many of them as have a processor to themselves, but at least one."""
    taken = int(_busy + 1 - TAKEN)
    if not taken:
        return threads
    taken = 1 << (taken - 1).bit_length()  # Each size of team needs primitives of its own.
    return max(min(threads, _usable_cpus() - taken), 1)


@contextmanager
def measured() -> Iterator[None]:
    """Around a team's work. A thread that computes and then waits for the team is no rival."""
    global _busy
    began, before = time.perf_counter(), _cpu_times()
    yield
    used = sum(max(now - before.get(thread, now), 0) for thread, now in _cpu_times().items())
    seconds = time.perf_counter() - began
    _busy = (_busy * max(MEMORY - seconds, 0) + used) / max(MEMORY, seconds)


def _cpu_times() -> dict[int, float]:
    """In seconds, for each of Python's other threads that is not the engine's."""
    times: dict[int, float] = {}
    if sys.platform == "linux":
        own = threading.get_native_id()
        for thread in threading.enumerate():
            if (number := thread.native_id) and number != own and thread.name[:7] != "aarray-":
                # What `pthread_getcpuclockid` gives, which can crash if the thread has just ended.
                with suppress(OSError):
                    times[number] = time.clock_gettime(~number << 3 | 6)
    return times
