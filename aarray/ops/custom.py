"""`apply`: the user's own function as an operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dtypes, geometry, host, placement, recording, submission
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import as_device
from aarray.core.gradients import INPUTS, JointRule, Y
from aarray.core.handle import array_of, is_array
from aarray.core.holding import read_only
from aarray.core.operators import Op

if TYPE_CHECKING:
    from aarray.array import Array


def _users_grad(
    g: Array, y: Array, inputs: list[Array], grad: Callable[..., Any]
) -> list[Array | None]:
    returned = grad(g, y, *inputs)
    found = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(found) != len(inputs):
        raise ValueError(f"apply: grad returned {len(found)} gradients for {len(inputs)} arrays")
    for position, (gradient, x) in enumerate(zip(found, inputs, strict=True)):
        if gradient is not None:
            # A copy, since the caller of `autograd.grad` may write to it.
            own = aa.copy(gradient) if is_array(gradient) else host.copied("apply", gradient)
            if own.shape != x.shape:
                raise ValueError(
                    f"apply: grad returned shape {own.shape} for array {position}, of {x.shape}"
                )
            found[position] = own
    return found


# These name the operation on the tape. `_Apply` does the work.
APPLY = Op("apply", lambda backend, *inputs, fn: fn(*inputs), grad="give it one with grad=")
APPLY_WITH_GRAD = Op("apply", APPLY.kernel, grad=JointRule(_users_grad, Y, INPUTS))


def apply(
    fn: Callable[..., Any],
    /,
    *arrays: Any,
    shape: Any = None,
    dtype: Any = None,
    grad: Callable[..., Any] | None = None,
) -> Array:
    """Run `fn` once, on a worker, with read-only NumPy views of the arrays.

    A `shape` or `dtype` that is given is checked. One that is not is known once awaited.
    A backward pass calls `grad(head, result, *arrays)` with arrays, for each input's gradient.
    """
    if not callable(fn) or inspect.iscoroutinefunction(fn):
        raise TypeError(f"apply: fn must be a plain function, not {fn!r}")
    if grad is not None and (not callable(grad) or inspect.iscoroutinefunction(grad)):
        raise TypeError(f"apply: grad must be a plain function, not {grad!r}")
    inputs = placement.together("apply", [host.as_array("apply", x) for x in arrays])
    chunk = Chunk(
        None if shape is None else geometry.as_shape("apply", shape),
        None if dtype is None else dtypes.as_dtype(dtype, "apply", any_order=True),
        inputs[0].device.results if inputs else as_device(None, "apply"),
    )
    result = array_of(chunk)
    name = f"apply({getattr(fn, '__name__', type(fn).__name__)})"
    job = _Apply(name, fn, [x._ref() for x in inputs], chunk)
    submission.record(name, job, [x._chunk for x in inputs], (result,))
    op = APPLY if grad is None else APPLY_WITH_GRAD
    return recording.derived(op, inputs, {"grad": grad}, result)


class _Apply(submission.ArrayJob):
    __slots__ = ("_fn", "_inputs", "_name", "_output")

    may_wait = can_replay = True

    def __init__(
        self, name: str, fn: Callable[..., Any], inputs: Sequence[Ref], output: Chunk
    ) -> None:
        self._name = name
        self._fn = fn
        self._inputs = inputs
        self._output = output

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self._inputs, [(self._output, None)]

    def run(self) -> None:
        name, chunk = self._name, self._output
        backend = chunk.device.backend
        backend.prepare()
        returned = self._fn(*(read_only(source.data(view)) for source, view in self._inputs))
        if returned is None:
            raise TypeError(f"{name}: the function returned None, not an array")
        gpu, copy = chunk.device.gpu, backend.copy
        if gpu is not None and gpu.is_buffer(returned):
            values, dtype = returned, dtypes.as_dtype(returned.dtype, name)
        else:
            values, dtype = self._on_host(returned)
            copy = copy if gpu is None else gpu.transfer
        if chunk.shape is not None and values.shape != chunk.shape:
            raise ValueError(f"{name}: the result has shape {values.shape}, not {chunk.shape}")
        if chunk.dtype is not None and dtype != chunk.dtype:
            raise TypeError(f"{name}: the result has dtype {dtype}, not {chunk.dtype}")
        # Always a copy: the function may have returned an input, or something that it keeps.
        buffer = backend.empty(values.shape, dtype)
        copy(buffer, values)
        chunk.install(buffer)

    def _on_host(self, returned: Any) -> tuple[Any, dtypes.DType]:
        name, wanted = self._name, self._output.dtype
        values, dtype = host.to_numpy(name, returned)
        leaf = host.first_leaf(returned)
        if wanted is not None and (leaf is None or host.scalar_type(leaf)):
            # Python's numbers have a kind, but no precision. An empty list has neither.
            kind = type(values.flat[0].item()) if values.size else bool
            return host.to_numpy(name, returned, dtypes.promote(name, (wanted, kind)))
        return values, dtype
