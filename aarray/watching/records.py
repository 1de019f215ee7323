"""What a profile keeps of each operation, and where that lies in time."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import aarray_engine as engine
from aarray.watching import labels, operands


class Record(engine.Follower):
    """Once its operation has ended, it keeps no array alive."""

    __slots__ = ("_live", "after_records", "inputs", "nbytes", "outputs", "region", "span")

    def __init__(self, span: engine.Span, found: operands.Operands, variables: set[Any]) -> None:
        self.span = span
        self.region = labels.current.get()
        self.after_records: set[Record] = set()
        self._live: tuple[operands.Operands, set[Any]] | None = found, variables

    @property
    def has_ended(self) -> bool:
        return self._live is None

    def ended(self) -> None:
        assert self._live is not None
        (inputs, outputs), variables = self._live
        self.inputs = tuple(map(operands.outline, inputs))
        self.outputs = tuple(map(operands.outline, outputs))
        self.nbytes: int = sum(var.nbytes for var in variables)
        self._live = None


class Slice(NamedTuple):
    """A stretch of one lane, in nanoseconds."""

    lane: tuple[object, str]
    start: int
    end: int


def lay_out(records: Sequence[Record]) -> dict[Record, Slice]:
    """A slice for each record, such that those of a lane nest or are apart."""
    slices = dict(_packed(record for record in records if record.span.lane is None))
    launches: dict[tuple[object, int], tuple[int, int]] = {}
    stream_ends: dict[object, int] = {}
    for record in sorted(records, key=lambda record: record.span.start):
        span = record.span
        if span.lane is None:
            continue
        start, end = span.start, span.end
        if span.on_stream:  # Launches run ahead of the device, which takes them one at a time.
            key = span.lane, start
            if key not in launches:
                start = max(start, stream_ends.get(span.lane, 0))
                stream_ends[span.lane] = end = max(start, end)
                launches[key] = start, end
            start, end = launches[key]
        position, length = span.stage or (0, 1)  # Fused steps have no times of their own.
        edges = (start + (end - start) * step // length for step in (position, position + 1))
        slices[record] = Slice(span.lane, *edges)
    return slices


def _packed(records: Iterable[Record]) -> Iterable[tuple[Record, Slice]]:
    """Holds and coroutines overlap freely, so they take as many lanes as they need."""
    ends: list[tuple[int, int]] = []
    for record in sorted(records, key=lambda record: record.span.start):
        span = record.span
        number = heapq.heappop(ends)[1] if ends and ends[0][0] <= span.start else len(ends) + 1
        heapq.heappush(ends, (span.end, number))
        yield record, Slice((number, f"holds and coroutines {number}"), span.start, span.end)
