"""Items into a batch, and a batch's result into rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dispatch, host, recording
from aarray.core.devices import Backend, Buffer, Device, as_device
from aarray.core.dtypes import DType
from aarray.core.handle import is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops import creation

if TYPE_CHECKING:
    from aarray.array import Array

_WORK_PER_ROW = 1024
_NO_GRADIENT = "a batch belongs to no caller's tape"


def _stack(backend: Backend, *items: Buffer, out: Buffer) -> None:
    for position, item in enumerate(items):
        backend.copy(out[position, ...], item)


def _rows(backend: Backend, batch: Buffer) -> Any:
    rows = [batch[position, ...] for position in range(len(batch))]
    return rows if len(rows) > 1 else rows[0]


# Dispatch copies a result that is a view of an input, so TAKE and SPLIT give new memory.
TAKE = Op("batched item", lambda backend, item: item, grad=_NO_GRADIENT)
STACK = Op("batched stack", _stack, fills=True, grad=_NO_GRADIENT)
SPLIT = Op("batched rows", _rows, grad=_NO_GRADIENT)


class Item:
    """A private copy of one argument, with the value that it had at the call."""

    __slots__ = ("device", "values")

    def __init__(self, name: str, given: Any) -> None:
        recording.require_constant(name, given)
        # The copy is not on "cpu_shared", where each would take a file descriptor.
        if is_array(host.first_leaf(given)):
            x = creation.asarray(given)
            self.device: Device = x.device
            self.values = dispatch.call(TAKE, (x,), x._shape, x._dtype)
        else:
            self.device = as_device(None, name)
            self.values = host.copied(name, given, device=self.device.results)

    def kind(self) -> Hashable:
        """Equal for items that can be stacked. The values must be ready."""
        return self.values.shape, self.values.dtype, self.device


def stacked(items: Sequence[Item]) -> Array:
    first = items[0]
    shape = (len(items), *first.values.shape)
    inputs = [item.values for item in items]
    work = len(items) * _work(first.values.size, first.values.dtype)
    return dispatch.call(STACK, inputs, shape, first.values.dtype, device=first.device, work=work)


def _work(row_size: int, dtype: DType) -> float:
    return row_size * relative_cost(dtype) + _WORK_PER_ROW


def outputs(returned: Any) -> tuple[Any, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def results(name: str, returned: Any, count: int) -> list[Array]:
    """What the function returned for `count` items, one value or a tuple of them, as arrays."""
    found = []
    for value in outputs(returned):
        # Before converting, which fails for outputs of different shapes. One output converts.
        if isinstance(value, list) and len(value) not in (1, count):
            raise ValueError(
                f"{name}: a list needs a row for each of the batch's {count} items, but it has "
                f"{len(value)}. If these are several outputs, return tuple(...) of them."
            )
        if is_array(host.first_leaf(value)):
            found.append(creation.asarray(value))
        elif isinstance(value, list | np.ndarray) or hasattr(value, "__array__"):
            found.append(host.copied(name, value))
        else:
            raise TypeError(
                f"{name}: the function must return an array or a tuple of arrays, "
                f"not {type(value).__name__}"
            )
    return found


def split(name: str, result: Array, count: int) -> list[Array]:
    """The rows of `result`, made by one operation, each with its own memory and variable."""
    if result.shape[:1] != (count,):
        raise ValueError(
            f"{name}: a result needs a row for each of the batch's {count} items, "
            f"but it has shape {result.shape}"
        )
    work = count * _work(result.size // count, result.dtype)
    return dispatch.call_many(
        SPLIT, (result,), [(result.shape[1:], result.dtype)] * count, work=work
    )
