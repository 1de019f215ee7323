"""The one dispatch path. Every operator enters here, and runs inline or is recorded as a step.

`elementwise` serves operators that can fuse. `call`, `call_many` and `update` serve the others,
whose public functions have already checked their arguments and settled shapes and dtypes.
A call that involves a sparse chunk is handed on to that chunk's `storage` once it is checked.

A call runs inline if nothing is in its way and it is at most one unit of work. On a loop, a few
calls of up to eight units do too, to a total of sixteen before the loop's next turn, since opening
a group and waiting for it would cost that thread more. That leaves out a task with an open group, a
network's layer, and an elementwise call on more than one unit's elements, which gains from fusing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import (
    arranging,
    deferring,
    dtypes,
    fperrors,
    geometry,
    host,
    jobs,
    operators,
    placement,
    recording,
    storage,
    submission,
    transfer,
)
from aarray.core.capture import RuntimeScalar
from aarray.core.chunk import UNDECIDED, Chunk, Ref, may_overlap
from aarray.core.devices import Device, as_device
from aarray.core.dtypes import DType
from aarray.core.elementwise import MAX_ROW, ElementwiseJob
from aarray.core.geometry import Shape
from aarray.core.handle import Handle, array_of
from aarray.core.host import PYTHON_SCALARS
from aarray.core.operators import Elementwise, Op, Primitive, Signature

if TYPE_CHECKING:
    from aarray.array import Array

#: Work up to this, counted in float32 additions, runs at the call. It is the engine's unit of work.
INLINE_WORK: float = 65_536

_NO_PARAMETERS: Mapping[str, Any] = {}
_FITS_ANY_FLOAT = 65_504  # The largest float16.


def elementwise(
    op: Elementwise, operands: Sequence[Any], out: Array | None = None, req: str = "write"
) -> Array:
    """Apply `op` to arrays, scalars and NumPy values, into a new array or `out`."""
    if recording.open_blocks and (recorder := recording.active()):
        return _recorded_elementwise(recorder, op, operands, out, req)

    # Check the operands. This is the path of every tiny call, so it is a single pass.
    types: list[Any] = []
    reads: list[Chunk] = []
    refs: list[Any] = []
    shape: Any = None
    is_plain, has_scalars = True, False  # Plain chunks are dense, row-major and on the host.
    for x in operands:
        if isinstance(x, Handle):
            chunk = x._chunk
            if x._shape is None or x._dtype is None:
                if chunk.buffer is None and out is None and deferring.is_on():
                    return deferring.call(_settled, (op, operands, req), {}, name=op.name)
                x._settle()
            if chunk.is_sparse or chunk.always_queued or chunk.stream is not None:
                is_plain = False
            reads.append(chunk)
            refs.append((chunk, x._view))
            types.append(x._dtype)
            if shape is None:
                shape = x._shape
            elif shape != x._shape:
                shape = geometry.broadcast_shapes(op.name, shape, x.shape)
        elif type(x) in PYTHON_SCALARS:
            types.append(type(x))
            refs.append(x)
            has_scalars = True
        else:
            return elementwise(op, host.as_operands(op.name, operands, uploads=False), out, req)
    if out is None and req == "write":
        key, shape = tuple(types), shape or ()
    else:
        out = _checked_out(op.name, out, req, shape or ())
        key, shape, chunk = (*types, out._dtype, req), out._shape, out._chunk
        if chunk.is_sparse or chunk.always_queued or chunk.stream is not None:
            is_plain = False
    signature = op.signatures.get(key) or _new_signature(op, key, types, out, req)
    if not is_plain and (result := _elsewhere(op, operands, out, req)) is not None:
        return result
    if req == "null":
        return out  # type: ignore[return-value]
    if has_scalars:
        for position, x in enumerate(refs):
            if type(x) is not tuple:
                refs[position] = scalar_operand(signature, position, x)

    # Find or make the target.
    overlapping: Sequence[int] = ()
    if out is None:
        device = reads[0].device.results if reads else as_device(None, op.name)
        out = array_of(Chunk(shape, signature.stored, device))
        target: Ref = out._chunk, None
    else:
        target = out._chunk, out._view
        overlapping = _into_existing(target, refs, reads, req)

    # Run it now, or record it.
    size = math.prod(shape)
    work = size * signature.cost / INLINE_WORK
    # Larger arrays gain from being fused, since their steps wait for memory.
    is_cheap = work <= 1 or (size <= INLINE_WORK and engine.affords(work))
    if is_cheap and is_plain and not overlapping and _run_inline(signature, refs, target, reads):
        return out
    if not is_plain and target[0].last_version < 0:
        arranging.inherit(target, refs)
    job = ElementwiseJob()
    job.op, job.signature, job.shape = op, signature, shape
    job.operands, job.target, job.overlapping = refs, target, overlapping
    submission.record(op.name, job, reads, (out,), work, shape[:-1] or shape)
    return out


def _settled(op: Elementwise, operands: Sequence[Any], req: str) -> Array:
    for x in operands:
        if isinstance(x, Handle) and (x._shape is None or x._dtype is None):
            x._settle()
    return elementwise(op, operands, None, req)


def _new_signature(
    op: Elementwise, key: tuple[Any, ...], types: Sequence[Any], out: Array | None, req: str
) -> Signature:
    stored, cpu = None if out is None else out.dtype, as_device("cpu", op.name).backend
    types = [float if each is RuntimeScalar else each for each in types]
    signature = op.signatures[key] = operators.signature(op, types, stored, req == "add", cpu)
    return signature


def _elsewhere(
    op: Elementwise, operands: Sequence[Any], out: Array | None, req: str
) -> Array | None:
    """The result of a call that is a copy between devices, needs one first, or is sparse."""
    if any(isinstance(x, Handle) and x._chunk.stream is not None for x in (*operands, out)):
        if out is not None and placement.is_transfer(op, operands, out, req):
            if transfer.is_direct(out, operands[0]):
                return transfer.store(op.name, out, operands[0])
            return elementwise(op, [transfer.moved(op.name, operands[0], out.device.results)], out)
        if (placed := placement.of_elementwise(op, operands, out, req)) is not operands:
            return elementwise(op, placed, out, req)
    if req != "null" and (sparse := storage.of((*operands, out))):
        return sparse.elementwise(op, operands, out, req == "add")
    return None


def _into_existing(target: Ref, refs: list[Any], reads: list[Chunk], req: str) -> list[int]:
    """Note what writing `target` reads. Gives the operands that may lie at other places of it."""
    chunk, view = target
    overlapping = []
    if chunk.exposed or chunk in reads:
        for position, ref in enumerate(refs):
            if type(ref) is tuple and ref == target:
                refs[position] = target
            elif type(ref) is tuple and may_overlap(ref, target):
                overlapping.append(position)
    if req == "add" or not chunk.is_covered_by(view):
        reads.append(chunk)
    return overlapping


def _run_inline(signature: Signature, refs: list[Any], target: Ref, reads: list[Chunk]) -> bool:
    """False, with nothing changed, if a chunk is in use or has no buffer yet."""
    buffers = []
    for x in refs:
        if type(x) is tuple:
            chunk, view = x
            x = chunk.buffer
            if x is None or chunk.always_queued:
                return False
            if view is not None:
                x = chunk.data(view)
        buffers.append(x)
    chunk, view = target
    is_new = chunk.last_version < 0
    # An older chunk may have no buffer yet, and only a write in its turn may give it one.
    if not (chunk.device.allocates_inline if is_new else chunk.buffer is not None):
        return False
    if is_new and view is None and not chunk.exposed:  # As `data` would, with less ado.
        buffer = chunk.buffer = chunk.device.backend.empty(chunk.shape, chunk.dtype)
        chunk.nbytes = buffer.nbytes
    else:
        buffer = chunk.data(view)
    buffers.append(buffer)
    name = signature.op.name
    if engine.run_now(
        name, fperrors.run_inline, (name, signature.on_host, buffers), reads, (chunk,)
    ):
        return True
    if is_new:
        chunk.buffer, chunk.nbytes = None, 0
    return False


def _recorded_elementwise(
    recorder: recording.Recorder, op: Elementwise, operands: Sequence[Any], out: Any, req: str
) -> Array:
    if not all(isinstance(x, Handle) or type(x) in PYTHON_SCALARS for x in operands):
        operands = host.as_operands(op.name, operands)
    operands = placement.of_elementwise(op, operands, out, req)
    run = partial(elementwise, op, operands)
    return _recorded(recorder, op, operands, _NO_PARAMETERS, out, req, run)


def _recorded(
    recorder: recording.Recorder,
    op: Op | Elementwise,
    inputs: Sequence[Any],
    parameters: Mapping[str, Any],
    out: Any,
    req: str,
    run: Callable[[Array | None, str], Array],
) -> Array:
    if out is None:
        return recorder.create(op, inputs, parameters, lambda: [run(None, req)])[0]
    return recorder.store(op, inputs, parameters, out, req, run)


def scalar_operand(signature: Signature, position: int, value: complex | RuntimeScalar) -> Any:
    dtype = signature.operands[position]
    if isinstance(value, RuntimeScalar):
        return value.deferred(partial(scalar_operand, signature, position), dtype)
    try:
        if abs(value) <= _FITS_ANY_FLOAT:
            return np.array(value, dtype)
        return fperrors.run(signature.op.name, np.array, value, dtype)
    except OverflowError:
        raise OverflowError(f"{signature.op.name}: {value} does not fit {dtype}") from None


def _fold_rows(op: Elementwise, x: Array, shape: Shape) -> Array:
    """Record a reduction of the last axis as a step that can join a chain.

    16-bit floats give float32, so that the parts of a total are not rounded.
    """
    key = (x.dtype,)
    signature = op.signatures.get(key) or _new_signature(op, key, key, None, "write")
    target = Chunk(shape, signature.stored, x.device.results)
    column = (*x.shape[:-1], 1)
    view = None if shape == column else geometry.contiguous(column, signature.stored)
    job = ElementwiseJob()
    job.op, job.signature, job.shape = op, signature, x.shape
    job.operands, job.target, job.overlapping = [x._ref()], (target, view), ()
    out, work = array_of(target), x.size * signature.cost / INLINE_WORK
    submission.record(op.name, job, (x._chunk,), (out,), work, x.shape[:-1] or x.shape)
    return out


def has_foldable_rows(x: Array, axes: Shape, dtype: DType | None) -> bool:
    return (
        x.size > INLINE_WORK
        and axes == (x.ndim - 1,)
        and (x.ndim == 1 or 1 < x.shape[-1] <= MAX_ROW)
        and dtypes.kind(x.dtype) == "f"
        and dtype in (x.dtype, dtypes.accumulator(x.dtype))
        and (x._view is None or x._view.strides[-1] == x.itemsize)
    )


def call(
    op: Op,
    inputs: Sequence[Array],
    shape: Shape | None,
    dtype: DType | None,
    parameters: Mapping[str, Any] = _NO_PARAMETERS,
    *,
    out: Array | None = None,
    req: str = "write",
    device: Device | None = None,
    work: float | None = None,
) -> Array:
    """Run `op` into a new array or `out`. A shape or dtype of None depends on the data.

    `work` replaces the estimate from `op.cost` and the largest array.
    """
    if out is None and req == "write" and op.row_fold is None and _is_dense(inputs):
        return call_many(op, inputs, [(shape, dtype)], parameters, device=device, work=work)[0]
    inputs = placement.together(op.name, inputs, out.device if isinstance(out, Handle) else device)
    if recording.open_blocks and (recorder := recording.active()):
        run = partial(call, op, inputs, shape, dtype, parameters, device=device, work=work)
        return _recorded(
            recorder, op, inputs, parameters, out, req, lambda out, req: run(out=out, req=req)
        )
    sparse = None if _is_dense(inputs) else storage.of(inputs)
    if out is None and req == "write":
        if sparse and shape is not None and dtype is not None:
            result = sparse.call(op, inputs, shape, dtype, parameters, None, False)
            if result is not None:
                return result
        elif op.row_fold and has_foldable_rows(inputs[0], parameters["axes"], dtype):
            assert shape is not None
            if dtype is None or not dtypes.is_half(dtype):
                return _fold_rows(op.row_fold, inputs[0], shape)
            # The rounding is a step on a column, since only that can join the rows' chain.
            column = (*inputs[0].shape[:-1], 1)
            rounded = array_of(Chunk(shape, dtype, inputs[0].device.results))
            rounded.reshape(column)[...] = _fold_rows(op.row_fold, inputs[0], column)
            return rounded
        return call_many(op, inputs, [(shape, dtype)], parameters, device=device, work=work)[0]
    assert shape is not None and dtype is not None
    out = _checked_out(op.name, out, req, shape, exactly=True)
    dtypes.require_same_kind_cast(op.name, dtype, out.dtype)
    if req == "add":
        dtypes.promote(op.name, (dtype, out.dtype))
    if req != "null":
        if sparse:
            result = sparse.call(op, inputs, shape, dtype, parameters, out, req == "add")
            if result is not None:
                return result
        job = jobs.Store(op, out.device.backend, parameters)
        job.target, job.shape, job.dtype = (out._chunk, out._view), shape, dtype
        job.accumulates, job.writing = req == "add", False
        overwrites = req == "write" and out._chunk.is_covered_by(out._view)
        _launch(job, inputs, [out], not overwrites, work)
    return out


def call_many(
    op: Op,
    inputs: Sequence[Array],
    results: Sequence[tuple[Shape | None, DType | None]],
    parameters: Mapping[str, Any] = _NO_PARAMETERS,
    *,
    device: Device | None = None,
    work: float | None = None,
) -> list[Array]:
    """Run `op` into one new array for each shape and dtype in `results`."""
    inputs = placement.together(op.name, inputs, device)
    if recording.open_blocks and (recorder := recording.active()):
        run = partial(call_many, op, inputs, results, parameters, device=device, work=work)
        return recorder.create(op, inputs, parameters, run)
    if device is None:
        device = inputs[0]._chunk.device.results if inputs else as_device(None, op.name)
    work = work if device.pinned_memory is None else math.inf
    job = jobs.Create(op, device.backend, parameters)
    job.outputs, outputs = [], []
    for shape, dtype in results:
        job.outputs.append(chunk := Chunk(shape, dtype, device))
        outputs.append(array_of(chunk))
    _launch(job, inputs, outputs, False, work)
    return outputs


def update(
    op: Op,
    target: Array,
    inputs: Sequence[Array],
    parameters: Mapping[str, Any] = _NO_PARAMETERS,
    *,
    check: Callable[..., object] | None = None,
    work: float | None = None,
) -> Array:
    """Run `op.kernel(backend, target, *inputs)`, which changes part of `target`.

    `check` takes the same arguments first. If it raises, the target can still be recovered.
    """
    inputs = placement.together(op.name, inputs, target.device)
    if recording.open_blocks and (recorder := recording.active()):
        run = partial(update, op, target, inputs, parameters, check=check, work=work)
        return recorder.update(op, target, inputs, parameters, run)
    target._require_writable(op.name)
    job = jobs.Update(op, target.device.backend, parameters)
    job.target, job.check, job.writing = (target._chunk, target._view), check, False
    _launch(job, inputs, [target], True, work)
    return target


def _is_dense(arrays: Sequence[Array]) -> bool:
    for x in arrays:  # noqa: SIM110 - `all` takes twice as long.
        if x._chunk.is_sparse:
            return False
    return True


def _launch(
    job: jobs.KernelJob,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    reads_outputs: bool,
    work: float | None,
) -> None:
    op, reads, writes, is_sparse = job.op, [], [], False
    for x in inputs:  # Not by `_ref`, which would warn of a sparse array too.
        reads.append(chunk := x._chunk)
        job.inputs.append((chunk, x._view))
        is_sparse |= chunk.is_sparse
    for x in outputs:
        writes.append(chunk := x._chunk)
        is_sparse |= chunk.is_sparse
    if reads_outputs:
        reads += writes
    if is_sparse and (sparse := storage.of((*inputs, *outputs))):
        submission.record(op.name, sparse.densely(job, inputs, outputs), reads, outputs)
        return
    if work is None:
        # The inputs bound the size of an output that depends on the data.
        sized = [x for x in outputs if x._shape is not None and x._dtype is not None]
        work = op.cost * max(map(_work, (*inputs, *sized)), default=math.inf)
    work /= INLINE_WORK
    is_cheap = work <= 1 or (op.primitive is None and engine.affords(work))
    if is_cheap and engine.run_now(
        op.name, fperrors.run_inline, (op.name, job.compute, ()), reads, writes, job.has_written
    ):
        return
    if (op.primitive or op.pointwise) and isinstance(job, jobs.Create):
        job.is_recorded = recording.is_being_recorded()
        if op.pointwise:
            arranging.inherit((writes[0], None), job.inputs)
        elif job.backend.chooses_layout(job):
            writes[0].start_in(UNDECIDED)
    # A network's layers use every worker, so they lose nothing by running one after another.
    family = None if op.primitive is None else Primitive
    if family is not None:  # Loading oneDNN, or preparing a layer, is too slow for a loop.
        work = max(work, engine.CHEAP_WORK + 1)
    submission.record(op.name, job, reads, outputs, work, family)


def _work(x: Array) -> float:
    """One pass over `x`. A size that is still unknown may prove to be any."""
    chunk = x._chunk
    shape = chunk.shape if x._shape is None else x._shape
    dtype = chunk.dtype if x._dtype is None else x._dtype
    if shape is None or dtype is None or chunk.is_sparse:
        return math.inf
    size: int = math.prod(shape)
    return size * operators.relative_cost(dtype)


def fetch(
    name: str, x: Array, convert: Callable[[Any], Any], cost: float = 1, droppable: bool = True
) -> engine.Task[Any]:
    """A task for `convert(buffer)`, which must not keep the buffer. That is on the host."""
    x = transfer.on_host(name, x)
    job = jobs.Call(convert, [(x._chunk, x._view)])
    result: list[object] = []
    work = _work(x) * cost / INLINE_WORK
    if (work <= 1 or engine.affords(work)) and engine.run_now(
        name, lambda: result.append(job.run()), (), (x._chunk,), ()
    ):
        task = engine.completed(result[0])
    else:
        task = submission.submit(
            name, job, (x._chunk,), work=work, droppable=droppable, exempt=True
        )
    return engine.value_of(name, task)


def _checked_out(name: str, out: Any, req: str, shape: Shape, exactly: bool = False) -> Array:
    if req not in ("write", "add", "null"):
        raise ValueError(f"{name}: req must be 'write', 'add' or 'null', not {req!r}")
    if out is None:
        raise ValueError(f"{name}: req={req!r} needs an out= array")
    if not isinstance(out, Handle):
        raise TypeError(f"{name}: out must be an Array, not {type(out).__name__}")
    if out._dtype is None:
        out._settle()
    if shape != out.shape:
        if exactly:
            raise ValueError(f"{name}: the result has shape {shape}, but out has {out.shape}")
        geometry.require_broadcast(name, shape, out.shape)
    out._require_writable(name)
    return out  # type: ignore[return-value]
