"""Drops an operation when nobody can reach its result.

The engine holds a droppable group's lease only weakly. The keep-alives of its results and the tasks
of its steps hold it, and a lease holds those of the groups that it depends on. So reference
counting finds unreachable work, at once and transitively. A group that waits for a hold, a function
or a disk may have only some unwanted steps, so the clock frees what those alone read.
"""

from __future__ import annotations

import _thread
import weakref
from functools import partial

from aarray_engine.order import lines
from aarray_engine.order.operation import KERNEL, READY, WAIT, WAITING, Lease, Operation, VarState
from aarray_engine.process import guard
from aarray_engine.run import marks
from aarray_engine.run.engine import engine


def hold_weakly(op: Operation, lease: Lease) -> None:
    """From now on, drop `op` if its lease dies before it starts."""
    op.lease = weakref.ref(lease, partial(_lease_ended, op))


def _lease_ended(op: Operation, _lease: object) -> None:
    try:
        if op.state in (WAITING, READY):
            guard.finalise(partial(_drop, op), engine.wake_waiters)
    except KeyboardInterrupt:  # Python would ignore it here, so it is sent again.
        guard.deferred.put(_thread.interrupt_main)


def _drop(op: Operation) -> None:
    if op.state not in (WAITING, READY):
        return
    engine.backlog.totals["dropped"] += op.size if op.kind is KERNEL else 0
    writes = op.writes
    engine.end(op)
    for var in writes:
        _mark_in_turn(var)


def _mark_in_turn(var: VarState) -> None:
    """Mark a variable whose write was dropped, after those in line who need its earlier value."""
    if var.last_turn is None or var.keep_alive_ref is None:
        marks.dropped((var,))
    elif not any(op.on_grant is _mark_writes for op in var.last_turn.members):
        marker = Operation(WAIT, "a dropped write", (), (var,))
        marker.on_grant, marker.priority = _mark_writes, lines.LOWEST
        marker.enqueue((), marker.writes, {})
        engine.add(marker)


def _mark_writes(op: Operation) -> bool:
    marks.dropped(op.writes)
    return True
