"""Floating-point errors, handled as the `np.errstate` of the call asks.

A kernel runs to its end while its problems are collected. Each is then reported once, from the
submitting line, where NumPy would report it for every tile, from a line of aarray's.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any, TypeVar

import numpy as np

import aarray_engine as engine

T = TypeVar("T")

QUIET_MODES = frozenset({"warn", "ignore"})

# By NumPy's description of a problem: its key in `np.geterr()`, and its flag.
_PROBLEMS = {
    "divide by zero": ("divide", 1),
    "overflow": ("over", 2),
    "underflow": ("under", 4),
    "invalid value": ("invalid", 8),
}

# Entering `np.errstate` takes longer than a tiny kernel, and entering a context does not.
_inline_problems: dict[str, int] = {}
_inline_context = Context()
_inline_context.run(np.seterr, all="call")
_inline_context.run(np.seterrcall, _inline_problems.setdefault)

# From Python 3.14 the filters may belong to a context, and no public name gives those.
_filters = getattr(warnings, "_get_filters", lambda: warnings.filters)
#: A chain reports in its first step's context, so its steps must have this in common.
warnings_context = getattr(warnings, "_get_context", lambda: None)


def can_raise() -> bool:
    """Whether reporting a problem could raise: by `np.errstate`, or by a warning filter."""
    modes = np.geterr().values()
    if not QUIET_MODES.issuperset(modes):
        return True
    return "warn" in modes and any(
        action == "error" and issubclass(RuntimeWarning, category)
        for action, _, category, _, _ in _filters()
    )


def collecting(record: Callable[[str], object]) -> np.errstate:
    """Pass each problem that is not ignored to `record`."""
    modes: dict[str, Any] = {kind: "call" for kind, mode in np.geterr().items() if mode != "ignore"}
    return np.errstate(call=lambda problem, _flag: record(problem), **modes)


def run(name: str, kernel: Callable[..., T], *arguments: Any) -> T:
    """Call `kernel`, which may spread over workers, and then report its problems."""
    problems: dict[str, None] = {}
    with collecting(problems.setdefault):
        result = kernel(*arguments)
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
