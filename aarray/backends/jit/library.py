"""Runs one operator by its hand-written loop, once that is hot and compiled."""

from __future__ import annotations

import functools
from typing import Any

from aarray.backends import jit
from aarray.backends.jit import lowering
from aarray.backends.jit.table import Table
from aarray.core.devices import Buffer
from aarray.core.dtypes import FLOAT32
from aarray.core.geometry import View
from aarray.core.operators import Op, Primitive

#: About what NumPy takes for a unit of a table's work.
_SECONDS_PER_WORK = 1e-9
#: Outside a plan, a linear layer reaches a loop only through its product.
_ONLY_IN_PLANS = (Primitive.LINEAR, Primitive.QUANTIZED_LINEAR)


def try_native(op: Op, *inputs: Buffer, out: Buffer, **parameters: Any) -> bool:
    """See `Backend`."""
    if op.primitive in _ONLY_IN_PLANS or not (lowering.covers(op) and jit.is_usable()):
        return False
    buffers = *inputs, out
    table = _table(op, tuple([(x.shape, x.dtype, 0, x.strides) for x in buffers]), **parameters)
    return table is not None and try_table(table, buffers)


def try_table(table: Table, buffers: tuple[Buffer, ...]) -> bool:
    """False, with nothing done, until its loop is compiled. Each try makes that hotter."""
    loop = jit.find_loop(table.structure, table.work * _SECONDS_PER_WORK)
    return loop is not None and table.run(loop, buffers)


@functools.lru_cache(1024)
def _table(op: Op, geometries: tuple[Any, ...], **parameters: Any) -> Table | None:
    views = [View(*geometry) for geometry in geometries]
    table = lowering.lower(op, views, parameters)
    if table is None or op.primitive is not None:
        return table
    # BLAS starts sooner than a loop does, and reads a float32 matrix for one vector as fast.
    suits_blas = len(views[1].shape) == 1 and views[0].dtype == FLOAT32
    return None if suits_blas or table.work < jit.MIN_WORK else table
