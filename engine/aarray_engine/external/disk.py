"""Loads and saves: work that may stall on a disk, so it has threads of its own and locks no memory.

A save takes no lock. If one of its variables is written before it ends, what it still needs of the
old value is copied first. Transfers of one file do stand in a line, which they join in call order
once the file has been found.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

from aarray_engine.api import captures, pacing, submission
from aarray_engine.api.var import Var, take_failure
from aarray_engine.errors import DeadlockError, OverloadedError
from aarray_engine.order import deadlock, failures
from aarray_engine.order.failures import Failure
from aarray_engine.order.lines import is_readable
from aarray_engine.order.operation import (
    DONE,
    RUNNING,
    TRANSFER,
    WAIT,
    CopyOnWrite,
    Job,
    Operation,
    VarState,
)
from aarray_engine.process.guard import lock
from aarray_engine.run import context, tracing
from aarray_engine.run.engine import engine
from aarray_engine.run.streams import is_being_written
from aarray_engine.settings import settings
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task


class Transfer(Job):
    """A load or a save, for `transfer`. Subclass it and define `run`."""

    #: A save has its file to itself, and the interpreter's exit waits for it.
    is_save = False
    #: Whether a load needs its file to itself too.
    is_exclusive = False
    #: Equal for transfers of one file. If None, `locate` finds it.
    file: Hashable = None
    #: The variables that it reads, as of the call, and the most that copies of them could take.
    borrows: Sequence[VarState] = ()
    nbytes = 0

    def locate(self) -> Hashable:
        """Called on a disk thread, for one transfer at a time."""
        raise NotImplementedError

    def let_go(self, var: Any) -> None:
        """Called on a worker, perhaps during `run`: copy what is still needed of `var`."""
        raise NotImplementedError


class _Pending:
    __slots__ = ("copy", "inputs", "job", "op")

    def __init__(self, op: Operation, job: Transfer) -> None:
        self.op = op
        self.job = job
        self.copy = CopyOnWrite(op.name, job.let_go)
        self.inputs: Operation | None = None  # The wait for earlier writes to what it borrows.


class _File(Var):
    __slots__ = ()

    def __repr__(self) -> str:
        return f"<File {id(self):#x}>"


class Disk:
    """Callers hold the engine's lock, but for the assignments, which disk threads run."""

    def __init__(self) -> None:
        self.pending: dict[Operation, _Pending] = {}
        self.saves: dict[Operation, None] = {}
        self.saving_bytes = 0
        self._unlocated: deque[_Pending] = deque()
        self._files: weakref.WeakValueDictionary[Hashable, _File] = weakref.WeakValueDictionary()

    def add(self, op: Operation, job: Transfer, inside: Sequence[Operation]) -> None:
        entry = _Pending(op, job)
        unready = [
            var
            for var in job.borrows
            if var.failure is not None
            or (var.last_turn is not None and not is_readable(var))
            or (var.stream is not None and is_being_written(var))
        ]
        if unready:
            entry.inputs = Operation(WAIT, op.name, unready)
            entry.inputs.on_grant, entry.inputs.priority = take_failure, op.priority
            submission.place(entry.inputs, None, inside)  # It may raise, so it comes first.
            if entry.inputs.state is not DONE:
                op.follow(entry.inputs)
        own = (entry.copy,)
        for var in job.borrows:
            if not var.copies_on_write or var.copies_on_write[-1] is not entry.copy:
                var.copies_on_write += own
        for outer in inside:  # A write may be queued behind the caller's own hold already.
            for var, turn in outer.turns.items():
                if (
                    not turn.exclusive
                    and turn.next is not None
                    and entry.copy in var.copies_on_write
                ):
                    submission.queue_copies(var, op.priority, inside)
        self.pending[op] = entry
        if job.is_save:
            self.saves[op] = None
            self.saving_bytes += job.nbytes
        op.on_grant = self._start
        op.blocked += 1  # Until it has joined its file's line.
        submission.place(op, job, ())
        if job.file is not None:
            self._join(entry, job.file)
        else:
            self._unlocated.append(entry)
            if len(self._unlocated) == 1:
                engine.on_disk_thread(self._locate_all)

    def moving(self) -> list[Operation]:
        """The transfers that wait for nothing but the disk, and that a save may wait for."""
        running = (op for op in self.pending if op.state is RUNNING)
        unlocated = (entry.op for entry in self._unlocated)
        return [
            op
            for op in (*running, *unlocated)
            if op in self.saves or any(turn.next for turn in op.turns.values())
        ]

    def awaiting_inputs(self) -> list[Operation]:
        waits = ((op, self.pending[op].inputs) for op in self.saves)
        return [op for op, inputs in waits if inputs is not None and inputs.state is not DONE]

    def end(self, op: Operation, failure: Failure | None) -> None:
        if op.state is DONE:  # The process forked, or exit gave it up.
            return
        self._forget(op)
        if failure is not None:
            engine.fail(op, failure, writes=False)
        engine.end(op)

    def forget_all(self) -> None:
        """In a forked child, which fails them."""
        for op in list(self.pending):
            self._forget(op)
        self._unlocated.clear()

    def _forget(self, op: Operation) -> None:
        entry = self.pending.pop(op)
        if entry.job.is_save:
            del self.saves[op]
            self.saving_bytes -= entry.job.nbytes
        own = (entry.copy,)
        for var in entry.job.borrows:
            copies = var.copies_on_write
            var.copies_on_write = (
                () if copies == own else tuple(x for x in copies if x is not entry.copy)
            )

    def _locate_all(self) -> None:
        while True:
            entry = self._unlocated[0]
            file = failure = None
            try:
                file = entry.job.locate()
            except BaseException as error:
                failure = failures.capture(error, entry.op.name, entry.op.site)
            with lock:
                self._unlocated.popleft()
                is_last = not self._unlocated
                if is_last:
                    engine.disk_threads.look_again()
                if failure is not None:
                    self.end(entry.op, failure)
                elif entry.op.state is not DONE:
                    self._join(entry, file)
            engine.wake_waiters()
            if is_last:
                return

    def _join(self, entry: _Pending, file: Hashable) -> None:
        op, line = entry.op, self._files.setdefault(file, _File())
        op.writes = (line,) if entry.job.is_save or entry.job.is_exclusive else ()
        op.enqueue((line,), op.writes, {})
        op.blocked -= 1
        if not op.blocked:
            engine.advance([op])
        elif deadlock.waits_for_itself(op):  # Waits that began earlier could not see this line.
            error = DeadlockError(
                f"{op.name} comes after an earlier save of the same file, which waits for the "
                f"hold or operation that waits for this {op.name}. Wait for it outside."
            )
            self.end(op, failures.capture(error, op.name, op.site))

    def _start(self, op: Operation) -> bool:
        op.state = RUNNING
        engine.on_disk_thread(partial(self._run, op))
        return False

    def _run(self, op: Operation) -> None:
        entry, failure = self.pending[op], None
        assert op.context is not None
        try:
            if entry.inputs is not None and entry.inputs.failure is not None:
                # A failure of its own: whoever saw the input's does not know of the lost save.
                raise entry.inputs.failure.exception()
            op.result = op.context.run(_run_inside, op, entry.job)
        except BaseException as error:
            failure = failures.capture(error, op.name, op.site)
        with lock:
            engine.disk_threads.look_again()
            self.end(op, failure)
        del entry, failure  # So that all that they refer to is gone before waiters wake.
        engine.wake_waiters()


def _run_inside(op: Operation, job: Transfer) -> object:
    context.inside.set((op,))
    if not op.traces:
        return job.run()
    return tracing.shown(op.traces, partial(tracing.timed, op.traces, None, job.run))


disk = Disk()


def submit(name: str, job: Transfer) -> Task[Any]:
    waiting.refuse_reentry()
    captures.refuse(name)
    if not engine.clock.started:
        engine.start_clock()
    inside = context.enclosing()
    if job.is_save and not inside:
        _wait_for_room(name)
    op = Operation(TRANSFER, name)
    op.priority = context.current_priority.get()
    op.context, op.scopes = copy_context(), context.open_scopes()
    with pacing.admitted(name), lock:
        disk.add(op, job, inside)
    engine.settle()
    is_late = engine.exiting and threading.current_thread() is threading.main_thread()
    if is_late and job.is_save and not inside and waiting.running_loop() is None:
        waiting.block(op)  # From an exit handler that runs after the engine's.
    return Task(op)


def wait_for_saves() -> Task[None]:
    """Finishes when the saves submitted so far have, and raises a failure that nobody has seen."""
    saves: list[Operation] = []

    def prepare(barrier: Operation) -> None:
        saves.extend(disk.saves)
        for op in saves:
            barrier.follow(op)

    def collect(barrier: Operation) -> bool:
        barrier.failure = failures.first_unseen(op.failure.report for op in saves if op.failure)
        return True

    barrier = Operation(WAIT, "pending saves")
    barrier.on_grant = collect
    return submission.line_up(barrier, prepare=prepare)


def _wait_for_room(name: str) -> None:
    """Saves have an account of their own, so that a slow disk refuses only further saves."""
    while True:
        with lock:
            held, oldest = disk.saving_bytes, next(iter(disk.saves), None)
            if oldest is None or held < settings.max_pending_bytes:
                return
            is_refused = settings.overload == "raise" and waiting.running_loop() is not None
            engine.backlog.totals["refused"] += is_refused
        if is_refused:
            raise OverloadedError(
                f"{name} was not submitted: unfinished saves hold {held} bytes "
                f"(max_pending_bytes={settings.max_pending_bytes}). Await one of them first, or "
                'in a notebook use configure(overload="wait").'
            )
        waiting.block(oldest)
