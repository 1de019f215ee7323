"""The sum of the gradients that reach one result."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.subarrays import Subarray
from aarray.core.devices import Device
from aarray.core.geometry import View

if TYPE_CHECKING:
    from aarray.array import Array


def dense(x: Array) -> Array:
    return x if x.stype == "default" else x.tostype("default")


class Accumulator:
    """It works in place where it can, or a loop over rows would cost the whole array for each."""

    __slots__ = ("_deferred", "_deferred_size", "_frame", "_total")

    def __init__(self) -> None:
        self._total: Array | None = None
        self._frame: View | None = None  # How the total is laid out, while nobody else has it.
        # Small parts wait for a total, since `merge` may bring one that they can be added to.
        self._deferred: list[tuple[Subarray, Array]] = []
        self._deferred_size = 0

    def add(self, gradient: Array, part: Subarray | None) -> None:
        if part is not None:
            part, gradient = part.without_repeats(dense(gradient))
            if (whole := part.rearranged(gradient)) is not None:
                part, gradient = None, whole
        if part is not None:
            self._deferred.append((part, gradient))
            self._deferred_size += gradient.size
            if self._total is not None or self._deferred_size >= math.prod(part.frame.shape):
                self._add_deferred()
        elif self._total is None:
            self._total = gradient
        elif self._frame is not None and gradient.stype == "default":
            self._total += gradient
        else:
            if {self._total.stype, gradient.stype} == {"csr", "row_sparse"}:
                gradient = dense(gradient)
            self._total, self._frame = self._total + gradient, None

    def merge(self, other: Accumulator) -> None:
        """Add `other`, which is used no more, and take over its memory."""
        other._add_deferred()
        earlier, self._total, self._frame = self._total, other._total, other._frame
        if earlier is not None:
            self.add(earlier, None)

    def total(self) -> Array:
        """The sum, which nothing here will change afterwards."""
        self._add_deferred()
        assert self._total is not None
        self._frame = None
        return self._total

    def writable(self, part: Subarray, device: Device | None = None) -> Array:
        """That part of the sum, to change in place. If nothing was added, it is on `device`."""
        self._add_deferred()
        return self._within(part, device)

    def _add_deferred(self) -> None:
        deferred, self._deferred, self._deferred_size = self._deferred, [], 0
        for part, gradient in deferred:
            inside = self._within(part, gradient.device)
            inside += gradient

    def _within(self, part: Subarray, device: Device | None) -> Array:
        if self._total is None:
            assert device is not None
            self._total = part.zeros(device)
        elif self._frame != part.frame:
            self._total = part.copy(dense(self._total))
        self._frame = part.frame
        return part.within(self._total)
