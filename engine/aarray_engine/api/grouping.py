"""Records steps into groups, so that a whole request is one operation for the engine.

A group takes its place in line with its first step, and stays open for more. It joins the lines
of a later step's variables as that step is recorded. It is closed, and so may start, when its task
yields or waits, when anything lines up behind it, or when the clock finds it idle.

It is also closed after a long step that nothing can fuse into, so that it runs while its caller
goes on. A step starts a new group in these cases:

- It would wait for something that the group does not, or the group waits for something that the
  step does not need.
- The priority, the scope, the enclosing holds or `np.errstate` have changed, or the group is full.
- The step is for another device's stream, or writes an array that a save is still reading.
- A wait for one of the group's results has been made, even if nobody awaits it yet.
- The group would become long, and the step neither uses its results nor fuses with its last step.
  `_gains` has the details.
- The step has no estimate of its work: a user's function, a sparse operation, a reorder or a copy
  between devices. Every step is alone in "serial" mode, or under a monitor.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Iterable, Sequence
from threading import get_ident
from typing import Any

from aarray_engine.api import pacing, submission
from aarray_engine.api.read_sets import ReadSet
from aarray_engine.order import priorities
from aarray_engine.order.lines import Turn
from aarray_engine.order.operation import (
    DONE,
    KERNEL,
    SHORT_WORK,
    WAIT,
    Group,
    Job,
    Lease,
    Operation,
    VarState,
)
from aarray_engine.process import callsite
from aarray_engine.process.guard import is_locked_here, lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, dropping, streams, tracing
from aarray_engine.run.context import current_priority, inside, last_group, scopes
from aarray_engine.run.engine import engine
from aarray_engine.run.streams import Stream
from aarray_engine.settings import settings
from aarray_engine.wait.task import Task

MAX_STEPS = 64
#: A long pass is cut after this many steps, so that it starts while its caller is still submitting.
_STEPS_BEFORE_START = 24
_MAX_ANCESTORS = 16


def submit(
    name: str, job: Job, reads: Sequence[VarState] = (), writes: Sequence[VarState] = (), **how: Any
) -> Task[Any]:
    """`record`, with a task for what `job.run` returns."""
    task: Task[Any] = Task(None)
    record(name, job, reads, writes, task=task, **how)
    return task


def record(
    name: str,
    job: Job,
    reads: Sequence[VarState],
    writes: Sequence[VarState],
    work: float = math.inf,
    family: Hashable = None,
    modes: object = None,
    droppable: bool = False,
    task: Task[Any] | None = None,
    exempt: bool = False,
    stream: Stream | None = None,
    alone: bool = False,
    site: callsite.Site | None = None,
    read_sets: Sequence[ReadSet] = (),
) -> None:
    """Queue `job` for a worker, or for `stream`, which defaults to that of its variables.

    A variable only in `writes` is wholly overwritten. `work` estimates the job's time, in units
    of the most that a call may run inline. Without it, the job is a group of its own. Steps of one
    group have equal `modes`. Steps of one `family` gain from sharing even a long group.

    A `droppable` job runs only if, when its turn comes, its task or the `keep_alive` of a variable
    that it writes is alive, or a job that runs depends on it. An `exempt` job is admitted past the
    backlog's limits. A job that is `alone` locks its `reads` as a writer would, to change how their
    values are stored, but leaves their versions and failures as they are. The `site` defaults
    to the user's present line. The job reads the members of `read_sets` too.
    """
    engine.calls = calls = engine.calls + 1
    if not calls % pacing.CALLS_PER_CHECK:
        pacing.check()
    job.name, job.site, job.trace = name, site or callsite.caller(), None
    job.reads, job.writes, job.work = reads, writes, work
    job.droppable = droppable
    job.task = None if task is None else weakref.ref(task)
    modes = modes, current_priority.get(), scopes.get(), inside.get()
    group = last_group.get()
    if group and group.is_open and work < math.inf and not (read_sets or is_locked_here()):
        # As in `run_now`, the lock is taken so that Ctrl-C cannot leave it held.
        try:
            lock.acquire()
            if group.modes == modes and _append(group, job, family, task):
                if work > SHORT_WORK and family is None and (group.stream or not group.blocked):
                    _start(group)
                return
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass
    group = Group(KERNEL, name, reads, dict.fromkeys(writes), job.site)
    group.priority, group.modes = current_priority.get(), modes
    for var in (*writes, *reads):
        stream = stream or var.stream
    group.stream = stream
    group.work, group.alone = work, alone
    group.last_family, group.last_writes = family, writes
    begin(group, job, task, exempt, read_sets)


@uninterrupted
def begin(
    group: Group,
    job: Job,
    task: Task[Any] | None,
    exempt: bool = False,
    read_sets: Sequence[ReadSet] = (),
) -> None:
    """Put a new group in line, with `job` as its first step."""
    lease, assignment = Lease([job]), None
    group.may_wait = job.may_wait
    if task is not None:
        task._op, task._kept, group.has_task = group, lease, True
    enclosing = submission.enter(group, exempt)
    try:
        for each in read_sets:
            group.reads = job.reads = (*job.reads, *each.to_lock())
        submission.enqueue(group, lease, enclosing)
        if job.droppable:
            dropping.hold_weakly(group, lease)
        previous, trace = last_group.get(), job.trace
        if previous is not None and previous.is_open:
            engine.close_all([previous])
        if group.blocked:
            group.ahead = frozenset(group.blockers())
            group.ancestors, group.obstacle = _ancestors(group.ahead), _obstacle(group.ahead)
            if group.obstacle is not None:
                engine.held_up[group] = None
        is_solitary = settings.mode == "serial" or (trace is not None and trace.is_solitary)
        # Nothing can fuse into such a step, and it can run while its caller goes on.
        is_heavy = group.work > SHORT_WORK and group.last_family is None
        starts_now = is_heavy and (group.stream or not group.blocked)
        if group.work < math.inf and not (is_solitary or starts_now):
            group.allow_new_lines()
            group.is_open, group.thread = True, get_ident()
            engine.open_groups[group] = None
        else:
            runs_here = settings.mode == "serial" or (trace is not None and trace.is_cheap)
            if runs_here and not (group.blocked or streams.follow_launches(group)):
                assignment = engine.claim(group)  # Before another thread can take it.
            else:
                engine.advance([group])
    finally:
        lock.release()
    if group.is_open:
        last_group.set(group)
        pacing.watch_loop()
    elif assignment is not None:
        engine.run_here(assignment)
    engine.settle()


@uninterrupted
def _start(group: Group) -> None:
    engine.close_all([group])


def needs_single_steps(
    reads: Sequence[VarState], writes: Sequence[VarState], read_sets: Sequence[ReadSet]
) -> bool:
    """Whether a job of many steps should be recorded step by step instead.

    As one, its steps would all wait for a hold, a function or a disk that only some of them need.
    Observers, serial mode and the turns that a hold lends also work by the step.
    """
    if engine.observers or settings.mode == "serial":
        return True
    if inside.get() and any(op.turns for op in context.enclosing()):
        return True
    stale = [var for each in read_sets if not each.is_current for var in each.members]
    for variables, is_write in ((reads, False), (stale, False), (writes, True)):
        for var in variables:
            turn = var.last_turn
            if turn is not None and not (turn.exclusive or is_write):
                turn = turn.previous
            if turn is not None and _obstacle([*turn.members]) is not None:
                return True
    return False


def _obstacle(ahead: Iterable[Operation]) -> Operation | None:
    for op in ahead:
        found = op.obstacle if isinstance(op, Group) and not op.may_wait else op
        if found is not None and found.kind is not WAIT and found.state is not DONE:
            return found
    return None


def _ancestors(ahead: frozenset[Operation]) -> frozenset[Operation]:
    earlier = {op for each in ahead if isinstance(each, Group) for op in each.ancestors}
    latest = sorted((op for op in earlier if op.state is not DONE), key=lambda op: -op.sequence)
    return ahead.union(latest[:_MAX_ANCESTORS])


def _append(group: Group, job: Job, family: Hashable, task: Task[Any] | None) -> bool:
    """Make `job` the open group's next step, unless that would delay one of them unduly.

    The usual step reads what is ready, and writes one variable that is new or the group's own. It
    is appended in a way that Ctrl-C cannot tear, so it need not pay for being `uninterrupted`.
    """
    backlog, first_turn, writes = engine.backlog, group.first_turn, job.writes
    lease = group.lease() if type(group.lease) is weakref.ref else group.live_lease()
    if lease is None or backlog.full or group.size == MAX_STEPS:
        return False
    is_usual = len(writes) < 2 and job.droppable and not engine.observers
    if not is_usual and any(each.intrudes for each in tracing.watching(engine.observers)):
        return False
    # Whether it waits for all that the group does. A stream runs in order, so there it would.
    depends = group.stream is not None and group.obstacle is None
    unjoined = []
    for var in job.reads:
        turn = var.last_turn
        if turn is first_turn:
            depends = True
        elif var.stream is not group.stream:
            return False
        elif var in group.turns:
            if turn is not group.turns[var]:  # A write is behind a hold that the group is inside.
                return False
            if group.blocked:
                depends = depends or turn.exclusive or _includes_all(turn.previous, group.ahead)
        elif turn is None or not (turn.exclusive or turn.previous):
            unjoined.append(var)
        elif _may_follow(group, var, ahead := turn if turn.exclusive else turn.previous):
            is_usual, depends = False, depends or _includes_all(ahead, group.ahead)
        else:
            return False
    var = None
    for var in writes:
        turn = var.last_turn
        if var.stream is not group.stream or var.copies_on_write:
            return False
        if turn is None:
            if var.last_version >= 0:
                is_usual = False
        elif group not in turn.members:
            if var in group.turns or not _may_follow(group, var, turn):
                return False
            is_usual = False
        elif len(turn.members) > 1 or (not turn.exclusive and (group.stream or context.holds(var))):
            # On a stream, timing decides whether another reader is left, and must not decide cuts.
            return False
        else:
            # An earlier step that only reads it may yet be dropped.
            depends = depends or turn.exclusive
            is_usual = is_usual and turn.exclusive and var.next_write is None
    work = group.work + job.work
    if (group.blocked and not depends) or (work > SHORT_WORK and not _gains(group, job, family)):
        return False

    if not is_usual:
        _append_any(group, lease, job, family, task)
        return True
    for read in unjoined:
        if read not in group.turns:
            group.join(read, False)
            if read.counted_bytes != read.nbytes:
                backlog.recount((read,))
    kept = None if var is None or var.keep_alive_ref is None else var.keep_alive_ref()
    # From here to the end there is no call and no loop, so Python runs no signal handler.
    if var is not None:
        var.last_version += 1
        if var.last_turn is None:
            var.last_turn, group.writes[var] = first_turn, None
        if kept is not None:
            kept.lease = lease
    if task is not None:
        task._op, task._kept, group.has_task = group, lease, True
    lease.jobs += (job,)
    group.size += 1
    group.work, group.is_stale = work, False
    group.last_family, group.last_writes = family, writes
    backlog.queued += 1
    backlog.count += 1
    if backlog.count >= settings.max_pending:
        backlog.full = True
    return True


@uninterrupted
def _append_any(
    group: Group, lease: Lease, job: Job, family: Hashable, task: Task[Any] | None
) -> None:
    for var in dict.fromkeys(job.writes):
        if var in group.turns:
            group.turns[var].exclusive = True
        elif var.last_turn is not group.first_turn:
            group.join(var, True)
        var.last_version += 1
        group.writes[var] = None
    for var in job.reads:
        if var not in group.turns and var not in group.writes:
            group.join(var, False)
    if group.stream is not None and group.blocked:
        engine.lift(group.priority, priorities.ahead_of(group))
    submission.link_leases(group, lease, (*job.reads, *job.writes))
    submission.note_writes(job.writes, job.site)
    if engine.observers:
        tracing.follow(engine.observers, group, job)
    if task is not None:
        task._op, task._kept, group.has_task = group, lease, True
    lease.jobs.append(job)
    group.size += 1
    group.work += job.work
    group.last_family, group.last_writes, group.is_stale = family, job.writes, False
    if not job.droppable:
        group.lease = lease
    engine.backlog.queued += 1
    engine.backlog.count += 1
    engine.backlog.recount(var for var in (*job.reads, *job.writes) if var in group.turns)


def _includes_all(turn: Turn | None, operations: frozenset[Operation]) -> bool:
    return turn is not None and all(op in turn.members or op.state is DONE for op in operations)


def _may_follow(group: Group, var: VarState, turn: Turn | None) -> bool:
    """Whether lining up behind `turn` would add nothing to what the group waits for.

    On a stream it may add earlier kernels. Or the place where a chain is cut, and so the kernel
    that must be compiled, would depend on how far the launcher had got.
    """
    if turn is None or context.holds(var):
        return False
    if group.stream is not None and all(_only_computes(op, group) for op in turn.members):
        return True
    # If the work between is dropped, the group no longer waits for an obstacle beyond it.
    awaited = group.ancestors if group.obstacle is None else group.ahead
    return awaited.issuperset(turn.members)


def _only_computes(op: Operation, later: Group) -> bool:
    """Whether it is an earlier, closed group that waits for no hold, function or disk."""
    is_earlier = isinstance(op, Group) and not op.is_open and op.sequence < later.sequence
    return is_earlier and _obstacle([op]) is None


def _gains(group: Group, job: Job, family: Hashable) -> bool:
    """Whether a step should join a group that is long, or that it would make long."""
    if group.has_task:
        return False
    if family is not None and family == group.last_family:
        return True
    if group.size >= _STEPS_BEFORE_START and job.work > max(SHORT_WORK, group.work / group.size):
        return False  # The place to cut is before a heavy step, which light ones may fuse into.
    # One that does not need the group's results could run on another worker meanwhile.
    needed = {*group.last_writes} if family is None else group.writes.keys()
    return not needed.isdisjoint(job.reads)
