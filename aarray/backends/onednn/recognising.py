"""Says which steps go to oneDNN, and describes them to it.

These are taken, on float32, if they are too large to run inline or must queue anyway:

- Convolutions that are not transposed.
- `linear` with a float32 weight. Up to FEW_ROWS rows are left to compiled loops if those are in
  use. A single row, or a weight that would be packed for one use (an ndarray, memory that others
  can write, or any while recording), needs an input from oneDNN.
- Pooling of a batch, with a window of up to MAX_POOLED elements. Not with `dilation` or
  `divisor_override`, nor when `count_include_pad` meets a window that `ceil_mode` lets overhang.
- `batch_norm`, `layer_norm` with a weight and a bias, and the mean of each plane, of an input from
  oneDNN. Also a `layer_norm` that feeds such a `linear` in its group.
- Attention on four axes, with an input from oneDNN, more than 16 queries and at most
  MAX_SCORE_BYTES of scores. Not with dropout, `is_causal` or grouped heads, nor while recording.
- `+` of equal shapes, `relu`, `gelu` and `silu`, when they fuse with a convolution, `batch_norm`
  or `linear`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from aarray.backends import jit
from aarray.backends.onednn import integers, library, network, primitives
from aarray.backends.onednn.memory import FLOAT32
from aarray.backends.onednn.network import POINTWISE, Layer
from aarray.backends.onednn.primitives import Motion
from aarray.backends.onednn.weights import Filters
from aarray.core.chunk import Operand, Ref
from aarray.core.elementwise import ElementwiseJob
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape
from aarray.core.jobs import Create
from aarray.core.operators import Primitive
from aarray.core.settings import settings

#: oneDNN adds a window up in order, which loses precision, and compiles code for each column.
MAX_POOLED = 1024
#: A product of so few rows is bound by reading its weight, which Numba's loops do with no copy.
FEW_ROWS = 16
#: Without Numba, BLAS does the same for this many.
BLAS_ROWS = 1
#: oneDNN's attention stores all its scores, whose number grows with the square of the length.
MAX_SCORE_BYTES = 16 << 20

_ON_PICTURES = {Primitive.CONVOLUTION, Primitive.MAX_POOL, Primitive.AVG_POOL}
_PRODUCTS = {Primitive.LINEAR, Primitive.QUANTIZED_LINEAR}


def may_start(job: Any) -> bool:
    """Whether it can be a network's first layer. Others go to oneDNN if an input is from one."""
    primitive = job.op.primitive
    return primitive in _ON_PICTURES or (
        primitive in _PRODUCTS and type(job) is Create and _is_worth_packing(job.inputs[0])
    )


def chooses_layout(job: Create) -> bool:
    (output, *_), primitive = job.outputs, job.op.primitive
    follows = primitive is Primitive.BATCH_NORM and job.inputs[0][0].always_queued
    return (
        (primitive in _ON_PICTURES or follows)
        and len(output.shape) == 4
        and output.dtype == FLOAT32
        and not output.exposed
        and library.may_exist()
    )


def _shape(ref: Ref) -> Shape:
    shape: Shape = (ref[1] or ref[0]).shape
    return shape


def _motion(window: Any) -> Motion:
    _, _, stride, dilation, before, after, _ = zip(*window, strict=True)
    return Motion(stride, dilation, before, after)


def _convolve(job: Create) -> Layer:
    _, weight, *bias = job.inputs
    (output,), groups, shape = job.outputs, job.parameters["groups"], _shape(weight)
    if groups > 1:
        shape = (groups, shape[0] // groups, *shape[1:])
    filters, motion = (
        Filters(shape, weight, bias[0] if bias else None),
        _motion(job.parameters["window"]),
    )
    return network.Convolve(job, job.inputs, output, filters, motion)


def _linear(job: Create) -> Layer | None:
    x, weight, *bias = job.inputs
    may_pack = _is_worth_packing(x) and not _is_fleeting(job)
    # Without a packed weight oneDNN gains nothing. But within a network OpenBLAS's threads would
    # spin after the product, and slow the next layers. Numba's loops for few rows use none.
    if _has_loop(x) or not (may_pack or x[0].is_from_network):
        return None
    filters = Filters(_shape(weight), weight, bias[0] if bias else None)
    return network.Project(job, job.inputs, job.outputs[0], filters, may_pack)


def _quantized_linear(job: Create) -> Layer | None:
    x, values, scales, *bias = job.inputs
    shape = _shape(values)
    if not job.parameters["activations"] or _has_few_rows(x) or shape[1] > integers.MAX_WIDTH:
        return None
    with suppress(DeviceError):  # Of a library that cannot be loaded. The layer will fail with it.
        if (loaded := library.current()) is None or not loaded.has_dot_products:
            return None
    filters, floats = Filters(shape, values, bias[0] if bias else None), [x, scales, *bias]
    return network.Project(job, floats, job.outputs[0], filters, not _is_fleeting(job), scales)


def _has_few_rows(x: Ref) -> bool:
    return math.prod(_shape(x)[:-1]) <= FEW_ROWS


def _has_loop(x: Ref) -> bool:
    return _has_few_rows(x) and settings.jit and jit.is_installed()


def _is_worth_packing(x: Ref) -> bool:
    return math.prod(_shape(x)[:-1]) > BLAS_ROWS and not _has_loop(x)


def _is_fleeting(job: Create) -> bool:
    """Whether its weight will not be used again unchanged."""
    weight, _ = job.inputs[1]
    return weight.exposed or type(weight) is Operand or job.is_recorded


def _normalise_rows(job: Create) -> Layer | None:
    is_in_network = job.inputs[0][0].is_from_network or job.outputs[0].is_from_network
    if len(job.inputs) != 3 or not is_in_network:
        return None
    return network.NormaliseRows(job, job.inputs, job.outputs[0], job.parameters["eps"])


def _attend(job: Create) -> Layer | None:
    shapes = [*map(_shape, job.inputs[:3])]
    if any(len(shape) != 4 or shape[:2] != shapes[0][:2] for shape in shapes):
        return None
    (count, heads, queries, _), keys, given = shapes[0], shapes[1][2], job.parameters
    if queries <= FEW_ROWS or count * heads * queries * keys * FLOAT32.itemsize > MAX_SCORE_BYTES:
        return None
    if given.get("causal") or not any(chunk.is_from_network for chunk, _ in job.inputs):
        return None
    return network.Attend(job, job.inputs, job.outputs[0], given["scale"], given["by_token"])


def _normalise(job: Create) -> Layer | None:
    x, *norm = job.inputs
    shape = _shape(x)
    if len(shape) != 4 or not x[0].is_from_network:
        return None
    filters = Filters((shape[1], 1, 1, 1, 1), None, None, tuple(norm), job.parameters["eps"])
    return network.Normalise(job, job.inputs, job.outputs[0], filters, POINTWISE)


def _pool(job: Create) -> Layer | None:
    (output,), window = job.outputs, job.parameters["window"]
    size = window[0].size, window[1].size
    if len(output.shape) != 4 or math.prod(size) > MAX_POOLED or job.parameters.get("divisor"):
        return None
    # With ceil_mode the last window overhangs the padding.
    reach = tuple((s.count - 1) * s.stride + s.span - s.before - s.length for s in window)
    motion = _motion(window)
    after = tuple(map(max, reach, motion.after))
    if job.op.primitive is Primitive.MAX_POOL:
        if motion.dilation != (1, 1):
            return None  # A window might meet only padding, and then has no -inf to give.
        kind = primitives.MAXIMUM
    elif not job.parameters["padded"]:
        kind = primitives.MEAN_WITHOUT_PADDING
    elif after == motion.after:
        kind = primitives.MEAN_WITH_PADDING
    else:
        return None
    motion = motion._replace(after=after)
    return network.Pool(job, job.inputs, output, kind, size, motion, output.shape)


def _mean(job: Create) -> Layer | None:
    """The mean of each plane, which is how a network's pictures become vectors."""
    (x,), shape = job.inputs, _shape(job.inputs[0])
    if not x[0].is_from_network or len(shape) != 4 or sorted(job.parameters["axes"]) != [2, 3]:
        return None
    if shape[2] * shape[3] > MAX_POOLED:
        return None
    kind, target = primitives.MEAN_WITH_PADDING, (*shape[:2], 1, 1)
    return network.Pool(job, job.inputs, job.outputs[0], kind, shape[2:], POINTWISE, target)


def _follow(kind: Callable[..., Layer], count: int, job: ElementwiseJob) -> Layer | None:
    """An elementwise step whose first `count` operands are whole arrays."""
    inputs, (output, view) = job.operands[:count], job.target
    for x in inputs:
        if type(x) is not tuple or x[1] is not None or x[0].shape != job.shape:
            return None
    is_new = view is None and output.buffer is None and output not in job.reads
    if not is_new or not any(chunk.is_from_network for chunk, _ in inputs):
        return None
    return kind(job, inputs, output)


def _activate(activation: int) -> Callable[[ElementwiseJob], Layer | None]:
    return partial(_follow, partial(network.Activate, activation=activation), 1)


_DESCRIBERS: dict[Primitive, Callable[[Any], Layer | None]] = {
    Primitive.CONVOLUTION: _convolve,
    Primitive.LINEAR: _linear,
    Primitive.QUANTIZED_LINEAR: _quantized_linear,
    Primitive.MAX_POOL: _pool,
    Primitive.AVG_POOL: _pool,
    Primitive.BATCH_NORM: _normalise,
    Primitive.LAYER_NORM: _normalise_rows,
    Primitive.ATTENTION: _attend,
    Primitive.MEAN: _mean,
    Primitive.ADD: partial(_follow, network.Add, 2),
    Primitive.RELU: _activate(primitives.RELU),
    Primitive.GELU: _activate(primitives.GELU),
    Primitive.TANH_GELU: _activate(primitives.TANH_GELU),
    Primitive.SILU: _activate(primitives.SILU),
}


def describe_all(steps: Sequence[Any]) -> list[Layer | None]:
    """`describe` for each. A layer normalisation may also come first, before a packed weight."""
    layers = [*map(describe, steps)]
    projected = {x.inputs[0][0] for x in layers if type(x) is network.Project and x.may_pack}
    for position, step in enumerate(steps):
        is_left = layers[position] is None and type(step) is Create
        if is_left and step.op.primitive is Primitive.LAYER_NORM and step.outputs[0] in projected:
            step.outputs[0].is_from_network = True
            layers[position] = describe(step)
    return layers


def describe(job: Any) -> Layer | None:
    """The step as a layer, if oneDNN can run it. Its result is then from a network."""
    if type(job) not in (Create, ElementwiseJob) or job.op.primitive not in _DESCRIBERS:
        return None
    layer = _DESCRIBERS[job.op.primitive](job)
    if layer is None or layer.output.device.shared_memory or layer.output.device.pinned_memory:
        return None
    floats = layer.inputs[:3] if isinstance(layer, network.Attend) else layer.inputs
    for chunk, view in (*floats, (layer.output, None)):
        seen = view or chunk
        if seen.dtype != FLOAT32 or 0 in seen.shape:
            return None
    layer.output.is_from_network = True
    return layer
