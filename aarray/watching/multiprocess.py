"""Metrics of several processes, through the files of `prometheus_client`'s multiprocess mode."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, multiprocess

from aarray.control import BATCH_BOUNDS, batch_counts, stats
from aarray.watching.metrics import BATCH_SIZE, COUNTERS, GAUGES, Collector

_SECONDS_BETWEEN_WRITES = 1.0


class _Writer:
    """Copies `stats()` into the library's own metrics, which keep their values in its files."""

    def __init__(self) -> None:
        self._counters = {k: Counter(f"aarray_{k}", v, registry=None) for k, v in COUNTERS.items()}
        self._gauges = {
            key: Gauge(f"aarray_{key}", text, registry=None, multiprocess_mode="livesum")
            for key, text in GAUGES.items()
        }
        self._sizes = Histogram(*BATCH_SIZE, buckets=BATCH_BOUNDS, registry=None)
        self._written: dict[str, int] = {}
        self._observed: dict[int, int] = {}
        self._lock, self._has_ended = threading.Lock(), False
        self._start()
        atexit.register(self._end)
        if hasattr(os, "register_at_fork"):
            # A child would never get the library's lock, if our thread had it at the fork.
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._restart,
            )

    def _start(self) -> None:
        threading.Thread(target=self._repeat, name="aarray-metrics", daemon=True).start()

    def _restart(self) -> None:
        """What was counted before the fork is the parent's to write."""
        self._written, self._observed = stats(), batch_counts.sizes.copy()
        self._lock.release()
        self._start()

    def _repeat(self) -> None:
        while not self._has_ended:
            self.write()
            time.sleep(_SECONDS_BETWEEN_WRITES)

    def write(self) -> None:
        values, sizes = stats(), batch_counts.sizes.copy()
        with self._lock:
            if self._has_ended:
                return
            for key, gauge in self._gauges.items():
                gauge.set(values[key])
            # Another thread may have written later figures since these were read.
            for key, counter in self._counters.items():
                if (more := values[key] - self._written.get(key, 0)) > 0:
                    counter.inc(more)
                    self._written[key] = values[key]
            for size, count in sizes.items():
                for observed in range(self._observed.get(size, 0), count):
                    self._sizes.observe(size)
                    self._observed[size] = observed + 1

    def _end(self) -> None:
        self.write()
        with self._lock:
            self._has_ended = True
            for gauge in self._gauges.values():
                gauge.set(0)


_writer = functools.cache(_Writer)


class SummingCollector(Collector):
    """See `prometheus_collector`."""

    def __init__(self) -> None:
        super().__init__()
        self._files: Any = multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        _writer()

    def collect(self) -> Iterator[Any]:
        _writer().write()
        # A registry that reads the files itself would list each metric twice. Nothing public says
        # which registry is collecting.
        neighbours = getattr(sys._getframe(1).f_locals.get("self"), "_collector_to_names", {})
        if not any(isinstance(each, multiprocess.MultiProcessCollector) for each in [*neighbours]):
            ours = {family.name for family in self.describe()}
            yield from (family for family in self._files.collect() if family.name in ours)
