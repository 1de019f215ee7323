"""`run`: any function on a worker, with NumPy views of its arrays, in their turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import aarray_engine as engine
from aarray.core import callables, capture, storage, submission, transfer
from aarray.core.chunk import Ref
from aarray.core.errors import DeviceError
from aarray.core.handle import Handle, is_array
from aarray.core.holding import read_only
from aarray.interop.nesting import Slot, replaced

if TYPE_CHECKING:
    from aarray.array import Array

T = TypeVar("T")


def run(
    fn: Callable[..., T], /, *args: Any, writes: Iterable[Array] = (), **kwargs: Any
) -> engine.Task[T]:
    """Call any function on a worker, with NumPy views of its arrays, and give a task.

    It is ``asyncio.to_thread`` with aarray's order, priorities and failures. For results that
    later array calls use without a wait, see `apply`.

    Parameters
    ----------
    fn : callable
        A plain function, which may block. It gets a copy of the caller's context variables.
    *args, **kwargs
        Each `Array`, also inside tuples, lists, dicts and a snapshot of `serve.Weights`, arrives
        as a NumPy view of its value as of this call. Arrays in other objects or in a closure do
        not. Other values arrive uncopied, so leave an ndarray unchanged until the task ends.
    writes : iterable of Array
        The arguments that `fn` changes in place. The other views are read-only.

    Returns
    -------
    Task
        It gives what `fn` returns. An ndarray there that shares memory with one of the views is
        copied, also inside a tuple, list or dict.

    Raises
    ------
    TypeError
        At the call, if `fn` is an ``async def``.
    ValueError
        At the call, if an array in `writes` is read-only or is not among the arguments.

    Notes
    -----
    - An exception in `fn` fails the task and `writes`, and `Array.recover` cannot clear that. If an
      argument has failed, `fn` is skipped: they fail too, but `Array.recover` clears it.
    - Without `writes`, the call is dropped if its task is let go before `fn` starts, even inside a
      `scope`. Once started, it runs to its end and keeps its locks, whoever is cancelled.
    - An array that has a `Layout` is seen in its ordinary shape, as a copy if strides cannot give
      that. One on a GPU is read from a copy. So is a sparse one, with a warning. Neither of those
      two can be written.
    - The call is not recorded for gradients, so what it writes is a constant.

    Examples
    --------
    >>> await aa.run(np.array2string, aa.arange(3), separator="|")
    '[0|1|2]'
    """
    capture.refuse("aa.run", "Use aa.apply, or call it outside, on what the function returns.")
    callables.require_plain("run", "fn", fn)
    arrays: list[Array] = []

    def note(x: Array) -> Slot:
        arrays.append(x)
        return Slot(len(arrays) - 1)

    args = args and replaced(args, (Handle,), note)
    kwargs = kwargs and replaced(kwargs, (Handle,), note)
    targets = [] if type(writes) is tuple and not writes else _targets(writes, arrays)
    # The targets are among the reads, so a failed one skips the call.
    refs, reads = [], []
    for position, x in enumerate(arrays):
        arrays[position] = on_host = transfer.on_host("run", x)  # A copy must stay wanted.
        refs.append(on_host._ref())
        reads.append(on_host._chunk)
    name = f"run({callables.name_of(fn)})"
    job = _Run(fn, args, kwargs, refs, [x._ref() for x in targets])
    task: engine.Task[T] = engine.Task(None)
    submission.record(name, job, reads, targets, task=task, droppable=not targets)
    return task


def _targets(writes: Iterable[Array], arguments: Sequence[Array]) -> list[Array]:
    if is_array(writes) or not hasattr(writes, "__iter__"):
        raise TypeError("run: writes must be a list of Array, as in writes=[x]")
    targets = [*writes]
    given = {(x._chunk, x._view) for x in arguments} if targets else ()
    for position, x in enumerate(targets):
        if not is_array(x):
            raise TypeError(f"run: writes must be a list of Array, but has a {type(x).__name__}")
        if (x._chunk, x._view) not in given:
            raise ValueError(
                f"run: writes[{position}] is not among the arguments, so the function could not "
                "write to it. If an argument is a view of it, list that view."
            )
        x._require_writable("run")
        storage.require_dense("run", x._chunk, "Return the values, and write with aa.copyto.")
        if x.device.gpu is not None:
            raise DeviceError(
                f"run: writes[{position}] is on {x.device}, which NumPy cannot write to. Return "
                "the values and write with x.copy_from, or use CuPy in a write hold."
            )
    return targets


class _Run(submission.ArrayJob):
    __slots__ = ("_args", "_fn", "_kwargs", "_refs", "_written")

    may_wait = True

    def __init__(
        self, fn: Callable[..., Any], args: Any, kwargs: Any, refs: list[Ref], written: list[Ref]
    ) -> None:
        self._fn, self._args, self._kwargs = fn, args, kwargs
        self._refs, self._written = refs, written

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return [ref for ref in self._refs if ref not in self._written], self._written

    def run(self) -> object:
        if not self._refs:
            return self._call(self._args, self._kwargs)
        self._refs[0][0].device.backend.prepare()
        written = {*self._written}
        views = [
            chunk.data(view).view() if (chunk, view) in written else read_only(chunk.data(view))
            for chunk, view in self._refs
        ]

        def detached(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
            is_alias = any(np.may_share_memory(values, view) for view in views)
            return values.copy(order="K") if is_alias else values

        def view_in(slot: Slot) -> object:
            return views[slot.position]

        args = replaced(self._args, (Slot,), view_in)
        kwargs = self._kwargs and replaced(self._kwargs, (Slot,), view_in)
        return replaced(self._call(args, kwargs), (np.ndarray,), detached)

    def _call(self, args: Any, kwargs: Any) -> object:
        result = self._fn(*args, **kwargs)
        if type(result) is CoroutineType:
            result.close()
            raise TypeError("run: fn returned a coroutine, which nothing would await")
        return result
