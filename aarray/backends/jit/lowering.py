"""Which hand-written loop does an operator's work, and the table that tells it how.

Each function gets the operands' geometry, with the output last, and gives None if its loop cannot
step through them. The numbers of a table are the parameters of that loop in `kernels.py`.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from aarray.backends.jit.compiling import Kernel
from aarray.backends.jit.table import Table, for_kernel
from aarray.core.dtypes import BOOL, FLOAT32, INT64
from aarray.core.geometry import Shape, View, merged_axes
from aarray.core.operators import Op, Primitive
from aarray.ops.linalg.products import MATMUL

#: Attention takes so many queries and keys at a time.
QUERY_BLOCK, KEY_BLOCK = 24, 256
#: With more rows than this, BLAS is as fast on a float32 weight,
FEW_ROWS = 16
#: and with more than this, on a narrow one that is widened by blocks.
_MANY_ROWS = 256
#: Bytes between the rows of a product's running totals, so that they fall in different cache sets.
ROW_PADDING = 384
#: A product starts its scratch memory at a multiple of this.
CACHE_LINE = 64
#: A sum of more terms is left to BLAS, which can share it out.
_MAX_DEPTH = 1 << 20
_FLOATS = ("float32", "bfloat16", "float16")


def _kernel(name: str, *variant: object) -> Kernel:
    return Kernel("aarray.backends.jit.kernels", name, variant)


def _bits(number: float) -> int:
    """A table holds only integers."""
    bits: int = struct.unpack("q", struct.pack("d", number))[0]
    return bits


def _is_contiguous(x: View, axis: int = -1) -> bool:
    return x.shape[axis] == 1 or x.strides[axis] == x.dtype.itemsize


def _rows(x: View, axes: int = 1) -> tuple[int, int] | None:
    """How many float32 rows `x` has and their stride, if they are evenly spaced."""
    outer = merged_axes(x.shape[:-axes], [x.strides])
    inner = merged_axes(x.shape[-axes:], [x.strides[-axes:]])
    if (
        x.dtype != FLOAT32
        or len(outer) > 1
        or [strides for _, strides in inner] not in ([], [(4,)])
    ):
        return None
    return (outer[0][0], outer[0][1][0]) if outer else (1, 0)


def _product(
    operands: Sequence[int | None], x: View, weight: View, scales: View | None, bias: View | None
) -> Table | None:
    """`x @ weight`. `operands` are the positions of those four and of the contiguous output."""
    (depth, columns), dtype, found = weight.shape, weight.dtype.name, _rows(x)
    if found is None or dtype not in (*_FLOATS, "int8") or not columns > 1 or depth > _MAX_DEPTH:
        return None
    if not all(v.dtype.name in _FLOATS and _is_contiguous(v) for v in (scales, bias) if v):
        return None
    rows, x_stride = found
    is_transposed = not _is_contiguous(weight)
    if rows > (FEW_ROWS if dtype == "float32" else _MANY_ROWS) or (
        is_transposed and not _is_contiguous(weight, 0)
    ):
        return None
    work = depth * columns * (weight.dtype.itemsize / 2 + rows / 8)
    widens_first = is_transposed and rows > FEW_ROWS
    if is_transposed:
        grain = 16 * math.ceil(min(columns / 8, max(columns * (1 << 17) / work, 64)) / 16)
        scratch = widens_first * (16 * depth + CACHE_LINE)  # A tile has four rows of float32.
    else:  # Shorter runs of a row than this would not read at the memory's speed.
        grain = 64 * math.ceil(min(columns / 2, max(columns / 8, 1024), 4096) / 64)
        scratch = rows * (4 * grain + ROW_PADDING) + CACHE_LINE
    bias_dtype = bias.dtype.name if bias else ""
    kernel = _kernel("product", dtype, is_transposed, widens_first, bool(scales), bias_dtype)
    numbers = rows, depth, x_stride, weight.strides[is_transposed], 4 * columns
    return for_kernel(kernel, columns, grain, operands, numbers, work, scratch)


def _matmul(a: View, b: View, out: View) -> Table | None:
    if b.shape[1:] and not b.shape[2:]:
        return _product((0, 1, None, None, 2), a, b, None, None)
    if len(a.shape) == 2 and len(b.shape) == 1:
        return _product((1, 0, None, None, 2), b, a.transposed((1, 0)), None, None)
    return None


def _linear(x: View, weight: View, *rest: View, is_scaled: bool = False, **_: bool) -> Table | None:
    scales, bias = [*[None] * (not is_scaled), *rest[:-1], None][:2]
    operands = 0, 1, scales and 2, bias and len(rest), len(rest) + 1
    return _product(operands, x, weight.transposed((1, 0)), scales, bias)


def _attention(
    q: View, k: View, v: View, *rest: View, scale: float, by_token: bool, causal: bool
) -> Table | None:
    *masks, out = rest
    if len(out.shape) > 4 or q.dtype != FLOAT32 or not {k.dtype.name, v.dtype.name} <= {*_FLOATS}:
        return None
    out = out.broadcast((1,) * (4 - len(out.shape)) + out.shape)
    out = out.transposed((0, 2, 1, 3)) if by_token else out
    (sequences, heads, queries, depth), (keys, width) = out.shape, k.shape[-2:]
    kv_heads = max((1, 1, *x.shape)[-3] for x in (k, v))
    if any((1, 1, *x.shape)[-3] not in (1, kv_heads) for x in (k, v)):
        return None
    views = [
        q.broadcast((sequences, heads, queries, width)),
        k.broadcast((sequences, kv_heads, keys, width)),
        v.broadcast((sequences, kv_heads, keys, depth)),
        masks[0].broadcast((sequences, heads, queries, keys)) if masks else out,
        out,
    ]
    if not all(map(_is_contiguous, views)) or views[3].dtype not in (BOOL, FLOAT32):
        return None
    group = heads // kv_heads
    blocks = sequences * kv_heads * -(-queries * group // QUERY_BLOCK)
    numbers = [kv_heads, group, queries, keys, width, depth, _bits(scale), causal]
    numbers += (stride for view in views for stride in view.strides[:3])
    work = sequences * keys * (width + depth) * (2 * kv_heads + heads * queries / 4)
    return for_kernel(
        _kernel("attention", k.dtype.name, v.dtype.name, masks[0].dtype.name if masks else ""),
        blocks,
        1,
        (0, 1, 2, 3 if masks else None, len(rest) + 2),
        numbers,
        work,
        scratch=4 * QUERY_BLOCK * (KEY_BLOCK + 2 + width + depth),
    )


def _rms_norm(x: View, *rest: View, axes: int, eps: float) -> Table | None:
    weights, width = rest[:-1], math.prod(x.shape[-axes:])
    if (found := _rows(x, axes)) is None:
        return None
    for weight in weights:
        runs = merged_axes(weight.shape, [weight.strides])
        if weight.dtype.name not in _FLOATS or runs != [(width, (weight.dtype.itemsize,))]:
            return None
    kernel = _kernel("rms_norm", weights[0].dtype.name if weights else "")
    operands, numbers = (0, 1 if weights else None, len(rest)), (width, found[1], _bits(eps))
    return for_kernel(kernel, found[0], 1 + (1 << 14) // width, operands, numbers, found[0] * width)


def scatter(target: View, values: View, *indices: View, axis: int, writes: bool) -> Table | None:
    """Its operands are the target, the values and the indices. See `SCATTER`."""
    if len(indices) > 2 or values.dtype != target.dtype or {i.dtype for i in indices} != {INT64}:
        return None
    if any(0 in x.shape for x in (target, values, *indices)):
        return None
    end = axis + len(indices)
    ndim = max(len(index.shape) for index in indices)
    block: Shape = tuple(
        map(max, zip(*((1,) * (ndim - len(i.shape)) + i.shape for i in indices), strict=True))
    )
    shape = (*target.shape[:axis], *block, *target.shape[end:])
    if len(values.shape) > len(shape):
        return None
    given = values.broadcast(shape).strides
    steps = [index.broadcast(block).strides for index in indices]
    picks = merged_axes(block, [given[axis : axis + ndim], steps[0], steps[-1]])
    size = target.dtype.itemsize
    runs = merged_axes(
        (*target.shape[:axis], *target.shape[end:], size),
        [
            (*target.strides[:axis], *target.strides[end:], 1),
            (*given[:axis], *given[axis + ndim :], 1),
        ],
    )
    run_bytes = runs.pop()[0] if runs and runs[-1][1] == (1, 1) else 1
    if len(picks) > 2 or len(runs) > 1:
        return None
    (outer, by_outer), (inner, by_inner) = [(1, (0, 0, 0))] * (2 - len(picks)) + picks
    count, by_run = runs[0] if runs else (1, (0, 0))
    # A lone index stands for both, and moves nothing the second time.
    numbers = [writes, outer, inner, count, run_bytes, target.shape[axis], target.shape[end - 1]]
    numbers += target.strides[axis], target.strides[end - 1] * (len(indices) - 1), by_run[0]
    numbers += by_outer[0], by_inner[0], by_run[1]
    numbers += by_outer[1], by_inner[1], by_outer[2], by_inner[2]
    work = math.prod(shape if writes else block)
    return for_kernel(_kernel("scatter"), 1, 1, (0, 1, 2, len(indices) + 1), numbers, work)


_LOWERINGS: dict[object, Callable[..., Table | None]] = {
    MATMUL: _matmul,
    Primitive.LINEAR: _linear,
    Primitive.QUANTIZED_LINEAR: partial(_linear, is_scaled=True),
    Primitive.ATTENTION: _attention,
    Primitive.RMS_NORM: _rms_norm,
}


def covers(op: Op) -> bool:
    return (op.primitive or op) in _LOWERINGS


def lower(op: Op, operands: Sequence[View], parameters: Mapping[str, Any]) -> Table | None:
    """For an operator that fills the last of `operands`, which is row-major."""
    lowering = _LOWERINGS.get(op.primitive or op)
    if lowering is None or operands[-1].dtype != FLOAT32 or any(0 in x.shape for x in operands):
        return None
    return lowering(*operands, **parameters)
