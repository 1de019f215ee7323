"""Carries operations from their place in line to their end.

Everything here needs the engine's lock held, except `settle`, `wake_waiters`, `run_here` and the
assignments. After a change under the lock, callers call `settle` without it. Callers that may be
on the main thread are `uninterrupted`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import TypeVar

from aarray_engine import ambient, batches, callsite, failures, streams
from aarray_engine.backlog import backlog
from aarray_engine.failures import Failure
from aarray_engine.guard import lock, this_thread
from aarray_engine.interrupts import interruptibly
from aarray_engine.launchers import Launchers
from aarray_engine.operation import (
    DONE,
    LAUNCHED,
    READY,
    RUNNING,
    WAITING,
    WORK,
    Chain,
    Job,
    Operation,
    VarState,
    Waiter,
)
from aarray_engine.ready_queue import ReadyQueue, ShuffledQueue
from aarray_engine.settings import settings
from aarray_engine.streams import Flight, in_flight
from aarray_engine.tracing import traced
from aarray_engine.workers import Assignment, Workers

T = TypeVar("T")

_STRANDED_TICKS = 5
DISK_THREADS = 16


class Scheduler:
    def __init__(self) -> None:
        # The running jobs that may block or have waited. Another worker stands in for each, so
        # `settings.workers` threads are always left for kernels.
        self.blocking: set[Operation] = set()
        self.lent = 0  # Extra places for such jobs, one for each that is waiting for other work.
        self.deferred = ReadyQueue()  # Such jobs that are free to start, but found no place.
        self.workers = Workers(
            "worker",
            self._find_work,
            limit=lambda: settings.workers + len(self.blocking),
            max_idle=lambda: 2 * settings.workers,
        )
        self.disk_threads = Workers("disk", self._find_disk_work, lambda: DISK_THREADS)
        self._disk_work: deque[Assignment] = deque()
        start = partial(self._start, on_worker=False)
        self.launchers = Launchers(self.workers, start, self._has_stopped)
        self.ready = ReadyQueue()
        self.offers: deque[Assignment] = deque()  # Parts of running kernels, for idle workers.
        self.running: dict[Operation, None] = {}  # Kernels and functions; a chain's first only.
        self.waiters = 0
        self.exiting = False
        self._has_threads = True
        self._stranded_ticks = 0
        self.wakeups: deque[Callable[[], object]] = deque()
        self.use_mode()

    def forget_threads(self) -> None:
        """In a forked child, where no worker and no waiter exists."""
        self.workers.forget_threads()
        self.disk_threads.forget_threads()
        self._disk_work.clear()
        self.deferred.entries.clear()
        self.blocking.clear()
        for queue in (self.ready.entries, self.offers, self.running, self.wakeups):
            queue.clear()
        self.launchers.busy.clear()
        in_flight.clear()
        for stream in streams.every_stream:
            stream.forget_threads()
        self.waiters = self.lent = 0

    def do_without_threads(self) -> None:
        """For an exit handler that is the engine's first user, on Python 3.12."""
        self._has_threads = False
        settings.mode = "serial"

    def use_mode(self) -> None:
        entries = self.ready.entries
        self.ready = ShuffledQueue(settings.seed) if settings.mode == "shuffled" else ReadyQueue()
        for _, _, op in entries:
            self.ready.add(op)

    def advance(self, granted: list[Operation]) -> None:
        """Move granted operations on, and whatever their ends grant in turn."""
        for op in granted:  # Grows while it is walked, which spares a recursion.
            if op.state is not WAITING:
                continue  # Running in a chain already, or withdrawn.
            if in_flight and streams.follow_flights(op):
                continue
            if op.on_grant is None:
                op.state = READY
                if op.batch is None or not op.batch.open:
                    self._offer(op)
            elif op.on_grant(op):
                self.retire(op, granted)
        if not backlog.operations:  # A shuffled queue would keep those that were fused.
            self.ready.entries.clear()
        self.wake_workers()

    def _offer(self, op: Operation) -> None:
        if op.stream is None or settings.mode != "threaded" or _may_wait(op):
            self.ready.add(op)
        else:
            op.stream.ready.add(op)
            self.launchers.busy[op.stream] = None

    def end(self, op: Operation) -> None:
        """End an operation that no worker is running, wherever it stands in line."""
        granted: list[Operation] = []
        self.retire(op, granted)
        self.advance(granted)

    def retire(self, op: Operation, granted: list[Operation]) -> None:
        variables = op.turns
        op.leave(granted)
        op.state = DONE
        backlog.remove(op, variables)
        self.resolve(op)
        for follower in op.followers or ():
            follower.blocked -= 1
            if not follower.blocked:
                granted.append(follower)
        if backlog.room_waits:
            granted += backlog.satisfied_waits()
        _release_lease(op)
        op.reads = op.writes = op.scopes = ()
        op.followers = op.batch = op.on_grant = op.context = None

    def resolve(self, op: Operation) -> None:
        """Let the operation's waiters go on."""
        op.resolved = True
        if op.waiters:
            for waiter in list(op.waiters):
                self.remove_waiter(op, waiter)
                # Waking a loop is a system call, which must not be made under the lock.
                self.wakeups.append(waiter.wake)

    def add_waiter(self, op: Operation, waiter: Waiter) -> None:
        if op.waiters is None:
            op.waiters = {}
        op.waiters[waiter] = None
        self.waiters += 1
        self.lent += bool(waiter.kernels)
        self.blocking.update(waiter.kernels)
        self.release_batches(batches.open_batches.values())

    def remove_waiter(self, op: Operation, waiter: Waiter) -> None:
        if op.waiters and waiter in op.waiters:
            del op.waiters[waiter]
            self.waiters -= 1
            self.lent -= bool(waiter.kernels)

    def release_batches(self, chosen: Iterable[batches.Batch]) -> None:
        for batch in list(chosen):
            for op in batches.close(batch):
                self._offer(op)
        self.wake_workers()

    def wake_workers(self) -> None:
        if self.deferred.entries:
            for op in islice(iter(self.deferred.pop, None), self._free_places()):
                self.ready.add(op)
        if self.ready.entries or self.offers:
            self.workers.wake(self._startable() + len(self.offers))
        if self.launchers.busy:
            self.launchers.wake()
        if self._disk_work:
            self.disk_threads.wake(len(self._disk_work))

    def on_disk_thread(self, assignment: Assignment) -> None:
        self._disk_work.append(assignment)
        self.wake_workers()

    def settle(self) -> None:
        """Do what had to wait for the lock's release."""
        while True:
            self.wake_waiters()
            if settings.mode != "serial" or not this_thread.is_free:
                return
            with lock:
                op = self.ready.pop()
                if op is not None:
                    assignment = self.claim(op)
                elif self._disk_work and not self._has_threads:
                    assignment = self._disk_work.popleft()
                else:
                    return
            self.run_here(assignment)

    def claim(self, op: Operation) -> Assignment:
        """Start a granted operation, for the caller to pass to `run_here`."""
        inside = ambient.enclosing()
        if inside:  # The caller waits for it, and that wait can be part of a cycle.
            self.add_waiter(op, Waiter(lambda: None, inside))
        return self._start(op, on_worker=False)

    def run_here(self, assignment: Assignment) -> None:
        was_free, this_thread.is_free = this_thread.is_free, False
        try:
            assignment()
        finally:
            this_thread.is_free = was_free

    def rescue_stranded(self) -> None:
        """At each tick: in serial mode, give a worker the work that no caller came to run."""
        self._stranded_ticks = self._stranded_ticks + 1 if self._is_stranded() else 0
        if self._stranded_ticks >= _STRANDED_TICKS:
            self.workers.wake(1)

    def wake_waiters(self) -> None:
        while self.wakeups:
            try:
                wake = self.wakeups.popleft()
            except IndexError:  # Another thread took the last one.
                return
            wake()

    def _has_stopped(self) -> bool:
        # After the engine's exit handler, work runs only for a later handler that waits for it.
        return self.exiting and not self.waiters

    def _startable(self) -> int:
        if settings.mode == "serial" or self._has_stopped():
            return 0
        return self.ready.startable(len(self.running) > self.lent, self.waiters > 0)

    def _is_stranded(self) -> bool:
        if settings.mode != "serial" or self._has_stopped():
            return False
        return bool(self.ready.entries) and len(self.running) <= self.lent

    def _find_disk_work(self) -> Assignment | None:
        return self._disk_work.popleft() if self._disk_work else None

    def _free_places(self) -> int:
        """How many more jobs that may block can start. This bounds the number of threads."""
        return max(settings.workers + self.lent - len(self.blocking), 0)

    def _find_work(self) -> Assignment | None:
        while (self._startable() or self._is_stranded()) and (op := self.ready.pop()) is not None:
            if not _may_wait(op):
                return self._start(op, on_worker=True)
            if self._free_places():
                assignment = self._start(op, on_worker=True)
                self.blocking.add(op)
                self.wake_workers()
                return assignment
            self.deferred.add(op)
        return self.offers.popleft() if self.offers else None

    def _start(self, op: Operation, on_worker: bool) -> Assignment:
        self.running[op] = None
        lease = op.live_lease()
        job = None if lease is None else lease.job
        op.failure = op.failed_input()
        if job is None or op.failure is not None:
            return partial(self._pass_over, op, begin(op, writes=False), on_worker)
        if op.batch is None:
            return partial(self._run, op, [begin(op, writes=not job.all_or_none)], on_worker)
        chain, group = batches.gather(op, job, op.batch)
        backlog.totals["fused"] += len(group) - 1
        for member in group:
            begin(member)
        return partial(self._run_chain, group, [chain], on_worker)

    def _pass_over(self, op: Operation, job: Job | None, on_worker: bool) -> None:
        """End an operation that nobody wants, or one whose input failed."""
        with lock:
            if job is None:
                backlog.totals["dropped"] += 1
                op.failure = None
                mark_dropped(op.writes)
            elif op.failure is not None:
                mark(op, op.failure, inherited=True, writes=not job.all_or_none)
            self._finish([op], on_worker)
        self.wake_waiters()

    def _run(self, op: Operation, box: list[Job | None], on_worker: bool) -> None:
        # The job comes in a box so that it, and all it refers to, is gone before waiters wake.
        job = box.pop()
        assert job is not None and op.context is not None
        failure = interrupt = None
        flight = _new_flight(op, [op])
        run = job.run
        if not on_worker and job.may_wait:  # The user's code may not end.
            run = partial(interruptibly, run)
        try:
            op.result = op.context.run(run_inside, op, _on_stream(flight, traced((op,), run)))
        except BaseException as error:
            failure = failures.capture(error, op.name, op.site)
            interrupt = error if isinstance(error, KeyboardInterrupt) else None
        spoilt = failure is not None and job.has_written()
        all_or_none = job.all_or_none
        del job, run
        with lock:
            if failure is not None:
                mark(op, failure, spoilt=spoilt, writes=spoilt or not all_or_none)
            else:
                succeed(op, clears=all_or_none)
            self._finish([op], on_worker, flight)
        self.wake_waiters()
        if interrupt is not None and not on_worker:
            raise interrupt

    def _run_chain(self, group: dict[Operation, None], box: list[Chain], on_worker: bool) -> None:
        first = next(iter(group))
        assert first.context is not None
        unstored: list[VarState] = []
        is_private = partial(batches.is_private, group, unstored)
        flight = _new_flight(first, group)
        run = _on_stream(flight, traced([*group], partial(box.pop().run, is_private)))
        try:
            errors = first.context.run(run)
        except BaseException as error:
            errors = dict.fromkeys(range(len(group)), error)
        del run  # With the chain, and all that it refers to.
        own = {
            op: failures.capture(errors.pop(index), op.name, op.site)
            for index, op in enumerate(group)
            if index in errors
        }
        with lock:
            for op in group:
                inherited = op.failed_input()
                failure = inherited or own.get(op)
                if failure is None:
                    succeed(op, clears=True)
                else:
                    mark(op, failure, inherited=inherited is not None, spoilt=True)
                    if inherited is not None and op in own:
                        own[op].report.seen = True  # A mere consequence of the first.
            mark_dropped(unstored)
            self._finish(group, on_worker, flight)
        self.wake_waiters()

    def _finish(
        self, group: Iterable[Operation], on_worker: bool, flight: Flight | None = None
    ) -> None:
        if on_worker:
            self.workers.look_again()
        if flight is not None and not flight.has_finished:
            self.take_off(flight)
            return
        granted: list[Operation] = []
        for op in group:
            self.running.pop(op, None)
            self.blocking.discard(op)
            if op.state is not DONE:  # A fork inside the kernel may have ended it.
                self.retire(op, granted)
        self.advance(granted)

    def take_off(self, flight: Flight) -> None:
        """Leave launched operations to their stream's waiter, and release what can follow them."""
        if flight.operations[0].state is DONE:
            return
        for op in flight.operations:
            self.running.pop(op, None)
            self.blocking.discard(op)
            op.state = LAUNCHED
        granted: list[Operation] = []
        flight.take_off(granted)
        backlog.recount(flight.variables)
        self.launchers.busy[flight.stream] = None
        flight.stream.waiter.put(partial(self._land, flight))
        self.advance(granted)

    def _land(self, flight: Flight) -> None:
        failure = None
        try:
            flight.finish()
        except Exception as error:
            failure = failures.capture(
                error, flight.operations[-1].name, flight.operations[-1].site
            )
        with lock:
            flight.land()
            backlog.recount(flight.variables)
            flight.variables.clear()
            unmarked = [op for op in flight.operations if op.failure is None]
            if failure is not None:
                failure.report.seen = not unmarked
                for op in unmarked:
                    mark(op, failure, spoilt=True)
            self._finish(flight.operations, on_worker=False)
        self.wake_waiters()


def _may_wait(op: Operation) -> bool:
    lease = op.live_lease()
    return lease is not None and lease.job is not None and lease.job.may_wait


def _new_flight(first: Operation, group: Iterable[Operation]) -> Flight | None:
    if first.stream is None:
        return None
    with lock:
        return Flight(first.stream, group)


def _on_stream(flight: Flight | None, work: Callable[[], T]) -> Callable[[], T]:
    return work if flight is None else partial(flight.launch, work, settings.mode == "serial")


def begin(op: Operation, writes: bool = True) -> Job | None:
    """Mark `op` as running and take its job. If it `writes`, old failures are overwritten."""
    op.state = RUNNING
    if writes:
        for var in op.writes:
            var.failure = None
    return _release_lease(op)


def succeed(op: Operation, clears: bool = False) -> None:
    for var in op.writes:
        if clears:
            var.failure = None
        if var.failure is None:  # A hold inside the operation may have failed it.
            var.intact = True


def mark(
    op: Operation,
    failure: Failure,
    *,
    inherited: bool = False,
    spoilt: bool = False,
    writes: bool = True,
) -> None:
    """Fail `op` and, if `writes`, its outputs. Those that are `spoilt` cannot be recovered."""
    op.failure = failure
    if writes:
        for var in op.writes:
            var.failure = failure
            var.intact = var.intact and not spoilt
    if op.kind in WORK and not inherited:
        backlog.totals["failed"] += 1
    if not failure.report.seen:
        ambient.report(failure, op.scopes, inherited)


def mark_dropped(variables: Iterable[VarState]) -> None:
    for var in variables:
        if var.demand_ref is not None and var.failure is None:
            var.failure, var.intact = failures.DROPPED, False


def _release_lease(op: Operation) -> Job | None:
    lease = op.live_lease()
    op.lease = None
    if lease is None:
        return None
    job, lease.job, lease.needs = lease.job, None, None
    return job


def run_inside(op: Operation, run: Callable[[], object]) -> object:
    ambient.inside.set((op,))
    return callsite.call_from(op.site, run)


scheduler = Scheduler()
