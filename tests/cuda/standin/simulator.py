"""Devices, streams and events. Each stream is a thread that runs its queue after seeded delays.

Every stream keeps a vector clock: for each stream, the last launch that is known to come before
its own next one. So a missing wait is found whatever the timing.
"""

import itertools
import os
import queue
import random
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from aarray_engine.process import threads

active = None


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError {status}")
        self.status = status


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA_ERROR {status}")
        self.status = status


class Call(NamedTuple):
    kind: str  # "launch", "block" or "api".
    name: str
    thread: threading.Thread
    stream: object


class _PerThread(threading.local):
    def __init__(self):
        self.device, self.streams, self.entered, self.allocator = 0, {}, [], None


class Simulator:
    def __init__(self, seed, devices, delay, driver):
        self.seed, self.device_count, self.delay = seed, devices, delay
        self.calls, self.races, self.crashes, self.streams = [], [], [], []
        self.blocks, self.pinned, self.arenas = [], [], {}
        self.allocations, self.compiled, self.failing_events = [], {}, 0
        self.memory_limit, self.failing_allocations = None, 0
        self.status = 35 if not driver else 100 if not devices else 0
        self.lock = threading.RLock()  # A finaliser may free a block inside it.
        self.local = _PerThread()
        self.ticks = itertools.count(1)
        self.host_clock = {}
        self.is_closed = False
        self.computes = True  # If not, kernels are only counted, which is quick at any size.
        self._pauses, self._resumed = [], threading.Condition()
        self._legacy, self._process = {}, os.getpid()

    def enter(self, kind, name, stream=None):
        """Every call that would reach the driver starts here."""
        self.calls.append(Call(kind, name, threading.current_thread(), stream))
        if os.getpid() != self._process:
            raise CUDARuntimeError(3)
        if self.status:
            raise CUDARuntimeError(self.status)

    def fault(self, status=700):
        self.status = status

    def fail_allocations(self, count):
        self.failing_allocations = count

    def used_bytes(self, device=0):
        return sum(len(b.bytes) for b in self.blocks if b.is_used and b.device_id == device)

    @contextmanager
    def paused(self, stream=None):
        with self._resumed:
            self._pauses.append(stream)
        try:
            yield
        finally:
            with self._resumed:
                self._pauses.remove(stream)
                self._resumed.notify_all()

    def wait_while_paused(self, stream):
        with self._resumed:
            self._resumed.wait_for(lambda: not {None, stream} & set(self._pauses))

    def legacy_stream(self):
        with self.lock:
            if self.local.device not in self._legacy:
                self._legacy[self.local.device] = stream = Stream()
                stream.ptr = 0
            return self._legacy[self.local.device]

    def stream_at(self, ptr):
        if ptr in (0, 1, 2):
            return self.legacy_stream()
        return next(stream for stream in self.streams if stream.ptr == ptr)

    def unordered(self, uses, clock):
        """The names of those of `uses` that are not known to have finished by `clock`."""
        return [
            name
            for stream, (tick, name) in list(uses.items())
            if tick > max(clock.get(stream, 0), self.host_clock.get(stream, 0))
        ]

    def close(self):
        with self.lock:
            self.is_closed = True
            for stream in self.streams:
                stream._queue.put(None)
        if not sys.is_finalizing():  # By then, daemon threads run no more.
            for stream in self.streams:
                stream._ended.wait(10)


def _merge(clock, other):
    for stream, tick in list(other.items()):
        clock[stream] = max(tick, clock.get(stream, 0))


def getDeviceCount():
    active.enter("api", "getDeviceCount")
    return active.device_count


def getDeviceProperties(device):
    return {"name": b"A simulated GPU"}


def get_elapsed_time(start_event, end_event):
    """In milliseconds, between the calls that recorded them."""
    assert start_event.done and end_event.done
    return (end_event._time - start_event._time) * 1e3


def getDevice():
    return active.local.device


def setDevice(device):
    active.enter("api", "setDevice")
    if not 0 <= device < active.device_count:
        raise CUDARuntimeError(101)
    active.local.device = device


def get_current_stream(device_id=-1):
    device = getDevice() if device_id == -1 else device_id
    return active.local.streams.get(device) or active.legacy_stream()


class Device:
    compute_capability = "80"

    def __init__(self, device=None):
        self.id = getDevice() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        active.local.entered.append(getDevice())
        return self.use()

    def __exit__(self, *_):
        active.local.device = active.local.entered.pop()

    def use(self):
        setDevice(self.id)
        return self

    def synchronize(self):
        for stream in list(active.streams):
            if stream.device_id == self.id:
                stream.synchronize()


class Handle:
    """A library's handle. CuPy keeps each in the locals of the thread that made it."""

    def __init__(self, handle, destroy_func):
        self.handle, self._owned = handle, _Finaliser(partial(destroy_func, handle))


class _Finaliser:
    def __init__(self, destroy):
        self._destroy = destroy

    def __del__(self):
        self._destroy()


class PlanCache:
    """cuFFT's plans, of which the stand-in makes none."""


def use_cublas():
    def destroy(owner, getpid=os.getpid, write=os.write):
        if getpid() != owner:
            write(1, b"cublasDestroy was called in a forked child\n")

    if not hasattr(active.local, "cublas"):
        active.local.cublas = Handle(os.getpid(), destroy)


class _Legacy:
    def __get__(self, *_):
        return active.legacy_stream() if active else self


class Stream:
    """Stricter than CUDA in one way: none is implicitly ordered with the legacy stream."""

    null = _Legacy()

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self._sim = sim = active
        sim.enter("api", "Stream")
        self.device_id, self.is_non_blocking = getDevice(), non_blocking
        self._clock, self._queue = {}, queue.SimpleQueue()
        with sim.lock:
            self.ptr = 0x1000 + len(sim.streams)
            self._random = random.Random(f"{sim.seed} {self.ptr}")
            self._ended = threading.Event()
            # A real stream can be made during exit, where Python 3.12 starts no thread.
            threads.start("simulated stream", lambda: (self._run(), self._ended.set()))
            sim.streams.append(self)

    @classmethod
    def from_external(cls, obj):
        return active.stream_at(obj.__cuda_stream__()[1])

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        before = active.local.streams.get(self.device_id)
        self.use()
        active.local.entered.append(before)
        return self

    def __exit__(self, *_):
        active.local.streams[self.device_id] = active.local.entered.pop()

    def use(self):
        if self.device_id != getDevice():
            raise RuntimeError(f"This stream was not created on device {getDevice()}")
        active.local.streams[self.device_id] = self
        return self

    @property
    def done(self):
        return self._last.is_set() and not self._sim.status

    def record(self, event=None):
        event = event or Event(block=False, disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        self._sim.enter("api", "wait_event", self)
        with self._sim.lock:
            _merge(self._clock, event._clock)
            self._queue.put((event._reached.wait, False, threading.Event()))

    def synchronize(self):
        self._wait("Stream.synchronize")

    def _wait(self, name):
        self._sim.enter("block", name, self)
        _wait_for(self._sim, *self._mark())

    def _mark(self):
        reached = threading.Event()
        with self._sim.lock:
            self._queue.put((None, False, reached))
            if self._sim.is_closed:
                reached.set()
            return reached, dict(self._clock)

    def _launch(self, name, work, reads=(), writes=()):
        """Queue `work`, which touches those blocks and must not keep their owners alive."""
        self._sim.enter("launch", name, self)
        if name == "gemm":
            use_cublas()
        self._enqueue(name, work, reads, writes)

    def _enqueue(self, name, work, reads, writes):
        sim = self._sim
        with sim.lock:
            tick = self._clock[self] = next(sim.ticks)
            earlier = [b.writes for b in (*reads, *writes)] + [b.reads for b in writes]
            for uses in earlier:
                for other in sim.unordered(uses, self._clock):
                    sim.races.append(f"{name} is not ordered after {other} on another stream")
            for block in reads:
                block.reads[self] = tick, name
            for block in writes:
                block.reads, block.writes = {}, {self: (tick, name)}
            self._last = threading.Event()
            self._queue.put((work if sim.computes else None, True, self._last))

    _last = threading.Event()
    _last.set()

    def _run(self):
        sim = self._sim
        np.seterr(all="ignore")
        for work, is_kernel, reached in iter(self._queue.get, None):
            sim.wait_while_paused(self)
            if is_kernel and sim.delay and self._random.random() < 0.25:
                time.sleep(self._random.random() * sim.delay)
            try:
                if work and not sim.status:
                    work()
            except Exception as error:  # No kernel can raise, so this is a bug in the test.
                sim.crashes.append(error)
                sim.fault(719)
            reached.set()


def _wait_for(sim, reached, clock):
    reached.wait()
    if sim.status:
        raise CUDARuntimeError(sim.status)
    with sim.lock:
        _merge(sim.host_clock, clock)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._sim = active
        active.enter("api", "Event")
        if active.failing_events:
            active.failing_events -= 1
            raise CUDARuntimeError(2)
        self._device_id, self._blocks = getDevice(), block
        self._reached, self._clock = threading.Event(), {}
        self._reached.set()  # One that was never recorded counts as complete.

    def record(self, stream=None):
        stream = stream or get_current_stream()
        self._sim.enter("api", "Event.record", stream)
        if stream.device_id != self._device_id:
            raise CUDARuntimeError(400)
        self._reached, self._clock = stream._mark()
        self._time = time.perf_counter()

    def synchronize(self):
        self._sim.enter("block", "Event.synchronize" if self._blocks else "Event.spin")
        _wait_for(self._sim, self._reached, self._clock)

    @property
    def done(self):
        self._sim.calls.append(Call("api", "Event.done", threading.current_thread(), None))
        if self._sim.status or not self._reached.is_set():
            return False
        _wait_for(self._sim, self._reached, self._clock)
        return True
