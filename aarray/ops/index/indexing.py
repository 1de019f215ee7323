"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import host, placement
from aarray.core.deferring import deferrable_with
from aarray.core.dtypes import BOOL, INT64
from aarray.core.handle import Handle, is_array, known_ndim, view_of
from aarray.ops.elementwise import copying
from aarray.ops.index import selection
from aarray.ops.index.index_kernels import axes_taken
from aarray.ops.index.selection import SCATTER, Selection

if TYPE_CHECKING:
    from aarray.array import Array

_ARRAYS = (Handle, np.ndarray)
_ALL = slice(None)


def _gives_new_array(x: Array, key: Any) -> bool:
    """Whether the key is sure to give no view: it holds arrays, or names one element."""
    entries = _entries(key)
    if all(isinstance(entry, int | np.integer) for entry in entries):
        return len(entries) == known_ndim(x)
    return any(isinstance(entry, (*_ARRAYS, list)) for entry in entries)


@deferrable_with(lambda given: _gives_new_array(given["x"], given["key"]))
def get_item(x: Array, key: Any) -> Array:
    picked = locate("indexing", x, key)
    if isinstance(picked, Selection):
        return picked.read()
    # As in NumPy, one element is a value, not a window: `a[0], a[1] = a[1], a[0]` must swap.
    is_element = not picked.shape and not any(entry is Ellipsis for entry in _entries(key))
    return copying.copy(picked) if is_element else picked


def set_item(x: Array, key: Any, value: Any) -> None:
    name = "item assignment"
    x._require_writable(name)
    target = locate(name, x, key)
    if is_array(value):
        (source,) = placement.together(name, (value,), x.device)
    else:
        source = host.on_cpu(name, value, x.dtype)
    if isinstance(target, Selection):
        target.write(SCATTER, source)
    else:
        copying.store(name, target, source)


def locate(name: str, x: Array, key: Any) -> Array | Selection:
    """What `key` names in `x`: a view, unless it holds arrays."""
    entries: list[Any] = []
    used, has_arrays, ellipsis = 0, False, None
    for entry in _entries(key):
        if entry is Ellipsis:
            if ellipsis is not None:
                raise IndexError("an index can have only one ellipsis")
            ellipsis = len(entries)
        elif type(entry) is int or type(entry) is slice:
            used += 1
        elif entry is not None:
            entry = _integer_or_array(name, entry)
            has_arrays = has_arrays or type(entry) is not int
            used += 1 if type(entry) is int else axes_taken(entry)
        entries.append(entry)
    if used > x.ndim:
        raise IndexError(f"too many indices for shape {x.shape}: got {used}")
    if ellipsis is None:
        ellipsis = len(entries)
        entries.append(Ellipsis)
    if has_arrays:
        return _selection(name, x, entries, x.ndim - used)
    entries[ellipsis : ellipsis + 1] = [_ALL] * (x.ndim - used)
    return view_of(x, x._geometry().indexed(entries))


def as_selection(name: str, part: Array | Selection) -> Selection:
    """What `locate` gave, in the form that a scatter takes."""
    if isinstance(part, Selection):
        return part
    return selection.select(name, get_item(part, None), [np.zeros((), INT64)], 0, (0,))


def _entries(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _integer_or_array(name: str, entry: Any) -> Any:
    if hasattr(entry, "__index__") and not isinstance(entry, (*_ARRAYS, bool, np.bool_)):
        try:
            return int(operator.index(entry))
        except TypeError:  # Other libraries' arrays have the method at any shape.
            pass
    return host.as_index(name, entry, "biu")


def _selection(name: str, x: Array, entries: list[Any], unnamed: int) -> Selection:
    """Apply all but the arrays as a view, in which the arrays' axes are neighbours."""
    basic: list[Any] = []
    indices: list[Any] = []
    indexed: list[int] = []  # The arrays' axes in the view,
    labels: list[int] = []  # and in `x`.
    advanced: list[int] = []  # Beside an array, NumPy counts an integer as one too.
    axis = view_axis = 0
    for position, entry in enumerate(entries):
        if entry is Ellipsis:
            stands_for: list[Any] = [_ALL] * unnamed
        elif not isinstance(entry, _ARRAYS):
            stands_for = [entry]
            if type(entry) is int:
                advanced.append(position)
        else:
            index: Any = entry
            stands_for = [_ALL] * axes_taken(index)
            if index.dtype == BOOL and not index.ndim:
                stands_for, index = [None], index.reshape(1)  # It masks a new axis.
            indices.append(index)
            advanced.append(position)
            indexed += range(view_axis, view_axis + len(stands_for))
            labels += range(axis, axis + len(stands_for))
        basic += stands_for
        axis += sum(each is not None for each in stands_for)
        view_axis += sum(type(each) is not int for each in stands_for)

    view, first = x._geometry().indexed(basic), indexed[0]
    if advanced[-1] - advanced[0] >= len(advanced):
        # Something stands between them, so their block goes first.
        others = [each for each in range(view_axis) if each not in indexed]
        view, first = view.transposed(indexed + others), 0
    return selection.select(name, view_of(x, view), indices, first, tuple(labels))
