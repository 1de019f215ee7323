"""What one capture of a function found: its steps, what they use, and what it returns."""

from __future__ import annotations

import functools
import gc
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

import aarray_engine as engine
from aarray.core import capture, fperrors, geometry
from aarray.core.capture import Capture, Deferred, NotCoveredError
from aarray.core.chunk import Chunk, Ref
from aarray.core.elementwise import ElementwiseJob
from aarray.core.geometry import View
from aarray.core.handle import Handle
from aarray.core.submission import ArrayJob
from aarray.plan.arguments import MIN_READ_SET, Arguments, StandIns, leaves, mapped, node_of


class Returned:
    """Stands in a function's result for an array: an argument, or a view of one of its chunks."""

    __slots__ = ("argument", "chunk", "view")

    def __init__(self, argument: int | None, chunk: Chunk, view: View | None) -> None:
        self.argument, self.chunk, self.view = argument, chunk, view


class Input(NamedTuple):
    """A chunk that each call supplies. `start` is as in `StandIns.chunks`."""

    template: Chunk
    start: int | None


class Graph:
    """Its steps are templates, which never run. Their chunks are its `own`, or are closed over."""

    def __init__(self, name: str, call: Callable[[StandIns], Any], arguments: Arguments) -> None:
        noting = Capture(name)
        stand_ins = StandIns(arguments, noting)
        try:
            self.result = self._note_result(noting.run(lambda: call(stand_ins)), noting, stand_ins)
            stand_ins.let_go()
            _refuse_escapes(noting)
            noting.note_survivors()
        except BaseException:
            noting.abandon(chunk for chunk in noting.own if chunk not in noting.foreign)
            raise
        self.name, self.getters = name, noting.getters
        self.outer_modes = fperrors.state()  # Stands for the `np.errstate` of the call.

        returned = [x.chunk for x in leaves(self.result) if isinstance(x, Returned)]
        #: A foreign value that cannot change, and that nothing writes, serves every call.
        constants = {chunk for chunk, getter in noting.foreign.items() if getter is None}
        self.constants = constants.difference(noting.writes, returned)
        self.foreign = {c: get for c, get in noting.foreign.items() if c not in self.constants}
        self.inputs = [Input(*pair) for pair in stand_ins.chunks.values()]
        self.inputs += (Input(chunk, None) for chunk in self.foreign)
        given = {each.template for each in self.inputs} | self.constants
        self.results = [c for c in dict.fromkeys(returned) if c in noting.own and c not in given]

        private = noting.own.keys() - given - {*self.results}
        kept = _without_dead_steps(list(zip(noting.steps, noting.modes, strict=True)), private)
        self.steps = _with_views_pushed_back([step for step, _ in kept], private)
        self.modes = [modes for _, modes in kept]
        used = dict.fromkeys(chunk for step in self.steps for chunk in (*step.reads, *step.writes))
        self.private = [chunk for chunk in used if chunk in private]
        written = Counter(chunk for step in self.steps for chunk in step.writes)
        for step in self.steps:
            if all(chunk in private and written[chunk] == 1 for chunk in step.writes):
                step.mark_final()
        self.written_inputs = [
            at for at, each in enumerate(self.inputs) if each.template in written
        ]

        self.closed_over = {c: engine.keep_alive(c) for c in used if c not in noting.own}
        self.writes = [chunk for chunk in self.closed_over if chunk in written]
        self.reads = [*self.closed_over]
        self.read_sets: list[engine.ReadSet] = []
        if len(only_read := [c for c in self.reads if c not in written]) >= MIN_READ_SET:
            self.reads, self.read_sets = self.writes, [engine.ReadSet(only_read, self)]
        self.work = sum(step.work for step in self.steps)
        self.may_wait = any(step.may_wait for step in self.steps)
        #: Whether a call changes nothing but its results, so that it can be tried inline.
        self.is_pure = not (self.writes or self.written_inputs or self.read_sets) and all(
            step.family is None or type(step) is ElementwiseJob for step in self.steps
        )
        self.idle: list[Any] = []  # Instances, for `replay`.
        self.last_use, self.is_stale = 0, False
        self.outside = {c for step in noting.steps for c in step.reads if c not in noting.own}
        capture.graphs.add(self)

    def _note_result(self, result: Any, noting: Capture, stand_ins: StandIns) -> Any:
        found: dict[int, Returned] = {}

        def note(value: Any) -> Any:
            if isinstance(value, engine.Task):
                raise engine.AarrayError(
                    f"compile: {noting.name} returns a task, which later calls would not have. "
                    "Return nothing, or arrays to await."
                )
            if not isinstance(value, Handle):
                return mapped(value, note)
            if value._chunk not in noting.own:
                return value
            if node_of(value) is not None and not noting.has_used_tape:
                raise NotCoveredError  # The caller may go back through it.
            argument = stand_ins.positions.get(id(value))
            return found.setdefault(id(value), Returned(argument, value._chunk, value._view))

        return note(result)

    def outline(self) -> list[tuple[Any, ...]]:
        """Equal for two captures that found the same steps."""
        own = [*(each.template for each in self.inputs), *self.results, *self.private]
        numbers = {chunk: at for at, chunk in enumerate(own)}

        def plain(value: Any) -> Any:
            if isinstance(value, Chunk):
                is_constant = value in self.constants
                return plain(value.buffer) if is_constant else numbers.get(value, id(value))
            if isinstance(value, np.ndarray | np.generic):
                return value.dtype, value.shape, value.tobytes()
            if isinstance(value, ArrayJob | Returned):
                names = (name for name in _attributes(value) if name not in _INCIDENTAL)
                return type(value), *(plain(getattr(value, name)) for name in names)
            if isinstance(value, tuple | list):
                return [*map(plain, value)]
            if isinstance(value, dict):
                return [(key, plain(item)) for key, item in value.items()]
            if isinstance(value, Handle):
                return plain((value._chunk, value._view))
            if isinstance(value, float | complex):
                return repr(value)
            is_data = value is None or isinstance(value, int | str | np.dtype | Deferred)
            # A function may be made anew at each call.
            return value if is_data else getattr(value, "__code__", type(value))

        steps = [(step.name, engine.where(step.site), plain(step)) for step in self.steps]
        return [*steps, ("its result", "its end", plain(self.result))]


_INCIDENTAL = {"site", "task", "trace"}


def _attributes(value: object) -> list[str]:
    return [name for name in _slots(type(value)) if hasattr(value, name)]  # type: ignore[arg-type]


@functools.cache
def _slots(kind: type) -> list[str]:
    return [name for each in kind.__mro__ for name in getattr(each, "__slots__", ())]


def _refuse_escapes(noting: Capture) -> None:
    def escaped() -> list[Chunk]:
        return [c for c in noting.own if c.keep_alive_ref and c.keep_alive_ref() is not None]

    for generation in (0, 2):  # The tape may have left some in cycles.
        if not escaped():
            return
        gc.collect(generation)
    if found := escaped():
        raise engine.AarrayError(
            f"compile: the array from {engine.where(noting.own[found[-1]])} outlives "
            f"{noting.name} without being its result, so later calls would not update it. "
            "Return it, or write it to an array that exists already, with aa.assign."
        )


def _without_dead_steps(steps: list[tuple[Any, Any]], private: Iterable[Chunk]) -> list[Any]:
    kept, unread = [], set(private)
    for step, modes in reversed(steps):
        if not unread.issuperset(step.writes):
            kept.append((step, modes))
            unread.difference_update(step.reads)
    return kept[::-1]


def _with_views_pushed_back(steps: list[Any], private: set[Chunk]) -> list[Any]:
    """Compute a value that is read through one view in that view's shape, so that the two fuse."""
    users: dict[Chunk, list[int]] = {}
    for position, step in enumerate(steps):
        for chunk in dict.fromkeys((*step.reads, *step.writes)):
            users.setdefault(chunk, []).append(position)
    for step in reversed(steps):
        if type(step) is not ElementwiseJob or step.op.folds or step.signature.may_fail:
            continue
        chunk, whole = step.target
        first, *readers = (steps[at] for at in users[chunk])
        if chunk not in private or whole or first is not step or chunk.always_queued:
            continue
        if any(type(job) is not ElementwiseJob or chunk in job.writes for job in readers):
            continue
        seen = {x[1] for job in readers for x in job.operands if type(x) is tuple and x[0] is chunk}
        view = seen.pop() if len(seen) == 1 else None
        if view is None or view.dtype != chunk.dtype or 0 in view.shape:
            continue
        operands = [_through(x, step.shape, view) if type(x) is tuple else x for x in step.operands]
        if math.prod(view.shape) <= math.prod(step.shape) and not any(x is None for x in operands):
            step.operands, step.shape, chunk.shape = operands, view.shape, view.shape
            for job in readers:
                job.operands = [
                    (chunk, None) if type(x) is tuple and x[0] is chunk else x for x in job.operands
                ]
    return steps


def _through(operand: Ref, shape: geometry.Shape, view: View) -> Ref | None:
    """The operand's elements that go into those of a result's `view`, if strides can say so."""
    chunk, own = operand
    if chunk.always_queued:
        return None
    own = own or geometry.contiguous(chunk.shape, chunk.dtype)
    spread = own.broadcast(shape)._replace(readonly=own.readonly)
    is_reshape = view.strides == geometry.contiguous(view.shape, view.dtype).strides
    found = None
    if is_reshape and math.prod(view.shape) == math.prod(shape):
        found = spread.reshaped(view.shape)
    elif (flat := spread.reshaped((math.prod(shape),))) is not None:
        (step,), size = flat.strides, view.dtype.itemsize
        strides = [stride // size * step for stride in view.strides]
        found = flat.moved(view.shape, strides, view.offset // size * step)
    if found is None:
        return None
    return chunk, None if found == geometry.contiguous(chunk.shape, chunk.dtype) else found


def rebound(
    steps: Sequence[Any],
    chunks: dict[Chunk, tuple[Chunk, int | None]],
    supply: Callable[[Deferred, Any], Any],
) -> list[Any]:
    """Copies of the steps, on other chunks. One with an offset starts there in its new chunk.

    `supply` gives what replaces each deferred value, and is told the dict that it is in, if any.
    """
    known: dict[int, Any] = {}  # An in-place step tells its target by identity.

    def copied(value: Any, within: Any = None) -> Any:
        kind = type(value)
        if kind is tuple and len(value) == 2 and isinstance(value[0], Chunk):
            if not isinstance(value[1], Chunk):
                return known.get(id(value)) or known.setdefault(id(value), moved(value, chunks))
        elif isinstance(value, Chunk):
            return chunks[value][0] if value in chunks else value
        if kind in (tuple, list):
            return kind(map(copied, value))
        if kind is dict:
            twin: Any = {}
            twin.update({key: copied(item, (twin, key)) for key, item in value.items()})
            return twin
        if isinstance(value, ArrayJob):
            twin = object.__new__(kind)
            for name in _attributes(value):
                item = getattr(value, name)
                is_nested = type(item) in (tuple, list, dict) or isinstance(item, Chunk | ArrayJob)
                setattr(twin, name, copied(item) if is_nested and name != "site" else item)
            return twin
        return supply(value, within) if kind is Deferred else value

    return [*map(copied, steps)]


def moved(ref: Ref, chunks: dict[Chunk, tuple[Chunk, int | None]]) -> Ref:
    template, view = ref
    chunk, offset = chunks.get(template, (template, None))
    if offset is None:
        return chunk, view
    view = view or geometry.contiguous(template.shape, template.dtype)
    return chunk, view._replace(offset=view.offset + offset)
