"""Arrays of one value, or of ones among zeros."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.ops.elementwise import copying

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, Req, ShapeLike


@deferrable
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array that holds one value everywhere.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    fill_value : array_like
        A number, or an array that broadcasts to the result's shape.
    dtype : dtype, optional
        The result's dtype. By default, the one that `asarray` gives `fill_value`.
    {device}
    {order}

    Examples
    --------
    >>> await aa.full((2, 2), 7).tolist()
    [[7, 7], [7, 7]]
    """
    geometry.require_row_major("full", order)
    return _full("full", shape, fill_value, dtype, device)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array of zeros.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}

    Examples
    --------
    >>> await aa.zeros((1, 2), aa.int32).tolist()
    [[0, 0]]
    """
    geometry.require_row_major("zeros", order)
    return _full("zeros", shape, 0.0, dtype, device)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array of ones.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("ones", order)
    return _full("ones", shape, 1.0, dtype, device)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array that is meant to be overwritten.

    Unlike NumPy's, it is zeroed, so that reused memory never shows old data.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("empty", order)
    return _full("empty", shape, 0.0, dtype, device)


@deferrable
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of one value, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    fill_value : array_like
        A number, or an array that broadcasts to the result's shape.
    {like}
    """
    geometry.require_row_major("full_like", order)
    return _full_like("full_like", x, fill_value, dtype, device, shape)


@deferrable
def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of zeros, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}

    Examples
    --------
    >>> await aa.zeros_like([4, 5]).tolist()
    [0, 0]
    """
    geometry.require_row_major("zeros_like", order)
    return _full_like("zeros_like", x, 0, dtype, device, shape)


@deferrable
def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of ones, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}
    """
    geometry.require_row_major("ones_like", order)
    return _full_like("ones_like", x, 1, dtype, device, shape)


@deferrable
def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array to be overwritten, with the shape, dtype and device of another.

    Unlike NumPy's, it is zeroed, so that reused memory never shows old data.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}
    """
    geometry.require_row_major("empty_like", order)
    return _full_like("empty_like", x, 0, dtype, device, shape)


def _full_like(name: str, x: Any, value: Any, dtype: Any, device: str | None, shape: Any) -> Array:
    if is_array(x):
        own, device = x.dtype, device or x.device
    else:
        x, own = host.to_numpy(name, x)
    shape = x.shape if shape is None else shape
    return _full(name, shape, value, own if dtype is None else dtype, device)


def _full(name: str, shape: Any, value: Any, dtype: Any, device: str | None) -> Array:
    shape, place = geometry.as_shape(name, shape), as_device(device, name)
    wanted = None if dtype is None else dtypes.as_dtype(dtype, name)
    source = value if is_array(value) else host.on_cpu(name, value, wanted)
    wanted = source.dtype if wanted is None else wanted
    dtypes.require_cast(name, source.dtype, wanted)
    return copying.filled(shape, wanted, place, copying.fitted(name, source, shape))


def _eye(backend: Backend, *, out: Buffer, k: int) -> None:
    out[...] = 0
    backend.xp.fill_diagonal(out[:, k:] if k >= 0 else out[-k:], 1)


EYE = Op("eye", _eye, fills=True, grad="it takes no floating array")


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make a matrix with ones on one diagonal, and zeros elsewhere.

    Parameters
    ----------
    n_rows, n_cols : int
        The shape. Without `n_cols`, the matrix is square.
    k : int
        How far the diagonal is above the main one. It is below if `k` is negative.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("eye", order)
    shape = geometry.as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    wanted = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype, "eye")
    k = geometry.as_integer("eye", "k", k)
    return dispatch.call(EYE, (), shape, wanted, {"k": k}, device=as_device(device, "eye"))


def identity(n: int, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Make an identity matrix.

    Parameters
    ----------
    n : int
        The number of rows, and of columns.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    """
    return eye(n, dtype=dtype, device=device)


def _one_hot(backend: Backend, indices: Buffer, *, out: Buffer) -> None:
    xp, depth = backend.xp, out.shape[-1]
    flat = indices.reshape(-1)
    outside = (flat < 0) | (flat >= depth)
    if outside.any():
        raise IndexError(f"one_hot: index {flat[outside][0]} is out of range for depth {depth}")
    out[...] = 0
    out.reshape(flat.size, depth)[xp.arange(flat.size), flat] = 1


ONE_HOT = Op("one_hot", _one_hot, fills=True, grad="it takes no floating array")


@deferrable
def one_hot(
    indices: ArrayLike,
    depth: int,
    /,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    req: Req = "write",
) -> Array:
    """Turn each index into a vector that is 1 at that index and 0 elsewhere.

    Parameters
    ----------
    indices : array_like of int
        The positions, from 0 to ``depth - 1``.
    depth : int
        The length of the vectors, which lie along a new last axis.
    dtype : dtype, optional
        The result's dtype. By default, that of `out`, or else the default float.
    {out}

    Raises
    ------
    IndexError
        At the wait, if an index is negative or not less than `depth`.

    Examples
    --------
    >>> await aa.one_hot([2, 0], 3, dtype=aa.int32).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    indices = host.as_array("one_hot", indices)
    if indices.size:
        dtypes.require_kind("one_hot", indices.dtype, "iu")
    else:
        indices = copying.astype(indices, dtypes.INT64)  # An empty list has a float dtype.
    depth = geometry.as_integer("one_hot", "depth", depth)
    shape = geometry.as_shape("one_hot", (*indices.shape, depth))
    if dtype is None:
        dtype = out.dtype if is_array(out) else dtypes.default_float()
    wanted = dtypes.as_dtype(dtype, "one_hot")
    return dispatch.call(ONE_HOT, (indices,), shape, wanted, out=out, req=req)
