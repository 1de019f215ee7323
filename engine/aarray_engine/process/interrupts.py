"""Keeps Ctrl-C out of the engine's bookkeeping, which it would leave halfway through a change.

The signal's handler is replaced only during a call, and only on the main thread. One that stayed
would be overwritten by a notebook, and would keep asyncio and Trio from installing theirs.

Opening a group, waiting and holding defer the signal. That takes two system calls, so an inline
call and the usual appended step do without it, and change the state in an order that is safe to
stop at any point.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds microseconds of enum look-ups.
import sys
import threading
from collections.abc import Callable
from functools import wraps
from threading import get_ident
from types import FrameType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SIGINT = _signal.SIGINT
# What `add_signal_handler` installs, in asyncio and in uvloop. These never raise, and replacing one
# would clear the `SA_RESTART` that came with it.
_LOOP_HANDLERS = ("_sighandler_noop", "__sighandler", "_Loop__sighandler")

# Only the main thread changes these. Python runs a handler at a call or at the end of a loop's
# round, never between two plain assignments.
_main_thread = threading.main_thread().ident
_depth = 0  # Uninterrupted calls in progress.
_open_depth = 0  # How many of those are outside the innermost `interruptibly`.
_is_pending = False
_handler: Any = None  # The application's.


def uninterrupted(function: Callable[P, T]) -> Callable[P, T]:
    """Make Ctrl-C wait until `function` returns, or until it waits or runs the user's code."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        global _depth, _is_pending
        if get_ident() != _main_thread or (not _depth and not _take_over()):
            return function(*arguments, **options)
        _depth += 1
        try:
            return function(*arguments, **options)
        finally:
            _depth -= 1
            if _depth == _open_depth:
                was_pending, _is_pending = _is_pending, False
                if not _depth and _signal.getsignal(_SIGINT) is _on_signal:
                    _signal.signal(_SIGINT, _handler)
                if was_pending:
                    _handler(_SIGINT, sys._getframe(1))

    return call


def interruptibly(function: Callable[..., T], *arguments: object) -> T:
    """Let Ctrl-C end `function`, even inside an uninterrupted call."""
    global _open_depth
    if not _depth or get_ident() != _main_thread:
        return function(*arguments)
    outer, _open_depth = _open_depth, _depth
    try:
        if _is_pending:
            _on_signal(_SIGINT, sys._getframe(1))
        return function(*arguments)
    finally:
        _open_depth = outer


def forget_threads() -> None:
    """In a forked child, whose main thread is the one that forked."""
    global _main_thread, _depth, _open_depth, _is_pending
    _is_pending = False
    if get_ident() != _main_thread:
        _main_thread, _depth, _open_depth = get_ident(), 0, 0
        if _signal.getsignal(_SIGINT) is _on_signal:
            _signal.signal(_SIGINT, _handler)


def _take_over() -> bool:
    global _handler
    handler = _signal.getsignal(_SIGINT)
    if handler is not _on_signal:
        if not callable(handler):  # Python is not told of the signal.
            return False
        if getattr(handler, "__name__", "") in _LOOP_HANDLERS:
            return False
        _handler = handler
        try:
            _signal.signal(_SIGINT, _on_signal)
        except ValueError:  # An embedded interpreter's first thread need not be the main one.
            return False
    return True


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _is_pending
    _is_pending = _depth > _open_depth
    if not _is_pending:
        if not _depth:  # It came just as a call began or ended.
            _signal.signal(_SIGINT, _handler)
        _handler(number, frame)
