"""A compiled function's arguments: their signature, and their stand-ins while it is captured."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import host
from aarray.core.capture import Capture, RuntimeScalar, is_covered
from aarray.core.chunk import UNDECIDED, Chunk, Operand
from aarray.core.dtypes import as_dtype
from aarray.core.handle import Handle, array_of

if TYPE_CHECKING:
    from aarray.array import Array

#: Fewer arrays are as quick to lock one by one.
MIN_READ_SET = 8
_ARRAY, _KEPT, _FROZEN, _SCALAR, _STATIC = "array", "kept", "frozen", "float", "static"
_OPERAND = "NumPy array"


class FrozenArrays(Mapping[str, "Array"]):
    """Arrays by name that are never replaced, so that their signature is worked out only once."""

    __slots__ = ("__weakref__", "_arrays", "_summary")

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._arrays = arrays
        self._summary: tuple[Any, dict[Chunk, None], engine.ReadSet] | None = None

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def _summarised(self) -> tuple[Any, dict[Chunk, None], engine.ReadSet]:
        """Their signature, or None unless each is a whole chunk of its own; and those chunks."""
        if self._summary is None:
            each = Arguments("")
            parts = each.describe(dict(self._arrays), False)
            is_one_each = len(each.arrays) == len(each.chunks) == len(self)
            is_simple = each.is_covered and is_one_each and not each.offsets
            signature = frozenset([parts]) if is_simple else None  # It remembers its hash.
            self._summary = signature, dict.fromkeys(each.chunks), engine.ReadSet(each.chunks, self)
        return self._summary


class Arguments:
    """What varies between calls of one signature."""

    __slots__ = ("arrays", "chunks", "frozen", "is_covered", "kept", "name", "offsets", "scalars")

    def __init__(self, name: str, kept: Collection[Chunk] = ()) -> None:
        """Arrays on the `kept` chunks count as if the function closed over them."""
        self.name, self.kept = name, kept
        self.arrays: list[Array] = []
        self.chunks: dict[Chunk, int] = {}  # Each with its number.
        self.offsets: dict[Chunk, int] = {}  # Of each one's first array, unless all are whole.
        self.frozen: list[FrozenArrays] = []
        self.scalars: list[float] = []
        self.is_covered = True

    def describe(self, value: Any, is_static: bool) -> Any:
        """Note `value`, and give its part of the signature."""
        kind = type(value)
        if isinstance(value, Handle):
            return self._array(value)  # type: ignore[arg-type]
        if kind is float and not is_static:
            self.scalars.append(value)
            return _SCALAR
        if _is_copied_in(value, is_static):
            return self._array(host.copied(self.name, value))
        if isinstance(value, tuple | list):
            return kind, *[self.describe(item, is_static) for item in value]
        if self.is_frozen(value):
            self.frozen.append(value)
            return _FROZEN, kind, value._summarised()[0]
        if isinstance(value, Mapping):
            return kind, *[(k, type(k), self.describe(x, is_static)) for k, x in value.items()]
        # Zeros of either sign are equal, and a NaN equals nothing.
        return (
            _STATIC,
            kind,
            repr(value) if isinstance(value, float | complex | np.inexact) else value,
        )

    def _array(self, x: Array) -> Any:
        chunk, view = x._chunk, x._view
        if not is_covered(chunk) or (view and chunk.always_queued):
            self.is_covered = False
        self.arrays.append(x)
        if (self.kept or x._track or x._base is not None) and self.is_kept(x):
            return _KEPT, chunk, view, x._track
        shape, dtype = x._shape or x.shape, x._dtype or x.dtype
        is_first = chunk not in self.chunks
        number = self.chunks.setdefault(chunk, len(self.chunks))
        whole = _ARRAY, shape, dtype, number, chunk.device, chunk.always_queued, chunk.exposed
        if isinstance(chunk, Operand):
            whole = _OPERAND, *whole[1:]
        if view is None and chunk not in self.offsets:
            return whole
        first = self.offsets.setdefault(chunk, view.offset if view and is_first else 0)
        if view is None:
            return *whole, -first
        return *whole, view.offset - first, view.strides, view.readonly, chunk.is_covered_by(view)

    def is_frozen(self, value: Any) -> bool:
        """Whether it is `FrozenArrays` that need not be looked at one by one."""
        return isinstance(value, FrozenArrays) and not self.kept and bool(value._summarised()[0])

    def is_kept(self, x: Array) -> bool:
        """An array with `attach_grad` is, since its gradient belongs to that very array."""
        node = node_of(x)
        if node is not None and node.edges:
            self.is_covered = False  # A backward pass would go on into its history.
        return node is not None or x._chunk in self.kept

    def all_chunks(self) -> list[Chunk]:
        """In the order of the placeholders."""
        chunks = [*self.chunks]
        for each in self.frozen:
            chunks += each._summarised()[1]
        return chunks


class StandIns:
    """Makes what a function is given while it is captured."""

    def __init__(self, arguments: Arguments, noting: Capture) -> None:
        self._arguments, self._capture = arguments, noting
        self._arrays, self._scalars = iter(arguments.arrays), 0
        #: For each of the arguments' chunks: its placeholder, and where that starts, counted from
        #: the chunk's first array. None if it is the whole chunk.
        self.chunks: dict[Chunk, tuple[Chunk, int | None]] = {}
        self._bases: dict[Chunk, Array] = {}
        self.positions: dict[int, int] = {}  # In `arguments.arrays`, by a stand-in's id.
        self._made: list[Array] = []
        for chunk in arguments.all_chunks():
            self._add_chunk(chunk)

    def _add_chunk(self, chunk: Chunk) -> None:
        views = [x._view for x in self._arguments.arrays if x._chunk is chunk]
        shape, dtype, start = chunk.shape, chunk.dtype, None
        if views and all(views):
            reach = [view.bounds() for view in views if view and 0 not in view.shape] or [(0, 0)]
            low, high = min(map(itemgetter(0), reach)), max(map(itemgetter(1), reach))
            # With a byte to spare, no write through a view counts as one of the whole value.
            spare = not any(map(chunk.is_covered_by, views))
            shape, dtype = (high - low + spare,), as_dtype("uint8", "compile")
            start = low - self._arguments.offsets[chunk]
        kind = Operand if isinstance(chunk, Operand) else Chunk  # One may follow arrays to a GPU.
        template = kind(shape, dtype, chunk.device, written=True)
        template.exposed = chunk.exposed
        if chunk.always_queued:
            template.start_in(UNDECIDED)
        self.chunks[chunk], self._capture.own[template] = (template, start), engine.caller()
        base = self._bases[chunk] = array_of(template)
        base._keep_alive = engine.keep_alive(template)

    def of(self, value: Any, name: str, is_static: bool) -> Any:
        """As `Arguments.describe` walks it."""
        if isinstance(value, Handle) or _is_copied_in(value, is_static):
            self._made.append(x := self._array(next(self._arrays)))
            self.positions[id(x)] = len(self._made) - 1
            return x
        if type(value) is float and not is_static:
            self._scalars += 1
            return RuntimeScalar(repr(name), itemgetter(self._scalars - 1))
        if self._arguments.is_frozen(value):
            twin = copy.copy(value)
            FrozenArrays.__init__(twin, {key: self._array(x) for key, x in value.items()})
            return twin
        return mapped(value, lambda item: self.of(item, name, is_static))

    def _array(self, x: Array) -> Array:
        if x._chunk not in self.chunks or self._arguments.is_kept(x):
            return x
        (template, start), base, view = self.chunks[x._chunk], self._bases[x._chunk], x._view
        if view is None:
            return base
        if start is not None:
            view = view._replace(offset=view.offset - self._arguments.offsets[x._chunk] - start)
        stand_in = array_of(template)
        stand_in._base, stand_in._view = base, view
        stand_in._shape, stand_in._dtype = view.shape, view.dtype
        return stand_in

    def let_go(self) -> None:
        self._bases.clear()
        self._made.clear()


def _is_copied_in(value: object, is_static: bool) -> bool:
    return isinstance(value, np.ndarray) or (isinstance(value, np.floating) and not is_static)


def node_of(x: Handle) -> Any:
    """Its place on the tape, if it has one."""
    track = x._track or (None if x._base is None else x._base._track)
    return None if track is None or track.edge is None else track.edge.node


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A tuple, list or mapping of `change` of each item. Anything else stays as it is."""
    if isinstance(value, tuple | list):
        items = [*map(change, value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, Mapping):
        changed = {key: change(item) for key, item in value.items()}
        if type(value) is dict or not isinstance(value, dict):
            return changed
        twin = copy.copy(value)  # A subclass may have a constructor of its own.
        twin.update(changed)
        return twin
    return value


def leaves(value: Any) -> list[Any]:
    """The items of nested tuples, lists and mappings, and the keys of those."""
    if not isinstance(value, tuple | list | Mapping):
        return [value]
    items = [*value, *value.values()] if isinstance(value, Mapping) else value
    return [x for item in items for x in leaves(item)]
