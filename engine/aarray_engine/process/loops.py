"""Finds this thread's event loop, asyncio's or Trio's, and imports neither."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import asyncio

Loop: TypeAlias = "asyncio.AbstractEventLoop | TrioLoop"

_slots: dict[object, Any] = {}


class TrioLoop:
    """One `trio.run`, with the methods of an asyncio loop that the engine needs."""

    def __init__(self, trio: Any) -> None:
        self.trio = trio
        self._token = trio.lowlevel.current_trio_token()
        self._has_ended = False
        trio.lowlevel.add_instrument(self)

    def after_run(self) -> None:
        """Trio calls this on its instruments."""
        self._has_ended = True

    def is_closed(self) -> bool:
        return self._has_ended

    def is_running(self) -> bool:
        return not self._has_ended

    def call_soon(self, callback: Callable[[], object], *, context: Context) -> None:
        # Not by the token, whose lock must not be taken under the engine's.
        async def call() -> None:
            callback()

        with contextlib.suppress(RuntimeError):  # The run is ending, and starts no more tasks.
            self.trio.lowlevel.spawn_system_task(call, context=context)

    def wake(self, event: Any) -> None:
        """Set a `trio.Event` from any thread."""
        with contextlib.suppress(self.trio.RunFinishedError):
            self._token.run_sync_soon(event.set)


def running_loop() -> Loop | None:
    """This thread's running loop, if any."""
    # Importing asyncio takes half as long as NumPy, and no loop runs before someone has.
    # Trio comes first, since it may be a guest on an asyncio loop.
    in_trio = getattr(sys.modules.get("trio.lowlevel"), "in_trio_task", None)
    if in_trio is not None and in_trio():
        return _trio_loop(sys.modules["trio"])
    find = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return None if find is None else find()


def _trio_loop(trio: Any) -> TrioLoop:
    # Not `functools.cache`, which may give two threads a slot each.
    slot = _slots.get(trio) or _slots.setdefault(trio, trio.lowlevel.RunVar("aarray loop", None))
    loop: TrioLoop | None = slot.get()
    if loop is None:
        loop = TrioLoop(trio)
        slot.set(loop)
    return loop
