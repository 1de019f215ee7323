"""Settings and statistics of the engine and the arrays, together."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import aarray_engine as engine
from aarray.backends import pool
from aarray.core import operators
from aarray.core.settings import settings

BATCH_BOUNDS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class _BatchCounts:
    """Kept by `aarray.serve`, for all batched functions together."""

    def __init__(self) -> None:
        self.sizes: defaultdict[int, int] = defaultdict(int)
        self.queued = self.refused = 0

    def stats(self) -> dict[str, int]:
        sizes = self.sizes.copy().items()  # Another thread's loop may add a size.
        return {
            "batch_queue": self.queued,
            "batch_refused": self.refused,
            "batches": sum(count for _, count in sizes),
            "batch_items": sum(size * count for size, count in sizes),
            **{
                f"batches_up_to_{bound}": sum(count for size, count in sizes if size <= bound)
                for bound in BATCH_BOUNDS
            },
        }


batch_counts = _BatchCounts()


def configure(**changes: Any) -> dict[str, Any]:
    """Change settings, all or none, and return every setting as it was before.

    None restores a setting's default: its `AARRAY_` environment variable, if that is set.
    """
    own = settings.checked({k: v for k, v in changes.items() if k in settings.OPTIONS})
    before = engine.configure(**{k: v for k, v in changes.items() if k not in own})
    before.update(settings.current())
    settings.update(own)
    if (settings.types, settings.default_float) != (before["types"], before["default_float"]):
        operators.forget_signatures()
    pool.buffers.trim(settings.pool_bytes)
    return before


def stats() -> dict[str, int]:
    """The backlog and the pool as they stand, and counts since the process began."""
    return {**engine.stats(), "pool_bytes": pool.buffers.nbytes, **batch_counts.stats()}
