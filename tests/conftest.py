import asyncio
import sys
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import aarray as aa
from aarray.backends import cpu, jit, pool
from aarray.backends.cpu import chains, tiles
from aarray.backends.jit import table
from aarray.core import dispatch
from aarray.ops.search import sorting
from aarray_engine.order import failures
from aarray_engine.order.operation import Group
from aarray_engine.process.guard import lock
from aarray_engine.run.engine import engine

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories(config, item):
    """Every async test runs on both loops."""
    if sys.platform == "win32":
        return {"asyncio": asyncio.new_event_loop}
    import uvloop

    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def engine_settings():
    """Two workers on any machine, no compiling, and nothing left for the next test."""
    chains.cache.clear()  # A test may change the sizes of tiles.
    before = aa.configure(workers=2, mode="threaded", jit=False)
    yield
    aa.configure(**before)
    try:
        aa.wait_all().result(timeout=20)
    except TimeoutError:
        pytest.fail(f"the test left work that does not finish:\n{aa.describe()}")
    except Exception:
        pass  # A failure that the test made on purpose.
    failures.unscoped.clear()
    with lock:
        engine.check()
    assert aa.stats()["holds"] == 0, aa.describe()


@pytest.fixture
def gate(engine_settings):
    """An event for kernels to wait on. It opens when the test ends, so no worker stays stuck."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def no_clock(monkeypatch):
    """A pause, as on a busy machine, does not close a group. Waits and yields still do."""
    monkeypatch.setattr(Group, "is_stale", property(lambda _: False, lambda *_: None))


@pytest.fixture(params=["threaded", "serial", "shuffled"])
def mode(request, engine_settings):
    aa.configure(mode=request.param)
    return request.param


@pytest.fixture
def tiny_tiles(monkeypatch):
    """Send arrays of a few elements down the path of large ones: queued, fused, split, pooled."""
    monkeypatch.setattr(dispatch, "INLINE_WORK", 4)
    monkeypatch.setattr(cpu, "PART_WORK", 4)
    monkeypatch.setattr(tiles, "MIN_TILE_BYTES", 32)
    monkeypatch.setattr(tiles, "MAX_TILE_BYTES", 128)
    monkeypatch.setattr(pool, "MIN_POOLED_BYTES", 16)
    monkeypatch.setattr(sorting, "_FEW_TO_SORT", 0)


@pytest.fixture
def native_runs(monkeypatch, engine_settings):
    """Turns the compiler on, and lists the hand-written loops that ran. Tests share the loops."""
    pytest.importorskip("numba")
    ran, run = [], table.Table.run

    def noted(self, loop, slots):
        if has_run := run(self, loop, slots):
            ran.append(self.structure)
        return has_run

    monkeypatch.setattr(table.Table, "run", noted)
    monkeypatch.setattr(table, "SHARED_WORK", 1)
    monkeypatch.setattr(table, "_WORK_PER_CALL", 1 << 10)
    monkeypatch.setattr(jit, "MIN_WORK", 1)
    monkeypatch.setattr(dispatch, "INLINE_WORK", 0.5)
    aa.configure(jit=True, onednn=False)
    with np.errstate(all="ignore"):
        yield ran
