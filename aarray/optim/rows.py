"""A step's write, when some gradients are row_sparse and only their rows are to change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import aarray_engine as engine
from aarray.core import fperrors, submission
from aarray.core.devices import Buffer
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
    written = [*targets, *(x for each in updates for x in each.targets)]
    read = [*sources, *written, *(x for each in updates for x in (each.gradient, *each.factors))]
    job = _AssignWithRows(list(zip(targets, sources, strict=True)), updates)
    return submission.submit("step", job, [x._chunk for x in read], written)


class _AssignWithRows(copying.Assign):
    __slots__ = ("_backend", "_updates")

    can_replay = False

    def __init__(self, pairs: Sequence[tuple[Array, Array]], updates: Sequence[Update]) -> None:
        super().__init__(pairs, accumulates=False)
        self._backend = updates[0].gradient.device.backend
        self._updates = [
            (rule, [*map(jobs.as_dense, factors)], jobs.as_stored(g), [*map(jobs.as_dense, xs)])
            for rule, factors, g, xs in updates
        ]

    def run(self) -> None:
        self._backend.prepare()
        new_rows = fperrors.run("step", self._compute)  # Whatever can fail comes before any write.
        super().run()
        for target, indices, values in new_rows:
            target[indices] = values

    def _compute(self) -> list[tuple[Buffer, Buffer, Buffer]]:
        new_rows: list[Any] = []
        for rule, factors, read_gradient, readers in self._updates:
            gradient = read_gradient()
            targets: list[Buffer] = [read() for read in readers]
            old = [target[gradient.indices] for target in targets]
            new = rule(self._backend.xp, [read() for read in factors], gradient.data, old)
            new_rows += ((x, gradient.indices, y) for x, y in zip(targets, new, strict=True))
        return new_rows
