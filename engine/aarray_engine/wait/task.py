"""The handle on a result that is still to come."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator
from numbers import Number
from typing import Any, NoReturn, TypeVar

from aarray_engine.order.failures import Failure
from aarray_engine.order.operation import Operation
from aarray_engine.process import callsite
from aarray_engine.wait import waiting

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class Task(Coroutine[Any, Any, T_co]):
    """A result that is still to come. Await it, or call `result` from a plain thread.

    The work took its place in line at the call that made the task, whether or not you await it.
    Any number of waiters, on any loops and threads, may wait. Cancelling one ends that wait
    alone, which is why there is no ``cancel``.

    Notes
    -----
    A task works in asyncio's ``gather``, ``wait_for``, ``timeout``, ``shield``, ``as_completed``
    and ``ensure_future``, as an array does, and also in ``create_task`` and task groups. Comparing
    one with a number issues a `RuntimeWarning` about the missing ``await``.

    Examples
    --------
    >>> task = aa.sum(aa.arange(4)).item()
    >>> await task
    6
    >>> task.done(), task.result()
    (True, 6)
    """

    __slots__ = ("__weakref__", "_failure", "_kept", "_op", "_value", "_value_of")

    # Some versions of anyio ask `inspect.getcoroutinestate` before they cancel a task.
    cr_running = False
    cr_suspended = True

    def __init__(self, op: Operation | None, kept: object = None, value: Any = None) -> None:
        self._op = op
        self._kept = kept  # Keeps droppable work wanted.
        # The outcome of a step, which shares its operation with others.
        self._value = value
        self._failure: Failure | None = None
        self._value_of: str | None = None

    def done(self) -> bool:
        """Whether the work has ended, well or badly."""
        if self._op is not None and self._op.is_open:
            waiting.flush([self._op])
        return self._op is None or self._op.resolved

    def result(self, timeout: float | None = None) -> T_co:
        """Block until the work ends, and return its result or raise its error.

        On an event loop's thread it issues a `BlockingWarning` if it has to wait.

        Parameters
        ----------
        timeout : float, optional
            The most seconds to wait.

        Raises
        ------
        TimeoutError
            If the time runs out. The work goes on.
        DeadlockError
            If the work is waiting for the caller.
        """
        if self._op is not None:
            waiting.block(self._op, timeout)
        return self._outcome()

    def __await__(self) -> Generator[Any, None, T_co]:
        if self._op is not None:
            yield from waiting.suspend(self._op)
        elif waiting.should_yield():
            yield from waiting.give_turn()
        return self._outcome()

    # `create_task` drives these three. They keep no state, so many tasks can share one Task.

    def send(self, value: Any, /) -> Any:
        future = None if self._op is None else waiting.future_for(self._op, waiting.running_loop())
        if future is None:
            raise StopIteration(self._outcome())
        return next(future.__await__())

    def throw(self, error: Any, value: Any = None, traceback: Any = None, /) -> NoReturn:
        try:
            raise error if value is None else value
        finally:
            del error, value  # Or this frame and the exception would keep each other alive.

    def close(self) -> None:
        pass

    def _outcome(self) -> T_co:
        op = self._op
        failure = self._failure or (None if op is None else op.failure)
        if failure is not None:
            raise failure.exception()
        value: T_co = self._value if op is None or op.result is None else op.result  # type: ignore[assignment]
        return value

    # A missing `await` must not pass in silence. The results stay those of any object.

    def __bool__(self) -> bool:
        if self._value_of is not None:
            self._warn("is always true", " To test for a task, use `is not None`.")
        return True

    def _compare(self, other: object) -> Any:
        is_data = isinstance(other, list) or hasattr(type(other), "__array__")
        if isinstance(other, Number) or (is_data and self._value_of is not None):
            self._warn(f"is compared with {type(other).__name__} in place of its result")
        return NotImplemented

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __hash__ = object.__hash__

    def _warn(self, problem: str, advice: str = "") -> None:
        which = "a task" if self._value_of is None else f"the task from {self._value_of}"
        callsite.warn(
            f"missing `await`: {which} {problem}. Await it, or call its `result()`.{advice}",
            RuntimeWarning,
        )

    def __repr__(self) -> str:
        op = self._op
        if op is None:
            return "<Task done>"
        has_failed = op.resolved and (self._failure or op.failure)
        return f"<Task {op!r} {'failed' if has_failed else op.state}>"


def value_of(name: str, task: Task[T]) -> Task[T]:
    """Mark `task` as one that the call `name` makes for its value, so that `bool` of it warns."""
    task._value_of = name
    return task


def block_on(task: Task[None], warning: Callable[[], str]) -> None:
    """`task.result()`, with its own words for the `BlockingWarning`."""
    if task._op is not None:
        waiting.block(task._op, None, warning)
    task.result()


def completed(value: T) -> Task[T]:
    """A task whose result is known already."""
    return Task(None, None, value)
