"""Writes a profile in Chrome's Trace Event Format, which Perfetto opens."""

from __future__ import annotations

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TextIO

from aarray.watching.labels import Region
from aarray.watching.records import Record, Slice

Event = dict[str, Any]


def write(file: TextIO, slices: Mapping[Record, Slice], origin: int) -> None:
    """Event by event, since encoding them all at once would hold the GIL throughout."""
    file.write('{"traceEvents": [\n')
    for number, event in enumerate(_Events(slices, origin)):
        file.write((",\n" if number else "") + json.dumps(event))
    file.write("\n]}\n")


class _Events:
    def __init__(self, slices: Mapping[Record, Slice], origin: int) -> None:
        self._slices = slices
        self._origin = origin
        self._pid = os.getpid()
        self._tids = defaultdict[tuple[object, str], int](itertools.count(self._pid + 1).__next__)
        self._ids = itertools.count(1)
        self._text = cache(str)  # NumPy is slow to name a dtype.

    def __iter__(self) -> Iterator[Event]:
        for record, where in self._slices.items():
            span = record.span
            yield self._complete(span.name, "operation", where, self._details(record))
            for part in span.helpers:
                yield self._complete(span.name, "help", Slice(*part), {"line": span.line})
            for earlier in record.after_records:
                if earlier in self._slices:
                    yield from self._arrow(self._slices[earlier], where)
        yield from self._regions()
        yield {"ph": "M", "name": "process_name", "pid": self._pid, "args": {"name": "aarray"}}
        for (_, name), tid in self._tids.items():
            ids = {"pid": self._pid, "tid": tid}
            yield {"ph": "M", "name": "thread_name", **ids, "args": {"name": name}}

    def _event(self, phase: str, name: str, category: str, where: Slice, time: int) -> Event:
        return {
            "ph": phase,
            "name": name,
            "cat": category,
            "pid": self._pid,
            "tid": self._tids[where.lane],
            "ts": (time - self._origin) / 1000,
        }

    def _complete(self, name: str, category: str, where: Slice, details: Event) -> Event:
        event = self._event("X", name, category, where, where.start)
        # Less 2 ns, so that rounding cannot make neighbours overlap.
        return {**event, "dur": max(where.end - where.start - 2, 0) / 1000, "args": details}

    def _arrow(self, source: Slice, target: Slice) -> Iterator[Event]:
        """Each end binds to the slice that encloses it, and the start must come first."""
        number = next(self._ids)
        arrival = target.start + min((target.end - target.start) // 2, 100)
        departure = source.end - min((source.end - source.start) // 2, 100)
        if departure >= arrival:  # A launch runs ahead, and work inside a hold overlaps it.
            departure = source.start + min((source.end - source.start) // 2, 100)
        if departure < arrival:
            yield {**self._event("s", "after", "dependency", source, departure), "id": number}
            end = self._event("f", "after", "dependency", target, arrival)
            yield {**end, "id": number, "bp": "e"}

    def _regions(self) -> Iterator[Event]:
        """From the start of a label's first operation to the end of its last."""
        extents: dict[Region, Slice] = {}
        for record, where in self._slices.items():
            region = record.region
            while region is not None:
                lane, start, end = extents.get(region, where)
                extents[region] = Slice(lane, min(start, where.start), max(end, where.end))
                region = region.outer
        for region, where in extents.items():
            number = next(self._ids)
            for phase, time in (("b", where.start), ("e", where.end)):
                yield {**self._event(phase, region.path, "label", where, time), "id": number}

    def _details(self, record: Record) -> Event:
        span = record.span
        details: Event = {
            "inputs": self._shapes(record.inputs),
            "outputs": self._shapes(record.outputs),
            "line": span.line,
            "queued_us": (span.start - span.submitted) / 1000,
            "bytes": record.nbytes,
        }
        if record.region is not None:
            details["label"] = record.region.path
        if span.stage is not None:
            details["fused"] = f"step {span.stage[0] + 1} of {span.stage[1]}"
        if span.inline:
            details["inline"] = True
        if span.failed:
            details["failed"] = True
        return details

    def _shapes(self, outlines: Sequence[tuple[Any, Any]]) -> str:
        return ", ".join(
            "unknown" if dtype is None or shape is None else f"{self._text(dtype)}{list(shape)}"
            for dtype, shape in outlines
        )
