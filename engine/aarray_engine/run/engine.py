"""The engine's state, and how an operation goes from its place in line to its end.

Everything here needs the lock held, except `settle`, `wake_waiters`, `run_here`, `run_urgent` and
the assignments. After a change under the lock, callers call `settle` without it. Callers that may
be on the main thread are `uninterrupted`.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from aarray_engine.errors import AarrayError
from aarray_engine.order import failures, lines, priorities
from aarray_engine.order.backlog import Backlog
from aarray_engine.order.failures import Failure
from aarray_engine.order.operation import (
    DONE,
    HOLD,
    LAUNCHED,
    READY,
    RUNNING,
    WAITING,
    WORK,
    Group,
    Operation,
    Waiter,
)
from aarray_engine.process.guard import lock, this_thread
from aarray_engine.run import context, marks, streams
from aarray_engine.run.clock import Clock
from aarray_engine.run.execution import Execution, private_variables, wanted_steps
from aarray_engine.run.launchers import Launchers
from aarray_engine.run.ready_queue import ReadyQueue, ShuffledQueue
from aarray_engine.run.tracing import Observer
from aarray_engine.run.workers import Assignment, Workers
from aarray_engine.settings import settings

_PRUNED_PER_TICK = 64
_STRANDED_TICKS = 5
DISK_THREADS = 16


class Engine:
    def __init__(self) -> None:
        self.backlog = Backlog()
        self.open_groups: dict[Group, None] = {}
        self.ready = ReadyQueue()
        self.running: dict[Operation, None] = {}
        # The running groups that may block or have waited. Another worker stands in for each, so
        # `settings.workers` threads are always left for kernels.
        self.blocking: set[Operation] = set()
        self.lent = 0  # Extra places for such groups, one for each that is waiting for other work.
        self.deferred = ReadyQueue()  # Such groups that are free to start, but found no place.
        self._started: deque[Assignment] = deque()  # Such groups that await their thread.
        self.offers: deque[Assignment] = deque()  # Parts of running kernels, for idle workers.
        self._disk_work: deque[Assignment] = deque()
        self.waiters = 0
        self.wakeups: deque[Callable[[], object]] = deque()
        self.observers: list[Observer] = []
        self.abandon_listeners: list[Callable[[Operation], object]] = []
        #: Groups that may wait for long, in the order in which the clock looks for dead steps.
        self.held_up: dict[Group, None] = {}
        self.captures: set[object] = set()  # Those of every task that are open.
        self.calls = 0
        self.exiting = False
        self._sequence = itertools.count()
        self._has_threads = True
        self._stranded_ticks = 0

        self.workers = Workers(
            "worker",
            self._find_work,
            limit=lambda: settings.workers + len(self.blocking),
            max_idle=lambda: 2 * settings.workers,
        )
        self.disk_threads = Workers("disk", self._find_disk_work, lambda: DISK_THREADS)
        start = partial(self._start, on_worker=False)
        self.launchers = Launchers(self.workers, start, self._has_stopped)
        self.clock = Clock(self._tick)
        self.use_mode()

    def start_clock(self) -> None:
        """Callers must not hold the lock."""
        if not self.clock.start():  # An exit handler is the first user, on Python 3.12.
            self._has_threads = False
            settings.mode = "serial"

    def forget_threads(self) -> None:
        """In a forked child, where no worker and no waiter exists."""
        self.workers.forget_threads()
        self.disk_threads.forget_threads()
        self.clock.forget_thread()
        for op in self.backlog.operations:
            op.waiters = None
            if op.state is LAUNCHED and op.launch is not None:
                op.launch.forget()
        for stream in streams.every_stream:
            stream.forget_threads()
        for queue in (self.ready.entries, self.deferred.entries, self.running, self.blocking):
            queue.clear()
        for work in (self._started, self.offers, self._disk_work, self.wakeups):
            work.clear()
        self.launchers.busy.clear()
        self.backlog.room_waits.clear()
        self.waiters = self.lent = 0

    def use_mode(self) -> None:
        entries = self.ready.entries
        self.ready = ShuffledQueue(settings.seed) if settings.mode == "shuffled" else ReadyQueue()
        for _, _, op in entries:
            self.ready.add(op)

    def check(self) -> None:
        """Assert the invariants, for tests."""
        operations = self.backlog.operations
        for op in operations:
            lines.check(op)
            behind = sum(turn.previous is not None for turn in op.turns.values())
            assert op.blocked >= behind and not (behind and op.state is not WAITING), op
            assert op.is_open == (op in self.open_groups), op
        assert self.backlog.count == sum(op.size for op in operations if op.kind in WORK)
        assert self.waiters == sum(len(op.waiters or ()) for op in operations)
        assert operations.keys() >= {*self.running, *self.open_groups, *self.blocking}

    # From its place in line to a worker

    def add(self, op: Operation) -> None:
        """Take charge of an operation that has just joined its lines."""
        op.sequence = next(self._sequence)
        self.backlog.add(op)
        if not self.clock.ticking:
            self.clock.rouse()
        if op.blocked:
            self.lift(op.priority, priorities.ahead_of(op))
            if self.open_groups:
                self.close_all([each for each in op.blockers() if each.is_open])

    def lift(self, level: int, waited_for: Iterable[Operation]) -> None:
        for op in priorities.inherit(level, waited_for):
            if op.state is READY and op.on_grant is None and settings.mode != "shuffled":
                self._offer(op)  # Its earlier entry will be skipped.

    def close(self, group: Group) -> None:
        """Give an open group no more steps. The caller starts it, if it is not blocked."""
        group.is_open, group.modes = False, None
        if group.stream is not None:
            group.private_at_close = private_variables(group, group.writes)
        del self.open_groups[group]

    def close_all(self, groups: Iterable[Operation] | None = None) -> None:
        """Let these start, or every open group."""
        free = []
        for group in list(self.open_groups if groups is None else groups):
            if group.is_open:
                assert isinstance(group, Group)
                self.close(group)
                if not group.blocked:
                    free.append(group)
        self.advance(free)

    def advance(self, granted: Sequence[Operation]) -> None:
        """Move granted operations on, and whatever their ends grant in turn."""
        granted = list(granted)
        for op in granted:  # Grows while it is walked, which spares a recursion.
            if op.state is not WAITING or op.is_open or op.blocked:
                continue
            if self.launchers.busy and streams.follow_launches(op):
                continue
            if op.on_grant is None:
                op.state = READY
                self._offer(op)
            elif op.on_grant(op):
                self.retire(op, granted)
        if not self.backlog.operations:  # A shuffled queue would keep those that were dropped.
            self.ready.entries.clear()
        self.wake_workers()

    def _offer(self, op: Operation) -> None:
        if op.stream is None or settings.mode != "threaded" or _may_wait(op):
            self.ready.add(op)
        else:
            op.stream.ready.add(op)
            self.launchers.busy[op.stream] = None

    def wake_workers(self) -> None:
        if self.deferred.entries:
            for op in itertools.islice(iter(self.deferred.pop, None), self._free_places()):
                self.ready.add(op)
        if self.ready.entries or self.offers or self._started:
            self.workers.wake(self._startable() + len(self.offers) + len(self._started))
        if self.launchers.busy:
            self.launchers.wake()
        if self._disk_work:
            self.disk_threads.wake(len(self._disk_work))

    def on_disk_thread(self, assignment: Assignment) -> None:
        self._disk_work.append(assignment)
        self.wake_workers()

    def _has_stopped(self) -> bool:
        # After the engine's exit handler, work runs only for a later handler that waits for it.
        return self.exiting and not self.waiters

    def _startable(self) -> int:
        if settings.mode == "serial" or (self.exiting and self._has_stopped()):
            return 0
        return self.ready.startable(len(self.running) > self.lent, self.waiters > 0)

    def _is_stranded(self) -> bool:
        if settings.mode != "serial" or self._has_stopped():
            return False
        return bool(self.ready.entries) and len(self.running) <= self.lent

    def _free_places(self) -> int:
        """How many more groups that may block can start. This bounds the number of threads."""
        return max(settings.workers + self.lent - len(self.blocking), 0)

    def _find_disk_work(self) -> Assignment | None:
        return self._disk_work.popleft() if self._disk_work else None

    def _find_work(self) -> Assignment | None:
        if self._started:
            return self._started.popleft()
        while self.ready.entries and (self._startable() or self._is_stranded()):
            op = self.ready.pop()
            if op is not None and not _may_wait(op):
                return self._start(op, on_worker=True)
            if op is not None and (assignment := self._start_blocking(op)):
                self.wake_workers()
                return assignment
        return self.offers.popleft() if self.offers else None

    def _start_blocking(self, op: Operation) -> Assignment | None:
        if not self._free_places():
            self.deferred.add(op)
            return None
        self.blocking.add(op)
        return self._start(op, on_worker=True)

    def _start(self, op: Operation, on_worker: bool) -> Assignment:
        assert isinstance(op, Group)
        self.running[op] = None
        return Execution(self, op, on_worker).run

    # Work on a thread that is not taking it from the queue

    def claim(self, op: Operation) -> Assignment:
        """Start a granted group, for the caller to pass to `run_here`."""
        inside = context.enclosing()
        if inside:  # The caller waits for it, and that wait can be part of a cycle.
            self.add_waiter(op, Waiter(lambda: None, inside))
        return self._start(op, on_worker=False)

    def run_here(self, assignment: Assignment) -> None:
        was_free, this_thread.is_free = this_thread.is_free, False
        try:
            assignment()
        finally:
            this_thread.is_free = was_free

    def run_urgent(self, paused: Operation) -> None:
        """Between two pieces of a worker's long job: start whatever has a higher priority."""
        while settings.mode == "threaded" and self.ready.has_above(paused.priority):
            with lock:
                op = self.ready.pop_above(paused.priority) if self._startable() else None
                if op is None:
                    return
                if _may_wait(op):  # It needs a thread of its own, since it may wait for this job.
                    self._started.extend(filter(None, [self._start_blocking(op)]))
                    self.wake_workers()
                    continue
                assignment = self._start(op, on_worker=False)
            assignment()

    def settle(self) -> None:
        """Do what had to wait for the lock's release."""
        while True:
            if self.wakeups:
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

    # Waiters

    def add_waiter(self, op: Operation, waiter: Waiter) -> None:
        if op.waiters is None:
            op.waiters = {}
        op.waiters[waiter] = None
        self.waiters += 1
        for held in waiter.holding:
            held.note_wait(waiter, op)
        if waiter.kernels:
            self.lent += 1
            self.blocking.update(waiter.kernels)

    def remove_waiter(self, op: Operation, waiter: Waiter) -> None:
        if op.waiters and waiter in op.waiters:
            del op.waiters[waiter]
            self.waiters -= 1
            self.lent -= bool(waiter.kernels)
            for held in waiter.holding:
                (held.awaited or {}).pop(waiter, None)

    def resolve(self, op: Operation) -> None:
        """Let the operation's waiters go on."""
        op.resolved = True
        if op.waiters:
            for waiter in list(op.waiters):
                self.remove_waiter(op, waiter)
                # Waking a loop is a system call, which must not be made under the lock.
                self.wakeups.append(waiter.wake)

    def wake_waiters(self) -> None:
        while self.wakeups:
            try:
                wake = self.wakeups.popleft()
            except IndexError:  # Another thread took the last one.
                return
            wake()

    # The end of an operation

    def end(self, op: Operation) -> None:
        """End an operation that has run, or one that never will, wherever it stands in line."""
        granted: list[Operation] = []
        if op.state is not DONE:  # A fork inside a kernel may have ended it.
            self.retire(op, granted)
        self.advance(granted)

    def retire(self, op: Operation, granted: list[Operation]) -> None:
        variables = [*op.turns]
        op.leave(variables, granted)
        if isinstance(op, Group):
            op.leave(op.writes, granted)
            self.open_groups.pop(op, None)
            self.running.pop(op, None)
            self.blocking.discard(op)
            self.held_up.pop(op, None)
            op.is_open = False
            op.first_turn = op.modes = op.readers = op.last_family = op.obstacle = None
            op.ahead = op.ancestors = frozenset()
            op.last_writes = ()
        op.state = DONE
        self.backlog.remove(op, variables)
        self.resolve(op)
        for follower in op.followers or ():
            follower.blocked -= 1
            if not follower.blocked:
                granted.append(follower)
        if self.backlog.room_waits:
            granted += self.backlog.satisfied_waits()
        marks.take_jobs(op)
        op.reads = op.writes = op.scopes = op.traces = op.private_at_close = ()
        op.lease = op.followers = op.awaited = op.on_grant = op.context = op.launch = None

    def fail(
        self,
        op: Operation,
        failure: Failure,
        *,
        inherited: bool = False,
        spoilt: bool = False,
        writes: bool = True,
    ) -> None:
        """Fail `op` and, if `writes`, its outputs. Those that are `spoilt` cannot be recovered."""
        op.failure = failure
        marks.failed(op.writes if writes else (), failure, spoilt)
        self.report(op, failure, inherited)

    def report(self, op: Operation, failure: Failure, inherited: bool) -> None:
        if op.kind in WORK and not inherited:
            self.backlog.totals["failed"] += 1
        if not failure.report.seen:
            context.report(failure, op.scopes, inherited)

    def abandon(self, op: Operation, error: BaseException) -> None:
        """End a hold or coroutine that will never go on."""
        if op.state is DONE:
            return
        for listener in self.abandon_listeners:
            listener(op)
        entered = op.state is RUNNING
        if op.kind is HOLD and not (entered and op.writes):
            self.end(op)
            return
        failure = failures.capture(error, op.name, op.site)

        def fail(op: Operation) -> bool:
            self.fail(op, failure, spoilt=entered)
            return True

        if op.state is WAITING:
            # Its outputs are marked in their turn, not under the operations ahead of it.
            self.backlog.detach_from_loop(op)
            op.on_grant = fail
        else:
            fail(op)
            self.end(op)

    def _leave_unneeded(self, group: Group) -> None:
        """Let writers at what only the waiting group's unwanted steps read."""
        turns, lease = group.turns.items(), group.live_lease()
        contested = {var for var, turn in turns if turn.next and not turn.previous}
        if contested and lease and group.size > 1 and group.state is WAITING:
            steps = wanted_steps(lease.jobs, private_variables(group, group.writes))
            contested.difference_update(group.writes, *(step.reads for step in steps))
            granted: list[Operation] = []
            group.leave(contested, granted)
            self.backlog.recount(contested)
            self.advance(granted)

    def _tick(self) -> None:
        with lock:
            # A thread that is not a loop has no moment at which it yields, so a pause stands in.
            self.close_all([group for group in self.open_groups if group.is_stale])
            for group in self.open_groups:
                group.is_stale = True
            for group in [*itertools.islice(self.held_up, _PRUNED_PER_TICK)]:
                if group in self.held_up:
                    self.held_up[group] = self.held_up.pop(group)
                    self._leave_unneeded(group)
            # Nothing announces that a loop has closed.
            for loop in [loop for loop in self.backlog.by_loop if loop.is_closed()]:
                for op in list(self.backlog.by_loop.get(loop, ())):
                    self.abandon(
                        op, AarrayError(f"the event loop closed before {op.name} finished")
                    )
            # In serial mode, a worker gets the work that no caller came to run.
            self._stranded_ticks = self._stranded_ticks + 1 if self._is_stranded() else 0
            if self._stranded_ticks >= _STRANDED_TICKS:
                self.workers.wake(1)
            self.clock.ticking = bool(self.backlog.operations)
        self.wake_waiters()


def _may_wait(op: Operation) -> bool:
    return isinstance(op, Group) and op.may_wait


engine = Engine()
