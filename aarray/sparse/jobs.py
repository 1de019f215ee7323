"""Queued work on sparse chunks. None runs inline, since its size is not known at the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import aarray_engine as engine
from aarray.core import fperrors, jobs, placement, recording, submission
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import Buffer
from aarray.core.operators import Op
from aarray.ops.elementwise import copying
from aarray.sparse import sums
from aarray.sparse.chunk import SparseChunk
from aarray.sparse.parts import Parts, Value

if TYPE_CHECKING:
    from aarray.array import Array

#: Gives an operand to a job that has its turn.
Reader: TypeAlias = Callable[[], Value]


def as_dense(x: Array) -> Reader:
    return partial(x._chunk.data, x._view)


def as_stored(x: Array) -> Reader:
    chunk = x._chunk
    return partial(chunk.value, x._view) if isinstance(chunk, SparseChunk) else as_dense(x)


def as_untransposed(x: Array) -> Reader:
    chunk = x._chunk
    return partial(chunk.untransposed, x._view) if isinstance(chunk, SparseChunk) else as_dense(x)


def submit(
    name: str,
    kernel: Callable[..., Value],
    readers: Sequence[Reader],
    inputs: Sequence[Array],
    out: Array,
    accumulates: bool = False,
) -> Array:
    """Write or add `kernel(backend, *operands)` to `out`."""
    target = out._chunk
    reads = [x._chunk for x in inputs]
    if accumulates or not target.is_covered_by(out._view):
        reads.append(target)
    job = _Compute(name, kernel, readers, (target, out._view), accumulates)
    submission.record(name, job, reads, (out,))
    return out


def create(
    op: Op,
    inputs: Sequence[Array],
    parameters: Mapping[str, Any],
    out: Array,
    read: Callable[[Array], Reader] = as_stored,
) -> Array:
    """Run one of this package's own operators into a new array, and let the tape know."""
    inputs = placement.together(op.name, inputs, out.device)
    submit(op.name, partial(op.kernel, **parameters), [*map(read, inputs)], inputs, out)
    return recording.derived(op, inputs, parameters, out)


def fetch(name: str, x: Array, function: Callable[[], Any]) -> engine.Task[Any]:
    """A task for `function()`, which reads `x`."""
    return submission.submit(name, jobs.Call(function, ()), (x._chunk,), exempt=True)


class _Compute(submission.ArrayJob):
    __slots__ = ("_accumulates", "_kernel", "_name", "_readers", "_target", "_writing")

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Value],
        readers: Sequence[Reader],
        target: Ref,
        accumulates: bool,
    ) -> None:
        self._name = name
        self._kernel = kernel
        self._readers = readers
        self._target = target
        self._accumulates = accumulates
        self._writing = False

    def run(self) -> None:
        chunk = self._target[0]
        chunk.device.backend.prepare()
        new = fperrors.run(self._name, self._compute)
        if new is not None:
            chunk.install(new)

    def _compute(self) -> Buffer | None:
        """What to install, unless the target has been written in place."""
        chunk, view = self._target
        backend = chunk.device.backend
        operands = [read() for read in self._readers]
        value = self._kernel(backend, *operands)
        if isinstance(chunk, SparseChunk):
            return chunk.written(view, value, self._accumulates)
        is_whole = not isinstance(value, Parts) and chunk.shape in (None, value.shape)
        if is_whole and chunk.buffer is None and view is None:
            used = [b for x in operands for b in (x.buffers if isinstance(x, Parts) else (x,))]
            # A scalar operand stays on the host, where a GPU cannot compare addresses.
            used = [b for b in used if isinstance(b, np.ndarray) == isinstance(value, np.ndarray)]
            return backend.adopt(value, chunk.dtype, used)
        self._writing = True
        sums.store(backend, chunk.data(view), value, self._accumulates)
        return None

    def has_written(self) -> bool:
        return self._writing


class Rewrite(submission.ArrayJob):
    """Runs a dense kernel's job on a copy of its sparse target's rows, and keeps the result."""

    __slots__ = ("_job",)

    def __init__(self, job: jobs.Store | jobs.Update) -> None:
        self._job = job

    def run(self) -> None:
        chunk, view = self._job.target
        assert isinstance(chunk, SparseChunk)
        self._job.target = band, _ = chunk.open_band(view)
        self._job.run()
        if band.buffer.size:
            chunk.install(chunk.close_band(view, band))

    def has_written(self) -> bool:
        return False


class Assign(copying.Assign):
    """`assign`, where some of the arrays are on sparse chunks."""

    __slots__ = ()

    def _read(self, source: Ref, changes: bool) -> Value:
        chunk, view = source
        if isinstance(chunk, SparseChunk):
            return chunk.value(view)
        return super()._read(source, changes)

    def _undo(self, target: Ref, value: Value) -> Callable[[], object]:
        chunk, view = target
        if chunk.is_sparse:
            return partial(_put_back, chunk, chunk.buffer, chunk.nbytes)
        dense = chunk.data(view)
        if self._accumulates and isinstance(value, Parts) and value.shape == dense.shape:
            positions = value.positions(chunk.device.backend)
            return partial(dense.__setitem__, positions, dense[positions])
        return super()._undo(target, value)

    def _write_all(self, work: Sequence[tuple[Ref, Value]]) -> None:
        # Sparse targets go first, since they need memory, and cost nothing to put back.
        for (chunk, view), value in sorted(work, key=lambda item: not item[0][0].is_sparse):
            if isinstance(chunk, SparseChunk):
                chunk.install(chunk.written(view, value, self._accumulates))
            else:
                self._writing = True
                sums.store(chunk.device.backend, chunk.data(view), value, self._accumulates)


def _put_back(chunk: Chunk, stored: Parts | None, nbytes: int) -> None:
    chunk.buffer, chunk.nbytes = stored, nbytes
