"""Stacks of real products, straight on cuBLAS.

`cupy.matmul` would copy every strided or float16 stack, give bfloat16 to a kernel for integers,
and round each term of a product that has one result.
"""

from __future__ import annotations

import math

import cupy
import numpy as np

from aarray.backends.cuda.layers.templates import merged, steps
from aarray.core import dtypes
from aarray.core.devices import Buffer
from aarray.core.dtypes import FLOAT64, DType

#: cuBLAS takes lengths and leading dimensions as 32-bit integers.
MAX_LENGTH = 2**31 - 1
#: Copying so many elements takes about as long as Python takes to launch a product.
WORTH_A_LAUNCH = 1 << 20
#: Without this math mode, partial sums may be rounded to the 16 bits of the result.
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_TYPES = {
    "float16": "CUDA_R_16F",
    "bfloat16": "CUDA_R_16BF",
    "float32": "CUDA_R_32F",
    "float64": "CUDA_R_64F",
}


def operand_dtype(a: DType, b: DType, result: DType) -> DType:
    """What both operands must be for cuBLAS: 16 bits where they hold both, and else the sum's."""
    half, other = (a, b) if dtypes.is_half(a) else (b, a)
    wide = dtypes.accumulator(result)
    if not dtypes.is_half(half) or (other != half and other.itemsize > 1) or wide == FLOAT64:
        return wide
    is_missing = half.name == "bfloat16" and int(cupy.cuda.Device().compute_capability) < 80
    return wide if is_missing else half


def multiply(a: Buffer, b: Buffer, out: Buffer, addend: Buffer = None) -> None:
    """`out = a @ b + addend`, in any strides. `a` and `b` are of their `operand_dtype`."""
    dtype = out.dtype if out.dtype == a.dtype else dtypes.accumulator(a.dtype)
    if out.ndim == 2 and _lead(out) is None and _lead(out.T) is not None:
        a, b, out = b.T, a.T, out.T
        addend = None if addend is None else cupy.broadcast_to(addend, out.T.shape).T
    is_plain = out.flags.c_contiguous or (out.ndim == 2 and _lead(out) is not None)
    result = out if is_plain and out.dtype == dtype else cupy.empty(out.shape, dtype)
    if addend is not None:
        cupy.copyto(result, addend, casting="unsafe")
    a, b = (_stack(x, out.shape[:-2]) for x in (a, b))
    _multiply_stacks(a, b, result, addend is not None)
    if result is not out:
        cupy.copyto(out, result, casting="unsafe")


def _lead(x: Buffer) -> int | None:
    """The step from row to row, if cuBLAS can take the matrices of `x` as row-major."""
    (rows, columns), (down, across) = x.shape[-2:], steps(x)[-2:]
    lead = columns if rows == 1 else down
    return lead if (columns == 1 or across == 1) and columns <= lead <= MAX_LENGTH else None


def _stack(x: Buffer, batch: tuple[int, ...]) -> Buffer:
    if not x.flags.c_contiguous and (min(x.strides) < 0 or not (_lead(x) or _lead(x.mT))):
        x = x.copy()
    return x if x.shape[:-2] == batch else cupy.broadcast_to(x, batch + x.shape[-2:])


def _multiply_stacks(a: Buffer, b: Buffer, out: Buffer, adds: bool) -> None:
    """cuBLAS takes one step from matrix to matrix. Where that is too few, copy or loop."""
    uneven = [x for x in (a, b) if len(merged(x, x.ndim - 2)) > 1]
    if sum(x.size for x in uneven) > WORTH_A_LAUNCH * len(out):
        for at in range(len(out)):
            _multiply_stacks(a[at], b[at], out[at], adds)
    else:
        a, b = (x.copy() if any(x is each for each in uneven) else x for x in (a, b))
        _gemm(a, b, out, adds)


def _gemm(a: Buffer, b: Buffer, out: Buffer, adds: bool) -> None:
    """cuBLAS is column-major, so to it these are transposes, and it multiplies `b` by `a`."""
    blas, handle = cupy.cuda.cublas, cupy.cuda.device.get_cublas_handle()

    def described(x: Buffer) -> tuple[int, int, int, int]:
        ((_, step),) = merged(x, x.ndim - 2) or [(1, 0)]
        code = getattr(cupy.cuda.runtime, _TYPES[x.dtype.name])
        return x.data.ptr, code, _lead(x) or _lead(x.mT) or 0, step

    if dtypes.is_half(out.dtype):
        blas.setMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
    factors = np.array([1, adds], dtypes.accumulator(out.dtype))
    alpha = factors.ctypes.data
    blas.gemmStridedBatchedEx(
        handle,
        *(blas.CUBLAS_OP_N if _lead(x) else blas.CUBLAS_OP_T for x in (b, a)),
        out.shape[-1],
        out.shape[-2],
        a.shape[-1],
        alpha,
        *described(b),
        *described(a),
        alpha + factors.itemsize,
        *described(out),
        math.prod(out.shape[:-2]),
        blas.CUBLAS_COMPUTE_64F if out.dtype == FLOAT64 else blas.CUBLAS_COMPUTE_32F,
        blas.CUBLAS_GEMM_DEFAULT,
    )
