"""`with` blocks that end even if Ctrl-C comes just as they are entered or left.

Python may run the signal's handler before the first line of `__exit__`, and does if the block
ends in a long NumPy call. No `try` can catch that. But the statement keeps its own reference to
the method, so a block that is still open when that reference goes has missed its exit.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from aarray_engine.process.interrupts import uninterrupted


class SureExit:
    """A base for context managers. Their `__enter__` and `__exit__` are uninterrupted."""

    _exit_watch: object = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, wrap in _WRAPPERS.items():
            if name in vars(cls):
                setattr(cls, name, wrap(vars(cls)[name]))

    def _is_open(self) -> bool:
        """Whether it has been entered, and has yet to be left."""
        raise NotImplementedError


def _whole_entry(method: Callable[[Any], object]) -> Callable[[Any], object]:
    enter = uninterrupted(method)

    @wraps(method)
    def enter_or_leave(block: Any) -> object:
        was_open = block._is_open()
        try:
            return enter(block)
        except BaseException:
            if not was_open and block._is_open():
                block.__exit__(None, None, None)
            raise

    return enter_or_leave


class _WatchedExit:
    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method

    def __get__(self, block: Any, owner: type | None = None) -> Callable[..., object]:
        if block is None:
            return self._method
        # Not a bound method, which Python 3.14 takes apart and lets go of before it calls.
        bound = partial(self._method, block)
        if not block._is_open():  # A `with` statement looks it up before it enters.
            _watch(block, bound)
        return bound


def _watched_coroutine(method: Callable[..., object]) -> Callable[..., object]:
    """`__aexit__` only makes a coroutine, which the statement keeps from then on."""

    @wraps(method)
    def start(block: Any, *error: object) -> object:
        leaving = method(block, *error)
        try:
            _watch(block, leaving)
            return leaving
        finally:
            del leaving  # Or a traceback would keep it.

    return start


def _watch(block: SureExit, kept: object) -> None:
    try:
        block._exit_watch = weakref.ref(kept, partial(_end_if_open, block))
    finally:
        del kept


def _end_if_open(block: Any, _watch: object) -> None:
    if block._is_open():
        block.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)


_WRAPPERS: dict[str, Callable[[Any], object]] = {
    "__enter__": _whole_entry,
    "__exit__": lambda method: _WatchedExit(uninterrupted(method)),
    "__aexit__": lambda method: _WatchedExit(_watched_coroutine(method)),
}
