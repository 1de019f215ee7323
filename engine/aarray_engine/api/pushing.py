"""`push`: any function or coroutine as an operation."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from aarray_engine.api import grouping
from aarray_engine.api.submission import line_up
from aarray_engine.api.var import Var
from aarray_engine.errors import AarrayError
from aarray_engine.order import failures
from aarray_engine.order.operation import (
    COROUTINE,
    DONE,
    FUNCTION,
    READY,
    RUNNING,
    Group,
    Job,
    Operation,
    Waiter,
)
from aarray_engine.process import callsite
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.process.loops import TrioLoop
from aarray_engine.run import context, marks, tracing
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


@overload
def push(
    fn: Callable[[], Awaitable[T]],
    reads: Iterable[Var] = (),
    writes: Iterable[Var] = (),
    priority: int | None = None,
    name: str | None = None,
) -> Task[T]: ...
@overload
def push(
    fn: Callable[[], T],
    reads: Iterable[Var] = (),
    writes: Iterable[Var] = (),
    priority: int | None = None,
    name: str | None = None,
) -> Task[T]: ...
def push(
    fn: Callable[[], Any],
    reads: Iterable[Var] = (),
    writes: Iterable[Var] = (),
    priority: int | None = None,
    name: str | None = None,
) -> Task[Any]:
    """Queue any function, to run in call order among the other users of some variables.

    It runs after earlier writes to `reads`, and after every earlier use of `writes`. Inside it,
    holds on those variables enter at once. It is never dropped, even if nobody keeps its task.

    Parameters
    ----------
    fn : callable
        It takes no arguments. A plain function runs on a worker, and may block. An ``async def``
        runs as a task on the caller's loop.
    reads, writes : iterable of Var
        What it reads and what it changes. A variable that is only in `writes` counts as wholly
        overwritten. An array's variable is ``x.var``.
    priority : int, optional
        By default, that of the enclosing `aarray.priority` block, or 0.
    name : str, optional
        What `describe`, profiles and errors call it. By default, the function's name.

    Returns
    -------
    Task
        It gives what `fn` returns. An exception fails the task and `writes`. So does a failed
        variable in `reads`, and `fn` is then skipped.

    Examples
    --------
    >>> account = aa.engine.Var()
    >>> entries = [10]
    >>> deposit = aa.engine.push(lambda: entries.append(5), writes=[account])
    >>> await aa.engine.push(lambda: sum(entries), reads=[account])
    15
    """
    if not callable(fn):
        raise TypeError(f"push: fn must be a function with no arguments, not {type(fn).__name__}")
    is_async = inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)
    name = str(name or _name_of(fn))
    reads, writes = _variables("reads", reads), _variables("writes", writes)
    level = context.current_priority.get() if priority is None else operator.index(priority)
    if is_async:
        op = Operation(COROUTINE, name, reads, writes)
        op.priority = level
        return _push_coroutine(op, fn)
    task: Task[Any] = Task(None)
    group = Group(FUNCTION, name, reads, dict.fromkeys(writes))
    group.priority = level
    grouping.begin(group, _Function(fn).as_only_step(group, task), task)
    return task


@uninterrupted
def push_for(
    site: callsite.Site,
    name: str,
    fn: Callable[[], T],
    loop: asyncio.AbstractEventLoop,
    then: Callable[[T | BaseException], object],
) -> None:
    """`push` a plain function for the user's line `site`, from a callback of `loop`.

    When it has ended, the loop calls `then` with its result or its error. That spares the task
    and the future that an `await` would need.
    """
    task: Task[T] = Task(None)
    group = Group(FUNCTION, name, (), {}, site)
    group.priority = context.current_priority.get()
    grouping.begin(group, _Function(fn).as_only_step(group, task), task)
    # The loop empties this, so that the worker which woke it keeps nothing of the caller's alive.
    news = [(then, task)]
    with lock:
        if not group.resolved:
            engine.add_waiter(group, Waiter(partial(_tell, loop, news), ()))
            if settings.mode == "shuffled":  # It starts only what is waited for.
                engine.wake_workers()
            return
    loop.call_soon(_report, news)


def _tell(loop: asyncio.AbstractEventLoop, news: list[Any]) -> None:
    try:  # noqa: SIM105 - `suppress` takes a microsecond.
        loop.call_soon_threadsafe(_report, news)
    except RuntimeError:  # The loop has closed.
        pass


def _report(news: list[Any]) -> None:
    then, task = news.pop()
    failure = task._failure or task._op.failure
    then(task._value if failure is None else failure.exception())


def _name_of(fn: object) -> object:
    fn = fn.func if isinstance(fn, partial) else fn
    return getattr(fn, "__name__", type(fn).__name__)


def _variables(argument: str, given: Iterable[Var]) -> tuple[Var, ...]:
    if hasattr(given, "var") or not isinstance(given, Iterable):
        raise TypeError(f"push: {argument} must be a list of Var, not {type(given).__name__}")
    variables = tuple(given)
    for var in variables:
        if not isinstance(var, Var):
            raise TypeError(
                f"push: {argument} must hold Var, not {type(var).__name__}. "
                "An array's variable is `x.var`."
            )
    return variables


class _Function(Job):
    __slots__ = ("_fn",)

    may_wait = True

    def __init__(self, fn: Callable[[], object]) -> None:
        self._fn = fn

    def run(self) -> object:
        result = self._fn()
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(
                "push: fn returned a coroutine, which nothing would await. Pass the `async def` "
                "itself, or a functools.partial of it, instead of a lambda."
            )
        return result


@uninterrupted
def _push_coroutine(op: Operation, fn: Callable[[], Awaitable[object]]) -> Task[Any]:
    loop = op.loop = waiting.running_loop()
    if loop is None:
        raise AarrayError(f"push: {op.name} is a coroutine function, so it needs a running loop")
    if isinstance(loop, TrioLoop):
        return _push_under_trio(loop, op, fn)
    turn: asyncio.Future[None] = loop.create_future()
    op.on_grant = partial(_admit, partial(waiting.wake_loop, loop, turn))
    handle = line_up(op)
    # The task exists from the call on, so a loop that shuts down cancels it even in line.
    task = loop.create_task(_run(op, turn, fn), name=f"aarray {op.name}")
    task.add_done_callback(partial(_task_ended, op))
    if op.state is not DONE:
        op.result = task  # A loop keeps its tasks only weakly.
    return handle


def _push_under_trio(
    loop: TrioLoop, op: Operation, fn: Callable[[], Awaitable[object]]
) -> Task[Any]:
    """A system task, since the operation outlives its caller's cancel scopes."""
    turn = loop.trio.Event()

    async def run() -> None:
        try:
            await _run(op, turn.wait(), fn)
        except BaseException as error:  # From a system task, it would crash the whole run.
            _give_up(op, None if isinstance(error, loop.trio.Cancelled) else error)

    op.on_grant = partial(_admit, partial(loop.wake, turn))
    handle = line_up(op)
    try:
        loop.trio.lowlevel.spawn_system_task(run, name=f"aarray {op.name}", context=copy_context())
    except RuntimeError:  # The run is ending.
        _give_up(op, None)
    return handle


def _admit(start: Callable[[], None], op: Operation) -> bool:
    engine.wakeups.append(start)
    failure = op.failed_input()
    if failure is not None:
        engine.fail(op, failure, inherited=True)
        return True
    op.state = READY
    return False


async def _run(op: Operation, turn: Awaitable[None], fn: Callable[[], Awaitable[object]]) -> None:
    await turn
    if not _begin(op):
        return
    context.inside.set((op,))
    result = failure = None
    try:
        result = await callsite.await_from(op.site, fn())
    except Exception as error:
        failure = failures.capture(error, op.name, op.site)
    _end(op, result, failure)


@uninterrupted
def _begin(op: Operation) -> bool:
    with lock:
        if op.state is DONE:
            return False
        op.state = RUNNING
        marks.overwritten(op.writes)
        tracing.started(op)
    return True


@uninterrupted
def _end(op: Operation, result: object, failure: failures.Failure | None) -> None:
    with lock:
        if op.state is DONE:  # The process forked meanwhile.
            return
        op.result = result
        if failure is None:
            marks.written(op.writes)
        else:
            engine.fail(op, failure, spoilt=True)
        engine.end(op)
    engine.settle()


def _task_ended(op: Operation, task: asyncio.Task[None]) -> None:
    if op.state is not DONE:
        _give_up(op, None if task.cancelled() else task.exception())


@uninterrupted
def _give_up(op: Operation, error: BaseException | None) -> None:
    cancelled = AarrayError(f"{op.name} was cancelled, as happens when its event loop closes")
    with lock:
        engine.abandon(op, error or cancelled)
    engine.settle()
