"""A simulated GPU, and ways to put it into a known state."""

import contextlib
import os

import pytest

import aarray as aa
from aarray.backends.cuda import runtime
from aarray.core import devices
from aarray.core.devices import as_device
from aarray_engine import flush
from aarray_engine.order.operation import LAUNCHED
from aarray_engine.run.engine import engine
from tests.cuda import standin
from tests.support.waiting import until

ON_GPU = os.environ.get("AARRAY_TEST_GPU") == "1"
THOROUGH = ON_GPU or os.environ.get("AARRAY_TEST_THOROUGH") == "1"


def cuda_stream(purpose, device="cuda:0"):
    """CuPy's stream behind "compute", "uploads" or "downloads"."""
    return getattr(as_device(device, "test").gpu, purpose)._make()


def until_launched():
    """Wait until every operation that has not finished is on the device."""
    flush()
    until(lambda: all(op.state is LAUNCHED for op in list(engine.backlog.operations)))


def ready(values, device="cuda:0"):
    x = aa.asarray(values, device=device)
    x.wait_to_read().result()
    return x


@contextlib.contextmanager
def simulated(**machine):
    """A machine of the stand-in's, whose devices aarray forgets afterwards."""
    hosts = {name: x for name, x in devices._devices.items() if name in ("cpu", "cpu_shared")}
    with pytest.MonkeyPatch.context() as patch, standin.installed(**machine) as simulator:
        patch.setattr(devices, "_devices", hosts)
        patch.setattr(runtime, "is_started", False)
        patch.setattr(runtime, "fault", None)
        try:
            yield simulator
        finally:
            with contextlib.suppress(Exception):  # `engine_settings` reports what never ends.
                aa.wait_all().result(timeout=20)
            # A hold that has ended may still be on a stream, whose waiter needs this machine.
            until(lambda: not any(op.state is LAUNCHED for op in list(engine.backlog.operations)))


@pytest.fixture
def sim(engine_settings):
    """The stand-in for CuPy. A missing wait between its streams fails the test."""
    if ON_GPU:
        pytest.skip("it needs the simulation")
    if standin.kernels.COMPILER is None:
        pytest.skip("the simulation builds kernels with c++")
    with simulated() as simulator:
        yield simulator
    assert not simulator.races


@pytest.fixture
def gpu(request):
    """A device to compute on: a real one if AARRAY_TEST_GPU is 1, or else the stand-in's."""
    if not ON_GPU:
        request.getfixturevalue("sim")
    return "cuda:0"
