"""Convolution of signals and pictures, and its transpose."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, dtypes, geometry
from aarray.core.deferring import deferrable
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, A, B, Rule
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.nn import sliding, unfolding
from aarray.nn.kernels import floats, native_first, present, require_shape
from aarray.nn.sliding import Slides
from aarray.ops import composing

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, ShapeLike


def _rule(position: int, transpose: Callable[[], Op], g_first: bool = True) -> Rule:
    """One operand's gradient is another of the three operators, of `g` and the other operand."""

    def grad(g: Array, other: Array, shapes: list[Shape], window: Slides, groups: int) -> Array:
        op, inputs = transpose(), [g, other] if g_first else [other, g]
        dtype = dtypes.promote(op.name, (g.dtype, other.dtype))
        return _launch(op, inputs, shapes[position], dtype, window, groups)

    return Rule(grad, A if position else B, SHAPES)


CONV2D: Op = native_first(
    Op(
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
)
INPUT_GRADIENT: Op = native_first(
    Op(
        "conv2d's input gradient",
        unfolding.input_gradient,
        fills=True,
        grad=(_rule(0, lambda: CONV2D), _rule(1, lambda: WEIGHT_GRADIENT, g_first=False)),
    )
)
WEIGHT_GRADIENT: Op = native_first(
    Op(
        "conv2d's weight gradient",
        unfolding.weight_gradient,
        fills=True,
        grad=(
            _rule(0, lambda: CONV2D, g_first=False),
            _rule(1, lambda: INPUT_GRADIENT, g_first=False),
        ),
    )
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


def _operands(
    name: str, axes: int, input: Any, weight: Any, bias: Any, groups: Any, transposed: bool
) -> tuple[list[Array], DType, int]:
    """A batch of pictures, filters of four axes and any bias; their dtype; and the groups."""
    (x, filters, *offsets), dtype = floats(name, input, weight, *present(bias))
    pictures = sliding.as_pictures(name, x, axes)
    if filters.ndim != axes + 2 or not filters.size:
        rank = "three" if axes == 1 else "four"
        raise ValueError(f"{name}: weight must have {rank} axes, none empty, not {filters.shape}")
    groups = geometry.as_integer(name, "groups", groups)
    whole, grouped = filters.shape[0], filters.shape[1] * groups
    channels, count = (whole, grouped) if transposed else (grouped, whole)
    if groups < 1 or whole % groups or channels != pictures.shape[-3]:
        first, second = "CO" if transposed else "OC"
        raise ValueError(
            f"{name}: input {x.shape} and weight {filters.shape} do not fit groups={groups}. "
            f"They must be (N, C, {sliding.AXES[axes]}) and ({first}, {second} / groups, ...), "
            f"with groups dividing {first}."
        )
    for offset in offsets:
        require_shape(name, "bias", offset, (count,))
    return [pictures, filters if axes == 2 else filters[:, :, None], *offsets], dtype, groups


def _convolve(
    name: str,
    axes: int,
    operands: tuple[Any, Any, Any],
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Array:
    (x, filters, *offsets), dtype, groups = _operands(name, axes, *operands, groups, False)
    if isinstance(padding, str | None):
        if padding not in ("valid", "same"):
            raise ValueError(f"{name}: padding must be 'valid', 'same' or sizes, not {padding!r}")
        if padding == "same" and max(sliding.per_axis(name, "stride", stride, 1, axes)) > 1:
            raise ValueError(f"{name}: padding='same' needs a stride of 1, not {stride}")
        padding = None if padding == "same" else 0
    window = sliding.window_over(name, x, filters.shape[-axes:], stride, padding, dilation)
    batch = x if x.ndim == 4 else x[None]
    shape = (len(batch), len(filters), window[0].count, window[1].count)
    y = _launch(CONV2D, [batch, filters, *offsets], shape, dtype, window, groups)
    return sliding.from_pictures(y if batch is x else y[0], axes)


def _convolve_transposed(
    name: str, axes: int, operands: tuple[Any, Any, Any], motion: tuple[Any, ...], groups: int
) -> Array:
    (x, filters, *offsets), dtype, groups = _operands(name, axes, *operands, groups, True)
    window = sliding.window_giving(name, x, filters.shape[-axes:], *motion)
    batch = x if x.ndim == 4 else x[None]
    shape = (len(batch), filters.shape[1] * groups, window[0].length, window[1].length)
    y = _launch(INPUT_GRADIENT, [batch, filters], shape, dtypes.accumulator(dtype), window, groups)
    for offset in offsets:
        y = y + offset[:, None, None]
    y = composing.cast(y, dtype)
    return sliding.from_pictures(y if batch is x else y[0], axes)


@deferrable
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """Correlate signals with filters.

    Parameters
    ----------
    input, weight, bias
        Signals (N, C, L) or (C, L), filters (O, C / groups, size), and offsets (O,).
    stride, dilation
        The distance between the filters' positions, and between their elements.
    padding
        The number of zeros at each end, or "valid" or "same".
    groups
        The number of sets of channels that are filtered apart.

    Raises
    ------
    ValueError
        If the shapes do not fit, or the filters are longer than the padded signals.
    """
    return _convolve("conv1d", 1, (input, weight, bias), stride, padding, dilation, groups)


@deferrable
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """Correlate pictures with filters, as a convolutional layer does.

    Parameters
    ----------
    input, weight, bias
        Pictures (N, C, H, W) or (C, H, W), filters (O, C / groups, height, width),
        and offsets (O,).
    stride, dilation
        The distance between the filters' positions, and between their elements. Each is one number,
        or one for the height and one for the width.
    padding
        The number of zeros on each side, likewise. "valid" means none, and "same" keeps the
        pictures' size, which needs a stride of 1.
    groups
        The number of sets of channels that are filtered apart.

    Returns
    -------
    Array
        Pictures with O channels. On oneDNN they may have a `Layout` of its choice.

    Raises
    ------
    ValueError
        If the shapes do not fit, or the filters are larger than the padded pictures.

    Notes
    -----
    On NumPy it unfolds its input and multiplies matrices, in blocks that need about 16 MiB of
    scratch memory whatever the batch or the size of the pictures.

    Examples
    --------
    >>> aa.nn.conv2d(aa.ones((8, 3, 32, 32)), aa.ones((16, 3, 3, 3)), stride=2, padding=1).shape
    (8, 16, 16, 16)
    """
    return _convolve("conv2d", 2, (input, weight, bias), stride, padding, dilation, groups)


@deferrable
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Array:
    """The transpose of `conv1d`: each element adds a scaled copy of the filters to the result.

    Parameters
    ----------
    input, weight, bias
        Signals (N, C, L) or (C, L), filters (C, O / groups, size), and offsets (O,).
    stride, dilation
        The distance between the copies, and between their elements.
    padding, output_padding
        How much to cut from both ends of the result, and then how much to put back at the far end.
    groups
        The number of sets of channels that are filtered apart.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `output_padding` is less than neither `stride` nor `dilation`.
    """
    motion = stride, padding, output_padding, dilation
    return _convolve_transposed("conv_transpose1d", 1, (input, weight, bias), motion, groups)


@deferrable
def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Array:
    """The transpose of `conv2d`: each element adds a scaled copy of the filters to the result.

    Parameters
    ----------
    input, weight, bias
        Pictures (N, C, H, W) or (C, H, W), filters (C, O / groups, height, width),
        and offsets (O,).
    stride, dilation
        The distance between the copies, and between their elements.
    padding, output_padding
        How much to cut from both ends of the result, and then how much to put back at the far end.
    groups
        The number of sets of channels that are filtered apart.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `output_padding` is less than neither `stride` nor `dilation`.
    """
    motion = stride, padding, output_padding, dilation
    return _convolve_transposed("conv_transpose2d", 2, (input, weight, bias), motion, groups)
