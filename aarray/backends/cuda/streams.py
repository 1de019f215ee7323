"""The engine's streams on CUDA's: events for order and completion, and the life of memory."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import cupy

import aarray_engine as engine
from aarray.backends.cuda import runtime

T = TypeVar("T")

_current_launch: ContextVar[engine.Launch] = ContextVar("aarray launch")
_streams: weakref.WeakSet[engine.Stream] = weakref.WeakSet()


def keep(memory: object) -> None:
    """Keep host memory alive until the operation that is being launched has finished."""
    _current_launch.get().kept.append(memory)


class _Stream(engine.Stream):
    def __init__(self, number: int, purpose: str) -> None:
        super().__init__(f"cuda:{number} {purpose}")
        self._number = number
        _streams.add(self)

    def launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        runtime.require_health()
        try:
            return self._launch(launch, work)
        except RuntimeError as error:
            if runtime.is_sticky(error):
                raise self._failed(error) from error
            raise

    def _launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        raise NotImplementedError

    def prepare_thread(self) -> None:
        # Or leaving `with Device` would select device 0, and so make a context there.
        if runtime.fault is None:
            with suppress(RuntimeError):  # The first launch reports it.
                cupy.cuda.Device(self._number).use()

    def finish(self, launch: engine.Launch) -> None:
        if launch.event is not None and runtime.fault is None:
            try:
                with cupy.cuda.Device(self._number):
                    launch.event.synchronize()
                    # Another GPU's failure does not show in this one's events.
                    for earlier in launch.after:
                        if earlier.event is not None and not earlier.has_finished:
                            earlier.event.synchronize()
            except RuntimeError as error:
                raise self._failed(error) from error
        runtime.require_health()

    def _record(self, launch: engine.Launch, stream: Any) -> None:
        # The pool takes a block back with its last reference, whichever stream still uses it.
        self._keep_buffers(launch)
        try:
            # Without `block`, the waiter would spin on a core.
            launch.event = stream.record(cupy.cuda.Event(block=True, disable_timing=True))
        except RuntimeError as error:
            raise self._failed(error) from error

    def _keep_buffers(self, launch: engine.Launch) -> None:
        launch.kept += [getattr(chunk, "buffer", None) for chunk in launch.variables]

    def _failed(self, error: Exception) -> Exception:
        return runtime.give_up(f"cuda:{self._number}", error)


class OwnStream(_Stream):
    """One of aarray's long-lived streams. The first launch makes it, and the device's context."""

    def __init__(self, number: int, purpose: str) -> None:
        super().__init__(number, purpose)
        self._stream: Any = None
        self._making = threading.Lock()

    def _launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        stream = self._stream or self._make()
        allocate = partial(_allocate, cupy.cuda.get_allocator())
        with cupy.cuda.Device(self._number), stream, cupy.cuda.using_allocator(allocate):
            token = _current_launch.set(launch)
            self._keep_buffers(launch)  # Before too, since a write may replace one.
            try:
                self._order(launch, stream)
                return work()
            finally:
                _current_launch.reset(token)
                self._record(launch, stream)  # What failed part-way may have launched something.

    def _order(self, launch: engine.Launch, stream: Any) -> None:
        for earlier in launch.after:
            if earlier.event is not None:
                stream.wait_event(earlier.event)

    def _make(self) -> Any:
        with self._making:
            try:
                with cupy.cuda.Device(self._number):
                    self._stream = self._stream or cupy.cuda.Stream(non_blocking=True)
            except RuntimeError as error:
                if runtime.is_sticky(error):
                    raise
                raise runtime.unavailable(f"cuda:{self._number}", error) from error
        return self._stream


class CallersStream(_Stream):
    """Stands for whichever stream is current where the user's own CuPy code has run."""

    def _launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        with cupy.cuda.Device(self._number):
            self._record(launch, cupy.cuda.get_current_stream())
        return work()


def _allocate(allocator: Callable[[int], T], nbytes: int) -> T:
    with suppress(cupy.cuda.memory.OutOfMemoryError):
        return allocator(nbytes)
    for stream in list(_streams):  # Work on the device may be all that keeps some memory.
        stream.drain()
    return allocator(nbytes)
