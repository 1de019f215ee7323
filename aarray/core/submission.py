"""Hands a job to the engine. All queued work on arrays passes through here."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import aarray_engine as engine
from aarray.core import fperrors
from aarray.core.unpacking import Unpacking

if TYPE_CHECKING:
    from aarray.core.chunk import Chunk
    from aarray.core.handle import Handle
    from aarray.core.operators import Elementwise, Op


class ArrayJob(engine.Job):
    """A job on chunks. In a group, their back end plans how it runs."""

    __slots__ = ("family",)

    #: If true, it refers to chunks only through its attributes, so a copy can run on others.
    can_replay = False
    #: If false, the chunks that it writes are made plain while it runs.
    knows_layouts = False
    op: Op | Elementwise | None = None

    def plan(self, steps: Sequence[Any], private: Collection[Any]) -> Iterable[engine.Stage]:
        chunks: Sequence[Chunk] = self.writes or self.reads
        if not chunks or (steps[-1].op is None and len(steps) <= 1 + self.has_steps):
            return super().plan(steps, private)
        return chunks[0].device.backend.plan(steps, private)

    def mark_final(self) -> None:
        """A compiled function has found that nothing else ever writes what this job writes."""


def record(
    name: str,
    job: ArrayJob,
    reads: Sequence[engine.Var],
    outputs: Sequence[Handle],
    work: float = math.inf,
    family: Hashable = None,
    task: engine.Task[Any] | None = None,
    droppable: bool = True,
    exempt: bool = False,
    stream: engine.Stream | None = None,
    alone: bool = False,
    others: Sequence[engine.Var] = (),
    site: engine.Site | None = None,
    read_sets: Sequence[engine.ReadSet] = (),
) -> None:
    """Queue `job` to write `outputs`, and any `others`. See the engine's `record` for the rest."""
    writes: list[Any] = [*others]
    for x in outputs:
        chunk = x._chunk
        writes.append(chunk)
        # Asked each time: the collector cuts the link if the array outlives a garbage cycle.
        (x if x._base is None else x._base)._keep_alive = engine.keep_alive(chunk)
        if chunk.exposed:
            droppable = False
        if chunk.device.pinned_memory is not None:
            work = math.inf  # Allocating it calls CUDA, which a thread that waits must not.
    if outputs and not job.knows_layouts:
        job = _OnPlain(job)
    if engine.open_captures and (capture := engine.current_capture()) is not None:
        capture.add(name, job, reads, writes, work, family)
        return
    site = site or engine.caller(3)  # This frame and its caller's are aarray's own.
    how = work, family, fperrors.modes(), droppable, task, exempt, stream, alone, site, read_sets
    engine.record(name, job, reads, writes, *how)


def submit(
    name: str,
    job: ArrayJob,
    reads: Sequence[engine.Var],
    outputs: Sequence[Handle] = (),
    **how: Any,
) -> engine.Task[Any]:
    """`record`, with a task for what the job returns."""
    task: engine.Task[Any] = engine.Task(None)
    record(name, job, reads, outputs, task=task, **how)
    return task


class _OnPlain(ArrayJob):
    """Runs a job that knows nothing of layouts. Any chunk may have one by the time it runs."""

    __slots__ = ("_job", "_started", "all_or_none", "can_replay", "may_wait")

    knows_layouts = True

    def __init__(self, job: ArrayJob) -> None:
        self._job = job
        self._started = False
        self.all_or_none, self.may_wait = job.all_or_none, job.may_wait
        self.can_replay = job.can_replay

    def run(self) -> object:
        self._started = False
        unpackings = [Unpacking(chunk) for chunk in {*self.writes} if chunk.always_queued]
        try:
            for unpacking in unpackings:
                unpacking.open()
            self._started = True
            result = self._job.run()
            for unpacking in unpackings:
                unpacking.prepare_close()
        except BaseException:
            for unpacking in unpackings:
                unpacking.discard()
            raise
        for unpacking in unpackings:
            unpacking.close()
        return result

    def mark_final(self) -> None:
        self._job.mark_final()

    def has_written(self) -> bool:
        return self._started and self._job.has_written()

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]] | None:
        return self._job.shown()
