"""The one dispatch path. Every operator enters here, and runs inline or joins the engine's lines.

`elementwise` serves operators that can fuse. `call`, `call_many` and `update` serve the others,
whose public functions have already checked their arguments and settled shapes and dtypes.
A call that involves a sparse chunk is handed on to `storage.sparse` once it has been checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import (
    accelerators,
    arranging,
    dtypes,
    fperrors,
    fusion,
    geometry,
    host,
    jobs,
    operators,
    placement,
    recording,
    storage,
    transfer,
)
from aarray.core.chunk import Chunk, Ref, may_overlap
from aarray.core.devices import Device, as_device
from aarray.core.dtypes import DType
from aarray.core.fusion import ElementwiseJob
from aarray.core.geometry import Shape
from aarray.core.handle import Handle, array_of
from aarray.core.host import PYTHON_SCALARS
from aarray.core.operators import Elementwise, Op, Signature

if TYPE_CHECKING:
    from aarray.array import Array

#: Work up to this, counted in float32 additions, takes less time than a hand-over to a thread.
INLINE_WORK: float = 65_536

_NO_PARAMETERS: Mapping[str, Any] = {}
_FITS_ANY_FLOAT = 65_504  # The largest float16.


def elementwise(
    op: Elementwise, operands: Sequence[Any], out: Array | None = None, req: str = "write"
) -> Array:
    """Apply `op` to arrays, scalars and NumPy values, into a new array or `out`."""
    if recording.open_blocks and (recorder := recording.active()):
        if not all(isinstance(x, Handle) or type(x) in PYTHON_SCALARS for x in operands):
            operands = host.as_operands(op.name, operands)
        operands = placement.of_elementwise(op, operands, out, req)
        run = partial(elementwise, op, operands)
        return _recorded(recorder, op, operands, _NO_PARAMETERS, out, req, run)
    types: list[Any] = []
    reads: list[Chunk] = []
    buffers: list[Any] = []  # Right only if every chunk proves readable.
    shape: Any = None
    plain = True  # Whether `buffers` needs no more work.
    is_sparse = on_gpu = False
    for x in operands:
        if isinstance(x, Handle):
            chunk = x._chunk
            if chunk.is_sparse:
                is_sparse = True
            if chunk.stream is not None:
                on_gpu = True
            reads.append(chunk)
            buffers.append(buffer := chunk.buffer)
            if buffer is None or x._view is not None:
                plain = False
            dtype = x._dtype
            types.append(x.dtype if dtype is None else dtype)
            if shape is None:
                shape = x._shape or x.shape
            elif shape != x._shape:
                shape = geometry.broadcast_shapes(op.name, shape, x.shape)
        elif type(x) in PYTHON_SCALARS:
            types.append(type(x))
            buffers.append(x)
            plain = False
        else:
            return elementwise(op, host.as_operands(op.name, operands, uploads=False), out, req)
    if shape is None:
        shape = ()

    if out is None and req == "write":
        key = tuple(types)
    else:
        out = _checked_out(op.name, out, req, shape)
        shape = out._shape
        key = (*types, out._dtype, req)
        on_gpu = on_gpu or out._chunk.stream is not None
    signature = op.signatures.get(key)
    if signature is None:
        stored = None if out is None else out.dtype
        cpu = as_device("cpu", op.name).backend
        signature = op.signatures[key] = operators.signature(op, types, stored, req == "add", cpu)

    if on_gpu:
        if out is not None and placement.is_transfer(op, operands, out, req):
            if transfer.is_direct(out, operands[0]):
                return transfer.store(op.name, out, operands[0])
            return elementwise(op, [transfer.moved(op.name, operands[0], out.device.results)], out)
        if (placed := placement.of_elementwise(op, operands, out, req)) is not operands:
            return elementwise(op, placed, out, req)

    overlapping: Sequence[int] = ()
    if out is None:
        if is_sparse:
            return storage.sparse.elementwise(op, operands, None, False)
        device = reads[0].device.results if reads else as_device(None, op.name)
        target = Chunk(shape, signature.stored, device)
        out = array_of(target)
        is_new, is_writable = True, device.allocates_inline
    elif req == "null":
        return out
    else:
        target = out._chunk
        if is_sparse or target.is_sparse:
            return storage.sparse.elementwise(op, operands, out, req == "add")
        if target in reads or target.exposed:
            overlapping = _overlapping(operands, out)
        if req == "add" or not target.is_covered_by(out._view):
            reads.append(target)
        is_new = target.last_version < 0
        # An older chunk may have no buffer yet, and only a write in its turn may give it one.
        has_buffer = target.device.allocates_inline if is_new else target.buffer is not None
        is_writable = has_buffer and not (overlapping or target.always_queued)

    is_resolved = plain or _resolve(signature, operands, buffers)
    is_tiny = math.prod(shape) * signature.cost <= INLINE_WORK and not on_gpu
    if is_tiny and is_resolved and is_writable:
        if is_new and out._view is None and not target.exposed:  # As `data` would, with less ado.
            buffer = target.buffer = target.device.backend.empty(shape, signature.stored)
            target.nbytes = buffer.nbytes
        else:
            buffer = target.data(out._view)
        buffers.append(buffer)
        inline = op.name, signature.on_host, buffers
        if engine.run_now(op.name, fperrors.run_inline, inline, reads, (target,)):
            return out
        if is_new:
            target.buffer, target.nbytes = None, 0

    refs = [x._ref() if isinstance(x, Handle) else buffers[at] for at, x in enumerate(operands)]
    job = ElementwiseJob(signature, shape, refs, out._ref(), overlapping)
    out._keep_wanted()
    if is_new and out._view is None and not (target.always_queued or target.exposed):
        if req == "write" and accelerators.submit(op, job, reads, target):
            return out
        arranging.inherit(target, refs)
    # A column may be the statistics of rows, between two large steps of one chain.
    fuse = None if is_tiny and shape[1:][-1:] != (1,) else _fusion_key(job, operands, is_new)
    engine.submit(op.name, job, reads, (target,), droppable=not target.exposed, fuse=fuse)
    return out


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


def _resolve(signature: Signature, operands: Sequence[Any], buffers: list[Any]) -> bool:
    """Put views and scalars into `buffers`. False if an operand cannot be read yet."""
    is_complete = True
    for position, x in enumerate(operands):
        if not isinstance(x, Handle):
            buffers[position] = scalar_operand(signature, position, x)
        elif buffers[position] is None or x._chunk.always_queued or x._chunk.stream is not None:
            is_complete = False
        elif x._view is not None:
            buffers[position] = x._chunk.data(x._view)
    return is_complete


def scalar_operand(signature: Signature, position: int, value: complex) -> Any:
    dtype = signature.operands[position]
    try:
        if abs(value) <= _FITS_ANY_FLOAT:
            return np.array(value, dtype)
        return fperrors.run(signature.op.name, np.array, value, dtype)
    except OverflowError:
        raise OverflowError(f"{signature.op.name}: {value} does not fit {dtype}") from None


def _overlapping(operands: Sequence[Any], out: Array) -> list[int]:
    """The operands whose elements may lie at other positions of the output."""
    return [
        position
        for position, x in enumerate(operands)
        if isinstance(x, Handle)
        and (x._chunk is not out._chunk or x._view != out._view)
        and may_overlap(x._ref(), out._ref())
    ]


def _fusion_key(job: ElementwiseJob, operands: Sequence[Any], is_new: bool) -> Any:
    """Equal for jobs that may run as one. None for a job that must run alone."""
    target, view = job.target
    modes = tuple(np.geterr().values())
    if (
        job.overlapping
        or target.exposed
        or not fperrors.QUIET_MODES.issuperset(modes)
        # A chain cannot skip the steps after one that fails, and `recover` needs the old value.
        or (not is_new and fperrors.can_raise())
        or dtypes.kind(job.signature.result) in job.signature.op.may_fail
        or any(isinstance(x, Handle) and x._chunk is target and x._view != view for x in operands)
    ):
        return None
    return fusion.family(job.shape), modes, fperrors.warnings_context(), target.stream


def _fold_rows(op: Elementwise, x: Array, shape: Shape) -> Array:
    """Queue a reduction of the last axis as a step that can join a chain."""
    signature = op.signatures.get((x.dtype,))
    if signature is None:
        cpu = as_device("cpu", op.name).backend
        signature = op.signatures[x.dtype,] = operators.signature(op, (x.dtype,), None, False, cpu)
    target = Chunk(shape, x.dtype, x.device.results)
    column = (*x.shape[:-1], 1)
    view = None if shape == column else geometry.contiguous(column, x.dtype)
    job = ElementwiseJob(signature, x.shape, [x._ref()], (target, view), ())
    out = array_of(target)
    out._keep_wanted()
    fuse = _fusion_key(job, (x,), is_new=True)
    engine.submit(op.name, job, (x._chunk,), (target,), droppable=True, fuse=fuse)
    return out


def has_foldable_rows(x: Array, axes: Shape, dtype: DType | None) -> bool:
    return (
        x.size > INLINE_WORK
        and axes == (x.ndim - 1,)
        and (x.ndim == 1 or fusion.family(x.shape) != x.shape)
        and x.dtype == dtype
        and x.dtype.char in "fd"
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
    inputs = placement.together(op.name, inputs, out.device if isinstance(out, Handle) else device)
    if recording.open_blocks and (recorder := recording.active()):
        run = partial(call, op, inputs, shape, dtype, parameters, device=device, work=work)
        return _recorded(
            recorder, op, inputs, parameters, out, req, lambda out, req: run(out=out, req=req)
        )
    is_sparse = _has_sparse(inputs)
    if out is None and req == "write":
        if is_sparse and shape is not None and dtype is not None:
            result = storage.sparse.call(op, inputs, shape, dtype, parameters, None, False)
            if result is not None:
                return result
        elif op.row_fold and has_foldable_rows(inputs[0], parameters["axes"], dtype):
            assert shape is not None
            return _fold_rows(op.row_fold, inputs[0], shape)
        return call_many(op, inputs, [(shape, dtype)], parameters, device=device, work=work)[0]
    assert shape is not None and dtype is not None
    out = _checked_out(op.name, out, req, shape, exactly=True)
    dtypes.require_same_kind_cast(op.name, dtype, out.dtype)
    if req == "add":
        dtypes.promote(op.name, (dtype, out.dtype))
    if req != "null":
        if is_sparse:
            result = storage.sparse.call(op, inputs, shape, dtype, parameters, out, req == "add")
            if result is not None:
                return result
        job = jobs.Store(op, out.device.backend, _refs(inputs), parameters)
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
    work = work if device.allocates_inline else math.inf
    job = jobs.Create(op, device.backend, _refs(inputs), parameters)
    job.outputs = [Chunk(shape, dtype, device) for shape, dtype in results]
    outputs = [array_of(chunk) for chunk in job.outputs]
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
    job = jobs.Update(op, target.device.backend, _refs(inputs), parameters)
    job.target, job.check, job.writing = (target._chunk, target._view), check, False
    _launch(job, inputs, [target], True, work)
    return target


def _has_sparse(arrays: Sequence[Array]) -> bool:
    for x in arrays:  # noqa: SIM110 - `any` takes twice as long.
        if x._chunk.is_sparse:
            return True
    return False


def _refs(arrays: Sequence[Array]) -> list[Ref]:
    """Unlike `_ref`, it leaves the warning for a sparse array to `_launch`."""
    return [(x._chunk, x._view) for x in arrays]


def _launch(
    job: jobs.KernelJob,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    reads_outputs: bool,
    work: float | None,
) -> None:
    op = job.op
    writes = [x._chunk for x in outputs]
    reads = [x._chunk for x in inputs] + (writes if reads_outputs else [])
    queued: engine.Job = job
    if _has_sparse(inputs) or _has_sparse(outputs):
        queued, work = storage.sparse.densely(job, inputs, outputs), math.inf
    elif work is None:
        # The inputs bound the size of an output that depends on the data.
        sized = [x for x in outputs if x._shape is not None and x._dtype is not None]
        work = op.cost * max(map(_work, (*inputs, *sized)), default=math.inf)
    if work <= INLINE_WORK and engine.run_now(
        op.name, fperrors.run_inline, (op.name, job.compute, ()), reads, writes, job.has_written
    ):
        return
    for x in outputs:
        x._keep_wanted()
        if isinstance(job, jobs.Create) and not (x._chunk.exposed or x._chunk.stream):
            if queued is job and accelerators.submit(op, job, reads, x._chunk):
                return
            if op.pointwise:
                arranging.inherit(x._chunk, job.inputs)
    exposed = any(chunk.exposed for chunk in writes)
    engine.submit(op.name, queued, reads, writes, droppable=not exposed)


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
    job = jobs.Call(convert, _refs([x]))
    result: list[object] = []
    if _work(x) * cost <= INLINE_WORK and engine.run_now(
        name, lambda: result.append(job.run()), (), (x._chunk,), ()
    ):
        task = engine.completed(result[0])
    else:
        task = engine.submit(name, job, (x._chunk,), droppable=droppable, exempt=True)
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
