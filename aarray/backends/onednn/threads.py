"""Shares `workers` threads among the kernels that are inside oneDNN, and with the event loop.

Two kernels take half each, three or four a quarter, and none less than one. The program's other
Python threads are left the processors that they keep busy, rounded up to a power of two.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import aarray_engine as engine
from aarray.backends.onednn import forks, load
from aarray.backends.onednn.library import Library

_teams: dict[int, Team] = {}  # By the thread that leads each.


class Team:
    """The OpenMP threads of one kernel. OpenMP keeps a count for each calling thread."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.size = self.usual = library.openmp[0]() if library.openmp else 1
        chosen = engine.configure()
        is_alone = chosen["mode"] == "serial" or forks.is_forked_thread()
        self._limit = 1 if is_alone else load.affordable(min(self.usual, chosen["workers"]))

    def rebalance(self) -> None:
        """Take a fair share. It goes by halves, since each size needs primitives of its own."""
        self.resize(max(self._limit >> (len(_teams) - 1).bit_length(), 1))

    def resize(self, size: int) -> None:
        if size != self.size:
            self.library.openmp[1](size)
            self.size = size


@contextmanager
def team(library: Library) -> Iterator[Team]:
    """A block in which to run primitives. It restores the count, which PyTorch may share."""
    leader = threading.get_ident()
    if leader in _teams:
        yield _teams[leader]
        return
    own = _teams[leader] = Team(library)
    try:
        own.rebalance()
        with load.measured():
            yield own
    finally:
        _teams.pop(leader, None)
        own.resize(own.usual)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_teams.clear)
