import asyncio
import subprocess
import sys

import anyio
import numpy as np
import psutil
import pytest

import aarray as aa
from tests.support.cluster import Processes, eventually, on_one_loop, until_kept


async def test_leaving_finishes_calls_and_releases_inputs(processes, client):
    x = aa.ones(3)
    for target in (processes.address, client):
        async with aa.distributed.Cluster(target) as cluster:
            y = cluster.apply(np.sum, x)
        assert await y.item() == 3
        await until_kept(client, 0)
    with pytest.raises(RuntimeError, match="not open"):
        cluster.apply(np.sum, x)


async def test_an_exception_fails_unfinished_calls(client, remote_gate):
    with pytest.raises(KeyError):
        async with aa.distributed.Cluster(client) as cluster:
            running = cluster.apply(remote_gate.before(lambda: 1))
            await remote_gate.entered()
            raise KeyError
    with pytest.raises(aa.AarrayError, match="cluster was closed"):
        await running


async def test_a_cancel_scope_does_not_cut_the_closing_short(processes, client):
    with anyio.CancelScope() as scope:
        async with aa.distributed.Cluster(processes.address) as cluster:
            own_client = cluster._link.client
            scope.cancel()
            await anyio.sleep_forever()
    assert own_client.status == "closed"


async def test_a_killed_worker_costs_only_time(processes, cluster, remote_gate):
    x, w = aa.arange(6.0), aa.ones(1)
    y = cluster.map_rows(remote_gate.before(np.add), x, w)
    await remote_gate.entered(2)
    x *= 0
    processes.workers[-1].kill()
    processes.add_worker()
    remote_gate.open()
    assert await y.tolist() == [1, 2, 3, 4, 5, 6]
    assert await cluster.map_rows(np.add, x, w).tolist() == [1] * 6


@on_one_loop
async def test_a_lost_scheduler_fails_the_outputs(tmp_path):
    with Processes(tmp_path) as doomed:
        address = await asyncio.to_thread(lambda: doomed.address)
        async with aa.distributed.Cluster(address) as cluster:
            results = [cluster.apply(lambda: 1), cluster.map_rows(np.copy, aa.ones(2))]
            await until_kept(cluster._link.client, 1)
            doomed.scheduler.kill()
            for result in results:
                with pytest.raises(ConnectionError, match=f"scheduler at {address}"):
                    await result
            with pytest.raises(ConnectionError):
                await cluster.apply(np.copy, aa.ones(2))


@on_one_loop
async def test_the_default_cluster_is_on_loopback_and_stops(monkeypatch):
    monkeypatch.setattr("distributed.deploy.local.nprocesses_nthreads", lambda: (1, 1))
    here = psutil.Process()
    before = set(here.net_connections())
    async with aa.distributed.Cluster() as cluster:
        worker = psutil.Process(await cluster.apply(lambda: psutil.Process().pid).item())
        sockets = {*here.net_connections(), *worker.net_connections()} - before
        assert worker != here
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    await eventually(lambda: not worker.is_running())


@on_one_loop
async def test_a_cancelled_start_leaves_nothing_running(monkeypatch):
    from distributed import Scheduler

    monkeypatch.setattr("distributed.deploy.local.nprocesses_nthreads", lambda: (0, 1))
    start, started = Scheduler.start_unsafe, []

    async def cancel_once_started(scheduler):
        started.append(await start(scheduler))
        scope.cancel()

    monkeypatch.setattr(Scheduler, "start_unsafe", cancel_once_started)
    with anyio.CancelScope() as scope:
        await aa.distributed.Cluster().__aenter__()
    assert scope.cancelled_caught and [each.status.name for each in started] == ["closed"]


async def test_bad_targets_are_refused():
    with pytest.raises(TypeError, match=r"address or a distributed\.Client, not 8786"):
        await aa.distributed.Cluster(8786).__aenter__()


def test_under_trio_it_names_asyncio():
    with pytest.raises(aa.AarrayError, match="Cluster needs asyncio"):
        anyio.run(aa.distributed.Cluster().__aenter__, backend="trio")


def test_without_dask_it_names_the_extra():
    code = (
        "import asyncio, sys; sys.modules.update(dask=None, distributed=None, cloudpickle=None); "
        "import aarray as aa; asyncio.run(aa.distributed.Cluster().__aenter__())"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "aarray[distributed]" in run.stderr.splitlines()[-1]
