"""Runs one group: leaves out the steps that nobody wants, and settles each of the others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from aarray_engine.order import failures, lines
from aarray_engine.order.failures import Failure
from aarray_engine.order.operation import (
    DONE,
    RUNNING,
    SHORT_WORK,
    Group,
    Job,
    Operation,
    VarState,
    failure_of,
)
from aarray_engine.process import callsite
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import interruptibly
from aarray_engine.run import context, launching, marks, tracing
from aarray_engine.run.streams import Launch
from aarray_engine.settings import settings

if TYPE_CHECKING:
    from aarray_engine.run.engine import Engine


_failure, _reads, _work = attrgetter("failure"), attrgetter("reads"), attrgetter("work")


class Execution:
    """It is made under the engine's lock, and `run` is called without."""

    __slots__ = (
        "_engine",
        "_group",
        "_interrupt",
        "_is_stopped",
        "_launch",
        "_left",
        "_on_worker",
        "_private",
    )

    def __init__(self, engine: Engine, group: Group, on_worker: bool) -> None:
        self._engine, self._group, self._on_worker = engine, group, on_worker
        self._interrupt: KeyboardInterrupt | None = None
        self._is_stopped = False
        group.state = RUNNING
        steps = marks.take_jobs(group)
        self._private: Collection[VarState] = () if steps else group.writes
        if len(steps) > 1:
            self._private = private_variables(group, group.writes)
            steps = wanted_steps(steps, self._private)
        if len(steps) < group.size:
            engine.backlog.totals["dropped"] += group.size - len(steps)
        self._left = dict.fromkeys(steps)
        self._launch = None
        if group.stream is not None:
            for var in group.writes:
                if var.last_turn is not None:
                    lines.own_turn(var, var.last_turn)
            self._launch = Launch(group.stream, group)

    def run(self) -> None:
        engine, group, launch = self._engine, self._group, self._launch
        own_context = group.context
        assert own_context is not None
        if self._left:
            own_context.run(self._run_stages)
        with lock:
            if self._on_worker:
                engine.workers.look_again()
            if group.state is not DONE:  # A fork inside a step may have ended it.
                marks.dropped(self._private)
                if group.readers:
                    self._tell_readers(group.writes)
            self._private = ()
            if group.may_wait and (left_open := own_context.get(context.last_group)):
                engine.close_all([left_open])
            if launch is not None and launch.is_started and not launch.has_finished:
                launching.leave_to_device(engine, launch)
            else:
                engine.end(group)
        engine.wake_waiters()
        if self._interrupt is not None and not self._on_worker:
            raise self._interrupt

    def _run_stages(self) -> None:
        """A call of its own, so that the steps and their arrays are gone before waiters wake."""
        group, steps = self._group, [*self._left]
        context.inside.set((group,))
        context.last_group.set(None)
        work_left = group.work if len(steps) > 1 and group.stream is None else 0
        # A device compiles what is planned, so that must not depend on when its turn comes.
        private = self._private if group.stream is None else group.private_at_close
        try:
            for stage, run, finished in steps[0].plan(steps, private):
                if run is None or not self._run_together(stage, run):
                    for step in stage:
                        self._run_alone(step)
                if self._is_stopped:
                    return
                if work_left > SHORT_WORK:
                    work_left -= sum(map(_work, stage))
                    if (
                        work_left > SHORT_WORK
                        and self._left
                        and not self._pause(stage, [*finished])
                    ):
                        return
        except BaseException as error:  # From the planner, as when memory has run out.
            failure = failures.capture(error, group.name, group.site)
            for position, step in enumerate([*self._left]):
                self._fail(step, failure, inherited=position > 0)

    def _run_alone(self, step: Job) -> None:
        group = self._group
        if step.has_steps:
            self._run_inner_steps(step)
            return
        for var in step.reads:
            if var.failure is not None:
                self._fail(step, var.failure, inherited=True, writes=not step.all_or_none)
                return
        group.name, group.site = step.name, step.site
        run: Callable[[], object] = step.run
        if step.may_wait:
            run = partial(callsite.call_from, step.site, run)
            if not self._on_worker:  # The user's code may not end.
                run = partial(interruptibly, run)
        if not step.all_or_none:
            marks.overwritten(step.writes)
        try:
            result = self._observed((step,), run)() if group.traces or self._launch else run()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                self._interrupt = error
            spoilt = step.has_written()
            failure = failures.capture(error, step.name, step.site)
            self._fail(step, failure, spoilt=spoilt, writes=spoilt or not step.all_or_none)
            return
        if step.all_or_none:
            marks.overwritten(step.writes)
        marks.written(step.writes)
        if step.task is not None and (task := step.task()) is not None:
            task._value = result
        self._left.pop(step, None)

    def _run_inner_steps(self, job: Job) -> None:
        """The group keeps its locks until the last of them, since only the job knows their use."""
        work_left, since_pause = job.work, 0.0
        with closing(job.stages()) as stages:
            for stage, run, _ in stages:
                if not stage and run is not None:
                    if self._launch is None:
                        run()
                    else:
                        self._launch.run(run, waits=False)
                elif run is None or not self._run_together(stage, run):
                    for step in stage:
                        self._run_alone(step)
                since_pause += (work := sum(map(_work, stage)))
                work_left -= work  # NaN after a step of unknown length, which allows pauses.
                if since_pause > SHORT_WORK and not (work_left <= SHORT_WORK or self._launch):
                    since_pause = 0
                    if not self._pause((), ()):
                        return
        self._left.pop(job, None)

    def _run_together(self, steps: Sequence[Job], run: Callable[[], Any]) -> bool:
        """False, with nothing done, if a step must be skipped or `run` declines."""
        group = self._group
        if any(map(_failure, chain.from_iterable(map(_reads, steps)))):
            return False
        group.name, group.site = steps[0].name, steps[0].site
        try:
            errors = self._observed(steps, run)() if group.traces or self._launch else run()
        except BaseException as error:
            errors = dict.fromkeys(range(len(steps)), error)
        if errors is None:
            return False
        if len(steps) > 1:
            with lock:
                self._engine.backlog.totals["fused"] += len(steps) - 1
        for position, step in enumerate(steps):
            if errors and (inherited := failure_of(step.reads)) is not None:
                self._fail(step, inherited, inherited=True, spoilt=True)
            elif position in errors:
                failure = failures.capture(errors[position], step.name, step.site)
                self._fail(step, failure, spoilt=True)
            else:
                for var in step.writes:
                    var.failure, var.intact = None, True
                self._left.pop(step, None)
        errors.clear()  # Their tracebacks refer to this frame.
        return True

    def _observed(self, steps: Sequence[Job], run: Callable[[], Any]) -> Callable[[], Any]:
        """`run`, timed for observers and on the group's stream."""
        group, is_shown = self._group, False
        if group.traces:
            traces = [step.trace for step in steps]
            is_shown = bool(tracing.intruders(traces))
            run = partial(tracing.timed, traces, group.stream, run)
        if self._launch is not None:
            self._launch.has_failed = False
            # A download fills its array only when the launch finishes.
            run = partial(self._launch.run, run, is_shown or settings.mode == "serial")
        return partial(tracing.shown, traces, run) if is_shown else run

    def _fail(
        self,
        step: Job,
        failure: Failure,
        inherited: bool = False,
        spoilt: bool = False,
        writes: bool = True,
    ) -> None:
        self._left.pop(step, None)
        if step.task is not None and (task := step.task()) is not None:
            task._failure = failure
        if step.trace is not None:
            step.trace.span.failed = True
        if self._launch is not None and not inherited:
            self._launch.has_failed = True
        with lock:
            marks.failed(step.writes if writes else (), failure, spoilt)
            self._engine.report(self._group, failure, inherited)

    def _pause(self, stage: Sequence[Job], finished: Sequence[VarState]) -> bool:
        """Between the stages of a long group: let others at what it no longer writes or reads.

        False if nobody wants the rest any more.
        """
        engine, group = self._engine, self._group
        written = {var for step in stage for var in step.writes if var not in self._private}
        if written:
            written.difference_update(var for step in self._left for var in step.writes)
        with lock:
            if group.state is DONE:
                return False
            marks.dropped(var for var in finished if var in self._private)
            if group.readers:
                self._tell_readers(written)
            granted: list[Operation] = []
            for var in written.difference(finished):
                group.share(var, granted)
            group.leave(finished, granted)
            engine.backlog.recount(finished)
            for var in (*finished, *written):
                group.writes.pop(var, None)
            engine.advance(granted)
            is_wanted = any(
                _is_kept(step) or not private_variables(group, step.writes).issuperset(step.writes)
                for step in reversed(self._left)
            )
            if not is_wanted:
                engine.backlog.totals["dropped"] += len(self._left)
                self._private, self._is_stopped = private_variables(group, group.writes), True
                self._left.clear()
        engine.wake_waiters()
        engine.run_urgent(group)
        return is_wanted

    def _tell_readers(self, variables: Collection[VarState]) -> None:
        """Give the waits for these variables their outcome, before a later write can change it."""
        readers = self._group.readers or {}
        for var in [var for var in readers if var in variables]:
            if (task := readers.pop(var)()) is not None:
                task._failure = var.failure


def private_variables(group: Group, written: Iterable[VarState]) -> set[VarState]:
    """Those of the variables that nothing outside the group can ever read."""
    # Once its keep-alive has gone, nothing new can join a variable's line.
    first_turn, turns = group.first_turn, group.turns
    return {
        var
        for var in written
        if var.keep_alive_ref is not None and var.keep_alive_ref() is None
        if var.last_turn is first_turn or var.last_turn is turns.get(var)
    }


def _is_kept(step: Job) -> bool:
    return not step.droppable or (step.task is not None and step.task() is not None)


def wanted_steps(steps: list[Job], private: Collection[VarState]) -> list[Job]:
    """The steps that feed something that can still be reached."""
    wanted, unread = [], set(private)
    for step in reversed(steps):
        if not unread.issuperset(step.writes) or _is_kept(step):
            wanted.append(step)
            unread.difference_update(step.reads)
    wanted.reverse()
    return wanted
