"""Records every operation in the process, for a trace and a table."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TextIO
from weakref import WeakKeyDictionary

import aarray_engine as engine
from aarray.watching import operands, records
from aarray.watching.records import Record, Slice

_MAX_QUIET_RECORDS = 1000  # Writing these takes tens of milliseconds.


@dataclass(slots=True)
class _Uses:
    writer: Record | None = None
    readers: list[Record] = field(default_factory=list)


@dataclass(slots=True)
class _Row:
    calls: int = 0
    time: int = 0
    queued: int = 0
    peak_bytes: int = 0


class Profile(engine.Watch):
    """See `profile`."""

    name = "profile"

    def __init__(self, path: str | bytes | None) -> None:
        super().__init__()
        self._path = path
        self._file: TextIO | None = None
        self._origin = 0
        self._records: list[Record] = []
        self._uses: WeakKeyDictionary[Any, _Uses] = WeakKeyDictionary()

    def open(self) -> Self:
        if self._origin:
            raise RuntimeError("profile: this profile has been used. Make a new one.")
        if self._path is not None:  # Now, so that a bad path does not cost the whole run.
            self._file = open(self._path, "w", encoding="ascii")  # noqa: SIM115
        self._origin = time.perf_counter_ns()
        return super().open()

    def follow(
        self, span: engine.Span, reads: Collection[Any], writes: Collection[Any], work: Any
    ) -> Record:
        variables, written = {*reads, *writes}, set(writes)
        record = Record(span, operands.of(work, reads, writes), variables)
        for var in variables:
            uses = self._uses.get(var) or self._uses.setdefault(var, _Uses())
            if uses.writer is not None:
                record.after_records.add(uses.writer)
            if var in written:
                record.after_records.update(uses.readers)
                uses.writer, uses.readers = record, []
            else:
                uses.readers.append(record)
        self._records.append(record)
        return record

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            super().__exit__(kind, error, trace)
        finally:
            self._write()
        is_slow = self._file is not None and len(self._records) > _MAX_QUIET_RECORDS
        if is_slow and error is None and engine.running_loop() is not None:
            message = "writing this profile blocks the event loop. Use `async with`."
            engine.warn(message, engine.BlockingWarning)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await super().__aexit__(kind, error, trace)
        finally:
            with engine.admitted("profile", exempt=True):
                writing = engine.transfer("a profile's file", _Writing(self._write))
        await writing

    def _slices(self) -> dict[Record, Slice]:
        ran = [record for record in self._records[:] if record.has_ended and record.span.start]
        return records.lay_out(ran)

    def _write(self) -> None:
        from aarray.watching import trace_file  # It needs json, which nothing else does.

        self._uses.clear()
        if self._file is not None:
            with self._file as file:
                trace_file.write(file, self._slices(), self._origin)

    def __str__(self) -> str:
        table = partial(_table, self._slices())
        lines = [*table("operator", lambda record: record.span.name), ""]
        lines += table("label", lambda record: record.region.path if record.region else "(none)")
        if unfinished := sum(not record.has_ended for record in self._records[:]):
            lines.append(f"\nNot finished, so not counted: {unfinished}")
        return "\n".join(lines)


class _Writing(engine.Transfer):
    is_save = True

    def __init__(self, write: Callable[[], None]) -> None:
        self.file = object()
        self._write = write

    def run(self) -> None:
        self._write()


def _table(
    slices: Mapping[Record, Slice], title: str, key: Callable[[Record], str]
) -> Iterator[str]:
    rows = defaultdict[str, _Row](_Row)
    for record, where in slices.items():
        row = rows[key(record)]
        row.calls += 1
        row.time += where.end - where.start
        row.queued += record.span.start - record.span.submitted
        row.peak_bytes = max(row.peak_bytes, record.nbytes)
    names = {name: engine.printable(name) for name in rows}
    width = max(map(len, (title, *names.values())))
    yield f"{title:<{width}} {'calls':>8} {'time ms':>11} {'queued ms':>11} {'peak bytes':>15}"
    for name, row in sorted(rows.items(), key=lambda item: -item[1].time):
        times = f"{row.time / 1e6:>11.3f} {row.queued / 1e6:>11.3f}"
        yield f"{names[name]:<{width}} {row.calls:>8} {times} {row.peak_bytes:>15,}"


def profile(path: str | os.PathLike[str] | None = None) -> Profile:
    """A block that records the time and memory of what any task or thread submits during it.

    Work runs inline and fuses as it otherwise would, except that a compiled function is queued
    step by step and each oneDNN layer runs by itself. The profile keeps no array alive, but grows
    with each operation. Printing it gives a table, with a row for each operator and each `label`.

    Parameters
    ----------
    path : path, optional
        A file for a trace, in Chrome's Trace Event Format. It is opened on entry and written on
        exit, also after an error.

    Notes
    -----
    The end of the block waits for the work that the block itself submitted, and raises none of its
    failures. It does not wait if the block raised, or with a plain ``with`` on an event loop. Nor
    does it wait for holds, pushed coroutines, calls on a cluster and the work behind them. What is
    unfinished, dropped or skipped is left out. A plain ``with`` on a loop issues a
    `BlockingWarning` if it writes more than 1,000 operations.

    In the trace, each slice is an operation, with these details:

    - ``inputs``, ``outputs``: dtypes and shapes;
    - ``line``, ``label``: where it was submitted;
    - ``queued_us``: microseconds from the call to the start, the wait for inputs included;
    - ``bytes``: the memory of its arrays. A view counts as its whole base, and a fused result that
      was never stored as nothing;
    - ``inline``, ``failed``: present if true;
    - ``fused``: its place among operations that ran as one, which share their time equally.

    A worker that took a share of another's operation has a slice in the category ``help``, which
    the table leaves out. Holds, coroutines and calls on a cluster have lanes of their own. A GPU's
    times are taken on the host, from the launch or the end of the operation before, so they
    overstate short kernels.

    Examples
    --------
    >>> async with aa.profile("trace.json") as profile:
    ...     y = aa.ones((64, 64)) @ aa.ones((64, 64))
    >>> "matmul" in str(profile)
    True
    """
    if not (path is None or isinstance(path, str | bytes | os.PathLike)):
        raise TypeError(f"profile: path must be a path or None, not {type(path).__name__}")
    return Profile(None if path is None else os.fspath(path))
