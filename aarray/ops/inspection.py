"""Questions about dtypes, shapes and the namespace. None of them waits for a value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import devices, dtypes, geometry, host
from aarray.core.devices import Device
from aarray.core.dtypes import DType, OperandType
from aarray.core.geometry import Shape
from aarray.core.handle import is_array

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike

    #: A dtype, or a value that has one.
    Typed = DTypeLike | Array | np.ndarray[Any, Any] | np.generic

__all__ = ["can_cast", "finfo", "iinfo", "isdtype", "ndim", "result_type", "shape", "size"]

API_VERSION = "2024.12"
_EARLIER_VERSIONS = ("2021.12", "2022.12", "2023.12")

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_STANDARD_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    dtype: DType


def _dtype_of(name: str, given: Any) -> DType:
    if given is None:
        raise TypeError(f"{name}: None is not a dtype")
    is_value = is_array(given) or isinstance(given, np.ndarray | np.generic)
    return dtypes.as_dtype(given.dtype if is_value else given, name, any_order=True)


def finfo(type: Typed, /) -> FloatInfo:
    """The limits of a floating dtype, which may be float16 or bfloat16.

    Parameters
    ----------
    type : dtype or array
        A floating or complex dtype, or an array of one. A complex one stands for its parts.

    Returns
    -------
    object
        Its attributes ``bits``, ``eps``, ``max``, ``min``, ``smallest_normal``,
        ``smallest_subnormal``, ``tiny`` and ``resolution`` are Python numbers. It also has
        ``dtype``.

    Raises
    ------
    TypeError
        For any other dtype.

    Examples
    --------
    >>> aa.finfo(aa.float16).max
    65504.0
    """
    dtype = dtypes.real_part(_dtype_of("finfo", type))
    dtypes.require_kind("finfo", dtype, "fc")
    limits: Any
    if dtype.kind == "f":
        limits = np.finfo(dtype)
    else:
        import ml_dtypes

        limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    names = ("eps", "max", "min", "smallest_normal", "smallest_subnormal", "tiny", "resolution")
    values = {name: float(getattr(limits, name)) for name in names}
    return FloatInfo(bits=limits.bits, dtype=dtype, **values)


def iinfo(type: Typed, /) -> np.iinfo[Any]:
    """The limits of an integer dtype.

    Parameters
    ----------
    type : dtype or array
        An integer dtype, or an array of one.

    Returns
    -------
    numpy.iinfo
        It has the attributes ``bits``, ``min``, ``max`` and ``dtype``.

    Raises
    ------
    TypeError
        For any other dtype.
    """
    dtype = _dtype_of("iinfo", type)
    dtypes.require_kind("iinfo", dtype, "iu")
    return np.iinfo(dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether a dtype is of a given kind.

    Parameters
    ----------
    dtype : dtype
        The dtype to test. float16 and bfloat16 are "real floating".
    kind : str or dtype or tuple
        One of "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex
        floating" and "numeric", or a dtype. With a tuple, any of its entries may match.

    Raises
    ------
    ValueError
        If `kind` is any other string, even a dtype's name.

    Examples
    --------
    >>> aa.isdtype(aa.uint8, ("bool", "integral"))
    True
    """
    own = dtypes.as_dtype(dtype, "isdtype", any_order=True)
    if isinstance(kind, tuple):
        return any(isdtype(own, each) for each in kind)
    if not isinstance(kind, str):
        return own == dtypes.as_dtype(kind, "isdtype", any_order=True)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: kind must be a dtype or one of {tuple(_KINDS)}, not {kind!r}")
    return dtypes.kind(own) in _KINDS[kind]


def result_type(*arrays_and_dtypes: Typed | complex) -> DType:
    """The dtype that operands combine to, by the rules in :doc:`/types`.

    Parameters
    ----------
    *arrays_and_dtypes : array or dtype or scalar
        One or more arrays, dtypes and Python numbers.

    Raises
    ------
    TypeError
        If no dtype holds them all, as for a signed integer with uint64.

    Examples
    --------
    >>> aa.result_type(aa.int8, aa.uint8)
    dtype('int16')
    """
    if not arrays_and_dtypes:
        raise ValueError("result_type: needs at least one array or dtype")
    types: list[OperandType] = [
        host.scalar_type(given) or _dtype_of("result_type", given) for given in arrays_and_dtypes
    ]
    return dtypes.promote("result_type", types)


def can_cast(from_: Typed, to: Typed, /) -> bool:
    """Whether NumPy calls a cast safe.

    A safe cast keeps every value, except that 64-bit integers may go to double precision.

    Parameters
    ----------
    from_, to : dtype or array
        The dtypes before and after the cast.
    """
    return bool(np.can_cast(_dtype_of("can_cast", from_), _dtype_of("can_cast", to)))


def shape(x: ArrayLike, /) -> Shape:
    """The length of each axis of an array, as a tuple.

    Parameters
    ----------
    x : array_like
        An array, or what would become one. If its shape depends on data that is still to come, the
        call blocks.
    """
    return x.shape if is_array(x) else np.shape(x if hasattr(x, "shape") else host.read("shape", x))


def ndim(x: ArrayLike, /) -> int:
    """The number of axes of an array.

    Parameters
    ----------
    x : array_like
        An array, or what would become one.
    """
    return len(shape(x))


def size(x: ArrayLike, /, axis: Axis = None) -> int:
    """The number of elements of an array.

    Parameters
    ----------
    x : array_like
        An array, or what would become one.
    axis : int or tuple of int, optional
        Count only along these axes.
    """
    lengths = shape(x)
    return math.prod(lengths[each] for each in geometry.as_axes("size", axis, len(lengths)))


def require_api_version(version: str | None) -> None:
    if version not in (None, API_VERSION, *_EARLIER_VERSIONS):
        raise ValueError(f"aarray follows the array API up to {API_VERSION}, not {version!r}")


class NamespaceInfo:
    """The array API standard's description of aarray's devices, dtypes and capabilities."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": geometry.MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        return devices.as_device(None, "default_device")

    def devices(self) -> list[Device]:
        return devices.known_devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        devices.as_device(device, "default_dtypes")
        real = dtypes.default_float()
        return {
            "real floating": real,
            "complex floating": dtypes.complex_of(real),
            "integral": dtypes.INT64,
            "indexing": dtypes.INT64,
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name. It does not list 16-bit floats."""
        devices.as_device(device, "dtypes")
        known = map(np.dtype, _STANDARD_CODES)
        return {dtype.name: dtype for dtype in known if kind is None or isdtype(dtype, kind)}
