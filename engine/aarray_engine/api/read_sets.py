"""Locks many variables that are seldom written, such as a model's weights, at the cost of one.

To join all their lines would cost the loop more than the call. So one variable stands for them all,
and the next write to a member waits for its readers. Calls then lock each member until no write is
pending.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aarray_engine.order.lines import is_readable
from aarray_engine.order.operation import CopyOnWrite, VarState
from aarray_engine.process import guard
from aarray_engine.process.finalisers import when_collected
from aarray_engine.run.streams import is_being_written


class ReadSet(VarState):
    """While it is current, to read it is to read its members.

    The next write to a member waits for those readers, and ends that. Readers then lock each
    member, until none has a write pending.
    """

    __slots__ = ("_guard", "is_current", "members")

    def __init__(self, members: Iterable[VarState], owner: object) -> None:
        """It leaves its members when `owner` has gone. Every reader must keep that alive."""
        super().__init__()
        self.members = tuple(members)
        self.is_current = False
        self._guard = CopyOnWrite("a write to an array in use", lambda var: None, self)
        when_collected(owner, guard.finalise, self._leave)

    def to_lock(self) -> Sequence[VarState]:
        """Callers hold the engine's lock, and keep it until they have joined these lines."""
        if not self.is_current:
            if not all(map(is_readable, self.members)) or any(map(is_being_written, self.members)):
                return self.members
            for var in self.members:
                if self._guard not in var.copies_on_write:
                    var.copies_on_write += (self._guard,)
            self.is_current = True
        return (self,)

    def _leave(self) -> None:
        for var in self.members:
            var.copies_on_write = tuple(x for x in var.copies_on_write if x is not self._guard)
        self.members = ()
