"""What an operation leaves on the variables that it writes. It must have its turn on them."""

from __future__ import annotations

from collections.abc import Iterable

from aarray_engine.order import failures
from aarray_engine.order.failures import Failure
from aarray_engine.order.operation import Job, Operation, VarState


def overwritten(variables: Iterable[VarState]) -> None:
    """Before a write, which replaces any old failure."""
    for var in variables:
        var.failure = None


def written(variables: Iterable[VarState]) -> None:
    for var in variables:
        if var.failure is None:  # A hold inside the operation may have failed it.
            var.intact = True


def failed(variables: Iterable[VarState], failure: Failure, spoilt: bool) -> None:
    """Values that are `spoilt` cannot be recovered."""
    for var in variables:
        var.failure = failure
        var.intact = var.intact and not spoilt


def dropped(variables: Iterable[VarState]) -> None:
    for var in variables:
        if var.keep_alive_ref is not None and var.failure is None:
            var.failure, var.intact = failures.DROPPED, False


def take_jobs(op: Operation) -> list[Job]:
    """Empty the operation's lease, which a result may keep for long."""
    lease = op.live_lease()
    if lease is None:
        return []
    jobs, lease.jobs, lease.needs = lease.jobs, [], []
    return jobs
