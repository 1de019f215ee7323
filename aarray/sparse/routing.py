"""Where the dispatch path sends calls that involve a sparse chunk. See `storage.Sparse`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, geometry, host, operators
from aarray.core.chunk import Scalar
from aarray.core.devices import Device, as_device
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.handle import Handle, is_array
from aarray.core.jobs import KernelJob, Store, Update
from aarray.core.operators import Elementwise, Op, Signature
from aarray.core.submission import ArrayJob
from aarray.ops.elementwise.arithmetic import ADD, SUBTRACT
from aarray.ops.elementwise.copying import COPY
from aarray.ops.linalg.products import MATMUL
from aarray.sparse import elementwise, fallback, jobs, table
from aarray.sparse.chunk import SparseChunk, chunk_of, index_dtypes, new_array, require_room
from aarray.sparse.parts import CSR, DENSE

if TYPE_CHECKING:
    from aarray.array import Array


class Router:
    def elementwise(
        self, op: Elementwise, operands: Sequence[Any], out: Array | None, accumulates: bool
    ) -> Array:
        signature = _signature(op, operands)
        arrays = [x for x in operands if is_array(x)]
        shape = geometry.broadcast_shapes(op.name, *(x.shape for x in arrays))
        given = [
            x if is_array(x) else dispatch.scalar_operand(signature, position, x)
            for position, x in enumerate(operands)
        ]
        stypes = [x.stype if is_array(x) else DENSE for x in given]
        keeps_zeros = partial(_keeps_zeros, signature, given)
        found = table.native(op, stypes, [x.ndim for x in given], keeps_zeros)
        stype, kernel = found or (DENSE, elementwise.dense)
        name = "writing" if op is COPY else op.name
        fallback.prepare(name, given, reads_densely=not found, rewritten=_rewritten(out))
        if found and not accumulates and (addend := _addend(op, given, out)) is not None:
            kernel = elementwise.negated if op is SUBTRACT else elementwise.unchanged
            given, accumulates = [addend], True
        elif out is None:
            out = _result(op.name, stype, shape, signature.result, arrays)
        elif stype == DENSE and op is not COPY and out._chunk.is_sparse:
            require_room(op.name, shape, signature.result)
        assert out is not None
        read = jobs.as_stored if found else jobs.as_dense
        readers = [read(x) if is_array(x) else x.view for x in given]
        kernel = partial(kernel, signature=signature, shape=shape)
        return jobs.submit(op.name, kernel, readers, arrays, out, accumulates)

    def call(
        self,
        op: Op,
        inputs: Sequence[Array],
        shape: Shape,
        dtype: DType,
        parameters: Mapping[str, Any],
        out: Array | None,
        accumulates: bool,
    ) -> Array | None:
        stypes = [_factor_stype(x) if op is MATMUL else x.stype for x in inputs]
        found = table.native(op, stypes, [x.ndim for x in inputs])
        if found is None:
            return None
        fallback.prepare(op.name, inputs, reads_densely=False, rewritten=_rewritten(out))
        if out is None:
            out = _result(op.name, found.stype, shape, dtype, inputs)
        readers = [*map(jobs.as_untransposed if op is MATMUL else jobs.as_stored, inputs)]
        kernel = partial(found.kernel, shape=shape, dtype=dtype, **parameters)
        return jobs.submit(op.name, kernel, readers, inputs, out, accumulates)

    def densely(
        self, job: KernelJob, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> ArrayJob:
        name = job.parameters.get("name", job.op.name)
        fallback.prepare(name, inputs, rewritten=outputs)
        for x in outputs:
            if x._shape is not None and x._dtype is not None and not x._chunk.is_sparse:
                require_room(name, x.shape, x.dtype)
        if isinstance(job, Store | Update) and job.target[0].is_sparse:
            return jobs.Rewrite(job)
        return job

    def assignment(self, pairs: Sequence[tuple[Array, Array]], accumulates: bool) -> ArrayJob:
        for target, source in pairs:
            fallback.prepare("assign", [source], reads_densely=False, rewritten=_rewritten(target))
        return jobs.Assign(pairs, accumulates)

    def like(self, x: Array, dtype: DType, device: Device) -> Array:
        return new_array("copy", x.stype, x.shape, dtype, device, index_dtypes(x))

    def note_view(self, base: Handle, view: Handle) -> None:
        chunk = chunk_of(base)
        if not chunk.is_cheap(view._view) and chunk.is_cheap(base._view):
            fallback.warn("indexing", [chunk.stype])

    def note_dense_read(self, x: Handle) -> None:
        fallback.prepare("this call", [x])


def _signature(op: Elementwise, operands: Sequence[Any]) -> Signature:
    types = tuple(map(host.operand_type, operands))
    if types not in op.signatures:
        cpu = as_device("cpu", op.name).backend
        op.signatures[types] = operators.signature(op, types, None, False, cpu)
    return op.signatures[types]


def _keeps_zeros(signature: Signature, operands: Sequence[Any]) -> bool:
    scalars = []
    for x in operands:
        if not is_array(x):
            scalars.append(x)
        elif x.stype != DENSE:
            scalars.append(None)
        elif isinstance(x._chunk, Scalar) and x._chunk.is_unchanged() and x._view is None:
            scalars.append(x._chunk.buffer)
        else:
            return False
    return elementwise.keeps_zeros(signature, scalars)


def _addend(op: Elementwise, operands: Sequence[Any], out: Array | None) -> Array | None:
    """The sparse operand, if the call adds it to a dense `out` in place, or subtracts it."""
    if out is None or op not in (ADD, SUBTRACT) or not all(map(is_array, operands)):
        return None
    for x, other in (operands, operands[::-1]) if op is ADD else (operands,):
        if x._chunk is out._chunk and x._view == out._view and out.stype == DENSE != other.stype:
            return other  # type: ignore[no-any-return]
    return None


def _factor_stype(x: Array) -> str:
    return table.CSR_T if x.stype == CSR and chunk_of(x).is_transposed(x._view) else x.stype


def _rewritten(out: Array | None) -> list[Array]:
    """`out`, if a write to it has to go through a dense copy."""
    if out is None or not isinstance(out._chunk, SparseChunk):
        return []
    return [] if out._chunk.writable_submatrix(out._view) else [out]


def _result(name: str, stype: str, shape: Shape, dtype: DType, inputs: Sequence[Array]) -> Array:
    return new_array(name, stype, shape, dtype, inputs[0].device.results, index_dtypes(*inputs))
