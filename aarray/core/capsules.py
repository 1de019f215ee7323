"""Reads DLPack's capsules through NumPy.

NumPy does not know bfloat16, so that passes as uint16, and the capsule's type code is changed.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from aarray.core import dtypes
from aarray.core.handle import Handle

#: DLPack's type codes.
UNSIGNED, BFLOAT = 1, 4


class _Tensor(ctypes.Structure):
    """The start of dlpack.h's `DLTensor`, and so of `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The start of `DLManagedTensorVersioned`, in major version 1."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def retype(capsule: object, old: int, new: int) -> bool:
    """Change the type code of an unused capsule, if it holds 16-bit values of type `old`."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor = _Tensor.from_address(address)
    elif name == b"dltensor_versioned" and _VersionedTensor.from_address(address).version[0] == 1:
        tensor = _VersionedTensor.from_address(address).tensor
    else:
        return False
    if (tensor.code, tensor.bits) != (old, 16):
        return False
    tensor.code = new
    return True


class _Producer:
    """Stands between NumPy and another library's array."""

    def __init__(self, source: Any) -> None:
        self._export = source.__dlpack__
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        try:
            capsule = self._export(**options)
        except TypeError:  # The standard's way to find a producer from before version 1.
            capsule = self._export()
        self.is_bfloat16 = retype(capsule, BFLOAT, UNSIGNED)
        return capsule


def is_only_way(value: object) -> bool:
    """Whether `value` has `__dlpack__`, and `np.asarray` cannot read it."""
    if isinstance(value, np.ndarray | Handle) or not hasattr(value, "__dlpack__"):
        return False
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return str(getattr(value, "dtype", None)) == "torch.bfloat16"
    return True


def to_numpy(name: str, source: Any, to_host: bool, copy: bool | None) -> np.ndarray[Any, Any]:
    """An ndarray on `source`'s memory. `to_host` lets its library copy it from another device."""
    producer: Any = _Producer(source)
    try:
        values = np.from_dlpack(
            producer, device="cpu" if to_host else None, copy=False if copy is False else None
        )
    except (BufferError, RuntimeError) as error:
        raise BufferError(f"{name}: {error}") from error
    try:
        dtypes.as_dtype(values.dtype, name)
    except TypeError as error:  # Such as float8, which only NumPy before 2.5 refuses itself.
        raise BufferError(str(error)) from None
    return values.view(dtypes.bfloat16()) if producer.is_bfloat16 else values
