"""The state machine, with no thread or loop, against a model that compares every pair."""

from hypothesis import given, settings, strategies as st

from aarray_engine.order.lines import is_readable
from aarray_engine.order.operation import VarState
from tests.support.lines import join, leave

LINES = 3
subsets = st.lists(st.integers(0, LINES - 1), max_size=LINES)
steps = st.lists(st.tuples(subsets, subsets) | st.integers(0, 30), max_size=40)


def free_tickets(model):
    """Those that conflict with no earlier one. `model` maps tickets to (reads, writes)."""
    free, read, written = set(), set(), set()
    for ticket, (reads, writes) in model.items():
        if not (reads & written or writes & (read | written)):
            free.add(ticket)
        read |= reads
        written |= writes
    return free


@settings(max_examples=250)
@given(steps)
def test_a_ticket_is_granted_once_when_no_earlier_one_conflicts(steps):
    lines = [VarState() for _ in range(LINES)]
    model, versions = {}, [0] * LINES
    for step in steps:
        if isinstance(step, tuple):
            reads, writes = step
            ticket = join([lines[i] for i in reads], [lines[i] for i in writes])
            model[ticket] = set(reads), set(writes)
            for i in set(writes):
                versions[i] += 1
        elif model:
            ticket = list(model)[step % len(model)]  # It may be granted, or withdraw unserved.
            before = free_tickets(model)
            del model[ticket]
            assert sorted(leave(ticket), key=id) == sorted(free_tickets(model) - before, key=id)
        assert {ticket for ticket in model if not ticket.blocked} == free_tickets(model)
        for i, line in enumerate(lines):
            assert line.last_version == versions[i]
            assert is_readable(line) == all(i not in writes for _, writes in model.values())
    for ticket in model:
        assert not ticket.blocked
        leave(ticket)
    assert all(line.last_turn is None for line in lines)


def test_a_borrower_passes_a_queued_writer_and_holds_it_up():
    line = VarState()
    holder, writer = join([line]), join(writes=[line])
    borrower = join([line], borrowed=holder.turns)
    assert not borrower.blocked
    assert list(writer.blockers()) == [holder, borrower]
    assert leave(holder) == []
    assert leave(borrower) == [writer]
