"""What some work would ask of a real GPU: launches, products, waits on the host, and memory."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.cuda.standin import simulator

_TRANSFERS = ("upload", "download")
_PRODUCTS = ("gemm", "dot")


@dataclass
class Counts:
    """A CuPy function that is itself made of several kernels, such as `sort`, counts as one."""

    #: The name of each kernel, product and copy on a device. Transfers are left out.
    launched: list[str] = field(default_factory=list)
    #: The name of each call that blocked, apart from the sleep of a stream's waiter.
    waited: list[str] = field(default_factory=list)
    #: The bytes of each allocation on a device.
    allocated: list[int] = field(default_factory=list)
    #: The name of each generated kernel whose text is new to this machine.
    compiled: list[str] = field(default_factory=list)

    launches = property(lambda self: len(self.launched))
    products = property(lambda self: sum(name in _PRODUCTS for name in self.launched))
    waits = property(lambda self: len(self.waited))


@contextmanager
def counted():
    """Gives `Counts`, which are filled in on leaving. Wait for the work inside the block."""
    sim, counts = simulator.active, Counts()
    first_call, first_allocation = len(sim.calls), len(sim.allocations)
    known = len(sim.compiled)
    yield counts
    counts.compiled += [*sim.compiled.values()][known:]
    for kind, name, thread, _ in sim.calls[first_call:]:
        if kind == "launch" and name not in _TRANSFERS:
            counts.launched.append(name)
        elif kind == "block" and not thread.name.startswith("aarray-waiter"):
            counts.waited.append(name)
    counts.allocated += sim.allocations[first_allocation:]
