"""Fork and exit, and the saves that exit waits for."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from aarray_engine.errors import AarrayError
from aarray_engine.external.disk import Transfer, disk, submit
from aarray_engine.order import failures
from aarray_engine.order.operation import (
    DONE,
    FUNCTION,
    HOLD,
    KERNEL,
    LAUNCHED,
    READY,
    RUNNING,
    TRANSFER,
    WAIT,
    Operation,
)
from aarray_engine.process import guard, interrupts, threads
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import interruptibly, uninterrupted
from aarray_engine.run import context, streams
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task

_POLL_SECONDS = 0.002
_KEEPER_SECONDS = 0.05

_keeper: threading.Thread | None = None


def install() -> None:
    atexit.register(_before_exit)
    if hasattr(os, "register_at_fork"):
        # So that the child's copy of the engine is not halfway through a change.
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=_reset
        )
        os.register_at_fork(before=_before_fork)  # The last to be registered is the first to run.


@uninterrupted
def transfer(name: str, job: Transfer) -> Task[Any]:
    """Queue a load or a save for a disk thread. It is never dropped."""
    global _keeper
    task = submit(name, job)
    if job.is_save:
        with lock:
            if _keeper is not None or threads.is_exiting():
                return task
            _keeper = keeper = threading.Thread(None, _keep_alive, "aarray-saves", daemon=False)
        try:
            keeper.start()
        except RuntimeError:  # No thread is to be had, which leaves the save to `_before_exit`.
            _keeper = None
    return task


def _keep_alive() -> None:
    """Not a daemon: multiprocessing's children skip `atexit`, and 3.12 starts no thread in it."""
    global _keeper
    while not threads.is_exiting():
        time.sleep(_KEEPER_SECONDS)
        with lock:
            if not disk.saves:
                _keeper = None
                return
    _finish_saves(gives_up=False)


@uninterrupted
def _before_fork() -> None:
    """Wait for the array work that can finish. A pushed function may never, so it is left."""
    in_kernel = any(op.kind is not HOLD for op in context.enclosing())
    if not in_kernel and waiting.running_loop() is None and not guard.is_locked_here():
        _drain(_earlier_kernels(), math.inf)
    for stream in [*streams.every_stream]:
        stream.prepare_fork()


def _earlier_kernels() -> Callable[[Operation], bool]:
    """A test for the kernels submitted so far, and those that earlier work waits for."""
    with lock:
        earlier = set(engine.backlog.operations)

    def is_needed(op: Operation) -> bool:
        waiters = op.waiters or ()
        awaited = any(held in earlier for waiter in waiters for held in waiter.holding)
        return op.kind is KERNEL and (op in earlier or awaited)

    return is_needed


def _finish_saves(gives_up: bool) -> None:
    """Disks and kernels get all the time that they need. The user's own code may never end."""
    with lock:
        saves = list(disk.saves)
    is_earlier_kernel = _earlier_kernels()

    def are_pending() -> bool:
        while saves and saves[-1].state is DONE:
            saves.pop()
        return bool(saves)

    def is_needed(op: Operation) -> bool:
        return are_pending() and (op.kind is TRANSFER or is_earlier_kernel(op))

    def is_stuck() -> bool:
        with lock:
            return are_pending() and not any(map(is_needed, _moving()))

    _drain(is_needed, math.inf)
    while gives_up and are_pending():
        deadline = time.monotonic() + settings.exit_timeout
        while is_stuck() and time.monotonic() < deadline:
            interruptibly(time.sleep, _POLL_SECONDS)
        with lock:
            for op in disk.awaiting_inputs() if is_stuck() else ():
                error = AarrayError(
                    f"{op.name} was given up at exit: it waits for a hold, a coroutine or a "
                    "pushed function that did not end within exit_timeout"
                )
                disk.end(op, failures.capture(error, op.name, op.site))
        _drain(is_needed, math.inf)


def _drain(is_needed: Callable[[Operation], bool], timeout: float) -> None:
    """Wait until no needed operation is running or free to start."""
    deadline = time.monotonic() + timeout
    lent = 0
    try:
        while time.monotonic() < deadline:
            with lock:
                # Other functions that are stuck must not keep a needed one from starting.
                others = sum(op.kind is FUNCTION and not is_needed(op) for op in engine.running)
                engine.lent += others - lent
                lent = others
                engine.close_all()
                if not any(map(is_needed, _moving())):
                    return
            interruptibly(time.sleep, _POLL_SECONDS)
    finally:
        with lock:
            engine.lent -= lent


def _moving() -> list[Operation]:
    """The operations that are running or free to start, less kernels that are in a wait."""
    stalled: set[Operation] = set()
    if engine.lent:
        for op in engine.backlog.operations:
            for waiter in op.waiters or ():
                stalled.update(waiter.holding)
    entries = (*engine.ready.entries, *engine.deferred.entries)
    ready = [op for _, _, op in entries if op.state is READY]
    if engine.launchers.busy:
        on_streams = (op for op in engine.backlog.operations if op.stream or op.state is LAUNCHED)
        ready += (op for op in on_streams if op.state in (READY, LAUNCHED))
    return [op for op in (*engine.running, *ready, *disk.moving()) if op not in stalled]


def _reset() -> None:
    """In a forked child: forget the parent's threads, and fail the work that was left."""
    global _keeper
    try:
        own = context.enclosing()
        left = [op for op in engine.backlog.operations if op not in own]
        interrupts.forget_threads()
        engine.forget_threads()
        disk.forget_all()
        _keeper = None
        guard.deferred = SimpleQueue()  # The parent's watcher may have left the old one locked.
        for report in failures.unscoped:
            report.logged = True  # The parent does that.
        failures.unscoped.clear()
        failures.unscoped.collectors = 0
        for op in left:
            _fail_in_child(op)
    finally:
        lock.release()


def _fail_in_child(op: Operation) -> None:
    if op.state is DONE:
        return
    error = AarrayError(
        f"the process forked before {op.name} finished, so it has no result in the child. "
        "Wait for it before forking."
    )
    failure = failures.capture(error, op.name, op.site)
    failure.report.seen = True
    started = op.state in (RUNNING, LAUNCHED)
    changes_nothing = op.kind is WAIT or (op.kind is HOLD and not started)
    engine.fail(op, failure, spoilt=started, writes=not changes_nothing)
    engine.retire(op, [])


@uninterrupted
def _before_exit() -> None:
    # Of the pending work, only a pushed function or a save can matter once the process has gone.
    with lock:
        functions = [op for op in engine.backlog.operations if op.kind is FUNCTION]

    def is_needed(_op: Operation) -> bool:
        while functions and functions[-1].state is DONE:
            functions.pop()
        return bool(functions)

    try:
        _drain(is_needed, settings.exit_timeout)
        _finish_saves(gives_up=True)
    except KeyboardInterrupt:
        with lock:
            lost = [repr(op) for op in disk.saves]
        for save in lost:
            failures.logger.error("Ctrl-C ended the wait for %s, which may be lost", save)
    # A library that is unloaded under a running kernel, as BLAS would be, can crash or hang.
    with lock:
        engine.exiting = True
    with contextlib.suppress(KeyboardInterrupt):
        _drain(_is_running_kernel, settings.exit_timeout)
    with lock:
        reports = list(failures.unscoped)
    for report in reports:
        report.log()


def _is_running_kernel(op: Operation) -> bool:
    return op.kind is KERNEL and op.state in (RUNNING, LAUNCHED)
