"""The ordering rules: a fair read/write lock per variable, with no thread or loop inside.

Each variable has a line of turns. A turn belongs to one writer or to a run of readers, and
only the turn at the front is granted. A ticket is granted when all its turns are. A ticket
joins all its lines at once, so the lines agree on the order and cannot form a cycle. It may join
more of them later, but only behind tickets that it already waits for.

The caller provides the mutual exclusion.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

LOWEST = -sys.maxsize
#: The version of a ticket's `first_turn`.
_OF_MANY_LINES = -2


class Line:
    """The turns on one variable, reached from the back."""

    __slots__ = ("last_turn", "last_version")

    last_turn: Turn | None
    last_version: int


class Turn:
    """One writer, or readers that share. Two shared turns are never neighbours."""

    __slots__ = ("exclusive", "members", "next", "previous", "priority", "version")

    def __init__(self, exclusive: bool, version: int) -> None:
        self.exclusive = exclusive
        self.version = version
        self.members: dict[Any, None] = {}  # Tickets, as an ordered set.
        self.next: Turn | None = None
        self.previous: Turn | None = None
        self.priority = LOWEST  # What its members have inherited from those behind them.


class Ticket:
    """One operation's places in line."""

    __slots__ = ("blocked", "first_turn", "turns")

    def __init__(self) -> None:
        self.blocked = 0  # How many things it still waits for.
        self.turns: dict[Any, Turn] = {}  # By line.
        #: Its turn on all the new variables that nobody else has lined up for, which most
        #: intermediate results are. It is not in `turns`, and costs nothing for each variable.
        self.first_turn: Turn | None = None

    def allow_new_lines(self) -> None:
        """Make `first_turn`, which a new line then takes as its `last_turn`."""
        self.first_turn = Turn(True, _OF_MANY_LINES)
        self.first_turn.members[self] = None

    def enqueue(
        self,
        reads: Iterable[Line],
        writes: Iterable[Line],
        borrowed: Mapping[Any, Turn],
        alone: bool = False,
    ) -> None:
        """Join the back of each line, or the granted turn that `borrowed` gives for it.

        A ticket that is `alone` shares no turn, not even to read.
        """
        for line in writes:
            if line not in self.turns:
                self.join(line, True, borrowed.get(line))
                if line not in borrowed:  # A borrowed turn has its version already.
                    line.last_version += 1
        for line in reads:
            if line not in self.turns:
                self.join(line, alone, borrowed.get(line))

    def join(self, line: Line, exclusive: bool, turn: Turn | None = None) -> None:
        """Join `turn`, or else the back of the line.

        On a line that is readable, Ctrl-C cannot land between two of its changes.
        """
        if turn is None:
            turn = last = line.last_turn
            if turn is None or turn.exclusive or exclusive:
                turn = Turn(exclusive, line.last_version)
                if last is not None:
                    last = turn.previous = own_turn(line, last)
                    last.next = turn
                line.last_turn = turn
        turn.members[self], turn.priority = None, LOWEST  # This one has inherited nothing yet.
        self.turns[line] = turn
        if turn.previous is not None:
            self.blocked += 1

    def leave(self, lines: Iterable[Line], granted: list[Any]) -> None:
        """Give up these places, granted or not. Add the tickets that this frees to `granted`."""
        for line in lines:
            turn = self.turns.pop(line, None)
            if turn is None:
                if line.last_turn is self.first_turn:
                    line.last_turn = None
                continue
            del turn.members[self]
            if turn.members:
                continue
            before, after = _unlink(line, turn)
            if after is None:
                continue
            if before is None:
                _grant(after, granted)
            elif not before.exclusive and not after.exclusive:
                # A writer withdrew from between two runs of readers.
                if before.previous is None:
                    _grant(after, granted)
                _merge(line, before, after)

    def share(self, line: Line, granted: list[Any]) -> None:
        """Keep a granted writer's place only to read, and grant the readers behind it."""
        last = line.last_turn
        assert last is not None
        own_turn(line, last)
        turn = self.turns[line]
        turn.exclusive = False
        if turn.next is not None and not turn.next.exclusive:
            _grant(turn.next, granted)
            _merge(line, turn, turn.next)

    def blockers(self) -> Iterator[Self]:
        """The tickets directly ahead of this one."""
        for turn in self.turns.values():
            if turn.previous is not None:
                yield from turn.previous.members


def own_turn(line: Line, last: Turn) -> Turn:
    """The line's `last` turn, as an object that no other line shares, and up to date."""
    if last.version != _OF_MANY_LINES:
        if last.exclusive:
            last.version = line.last_version  # Its ticket may have written several times.
        return last
    (ticket,) = last.members
    turn = line.last_turn = ticket.turns[line] = Turn(True, line.last_version)
    turn.members[ticket] = None
    return turn


def _merge(line: Line, before: Turn, after: Turn) -> None:
    """The smaller moves, or withdrawals from the back would move the same readers each time."""
    after.version = before.version
    small, large = sorted((after, before), key=lambda turn: len(turn.members))
    _unlink(line, small)
    large.members.update(small.members)
    large.priority = LOWEST
    for ticket in small.members:
        ticket.turns[line] = large


def check(ticket: Ticket) -> None:
    """Assert the invariants of the ticket's turns."""
    for line, turn in ticket.turns.items():
        assert ticket in turn.members
        assert turn.next.previous is turn if turn.next else line.last_turn is turn
        if turn.previous is not None:
            assert turn.previous.next is turn and turn.previous.members
            assert turn.exclusive or turn.previous.exclusive


def is_readable(line: Line) -> bool:
    """Whether a read would be granted at once."""
    turn = line.last_turn
    return turn is None or (not turn.exclusive and turn.previous is None)


def _unlink(line: Line, turn: Turn) -> tuple[Turn | None, Turn | None]:
    before, after = turn.previous, turn.next
    if before is not None:
        before.next = after
    if after is not None:
        after.previous = before
    else:
        line.last_turn = before
    return before, after


def _grant(turn: Turn, granted: list[Any]) -> None:
    for ticket in turn.members:
        ticket.blocked -= 1
        if not ticket.blocked:
            granted.append(ticket)
