"""NumPy's names that have no operator here. This package is imported at the first use of one."""

from __future__ import annotations

from typing import Any

from aarray.ops.delegated import refusals, table


def names(module: str) -> list[str]:
    return table.LINALG if module == "aarray.linalg" else table.__all__


def lookup(module: str, name: str) -> Any:
    """For the `__getattr__` of `aarray` or `aarray.linalg`."""
    if name in names(module):
        return getattr(table, name)
    reason = refusals.REASONS.get(name) if module == "aarray" else None
    problem = f"module {module!r} has no attribute {name!r}"
    raise AttributeError(problem if reason is None else f"{problem}. {reason}")
