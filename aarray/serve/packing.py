"""Which of the queued calls of one kind share the next batch."""

from __future__ import annotations

import heapq
from collections.abc import Collection
from itertools import islice

from aarray.serve.items import Call
from aarray.serve.options import Batching

# A batch may have this much padding: a share of its items' lengths, and a few positions that cost
# about what one more run would.
_WASTED_SHARE, _FREE_POSITIONS = 1 / 16, 16


def is_full(calls: Collection[Call], options: Batching) -> bool:
    if len(calls) >= options.max_size:
        return True
    return options.max_total is not None and sum(call.size for call in calls) >= options.max_total


def next_batch(calls: Collection[Call], options: Batching) -> list[Call]:
    """It always has the oldest call, so none waits for ever."""
    if options.pad is not None and len(calls) > 1:
        return _of_similar_lengths(calls, options)
    batch = list(islice(calls, options.max_size))
    if options.max_total is not None:
        total = 0.0
        for count, call in enumerate(batch):
            if (total := total + call.size) > options.max_total:
                return batch[:count]
    return batch


def _of_similar_lengths(calls: Collection[Call], options: Batching) -> list[Call]:
    """Each array that is padded counts by itself, since each has a length of its own."""
    oldest, *others = calls
    batch, largest = [oldest], oldest.size
    longest = totals = oldest.lengths
    own = sum(longest)
    for call in heapq.nsmallest(2 * options.max_size, others, lambda c: abs(sum(c.lengths) - own)):
        count, size = len(batch) + 1, max(largest, call.size)
        if count > options.max_size:
            break
        if options.max_total is not None and count * size > options.max_total:
            continue
        widths = tuple(map(max, longest, call.lengths))
        sums = tuple(map(int.__add__, totals, call.lengths))
        pairs = zip(widths, sums, strict=True)
        if all(
            count * width - used <= used * _WASTED_SHARE + _FREE_POSITIONS for width, used in pairs
        ):
            batch.append(call)
            longest, totals, largest = widths, sums, size
    return batch
