"""A block whose calls are noted by a library, and never reach the engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from contextvars import ContextVar, copy_context
from typing import Any, NoReturn, TypeVar

from aarray_engine.errors import AarrayError
from aarray_engine.order.failures import Failure, Report
from aarray_engine.order.operation import VarState
from aarray_engine.run.engine import engine

T = TypeVar("T")

#: Those of every task. While it is empty, nothing need look at the context.
open_captures = engine.captures
_innermost: ContextVar[Any] = ContextVar("aarray capture", default=None)
_NOTED = Failure(Report(AarrayError("this value was never computed: it is from inside aa.compile")))
_NOTED.report.seen = True


class Capture:
    """Inside `run`, nothing runs inline, and what would wait or queue is refused. Subclass it."""

    def __init__(self) -> None:
        #: The noted writes to each variable, which count towards its version.
        self.writes: Counter[VarState] = Counter()

    def run(self, function: Callable[[], T]) -> T:
        context = copy_context()
        context.run(_innermost.set, self)
        try:
            open_captures.add(self)
            return context.run(function)
        finally:
            open_captures.discard(self)

    def refuse(self, what: str) -> NoReturn:
        raise NotImplementedError

    def abandon(self, variables: Iterable[VarState]) -> None:
        """Fail variables that only noted steps write, since someone has kept them."""
        for var in variables:
            var.failure, var.intact = _NOTED, False


def current() -> Any:
    """The capture that the caller is in, or None. A task that was started there may outlive it."""
    capture = _innermost.get()
    return capture if capture in open_captures else None


def refuse(what: str) -> None:
    if (capture := current()) is not None:
        capture.refuse(what)
