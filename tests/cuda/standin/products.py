"""`matmul`, with the copies and the rounding of CuPy's, and the cuBLAS routine beneath it."""

import ctypes

import ml_dtypes
import numpy as np

from tests.cuda.standin import memory, simulator
from tests.cuda.standin.arrays import copy_unchecked, launch

CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_GEMM_DEFAULT = 0, 1, -1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F = 68, 70
CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF = 0, 1, 2, 14
_DTYPES = {CUDA_R_32F: "f4", CUDA_R_64F: "f8", CUDA_R_16F: "f2", CUDA_R_16BF: ml_dtypes.bfloat16}
#: The real rows of cuBLAS's table: the type to compute in, that of A and B, and that of C.
_SUPPORTED = {
    (CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F),
    *((CUBLAS_COMPUTE_32F, x, y) for x in (CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF) for y in (x, 0)),
}


class CUBLASError(RuntimeError):
    pass


def _in_float32(a, b):
    is_half = a.dtype.kind in "fV" and a.itemsize == 2
    return np.matmul(a.astype("f4"), b.astype("f4")).astype(a.dtype) if is_half else a @ b


def _term_by_term(a, b):
    return (a @ b if a.dtype == bool else (a.ravel() * b.ravel()).sum()).astype(a.dtype)


def matmul(*args, out=None):
    a, b = args
    dtype = computed = np.promote_types(a.dtype, b.dtype)
    if max(a.ndim, b.ndim) > 2:
        computed = np.dtype("f4") if dtype == np.float16 else dtype
        a, b = (x.astype(computed, "C", copy=False) for x in args)
        name, multiply = "gemm" if computed.kind in "fc" else "integer matmul", np.matmul
    elif a.size == b.size == a.shape[-1] > 0:  # One result, for which CuPy skips cuBLAS.
        shape = np.matmul(a._host, b._host).shape
        a, b = (x.astype(dtype, copy=False) for x in args)
        name, multiply = "dot", lambda a, b: _term_by_term(a, b).reshape(shape)
    else:
        a, b = (x.astype(dtype, "K" if x._host.flags.forc else "C", copy=False) for x in args)
        name, multiply = "integer matmul" if dtype.kind in "biu" else "gemm", _in_float32
    if out is not None and out.dtype == computed and out.flags.c_contiguous:
        return launch(name, lambda a, b, c: np.copyto(c, multiply(a, b)), (a, b, out), writes=out)
    result = launch(name, multiply, (a, b))
    if out is None:
        return result.astype(dtype, copy=False)
    copy_unchecked(out, result)
    return out


def get_cublas_handle():
    simulator.active.enter("api", "cublas handle")
    return 0x100 + simulator.getDevice()


def setMathMode(handle, mode):
    simulator.active.enter("api", "setMathMode")


def _matrices(address, code, count, rows, columns, lead, stride):
    """Column-major, as cuBLAS's all are. NumPy refuses any that reach outside their block."""
    dtype, block = np.dtype(_DTYPES[code]), memory.block_at(simulator.active.blocks, address)
    if not max(rows, 1) <= lead < 2**31 or stride < 0:
        raise CUBLASError("CUBLAS_STATUS_INVALID_VALUE")
    assert block.is_used and block.device_id == simulator.getDevice()
    strides = [step * dtype.itemsize for step in (stride, 1, lead)]
    shape = count, rows, columns
    return block, np.ndarray(shape, dtype, block.bytes, address - block.ptr, strides)


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
    beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
):  # fmt: skip
    assert handle == get_cublas_handle()
    if Atype != Btype or (computeType, Atype, Ctype) not in _SUPPORTED:
        raise CUBLASError("CUBLAS_STATUS_NOT_SUPPORTED")
    if Atype == CUDA_R_16BF and int(simulator.Device.compute_capability) < 80:
        raise CUBLASError("CUBLAS_STATUS_NOT_SUPPORTED")
    real = ctypes.c_double if computeType == CUBLAS_COMPUTE_64F else ctypes.c_float
    alpha, beta = (real.from_address(address).value for address in (alpha, beta))
    left, a = _matrices(A, Atype, batchCount, *((k, m) if transa else (m, k)), lda, strideA)
    right, b = _matrices(B, Btype, batchCount, *((n, k) if transb else (k, n)), ldb, strideB)
    target, c = _matrices(C, Ctype, batchCount, m, n, ldc, strideC)
    assert batchCount == 1 or strideC > (n - 1) * ldc + m - 1, "the results must not overlap"

    def work():
        first, second = (a.mT if transa else a), (b.mT if transb else b)
        product = alpha * (first.astype(real, copy=False) @ second.astype(real, copy=False))
        c[...] = product + beta * c.astype(real) if beta else product

    simulator.get_current_stream()._launch("gemm", work, [left, right], [target])
