"""Rows of a table, by index."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host, quantized
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, B, Rule
from aarray.core.operators import Op, relative_cost
from aarray.core.quantized import QuantizedWeight
from aarray.ops.index.index_kernels import INDEX_COST, gather_valid, require_in_bounds
from aarray.sparse.rows import summed_rows

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike


def _embedding(backend: Backend, weight: Buffer, indices: Buffer, **_: Any) -> Buffer:
    if indices.size and not backend.lies_within(indices, 0, len(weight)):
        if (least := int(indices.min())) < 0:
            raise IndexError(f"embedding: index {least} is negative")
        require_in_bounds("embedding", indices, len(weight), 0)
    return gather_valid(backend, weight, (indices,), 0, (*indices.shape, weight.shape[1]))


def _table_grad(
    g: Array, b: Array, shapes: list[Shape], padding_idx: int | None, sparse: bool
) -> Array:
    indices = aa.ravel(b)
    rows = aa.reshape(g, (math.prod(b.shape), g.shape[-1]))
    if padding_idx is not None:
        rows = aa.where((indices == padding_idx)[:, None], 0, rows)
    if sparse:
        return summed_rows(rows, indices, shapes[0])
    return aa.add_at(aa.zeros(shapes[0], g.dtype, device=g.device), indices, rows)


EMBEDDING = Op("embedding", _embedding, grad=Rule(_table_grad, B, SHAPES))


@deferrable
def embedding(
    input: ArrayLike,
    weight: ArrayLike | QuantizedWeight,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    """Look up rows of a table by their numbers, as ``weight[input]`` does.

    Parameters
    ----------
    input
        Integers, of any shape. They must not be negative.
    weight
        A matrix, or one from `quantize`, which gives float32 rows.
    padding_idx
        A row that gets no gradient.
    max_norm, norm_type, scale_grad_by_freq
        PyTorch's options, which must keep their defaults.
    sparse
        Whether the gradient of `weight` is row_sparse, so that a step costs the same for a table of
        any size.

    Raises
    ------
    ValueError
        If `weight` is not a matrix, or `padding_idx` is not one of its rows.
    IndexError
        At the wait, if an index is out of range.
    NotImplementedError
        If `max_norm`, `norm_type` or `scale_grad_by_freq` is changed.

    Examples
    --------
    >>> await aa.nn.embedding([2, 0], [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]).tolist()
    [[4.0, 5.0], [0.0, 1.0]]
    """
    if max_norm is not None or norm_type != 2 or scale_grad_by_freq:
        raise NotImplementedError(
            "embedding: max_norm, norm_type and scale_grad_by_freq are not supported"
        )
    indices = host.as_array("embedding", input)
    if type(weight) is QuantizedWeight:
        quantized.require_valid("embedding", weight)
        tables = weight.values, weight.scales[:, None]
        return aa.multiply(*(embedding(indices, table, padding_idx) for table in tables))
    table = host.as_array("embedding", weight)
    dtypes.require_kind("embedding", indices.dtype, "iu")
    if table.ndim != 2:
        raise ValueError(f"embedding: weight must be a matrix, not shape {table.shape}")
    rows, width = table.shape
    if padding_idx is not None:
        if not -rows <= geometry.as_integer("embedding", "padding_idx", padding_idx) < rows:
            raise ValueError(f"embedding: padding_idx {padding_idx} is not one of {rows} rows")
        padding_idx = int(padding_idx) % rows
    parameters = {"padding_idx": padding_idx, "sparse": bool(sparse)}
    work = indices.size * (2 * width * relative_cost(table.dtype) + INDEX_COST)
    shape = (*indices.shape, width)
    return dispatch.call(EMBEDDING, (table, indices), shape, table.dtype, parameters, work=work)
