"""The hand-written loop for a csr matrix times a dense one. `sparse/products.py` lays it out."""

from __future__ import annotations

from typing import Any

import numpy as np

from aarray.backends.jit.functions import inlined
from aarray.backends.jit.instructions import pointer
from aarray.backends.jit.kernels import Loop, claiming


def csr_product(dtype: str, indices_dtype: str, indptr_dtype: str) -> Loop:
    """`out = a @ b`, for contiguous buffers. It adds the terms in SciPy's order.

    What threads claim is not rows but units of work, one for each entry and one for each row, so
    that rows of unequal length are shared evenly.
    """
    real, index, offset = (np.dtype(each).type for each in (dtype, indices_dtype, indptr_dtype))
    size = np.dtype(dtype).itemsize

    @inlined
    def first_row_from(work: int, starts: Any, rows: int) -> int:
        low, high = 0, rows
        while low < high:
            middle = (low + high) // 2
            if starts[middle] + middle < work:
                low = middle + 1
            else:
                high = middle
        return low

    def body(
        first: int, last: int, scratch: int, data: int, indices: int, indptr: int, b: int, out: int,
        rows: int, width: int,
    ) -> int:  # fmt: skip
        values, columns = pointer(data, real), pointer(indices, index)
        starts, stride = pointer(indptr, offset), width * size
        for row in range(first_row_from(first, starts, rows), first_row_from(last, starts, rows)):
            total = pointer(out + row * stride, real)
            for j in range(width):
                total[j] = 0
            start, stop = np.int64(starts[row]), np.int64(starts[row + 1])
            rest = stop - (stop - start) % 4
            # Four rows of `b` at a time, so that their waits for memory overlap.
            for at in range(start, rest, 4):
                v0, b0 = values[at], pointer(b + columns[at] * stride, real)
                v1, b1 = values[at + 1], pointer(b + columns[at + 1] * stride, real)
                v2, b2 = values[at + 2], pointer(b + columns[at + 2] * stride, real)
                v3, b3 = values[at + 3], pointer(b + columns[at + 3] * stride, real)
                for j in range(width):
                    total[j] = total[j] + v0 * b0[j] + v1 * b1[j] + v2 * b2[j] + v3 * b3[j]
            for at in range(rest, stop):
                v0, b0 = values[at], pointer(b + columns[at] * stride, real)
                for j in range(width):
                    total[j] += v0 * b0[j]
        return 0

    return claiming(body)
