"""Copies of a call's inputs, taken in call order and shared by calls while they are current."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import aarray_engine as engine
from aarray.core import submission, transfer
from aarray.core.chunk import Chunk, Ref
from aarray.core.geometry import View

if TYPE_CHECKING:
    from aarray.array import Array

#: The copies of one array's views may take this many times its size.
_VIEWS_BUDGET = 4

Rows = tuple[int, int] | None


class InputCopy(engine.Var):
    """One input's value. It is kept here too, to be sent again if its worker dies."""

    __slots__ = ("blocks", "sent", "values")

    def __init__(self, values: Any = None) -> None:
        super().__init__(written=values is not None)
        self.values = values
        #: Each task gives a Dask future, and the workers keep the data while that is alive.
        self.sent: dict[Rows, asyncio.Task[Any]] = {}
        self.blocks = 0  # How many blocks of rows it was last split into.


#: A copy, and what keeps it from being dropped.
Claim = tuple[InputCopy, engine.KeepAlive]


class _CopyJob(submission.ArrayJob):
    __slots__ = ("_pairs",)

    def __init__(self, pairs: Sequence[tuple[Ref, InputCopy]]) -> None:
        self._pairs = pairs

    def run(self) -> None:
        for (chunk, view), copy in self._pairs:
            values = chunk.data(view).copy()
            copy.nbytes, copy.values = values.nbytes, values


def _copied(name: str, arrays: Sequence[Array]) -> list[Claim]:
    copies = [InputCopy() for _ in arrays]
    claims = [(copy, engine.keep_alive(copy)) for copy in copies]
    sources = [transfer.on_host(name, x) for x in arrays]
    job = _CopyJob([(x._ref(), copy) for x, copy in zip(sources, copies, strict=True)])
    submission.record(f"a copy for {name}", job, [x._chunk for x in sources], (), others=copies)
    return claims


class _Views:
    """The copies of one version of a chunk, least recently used first."""

    def __init__(self, version: int) -> None:
        self.version = version
        self._entries: OrderedDict[
            View | None, tuple[InputCopy, weakref.ref[engine.KeepAlive], int]
        ]
        self._entries = OrderedDict()
        self._nbytes = 0

    def find(self, view: View | None) -> Claim | None:
        if view not in self._entries:
            return None
        self._entries.move_to_end(view)
        copy, wanted, _ = self._entries[view]
        if (keep_alive := wanted()) is not None:
            return copy, keep_alive
        # Without values, the copy has failed or was dropped.
        return None if copy.values is None else (copy, engine.keep_alive(copy))

    def add(self, x: Array, claim: Claim) -> None:
        if x._view in self._entries:
            self._nbytes -= self._entries.pop(x._view)[2]
        nbytes = 0 if x._view is None else x.nbytes
        self._nbytes += nbytes
        # Weakly, so that the cache alone does not keep the work behind an input wanted.
        self._entries[x._view] = claim[0], weakref.ref(claim[1]), nbytes
        while nbytes and self._nbytes > _VIEWS_BUDGET * max(_whole_bytes(x), nbytes):
            self._nbytes -= self._entries.popitem(last=False)[1][2]


def _whole_bytes(x: Array) -> int:
    return (x if x._base is None else x._base).nbytes


class Cache:
    """Copies by variable, version and view. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chunks: weakref.WeakKeyDictionary[Chunk, _Views] = weakref.WeakKeyDictionary()

    def claim(self, name: str, arrays: Sequence[Array]) -> list[Claim]:
        """A copy for each array, with the value that a read submitted now would see."""
        versions = [x.version for x in arrays]
        # A job each, so that a slow input keeps no other locked.
        claims = [self._claim(name, x) for x in arrays]
        if versions != [x.version for x in arrays]:
            return _copied(name, arrays)  # Another thread wrote in between. One job is atomic.
        return claims

    def sweep(self) -> None:
        """Let go of the copies that no later call can use."""
        with self._lock:
            for chunk, views in list(self._chunks.items()):
                if chunk.exposed or chunk.version != views.version:
                    del self._chunks[chunk]

    def clear(self) -> None:
        with self._lock:
            self._chunks.clear()

    def _claim(self, name: str, x: Array) -> Claim:
        chunk, version = x._chunk, x.version
        with self._lock:
            views = self._chunks.get(chunk)
            if views and views.version == version and not chunk.exposed:
                found = views.find(x._view)
                if found is not None:
                    return found
        (claim,) = _copied(name, [x])
        with self._lock:
            if not chunk.exposed and x.version == version:
                views = self._chunks.get(chunk)
                if views is None or views.version != version:
                    views = self._chunks[chunk] = _Views(version)
                views.add(x, claim)
        return claim
