"""Warns of `z.real[0] = 5`, which writes to a copy.

Only the statement tells it from `r = z.real; r[0] = 5`, so the caller's code is looked at. That
costs the writes themselves nothing.
"""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

import aarray_engine as engine

_STORES = {dis.opmap[name] for name in ("STORE_SUBSCR", "STORE_SLICE") if name in dis.opmap}


def warn_if_written(name: str, frame: FrameType) -> None:
    """`frame` is reading the attribute `name`, which gives a new array."""
    if frame.f_lasti in _stored_into(frame.f_code):
        engine.warn(
            f"x.{name} is a new array, and not a view as in NumPy, so a write to it does not reach "
            f"x. Keep it in a variable, change that, and store it with `x.{name} = part`.",
            RuntimeWarning,
        )


@functools.lru_cache(256)
def _stored_into(code: CodeType) -> frozenset[int]:
    """The offsets of the instructions that compute the `a.b` of an `a.b[i] = value`."""
    places = [(line, column) for line, _, column, _ in code.co_positions()]
    stores = zip(places, code.co_code[::2], strict=False)
    starts = {place for place, opcode in stores if opcode in _STORES and place[1] is not None}
    return frozenset(2 * at for at, place in enumerate(places) if place in starts)
