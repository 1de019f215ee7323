"""New arrays that hold another's elements repeated, shifted, padded or in part."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, B, Rule
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.ops import composing
from aarray.ops.elementwise import copying
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, ShapeLike

__all__ = [
    "delete",
    "diag",
    "fill_diagonal",
    "fliplr",
    "flipud",
    "pad",
    "repeat",
    "roll",
    "tile",
    "tril",
    "triu",
]

_SLOW_SETUP = 32_768  # For NumPy functions that spend tens of microseconds in Python.
_REPEAT_BLOCK = 1 << 16
_NUMPYS_PAD_MODES = ("empty", "linear_ramp", "maximum", "mean", "median", "minimum")
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


@deferrable
def tile(x: ArrayLike, /, reps: ShapeLike) -> Array:
    """Repeat a whole array along each axis.

    Parameters
    ----------
    x : array_like
        The array.
    reps : int or tuple of int
        How many copies to make along each axis. The counts and the axes pair up from the last, and
        whichever are fewer are filled with ones in front.

    Examples
    --------
    >>> await aa.tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    array, counts = host.as_array("tile", x), geometry.as_shape("tile", reps)
    lengths = (1,) * (len(counts) - array.ndim) + array.shape
    pairs = list(zip((1,) * (array.ndim - len(counts)) + counts, lengths, strict=True))
    spaced = views.reshape(array, [*chain.from_iterable((1, length) for length in lengths)])
    repeated = views.broadcast_to(spaced, [*chain.from_iterable(pairs)])
    return views.reshape(repeated, [count * length for count, length in pairs], copy=True)


def _repeat(backend: Backend, x: Buffer, counts: Buffer, *, axis: int) -> Buffer:
    counts = counts.astype(dtypes.INT64)
    if (counts < 0).any():
        raise ValueError(f"repeat: cannot repeat an element {counts.min()} times")
    xp, before = backend.xp, (slice(None),) * axis
    counts = xp.broadcast_to(counts, x.shape[axis])
    if (total := counts.sum(dtype=np.float64)) >= 2**53:
        raise ValueError(f"repeat: a length of {total:.0f} is too large for any array")
    if xp is not np and total:
        return xp.repeat(x, counts, axis)
    out = backend.empty((*x.shape[:axis], int(total), *x.shape[axis + 1 :]), x.dtype)
    if not out.size:
        return out
    ends, length = xp.cumsum(counts), out.shape[axis]
    rows = max(_REPEAT_BLOCK * length // out.size, 1)

    def fill(blocks: slice) -> None:
        """By blocks, because NumPy's `repeat` keeps the GIL."""
        for start in range(blocks.start * rows, blocks.stop * rows, rows):
            stop = min(start + rows, length)
            first, last = ends.searchsorted(xp.asarray([start, stop - 1]), "right")
            times = xp.diff(xp.minimum(ends[first : last + 1], stop), prepend=start)
            used = xp.flatnonzero(times)
            out[(*before, slice(start, stop))] = x[(*before, (used + first).repeat(times[used]))]

    backend.spread(fill, -(-length // rows), 16 * out.size)
    return out


def _repeat_grad(g: Array, b: Array, shapes: list[Shape], axis: int) -> Array:
    length = shapes[0][axis]
    sources = repeat(aa.arange(length, device=g.device), b)
    return composing.added_along(g, sources, axis, length)


REPEAT = Op("repeat", _repeat, grad=Rule(_repeat_grad, B, SHAPES))


@deferrable
def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Repeat each element, or each slice along an axis.

    Parameters
    ----------
    x : array_like
        The array.
    repeats : int or array_like of int
        One count for all, or one for each position along `axis`. With an `Array` of counts, the
        result's shape is known once it is awaited.
    axis : int, optional
        The axis to repeat along. By default, `x` is flattened first.

    Raises
    ------
    ValueError
        At the call, if the counts do not fit the axis or one is negative. A negative count in an
        `Array` is raised at the wait.

    Examples
    --------
    >>> await aa.repeat([7, 8], [1, 3]).tolist()
    [7, 8, 8, 8]
    """
    array = host.as_array("repeat", x)
    if axis is None:
        array, axis = views.ravel(array), 0
    axis = geometry.as_axis("repeat", axis, array.ndim)
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    shape, work = None, math.inf
    if is_array(repeats):
        counts = repeats
    else:
        known = _known_counts(repeats)
        if known.size and known.min() < 0:
            raise ValueError(f"repeat: cannot repeat an element {known.min()} times")
        # Floats cannot overflow, and are exact for any length that fits in memory.
        total = int(known[0]) * length if len(known) == 1 else int(known.sum(dtype=np.float64))
        shape = geometry.as_shape("repeat", (*before, total, *after))
        if len(known) == 1:
            spaced = views.expand_dims(array, axis + 1)
            repeated = views.broadcast_to(spaced, (*before, length, int(known[0]), *after))
            return views.reshape(repeated, shape, copy=True)
        counts = host.copied("repeat", known, dtypes.INT64)
        work = 16 * (math.prod(shape) + length) + _SLOW_SETUP
    dtypes.require_kind("repeat", counts.dtype, "iu")
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(f"repeat: counts of shape {counts.shape} do not fit a length of {length}")
    return dispatch.call(REPEAT, (array, counts), shape, array.dtype, {"axis": axis}, work=work)


def _known_counts(repeats: Any) -> np.ndarray[Any, Any]:
    counts = np.atleast_1d(host.to_numpy("repeat", repeats)[0])
    if counts.ndim > 1 or (counts.size and counts.dtype.kind not in "biu"):
        raise TypeError(f"repeat: repeats must be one or more integers, not {repeats!r}")
    return counts


@deferrable
def delete(x: ArrayLike, /, obj: ArrayLike | slice, axis: int | None = None) -> Array:
    """A new array without some of the slices along an axis.

    Parameters
    ----------
    x : array_like
        The array.
    obj : int or slice or array_like
        The positions to leave out, or a mask that is true at them. If it is an `Array`, the
        result's shape is known once it is awaited.
    axis : int, optional
        The axis to delete from. By default, `x` is flattened first.

    Raises
    ------
    IndexError
        If a position is out of range: at the wait if it is in an `Array`, and otherwise at the
        call.
    """
    if isinstance(obj, NoneType | EllipsisType):
        raise TypeError(f"delete: obj must be an index, a slice or a mask, not {obj}")
    array, axis = views.with_axis("delete", x, axis)
    length = array.shape[axis]
    kept: Any
    if is_array(obj):
        kept = aa.ones(length, dtypes.BOOL, device=array.device.results)
    else:
        kept = np.ones(length, bool)
    if isinstance(obj, list | tuple | range):
        obj = host.as_index("delete", obj, "biu")
    try:
        kept[obj] = False
    except IndexError as error:
        raise IndexError(f"delete: along axis {axis} of shape {array.shape}: {error}") from None
    return array[(*[slice(None)] * axis, kept)]


def flipud(x: ArrayLike, /) -> Array:
    """A view that runs backwards along the first axis, so that an image is upside down.

    Parameters
    ----------
    x : array_like
        An array with one axis or more.
    """
    return _flipped("flipud", x, 0)


def fliplr(x: ArrayLike, /) -> Array:
    """A view that runs backwards along the second axis, so that an image is mirrored.

    Parameters
    ----------
    x : array_like
        An array with two axes or more.
    """
    return _flipped("fliplr", x, 1)


def _flipped(name: str, x: Any, axis: int) -> Array:
    array = host.as_array(name, x)
    return views.flip(array, geometry.as_axis(name, axis, array.ndim))


def _roll(backend: Backend, x: Buffer, *, shifts: Shape) -> Buffer:
    return backend.xp.roll(x, shifts, tuple(range(x.ndim)))


def _roll_grad(g: Array, shifts: Shape) -> Array:
    return roll(g, [-shift for shift in shifts], tuple(range(g.ndim)))


ROLL = Op("roll", _roll, cost=2, grad=Rule(_roll_grad))


@deferrable
def roll(x: ArrayLike, /, shift: ShapeLike, axis: Axis = None) -> Array:
    """Shift the elements along an axis. Those that pass its end come back at its start.

    Parameters
    ----------
    x : array_like
        The array.
    shift : int or tuple of int
        How far to move them along each of `axis`. A negative shift moves them towards the start.
    axis : int or tuple of int, optional
        The axes to shift along. By default the elements move in row-major order, and the shape
        stays.

    Examples
    --------
    >>> await aa.roll([1, 2, 3], 1).tolist()
    [3, 1, 2]
    """
    array = host.as_array("roll", x)
    if axis is None:
        return views.reshape(roll(views.ravel(array), shift, 0), array.shape)
    steps = geometry.as_integers("roll", "shift", shift)
    axes = geometry.as_integers("roll", "axis", axis)
    steps = steps * len(axes) if len(steps) == 1 else steps
    axes = axes * len(steps) if len(axes) == 1 else axes
    if len(steps) != len(axes):
        raise ValueError(f"roll: cannot pair shifts {shift} with axes {axis}")
    shifts = [0] * array.ndim
    for step, each in zip(steps, axes, strict=True):
        shifts[geometry.as_axis("roll", each, array.ndim)] += step
    shifts = [step % max(length, 1) for step, length in zip(shifts, array.shape, strict=True)]
    if not any(shifts):
        return copying.copy(array)
    return dispatch.call(ROLL, (array,), array.shape, array.dtype, {"shifts": tuple(shifts)})


def _pad(backend: Backend, x: Buffer, *, widths: Any, mode: str, **options: Any) -> Buffer:
    return backend.xp.pad(x, widths, mode, **options)


def _pad_grad(g: Array, shapes: list[Shape], widths: list[list[int]], mode: str, **_: Any) -> Array:
    for axis, (length, pair) in enumerate(zip(shapes[0], widths, strict=True)):
        if mode == "constant":
            g = views.along(g, axis, slice(pair[0], pair[0] + length))
        elif any(pair):
            sources = pad(aa.arange(length, device=g.device), pair, mode)
            g = composing.added_along(g, sources, axis, length)
    return g


PAD = Op("pad", _pad, grad=Rule(_pad_grad, SHAPES))


@deferrable
def pad(
    x: ArrayLike,
    /,
    pad_width: ArrayLike | dict[int, Any],
    mode: str | Callable[..., object] = "constant",
    *,
    constant_values: ArrayLike | None = None,
    **options: Any,
) -> Array:
    """Add elements before and after an array, along each axis.

    Parameters
    ----------
    x : array_like
        The array.
    pad_width : int or sequence or dict
        How many to add: one number for all, one pair ``(before, after)``, a pair for each axis, or
        a dict from some axes to their numbers or pairs.
    mode : str or callable
        "constant" adds `constant_values`, and "edge" repeats the outermost element. "reflect"
        mirrors the array about that element, and "symmetric" does so and repeats it. "wrap" goes on
        from the other end. NumPy's other modes, and a function, queue NumPy's own ``pad``, which
        has no gradient.
    constant_values : scalar or sequence, optional
        What "constant" adds: one number, one pair, or a pair for each axis. By default, zero.
    **options
        NumPy's options, such as ``reflect_type``. With any of them, NumPy's own is queued.

    Raises
    ------
    ValueError
        At the call, if a width is negative, or a mode that copies elements must extend an empty
        axis.
    NotImplementedError
        At the call, if the mode is unknown.

    Examples
    --------
    >>> await aa.pad([1, 2, 3], (2, 0), "reflect").tolist()
    [3, 2, 1, 2, 3]
    """
    if isinstance(mode, str) and mode not in (modes := (*_PAD_MODES, *_NUMPYS_PAD_MODES)):
        raise NotImplementedError(f"pad: mode must be one of {modes}, not {mode!r}")
    if mode not in _PAD_MODES or options:
        options["constant_values"] = constant_values
        return composing.by_numpy("pad", x, pad_width, mode, **options)[0]
    array = host.as_array("pad", x)
    if isinstance(pad_width, dict):
        by_axis = {geometry.as_axis("pad", axis, array.ndim): w for axis, w in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = _pairs("pad_width", pad_width, array.ndim, None)
    if widths.size and (widths.dtype.kind not in "iu" or widths.min() < 0):
        raise ValueError(f"pad: pad_width must be whole numbers from 0 up, not {pad_width!r}")
    parameters = {"widths": widths.tolist(), "mode": mode}
    lengths = [n + sum(pair) for n, pair in zip(array.shape, widths.tolist(), strict=True)]
    shape = geometry.as_shape("pad", lengths)
    if mode == "constant":
        fill = 0 if constant_values is None else constant_values
        parameters["constant_values"] = _pairs("constant_values", fill, array.ndim, array.dtype)
    elif constant_values is not None:
        raise ValueError(f"pad: mode {mode!r} takes no constant_values")
    elif any(new and not old for new, old in zip(shape, array.shape, strict=True)):
        raise ValueError(f"pad: mode {mode!r} cannot extend an empty axis of shape {array.shape}")
    if shape == array.shape:
        return copying.copy(array)
    work = 2 * math.prod(shape) + _SLOW_SETUP
    return dispatch.call(PAD, (array,), shape, array.dtype, parameters, work=work)


def _pairs(what: str, given: Any, ndim: int, dtype: Any) -> np.ndarray[Any, Any]:
    values, dtype = host.to_numpy("pad", given, dtype)
    try:
        return np.broadcast_to(values, (ndim, 2)).astype(dtype)
    except ValueError:
        raise ValueError(f"pad: {what} {given!r} gives no pair for each of {ndim} axes") from None


TRIL = Op(
    "tril", lambda backend, x, k: backend.xp.tril(x, k), cost=8, grad=Rule(lambda g, k: tril(g, k))
)
TRIU = Op(
    "triu", lambda backend, x, k: backend.xp.triu(x, k), cost=8, grad=Rule(lambda g, k: triu(g, k))
)


@deferrable
def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """The lower triangle of each matrix: a copy with zeros above a diagonal.

    Parameters
    ----------
    x : array_like
        Matrices, in the last two axes. A vector stands for every row of a square matrix.
    k : int
        How far the diagonal is above the main one. It is below if `k` is negative.

    Examples
    --------
    >>> await aa.tril([[1, 2], [3, 4]]).tolist()
    [[1, 0], [3, 4]]
    """
    return _triangle(TRIL, x, k)


@deferrable
def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """The upper triangle of each matrix: a copy with zeros below a diagonal.

    Parameters
    ----------
    x : array_like
        Matrices, in the last two axes. A vector stands for every row of a square matrix.
    k : int
        How far the diagonal is above the main one. It is below if `k` is negative.
    """
    return _triangle(TRIU, x, k)


def _triangle(op: Op, x: Any, k: Any) -> Array:
    array = host.as_array(op.name, x)
    if array.ndim == 1:
        array = views.broadcast_to(array, array.shape * 2)
    if not array.ndim:
        raise ValueError(f"{op.name}: needs a matrix, not shape ()")
    k = min(max(geometry.as_integer(op.name, "k", k), -array.shape[-2]), array.shape[-1])
    return dispatch.call(op, (array,), array.shape, array.dtype, {"k": k})


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """Make a diagonal matrix from a vector, or view the diagonal of a matrix.

    Parameters
    ----------
    x : array_like
        A vector or a matrix.
    k : int
        How far the diagonal is above the main one. It is below if `k` is negative.

    Returns
    -------
    Array
        For a vector, a new square matrix. For a matrix, a read-only view.
    """
    array, k = host.as_array("diag", x), geometry.as_integer("diag", "k", k)
    if array.ndim == 2:
        return views.diagonal(array, k)
    if array.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, not shape {array.shape}")
    result = aa.zeros((array.size + abs(k),) * 2, array.dtype, device=array.device.results)
    copying.store("diag", views.diagonal_view("diag", result, k, (0, 1), False), array)
    return result


def fill_diagonal(x: Array, /, val: ArrayLike, *, wrap: bool = False) -> Array:
    """Write along the main diagonal of an array, in place.

    Parameters
    ----------
    x : Array
        A matrix, or an array with more axes that all have one length.
    val : array_like
        The values, which are repeated or cut to the diagonal's length.
    wrap : bool
        Whether, in a tall matrix, the diagonal starts again after it has passed the last column.

    Returns
    -------
    Array
        `x`, so that the write can be awaited. NumPy returns None.
    """
    name = "fill_diagonal"
    copying.require_target(name, x)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"{name}: needs a matrix, or axes of one length, not shape {x.shape}")
    if wrap or x.ndim > 2:
        return composing.by_numpy(name, x, val, wrap=wrap)[0]
    diagonal = views.diagonal_view(name, x, 0, (0, 1), False)
    values = views.ravel(val if is_array(val) else host.copied(name, val, x.dtype))
    if values.size > 1:
        values = tile(values, -(-diagonal.size // values.size))[: diagonal.size]
    copying.store(name, diagonal, values)
    return x
