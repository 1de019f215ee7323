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
    """Call `callback` as each operation that this block submits finishes, with none fused.

    It gets an object with `name`, `inputs`, `outputs`, `line` and `label`, on the thread that ran
    the operation. An error from it is logged, and changes no result.
    """
    callables.require_plain("monitor", "callback", callback)
    return Monitor(callback)
