"""The records that the engine keeps: variables' state, operations and their jobs."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, Protocol

from aarray_engine import callsite
from aarray_engine.failures import Failure
from aarray_engine.ordering import Line, Ticket

if TYPE_CHECKING:
    from aarray_engine.ambient import ScopeState
    from aarray_engine.batches import Batch
    from aarray_engine.loops import Loop
    from aarray_engine.streams import Stream
    from aarray_engine.tracing import Trace

# Kinds of operation. All but holds and waits are work: they count towards the backlog.
KERNEL, FUNCTION, COROUTINE, HOLD, WAIT = "kernel", "function", "coroutine", "hold", "wait"
TRANSFER = "transfer"
WORK = frozenset({KERNEL, FUNCTION, COROUTINE, TRANSFER})

WAITING, READY, RUNNING, DONE = "waiting", "ready", "running", "done"
LAUNCHED = "launched"  # Its code has returned, and a device is still at work on it.


class VarState(Line):
    """What the engine knows of a variable, beyond its line."""

    __slots__ = (
        "always_queued",
        "counted_bytes",
        "demand_ref",
        "failure",
        "intact",
        "loans",
        "nbytes",
        "stream",
        "witness",
    )

    def __init__(self, *, written: bool = True, stream: Stream | None = None) -> None:
        """A variable that is not `written` has no value until its first write, version 0.

        One with a `stream` guards a device's memory, and its jobs are launched there.
        """
        self.stream = stream
        self.last_turn = None
        self.last_version = 0 if written else -1
        self.failure: Failure | None = None
        self.intact = written  # Whether a whole value lies under the failure, to be recovered.
        self.nbytes = 0  # The memory that the variable guards.
        self.counted_bytes = 0
        self.demand_ref: weakref.ref[Demand] | None = None
        self.witness: Witness | None = None
        self.loans: tuple[Loan, ...] = ()  # Saves that read it without standing in its line.
        # If true, `run_now` refuses it, and each job that writes it passes through `adapt`.
        self.always_queued = False

    def adapt(self, job: Job) -> Job:
        """The job to run in place of one that writes this variable. Called under the lock."""
        return job


class Loan:
    """A transfer's use of variables. `let_go(var)` must run before the next write to one."""

    __slots__ = ("let_go", "name")

    def __init__(self, name: str, let_go: Callable[[VarState], None]) -> None:
        self.name = name
        self.let_go = let_go


class Witness:
    """Learns the line of a variable's next write. Looking it up for every write would be slow."""

    __slots__ = ("site",)

    def __init__(self) -> None:
        self.site: callsite.Site | None = None

    def __str__(self) -> str:
        return "an earlier line" if self.site is None else callsite.where(self.site)


class Job:
    """Work for `submit`. Subclass it and define `run`."""

    __slots__ = ()

    #: If true, the job's writes stay unmarked when it is skipped, or fails before writing.
    all_or_none = False
    #: If true, it may block for any time, as a user's function may. It then runs on a worker, never
    #: on a stream's thread, and another worker stands in for that one.
    may_wait = False

    def run(self) -> object:
        raise NotImplementedError

    def has_written(self) -> bool:
        """After `run` has raised: whether it may have changed a variable."""
        return True

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]] | None:
        """Its inputs and outputs for an observer, if it knows more than its variables do."""
        return None

    def new_chain(self) -> Chain:
        """An empty chain for this job and those with its `fuse` key."""
        raise NotImplementedError


class Chain(Protocol):
    """Jobs that run as one."""

    def add(self, job: Job, site: callsite.Site) -> bool:
        """Take `job` as the next step, or refuse it. Must be quick, and take the first job."""

    def run(self, is_private: Callable[[VarState], bool]) -> dict[int, BaseException]:
        """Run the steps and return their errors by position.

        `is_private(var)` tells whether nothing outside the chain can ever read `var`.
        """


class Lease:
    """Keeps a job alive, and the unstarted jobs that it depends on.

    The engine holds a droppable job's lease weakly, so reference counting finds, at once and
    transitively, the work that nobody can reach.
    """

    __slots__ = ("__weakref__", "job", "needs")

    def __init__(self, job: Job | None) -> None:
        self.job = job
        self.needs: list[Lease] | None = None


class Demand:
    """While this is alive, the droppable writes to its variable are wanted."""

    __slots__ = ("__weakref__", "lease")

    def __init__(self) -> None:
        self.lease: Lease | None = None


class Waiter:
    """Someone waiting for an operation, and the operations that cannot end meanwhile."""

    __slots__ = ("holding", "kernels", "wake")

    def __init__(self, wake: Callable[[], object], holding: Sequence[Operation]) -> None:
        self.wake = wake
        self.holding = holding
        self.kernels = [op for op in holding if op.kind in (KERNEL, FUNCTION)]


class Operation(Ticket):
    """Anything that takes a place in line."""

    __slots__ = (
        "alone",
        "batch",
        "context",
        "failure",
        "followers",
        "kind",
        "lease",
        "loop",
        "name",
        "on_grant",
        "priority",
        "reads",
        "resolved",
        "result",
        "scopes",
        "sequence",
        "site",
        "state",
        "stream",
        "trace",
        "waiters",
        "writes",
    )

    sequence: int

    def __init__(
        self, kind: str, name: str, reads: Sequence[VarState] = (), writes: Sequence[VarState] = ()
    ) -> None:
        super().__init__()
        self.kind = kind
        self.name = name
        self.reads = reads  # A failure of one of these skips the operation.
        self.writes = writes
        self.alone = False  # Whether it locks its reads as a writer would.
        self.site = callsite.caller()
        self.state = WAITING
        self.priority = 0
        self.context: Context | None = None
        self.lease: Lease | weakref.ref[Lease] | None = None
        self.scopes: tuple[ScopeState, ...] = ()
        self.batch: Batch | None = None
        self.trace: Trace | None = None
        self.stream: Stream | None = None
        self.loop: Loop | None = None  # The loop that must run for it to end.
        # What to do when granted, instead of going to a worker. True means that it is finished.
        self.on_grant: Callable[[Operation], bool] | None = None
        self.followers: list[Operation] | None = None  # Waits that it blocks, sharing no line.
        self.waiters: dict[Waiter, None] | None = None
        self.resolved = False  # Whether waiters may go on: it has ended, or is an entered hold.
        self.result: object = None
        self.failure: Failure | None = None

    def live_lease(self) -> Lease | None:
        """The lease, unless nobody can reach the result any more."""
        lease = self.lease
        return lease() if isinstance(lease, weakref.ref) else lease

    def failed_input(self) -> Failure | None:
        for var in self.reads:
            if var.failure is not None:
                return var.failure
        return None

    def follow(self, other: Operation) -> None:
        """Stay blocked until `other` has ended."""
        self.blocked += 1
        if other.followers is None:
            other.followers = []
        other.followers.append(self)

    def __repr__(self) -> str:
        return f"{self.name} ({callsite.where(self.site)})"
