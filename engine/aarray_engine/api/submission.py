"""Gives an operation its place in line."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context, copy_context
from typing import Any

from aarray_engine.api import captures, pacing
from aarray_engine.errors import DeadlockError
from aarray_engine.order import deadlock
from aarray_engine.order.lines import LOWEST, Turn
from aarray_engine.order.operation import (
    COROUTINE,
    FUNCTION,
    HOLD,
    KERNEL,
    WAIT,
    WORK,
    CopyOnWrite,
    Group,
    Job,
    KeepAlive,
    Lease,
    Operation,
    VarState,
)
from aarray_engine.process import callsite, guard
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, dropping, tracing
from aarray_engine.run.engine import engine
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task

_NOTHING_BORROWED: dict[VarState, Turn] = {}


def keep_alive(var: VarState) -> KeepAlive:
    """An object to keep for as long as `var`'s value can be reached."""
    found = None if var.keep_alive_ref is None else var.keep_alive_ref()
    if found is None:
        # No other thread knows of a variable that has never been written.
        if var.last_version >= 0 and not guard.is_locked_here():
            return guard.locked(keep_alive, var)
        found = KeepAlive()
        found.lease = None
        var.keep_alive_ref = weakref.ref(found)
    return found


@uninterrupted
def line_up(
    op: Operation,
    job: Job | None = None,
    *,
    droppable: bool = False,
    prepare: Callable[[Operation], None] | None = None,
) -> Task[Any]:
    """Queue a wait, a hold or a coroutine. `prepare` is called under the lock, once in line."""
    lease = Lease([] if job is None else [job])
    inside = enter(op, exempt=op.kind not in WORK)
    try:
        enqueue(op, lease, inside)
        if prepare is not None:
            prepare(op)
        if droppable:
            dropping.hold_weakly(op, lease)
        if op.awaited:
            engine.lift(op.priority, op.awaited.values())
            engine.close_all(op.awaited.values())
        engine.advance([op])
    finally:
        lock.release()
    engine.settle()
    return Task(op, lease)


def enter(op: Operation, exempt: bool) -> tuple[Operation, ...]:
    """Give `op` the caller's modes, and take the lock once the backlog has room for it.

    Returns the holds and kernels that the caller is inside.
    """
    waiting.refuse_reentry()
    if engine.captures:
        captures.refuse(op.name)
    if not engine.clock.started:
        engine.start_clock()
    inside = context.enclosing()
    if op.kind in WORK:
        op.context, op.scopes = copy_context(), context.open_scopes()
    else:
        level = context.current_priority.get()
        # Only a raised priority counts, or waiting for background work would make it ordinary.
        op.priority = level if level > 0 or op.kind is not WAIT else LOWEST
    while True:
        lock.acquire()
        if exempt or inside or not engine.backlog.full or pacing.is_admitted.get():
            return inside
        lock.release()
        pacing.wait_for_room(op.name)


def enqueue(op: Operation, lease: Lease, inside: Sequence[Operation] = ()) -> None:
    """Join the lines of the operation's variables. Callers hold the lock."""
    borrowed = _borrowed_turns(op, inside) if inside else _NOTHING_BORROWED
    for var in op.reads if op.alone else op.writes:
        if var.copies_on_write:
            queue_copies(var, op.priority)
    op.enqueue(op.reads, op.writes, borrowed, op.alone)
    if borrowed and op.blocked and deadlock.waits_for_itself(op):
        op.leave([*op.turns], [])
        for var in set(op.writes) - borrowed.keys():
            var.last_version -= 1
        raise DeadlockError(
            f"{op.name} reads a variable held by {inside[-1]}, so it must come before the write "
            "that waits for that hold, but it also needs something that comes after that write. "
            "Hold both variables together, or make this call after the hold."
        )
    op.lease = lease
    link_leases(op, lease, op.turns)
    note_writes(op.writes, op.site)
    if engine.observers:
        tracing.follow(engine.observers, op, lease.jobs[0] if lease.jobs else None)
    engine.add(op)


def link_leases(op: Operation, lease: Lease, variables: Iterable[VarState]) -> None:
    """Keep the earlier writes to these variables wanted, and become the last write of its own."""
    for var in variables:
        kept = None if var.keep_alive_ref is None else var.keep_alive_ref()
        if kept is not None and kept.lease is not lease:
            if kept.lease is not None and kept.lease.jobs:
                lease.needs.append(kept.lease)
            if op.kind is KERNEL and (op.alone or var in op.writes):
                kept.lease = lease


def note_writes(variables: Iterable[VarState], site: callsite.Site) -> None:
    for var in variables:
        if var.next_write is not None:
            var.next_write.site, var.next_write = site, None


def place(op: Operation, job: Job | None, inside: Sequence[Operation]) -> None:
    """`line_up` for the engine's own operations. Callers hold the lock, and `settle` after."""
    enqueue(op, Lease([] if job is None else [job]), inside)
    engine.advance([op])


def queue_copies(var: VarState, priority: int, inside: Sequence[Operation] = ()) -> None:
    """Queue the copies that saves need before `var` is written. Callers hold the lock."""
    copies, var.copies_on_write = var.copies_on_write, ()
    for copy in copies:
        group = Group(KERNEL, f"a copy for {copy.name}", (var,), {})
        if copy.read_set is not None:
            copy.read_set.is_current, group.writes[copy.read_set] = False, None
        group.priority, group.context = priority, Context()
        place(group, _Copy(copy).as_only_step(group), inside)


class _Copy(Job):
    __slots__ = ("_copy",)

    def __init__(self, copy: CopyOnWrite) -> None:
        self._copy = copy

    def run(self) -> None:
        self._copy.copy(self.reads[0])


def _borrowed_turns(op: Operation, inside: Sequence[Operation]) -> dict[VarState, Turn]:
    """The turns of enclosing holds and kernels that `op` joins, instead of queueing."""
    borrowed = {}
    for outer in inside:
        enters_at_once = op.kind is HOLD and outer.kind in (FUNCTION, COROUTINE)
        for var in (*op.reads, *op.writes):
            turn = outer.turns.get(var)
            if turn is None:
                continue
            if turn.exclusive:
                if enters_at_once:
                    borrowed[var] = turn
            elif var not in op.writes and not op.alone:
                borrowed[var] = turn
            elif outer.kind is HOLD:
                raise DeadlockError(
                    f"{op.name} writes a variable that the caller holds for reading, in {outer}. "
                    f"Write after the hold, or take a write hold. {deadlock.CHILD_TASKS_COUNT}"
                )
    return borrowed
