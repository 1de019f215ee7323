"""Shows each operation's values to a callback."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import aarray_engine as engine
from aarray.core import callables
from aarray.core.holding import read_only
from aarray.watching import labels, operands

_MAX_DENSE_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Finished:
    """An operation that has just run. Its arrays are valid until the callback returns."""

    name: str
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    line: str
    label: str | None


class Monitor(engine.Watch):
    """See `monitor`."""

    name = "monitor"
    is_local = intrudes = True

    def __init__(self, callback: Callable[[Finished], object]) -> None:
        super().__init__()
        self.callback = callback
        self._has_logged = False

    def follow(
        self, span: engine.Span, reads: Collection[Any], writes: Collection[Any], work: Any
    ) -> engine.Follower:
        if isinstance(work, engine.Transfer):  # It has no turn on its arrays, which may change.
            reads = ()
        return _Showing(self, span, operands.of(work, reads, writes), writes)

    def guarded(self, action: Callable[[], object], span: engine.Span) -> None:
        try:
            action()
        except KeyboardInterrupt:
            raise
        except BaseException:
            if not self._has_logged:
                self._has_logged = True
                logging.getLogger("aarray").exception(
                    "A monitor failed on %r (%s). Its later errors are not logged.",
                    span.name,
                    span.line,
                )


class _Showing(engine.Follower):
    def __init__(
        self, monitor: Monitor, span: engine.Span, found: operands.Operands, writes: Collection[Any]
    ) -> None:
        self._monitor = monitor
        self._span = span
        self._inputs, self._outputs = found
        self._writes = writes
        self._region = labels.current.get()
        self._earlier: dict[int, Any] = {}

    def before(self) -> None:
        self._monitor.guarded(self._keep_overwritten, self._span)

    def after(self) -> None:
        self._monitor.guarded(self._show, self._span)

    def _keep_overwritten(self) -> None:
        for position, operand in enumerate(self._inputs):
            if type(operand) is tuple and operand[0] in self._writes:
                values = _values(operand)
                self._earlier[position] = None if values is None else read_only(values.copy())

    def _show(self) -> None:
        earlier, span = self._earlier, self._span
        inputs = [earlier[at] if at in earlier else _values(x) for at, x in enumerate(self._inputs)]
        outputs = tuple(map(_values, self._outputs))
        label = None if self._region is None else self._region.path
        self._monitor.callback(Finished(span.name, tuple(inputs), outputs, span.line, label))


def _values(operand: Any) -> Any:
    """A read-only ndarray, or None if there is nothing that can be shown."""
    if type(operand) is not tuple:
        return read_only(operand)
    chunk, view = operand
    if chunk.buffer is None or (chunk.is_sparse and chunk.dense_bytes(view) > _MAX_DENSE_BYTES):
        return None
    values, gpu = chunk.data(view), chunk.device.gpu
    return read_only(values if gpu is None else gpu.download(values))


def monitor(callback: Callable[[Finished], object]) -> Monitor:
    """A block that shows each operation's values to a function, to find the first wrong one.

    It covers the work submitted in the block and by tasks that start there, even if that ends
    later. None of that work is fused. Use ``async with``: the block ends as that of `profile` does.

    Parameters
    ----------
    callback : callable
        A plain function, called as each operation finishes and before anything that depends on it
        starts. Its argument has the operation's ``name``, the ``line`` that submitted it, its
        ``label`` or None, and ``inputs`` and ``outputs``. Those are tuples of read-only ndarrays
        that may be views, so copy any that you keep.

    Notes
    -----
    - The callback runs on the thread that ran the operation, so calls may overlap. An error in it
      changes no result, and the first is logged to the ``aarray`` logger.
    - An input that the operation overwrites is shown as it was before.
    - An array on a GPU is copied to the host. A sparse one is shown as a dense copy, or as None if
      that would exceed 64 MiB.
    - Loads and saves are shown with no arrays. Failed operations, holds and coroutines are not
      shown.

    Examples
    --------
    >>> x = aa.ones(3)
    >>> async with aa.monitor(lambda op: print(op.name, op.outputs[0])):
    ...     y = x + x
    add [2. 2. 2.]
    """
    callables.require_plain("monitor", "callback", callback)
    return Monitor(callback)
