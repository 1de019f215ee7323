"""The fully connected layer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.core import dispatch, dtypes, quantized
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import A, B, C, Rule
from aarray.core.operators import Op, Primitive
from aarray.core.quantized import QuantizedWeight
from aarray.core.types import ArrayLike
from aarray.nn.kernels import floats, native_first, present, require_shape
from aarray.ops.composing import as_rows
from aarray.ops.linalg.products import MATMUL, product_work

if TYPE_CHECKING:
    from aarray.array import Array


def _linear(
    backend: Backend,
    x: Buffer,
    weight: Buffer,
    bias: Buffer = None,
    *,
    out: Buffer,
    scales: Buffer = None,
) -> None:
    if not out.size:
        return
    rows, wide = out.reshape(-1, len(weight)), dtypes.accumulator(out.dtype)
    is_finished = bias is None and scales is None
    result = rows if is_finished or wide == out.dtype else backend.empty(rows.shape, wide)
    MATMUL.kernel(backend, x.reshape(len(rows), x.shape[-1]), weight.T, out=result)
    if scales is not None:
        result *= scales
    if bias is not None:
        result += bias.astype(wide, copy=False)
    if result is not rows:
        backend.copy(rows, result)


def _quantized_linear(
    backend: Backend,
    x: Buffer,
    values: Buffer,
    scales: Buffer,
    *bias: Buffer,
    out: Buffer,
    **_: bool,
) -> None:
    _linear(backend, x, values, *bias, out=out, scales=scales)


_FOR_BIAS = Rule(lambda g, **_: as_rows(g).sum(0))

LINEAR = native_first(
    Op(
        "linear",
        _linear,
        fills=True,
        primitive=Primitive.LINEAR,
        grad=(
            Rule(lambda g, b: g @ b if g.ndim <= 2 else linear(g, b.T), B),
            Rule(lambda g, a: as_rows(g).T @ as_rows(a), A),
            _FOR_BIAS,
        ),
    )
)
#: Its inputs are x, the values, their scales and any bias. See `quantize` for `activations`.
QUANTIZED_LINEAR = native_first(
    Op(
        "linear",
        _quantized_linear,
        fills=True,
        primitive=Primitive.QUANTIZED_LINEAR,
        grad=(
            Rule(lambda g, values, scales, **_: (g * scales) @ values, B, C),
            None,
            Rule(lambda g, x, values, **_: as_rows(g * (x @ values.T)).sum(0), A, B),
            _FOR_BIAS,
        ),
    )
)


@deferrable
def linear(
    input: ArrayLike, weight: ArrayLike | QuantizedWeight, bias: ArrayLike | None = None
) -> Array:
    """A fully connected layer: ``input @ weight.T + bias``, as one operation.

    Parameters
    ----------
    input
        Real floats, of shape (..., I). It may be a csr matrix.
    weight
        A matrix (O, I), or one from `quantize`. It may be narrower than `input`, as bfloat16 is
        beside float32. It is then widened as it is read, and no wide copy is kept.
    bias
        A vector (O,).

    Raises
    ------
    ValueError
        If the shapes do not fit.

    Notes
    -----
    With the ``jit`` extra, a narrow weight is widened in registers. NumPy widens it by blocks, or
    whole if it has at most 131,072 elements or no more than `input`. The result is that of the
    widened weight, up to the order of its sums.

    Examples
    --------
    >>> await aa.nn.linear([[1.0, 2.0]], [[1.0, 1.0], [0.0, 3.0]], [0.5, 0.0]).tolist()
    [[3.5, 6.0]]
    """
    if type(weight) is QuantizedWeight:
        quantized.require_valid("linear", weight)
        (x, *offsets), dtype = floats("linear", input, *present(bias))
        op, matrix, scales = QUANTIZED_LINEAR, weight.values, [weight.scales]
        parameters = {"activations": weight.activations}
    else:
        (x, matrix, *offsets), dtype = floats("linear", input, weight, *present(bias))
        op, scales, parameters = LINEAR, [], {}
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[1:]:
        raise ValueError(
            f"linear: input {x.shape} and weight {matrix.shape} must be (..., I) and (O, I)"
        )
    for offset in offsets:
        require_shape("linear", "bias", offset, matrix.shape[:1])
    if x._chunk.is_sparse or matrix._chunk.is_sparse:
        return sum(offsets, math.prod(scales, start=x @ matrix.T))
    shape = (*x.shape[:-1], matrix.shape[0])
    work = product_work(x, matrix, shape, dtype)
    return dispatch.call(op, (x, matrix, *scales, *offsets), shape, dtype, parameters, work=work)
