"""The records that the engine keeps: variables, jobs, operations and groups."""

from __future__ import annotations

import math
import weakref
from collections.abc import (
    Callable,
    Collection,
    Generator,
    Hashable,
    Iterable,
    Sequence,
)
from contextvars import Context
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from aarray_engine.order.failures import Failure
from aarray_engine.order.lines import Line, Ticket
from aarray_engine.process import callsite

if TYPE_CHECKING:
    from aarray_engine.api.read_sets import ReadSet
    from aarray_engine.process.loops import Loop
    from aarray_engine.run.context import ScopeState
    from aarray_engine.run.streams import Launch, Launches, Stream
    from aarray_engine.run.tracing import Trace
    from aarray_engine.wait.task import Task

# Kinds of operation. All but holds and waits are work: they count towards the backlog.
KERNEL, FUNCTION, COROUTINE, HOLD, WAIT = "kernel", "function", "coroutine", "hold", "wait"
TRANSFER = "transfer"
WORK = frozenset({KERNEL, FUNCTION, COROUTINE, TRANSFER})

WAITING, READY, RUNNING, DONE = "waiting", "ready", "running", "done"
LAUNCHED = "launched"  # Its code has returned, and a device is still at work on it.

# Work is estimated in units of the most that a call may do inline: about 20 µs.
#: A group of up to this much is cheaper than a hand-over to a worker and back.
CHEAP_WORK = 8
#: The most of its neighbours' work that a step may have to wait for.
SHORT_WORK = 64


class VarState(Line):
    """What the engine knows of a variable, beyond its line."""

    __slots__ = (
        "always_queued",
        "copies_on_write",
        "counted_bytes",
        "failure",
        "intact",
        "keep_alive_ref",
        "launches",
        "nbytes",
        "next_write",
        "stream",
    )

    def __init__(self, written: bool = True, stream: Stream | None = None) -> None:
        """A variable that is not `written` has no value until its first write, version 0.

        One with a `stream` guards a device's memory, and its jobs are launched there.
        """
        self.stream = stream
        self.launches: Launches | None = None  # What the device is still doing to it.
        self.last_turn = None
        self.last_version = 0 if written else -1
        self.failure: Failure | None = None
        self.intact = written  # Whether a whole value lies under the failure, to be recovered.
        self.nbytes = 0  # The memory that the variable guards.
        self.counted_bytes = 0
        self.keep_alive_ref: weakref.ref[KeepAlive] | None = None
        self.next_write: NextWrite | None = None
        self.copies_on_write: tuple[CopyOnWrite, ...] = ()
        self.always_queued = False  # If true, `run_now` refuses it.


class CopyOnWrite:
    """A save reads variables with no lock, so `copy(var)` must run before the next write to one."""

    __slots__ = ("copy", "name", "read_set")

    def __init__(
        self, name: str, copy: Callable[[VarState], None], read_set: ReadSet | None = None
    ) -> None:
        self.name = name
        self.copy = copy
        self.read_set = read_set  # If given, the write must also wait for that set's readers.


class NextWrite:
    """Learns the line of a variable's next write. Looking it up for every write would be slow."""

    __slots__ = ("site",)

    def __init__(self) -> None:
        self.site: callsite.Site | None = None

    def __str__(self) -> str:
        return "an earlier line" if self.site is None else callsite.where(self.site)


#: Steps; a function that runs them as one and returns their errors by position; and the variables
#: that no later stage uses. Without that function, or if it gives None, each step runs by itself.
Stage: TypeAlias = tuple[
    Sequence["Job"], Callable[[], dict[int, BaseException] | None] | None, Iterable[VarState]
]


class Job:
    """Work for `submit`, which makes it a step of a group. Subclass it and define `run`."""

    __slots__ = ("droppable", "name", "reads", "site", "task", "trace", "work", "writes")

    #: If true, the job's writes stay unmarked when it is skipped, or fails before writing.
    all_or_none = False
    #: If true, it may block for any time, as a user's function may. It then runs on a worker, never
    #: on a stream's thread, and another worker stands in for that one.
    may_wait = False
    #: If true, it stands for the steps that `stages` gives, each of which can fail by itself.
    has_steps = False

    # These are set when it is submitted.
    name: str
    site: callsite.Site
    reads: Sequence[Any]  # A failure of one of these skips the step.
    writes: Sequence[Any]
    work: float
    droppable: bool
    task: weakref.ref[Task[Any]] | None
    trace: Trace | None

    def as_only_step(self, group: Group, task: Task[Any] | None = None) -> Self:
        """Take the place of `record`, for a job that is never dropped."""
        self.name, self.site = group.name, group.site
        self.reads, self.writes = tuple(group.reads), tuple(group.writes)
        self.task = None if task is None else weakref.ref(task)
        self.work, self.droppable, self.trace = math.inf, False, None
        return self

    def run(self) -> object:
        raise NotImplementedError

    def stages(self) -> Generator[Stage, None, None]:
        """Used in place of `run`. When it ends, it must have marked the job's own writes.

        Only a stage runs on the job's stream, so device memory is allocated by one with no steps.
        """
        raise NotImplementedError

    def has_written(self) -> bool:
        """After `run` has raised: whether it may have changed a variable."""
        return True

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]] | None:
        """Its inputs and outputs for an observer, if it knows more than its variables do."""
        return None

    def plan(self, steps: Sequence[Any], private: Collection[Any]) -> Iterable[Stage]:
        """How to run a group that starts with this job. Each stage ends before the next is taken.

        Nothing outside the group can ever read the `private` variables.
        """
        return [(steps, None, ())]


class Lease:
    """Keeps an operation's jobs alive, and the unstarted ones that they depend on.

    The engine holds the lease of droppable work weakly, so reference counting finds, at once and
    transitively, the work that nobody can reach.
    """

    __slots__ = ("__weakref__", "jobs", "needs")

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        self.needs: list[Lease] = []


class KeepAlive:
    """While this is alive, the droppable writes to its variable are wanted."""

    __slots__ = ("__weakref__", "lease")

    lease: Lease | None  # That of the last write.


class Waiter:
    """Someone waiting for an operation, and the operations that cannot end meanwhile."""

    __slots__ = ("holding", "kernels", "wake")

    def __init__(self, wake: Callable[[], object], holding: Sequence[Operation]) -> None:
        self.wake = wake
        self.holding = holding
        self.kernels = holding and [op for op in holding if op.kind in (KERNEL, FUNCTION)]


class Operation(Ticket):
    """Anything that takes a place in line."""

    # These defaults are shared, so that making an operation costs only what it sets.
    alone = False  # Whether it locks its reads as a writer would.
    state = WAITING
    priority = 0
    sequence = 0
    size = 1  # How many calls it stands for.
    is_open = False  # Whether it is a group that may still get steps, and so must not start.
    context: Context | None = None
    lease: Lease | weakref.ref[Lease] | None = None
    scopes: tuple[ScopeState, ...] = ()
    traces: tuple[Trace, ...] = ()
    stream: Stream | None = None
    #: Of a group on a stream: those of its writes that were private when it was closed.
    private_at_close: Collection[VarState] = ()
    launch: Launch | None = None
    loop: Loop | None = None  # The loop that must run for it to end.
    # What to do when granted, instead of going to a worker. True means that it is finished.
    on_grant: Callable[[Operation], bool] | None = None
    followers: list[Operation] | None = None  # Waits that it blocks, sharing no line.
    waiters: dict[Waiter, None] | None = None
    # The other end of those two: what it follows, and what the code inside it waits for.
    awaited: dict[Operation | Waiter, Operation] | None = None
    resolved = False  # Whether waiters may go on: it has ended, or is an entered hold.
    result: object = None
    failure: Failure | None = None

    def __init__(
        self,
        kind: str,
        name: str,
        reads: Collection[VarState] = (),
        writes: Collection[VarState] = (),
        site: callsite.Site | None = None,
    ) -> None:
        Ticket.__init__(self)
        self.kind = kind
        self.name = name
        self.reads = reads  # A failure of one of these skips the operation.
        self.writes = writes
        self.site = site or callsite.caller()

    def live_lease(self) -> Lease | None:
        """The lease, unless nobody can reach the result any more."""
        lease = self.lease
        return lease() if isinstance(lease, weakref.ref) else lease

    def failed_input(self) -> Failure | None:
        return failure_of(self.reads)

    def follow(self, other: Operation) -> None:
        """Stay blocked until `other` has ended."""
        self.blocked += 1
        if other.followers is None:
            other.followers = []
        other.followers.append(self)
        self.note_wait(other, other)

    def note_wait(self, key: Operation | Waiter, target: Operation) -> None:
        if self.awaited is None:
            self.awaited = {}
        self.awaited[key] = target

    def __repr__(self) -> str:
        more = f" and {self.size - 1} more calls" if self.size > 1 else ""
        return f"{self.name} ({callsite.where(self.site)}){more}"


class Group(Operation):
    """Steps that one task submitted in a row, which a worker runs from first to last.

    Its name and site are those of its first step, and then of the one that is running.
    """

    writes: dict[VarState, None]
    work = math.inf
    may_wait = False
    has_task = False  # Whether one of its steps has, which ends only when the group does.
    is_stale = False  # Set at each tick of the clock, and cleared by each new step.
    thread = 0  # The one that opened it.
    modes: object = None  # What a step must share with it. None if it takes no more steps.
    last_family: Hashable = None
    last_writes: Sequence[VarState] = ()
    #: The operations directly ahead of it, and those with a few of their own predecessors.
    ahead: frozenset[Operation] = frozenset()
    ancestors: frozenset[Operation] = frozenset()
    #: A hold, a function or a transfer that it waits for, directly or through other groups.
    obstacle: Operation | None = None
    #: The waits for its writes, which stand in no line.
    readers: dict[VarState, weakref.ref[Task[None]]] | None = None


def failure_of(variables: Iterable[VarState]) -> Failure | None:
    for var in variables:
        if var.failure is not None:
            return var.failure
    return None
