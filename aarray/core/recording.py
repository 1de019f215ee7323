"""Whether the task is recording for gradients. `aarray.autograd` supplies the recorder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.operators import Elementwise, Op

T = TypeVar("T")


class Recorder(Protocol):
    """Notes operations. Each `run` makes the call itself, with recording paused."""

    def follows(self, x: object) -> bool:
        """Whether a gradient could flow to `x`."""

    def create(
        self,
        op: Op | Elementwise,
        inputs: Sequence[Any],
        parameters: Mapping[str, Any],
        run: Callable[[], list[Array]],
    ) -> list[Array]:
        """`run` gives new arrays."""

    def store(
        self,
        op: Op | Elementwise,
        inputs: Sequence[Any],
        parameters: Mapping[str, Any],
        out: Array,
        req: str,
        run: Callable[[Array | None, str], Array],
    ) -> Array:
        """`run(out, req)` writes the result to `out`, or with None to a new array."""

    def update(
        self,
        op: Op,
        target: Array,
        inputs: Sequence[Array],
        parameters: Mapping[str, Any],
        run: Callable[[], Array],
    ) -> Array:
        """`run` changes part of `target`."""


class _Recording:
    def __init__(self, recorder: Recorder | None, outer: _Recording | None) -> None:
        self.recorder = recorder
        self.outer = outer


#: Those of every task. While it is empty, dispatch need not look at the context.
open_blocks: set[_Recording] = set()
_innermost: ContextVar[_Recording | None] = ContextVar("aarray recording", default=None)
_BEING_RECORDED = _Recording(None, None)


def active() -> Recorder | None:
    block = _innermost.get()
    # A task keeps its parent's context after the parent's block has ended.
    while block is not None and block not in open_blocks:
        block = block.outer
    return None if block is None else block.recorder


@contextmanager
def using(recorder: Recorder | None) -> Iterator[None]:
    """Record with `recorder`, or pause."""
    block = (
        None if recorder is None else _Recording(recorder, _innermost.get() if active() else None)
    )
    token = _innermost.set(block)
    try:
        if block:
            open_blocks.add(block)
        yield
    finally:
        open_blocks.discard(block)
        with suppress(ValueError):  # The block ended in another task, as a fixture's may.
            _innermost.reset(token)


def paused(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call `function` with recording paused."""
    token = _innermost.set(_BEING_RECORDED)
    try:
        return function(*arguments, **options)
    finally:
        _innermost.reset(token)


def is_being_recorded() -> bool:
    """Whether the present call is one that a recorder makes, having noted it."""
    return _innermost.get() is _BEING_RECORDED


def require_constant(name: str, value: object, depth: int = 0) -> None:
    """Refuse to read as plain numbers, in nested lists too, an array that has a gradient."""
    if open_blocks and (recorder := active()):
        if isinstance(value, list | tuple) and depth < 64:
            for item in value:
                if type(item) not in (int, float):
                    require_constant(name, item, depth + 1)
        elif recorder.follows(value):
            raise TypeError(
                f"{name}: a recorded array would lose its gradient here, where it is read as "
                "plain numbers. Join a list with aa.stack, or use detach()."
            )


def derived(op: Op, inputs: Sequence[Array], parameters: Mapping[str, Any], result: Array) -> Array:
    """Note that `op` gave `result`, a new handle that was made outside the dispatch path."""
    if open_blocks and (recorder := active()):
        recorder.create(op, inputs, parameters, lambda: [result])
    return result
