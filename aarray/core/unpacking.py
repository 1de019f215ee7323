"""Makes a chunk that has a layout plain, for a writer that knows nothing of layouts."""

from __future__ import annotations

from dataclasses import dataclass

from aarray.core import layouts
from aarray.core.chunk import Chunk
from aarray.core.devices import Buffer
from aarray.core.layouts import Laid


@dataclass(slots=True)
class Unpacked:
    packed: Laid
    users: int = 0  # Holds inside a pushed function share its turn, and may overlap.
    entries: int = 0


class Unpacking:
    """Makes a chunk plain for a writer's turn, and gives it its layout back afterwards.

    The `prepare` steps make the copies ahead and change nothing, so any thread may run them.
    """

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self._state: Unpacked | None = None
        self._plain: tuple[Buffer, Laid] | None = None  # With the buffer that it was made from.
        self._packed: tuple[int, Laid] | None = None  # With the number of entries until then.

    def is_needed(self) -> bool:
        return self.chunk.layout is not None or self.chunk.unpacked is not None

    def prepare_open(self) -> None:
        chunk = self.chunk
        packed = Laid(chunk.buffer, chunk.layout, chunk.shape)
        if packed.layout is not None and packed.buffer is not None:
            self._plain = packed.buffer, layouts.converted(chunk.device.backend, packed, None)

    def open(self) -> bool:
        """False if the chunk is plain anyway."""
        chunk = self.chunk
        if chunk.layout is not None:
            packed = chunk.laid()
            if self._plain is None or self._plain[0] is not packed.buffer:
                self.prepare_open()
            assert self._plain is not None
            chunk.install_laid(self._plain[1])
            chunk.unpacked, self._plain = Unpacked(packed), None
        state = self._state = chunk.unpacked
        if state is not None:
            state.users += 1
            state.entries += 1
        return state is not None

    def prepare_close(self) -> None:
        chunk, state = self.chunk, self._state
        if state is not None and state.users == 1:
            entries, plain = state.entries, Laid(chunk.buffer, chunk.layout, chunk.shape)
            self._packed = (
                entries,
                layouts.converted(chunk.device.backend, plain, state.packed.layout),
            )

    def close(self) -> None:
        """Keep what was written."""
        try:
            if self._state and (self._packed is None or self._packed[0] != self._state.entries):
                self.prepare_close()
        finally:
            is_last = self._leave()
        if is_last and self._packed is not None:
            self.chunk.install_laid(self._packed[1])

    def discard(self) -> None:
        """After an error, which leaves the value either as it was or beyond recovery."""
        state = self._state
        if self._leave() and state is not None:
            self.chunk.install_laid(state.packed)

    def stay_plain(self) -> None:
        self._leave()

    def _leave(self) -> bool:
        state, self._state = self._state, None
        if state is None or state is not self.chunk.unpacked:
            return False
        state.users -= 1
        if not state.users:
            self.chunk.unpacked = None
        return not state.users
