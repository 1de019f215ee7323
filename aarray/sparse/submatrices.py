"""What a view means on sparse storage.

A view of a sparse array is the view that the dense array would have. Those that are slices of
rows and columns, or transposes of such, can be read without making anything dense.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aarray.core import geometry
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape, View
from aarray.sparse.parts import CSR


class Submatrix(NamedTuple):
    """The rows and columns that a view picks. Both go upwards. None is all the columns."""

    rows: range
    columns: range | None = None
    is_transposed: bool = False


def submatrix(stype: str, shape: Shape, dtype: DType, view: View | None) -> Submatrix | None:
    """None if the view is no such slice. One of a csr array may have lost an axis, or both."""
    if view is None:
        return Submatrix(range(shape[0]))
    if view.dtype != dtype or any(n % dtype.itemsize for n in (view.offset, *view.strides)):
        return None
    return _csr_submatrix(shape, view) if stype == CSR else _rows_submatrix(shape, view)


def _rows_submatrix(shape: Shape, view: View) -> Submatrix | None:
    if not view.shape or view.shape[1:] != shape[1:]:
        return None
    count = view.shape[0]
    if 0 in view.shape:
        return Submatrix(range(count))
    row, *inner = geometry.contiguous(shape, view.dtype).strides
    stride = view.strides[0] if count > 1 else row
    if view.offset % row or stride % row or stride <= 0 or view.strides[1:] != tuple(inner):
        return None
    return Submatrix(_stepped(view.offset // row, count, stride // row))


def _csr_submatrix(shape: Shape, view: View) -> Submatrix | None:
    if len(view.shape) > 2:
        return None
    size, width = view.dtype.itemsize, shape[1]
    axes = [(1, 0), (1, 0), *zip(view.shape, view.strides, strict=True)][-2:]
    if 0 in view.shape:
        (count, down), (_, across) = axes
        return Submatrix(range(count), None, 0 < down < across or not across)
    row, column = divmod(view.offset // size, width)
    for is_transposed in (False, True):
        (height, down), (length, across) = axes[::-1] if is_transposed else axes
        down = down // size if height > 1 else width
        across = across // size if length > 1 else 1
        if min(down, across) > 0 and not down % width and column + (length - 1) * across < width:
            columns = None if length == width else _stepped(column, length, across)
            return Submatrix(_stepped(row, height, down // width), columns, is_transposed)
    return None


def _stepped(start: int, count: int, step: int) -> range:
    return range(start, start + count * step, step)


def band(shape: Shape, dtype: DType, view: View | None) -> tuple[range, View | None]:
    """The run of rows that a view lies in, and the same view of those rows alone."""
    if view is None:
        return range(shape[0]), None
    low, high = view.bounds()
    if low == high:
        return range(0), view
    row = math.prod(shape[1:]) * dtype.itemsize
    # A view of a wider dtype must stay aligned, or a GPU could not read it.
    aligned = math.lcm(row, view.dtype.itemsize)
    rows = range(low // aligned * aligned // row, -(-high // row))
    return rows, view._replace(offset=view.offset - rows.start * row)
