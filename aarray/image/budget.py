"""Bounds the memory that the pictures being decoded take together."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from aarray.core.settings import settings


class Budget:
    """A weighted semaphore of `decode_bytes`. The first to come is served first."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._requests: dict[object, int] = {}  # Granted or waiting, in order of arrival.

    @contextmanager
    def reserved(self, nbytes: int) -> Iterator[None]:
        """Waits until there is room. A request that could never fit has the budget to itself."""
        request = object()
        try:
            with self._changed:
                self._requests[request] = nbytes
                self._changed.wait_for(lambda: self._fits(request))
            yield
        finally:
            with self._changed:
                self._requests.pop(request, None)
                self._changed.notify_all()

    def _fits(self, request: object) -> bool:
        ahead = [*self._requests].index(request)
        return not ahead or sum([*self._requests.values()][: ahead + 1]) <= settings.decode_bytes


budget = Budget()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=budget.reset)
