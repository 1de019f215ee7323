"""Tells observers what runs, when and where. With no observer, each hook is a single test."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import ContextVar
from time import perf_counter_ns
from typing import Any, TypeVar

from aarray_engine.order.operation import WAIT, Group, Job, Operation, VarState
from aarray_engine.process import callsite
from aarray_engine.run.streams import Stream

T = TypeVar("T")


class Span:
    """What became of one operation. Times are from `perf_counter_ns`, and 0 until they come."""

    __slots__ = (
        "end",
        "failed",
        "helpers",
        "inline",
        "lane",
        "line",
        "name",
        "on_stream",
        "stage",
        "start",
        "submitted",
    )

    def __init__(self, name: str, site: callsite.Site) -> None:
        self.name = name
        self.line = callsite.where(site)
        self.submitted = perf_counter_ns()
        self.start = self.end = 0
        #: The thread or stream, as a key and a name. None for holds and coroutines.
        self.lane: tuple[object, str] | None = None
        self.inline = self.on_stream = self.failed = False
        #: If it ran as one with other steps: its position among them, and their number.
        self.stage: tuple[int, int] | None = None
        #: The lane, start and end of each other worker's part in it.
        self.helpers: tuple[tuple[tuple[object, str], int, int], ...] = ()


class Follower:
    """An observer's interest in one operation. No method may raise."""

    __slots__ = ()

    def before(self) -> None:
        """Called just before a queued job that runs alone, on its thread."""

    def after(self) -> None:
        """Called if that job succeeds, while it still has its turn."""

    def ended(self) -> None:
        """Called last, under the engine's lock, also if the operation never ran."""


class Observer:
    """Watches the work that is submitted while it is among the engine's `observers`."""

    #: If true, it sees only the work of the task that opened it, and of the tasks started there.
    is_local = False
    #: If true, each step that it sees is a group of its own, and runs outside the engine's lock.
    intrudes = False

    def __init__(self) -> None:
        self.pending: dict[Operation, None] = {}  # Of the task that opened it.

    def follow(
        self, span: Span, reads: Collection[VarState], writes: Collection[VarState], work: Any
    ) -> Follower:
        """Called under the engine's lock. `work` is a job, an inline kernel's arguments or None."""
        raise NotImplementedError


#: The observers that this task, or one that started it, has opened.
opened: ContextVar[tuple[Observer, ...]] = ContextVar("aarray observers", default=())


class _ThisThread(threading.local):
    is_cheap = False  # Whether the job about to be submitted would have run inline.


_this_thread = _ThisThread()


class Trace:
    """The span of a step or an operation, and who follows it."""

    __slots__ = ("followers", "is_cheap", "is_solitary", "owners", "span")

    def __init__(self, op: Operation, job: Job | None, watching: Sequence[Observer]) -> None:
        seen = job if job is not None and isinstance(op, Group) else op
        self.span = span = Span(seen.name, seen.site)
        reads = getattr(job, "borrows", seen.reads)  # A save stands in no line of what it reads.
        self.followers = [each.follow(span, reads, seen.writes, job) for each in watching]
        self.is_solitary = any(each.intrudes for each in watching)
        self.is_cheap, _this_thread.is_cheap = _this_thread.is_cheap and op.stream is None, False
        self.owners = [each for each in watching if each in opened.get()]
        for owner in self.owners:
            owner.pending[op] = None

    def ended(self, op: Operation) -> None:
        span = self.span
        if span.on_stream or not span.end:
            span.end = perf_counter_ns()
        span.failed |= op.failure is not None
        for owner in self.owners:
            owner.pending.pop(op, None)
        for follower in self.followers:
            follower.ended()


def watching(observers: Sequence[Observer]) -> list[Observer]:
    """Those that see the caller's work."""
    return [each for each in observers if not each.is_local or each in opened.get()]


def _this_lane() -> tuple[object, str]:
    # Not `current_thread`'s `ident`, which a later thread may have too.
    thread = threading.current_thread()
    return thread, thread.name


def follow(observers: Sequence[Observer], op: Operation, job: Job | None) -> None:
    """Trace `op`, or its step `job`. Callers hold the engine's lock."""
    if op.kind is not WAIT and (found := watching(observers)):
        trace = Trace(op, job, found)
        op.traces += (trace,)
        if job is not None:
            job.trace = trace


def started(op: Operation) -> None:
    """For a hold or a coroutine, which runs on no thread of the engine's."""
    for trace in op.traces:
        trace.span.start = perf_counter_ns()


def inline(
    observers: Sequence[Observer],
    name: str,
    kernel: Callable[..., object],
    reads: Iterable[VarState],
    writes: Sequence[VarState],
) -> Callable[..., object] | None:
    """What `run_now` should call in place of `kernel`. None if it must be submitted instead."""
    found = watching(observers)
    if any(each.intrudes for each in found):
        _this_thread.is_cheap = True
        return None

    def run(*arguments: object) -> None:
        span = Span(name, callsite.caller())
        followers = [each.follow(span, tuple(reads), writes, arguments) for each in found]
        span.lane, span.inline, span.failed = _this_lane(), True, True
        span.submitted = span.start = perf_counter_ns()
        try:
            kernel(*arguments)
            span.failed = False
        finally:
            span.end = perf_counter_ns()
            for follower in followers:
                follower.ended()

    return run if found else kernel


def timed(traces: Sequence[Trace | None], stream: Stream | None, work: Callable[[], T]) -> T:
    """Call `work`, which runs what these trace as one."""
    for follower in intruders(traces):
        follower.before()
    token = running.set(next((trace.span for trace in traces if trace is not None), None))
    start = perf_counter_ns()
    try:
        result = work()
    finally:
        end = perf_counter_ns()
        running.reset(token)
        for position, trace in enumerate(traces):
            if trace is not None:
                span = trace.span
                span.start, span.end, span.on_stream = start, end, stream is not None
                span.lane = _this_lane() if stream is None else (stream, stream.name)
                span.stage = (position, len(traces)) if len(traces) > 1 else None
    return result


def intruders(traces: Sequence[Trace | None]) -> Sequence[Follower]:
    """The followers that are called before and after the work."""
    first = traces[0]
    return first.followers if first is not None and first.is_solitary else ()


def shown(traces: Sequence[Trace | None], work: Callable[[], T]) -> T:
    """Call `work`, which includes `timed`, and then let its followers see the results."""
    result = work()
    token = opened.set(())  # Or their own calls would be shown to them, without end.
    try:
        for follower in intruders(traces):
            follower.after()
    finally:
        opened.reset(token)
    return result


#: The span of the kernel that is running, for the workers that help it.
running: ContextVar[Span | None] = ContextVar("aarray span", default=None)


def helped(span: Span, start: int) -> None:
    """Note this worker's part in a kernel. Callers hold the engine's lock."""
    span.helpers += ((_this_lane(), start, perf_counter_ns()),)
