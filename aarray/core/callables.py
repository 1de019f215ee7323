"""Tells plain functions from async ones."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, MethodType


def is_async(given: object) -> bool:
    """Also for an object whose `__call__` is an `async def`."""
    given = given.__func__ if type(given) is MethodType else given
    if type(given) is FunctionType and not given.__dict__:  # Nothing has marked it as async.
        return bool(given.__code__.co_flags & inspect.CO_COROUTINE)
    return any(map(inspect.iscoroutinefunction, (given, type(given).__call__)))


def require_plain(
    call: str, argument: str, given: object, wanted: str = "a plain function"
) -> None:
    if not callable(given) or is_async(given):
        raise TypeError(f"{call}: {argument} must be {wanted}, not {given!r}")


def name_of(fn: object) -> str:
    """For an operation's name."""
    fn = fn.func if isinstance(fn, functools.partial) else fn
    return getattr(fn, "__name__", None) or type(fn).__name__
