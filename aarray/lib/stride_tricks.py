"""Views whose elements overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray.core import geometry, host
from aarray.core.handle import view_of

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, ShapeLike

__all__ = ["sliding_window_view"]


def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, axis: Axis = None) -> Array:
    """A view of every window of an array, with the windows' own axes last.

    It is always read-only, and gradients pass through it.

    Parameters
    ----------
    x : array_like
        The array to look at. Later writes to it show in the view.
    window_shape : int or tuple of int
        The window's length along each of `axis`.
    axis : int or tuple of int, optional
        The axes to slide along, which may repeat. By default, all of them.

    Raises
    ------
    ValueError
        If a window is longer than its axis, or there is not one length for each axis.

    Examples
    --------
    >>> await aa.lib.stride_tricks.sliding_window_view([1, 2, 3, 4], 3).tolist()
    [[1, 2, 3], [2, 3, 4]]
    """
    name = "sliding_window_view"
    array = host.as_array(name, x)
    window = geometry.as_shape(name, window_shape)
    given = range(array.ndim) if axis is None else geometry.as_integers(name, "axis", axis)
    axes = [geometry.as_axis(name, each, array.ndim) for each in given]
    if len(window) != len(axes):
        raise ValueError(f"{name}: window_shape {window} needs one length for each of axes {axes}")
    view, shape = array._geometry(), list(array.shape)
    for each, length in zip(axes, window, strict=True):
        if length > shape[each]:
            raise ValueError(f"{name}: window_shape {window} does not fit in shape {array.shape}")
        shape[each] -= length - 1
    strides = (*view.strides, *(view.strides[each] for each in axes))
    return view_of(array, view.moved((*shape, *window), strides)._replace(readonly=True))
