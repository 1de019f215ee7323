import asyncio
from contextvars import ContextVar
from pathlib import Path

import pytest

from aarray.core import devices
from tests.support.cuda import ON_GPU, gpu, sim  # noqa: F401

#: On a real GPU a test takes every dtype, and so may have to compile hundreds of kernels.
SECONDS_ON_GPU = 600


def pytest_collection_modifyitems(config, items):
    if ON_GPU and config.getoption("timeout") is None:
        for item in items:
            if item.path.is_relative_to(Path(__file__).parent):
                item.add_marker(pytest.mark.timeout(SECONDS_ON_GPU))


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
