"""`stats()` as Prometheus metrics."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from typing import Any

from aarray.control import stats

_BUCKET = "batches_up_to_"
GAUGES = {
    "pending": "Operations that have been submitted and have not ended",
    "pending_bytes": "Memory of the arrays that pending operations use",
    "running": "Operations that are running",
    "holds": "Open holds",
    "waiters": "Tasks and threads that are waiting for an operation",
    "threads": "Worker threads",
    "pool_bytes": "Free memory that the buffer pool keeps",
    "batch_queue": "Calls that are waiting for a batch",
}
COUNTERS = {
    "inline": "Operations that ran at their call",
    "queued": "Operations that were queued",
    "fused": "Operations that joined another's chain",
    "dropped": "Operations dropped because nobody could reach their result",
    "failed": "Operations that raised an error",
    "refused": "Calls refused because the backlog was full",
    "batch_refused": "Calls refused because a batch queue was full",
}
BATCH_SIZE = "aarray_batch_size", "Items in each run of a batched function"


class Collector:
    """See `prometheus_collector`."""

    def __init__(self) -> None:
        try:
            from prometheus_client import core
        except ImportError as error:
            raise ImportError(
                "prometheus_collector needs prometheus_client: pip install 'aarray[prometheus]'"
            ) from error
        self._core = core

    def collect(self) -> Iterator[Any]:
        core, values = self._core, stats()
        sizes = [key.removeprefix(_BUCKET) for key in values if key.startswith(_BUCKET)]
        buckets = [(str(float(size)), values.pop(_BUCKET + size)) for size in sizes]
        yield core.HistogramMetricFamily(
            *BATCH_SIZE,
            buckets=[*buckets, ("+Inf", values.pop("batches"))],
            sum_value=values.pop("batch_items"),
        )
        for key, value in values.items():
            if key in COUNTERS:
                yield core.CounterMetricFamily(f"aarray_{key}", COUNTERS[key], value)
            else:
                yield core.GaugeMetricFamily(f"aarray_{key}", GAUGES.get(key, key), value)

    describe = collect  # So that a registry refuses a second collector.


def prometheus_collector() -> Collector:
    """A collector that gives `stats` to Prometheus. Pass it to a registry's ``register``.

    Each metric's name starts with ``aarray_``. The gauges are ``pending``, ``pending_bytes``,
    ``running``, ``holds``, ``waiters``, ``threads``, ``pool_bytes`` and ``batch_queue``. The
    counters, which end in ``_total``, are ``inline``, ``queued``, ``fused``, ``dropped``,
    ``failed``, ``refused`` and ``batch_refused``. The histogram ``batch_size`` has buckets from 1
    to 256.

    Raises
    ------
    ImportError
        Without the ``prometheus`` extra.
    ValueError
        If ``PROMETHEUS_MULTIPROC_DIR`` is not a folder.

    Notes
    -----
    If ``PROMETHEUS_MULTIPROC_DIR`` is set, this process writes its statistics to that folder from
    now on, once a second and at exit. This collector, the library's ``MultiProcessCollector`` and a
    registry that has both then give the sums over all processes. Counters include processes that
    have ended. One that is killed leaves its last gauges, until you call the library's
    ``mark_process_dead``.
    """
    collector = Collector()
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return collector
    return importlib.import_module("aarray.watching.multiprocess").SummingCollector()  # type: ignore[no-any-return]
