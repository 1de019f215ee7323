"""Sparse arrays made of chosen rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import geometry, host
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import INT64
from aarray.core.geometry import Shape
from aarray.core.gradients import B, Rule
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.ops.index import index_kernels
from aarray.sparse import checking, fallback, jobs, parts, sums
from aarray.sparse.chunk import index_dtypes, new_array
from aarray.sparse.parts import DENSE, ROW_SPARSE, Parts, Rows, Value

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike


def _counted_from_start(backend: Backend, name: str, rows: Value, length: int) -> Buffer:
    rows = rows.to_dense(backend) if isinstance(rows, Parts) else rows
    index_kernels.require_in_bounds(name, rows, length, 0)
    return rows.reshape(-1).astype(INT64) % max(length, 1)


def _retain(backend: Backend, x: Value, rows: Value) -> Parts:
    wanted = parts.distinct(backend, _counted_from_start(backend, "retain", rows, x.shape[0]))
    if not isinstance(x, Parts):
        return Rows(x.shape, x[wanted], wanted)
    if isinstance(x, Rows):
        mask, places = parts.found(backend, wanted, x.indices)
        return Rows(x.shape, x.data[places], wanted[mask])
    is_wanted = backend.xp.zeros(x.shape[0], bool)
    is_wanted[wanted] = True
    return x.filtered(backend, is_wanted[x.positions(backend)[0]])


RETAIN = Op("retain", _retain, grad=Rule(lambda g, b: retain(g, b), B))


def retain(x: ArrayLike, /, rows: ArrayLike) -> Array:
    """Make a sparse array that has only the given rows of `x`. The others are zero.

    Parameters
    ----------
    x : array_like
        A sparse or dense array.
    rows : array_like of int
        The rows to keep. They may come in any order, repeat, or be negative.

    Returns
    -------
    Array
        It has the shape and storage type of `x`, or is row_sparse if `x` is dense.

    Raises
    ------
    IndexError
        If a row is out of range: at the wait if `rows` is an `Array`, and otherwise at the call.

    Examples
    --------
    >>> await aa.sparse.retain([[1, 2], [3, 4], [5, 6]], [2, 0]).tolist()
    [[1, 2], [0, 0], [5, 6]]
    """
    x = host.as_array("retain", x)
    stype = ROW_SPARSE if x.stype == DENSE else x.stype
    checking.require_stype("retain", stype, x.shape)
    rows = host.as_index("retain", rows, "iu", TypeError)
    if not is_array(rows):
        index_kernels.require_in_bounds("retain", rows, x.shape[0], 0)
        rows = host.copied("retain", rows, device=x.device.results)
    fallback.prepare("retain", [x], reads_densely=False)
    out = new_array("retain", stype, x.shape, x.dtype, x.device.results, index_dtypes(x))
    return jobs.create(RETAIN, (x, rows), {}, out)


def _summed_rows(backend: Backend, values: Buffer, indices: Buffer, *, shape: Shape) -> Rows:
    rows = _counted_from_start(backend, "summed_rows", indices, shape[0])
    rows, data = sums.summed_repeats(backend, rows, values)
    return Rows(shape, data, rows)


SUMMED_ROWS = Op("summed_rows", _summed_rows, grad=Rule(lambda g, b, shape: g[b], B))


def summed_rows(values: Array, indices: Array, shape: Any) -> Array:
    """The row_sparse array that is zero but for `values[i]` added to each row `indices[i]`."""
    name = SUMMED_ROWS.name
    shape = geometry.as_shape(name, shape)
    checking.require_stype(name, ROW_SPARSE, shape)
    checking.check_lengths(name, ROW_SPARSE, shape, [values.shape, indices.shape])
    host.as_index(name, indices, "iu", TypeError)
    out = new_array(name, ROW_SPARSE, shape, values.dtype, values.device.results, [])
    return jobs.create(SUMMED_ROWS, (values, indices), {"shape": shape}, out, jobs.as_dense)
