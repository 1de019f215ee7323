"""Floating-point errors, handled as the `np.errstate` of the call asks.

A kernel runs to its end while its problems are collected. Each is then reported once, from the
submitting line, where NumPy would report it for every tile, from a line of aarray's.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np

import aarray_engine as engine

T = TypeVar("T")

#: A step's position in its program, and NumPy's description of what went wrong there.
Problems = list[tuple[int, str]]

# By NumPy's description of a problem: its key in `np.geterr()`, and its flag.
_PROBLEMS = {
    "divide by zero": ("divide", 1),
    "overflow": ("over", 2),
    "underflow": ("under", 4),
    "invalid value": ("invalid", 8),
}

_found: ContextVar[dict[str, int]] = ContextVar("aarray problems")
_outside: ContextVar[Context | None] = ContextVar("aarray outside a kernel", default=None)
_inline_problems: dict[str, int] = {}
_inline_context = Context()
_inline_context.run(np.seterr, all="call")
_inline_context.run(np.seterrcall, lambda problem, flag: _found.get().setdefault(problem, flag))
# NumPy keeps its error state in one context variable. Reading or setting that directly takes a
# twentieth of the time of `np.geterr` or `np.errstate`, which is more than a tiny kernel's.
((errstate, _COLLECTING),) = _inline_context.items()
_inline_context.run(_found.set, _inline_problems)

# From Python 3.14 the filters may belong to a context, and no public name gives those.
_filters = getattr(warnings, "_get_filters", lambda: warnings.filters)
_warnings_context: Any = getattr(warnings, "_get_context", None)

#: What `errstate` is set to, or else its default.
state: Callable[[], object] = errstate.get
#: Equal for calls whose problems are reported alike. A group reports in its first step's context.
modes: Callable[[], object] = state
if _warnings_context is not None:
    modes = lambda: (state(), _warnings_context())  # noqa: E731


_WARN = frozenset({"warn"})
_seen_filters: tuple[list[Any], bool] = [], False  # With whether they raise a RuntimeWarning.


@functools.lru_cache(64)
def _actions(_state: object) -> frozenset[object]:
    return frozenset(np.geterr().values()) - {"ignore"}


@functools.lru_cache(64)
def _described(_state: object) -> tuple[object, ...]:
    return *np.geterr().values(), id(np.geterrcall())


def settings() -> tuple[object, ...]:
    """Equal for equal `np.errstate` blocks."""
    return _described(state())


def only_warns() -> bool:
    """Whether `np.errstate` asks for no more than warnings."""
    return _actions(state()) <= _WARN


def can_raise() -> bool:
    """Whether reporting a problem could raise: by `np.errstate`, or by a warning filter."""
    if state() is _COLLECTING:  # Inside a kernel. An inline one does not know its caller's state.
        outside = _outside.get()
        return outside is None or outside.copy().run(can_raise)
    actions = _actions(state())
    if actions != _WARN:
        return bool(actions)
    return filters_raise()


def filters_raise() -> bool:
    """Whether the warning filters may make an error of a `RuntimeWarning`."""
    global _seen_filters
    filters, raises = _seen_filters
    if filters != _filters():
        filters = [*_filters()]
        raises = any(f[0] == "error" and issubclass(RuntimeWarning, f[2]) for f in filters)
        _seen_filters = filters, raises
    return raises


def collect(kernel: Callable[..., T], *arguments: Any) -> tuple[T, Iterable[str]]:
    """What `kernel` returns, and its problems, also those on the workers that help it."""
    problems: dict[str, int] = {}
    context = collecting(problems)
    context.run(_outside.set, copy_context())
    return context.run(kernel, *arguments), problems


def collecting(problems: dict[str, int]) -> Context:
    """A copy of the present context, in which NumPy's problems become keys of `problems`."""
    context = copy_context()
    context.run(errstate.set, _COLLECTING)
    context.run(_found.set, problems)
    return context


def run(name: str, kernel: Callable[..., T], *arguments: Any) -> T:
    """Call `kernel`, which may spread over workers, and then report its problems."""
    result, problems = collect(kernel, *arguments)
    for problem in problems:
        report(problem, name, engine.submitted_at())
    return result


def run_inline(name: str, kernel: Callable[..., object], arguments: Sequence[Any]) -> None:
    """`run`, for `engine.run_now` alone, whose lock guards the problems."""
    try:
        _inline_context.copy().run(kernel, *arguments)
        if _inline_problems:
            for problem in list(_inline_problems):
                report(problem, name)
    finally:
        if _inline_problems:
            _inline_problems.clear()


def report_steps(problems: Problems, steps: Sequence[engine.Job]) -> dict[int, BaseException]:
    """Report each from its step's line, and return by position the errors that this raised."""
    errors: dict[int, BaseException] = {}
    for position, problem in sorted(dict.fromkeys(problems), key=lambda found: found[0]):
        try:
            report(problem, steps[position].name, steps[position].site)
        except Exception as error:
            errors.setdefault(position, error.with_traceback(None))
    return errors


def report(problem: str, name: str, site: engine.Site | None = None) -> None:
    """Do what NumPy would do about `problem`. Without a `site`, blame the user's present line."""
    kind, flag = _PROBLEMS[problem]
    modes: Any = np.geterr()
    handler: Any = np.geterrcall()
    message = f"{problem} encountered in {name}"
    match modes[kind]:
        case "warn":
            engine.warn(message, RuntimeWarning, site)
        case "raise":
            raise FloatingPointError(message)
        case "call" | "log" if handler is None:  # NumPy raises this type too.
            raise NameError(f"{message}, and np.errstate has {kind}={modes[kind]!r} but no call=")
        case "call":
            handler(problem, flag)
        case "log":
            handler.write(f"Warning: {message}\n")
        case "print":
            print(f"Warning: {message}", file=sys.stderr)
