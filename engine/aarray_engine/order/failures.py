"""Failures: stored without frames, raised afresh at each wait, logged if nobody saw them."""

from __future__ import annotations

import contextlib
import copy
import logging
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterable
from functools import partial
from types import MemberDescriptorType

from aarray_engine.errors import AarrayError
from aarray_engine.process import callsite, guard

logger = logging.getLogger("aarray")

_MAX_CAUSES = 8


class Report:
    """An error and what has become of it."""

    __slots__ = ("__weakref__", "_claim", "error", "logged", "seen")

    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.seen = self.logged = False
        self._claim = threading.Lock()  # Of the threads that log it at once, one does.

    def log(self) -> None:
        if not (self.seen or self.logged) and self._claim.acquire(blocking=False):
            self.logged = True
            # A handler's error must not end the worker or the watcher that is logging.
            with contextlib.suppress(Exception):
                summary = "".join(traceback.format_exception_only(self.error)).rstrip()
                logger.error("Nobody awaited this failure: %s", summary)


class Failure:
    """What marks a variable. When the last mark goes, nobody can see the error any more."""

    __slots__ = ("report",)

    def __init__(self, report: Report) -> None:
        self.report = report

    def exception(self) -> BaseException:
        """A new exception to raise. Raising a stored one would grow it and keep frames alive."""
        self.report.seen = True
        return _detached(self.report.error)

    def __del__(self) -> None:
        report = self.report
        if report.seen or report.logged:
            return
        if sys.is_finalizing():
            report.log()
        elif not (unscoped.collectors and report in unscoped):
            guard.when_unlocked(report.log)


class _Unscoped(deque[Report]):
    """The latest failures outside any scope, kept for `wait_all`."""

    collectors = 0  # `wait_all` calls in progress, which are about to raise these.

    def add(self, report: Report) -> None:
        if len(self) == self.maxlen:  # Failures that were seen must not push out one that was not.
            for seen in [old for old in self if old.seen]:
                self.remove(seen)
        self.append(report)


unscoped = _Unscoped(maxlen=100)


# The collector clears weak references before it runs finalisers, so one can find dropped work.
DROPPED = Failure(
    Report(AarrayError("this value was never computed: nothing but garbage referred to it"))
)
DROPPED.report.seen = True


def capture(error: BaseException, name: str, site: callsite.Site) -> Failure:
    """Record `error` as the failure of the operation `name`, submitted at `site`."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not callsite.is_library(frame.filename)
    ]
    if isinstance(error, StopIteration) or not isinstance(error, Exception):
        # Raised as they are, these would end or cancel the waiter instead of informing it.
        cause, error = error, AarrayError(f"{name} was interrupted by {type(error).__name__}")
        error.__cause__ = cause
    stored = _detached(error)
    note = f"in {name}, submitted at {callsite.where(site)}"
    if frames:
        note += ", raised at:\n" + "".join(traceback.format_list(frames)).rstrip()
    notes = getattr(stored, "__notes__", [])
    # Not `add_note`, which a frozen dataclass refuses.
    vars(stored)["__notes__"] = [*notes, note] if isinstance(notes, list) else [note]
    return Failure(Report(stored))


def first_unseen(reports: Iterable[Report]) -> Failure | None:
    """Pick the failure that a wait for many operations raises, and log the other unseen ones."""
    unseen = [report for report in reports if not report.seen]
    for report in unseen[1:]:
        guard.when_unlocked(report.log)
    return Failure(unseen[0]) if unseen else None


def _detached(error: BaseException, depth: int = 0) -> BaseException:
    """A copy of `error` and its causes with no traceback, or else `error` without its own."""
    try:
        return _copy(error, depth)
    except Exception:  # Some extension types have no usable constructor.
        return error.with_traceback(None)


def _copy(error: BaseException, depth: int) -> BaseException:
    """Bypasses `__init__` and `__setattr__`, either of which may refuse."""
    kind, args = type(error), error.args
    if isinstance(error, BaseExceptionGroup):
        members = [_detached(member, depth + 1) for member in error.exceptions]
        twin: BaseException = BaseExceptionGroup.__new__(kind, error.message, members)  # type: ignore[type-var]
        args = (error.message, members)
    else:
        twin = kind.__new__(kind, *args)
    put = partial(BaseException.__setattr__, twin)
    put("args", args)
    vars(twin).update(vars(error))
    if hasattr(error, "__notes__"):
        put("__notes__", copy.copy(error.__notes__))
    if depth < _MAX_CAUSES:
        if error.__cause__ is not None:
            put("__cause__", _detached(error.__cause__, depth + 1))
        elif error.__context__ is not None and not error.__suppress_context__:
            put("__context__", _detached(error.__context__, depth + 1))
    for base in kind.__mro__:
        for name, member in vars(base).items():
            if isinstance(member, MemberDescriptorType) and hasattr(error, name):
                value = getattr(error, name)
                # OSError prints a filename that was set to None, but not one left unset.
                if value is not None or not hasattr(twin, name):
                    with contextlib.suppress(AttributeError):
                        put(name, value)
    return twin
