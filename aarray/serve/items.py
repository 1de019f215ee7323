"""Callers' items, and how they become the arguments of a batch."""

from __future__ import annotations

import cmath
import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import devices, dispatch, host, recording
from aarray.core.chunk import Chunk
from aarray.core.devices import Backend, Buffer, Device
from aarray.core.dtypes import DType
from aarray.core.handle import array_of, is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops import creation
from aarray.serve.options import Batching

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from aarray.array import Array

CPU = devices.as_device("cpu", "batched")
#: NumPy copies up to this much on a loop's thread, in less time than a hand-over would take.
SMALL_BYTES = 1 << 18
NO_GRADIENT = "a batch belongs to no caller's tape"
_WORK_PER_ROW = 1024
COMMON_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))


def _stack(backend: Backend, *items: Buffer, pad: Any, out: Buffer) -> None:
    if pad is not None:
        out[...] = pad
    for at, item in enumerate(items):
        backend.copy(out[at, ...] if pad is None else out[at, : len(item)], item)


# Dispatch copies a result that is a view of an input, so TAKE gives new memory.
TAKE = Op("batched item", lambda backend, item: item, grad=NO_GRADIENT)
STACK = Op("batched stack", _stack, fills=True, grad=NO_GRADIENT)


def adopted(values: NDArray[Any]) -> Array:
    """An array on row-major memory that nobody else has."""
    chunk = Chunk(values.shape, values.dtype, CPU, True)
    chunk.buffer, chunk.nbytes = values, values.nbytes
    return array_of(chunk)


def work_of(count: int, row_size: int, dtype: DType) -> float:
    return count * (row_size * relative_cost(dtype) + _WORK_PER_ROW)


class Item:
    """A private copy of one array of a call, with the value that it had at the call.

    On the CPU it is an ndarray once it is ready, so that stacking needs no operation.
    """

    __slots__ = ("device", "pad", "values")

    device: Device
    values: Any

    def __init__(self, name: str, given: Any, pad: Any) -> None:
        self.pad = pad
        is_common = type(given) is np.ndarray and given.dtype in COMMON_DTYPES
        if is_common and given.nbytes <= SMALL_BYTES and devices.default_name() == CPU:
            self.device, self.values = CPU, given.copy()
            return
        if isinstance(given, str):
            raise TypeError(f"{name}: an item must hold numbers. For text, use as_list=True.")
        recording.require_constant(name, given)
        # The copy is not on "cpu_shared", where each would take a file descriptor.
        if is_array(host.first_leaf(given)):
            x = creation.asarray(given)
            self.device = x.device
            self.values = dispatch.call(TAKE, (x,), x._shape, x._dtype)
        else:
            self.device = devices.as_device(None, name)
            self.values = host.copied(name, given, device=self.device.results)
            if self.device is CPU:
                self.values = self.values._chunk.data(None)

    async def settle(self, as_numpy: bool) -> None:
        """Wait for an `Array`'s values."""
        x = self.values
        if self.device is not CPU and as_numpy:
            self.device, self.values = CPU, await x.numpy()
            return
        written = x.wait_to_read()
        if written.done():
            written.result()  # An await may yield all the same, and so split a burst of calls.
        else:
            await written
        if self.device is CPU:
            self.values = x._chunk.data(None)

    def array(self) -> Array:
        values: Array = self.values if is_array(self.values) else adopted(self.values)
        return values


class Call:
    """One caller's arguments: each an `Item` or a dict of them, or with `as_list` as given."""

    __slots__ = (
        "answer",
        "arguments",
        "due",
        "items",
        "keywords",
        "kind",
        "lengths",
        "number",
        "outer",
        "priority",
        "site",
        "size",
    )

    kind: Hashable  # Equal for calls that can share a batch.
    lengths: tuple[int, ...]  # Of the items that are padded.
    # These are its lane's.
    answer: Any  # A future, while the caller waits.
    due: float
    number: int
    outer: Any  # The batch that the caller is inside.

    def __init__(
        self, name: str, options: Batching, given: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        """Its caller is the function that the user called."""
        self.site, self.priority = engine.caller(3), engine.current_priority.get()
        self.size, self.lengths = 0.0, ()
        self.items: list[Item] = []
        self.keywords: tuple[str, ...] = ()  # The names of the last arguments.
        self.arguments, self.kind = [*given], len(given)
        if named:
            self.keywords = tuple(sorted(named))
            self.arguments += map(named.get, self.keywords)
            self.kind = self.kind, self.keywords
        elif not given:
            raise TypeError(f"{name}: needs at least one item")
        if options.as_list:
            return
        if options.lengths and "lengths" in named:
            raise TypeError(f"{name}: with lengths=True, a caller does not pass lengths")
        pad, at = options.pad, 0
        for value in self.arguments:
            if type(value) is not np.ndarray and isinstance(value, Mapping):
                made = self.arguments[at] = _items_of(name, value, pad)
                self.items += [made[key] for key in sorted(made)]
                self.kind = self.kind, at, frozenset(made)
            else:
                own = pad
                if type(pad) is dict:
                    own = pad.get(self.keywords[at - len(given)]) if at >= len(given) else None
                self.arguments[at] = item = Item(name, value, own)
                self.items.append(item)
            at += 1  # noqa: SIM113 - `enumerate` is slower for so few.

    def classify(self, name: str, options: Batching) -> None:
        """Complete `kind` and `lengths`, once the items are ready."""
        for item in self.items:
            shape, dtype = item.values.shape, item.values.dtype
            if item.pad is not None and shape:
                _require_room(name, item.pad, dtype)
                self.lengths += shape[:1]
                shape = (None, *shape[1:])
            else:
                item.pad = None
            self.kind = self.kind, shape, dtype, item.device
        if options.pad is not None and not self.lengths:
            raise ValueError(
                f"{name}: pad={options.pad!r} applies to no array of this call. It needs one with "
                "an axis, and a dict names keyword arguments and the keys of dicts."
            )

    def length(self) -> int:
        """That of the first argument that is padded, and for a dict of its longest array."""
        groups = (x.values() if isinstance(x, dict) else [x] for x in self.arguments)
        found = ([len(item.values) for item in each if item.pad is not None] for each in groups)
        return max(next(filter(None, found)))

    def alone(self, options: Batching) -> list[Any]:
        """The arguments in the form that the function gets them, but with no batch axis."""
        if options.as_list:
            return self.arguments
        form = (lambda item: item.values) if options.as_numpy else Item.array
        return [
            {key: form(item) for key, item in x.items()} if isinstance(x, dict) else form(x)
            for x in self.arguments
        ]

    def apply(self, fn: Callable[..., Any], arguments: Sequence[Any], /, **more: Any) -> Any:
        """Call `fn`, with the last arguments under this call's keywords."""
        if not self.keywords:
            return fn(*arguments, **more)
        unnamed = len(arguments) - len(self.keywords)
        named = dict(zip(self.keywords, arguments[unnamed:], strict=True))
        return fn(*arguments[:unnamed], **named, **more)


def _items_of(name: str, given: Mapping[Any, Any], pad: Any) -> dict[str, Item]:
    if not given or not all(isinstance(key, str) for key in given):
        raise TypeError(f"{name}: a dict needs arrays under strings, but its keys are {[*given]}")
    pads = pad if type(pad) is dict else dict.fromkeys(given, pad)
    return {key: Item(name, value, pads.get(key)) for key, value in given.items()}


@functools.lru_cache(256, typed=True)
def _require_room(name: str, pad: Any, dtype: DType) -> None:
    """Rounding to a float is harmless, but -1 must not become 255 or True, nor 1e9 infinity."""
    fits = False
    if dtype.kind == "c" or not isinstance(pad, complex | np.complexfloating):
        with np.errstate(all="ignore"), contextlib.suppress(OverflowError):
            stored = np.asarray(pad).astype(dtype).item()
            fits = stored == pad if dtype.kind in "biu" else cmath.isinf(stored) == cmath.isinf(pad)
    if not fits:
        raise ValueError(f"{name}: an item of {dtype} cannot be padded with {pad!r}")


def batches(calls: list[Call], options: Batching, on_loop: bool) -> list[Any]:
    """A batch of each argument. `on_loop`, a large one is an `Array` even with `as_numpy`."""
    found: list[Any] = []
    for at, first in enumerate(calls[0].arguments):
        column = [call.arguments[at] for call in calls]
        if options.as_list:
            found.append(column)
        elif type(first) is dict:
            found.append({k: _stacked([x[k] for x in column], options, on_loop) for k in first})
        else:
            found.append(_stacked(column, options, on_loop))
    return found


def _stacked(items: list[Item], options: Batching, on_loop: bool) -> Any:
    first, rows = items[0], [item.values for item in items]
    shape, dtype, pad = first.values.shape, first.values.dtype, first.pad
    size = first.values.size
    if pad is not None:
        longest = max(rows, key=len)
        shape, size = longest.shape, longest.size
    shape = (len(rows), *shape)
    is_small = len(rows) * size * dtype.itemsize <= SMALL_BYTES
    if first.device is not CPU or (on_loop and not is_small):
        inputs, work = [item.array() for item in items], work_of(len(rows), size, dtype)
        return dispatch.call(
            STACK, inputs, shape, dtype, {"pad": pad}, device=first.device, work=work
        )
    if is_small and pad is None:
        batch = np.array(rows, dtype)
    else:
        _stack(CPU.backend, *rows, pad=pad, out=(batch := CPU.backend.empty(shape, dtype)))
    return batch if options.as_numpy else adopted(batch)
