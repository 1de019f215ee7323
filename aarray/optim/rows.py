"""A step's write, when some gradients are row_sparse and only their rows are to change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import aarray_engine as engine
from aarray.core import fperrors
from aarray.core.devices import Backend, Buffer
from aarray.ops.elementwise import copying
from aarray.sparse import jobs

if TYPE_CHECKING:
    from aarray.array import Array


class Update(NamedTuple):
    """`rule(xp, factors, gradient, targets)` gives new values for the rows that it is given."""

    rule: Callable[..., Sequence[Buffer]]
    factors: Sequence[Array]
    gradient: Array
    targets: Sequence[Array]


def assign(
    targets: Sequence[Array], sources: Sequence[Array], updates: Sequence[Update]
) -> engine.Task[None]:
    """Write each source to its target, and make the updates: all as one operation, or none."""
    entries = [("step", x, y) for x, y in zip(targets, sources, strict=True)]
    patches = []
    for rule, factors, gradient, arrays in updates:
        parameters = {"rule": rule, "read": jobs.as_stored(gradient), "count": len(arrays)}
        patches.append(copying.Patch(_prepare, arrays, factors, parameters, other_reads=[gradient]))
    return copying.assign_all(entries, "write", patches, "step")


def _prepare(
    backend: Backend, *buffers: Buffer, rule: Any, read: Callable[[], Any], count: int
) -> list[copying.Write]:
    gradient, targets, factors = read(), buffers[:count], buffers[count:]
    rows = gradient.indices
    new = fperrors.run("step", rule, backend.xp, factors, gradient.data, [x[rows] for x in targets])
    return [(x, rows, partial(x.__setitem__, rows, y)) for x, y in zip(targets, new, strict=True)]
