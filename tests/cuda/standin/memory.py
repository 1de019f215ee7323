"""A pool with an arena for each stream, and pinned memory. Both poison what they take back."""

import ctypes
import math
from contextlib import contextmanager

import numpy as np

from aarray_engine import when_collected
from tests.cuda.standin import simulator

POISON = 0xFF  # NaN in every float.
_UNIT = 512


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,})")


class Block:
    """Bytes, and the launches that last touched them. Queued work holds this, but no owner."""

    def __init__(self, size, device_id):
        self.bytes = np.full(size, POISON, np.uint8)
        self.ptr, self.device_id = self.bytes.ctypes.data, device_id
        self.reads, self.writes, self.is_used = {}, {}, True

    def poison(self):
        self.bytes[:] = POISON

    def pending(self, sim, clock):
        return sim.unordered(self.reads, clock) + sim.unordered(self.writes, clock)


def block_at(blocks, ptr):
    return next((b for b in blocks if b.ptr <= ptr < b.ptr + len(b.bytes)), None)


class Memory:
    def __init__(self, block, size):
        self._block, self.size = block, size
        self.ptr, self.device_id = block.ptr, block.device_id


class UnownedMemory(Memory):
    def __init__(self, ptr, size, owner, device_id=-1):
        block = block_at(simulator.active.blocks, ptr)
        if block is None:
            raise simulator.CUDARuntimeError(1)
        super().__init__(block, size)
        self.ptr, self._owner = ptr, owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def __int__(self):
        return self.ptr

    @property
    def device(self):
        return simulator.Device(self.device_id)

    def copy_from_device_async(self, src, size, stream=None):
        target, source = (x.mem._block for x in (self, src))
        into = target.bytes[self.ptr - target.ptr :][:size]
        taken = source.bytes[src.ptr - source.ptr :][:size]
        stream = stream or simulator.get_current_stream()
        stream._launch("memcpy", lambda: np.copyto(into, taken), [source], [target])


def get_allocator():
    return simulator.active.local.allocator or _malloc


@contextmanager
def using_allocator(allocator=None):
    local = simulator.active.local
    before, local.allocator = local.allocator, allocator
    try:
        yield
    finally:
        local.allocator = before


def alloc(size):
    return get_allocator()(size)


def _malloc(size):
    sim, stream = simulator.active, simulator.get_current_stream()
    sim.enter("api", "alloc", stream)
    rounded = max(-(-size // _UNIT), 1) * _UNIT
    with sim.lock:
        limit = sim.memory_limit
        if size and (
            sim.failing_allocations
            or (limit is not None and sim.used_bytes(stream.device_id) + rounded > limit)
        ):
            sim.failing_allocations = max(sim.failing_allocations - 1, 0)
            raise OutOfMemoryError(rounded, sim.used_bytes(stream.device_id))
        arena = sim.arenas.setdefault((stream, rounded), [])
        if not arena:
            arena.append(Block(rounded, stream.device_id))
            sim.blocks.append(arena[-1])
        sim.allocations.append(size)
        block = arena.pop()
        block.is_used = True
    memory = Memory(block, rounded)
    when_collected(memory, _free, sim, block, stream, arena)
    return MemoryPointer(memory, 0)


def _free(sim, block, stream, arena):
    """As in CuPy, the block is free at once for whatever its own stream does next."""
    with sim.lock:
        if sim.status or not block.pending(sim, {}):
            block.poison()
        else:
            stream._enqueue("the reuse of a freed block", block.poison, (), (block,))
        block.is_used = False
        arena.append(block)


class MemoryPool:
    def malloc(self, size):
        return _malloc(size)

    def set_limit(self, size=None):
        simulator.active.memory_limit = size or None

    def used_bytes(self):
        return simulator.active.used_bytes(simulator.getDevice())

    def free_all_blocks(self, stream=None):
        simulator.active.enter("block", "free_all_blocks")


def get_default_memory_pool():
    return MemoryPool()


def alloc_pinned_memory(size):
    sim = simulator.active
    sim.enter("api", "alloc_pinned_memory")
    block = Block(max(size, 1), None)
    sim.pinned.append(block)
    pointer = (ctypes.c_char * len(block.bytes)).from_buffer(block.bytes)
    pointer.ptr = block.ptr
    when_collected(pointer, _free_pinned, sim, block)
    return pointer


def _free_pinned(sim, block):
    with sim.lock:
        if not sim.status:
            sim.races += [f"pinned memory was freed during {x}" for x in block.pending(sim, {})]
        block.poison()
        sim.pinned = [other for other in sim.pinned if other is not block]


def empty_pinned(shape, dtype=float, order="C"):
    nbytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, alloc_pinned_memory(int(nbytes)), order=order)


def is_memory_pinned(data):
    return block_at(simulator.active.pinned, data) is not None


def pinned_part(host):
    """The block that a NumPy array lies in, and a view that does not keep it allocated."""
    block = block_at(simulator.active.pinned, host.ctypes.data)
    if block is None or not host.size:
        return None, host
    offset = host.ctypes.data - block.ptr
    return block, np.ndarray(host.shape, host.dtype, block.bytes, offset, host.strides)
