"""`nn.embedding`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.core.geometry import Shape
from aarray.nn.lookup import EMBEDDING
from aarray.ops import creation
from aarray.ops.elementwise import logic
from aarray.ops.index import gathering
from aarray.ops.shape import views
from aarray.sparse.rows import summed_rows

if TYPE_CHECKING:
    from aarray.array import Array


def _table(g: Array, b: Array, shapes: list[Shape], padding_idx: int | None, sparse: bool) -> Array:
    indices = views.ravel(b)
    rows = views.reshape(g, (math.prod(b.shape), g.shape[-1]))
    if padding_idx is not None:
        rows = logic.where((indices == padding_idx)[:, None], 0, rows)
    if sparse:
        return summed_rows(rows, indices, shapes[0])
    return gathering.add_at(creation.zeros(shapes[0], g.dtype, device=g.device), indices, rows)


define(EMBEDDING, _table)
