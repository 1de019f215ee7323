"""Settings and statistics of the engine and the arrays, together."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import aarray_engine as engine
from aarray.backends import pool
from aarray.core import operators
from aarray.core.settings import settings

if TYPE_CHECKING:
    import os

    from aarray.core.types import DTypeLike

BATCH_BOUNDS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class _BatchCounts:
    """Kept by `aarray.serve`, for all batched functions together."""

    def __init__(self) -> None:
        self.sizes: defaultdict[int, int] = defaultdict(int)
        self.queued = self.refused = 0

    def stats(self) -> dict[str, int]:
        sizes = self.sizes.copy().items()  # Another thread's loop may add a size.
        return {
            "batch_queue": self.queued,
            "batch_refused": self.refused,
            "batches": sum(count for _, count in sizes),
            "batch_items": sum(size * count for size, count in sizes),
            **{
                f"batches_up_to_{bound}": sum(count for size, count in sizes if size <= bound)
                for bound in BATCH_BOUNDS
            },
        }


batch_counts = _BatchCounts()


class Changes(TypedDict, total=False):
    """The keywords of `configure`."""

    workers: int | None
    mode: Literal["threaded", "serial", "shuffled"] | None
    seed: int | None
    max_pending: int | None
    max_pending_bytes: int | None
    soft_pending: int | None
    soft_pending_bytes: int | None
    overload: Literal["raise", "wait"] | None
    switch_interval: float | None
    exit_timeout: float | None
    types: Literal["aarray", "numpy"] | None
    default_float: DTypeLike | None
    unknown_shapes: Literal["block", "defer"] | None
    pool_bytes: int | None
    max_pixels: int | None
    decode_bytes: int | None
    blas_threads: int | None
    jit: bool | None
    onednn: bool | None
    onednn_library: str | os.PathLike[str] | None


def configure(**changes: Unpack[Changes]) -> dict[str, Any]:
    """Change settings for the whole process: all that are given, or none.

    Each setting can also come from the environment, as `AARRAY_WORKERS` and so on. None restores
    a setting's default, which is that variable if it is set.

    Parameters
    ----------
    workers : int
        The threads that run kernels, and the most plain functions of yours that run beside them.
        By default, the CPUs that affinity and a container's quota allow. They start on first use.
    mode : {"threaded", "serial", "shuffled"}
        "serial" runs work at its call, where a debugger can step into it. "shuffled" runs it in a
        random legal order, to find a dependency that was not declared.
    seed : int, default 0
        Repeats the order of "shuffled" mode.
    max_pending : int, default 100,000
        The hard limit on unfinished operations.
    max_pending_bytes : int
        The hard limit on the arrays that they use. By default, half of the memory.
    soft_pending : int, default 1,000
        `ready` waits until there are fewer operations. At most half the hard limit applies.
    soft_pending_bytes : int
        The same for their arrays. By default, an eighth of the memory.
    overload : {"raise", "wait"}
        Whether a call on an event loop raises `OverloadedError` past a hard limit, or blocks.
    switch_interval : float, default 0.00005
        Python's switch interval while a worker is awake, so that a busy loop does not starve the
        workers of the GIL. 0 leaves it alone.
    exit_timeout : float, default 2
        The seconds that exit waits for pushed functions, and again for running kernels.
    types : {"aarray", "numpy"}
        With "numpy", every result has the dtype that NumPy 2 gives. Use it for ported code.
    default_float : {"float32", "float64"}
        The dtype of Python's floats. It has no effect while `types` is "numpy".
    unknown_shapes : {"block", "defer"}
        With "defer", an operator on an array whose shape depends on data still to come, such as
        ``x[mask].mean()``, queues instead of blocking. A mismatch is then raised at the wait.
    pool_bytes : int
        The free buffers that are kept for reuse. By default, a sixteenth of the memory, and at
        most 1 GiB.
    max_pixels : int, default 80,000,000
        The largest picture that `image.decode` unpacks.
    decode_bytes : int
        What the pictures that are being decoded may take together. By default, an eighth of the
        memory.
    blas_threads : int
        A cap on BLAS's own threads, with the default of `workers`. 0 leaves them alone.
    jit : bool, default True
        Whether hot array code is compiled, where Numba is installed.
    onednn : bool, default True
        Whether network layers use oneDNN, where it is installed.
    onednn_library : path
        Another oneDNN library of version 3, in place of the `onednn` extra's.

    Returns
    -------
    dict
        Every setting as it was before, so ``configure(**before)`` undoes the call.

    Raises
    ------
    TypeError
        If there is no such setting.
    ValueError
        If a setting cannot have that value.

    Examples
    --------
    >>> before = aa.configure(types="numpy")
    >>> aa.asarray([0.1]).dtype
    dtype('float64')
    >>> _ = aa.configure(**before)
    """
    own = settings.checked({k: v for k, v in changes.items() if k in settings.OPTIONS})
    before = engine.configure(**{k: v for k, v in changes.items() if k not in own})
    before.update(settings.current())
    settings.update(own)
    if (settings.types, settings.default_float) != (before["types"], before["default_float"]):
        operators.forget_signatures()
    pool.buffers.trim(settings.pool_bytes)
    return before


def stats() -> dict[str, int]:
    """Count the work that is under way, and what the process has done since it began.

    Returns
    -------
    dict
        Integers by name. These describe the present:

        - ``pending``: operations that have been submitted and have not ended;
        - ``pending_bytes``: the memory of the arrays that they use;
        - ``running``: operations that are running;
        - ``holds``: open holds;
        - ``waiters``: tasks and threads that are waiting for an operation;
        - ``threads``: worker threads;
        - ``pool_bytes``: free memory that is kept for reuse;
        - ``batch_queue``: calls of `serve.batched` functions that are waiting for a batch.

        These only rise:

        - ``inline``: operations that were small enough to run at their call;
        - ``queued``: operations that were queued;
        - ``fused``: operations that were fused with an earlier one;
        - ``dropped``: operations that never ran, because nobody could reach their result;
        - ``failed``: operations that raised an error;
        - ``refused``: calls refused because the backlog was full;
        - ``batch_refused``: calls refused because a batch queue was full;
        - ``batches``, ``batch_items``: runs of batched functions, and the items in them;
        - ``batches_up_to_1``, ``batches_up_to_2``, ``batches_up_to_4`` and so on to
          ``batches_up_to_256``: the runs that had at most that many items.

    Examples
    --------
    >>> aa.stats()["holds"]
    0
    """
    return {**engine.stats(), "pool_bytes": pool.buffers.nbytes, **batch_counts.stats()}
