"""Metrics under PROMETHEUS_MULTIPROC_DIR. Each scrape is a process of its own."""

import json
import os
import subprocess
import sys

import pytest

WORKER = """
import asyncio, json, os, sys
from prometheus_client import CollectorRegistry, multiprocess
import aarray as aa

collector = aa.prometheus_collector()

async def work():
    await aa.serve.batched(lambda x: x)([1.0])
    await aa.wait_all()

asyncio.run(work())
if "fork" in sys.argv:
    if not os.fork():
        asyncio.run(work())
        sys.exit()
    os.wait()
registry = CollectorRegistry()
if "ours" in sys.argv:
    registry.register(collector)
if "theirs" in sys.argv:
    multiprocess.MultiProcessCollector(registry)
samples = [s for family in registry.collect() for s in family.samples if not s.labels]
print(json.dumps([[(s.name, s.value) for s in samples], aa.stats()]))
"""


def scrape(folder, *options):
    environment = {**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(folder)}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", WORKER, *options]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=50)
    assert not done.stderr
    samples, own = json.loads(done.stdout)
    assert len(dict(samples)) == len(samples)
    return dict(samples), own


def test_counters_add_up_over_processes_by_either_collector(tmp_path):
    first, one = scrape(tmp_path, "ours")
    assert first["aarray_queued_total"] == one["queued"]
    second, two = scrape(tmp_path, "ours", "theirs")
    assert second["aarray_queued_total"] == one["queued"] + two["queued"]
    assert second["aarray_batch_size_count"] == second["aarray_batch_size_sum"] == 2
    assert second["aarray_threads"] == two["threads"]  # The first process has gone.
    third, _ = scrape(tmp_path, "theirs")
    assert third["aarray_batch_size_count"] >= 2  # Its own is written within a second.


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_counts_only_its_own_work(tmp_path):
    samples, _ = scrape(tmp_path, "ours", "fork")
    assert samples["aarray_batch_size_count"] == 2
