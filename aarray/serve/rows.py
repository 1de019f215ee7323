"""What a function returned for a batch, split into an answer for each caller."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import dispatch, host
from aarray.core.devices import Backend, Buffer
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.ops import creation
from aarray.serve.items import COMMON_DTYPES, CPU, NO_GRADIENT, SMALL_BYTES, adopted, work_of

if TYPE_CHECKING:
    from aarray.array import Array


def _rows(backend: Backend, batch: Buffer) -> Any:
    rows = [batch[position, ...] for position in range(len(batch))]
    return rows if len(rows) > 1 else rows[0]


# Dispatch copies a result that is a view of an input, so this gives new memory.
SPLIT = Op("batched rows", _rows, grad=NO_GRADIENT)


def listed(name: str, returned: Any, count: int) -> list[Any]:
    """The answers of a function that takes lists."""
    is_table = hasattr(returned, "keys") and getattr(returned, "ndim", None) != 1
    if is_table or isinstance(returned, str | bytes | Set) or not isinstance(returned, Iterable):
        raise TypeError(
            f"{name}: with as_list, the function must return a sequence with a result for each "
            f"item, not {type(returned).__name__}"
        )
    answers = list(returned)
    if len(answers) != count:
        raise ValueError(
            f"{name}: the function must return a result for each of the batch's {count} items, "
            f"but it returned {len(answers)}. For several outputs, return zip(...) of them."
        )
    return answers


def may_be_outputs(returned: Any, count: int) -> bool:
    """Whether the n results for n items could as well be n outputs, each for the whole batch."""
    if count == 1 or not isinstance(returned, list):
        return count > 1 and isinstance(returned, tuple)
    return all(_may_have_rows(each, count) for each in returned)


def _may_have_rows(value: Any, count: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == count
    shape = value._shape if is_array(value) else getattr(value, "shape", ())
    return shape is None or (isinstance(shape, tuple) and shape[:1] == (count,))


class Rows:
    """The arrays in what a function returned. Call `split`, wait for its tasks, then `answers`."""

    __slots__ = ("_as_numpy", "_count", "_name", "_parts", "_returned", "lists", "outputs")

    def __init__(self, name: str, returned: Any, count: int, as_numpy: bool) -> None:
        self._name, self._returned, self._count, self._as_numpy = name, returned, count, as_numpy
        self.outputs: list[Any] = []  # Each an Array or an ndarray.
        self.lists: list[Any] = []  # Those that were lists, which may be of outputs by mistake.
        self._parts: list[Any] = []
        self._collect(returned, in_tuple=False)

    def _collect(self, value: Any, in_tuple: bool) -> None:
        if is_array(value) or (type(value) is np.ndarray and value.dtype in COMMON_DTYPES):
            self.outputs.append(value)
        elif isinstance(value, tuple) and not in_tuple:
            for each in value:
                self._collect(each, in_tuple=True)
        elif isinstance(value, Mapping):
            for each in value.values():
                self._collect(each, in_tuple=False)
        else:
            self.outputs.append(self._converted(value))
            if isinstance(value, list):
                self.lists.append(self.outputs[-1])

    def _converted(self, value: Any) -> Any:
        name, count = self._name, self._count
        # Before converting, which fails for outputs of different shapes. One output converts.
        if isinstance(value, list) and len(value) not in (1, count):
            raise ValueError(
                f"{name}: a list needs a row for each of the batch's {count} items, but it has "
                f"{len(value)}. If these are several outputs, return tuple(...) of them."
            )
        if is_array(host.first_leaf(value)):
            return creation.asarray(value)
        if not (isinstance(value, list) or hasattr(value, "__array__")):
            raise TypeError(
                f"{name}: the function must return an array, or a tuple or dict of arrays, not "
                f"{type(value).__name__}. With as_list=True, results may be any objects."
            )
        if (torch := sys.modules.get("torch")) and isinstance(host.first_leaf(value), torch.Tensor):
            value = _from_pytorch(value)
        if self._as_numpy:
            host.refuse_masked(name, value)
            return host.read(name, value)
        values, dtype = host.to_numpy(name, value)
        return values.astype(dtype, copy=False)

    def split(self) -> list[engine.Task[Any]]:
        """Take the rows as they are now, or line up to. Blocks if a shape is still unknown."""
        tasks: list[engine.Task[Any]] = []
        for x in self.outputs:
            if x.shape[:1] != (self._count,):
                raise ValueError(
                    f"{self._name}: a result needs a row for each of the batch's {self._count} "
                    f"items, but it has shape {x.shape}"
                )
        for x in self.outputs:
            part: Any
            if not is_array(x):
                host.warn_of_copy(self._name, x.nbytes, "Return an Array, or use a plain function.")
                part = self._copied(x)
            elif x._chunk.device is CPU and x.nbytes <= SMALL_BYTES and not x._chunk.is_sparse:
                tasks.append(part := dispatch.fetch(SPLIT.name, x, self._copied))
            elif self._as_numpy:
                tasks += (part := [row.numpy() for row in self._queued(x)])
            else:
                part = self._queued(x)
                tasks.append(part[0].wait_to_read())  # One operation makes all.
            self._parts.append(part)
        return tasks

    def _copied(self, values: Any) -> list[Any]:
        if not self._as_numpy:
            return [adopted(values[at, ...].copy()) for at in range(self._count)]
        return [row.copy() for row in values] if values.ndim > 1 else list(values)

    def _queued(self, x: Array) -> list[Array]:
        work = work_of(self._count, x.size // self._count, x.dtype)
        return dispatch.call_many(SPLIT, (x,), [(x.shape[1:], x.dtype)] * self._count, work=work)

    def answers(self) -> list[Any]:
        """For each caller, the structure that was returned, with rows in memory of their own."""
        columns: list[list[Any]] = []
        for part in self._parts:
            if type(part) is not list:
                part = part.result()
            elif isinstance(part[0], engine.Task):
                fetched = [task.result() for task in part]
                part = [row if row.ndim else row[()] for row in fetched]
            columns.append(part)
        if self.outputs and self._returned is self.outputs[0]:
            return columns[0]
        return self._packed(self._returned, iter(columns), in_tuple=False)

    def _packed(self, value: Any, columns: Iterator[list[Any]], in_tuple: bool) -> list[Any]:
        callers = range(self._count)
        if isinstance(value, tuple) and not in_tuple:
            pack = getattr(value, "_make", tuple)  # A named tuple keeps its names.
            parts = [self._packed(each, columns, in_tuple=True) for each in value]
            return [pack(part[at] for part in parts) for at in callers]
        if isinstance(value, Mapping):
            named = {key: self._packed(x, columns, in_tuple=False) for key, x in value.items()}
            return [{key: part[at] for key, part in named.items()} for at in callers]
        return next(columns)


def _from_pytorch(value: Any) -> Any:
    """No gradient flows through a batch, so a tensor that requires one counts by its values."""
    if isinstance(value, list | tuple):
        return list(map(_from_pytorch, value))
    return host.to_numpy("batched", value.detach().cpu())[0]
