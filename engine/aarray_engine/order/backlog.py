"""The account of unfinished operations and of the memory that they hold."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from aarray_engine.order.operation import WORK, Operation, VarState
from aarray_engine.settings import settings

if TYPE_CHECKING:
    from aarray_engine.process.loops import Loop


class Backlog:
    """Callers hold the engine's lock."""

    def __init__(self) -> None:
        self.operations: dict[Operation, None] = {}  # In call order; holds and waits too.
        self.by_loop: dict[Loop, dict[Operation, None]] = {}
        self._loop_threads: dict[Loop, int] = {}
        self.count = 0
        self.nbytes = 0
        self.full = False
        self.room_waits: dict[bool, Operation] = {}  # At most one for the hard limits, one soft.
        self.totals: Counter[str] = Counter()
        self.queued = self.ran_inline = 0

    def add(self, op: Operation) -> None:
        self.operations[op] = None
        if op.loop is not None:
            self.attach_to_loop(op, op.loop)
        if op.kind in WORK:
            self.count += 1
            self.queued += 1
            for scope in op.scopes:
                scope.pending[op] = None
            self.recount(op.turns)

    def remove(self, op: Operation, variables: Iterable[VarState]) -> None:
        del self.operations[op]
        for trace in op.traces:
            trace.ended(op)
        if op.loop is not None:
            self.detach_from_loop(op)
        if op.kind in WORK:
            self.count -= op.size
            for scope in op.scopes:
                del scope.pending[op]
        self.recount(variables)

    def attach_to_loop(self, op: Operation, loop: Loop) -> None:
        op.loop = loop
        self.by_loop.setdefault(loop, {})[op] = None
        self._loop_threads[loop] = threading.get_ident()

    def detach_from_loop(self, op: Operation) -> None:
        if op.loop is not None:
            on_loop = self.by_loop[op.loop]
            del on_loop[op]
            if not on_loop:
                del self.by_loop[op.loop], self._loop_threads[op.loop]
            op.loop = None

    def needing_this_thread(self, running: Loop | None) -> list[Operation]:
        """The operations of the loop that runs on this thread, and of those that stopped on it."""
        thread = threading.get_ident()
        return [
            op
            for loop, last in self._loop_threads.items()
            if loop is running or (last == thread and not (loop.is_running() or loop.is_closed()))
            for op in self.by_loop[loop]
        ]

    def recount(self, variables: Iterable[VarState] = ()) -> None:
        """Count each variable's memory once, while anything is in its line or on the device."""
        for var in variables:
            held = 0 if var.last_turn is None and var.launches is None else var.nbytes
            self.nbytes += held - var.counted_bytes
            var.counted_bytes = held
        self.full = self.count > 0 and (
            self.count >= settings.max_pending or self.nbytes >= settings.max_pending_bytes
        )

    def has_room(self, hard: bool) -> bool:
        return _is_under(self.count, self.nbytes, hard)

    def satisfied_waits(self) -> list[Operation]:
        """Take out the waits for room that can end now."""
        return [self.room_waits.pop(hard) for hard in list(self.room_waits) if self.has_room(hard)]


def leaves_room(operations: Collection[Operation], hard: bool) -> bool:
    """Whether a backlog of just `operations` would be under the limits."""
    variables = {var for op in operations for var in op.turns}
    count = sum(op.size for op in operations if op.kind in WORK)
    return _is_under(count, sum(var.nbytes for var in variables), hard)


def _is_under(count: int, nbytes: int, hard: bool) -> bool:
    if not count:
        return True
    if hard:
        return count < settings.max_pending and nbytes < settings.max_pending_bytes
    # The soft limits leave room for what the caller submits next, whatever the hard ones are.
    return (
        count < settings.soft_pending
        and nbytes < settings.soft_pending_bytes
        and _is_under(2 * count, 2 * nbytes, hard=True)
    )
