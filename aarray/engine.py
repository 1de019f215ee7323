"""The dependency engine, which orders any work and needs no arrays: see `Var` and `push`."""

from aarray_engine import (
    AarrayError,
    BlockingWarning,
    DeadlockError,
    OverloadedError,
    Task,
    Var,
    configure,
    describe,
    priority,
    push,
    ready,
    scope,
    stats,
    wait_all,
)

__all__ = [
    "AarrayError",
    "BlockingWarning",
    "DeadlockError",
    "OverloadedError",
    "Task",
    "Var",
    "configure",
    "describe",
    "priority",
    "push",
    "ready",
    "scope",
    "stats",
    "wait_all",
]
