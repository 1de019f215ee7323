"""Ways to put a simulated GPU into a known state."""

import aarray as aa
from aarray.core.devices import as_device
from aarray_engine import flush
from aarray_engine.order.operation import LAUNCHED
from aarray_engine.run.engine import engine
from tests.support.arrays import until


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
