"""Finds the arrays in a foreign function's arguments and results."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aarray.plan.arguments import FrozenArrays

#: Not every mapping: reading one may be costly, as it is for an open file of arrays.
_CONTAINERS = tuple, list, dict, FrozenArrays
_MAX_DEPTH = 64


@dataclass(slots=True)
class Slot:
    """Stands among queued arguments for a value that exists only once the job has its turn."""

    position: int


def replaced(value: Any, kinds: tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` of each instance of `kinds` in its nested tuples, lists and dicts.

    A container with nothing to change is kept, not copied, since a function may fill it.
    """
    if isinstance(value, kinds):
        return change(value)
    if not issubclass(type(value), _CONTAINERS) or not value:
        return value
    return _within(value, kinds, change, {}, 0)


def _within(
    container: Any, kinds: tuple[type, ...], change: Callable[[Any], Any], done: Any, depth: int
) -> Any:
    items = [*container] if isinstance(container, (tuple, list)) else [*container.values()]
    # By type first, so that a long list of numbers is passed over quickly.
    if len(items) > 8 and not any(issubclass(k, (kinds, _CONTAINERS)) for k in {*map(type, items)}):
        return container
    done[id(container)], has_changed = container, False
    for position, item in enumerate(items):
        if id(item) in done:  # It is given twice, or contains itself.
            new = done[id(item)]
        elif isinstance(item, kinds):
            new = done[id(item)] = change(item)
        elif issubclass(type(item), _CONTAINERS) and depth < _MAX_DEPTH:
            new = done[id(item)] = _within(item, kinds, change, done, depth + 1)
        else:
            continue
        if new is not item:
            items[position], has_changed = new, True
    return _rebuilt(container, items) if has_changed else container


def _rebuilt(container: Any, items: list[Any]) -> Any:
    """It calls no constructor, since that of a subclass may take anything."""
    if type(container) is tuple:
        return tuple(items)
    if isinstance(container, tuple):
        twin: Any = tuple.__new__(type(container), items)
        if hasattr(container, "__dict__"):  # SciPy's results keep further fields there.
            vars(twin).update(vars(container))
    elif isinstance(container, list):
        twin = copy.copy(container)
        twin[:] = items
    else:
        twin = copy.copy(container) if isinstance(container, dict) else {}
        for key, item in zip(container, items, strict=True):
            twin[key] = item
    return twin
