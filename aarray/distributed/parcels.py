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


class Parcel(engine.Var):
    """One input's value. It is kept here too, to be sent again if its worker dies."""

    __slots__ = ("blocks", "sent", "values")

    def __init__(self, values: Any = None) -> None:
        super().__init__(written=values is not None)
        self.values = values
        #: Each task gives a Dask future, and the workers keep the data while that is alive.
        self.sent: dict[Rows, asyncio.Task[Any]] = {}
        self.blocks = 0  # How many blocks of rows it was last split into.


#: A parcel, and what keeps its copy from being dropped.
Claim = tuple[Parcel, engine.KeepAlive]


class _Copy(submission.ArrayJob):
    __slots__ = ("_pairs",)

    def __init__(self, pairs: Sequence[tuple[Ref, Parcel]]) -> None:
        self._pairs = pairs

    def run(self) -> None:
        for (chunk, view), parcel in self._pairs:
            values = chunk.data(view).copy()
            parcel.nbytes, parcel.values = values.nbytes, values


def _copied(name: str, arrays: Sequence[Array]) -> list[Claim]:
    parcels = [Parcel() for _ in arrays]
    claims = [(parcel, engine.keep_alive(parcel)) for parcel in parcels]
    sources = [transfer.on_host(name, x) for x in arrays]
    job = _Copy([(x._ref(), parcel) for x, parcel in zip(sources, parcels, strict=True)])
    submission.record(f"a copy for {name}", job, [x._chunk for x in sources], (), others=parcels)
    return claims


class _Views:
    """The parcels of one version of a chunk, least recently used first."""

    def __init__(self, version: int) -> None:
        self.version = version
        self._entries: OrderedDict[View | None, tuple[Parcel, weakref.ref[engine.KeepAlive], int]]
        self._entries = OrderedDict()
        self._nbytes = 0

    def find(self, view: View | None) -> Claim | None:
        if view not in self._entries:
            return None
        self._entries.move_to_end(view)
        parcel, wanted, _ = self._entries[view]
        if (demand := wanted()) is not None:
            return parcel, demand
        # Without values, its copy has failed or was dropped.
        return None if parcel.values is None else (parcel, engine.keep_alive(parcel))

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
    """Parcels by variable, version and view. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chunks: weakref.WeakKeyDictionary[Chunk, _Views] = weakref.WeakKeyDictionary()

    def claim(self, name: str, arrays: Sequence[Array]) -> list[Claim]:
        """A parcel for each array, with the value that a read submitted now would see."""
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
