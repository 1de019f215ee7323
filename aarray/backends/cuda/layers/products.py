"""Real products of any dtypes. A large operand that cuBLAS cannot read is never widened whole."""

from __future__ import annotations

import cupy

from aarray.backends.cuda.layers import cublas
from aarray.backends.cuda.layers.templates import Kernel, packed, steps
from aarray.core import dtypes
from aarray.core.devices import Buffer

#: The elements that are widened at a time.
BLOCK = 1 << 22
#: Up to so many rows, reading the weight takes longer than multiplying, even without cuBLAS.
_FEW_ROWS = 8
#: So many columns keep a GPU busy with one thread each.
_MANY_COLUMNS = 1 << 14

_FINISHED = """
    if (has_scales) total *= real(scales[column]);
    if (has_bias) total += real(bias[column]);
"""
_FEW_ROWS_PRODUCT = Kernel(
    "few_rows",
    f"""
    const Index column = item;
    Real totals[{_FEW_ROWS}] = {{}};
    EACH(i, depth) {{
      const Real factor = real(weight[i * down + column * across]);
      #pragma unroll
      for (int row = 0; row < {_FEW_ROWS}; row++)
        if (row < rows) totals[row] += real(x[row * depth + i]) * factor;
    }}
    #pragma unroll
    for (int row = 0; row < {_FEW_ROWS}; row++) if (row < rows) {{
      Real total = sum_of(totals[row]);
      {_FINISHED}
      if (IS_FIRST_THREAD) out[row * out_down + column * out_across] = total;
    }}""",
)
_SCALE = Kernel(
    "scale",
    f"""
    const Index column = item % columns;
    Real total = x[item];
    {_FINISHED}
    out[item] = total;""",
)


def matmul(a: Buffer, b: Buffer, *, out: Buffer) -> bool:
    if dtypes.kind(out.dtype) != "f" or max(a.shape[-1], out.size) > cublas.MAX_LENGTH:
        return False
    if b.ndim == 1:
        b, out = b[:, None], out[..., None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    multiply(a, b, out)
    return True


def linear(x: Buffer, weight: Buffer, bias: Buffer = None, *, out: Buffer) -> None:
    quantized_linear(x, weight, None, bias, out=out)


def quantized_linear(
    x: Buffer, values: Buffer, scales: Buffer, bias: Buffer = None, *, out: Buffer, **_: bool
) -> None:
    out = out.reshape(-1, len(values))
    x, weight = x.reshape(len(out), x.shape[-1]), values.T
    if _has_few_rows(x, weight, out):
        _multiply_few_rows(x, weight, out, scales, bias)
    elif scales is None:
        multiply(x, weight, out, bias)
    else:
        wide = dtypes.accumulator(out.dtype)  # Before they are scaled, the sums may be huge.
        sums = out if wide == out.dtype else cupy.empty(out.shape, wide)
        multiply(x, weight, sums)
        vectors = {"scales": packed(scales), "bias": packed(bias)}
        _SCALE(out.size, x=sums, out=out, columns=len(values), **vectors)


def multiply(a: Buffer, b: Buffer, out: Buffer, addend: Buffer = None) -> None:
    """`out = a @ b + addend`, for stacks of matrices in any strides. `out` is not empty."""
    if not a.shape[-1]:
        cupy.copyto(out, 0 if addend is None else addend, casting="unsafe")
        return
    if b.ndim == 2 < a.ndim and out.flags.c_contiguous and addend is None:
        a, out = a.reshape(-1, len(b)), out.reshape(-1, b.shape[1])
    dtype = cublas.operand_dtype(a.dtype, b.dtype, out.dtype)
    if addend is None and _has_few_rows(a, b, out):
        _multiply_few_rows(a, b, out)
    elif addend is None and _has_few_rows(b.mT, a.mT, out):
        _multiply_few_rows(b.T, a.T, out.T)
    elif cut := _cut(a, b, out, dtype):
        _multiply_by_blocks(a, b, out, addend, *cut)
    else:
        cublas.multiply(a.astype(dtype, copy=False), b.astype(dtype, copy=False), out, addend)


def _has_few_rows(x: Buffer, weight: Buffer, out: Buffer) -> bool:
    """Whether it is better to read `weight` as it is than to widen it for cuBLAS."""
    return bool(
        out.ndim == 2
        and len(x) <= min(_FEW_ROWS, weight.shape[1])
        and weight.dtype != cublas.operand_dtype(x.dtype, weight.dtype, out.dtype)
    )


def _multiply_few_rows(
    x: Buffer, weight: Buffer, out: Buffer, scales: Buffer = None, bias: Buffer = None
) -> None:
    (depth, columns), (down, across) = weight.shape, steps(weight)
    _FEW_ROWS_PRODUCT(
        columns,
        1 if abs(across) < abs(down) and columns >= _MANY_COLUMNS else depth,
        x=packed(x),
        weight=weight,
        scales=packed(scales),
        bias=packed(bias),
        out=out,
        rows=len(x),
        depth=depth,
        down=down,
        across=across,
        out_down=steps(out)[0],
        out_across=steps(out)[1],
    )


def _cut(a: Buffer, b: Buffer, out: Buffer, dtype: dtypes.DType) -> tuple[int, int] | None:
    """If an operand is too large to widen: an axis of `out`, from the end, and a block's length."""
    x, summed = (a, -1) if a.size > b.size else (b, -2)
    axes = [axis for axis in range(-x.ndim, 0) if axis != summed and x.shape[axis] > 1]
    if x.dtype == dtype or x.size <= BLOCK or not axes:
        return None
    return axes[0], max(BLOCK * x.shape[axes[0]] // x.size, 1)


def _multiply_by_blocks(
    a: Buffer, b: Buffer, out: Buffer, addend: Buffer, axis: int, length: int
) -> None:
    def part(x: Buffer, start: int, summed: int = 0) -> Buffer:
        if x is None or axis == summed or x.ndim < -axis or x.shape[axis] == 1:
            return x
        return x[..., start : start + length, *[slice(None)] * (-1 - axis)]

    for at in range(0, out.shape[axis], length):
        multiply(part(a, at, -1), part(b, at, -2), part(out, at), part(addend, at))
