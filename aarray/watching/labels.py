"""Names for regions of a program."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

import aarray_engine as engine


@dataclass(frozen=True, eq=False, slots=True)
class Region:
    """One entry into a `label` block."""

    path: str
    outer: Region | None


current: ContextVar[Region | None] = ContextVar("aarray label", default=None)


@engine.with_block
def label(name: str) -> Iterator[None]:
    """Name the work that a ``with`` block submits, for `profile` and `monitor`.

    Tasks that start in the block inherit the label.

    Parameters
    ----------
    name : str
        The label. Nested labels are joined with "/".
    """
    if not isinstance(name, str):
        raise TypeError(f"label: name must be a str, not {type(name).__name__}")
    outer = current.get()
    token = current.set(Region(name if outer is None else f"{outer.path}/{name}", outer))
    try:
        yield
    finally:
        with suppress(ValueError):  # The block ended in another task, as a fixture's may.
            current.reset(token)
