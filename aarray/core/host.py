"""Turns Python and NumPy values into arrays: by a copy at the call, or by sharing on request."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import capsules, capture, dtypes, placement, recording, transfer
from aarray.core.capture import RuntimeScalar
from aarray.core.chunk import Chunk, Operand, Scalar
from aarray.core.devices import Device, as_device
from aarray.core.dtypes import DType, OperandType
from aarray.core.geometry import MAX_DIMENSIONS, View
from aarray.core.handle import Handle, array_of, is_array

if TYPE_CHECKING:
    from aarray.array import Array

PYTHON_SCALARS = frozenset({bool, int, float, complex, RuntimeScalar})
#: What the arithmetic operators accept. For anything else they defer to the other operand.
OPERAND_CLASSES: tuple[type, ...] = (
    Handle,
    int,
    float,
    complex,
    np.ndarray,
    np.generic,
    list,
    tuple,
    range,
)
OPERAND_CLASSES += (RuntimeScalar,)

_NESTS = (list, tuple, range)
#: NumPy leaves these to a pandas object's own method.
_PANDAS_SKIPS_NAN = frozenset(
    ("argmax", "argmin", "cumprod", "cumsum", "max", "mean", "min", "prod", "std", "sum", "var")
)
_MAX_QUIET_COPY = 8_000_000
_MAX_QUIET_ITEMS = 100_000
#: NumPy keeps the GIL while it reads or builds lists, so it is given this many items at a time.
LIST_PIECE = 8192


def warn_of_copy(name: str, nbytes: int, remedy: str) -> None:
    if nbytes > _MAX_QUIET_COPY and engine.running_loop() is not None:
        message = f"{name} copies {nbytes / 1e6:.0f} MB on the event loop's thread. {remedy}"
        engine.warn(message, engine.BlockingWarning)


def scalar_type(value: object) -> type | None:
    """The weak type of a Python scalar. NumPy's scalars keep their dtype."""
    if not isinstance(value, np.generic):
        for candidate in (bool, int, float, complex):
            if isinstance(value, candidate):
                return candidate
    return None


def first_leaf(value: object) -> object:
    """The first item in nested lists that is not itself a list. None if they are empty."""
    for _ in range(64):  # Bounded, since a list may contain itself.
        if not isinstance(value, list | tuple):
            break
        value = value[0] if value else None
    return value


def read(
    name: str, value: Any, dtype: DType | None = None, leaves: set[type | None] | None = None
) -> np.ndarray[Any, Any]:
    """`np.asarray`, but a long list stalls no loop in silence. Adds its weak types to `leaves`."""
    count = _count_items(value)
    if count > _MAX_QUIET_ITEMS:
        np.empty(count)  # A vast range must fail now, before its pieces have filled the memory.
        if engine.running_loop() is not None:
            message = (
                f"{name} converts a list of {count:,} items on the event loop's thread. Make it "
                "an array first, with `await asyncio.to_thread(aa.asarray, items)`."
            )
            engine.warn(message, engine.BlockingWarning)
    return _by_pieces(value, count, dtype, leaves)


def _count_items(value: Any) -> int:
    """How many items nested lists hold, if they are not ragged."""
    count, depth = 1, 0
    while isinstance(value, _NESTS) and value:
        count, value, depth = count * len(value), value[0], depth + 1
        if depth > MAX_DIMENSIONS:  # NumPy will refuse it. It may contain itself.
            return 0
    return count


def _by_pieces(
    value: Any, count: int, dtype: DType | None, leaves: set[type | None] | None
) -> np.ndarray[Any, Any]:
    if count > LIST_PIECE:
        rows = LIST_PIECE * len(value) // count
        with suppress(TypeError, ValueError):  # Given it whole, NumPy says what is wrong.
            if not rows:
                return np.stack([_by_pieces(x, _count_items(x), dtype, leaves) for x in value])
            pieces = (value[start : start + rows] for start in range(0, len(value), rows))
            return np.concatenate([_by_pieces(x, 0, dtype, leaves) for x in pieces])
    host = np.asarray(value, dtype)
    if leaves is not None:
        leaves.update(_leaf_types(value))
    return host


def to_numpy(
    name: str, value: Any, dtype: DType | None = None, floats: DType | None = None
) -> tuple[np.ndarray[Any, Any], DType]:
    """`value` as an ndarray, which may share its memory, and the dtype that it should take.

    Without `dtype`, Python's floats take `floats`, or else the default float. With NumPy's types
    they are float64.
    """
    refuse_masked(name, value)
    recording.require_constant(name, value)
    if capsules.is_only_way(value):
        value = capsules.to_numpy(name, value, to_host=True, copy=None)
    leaves: set[type | None] = set()
    # These have no range to check, so a list need not be read again.
    is_to_floats = dtype is not None and dtype in (dtypes.FLOAT32, dtypes.FLOAT64)
    try:
        host = read(name, value, None, None if is_to_floats else leaves)
        if is_to_floats:
            if dtype is not None and host.dtype.kind in "biuf" and type(value) in _NESTS:
                return host, dtype
            leaves = _leaf_types(value)
        if dtype is not None and leaves - {None} and _holds_numbers(host):
            # Converting afresh checks each value's range, as a cast would not.
            return _by_pieces(value, _count_items(value), dtype, None), dtype
    except (OverflowError, TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    if leaves <= {bool, int} and host.size and host.dtype.kind in "fO":
        # NumPy has fallen back on floats, which would round them, or on objects.
        raise OverflowError(f"{name}: the integers do not all fit int64. Give a dtype.")
    if hasattr(value, "tocsr"):
        raise TypeError(f"{name}: convert a SciPy sparse matrix with aa.sparse.csr_array(m)")
    if host.dtype.kind == "O":
        raise TypeError(
            f"{name}: cannot make an array of {type(value).__name__}: it must hold only numbers "
            "and bools, with integers of at most 64 bits"
        )
    own = dtypes.as_dtype(host.dtype, name, any_order=True)
    if name in _PANDAS_SKIPS_NAN and hasattr(value, "dropna") and np.isnan(host).any():
        engine.warn(
            f"{name}: this pandas object has missing values, which pandas and np.{name} skip, and "
            f"aarray does not. Call its own {name}(), or pass its dropna() or its to_numpy().",
            RuntimeWarning,
        )
    if dtype is not None:
        dtypes.require_cast(name, own, dtype)
        return host, dtype
    if None not in leaves and own.kind in "fc" and not dtypes.follows_numpy():
        precision = dtypes.default_float() if floats is None else floats
        own = dtypes.real_part(precision) if own.kind == "f" else dtypes.complex_of(precision)
    return host, own


def refuse_masked(name: str, value: object) -> None:
    # Only a subclass can be masked, and naming `np.ma` imports it.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if is_subclass and isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name}: a masked array would lose its mask. Pass its filled() values.")


def _leaf_types(value: object) -> set[type | None]:
    """The weak types in nested lists that NumPy has accepted. None stands for anything else."""
    if not isinstance(value, _NESTS):
        return {scalar_type(value)}
    found: set[type | None] = set()
    level: Sequence[Any] = value
    while level:
        if (types := set(map(type, level))) <= PYTHON_SCALARS:
            return found | types
        samples = dict(zip(map(type, level), level, strict=True)).values()
        found.update(scalar_type(x) for x in samples if not isinstance(x, _NESTS))
        if not any(isinstance(x, _NESTS) for x in samples):
            break
        level = list(chain.from_iterable(x for x in level if isinstance(x, _NESTS)))
    return found


def _holds_numbers(host: np.ndarray[Any, Any]) -> bool:
    if host.dtype.kind == "O":  # Integers too large for 64 bits, or not numbers at all.
        return all(scalar_type(item) for item in host.flat)
    return host.dtype.kind in "biufc"


def copied(
    name: str,
    value: Any,
    dtype: DType | None = None,
    device: Device | None = None,
    floats: DType | None = None,
) -> Array:
    """A new array with the value that `value` has now. With no `device` it is an `Operand`."""
    place = device or as_device(None, name)
    kind = Chunk if device else Scalar if isinstance(value, np.generic) else Operand
    if place.allocates_inline:
        return _snapshot(name, value, dtype, floats, kind, place)
    staged = on_cpu(name, value, dtype, floats)
    chunk = (Chunk if device else Operand)(staged.shape, staged.dtype, place)
    return transfer.store(name, array_of(chunk), staged)


def on_cpu(name: str, value: Any, dtype: DType | None, floats: DType | None = None) -> Array:
    """`copied` as an `Operand` on the CPU. One number there reaches a GPU with no upload."""
    kind = Scalar if isinstance(value, np.generic) else Operand
    return _snapshot(name, value, dtype, floats, kind, as_device("cpu", name))


def _snapshot(
    name: str,
    value: Any,
    dtype: DType | None,
    floats: DType | None,
    kind: type[Chunk],
    device: Device,
) -> Array:
    host, dtype = to_numpy(name, 0.0 if type(value) is RuntimeScalar else value, dtype, floats)
    nbytes = host.size * dtype.itemsize
    if nbytes > _MAX_QUIET_COPY and _count_items(value) <= _MAX_QUIET_ITEMS:  # Or `read` warned.
        remedy = (
            "Share it with aa.asarray(h, copy=False) or aa.from_dlpack(h), or copy it off the "
            "loop with `await x.copy_from(h)`."
        )
        warn_of_copy(name, nbytes, remedy)
    chunk = kind(host.shape, dtype, device, written=True)
    np.copyto(chunk.data(None), host, casting="unsafe")
    array = array_of(chunk)
    if engine.open_captures and (noting := capture.current()) is not None:
        noting.add_foreign(chunk, value)
        array._keep_alive = engine.keep_alive(chunk)
    elif type(value) is RuntimeScalar:
        value.getter()  # Raises: it has outlived its function.
    return array


def wrapped(name: str, host: np.ndarray[Any, Any], device: Device) -> Array:
    """An array on `host`'s own memory, whatever its strides."""
    dtype = dtypes.as_dtype(host.dtype, name, any_order=True)
    if device.shared_memory is not None or device.gpu is not None:
        raise ValueError(f"{name}: copy=False, but foreign memory must be copied to {device}")
    if not host.dtype.isnative:
        raise ValueError(f"{name}: cannot share {host.dtype}, whose bytes are in foreign order")
    view = View((), dtype, 0, (), not host.flags.writeable).moved(host.shape, host.strides)
    chunk = Chunk(host.shape, dtype, device, written=True)
    chunk.exposed = True
    if host.flags.c_contiguous:
        chunk.install(host.view())  # A view, so that its owner cannot reshape it under us.
        array = array_of(chunk)
        array._view = view if view.readonly else None
        return array
    # The chunk is the run of bytes from the lowest element to the highest.
    low, high = view.bounds()
    lowest = host[tuple(slice(-1, None) if step < 0 else slice(1) for step in host.strides)]
    first_bytes = lowest.reshape(1).view(np.uint8)
    chunk.install(np.lib.stride_tricks.as_strided(first_bytes, (high - low,), (1,)))
    chunk.nbytes = host.nbytes
    array = array_of(chunk)
    array._view, array._shape, array._dtype = view._replace(offset=-low), host.shape, dtype
    return array


def as_number(name: str, value: Any) -> Any:
    """A scalar argument as a Python number. For an array, that blocks."""
    recording.require_constant(name, value)
    if is_array(value) or isinstance(value, np.generic | np.ndarray):
        value = value if value.ndim else np.asarray(value).item()
    weak = scalar_type(value)
    if weak is None:
        raise TypeError(f"{name}: expected a number, not {value!r}")
    return weak(value)


def as_real(name: str, value: Any) -> float:
    number = as_number(name, value)
    if isinstance(number, complex):
        raise TypeError(f"{name}: expected a real number, not {number}")
    return float(number)


def as_array(name: str, value: Any) -> Array:
    """An operand as an array: itself, or a copy of a foreign value."""
    return value if is_array(value) else copied(name, value)


def _beside(
    name: str,
    home: Device | None,
    value: Any,
    dtype: DType | None = None,
    floats: DType | None = None,
) -> Array:
    """`copied` to where the other operands are, so that what is computed from it is there too."""
    if home is not None and home.gpu is None:
        return on_cpu(name, value, dtype, floats)
    return copied(name, value, dtype, home, floats)


def as_operands(name: str, values: Sequence[Any], uploads: bool = True) -> list[Any]:
    """Operands that combine, as arrays and plain Python scalars.

    A list of Python floats takes the precision of the other operands, as one float would.
    Without `uploads`, a value beside a GPU's array is left for `placement` to move.
    """
    home = placement.home(values)
    if home is not None and not uploads:
        home = as_device("cpu", name)
    operands = list(values)
    lists = []
    for position, value in enumerate(values):
        if type(value) is RuntimeScalar:
            continue
        if weak := scalar_type(value):
            operands[position] = weak(value)
        elif isinstance(value, list | tuple):
            lists.append(position)
        elif not is_array(value):
            operands[position] = _beside(name, home, value)
    if lists:
        known = [operand.dtype for operand in operands if is_array(operand)]
        floats = dtypes.promote(name, [*(t for t in known if dtypes.kind(t) in "fc"), float])
        for position in lists:
            operands[position] = _beside(name, home, values[position], floats=floats)
    return operands


def as_arrays(name: str, values: Sequence[Any]) -> tuple[list[Array], DType]:
    """Operands that combine, as arrays, and the dtype that they combine to."""
    types = {x.dtype if is_array(x) else None for x in values}
    if len(types) == 1 and (only := types.pop()) is not None:
        return list(values), only
    operands, home = as_operands(name, values), placement.home(values)
    if dtypes.follows_numpy():  # There, Python's scalars are weak only in elementwise functions.
        operands = [x if is_array(x) else _beside(name, home, x) for x in operands]
    dtype = dtypes.promote(name, map(operand_type, operands))
    return [x if is_array(x) else _beside(name, home, x, dtype) for x in operands], dtype


def operand_type(operand: Any) -> OperandType:
    if is_array(operand):
        return operand.dtype
    kind: type = operand.__class__  # A run-time scalar gives `float`.
    return kind


def as_index(name: str, given: Any, kinds: str, error: type[Exception] = IndexError) -> Any:
    """An Array as it is, and anything else as an ndarray, which can be checked at the call."""
    index = given
    if not is_array(given):
        refuse_masked(name, given)
        try:
            index = read(name, given)
        except ValueError as ragged:
            raise ValueError(f"{name}: {ragged}") from None
        if not index.size and not isinstance(given, np.ndarray):
            index = index.astype(dtypes.INT64)  # An empty list has a float dtype.
    if index.dtype.kind not in kinds:
        wanted = "integers of at most 64 bits" + (", or bools" if "b" in kinds else "")
        raise error(f"{name}: indices must be {wanted}, not {type(given).__name__} ({index.dtype})")
    return index
