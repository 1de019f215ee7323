"""Runs an elementwise program, compiled or by tiles. Each way is laid out once, and cached."""

from __future__ import annotations

from typing import Any

from aarray.backends import jit
from aarray.backends.cpu import totals
from aarray.backends.cpu.tiles import Tiling
from aarray.core.fperrors import Problems
from aarray.core.operators import Program

MAX_CACHED = 1024

#: By a program's steps, and the shapes and strides of its slots. Oldest first.
cache: dict[Any, jit.Chain] = {}


def run_program(program: Program) -> Problems:
    shape, steps, slots, narrow = program
    if narrow and len(shape) == 1:
        return totals.run_program(program, run_program)
    if 0 in shape:
        return []
    key = shape, steps, narrow, *[x is not None and (x.shape, x.strides) for x in slots]
    chain = cache.get(key)
    if chain is None:
        if len(cache) >= MAX_CACHED:
            for old in [*cache][: MAX_CACHED // 4]:
                cache.pop(old, None)
        chain = cache[key] = jit.Chain(program, Tiling(program).run, run_program)
    return chain.run(program)
