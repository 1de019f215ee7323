"""Convolution of pictures."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, dtypes, geometry
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, A, B, Rule
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.nn import sliding, unfolding
from aarray.nn.kernels import floats, present, require_shape
from aarray.nn.sliding import Slides

if TYPE_CHECKING:
    from aarray.array import Array


def _rule(position: int, transpose: Callable[[], Op], g_first: bool = True) -> Rule:
    """One operand's gradient is another of the three operators, of `g` and the other operand."""

    def grad(g: Array, other: Array, shapes: list[Shape], window: Slides, groups: int) -> Array:
        op, inputs = transpose(), [g, other] if g_first else [other, g]
        dtype = dtypes.promote(op.name, (g.dtype, other.dtype))
        return _launch(op, inputs, shapes[position], dtype, window, groups)

    return Rule(grad, A if position else B, SHAPES)


CONV2D: Op = Op(
    "conv2d",
    unfolding.convolve,
    fills=True,
    primitive=Primitive.CONVOLUTION,
    grad=(
        _rule(0, lambda: INPUT_GRADIENT),
        _rule(1, lambda: WEIGHT_GRADIENT),
        Rule(lambda g, **_: g.sum((0, 2, 3))),
    ),
)
INPUT_GRADIENT: Op = Op(
    "conv2d's input gradient",
    unfolding.input_gradient,
    fills=True,
    grad=(_rule(0, lambda: CONV2D), _rule(1, lambda: WEIGHT_GRADIENT, g_first=False)),
)
WEIGHT_GRADIENT: Op = Op(
    "conv2d's weight gradient",
    unfolding.weight_gradient,
    fills=True,
    grad=(_rule(0, lambda: CONV2D, g_first=False), _rule(1, lambda: INPUT_GRADIENT, g_first=False)),
)


def _launch(
    op: Op, inputs: list[Array], shape: Shape, dtype: DType, window: Slides, groups: int
) -> Array:
    """Submit any of the three operators."""
    down, across = window
    sizes = math.prod(shape), inputs[0].size, inputs[1].size
    # Each operand has two of the three lengths of a matrix product, so this bounds its terms.
    terms = math.sqrt(math.prod(sizes) * down.size * across.size)
    work = (terms + sum(sizes)) * relative_cost(dtype) + 4096 * (down.size + across.size)
    return dispatch.call(op, inputs, shape, dtype, {"window": window, "groups": groups}, work=work)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """Correlate `input` (N, C, H, W) with `weight` (O, C / groups, height, width).

    `padding` may also be "valid" or "same".
    """
    (x, filters, *offsets), dtype = floats("conv2d", input, weight, *present(bias))
    sliding.require_pictures("conv2d", x)
    if x.ndim == 3:
        return conv2d(x[None], filters, bias, stride, padding, dilation, groups)[0]
    if filters.ndim != 4 or not filters.size:
        raise ValueError(f"conv2d: weight must have four axes, none empty, not {filters.shape}")
    groups = geometry.as_integer("conv2d", "groups", groups)
    count, channels = filters.shape[:2]
    if groups < 1 or count % groups or channels * groups != x.shape[1]:
        raise ValueError(
            f"conv2d: input {x.shape} and weight {filters.shape} do not fit groups={groups}. "
            "They must be (N, C, H, W) and (O, C / groups, height, width), with groups dividing O."
        )
    for offset in offsets:
        require_shape("conv2d", "bias", offset, (count,))
    if isinstance(padding, str | None):
        if padding not in ("valid", "same"):
            raise ValueError(f"conv2d: padding must be 'valid', 'same' or sizes, not {padding!r}")
        if padding == "same" and sliding.pair("conv2d", "stride", stride, 1) != (1, 1):
            raise ValueError(f"conv2d: padding='same' needs a stride of 1, not {stride}")
        padding = None if padding == "same" else 0
    window = sliding.window_over("conv2d", x, filters.shape[2:], stride, padding, dilation)
    shape = (x.shape[0], count, window[0].count, window[1].count)
    return _launch(CONV2D, [x, filters, *offsets], shape, dtype, window, groups)
