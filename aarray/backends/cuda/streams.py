"""The engine's streams on CUDA's: events for order and completion, and the life of memory.

Each GPU has a stream for computing, one for uploads and one for downloads. A thread for each
launches its operations, by priority. An operation lets its dependants on any GPU launch as soon as
it has been launched itself, and events keep their order, so a chain runs with no wait on the host.
One that can fail on its data waits for its check first. A second thread sleeps on each event, and
then releases waits, holds and work on the CPU. `aa.describe()` lists the operations in between as
launched. The engine's `Stream.has_room` limits their number and the bytes that they write, and a
group or a compiled call counts as one. Every buffer is kept until each of its uses has finished.

An event loop's thread makes no CUDA call, except in a hold or an import, and in "serial" mode,
where each call launches its work and waits for it.
"""

from __future__ import annotations

import gc
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import cupy
from cupy.cuda.device import Handle
from cupy.fft._cache import PlanCache

import aarray_engine as engine
from aarray.backends.cuda import bounds, runtime
from aarray.backends.cuda.staging import Delivery, Staging, is_pinned
from aarray.core.devices import Buffer

T = TypeVar("T")

_current_launch: ContextVar[engine.Launch] = ContextVar("aarray launch")
_streams: weakref.WeakSet[engine.Stream] = weakref.WeakSet()
#: Kept through a fork, and in the child for good.
_handles: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_handles.clear)


def current_launch() -> engine.Launch:
    return _current_launch.get()


def keep(memory: object) -> None:
    """Keep host memory alive until the operation that is being launched has finished."""
    _current_launch.get().kept.append(memory)


def upload(target: Buffer, source: Buffer) -> None:
    """Launch a copy between row-major buffers of one shape and dtype."""
    if is_pinned(source):
        keep(source)
        target.set(source)
    else:
        _staging().upload(target, source)


def download(target: Buffer, source: Buffer) -> None:
    """Launch a copy to a row-major buffer, which is filled when the operation has finished."""
    if is_pinned(target):
        keep(target)
        source.get(out=target, blocking=False)
    else:
        _staging().download(target, source, _current_launch.get().kept)


def _staging() -> Staging:
    stream = _current_launch.get().stream
    assert isinstance(stream, OwnStream)
    return stream.staging


class _Stream(engine.Stream):
    def __init__(self, number: int, purpose: str) -> None:
        super().__init__(f"cuda:{number} {purpose}")
        self._number = number
        _streams.add(self)

    def launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        runtime.require_health()
        bounds.forget_written(launch)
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

    def prepare_fork(self) -> None:
        # A child clears the other threads' locals, where CuPy keeps the handles of cuBLAS and its
        # kin, and their finalisers call CUDA. CuPy offers no way to those objects.
        if not _handles:
            kinds = {id(Handle), id(PlanCache)}
            _handles.extend([self, *(x for x in gc.get_objects() if id(type(x)) in kinds)])

    def finish(self, launch: engine.Launch) -> None:
        if runtime.fault is None:
            try:
                if launch.event is None:
                    self._wait_without_event()
                else:
                    with cupy.cuda.Device(self._number):
                        # Another GPU's failure does not show in this one's events.
                        for each in (launch, *launch.after):
                            if each.event is not None and not each.has_finished:
                                each.event.synchronize()
            except RuntimeError as error:
                raise self._failed(error) from error
        runtime.require_health()
        for kept in launch.kept:
            if type(kept) is Delivery:
                kept.make()

    def _wait_without_event(self) -> None:
        """An operation that failed for want of an event still stands for the work before it."""

    def _begin(self, launch: engine.Launch) -> None:
        """Before anything is launched, so that a lack of memory fails this operation alone."""
        self._keep_buffers(launch)
        # Without `block`, the waiter would spin on a core.
        launch.event = cupy.cuda.Event(block=True, disable_timing=True)

    def _record(self, launch: engine.Launch, stream: Any) -> None:
        try:
            stream.record(launch.event)
        except RuntimeError as error:
            raise self._failed(error) from error

    def _keep_buffers(self, launch: engine.Launch) -> None:
        """The pool takes a block back with its last reference, whichever stream still uses it.

        One that the operation allocates needs no keeping, since only this stream can reuse it.
        """
        for var in launch.variables:
            if isinstance(var, engine.ReadSet):
                launch.kept.append(var.members)  # No write can replace their buffers meanwhile.
            else:
                launch.kept.append(getattr(var, "buffer", None))

    def _failed(self, error: Exception) -> Exception:
        return runtime.give_up(f"cuda:{self._number}", error)


class OwnStream(_Stream):
    """One of aarray's long-lived streams. The first launch makes it, and the device's context."""

    def __init__(self, number: int, purpose: str) -> None:
        super().__init__(number, purpose)
        self._stream: Any = None
        self._making = threading.Lock()
        self.staging = Staging()

    def _launch(self, launch: engine.Launch, work: Callable[[], T]) -> T:
        stream = self._stream or self._make()
        allocate = partial(_allocate, cupy.cuda.get_allocator())
        with cupy.cuda.Device(self._number), stream, cupy.cuda.using_allocator(allocate):
            if launch.event is None:  # The stages of an operation share its event.
                self._order(launch, stream)
                self._begin(launch)
            token = _current_launch.set(launch)
            try:
                return work()
            finally:
                _current_launch.reset(token)
                self._record(launch, stream)  # What failed part-way may have launched something.

    def _order(self, launch: engine.Launch, stream: Any) -> None:
        for earlier in launch.after:
            if earlier.event is not None:
                stream.wait_event(earlier.event)
            elif isinstance(earlier.stream, _Stream) and not earlier.has_finished:
                earlier.stream._wait_without_event()

    def _wait_without_event(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()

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
            stream = cupy.cuda.get_current_stream()
            try:
                self._begin(launch)
            except RuntimeError:  # The user's work is launched, and what follows must wait for it.
                stream.synchronize()
            else:
                self._record(launch, stream)
        return work()


def _allocate(allocator: Callable[[int], T], nbytes: int) -> T:
    with suppress(cupy.cuda.memory.OutOfMemoryError):
        return allocator(nbytes)
    for stream in list(_streams):  # Work on the device may be all that keeps some memory.
        stream.drain()
    return allocator(nbytes)
