import asyncio
from contextvars import ContextVar

import pytest

from aarray.core import devices
from tests.support.cuda import gpu, sim  # noqa: F401


def pytest_asyncio_loop_factories(config, item):
    """One loop is enough here: it meets a GPU's work only as it meets any other."""
    return {"asyncio": asyncio.new_event_loop}


@pytest.fixture
def gate(gpu, gate):  # noqa: F811
    """Opens before the simulation ends, which waits for the work that is left."""
    yield gate
    gate.set()


@pytest.fixture
def gpu_by_default(gpu, monkeypatch):  # noqa: F811
    """In every task and thread, which `default_device` would not reach."""
    monkeypatch.setattr(devices, "_default", ContextVar("device", default=gpu))
