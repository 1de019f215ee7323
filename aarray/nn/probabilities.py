"""Softmax and its logarithm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import Rule, Y
from aarray.core.operators import Op
from aarray.nn.kernels import in_tiles, native_first, widely
from aarray.ops import composing

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike


def _lanes(x: Buffer, axis: int) -> Buffer:
    """`x` with one axis before `axis`."""
    return x.reshape(math.prod(x.shape[:axis]), *(x.shape[axis:] or (1,)))


@widely
def _softmax(backend: Backend, x: Buffer, *, out: Buffer, axis: int, masked: bool = False) -> None:
    """If `masked`, a lane of nothing but -inf gives zeros."""
    xp, x, out = backend.xp, _lanes(x, axis), _lanes(out, axis)

    def tile(rows: slice) -> None:
        peak = x[rows].max(axis=1, keepdims=True)
        if masked:
            peak[peak == -math.inf] = 0
        odds = xp.subtract(x[rows], peak, out=out[rows])
        xp.exp(odds, out=odds)
        odds /= xp.maximum(backend.fold("add", odds, (1,), x.dtype), 1)  # The peak alone gives 1.

    in_tiles(backend, tile, x, SOFTMAX.cost)


@widely
def _log_softmax(backend: Backend, x: Buffer, *, out: Buffer, axis: int) -> None:
    xp, x, out = backend.xp, _lanes(x, axis), _lanes(out, axis)

    def tile(rows: slice) -> None:
        shifted = xp.subtract(x[rows], x[rows].max(axis=1, keepdims=True), out=out[rows])
        shifted -= xp.log(backend.fold("add", xp.exp(shifted), (1,), x.dtype))

    in_tiles(backend, tile, x, LOG_SOFTMAX.cost)


def _total(x: Array, axis: int) -> Array:
    return aa.sum(x, axis, keepdims=True) if x.ndim else x


def softmax_grad(g: Array, y: Array, axis: int, masked: bool = False) -> Array:
    return y * (g - _total(composing.widened(g) * y, axis))


def _log_softmax_grad(g: Array, y: Array, axis: int) -> Array:
    return g - aa.exp(composing.widened(y)) * _total(composing.widened(g), axis)


SOFTMAX = native_first(Op("softmax", _softmax, cost=16, fills=True, grad=Rule(softmax_grad, Y)))
LOG_SOFTMAX = native_first(
    Op("log_softmax", _log_softmax, cost=16, fills=True, grad=Rule(_log_softmax_grad, Y))
)


def _along(op: Op, input: Any, dim: int, dtype: Any) -> Array:
    x = host.as_array(op.name, input)
    wanted = x.dtype if dtype is None else dtypes.as_dtype(dtype, op.name)
    dtypes.require_kind(op.name, wanted, "f")
    dtypes.require_cast(op.name, x.dtype, wanted)
    axis = geometry.as_axis(op.name, geometry.as_integer(op.name, "dim", dim), max(x.ndim, 1))
    return dispatch.call(op, (composing.cast(x, wanted),), x.shape, wanted, {"axis": axis})


@deferrable
def softmax(input: ArrayLike, dim: int, *, dtype: DTypeLike | None = None) -> Array:
    """Turn scores into probabilities: ``exp(input)``, scaled to add up to 1 along `dim`.

    Parameters
    ----------
    input
        Scores, as real floats.
    dim
        The axis along which the probabilities add up to 1. Unlike in PyTorch, it is required.
    dtype
        A floating dtype that `input` is cast to first, and that the result has.

    Raises
    ------
    ValueError
        If `input` has no axis `dim`.

    Examples
    --------
    >>> await aa.nn.softmax([[3.0, 3.0], [0.0, -np.inf]], dim=1).tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    return _along(SOFTMAX, input, dim, dtype)


@deferrable
def log_softmax(input: ArrayLike, dim: int, *, dtype: DTypeLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that rounds to 0.

    Parameters
    ----------
    input
        Scores, as real floats.
    dim
        The axis along which the probabilities add up to 1. Unlike in PyTorch, it is required.
    dtype
        A floating dtype that `input` is cast to first, and that the result has.

    Raises
    ------
    ValueError
        If `input` has no axis `dim`.
    """
    return _along(LOG_SOFTMAX, input, dim, dtype)
