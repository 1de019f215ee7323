"""Puts operations in their variables' lines, with no engine."""

from aarray_engine.order.lines import Ticket


def join(reads=(), writes=(), borrowed=None):
    ticket = Ticket()
    ticket.enqueue(reads, writes, borrowed or {})
    return ticket


def leave(ticket):
    granted = []
    ticket.leave([*ticket.turns], granted)
    return granted
