"""Queues a call of one of NumPy's own functions as one operation, which runs on the host."""

from __future__ import annotations

import copy
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import capture, dispatch, dtypes, geometry, host, placement, recording, transfer
from aarray.core.devices import Backend, as_device
from aarray.core.dtypes import FLOAT64, DType
from aarray.core.geometry import MAX_DIMENSIONS, Shape
from aarray.core.handle import is_array, known_shape
from aarray.core.holding import read_only
from aarray.core.operators import Op
from aarray.interop.nesting import Slot

if TYPE_CHECKING:
    from aarray.array import Array

#: From a call's name and its arguments by name, the shape of each result.
ShapeRule = Callable[[str, Mapping[str, Any]], Shape]

_COST = 128  # Per element, where the shapes are known. It must cover the dearest, such as `i0`.
_LONGEST_OPTION = 64  # A list of integers up to this long may be axes or a shape, so it stays one.
_PROBE_LENGTH = 3  # The least that `gradient` takes.


class Call:
    """A call of `function`, with its arguments as they are now and a slot for each array.

    Unless `numpy_types`, floats follow aarray's rules: Python's own have no precision, and results
    have that of the floating arrays, or else the default. `keeps_lists` is for a function to which
    nested lists mean something other than an array. Without `has_options`, no list is an option.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        numpy_types: bool = False,
        keeps_lists: bool = False,
        has_options: bool = True,
    ) -> None:
        self.__name__, self._function, self._keeps_lists = name, function, keeps_lists
        self._default_float = (
            None if numpy_types or dtypes.follows_numpy() else dtypes.default_float()
        )
        self._longest_option = _LONGEST_OPTION if has_options else 0
        self._arrays: list[Array] = []
        self._from_lists: set[int] = set()
        self._scalar_dtypes: list[DType] = []
        self._scalars: dict[str, Any] = {}  # A compiled function's floats, set at each call.
        self._calls_back = False
        self._values = _mapped((tuple(args), tuple(kwargs.values())), self._noted)
        self._keywords = tuple(kwargs)
        self._count = 1

    def _noted(self, value: Any) -> Any:
        name = self.__name__
        if type(value) is capture.RuntimeScalar:
            self._scalars[str(slot := -1 - len(self._scalars))] = value
            return Slot(slot)
        if isinstance(value, list):
            if self._keeps_lists or not _is_data(value, self._longest_option):
                return value
            try:
                value = host.on_cpu(name, value, None, FLOAT64)
            except ValueError:  # It is ragged, as a list of bins may be.
                return value
            self._from_lists.add(len(self._arrays))
        elif isinstance(value, np.generic):
            self._scalar_dtypes.append(dtypes.as_dtype(value.dtype, name))
            return value
        elif isinstance(value, tuple | str | type):
            return value
        elif not is_array(value):
            if not (hasattr(value, "__array__") or isinstance(value, Sequence)):
                self._calls_back |= callable(value)
                return value
            value = host.on_cpu(name, value, None)
        self._arrays.append(value)
        return Slot(len(self._arrays) - 1)

    def __call__(self, *buffers: Any, **scalars: Any) -> list[Any]:
        """The results, as ndarrays."""
        returned, precision = self._run([*map(read_only, buffers)], scalars)
        results = [_typed(self.__name__, np.asarray(x), precision) for x in _flattened(returned)]
        if len(results) != self._count:
            raise ValueError(f"{self.__name__}: gave {len(results)} results, not {self._count}")
        return results

    def _run(self, buffers: list[Any], scalars: Mapping[str, Any]) -> tuple[Any, DType | None]:
        precision = self._default_float
        if precision is not None:
            strong = [x.dtype for at, x in enumerate(buffers) if at not in self._from_lists]
            floats = [t for t in (*strong, *self._scalar_dtypes) if dtypes.kind(t) in "fc"]
            if floats:
                precision = dtypes.real_part(dtypes.promote(self.__name__, floats))
            for at in self._from_lists:
                buffers[at] = _typed(self.__name__, buffers[at], precision)

        def filled(value: Any) -> Any:
            if type(value) is not Slot:
                return value
            return buffers[value.position] if value.position >= 0 else scalars[str(value.position)]

        args, values = _mapped(self._values, filled)
        return self._function(*args, **dict(zip(self._keywords, values, strict=True))), precision

    def _probed(self, arrays: Sequence[Array]) -> list[DType] | None:
        """The results' dtypes, from a call on a few elements. NumPy's TypeError is raised now."""
        if (samples := _samples(arrays)) is None:
            return None
        probe = copy.copy(self)
        if "ddof" in self._keywords:  # NumPy would warn that the samples are too few.
            probe._function = lambda *args, ddof, **kwargs: self._function(*args, **kwargs)
        with np.errstate(all="ignore"), suppress(ValueError, IndexError):
            return [x.dtype for x in probe(*samples, **dict.fromkeys(self._scalars, 1.0))]
        return None

    def _taken(self) -> tuple[list[Array], dict[str, Any]]:
        """The operands and parameters. Queued work must not keep arrays alive, so they leave."""
        arrays, self._arrays = self._arrays, []
        scalars, self._scalars = self._scalars, dict.fromkeys(self._scalars)
        return arrays, scalars

    def create(
        self,
        count: int = 1,
        shape: Shape | None = None,
        dtype: DType | None = None,
        cost: float = _COST,
    ) -> list[Array]:
        """Queue it, for `count` new arrays. With a `shape`, their dtypes are settled too."""
        name, self._count = self.__name__, count
        arrays, scalars = self._taken()
        found = self._probed(arrays) if shape is not None and dtype is None else None
        forms = [(shape, found[at] if found else dtype) for at in range(count)]
        placed = [x for x in arrays if placement.home([x]) is not None]
        placement.require_together(name, placed)
        home = placement.home(placed) or as_device(None, name)
        work = math.inf
        if shape is not None and cost < math.inf and (found or dtype is not None):
            work = cost * max(math.prod(shape), *(x.size for x in arrays), 1)

        def run() -> list[Array]:
            inputs = [transfer.on_host(name, x) for x in arrays]
            place = home if home.gpu is None else as_device("cpu", name)
            if self._calls_back:  # The user's function may block.
                with aa.default_device(place):
                    made = [*aa.apply(self, *inputs, outputs=count, **scalars)]
            else:
                parameters = {"call": self, **_deferred(scalars)}
                op = _op(name, _create)
                made = dispatch.call_many(op, inputs, forms, parameters, device=place, work=work)
            return made if place is home else [transfer.moved(name, x, home) for x in made]

        if recorder := recording.active():
            return recorder.create(_op(name, _create), arrays, {}, run)
        return run()

    def update(self, is_elementwise: bool = False) -> Array:
        """Queue it as a write to its first array, and return that.

        Of one that `is_elementwise`, the caller has checked the shapes that are known.
        """
        name = self.__name__
        (target, *arrays), scalars = self._taken()
        placement.require_together(name, [target, *(x for x in arrays if placement.home([x]))])
        check: Callable[..., None] | None = _rehearse
        work = math.inf
        if (samples := _samples([target, *arrays])) is not None:
            with np.errstate(all="ignore"), suppress(ValueError, IndexError):
                self._run(samples, dict.fromkeys(scalars, 1.0))  # For NumPy's TypeError.
            if is_elementwise:
                check, work = None, _COST * target.size

        def run() -> Array:
            here, *inputs = (transfer.on_host(name, x) for x in (target, *arrays))
            parameters = {"call": self, **_deferred(scalars)}
            op = _op(name, _update)
            dispatch.update(op, here, inputs, parameters, check=check, work=work)
            return target if here is target else transfer.store(name, target, here)

        if recorder := recording.active():
            return recorder.update(_op(name, _update), target, arrays, {}, run)
        return run()


def _samples(arrays: Sequence[Array]) -> list[Any] | None:
    """Small stand-ins. Zero is a valid index, and a mask of true leaves no mean empty."""
    if any(known_shape(x) is None or x._chunk.dtype is None for x in arrays):
        return None
    return [
        np.full([min(max(n, 1), _PROBE_LENGTH) for n in x.shape], x.dtype.kind == "b", x.dtype)
        for x in arrays
    ]


@functools.cache
def _op(name: str, kernel: Callable[..., Any]) -> Op:
    reason = "NumPy's own function computes it. Use aa.apply with grad=, or detach() its input"
    return Op(name, kernel, grad=reason)


def _deferred(scalars: Mapping[str, Any]) -> dict[str, Any]:
    noting = capture.current()
    return {key: noting.defer(x.getter()) if noting else float(x) for key, x in scalars.items()}


def _create(backend: Backend, *buffers: Any, call: Call, **scalars: Any) -> Any:
    results = call(*buffers, **scalars)
    return results if len(results) > 1 else results[0]


def _update(backend: Backend, target: Any, *buffers: Any, call: Call, **scalars: Any) -> None:
    call._run([target, *buffers], scalars)


def _rehearse(backend: Backend, target: Any, *buffers: Any, **parameters: Any) -> None:
    """So that a bad index fails before the target has changed. Untouched zeros cost nothing."""
    with np.errstate(all="ignore"):
        _update(backend, np.zeros(target.shape, target.dtype), *buffers, **parameters)


def _mapped(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """A copy of nested lists, tuples and slices, with `change` of each value, outermost first."""
    value = change(value)
    if isinstance(value, slice):
        return slice(*_mapped((value.start, value.stop, value.step), change, depth))
    if not isinstance(value, list | tuple):
        return value
    if depth > MAX_DIMENSIONS + 2:
        raise ValueError(f"the lists are nested more than {MAX_DIMENSIONS} deep")
    is_flat = {bool, int, float, complex}.issuperset(map(type, value))
    items = value if is_flat else [_mapped(x, change, depth + 1) for x in value]
    return list(items) if isinstance(value, list) else tuple(items)


def _is_data(items: list[Any], longest_option: int) -> bool:
    """Whether it holds only Python's numbers, and cannot be an option."""
    level, count = items, 0
    for _ in range(MAX_DIMENSIONS):
        count, kinds = count + len(level), set(map(type, level))
        if not kinds or not kinds <= {list, tuple}:
            is_long = count > longest_option
            return kinds <= {bool, int, float, complex} and (is_long or not kinds <= {int})
        level = [x for row in level for x in row]
    return False


def _flattened(returned: Any) -> Iterator[Any]:
    if not isinstance(returned, tuple):
        yield returned
        return
    for part in returned:
        yield from part if isinstance(part, list) else [part]


def _typed(name: str, values: Any, precision: DType | None) -> Any:
    kind = dtypes.kind(dtypes.as_dtype(values.dtype, name))
    if precision is None or kind not in "fc" or values.dtype == precision:
        return values
    wanted = dtypes.accumulator(precision) if kind == "f" else dtypes.complex_of(precision)
    return values.astype(wanted, copy=False)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Before NumPy 2.4, those written in C have no signature.
        return None


def queue(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    count: Callable[[Mapping[str, Any]], int] = lambda _: 1,
    shape: ShapeRule | None = None,
    **how: bool,
) -> list[Array]:
    """The results of `function(*args, **kwargs)`, which is NumPy's. Its `out` must be an Array."""
    given, out = dict(kwargs), None
    if (signature := _signature(function)) is not None:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        given, out = bound.arguments, bound.arguments.get("out")
        if "out" in kwargs:
            kwargs = {**kwargs, "out": None}
        elif out is not None:
            given["out"] = None
            args, kwargs = bound.args, bound.kwargs
    if given.get("dtype") is not None:
        dtypes.as_dtype(given["dtype"], name)
        how["numpy_types"] = True
    call = Call(name, function, args, kwargs, **how)
    return deliver(call, count(given), known(shape, name, given), out)


def for_option(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> list[Array]:
    """NumPy's call in place of aarray's own function of that name."""
    function = getattr(np, name)
    if name == "fill_diagonal":
        return [Call(name, function, args, options).update()]
    if name == "histogram":
        return queue(name, function, args, options, lambda _: 2)
    shape = None if name in ("cov", "pad") else reduced_shape
    return queue(name, function, args, options, shape=shape)


def deliver(call: Call, count: int, shape: Shape | None, out: Any) -> list[Array]:
    """Queue `call` into new arrays, or into `out` if there is one."""
    if out is None:
        return call.create(count, shape)
    name = call.__name__
    require_target(name, out)
    if shape not in (None, out.shape):
        raise ValueError(f"{name}: the result has shape {shape}, but out has {out.shape}")
    if shape is not None:
        return [aa.copyto(out, call.create(1, shape)[0])]
    function, wanted, dtype = call._function, out.shape, out.dtype

    def into(*args: Any, **kwargs: Any) -> Any:
        result = np.asarray(function(*args, **kwargs))
        if result.shape != wanted:
            raise ValueError(f"{name}: the result has shape {result.shape}, but out has {wanted}")
        dtypes.require_same_kind_cast(name, result.dtype, dtype)
        return result

    call._function = into
    return [aa.copyto(out, call.create(1, wanted, dtype, cost=math.inf)[0])]


def require_target(name: str, target: object) -> None:
    if not is_array(target):
        raise TypeError(f"{name}: can write only to an Array, not to {type(target).__name__}")
    target._require_writable(name)


class _NotYetKnownError(Exception):
    pass


def known(rule: ShapeRule | None, name: str, given: Mapping[str, Any]) -> Shape | None:
    """The shape by `rule`, or None where it depends on data still to come."""
    with suppress(_NotYetKnownError):
        return None if rule is None else rule(name, given)
    return None


def shape_of(value: Any) -> Shape:
    """For a shape rule, which ends if that would mean a wait."""
    if isinstance(value, list | tuple):  # Its raggedness is NumPy's to report.
        return (len(value), *shape_of(value[0])) if value else (0,)
    shape = (
        known_shape(value)
        if is_array(value)
        else ()
        if host.scalar_type(value)
        else np.shape(value)
    )
    if shape is None:
        raise _NotYetKnownError
    return shape


def same_shape(name: str, given: Mapping[str, Any]) -> Shape:
    """That of the first argument."""
    return shape_of(next(iter(given.values())))


def reduced_shape(name: str, given: Mapping[str, Any]) -> Shape:
    shape = same_shape(name, given)
    axes = geometry.as_axes(name, given.get("axis"), len(shape))
    if given.get("keepdims"):
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def cumulative_shape(name: str, given: Mapping[str, Any]) -> Shape:
    shape = same_shape(name, given)
    if given.get("axis") is None or not shape:
        return (math.prod(shape),)
    geometry.as_axis(name, given["axis"], len(shape))
    return shape
