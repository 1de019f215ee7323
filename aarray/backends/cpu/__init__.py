"""The CPU: NumPy's kernels, by tiles and parts, on every worker."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

import aarray_engine as engine
from aarray.backends import onednn, pool  # noqa: F401 - onednn must see every fork.
from aarray.backends.cpu import blas, chains, folding, reordering, steps
from aarray.backends.jit import library, sequences
from aarray.core import devices
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.errors import DeviceError
from aarray.core.layouts import Laid
from aarray.plan import planner

T = TypeVar("T")

#: The least work, in float32 additions, that is worth a part of its own.
PART_WORK: float = 1 << 19
MAX_PARTS = 64


class CpuBackend:
    """See `Backend` for what each member does."""

    xp: Any = np
    empty = staticmethod(pool.buffers.empty)
    fold = staticmethod(folding.fold)
    step = staticmethod(steps.step)
    run_program = staticmethod(chains.run_program)
    try_native = staticmethod(library.try_native)
    improver = sequences.Joiner
    # These two change with `offer_layers_to_onednn`.
    plan: Callable[..., Iterable[engine.Stage]] = staticmethod(planner.Plan)
    chooses_layout: Callable[..., bool] = staticmethod(lambda job: False)
    prepare = staticmethod(blas.limit_threads)

    def adopt(self, result: Buffer, dtype: DType, inputs: list[Buffer]) -> Buffer:
        result = np.asarray(result)
        if (
            result.dtype == dtype
            and result.flags.c_contiguous
            and result.flags.writeable
            and (result.nbytes < pool.MIN_POOLED_BYTES or not result.ctypes.data % pool.ALIGNMENT)
            and (result.base is None or getattr(result.base, "nbytes", 0) == result.nbytes)
            and not any(np.may_share_memory(result, other) for other in inputs)
        ):
            return result
        buffer = self.empty(result.shape, dtype)
        self.copy(buffer, result)
        return buffer

    def copy(self, target: Buffer, source: Buffer) -> None:
        if target.size <= PART_WORK:
            np.copyto(target, source, casting="unsafe")
            return
        target, source = target.squeeze(), np.broadcast_to(source, target.shape).squeeze()
        self.spread(
            lambda part: np.copyto(target[part], source[part], casting="unsafe"),
            len(target),
            target.size,
        )

    def lies_within(self, index: Buffer, low: int, high: int) -> bool:
        return low <= int(index.min()) and int(index.max()) < high

    def reorder(self, target: Laid, source: Laid) -> None:
        from aarray.backends.onednn.reordering import try_reorder  # Late, for a quick import.

        if not try_reorder(target, source):
            reordering.reorder(self, target, source)

    def spread(self, part: Callable[[slice], T], length: int, work: float) -> list[T]:
        # Parts grow with the work, since each costs a few hand-overs of the GIL.
        count = int(min(2 * math.sqrt(work / PART_WORK), work / PART_WORK, length, MAX_PARTS))
        count -= count % 2
        if count < 2:
            return [part(slice(0, length))]
        results: dict[int, T] = {}
        unclaimed = deque(range(count))

        def run_part() -> bool:
            try:
                index = unclaimed.popleft()
            except IndexError:
                return False
            results[index] = part(slice(length * index // count, length * (index + 1) // count))
            return True

        engine.share(run_part, count - 1)
        return [results[index] for index in range(count)]


def register() -> None:
    backend = CpuBackend()
    devices.register("cpu", backend, results="cpu")
    devices.register_later("cpu_shared", _load_shared)


def offer_layers_to_onednn() -> None:
    """`aarray.nn` calls this, so that a program with no network never imports oneDNN's pass."""
    from aarray.backends.onednn import fusing, recognising

    CpuBackend.plan = staticmethod(fusing.stages)
    CpuBackend.chooses_layout = staticmethod(recognising.chooses_layout)


def _load_shared() -> None:
    if not hasattr(os, "memfd_create"):
        raise DeviceError(
            "'cpu_shared' needs os.memfd_create, which this Python lacks. Only Linux has it, and "
            "some builds for Linux, such as conda-forge's, leave it out."
        )
    from aarray.backends.cpu import sharing  # multiprocessing is slow to import.

    sharing.register()
