"""For calls that take their arrays either in a list or by name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, TypeGuard

from aarray.core.handle import is_array

_MAX_LISTED = 5


def is_by_name(given: object) -> TypeGuard[Mapping[Any, Any]]:
    """Whether it is a mapping of names. One whose keys are arrays is an iterable of those."""
    return isinstance(given, Mapping) and not is_array(next(iter(given), None))


def values_for(call: str, what: str, names: Collection[Any], given: Mapping[Any, Any]) -> list[Any]:
    """The value of each name, in order. `given` must have those names and no others."""
    missing = [name for name in names if name not in given]
    if missing or len(given) != len(names):
        known = set(names)
        extra = [name for name in given if name not in known]
        problems = (("lack", missing), ("have the unexpected", extra))
        found = " and ".join(f"{verb} {_listed(each)}" for verb, each in problems if each)
        raise ValueError(f"{call}: {what} {found}")
    return [given[name] for name in names]


def _listed(names: list[Any]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(map(repr, names[:_MAX_LISTED])) + (f" and {more} more" if more > 0 else "")
