"""The variable as users see it."""

from __future__ import annotations

import weakref

from aarray_engine.api import captures
from aarray_engine.api.holds import READ_HOLD, WRITE_HOLD, Hold
from aarray_engine.api.submission import line_up, queue_copies
from aarray_engine.order.lines import is_readable
from aarray_engine.order.operation import (
    COROUTINE,
    FUNCTION,
    RUNNING,
    SHORT_WORK,
    WAIT,
    Group,
    NextWrite,
    Operation,
    VarState,
)
from aarray_engine.process.guard import lock, locked
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.run.streams import conflicts, is_being_written
from aarray_engine.wait.task import Task, completed
from aarray_engine.wait.waiting import flush, refuse_reentry


class Var(VarState):
    """A fair read/write lock with a version, which orders work on any state of yours.

    Name it in the `reads` or `writes` of `push`. Readers share it, a writer is alone, and they are
    served in call order. Every array has one, as `Array.var`. Make a new one with ``Var()``.
    """

    __slots__ = ("__weakref__",)

    @property
    def version(self) -> int:
        """The number of writes submitted so far, which names the value that a read would see."""
        if engine.captures and (capture := captures.current()) is not None:
            return self.last_version + int(capture.writes[self])
        for op in context.enclosing():
            turn = op.turns.get(self)
            if turn is not None and not turn.exclusive:
                return turn.version
        return self.last_version

    @property
    def is_ready(self) -> bool:
        """Whether every write submitted so far has ended, well or badly."""
        if is_readable(self) and not is_being_written(self):
            return True
        flush()
        turns = (op.turns.get(self) for op in context.enclosing())
        return any(turn is not None and not turn.exclusive for turn in turns)

    @property
    @uninterrupted
    def is_held(self) -> bool:
        """Whether the user's own code, on any thread, has its turn: a hold or a pushed function."""
        with lock:
            turn = self.last_turn
            while turn is not None and turn.previous is not None:
                turn = turn.previous
            return turn is not None and any(
                op.state is RUNNING
                and (op.kind in (FUNCTION, COROUTINE) or op.name in (READ_HOLD, WRITE_HOLD))
                for op in turn.members
            )

    def watch(self) -> NextWrite:
        """An object that will name the line of the next write."""
        return locked(_next_write, self)

    def wait_to_read(self) -> Task[None]:
        """A task that ends when earlier writes have, and raises the variable's failure."""
        if engine.captures:
            captures.refuse("a wait, or a shape that depends on the data,")
        if (task := locked(_wait_with_no_operation, self)) is not None:
            return task
        op = Operation(WAIT, "wait_to_read", (self,))
        op.on_grant = take_failure
        return line_up(op, droppable=True)

    def wait_to_write(self) -> Task[None]:
        """A task that ends when earlier writes and reads have, and raises any failure."""
        if self.copies_on_write:
            _queue_copies(self)
        # It stands in line as a reader, so later readers do not queue behind it.
        op = Operation(WAIT, "wait_to_write", (self,))
        op.on_grant = _outlast_readers
        return line_up(op, droppable=True, prepare=_follow_readers)

    def read(self) -> Hold[None]:
        """Hold the variable for reading, in an ``async with`` or ``with`` block."""
        return Hold((self,), (), lambda: None)

    def write(self) -> Hold[None]:
        """Hold the variable alone, in a block. An exception that leaves the block fails it."""
        return Hold((), (self,), lambda: None)

    def recover(self) -> None:
        """Queue a write that clears the failure left by a skipped write. See `Array.recover`."""
        op = Operation(WAIT, "recover", (), (self,))
        op.on_grant = _clear_failure
        line_up(op)

    def __repr__(self) -> str:
        return f"<Var {id(self):#x} version {self.last_version}>"


def _next_write(var: Var) -> NextWrite:
    var.next_write = var.next_write or NextWrite()
    return var.next_write


def _wait_with_no_operation(var: Var) -> Task[None] | None:
    """A task that is done, or one that ends with the group that writes `var` last."""
    turn = var.last_turn
    if turn is None or not turn.exclusive:
        is_ready = var.failure is None and is_readable(var) and not is_being_written(var)
        return completed(None) if is_ready else None
    group = next(iter(turn.members))
    kept = var.keep_alive_ref and var.keep_alive_ref()
    if not isinstance(group, Group) or kept is None or var not in group.writes or group.stream:
        return None
    if context.holds(var):
        return None
    if group.work > SHORT_WORK and var not in group.last_writes:
        return None  # The group lets go of it before it ends.
    readers = group.readers = group.readers or {}
    task = readers[var]() if var in readers else None
    if task is None:
        task = Task(group, kept)
        group.modes = None  # A later step must not change what this wait sees.
        readers[var] = weakref.ref(task)
    return task


@uninterrupted
def _queue_copies(var: Var) -> None:
    refuse_reentry()
    with lock:
        queue_copies(var, context.current_priority.get())


def take_failure(op: Operation) -> bool:
    op.failure = op.failed_input()
    return True


def _follow_readers(op: Operation) -> None:
    ((var, turn),) = op.turns.items()
    launched = (launch.operation for launch in conflicts(var, writes=True))
    for reader in (*turn.members, *launched):
        if reader.sequence < op.sequence and reader.kind is not WAIT:
            op.follow(reader)


def _outlast_readers(op: Operation) -> bool:
    _follow_readers(op)  # Again: a writer that withdrew may have uncovered earlier readers.
    return not op.blocked and take_failure(op)


def _clear_failure(op: Operation) -> bool:
    (var,) = op.writes
    if var.intact:
        var.failure = None
    return True
