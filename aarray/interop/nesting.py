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


@dataclass(frozen=True, slots=True)
class Slot:
    """Stands among queued arguments for a value that exists only once the job has its turn."""

    position: int


def replaced(value: Any, kinds: tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` of each instance of `kinds` in its nested tuples, lists and dicts.

    A container with nothing to change is kept, not copied, since a function may fill it.
    """
    return _replaced(value, kinds, change, {}, 0)


def _replaced(
    value: Any, kinds: tuple[type, ...], change: Callable[[Any], Any], done: Any, depth: int
) -> Any:
    if id(value) in done:  # It is given twice, or contains itself.
        return done[id(value)]
    if isinstance(value, kinds):
        return done.setdefault(id(value), change(value))
    if not isinstance(value, _CONTAINERS) or not value or depth > _MAX_DEPTH:
        return value
    items = [*value] if isinstance(value, tuple | list) else [*value.values()]
    # By type first, so that a long list of numbers is passed over quickly.
    if not any(issubclass(kind, (kinds, _CONTAINERS)) for kind in {*map(type, items)}):
        return value
    done[id(value)] = value
    changed = [_replaced(item, kinds, change, done, depth + 1) for item in items]
    if any(new is not old for new, old in zip(changed, items, strict=True)):
        done[id(value)] = _rebuilt(value, changed)
    return done[id(value)]


def _rebuilt(container: Any, items: list[Any]) -> Any:
    """It calls no constructor, since that of a subclass may take anything."""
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
