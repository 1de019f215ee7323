"""Work that goes on after its job has returned, on a device with queues of its own.

Once launched, an operation leaves the lines of the device's variables and is remembered on them
as a launch. The next operation on a stream is ordered after it by the device. Anything else
follows it until it has finished. Host variables stay locked until then.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from aarray_engine.order.operation import Operation, VarState
from aarray_engine.process import guard, threads
from aarray_engine.process.finalisers import when_collected
from aarray_engine.run.ready_queue import ReadyQueue

T = TypeVar("T")

# A launcher that ran far ahead would fill the device's memory, and leave priorities no choice.
MAX_LAUNCHES = 256
MAX_LAUNCHED_BYTES = 1 << 30


class SerialExecutor:
    """A thread that starts when needed and runs calls in order. Callers hold the engine's lock."""

    def __init__(self, name: str, prepare: Callable[[], object]) -> None:
        self._name = name
        self._prepare = prepare
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._started = False
        when_collected(self, self._calls.put, None)

    def put(self, call: Callable[[], object]) -> None:
        self._calls.put(call)
        self.start_if_needed()

    def start_if_needed(self) -> None:
        if not (self._started or self._calls.empty()):
            self._started = True
            guard.deferred.put(self._start)  # Not under the lock, as for a worker.

    def _start(self) -> None:
        try:
            threads.start(self._name, partial(_serve, [self._prepare], self._calls))
        except RuntimeError:  # No thread is to be had. The watcher's next tick asks again.
            self._started = False


def _serve(
    first: list[Callable[[], object]], calls: SimpleQueue[Callable[[], object] | None]
) -> None:
    guard.this_thread.is_free = False
    first.pop()()  # If the thread kept its stream's method, neither would ever end.
    while True:
        try:
            call = calls.get(timeout=threads.NAP_SECONDS)
        except Empty:
            continue
        if call is None:
            return
        call()
        del call  # An idle thread keeps nothing alive.


class Stream:
    """A device's queue, with a thread that launches and one that waits. Subclass it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.forget_threads()
        every_stream.add(self)

    def forget_threads(self) -> None:
        self.ready = ReadyQueue()
        self.launcher = SerialExecutor(f"aarray-launcher {self.name}", self.prepare_thread)
        self.waiter = SerialExecutor(f"aarray-waiter {self.name}", self.prepare_thread)
        self.is_launching = False
        self.launches = self.launched_bytes = 0

    def prepare_thread(self) -> None:
        """Called first on each of the stream's own threads. It must not raise."""

    def prepare_fork(self) -> None:
        """Called in the parent, after it has waited for the work that can finish."""

    def launch(self, launch: Launch, work: Callable[[], T]) -> T:
        """Order the stream after `launch.after`, call `work`, and then set `launch.event`."""
        raise NotImplementedError

    def finish(self, launch: Launch) -> None:
        """Block until the launch has finished, and raise if the device failed."""
        raise NotImplementedError

    def drain(self) -> None:
        """Block until the launches so far have finished and let go of their memory."""
        drained = threading.Event()
        with guard.lock:
            if not self.launches:
                return
            self.waiter.put(drained.set)
        drained.wait()

    def has_room(self) -> bool:
        return self.launches < MAX_LAUNCHES and (
            self.launches < 2 or self.launched_bytes < MAX_LAUNCHED_BYTES
        )


class Launch:
    """An operation that has been given to a stream."""

    __slots__ = (
        "after",
        "event",
        "has_failed",
        "has_finished",
        "is_started",
        "kept",
        "nbytes",
        "operation",
        "stream",
        "variables",
    )

    def __init__(self, stream: Stream, op: Operation) -> None:
        """Callers hold the engine's lock."""
        self.stream = stream
        self.operation = op
        #: Whether it locks each of the variables that it uses as a writer.
        self.variables: dict[Any, bool] = {var: _excludes(op, var) for var in op.turns}
        #: The launches on other streams that it must come after.
        self.after = {
            earlier
            for var, writes in self.variables.items()
            for earlier in conflicts(var, writes)
            if earlier.stream is not stream
        }
        self.event: Any = None
        self.is_started = False
        self.has_failed = False  # At its launch, so that the device's own report adds nothing.
        #: What must stay alive until it has finished.
        self.kept: list[object] = []
        self.nbytes = 0
        self.has_finished = False

    def run(self, work: Callable[[], T], waits: bool) -> T:
        self.is_started, self.has_finished = True, False
        try:
            return self.stream.launch(self, work)
        finally:
            if waits:
                self.finish()

    def finish(self) -> None:
        try:
            self.stream.finish(self)
        finally:
            self.has_finished = True
            self.kept.clear()
            self.after.clear()

    def leave_lines(self, granted: list[Operation]) -> None:
        """Give up the places in the lines of the device's variables."""
        for var, writes in self.variables.items():
            if var.stream is None:
                continue
            if writes:  # It comes after the variable's earlier launches, so it stands for them.
                var.launches = Launches(self)
                self.nbytes += var.nbytes
            else:
                var.launches = var.launches or Launches(None)
                var.launches.readers[self] = None
        self.operation.leave([var for var in self.variables if var.stream is not None], granted)
        self.stream.launches += 1
        self.stream.launched_bytes += self.nbytes

    def forget(self) -> None:
        """Once the device has finished it."""
        for var in self.variables:
            uses = var.launches
            if uses is not None:
                uses.readers.pop(self, None)
                if uses.writer is self:
                    uses.writer = None
                if uses.writer is None and not uses.readers:
                    var.launches = None
        self.stream.launches -= 1
        self.stream.launched_bytes -= self.nbytes


class Launches:
    """A variable's last write that is still on the device, and the reads launched since."""

    __slots__ = ("readers", "writer")

    def __init__(self, writer: Launch | None) -> None:
        self.writer = writer
        self.readers: dict[Launch, None] = {}


every_stream: weakref.WeakSet[Stream] = weakref.WeakSet()


def _excludes(op: Operation, var: VarState) -> bool:
    return op.alone or var in op.writes


def conflicts(var: VarState, writes: bool) -> Iterator[Launch]:
    """The launches that a read of `var`, or a write, must come after."""
    uses = var.launches
    if uses is not None:
        if uses.writer is not None:
            yield uses.writer
        if writes:
            yield from uses.readers


def is_being_written(var: VarState) -> bool:
    uses = var.launches
    return uses is not None and uses.writer is not None


def follow_launches(op: Operation) -> bool:
    """Keep a granted operation that is on no stream behind its variables' launches, if any."""
    if op.stream is None:
        for var in op.turns:
            for launch in conflicts(var, _excludes(op, var)):
                op.follow(launch.operation)
    return op.blocked > 0
