"""`apply`: the user's own function as an operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

import aarray as aa
from aarray.core import capture, dtypes, geometry, host, placement, recording, submission
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import as_device
from aarray.core.gradients import INPUTS, JointRule, Y
from aarray.core.handle import Handle, array_of, is_array
from aarray.core.holding import read_only
from aarray.core.operators import Op
from aarray.interop.nesting import Slot, replaced

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike


def _users_grad(
    g: Any,
    y: Any,
    operands: list[Array],
    grad: Callable[..., Any],
    positional: int | None = None,
    has_several: bool = False,
    keywords: dict[str, Any] | None = None,
    scalars: dict[int, Any] | None = None,
) -> list[Array | None]:
    if has_several:  # The tape gives lists, but not of one.
        g, y = ((x,) if is_array(x) else tuple(x) for x in (g, y))
    inputs = operands[:positional]
    returned = grad(g, y, *inputs, **_filled(keywords or {}, operands, scalars or {}))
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
    return found + [None] * (len(operands) - len(inputs))


# These name the operation on the tape. `_Apply` does the work.
APPLY = Op("apply", lambda backend, *inputs, fn: fn(*inputs), grad="give it one with grad=")
APPLY_WITH_GRAD = Op("apply", APPLY.kernel, grad=JointRule(_users_grad, Y, INPUTS))


@overload
def apply(
    fn: Callable[..., Any],
    /,
    *arrays: ArrayLike,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    grad: Callable[..., Any] | None = None,
    outputs: None = None,
    **kwargs: Any,
) -> Array: ...
@overload
def apply(
    fn: Callable[..., Any],
    /,
    *arrays: ArrayLike,
    shape: Sequence[ShapeLike | None] | None = None,
    dtype: DTypeLike | Sequence[DTypeLike | None] | None = None,
    grad: Callable[..., Any] | None = None,
    outputs: int,
    **kwargs: Any,
) -> tuple[Array, ...]: ...
def apply(
    fn: Callable[..., Any],
    /,
    *arrays: ArrayLike,
    shape: ShapeLike | Sequence[ShapeLike | None] | None = None,
    dtype: DTypeLike | Sequence[DTypeLike | None] | None = None,
    grad: Callable[..., Any] | None = None,
    outputs: int | None = None,
    **kwargs: Any,
) -> Array | tuple[Array, ...]:
    """Use any NumPy function as an operator: it runs on a worker, and the call gives an array.

    For a function that writes in place, or whose result is not an array, see `run`.

    Parameters
    ----------
    fn : callable
        A plain function, which may block. It is called once, as ``fn(*arrays, **kwargs)``, with
        read-only NumPy views, or CuPy's on a GPU. What it returns is copied.
    *arrays : array_like
        Each is made an array, and counts with its value as of this call.
    shape : int or tuple of int, optional
        The result's shape, which is checked. Without it, await the result before computing with
        it, or the next operator blocks. With `outputs`, a list with an entry or None for each.
    dtype : dtype, optional
        The same for the dtype. With `outputs`, one dtype may stand for all.
    grad : callable, optional
        A backward pass calls ``grad(head, result, *arrays, **kwargs)`` with aarray's arrays. It
        returns a gradient or None for each of `arrays`, and none for the keywords. With `outputs`,
        ``head`` and ``result`` are tuples.
    outputs : int, optional
        The number of results, if `fn` returns a tuple or list of arrays.
    **kwargs
        An `Array` or an ndarray of numbers, also inside tuples, lists and dicts, is treated as
        `arrays` are. Any other value arrives as it is. For a keyword of the function's own that
        has one of the names above, use ``functools.partial``.

    Returns
    -------
    Array or tuple of Array
        A tuple if `outputs` is given. If nobody can reach the results before `fn` starts, it never
        runs.

    Raises
    ------
    ValueError, TypeError
        At the wait for any result, if one does not have the given shape or dtype. An exception in
        `fn` is raised there too.

    Examples
    --------
    >>> values, counts = aa.apply(np.unique, [3, 1, 3], return_counts=True, outputs=2)
    >>> await values.tolist(), await counts.tolist()
    ([1, 3], [1, 2])
    """
    if not callable(fn) or inspect.iscoroutinefunction(fn):
        raise TypeError(f"apply: fn must be a plain function, not {fn!r}")
    if grad is not None and (not callable(grad) or inspect.iscoroutinefunction(grad)):
        raise TypeError(f"apply: grad must be a plain function, not {grad!r}")
    forms = [
        (
            None if shape is None else geometry.as_shape("apply", shape),
            None if dtype is None else dtypes.as_dtype(dtype, "apply", any_order=True),
        )
        for shape, dtype in _for_each_output(outputs, shape, dtype)
    ]
    operands = [host.as_array("apply", x) for x in arrays]
    scalars: dict[int, Any] = {}  # By their slots, which count down from -1.

    def note(value: Any) -> Any:
        if isinstance(value, capture.RuntimeScalar):
            scalars[-1 - len(scalars)] = value
            return Slot(-len(scalars))
        if not is_array(value) and (type(value) is not np.ndarray or value.dtype.kind in "mMOSTUV"):
            return value
        if grad is not None and (recorder := recording.active()) and recorder.follows(value):
            raise TypeError(
                "apply: grad gives no gradient for a keyword argument, but one is being recorded. "
                "Pass that array by position, or use detach()."
            )
        operands.append(host.as_array("apply", value))
        return Slot(len(operands) - 1)

    keywords = replaced(kwargs, (Handle, np.ndarray, capture.RuntimeScalar), note)
    inputs = placement.together("apply", operands)
    device = inputs[0].device.results if inputs else as_device(None, "apply")
    chunks = [Chunk(*form, device) for form in forms]
    results = [*map(array_of, chunks)]
    name = f"apply({getattr(fn, '__name__', type(fn).__name__)})"
    job = _Apply(name, fn, [x._ref() for x in inputs], chunks)
    job.positional, job.keywords, job.has_several = len(arrays), keywords, outputs is not None
    noting = capture.current()
    job.scalars = {
        at: noting.defer(x.getter()) if noting else float(x) for at, x in scalars.items()
    }
    submission.record(name, job, [x._chunk for x in inputs], results)
    if recorder := recording.active():
        op = APPLY if grad is None else APPLY_WITH_GRAD
        how = {"positional": len(arrays), "has_several": job.has_several, "scalars": scalars}
        recorder.create(op, inputs, {"grad": grad, "keywords": keywords, **how}, lambda: results)
    return results[0] if outputs is None else tuple(results)


def _for_each_output(outputs: int | None, shape: Any, dtype: Any) -> Iterable[tuple[Any, Any]]:
    if outputs is None:
        return [(shape, dtype)]
    if isinstance(outputs, bool) or not isinstance(outputs, int | np.integer):
        raise TypeError(f"apply: outputs must be the number of results, not {outputs!r}")
    if outputs < 1:
        raise ValueError(f"apply: outputs must be at least 1, not {outputs}. For none, use aa.run.")
    shapes = [None] * outputs if shape is None else shape
    types = dtype if isinstance(dtype, list | tuple) else [dtype] * outputs
    for argument, given in (("shape", shapes), ("dtype", types)):
        if not isinstance(given, list | tuple) or len(given) != outputs:
            raise ValueError(
                f"apply: with outputs={outputs}, {argument} needs an entry or None for each "
                f"result, not {given!r}"
            )
    return zip(shapes, types, strict=True)


class _Apply(submission.ArrayJob):
    __slots__ = (
        "_fn",
        "_inputs",
        "_name",
        "_outputs",
        "has_several",
        "keywords",
        "positional",
        "scalars",
    )

    may_wait = can_replay = True
    has_several: bool
    positional: int  # How many of the inputs are. The others fill slots in `keywords`.
    keywords: dict[str, Any]
    scalars: dict[int, Any]  # For the other slots: a compiled function's floats, set at each call.

    def __init__(
        self, name: str, fn: Callable[..., Any], inputs: Sequence[Ref], outputs: list[Chunk]
    ) -> None:
        self._name = name
        self._fn = fn
        self._inputs = inputs
        self._outputs = outputs

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self._inputs, [(chunk, None) for chunk in self._outputs]

    def run(self) -> None:
        name, chunks = self._name, self._outputs
        chunks[0].device.backend.prepare()
        views = [read_only(source.data(view)) for source, view in self._inputs]
        keywords = _filled(self.keywords, views, self.scalars)
        returned = self._fn(*views[: self.positional], **keywords)
        if not self.has_several:
            self._store(name, chunks[0], returned)
            return
        is_sequence = isinstance(returned, tuple | list)
        if not is_sequence or len(returned) != len(chunks):
            found = f"{len(returned)} values" if is_sequence else f"one {type(returned).__name__}"
            raise (ValueError if is_sequence else TypeError)(
                f"{name}: outputs={len(chunks)} needs a tuple or list of that many arrays, "
                f"but the function returned {found}"
            )
        for position, (chunk, each) in enumerate(zip(chunks, returned, strict=True)):
            self._store(f"{name}, output {position}", chunk, each)

    def _store(self, name: str, chunk: Chunk, returned: Any) -> None:
        if returned is None:
            raise TypeError(f"{name}: the function returned None, not an array")
        backend = chunk.device.backend
        gpu, copy = chunk.device.gpu, backend.copy
        if gpu is not None and gpu.is_buffer(returned):
            values, dtype = returned, dtypes.as_dtype(returned.dtype, name)
        else:
            values, dtype = _on_host(name, returned, chunk.dtype)
            copy = copy if gpu is None else gpu.transfer
        if chunk.shape is not None and values.shape != chunk.shape:
            raise ValueError(f"{name}: the result has shape {values.shape}, not {chunk.shape}")
        if chunk.dtype is not None and dtype != chunk.dtype:
            raise TypeError(f"{name}: the result has dtype {dtype}, not {chunk.dtype}")
        # Always a copy: the function may have returned an input, or something that it keeps.
        buffer = backend.empty(values.shape, dtype)
        copy(buffer, values)
        chunk.install(buffer)


def _filled(keywords: dict[str, Any], inputs: Sequence[Any], scalars: dict[int, Any]) -> Any:
    def value(slot: Slot) -> Any:
        return scalars[slot.position] if slot.position in scalars else inputs[slot.position]

    return replaced(keywords, (Slot,), value)


def _on_host(name: str, returned: Any, wanted: dtypes.DType | None) -> tuple[Any, dtypes.DType]:
    values, dtype = host.to_numpy(name, returned)
    leaf = host.first_leaf(returned)
    if wanted is not None and (leaf is None or host.scalar_type(leaf)):
        # Python's numbers have a kind, but no precision. An empty list has neither.
        kind = type(values.flat[0].item()) if values.size else bool
        return host.to_numpy(name, returned, dtypes.promote(name, (wanted, kind)))
    return values, dtype
