"""The fully connected layer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import A, B, Rule
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.nn.kernels import floats, present, require_shape, widely
from aarray.ops.composing import as_rows
from aarray.ops.linalg.products import MATMUL

if TYPE_CHECKING:
    from aarray.array import Array


@widely
def _linear(
    backend: Backend, x: Buffer, weight: Buffer, bias: Buffer = None, *, out: Buffer
) -> None:
    rows = out.reshape(-1, len(weight))  # One product for the whole batch.
    MATMUL.kernel(backend, x.reshape(len(rows), x.shape[-1]), weight.T, out=rows)
    if bias is not None:
        rows += bias


LINEAR = Op(
    "linear",
    _linear,
    fills=True,
    primitive=Primitive.LINEAR,
    grad=(
        Rule(lambda g, b: g @ b if g.ndim <= 2 else linear(g, b.T), B),
        Rule(lambda g, a: as_rows(g).T @ as_rows(a), A),
        Rule(lambda g: as_rows(g).sum(0)),
    ),
)


def linear(input: Any, weight: Any, bias: Any = None) -> Array:
    """`input @ weight.T + bias`, as one operation."""
    (x, matrix, *offsets), dtype = floats("linear", input, weight, *present(bias))
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[1:]:
        raise ValueError(
            f"linear: input {x.shape} and weight {matrix.shape} must be (..., I) and (O, I)"
        )
    for offset in offsets:
        require_shape("linear", "bias", offset, matrix.shape[:1])
    if x._chunk.is_sparse or matrix._chunk.is_sparse:
        return x @ matrix.T + offsets[0] if offsets else x @ matrix.T
    shape = (*x.shape[:-1], matrix.shape[0])
    work = (math.prod(shape) * (x.shape[-1] / 2 + 1) + x.size + matrix.size) * relative_cost(dtype)
    return dispatch.call(LINEAR, (x, matrix, *offsets), shape, dtype, work=work)
