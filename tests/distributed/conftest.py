"""One real scheduler and two real workers, shared by all these tests."""

import asyncio

import pytest

import aarray as aa
from tests.support.cluster import Gate, Processes


@pytest.fixture(scope="package")
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("dask")) as started:
        started.add_worker()
        started.add_worker()
        yield started


@pytest.fixture
async def client(processes):
    from distributed import Client

    async with Client(processes.address, asynchronous=True, set_as_default=False) as connected:
        while len(await connected.nthreads()) != 2:
            await asyncio.sleep(0.02)
        yield connected


@pytest.fixture
async def cluster(client):
    async with aa.distributed.Cluster(client) as entered:
        yield entered


@pytest.fixture
def remote_gate(cluster, tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
