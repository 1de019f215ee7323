"""Grids of coordinates, and NumPy's notation that builds arrays from slices."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from aarray.core import deferring, dtypes, geometry, host, placement
from aarray.core.handle import is_array
from aarray.ops import creation
from aarray.ops.elementwise import copying
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike

__all__ = ["c_", "indices", "ix_", "mgrid", "ogrid", "r_"]


def indices(
    dimensions: ShapeLike,
    dtype: DTypeLike = int,
    sparse: bool = False,
    *,
    device: str | None = None,
) -> Array | tuple[Array, ...]:
    """Make the indices of a grid's elements: ``indices(shape)[k]`` holds those on axis ``k``.

    Parameters
    ----------
    dimensions : tuple of int
        The grid's shape.
    dtype : dtype
        The result's dtype.
    sparse : bool
        Whether to give a tuple instead, with an array for each axis. They broadcast to the grid.
    {device}

    Raises
    ------
    ValueError
        If a length is negative.

    Notes
    -----
    ``aa.mgrid[0:3, 0:1:5j]`` makes such a grid from slices, and ``aa.ogrid`` a sparse one. A slice
    stands for an `arange`, or with an imaginary step for a `linspace` of that many points.
    """
    shape = geometry.as_shape("indices", dimensions)
    if not shape and not sparse:
        return creation.zeros(0, dtype, device=device)
    return _grid([creation.arange(n, dtype=dtype, device=device) for n in shape], sparse)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Make the index that picks every combination: ``x[ix_(rows, columns)]`` is a submatrix.

    Parameters
    ----------
    *args : array_like
        For each axis, a vector of positions or a mask. The size of a mask's result depends on its
        values, so one that is an `Array` blocks until it has been computed.

    Raises
    ------
    ValueError
        If one is not a vector.

    Examples
    --------
    >>> await aa.arange(9).reshape(3, 3)[aa.ix_([0, 2], [0, 2])].tolist()
    [[0, 2], [6, 8]]
    """
    vectors = []
    for given in args:
        index = host.as_index("ix_", given, "biu", TypeError)
        if index.ndim != 1:
            raise ValueError(f"ix_: each index must have one axis, not shape {index.shape}")
        vectors.append(index.nonzero()[0] if index.dtype == dtypes.BOOL else index)
    return tuple(creation.meshgrid(*vectors, indexing="ij", sparse=True, copy=False))


def _grid(vectors: list[Array], sparse: bool) -> Array | tuple[Array, ...]:
    grids = creation.meshgrid(*vectors, indexing="ij", sparse=sparse, copy=False)
    return tuple(grids) if sparse else joining.stack(grids)


def _counted(name: str, entry: object) -> Array:
    """The values that a slice stands for. An imaginary step is a count, and includes the stop."""
    if not isinstance(entry, slice) or entry.stop is None:
        raise TypeError(f"{name}: expected a slice with a stop, such as 0:5, not {entry!r}")
    start = 0 if entry.start is None else entry.start
    step = 1 if entry.step is None else entry.step
    if isinstance(number := host.as_number(name, step), complex):
        return creation.linspace(start, entry.stop, int(abs(number)))
    return creation.arange(start, entry.stop, step)


class _Grid:
    """`mgrid[0:3, 0:1:5j]` stacks a grid's coordinates, and `ogrid` gives a tuple that broadcasts.

    A slice is an `arange`, or with an imaginary step a `linspace` of that many points.
    """

    def __init__(self, name: str, sparse: bool) -> None:
        self._name, self._sparse = name, sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if not isinstance(key, tuple):
            return _counted(self._name, key)
        vectors, dtype = host.as_arrays(self._name, [_counted(self._name, each) for each in key])
        return _grid([copying.astype(x, dtype, copy=False) for x in vectors], self._sparse)


class _Joiner:
    """`r_[a, 0, 1:4]` joins arrays, numbers and slices along the first axis, and `c_` as columns.

    A first entry such as "0,2,0" gives the axis, the least number of axes, and the position that an
    item's own axes take among those.
    """

    def __init__(self, name: str, *options: int) -> None:
        self._name, self._options = name, options

    def __getitem__(self, key: Any) -> Array:
        entries = key if isinstance(key, tuple) else (key,)
        ends = [(x.start, x.stop, x.step) for x in entries if isinstance(x, slice)]
        if any(is_array(end) for each in ends for end in each):  # Their values are read now.
            return self._joined(key)
        return deferring.call(self._joined, (key,), {}, name=self._name)

    def _joined(self, key: Any) -> Array:
        name, entries = self._name, list(key) if isinstance(key, tuple) else [key]
        is_directed = bool(entries) and isinstance(entries[0], str)
        axis, ndim, position = self._directed(entries.pop(0)) if is_directed else self._options
        values = [_counted(name, each) if isinstance(each, slice) else each for each in entries]
        operands, parts = host.as_operands(name, values), []
        dtype = dtypes.promote(name, (bool, *map(host.operand_type, operands)))
        for operand in operands:
            x = creation.asarray(operand, dtype, device=placement.home(values))
            added = max(ndim - x.ndim, 0)
            before = min(position if position >= 0 else max(position + added + 1, 0), added)
            parts.append(views.reshape(x, (1,) * before + x.shape + (1,) * (added - before)))
        return joining.concat(parts, axis=axis)

    def _directed(self, directive: str) -> tuple[int, ...]:
        with contextlib.suppress(ValueError):
            if len(given := [int(each) for each in directive.split(",")]) <= len(self._options):
                return *given, *self._options[len(given) :]
        raise ValueError(
            f"{self._name}: a string must hold up to three integers, as '0,2' does, and not "
            f"{directive!r}. There is no matrix class."
        )


mgrid = _Grid("mgrid", sparse=False)
ogrid = _Grid("ogrid", sparse=True)
r_ = _Joiner("r_", 0, 1, -1)
c_ = _Joiner("c_", -1, 2, 0)
