"""Setting the engine up, and looking inside it."""

from __future__ import annotations

import itertools
from typing import Any

from aarray_engine.order.operation import HOLD, LAUNCHED, READY, RUNNING, WAITING, Operation
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings

_MAX_LISTED = 50
_MAX_BLOCKERS = 3
_TOTALS = ("fused", "dropped", "failed", "refused")


@uninterrupted
def configure(**changes: Any) -> dict[str, Any]:
    """Change the engine's settings, all or none, and return every one as it was before.

    Work that has started is not affected.

    Parameters
    ----------
    **changes
        Those of `aarray.configure` that do not concern arrays, from ``workers`` to
        ``exit_timeout``. None restores a setting's default.
    """
    parsed = settings.checked(changes)
    with lock:
        before = settings.current()
        if not parsed:
            return before
        settings.update(parsed)
        if "mode" in parsed or "seed" in parsed:
            engine.use_mode()
        engine.close_all()
        engine.backlog.recount()
        engine.advance(engine.backlog.satisfied_waits())
    engine.settle()
    return before


def is_shuffled() -> bool:
    return settings.mode == "shuffled"


@uninterrupted
def stats() -> dict[str, int]:
    """The engine's part of `aarray.stats`: all but ``pool_bytes`` and the counts of batches."""
    with lock:
        return {
            "pending": engine.backlog.count,
            "pending_bytes": engine.backlog.nbytes,
            "running": len(engine.running),
            "holds": sum(
                op.kind is HOLD and op.state is RUNNING for op in engine.backlog.operations
            ),
            "waiters": engine.waiters,
            "threads": engine.workers.threads,
            "inline": engine.backlog.ran_inline,
            "queued": engine.backlog.queued,
            **{name: engine.backlog.totals[name] for name in _TOTALS},
        }


@uninterrupted
def describe() -> str:
    """Say what is running, held and waiting, on what, and from which line of your code.

    Print it when a program seems stuck. It never waits, and lists up to 50 operations of each
    kind. The text is for people, and its form may change.
    """
    with lock:
        lines = [
            f"{settings.mode} engine, {settings.workers} workers: "
            f"{engine.backlog.count} pending operations holding {engine.backlog.nbytes} bytes"
        ]
        titles = (RUNNING, LAUNCHED, "held", READY, WAITING)
        sections: dict[str, list[Operation]] = {title: [] for title in titles}
        for op in engine.backlog.operations:
            sections["held" if op.kind is HOLD and op.state is RUNNING else op.state].append(op)
        for title, operations in sections.items():
            if operations:
                lines.append(f"{title}:")
                lines += (f"  {_summary(op)}" for op in operations[:_MAX_LISTED])
            if len(operations) > _MAX_LISTED:
                lines.append(f"  and {len(operations) - _MAX_LISTED} more")
    return "\n".join(lines)


def _summary(op: Operation) -> str:
    parts = [repr(op)]
    for var, turn in op.turns.items():
        verb = "writes" if var in op.writes else "rearranges" if op.alone else "reads"
        use = f"{verb} {var!r}"
        if turn.previous is not None and op.state is WAITING:
            ahead = list(itertools.islice(turn.previous.members, _MAX_BLOCKERS + 1))
            names = [repr(other) for other in ahead[:_MAX_BLOCKERS]]
            use += " after " + ", ".join(names + ["others"] * (len(ahead) - len(names)))
        parts.append(use)
    if op.waiters:
        parts.append(f"awaited by {len(op.waiters)}")
    return printable("; ".join(parts))


def printable(text: str) -> str:
    """A name is the user's text, and must not forge lines or steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
