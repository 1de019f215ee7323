"""DLPack, both ways. NumPy makes and reads the capsules."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import capsules, host, transfer
from aarray.core.geometry import View
from aarray.interop import access, gpu_exchange
from aarray.interop.access import NDArray

if TYPE_CHECKING:
    from aarray.array import Array

#: DLPack's device type and number for ordinary memory.
HOST = (1, 0)
_NOT_PLAIN = "the array has a layout. Call x.reorder(None) first."


def device_of(x: Array) -> tuple[int, int]:
    gpu = x.device.gpu
    return HOST if gpu is None else (gpu_exchange.CUDA, gpu.number)


def export(
    x: Array,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[Any, int] | None,
    copy: bool | None,
) -> Any:
    """A capsule for `x`, once earlier writes have ended."""
    if x.device.gpu is not None:
        gpu_exchange.require_stream(x, stream)
    elif stream is not None:
        raise ValueError(f"__dlpack__: on {x.device} stream must be None, not {stream!r}")
    place = device_of(x) if dl_device is None else tuple(getattr(n, "value", n) for n in dl_device)
    if place not in (HOST, device_of(x)):
        raise BufferError(f"__dlpack__: cannot export from {x.device} to device {dl_device}")
    if max_version is not None and not (isinstance(max_version, tuple) and len(max_version) == 2):
        raise TypeError(f"__dlpack__: max_version must be (major, minor), not {max_version!r}")
    caller = sys._getframe(1).f_back  # The caller of `Array.__dlpack__`.
    is_versioned = max_version is not None and max_version[0] >= 1
    consumer = caller.f_globals.get("__package__") if caller else None

    def must_copy(obstacle: str | None) -> bool:
        if obstacle and copy is not None and not copy:
            raise BufferError(f"__dlpack__: copy=False, but {obstacle}")
        return bool(copy or obstacle)

    if place != HOST:
        if must_copy(_obstacle(x._view, False, consumer)):  # CuPy never says "read-only".
            x = transfer.packed("__dlpack__", x)
        return gpu_exchange.capsule(x, max_version)
    if x.device.gpu is not None and must_copy(f"the array is on {x.device}"):
        x = transfer.on_host("__dlpack__", x)
    view_needs_copy = must_copy(_obstacle(x._view, is_versioned, consumer))

    def capsule_of(values: NDArray) -> Any:
        has_layout = x._chunk.layout is not None or x._chunk.unpacked is not None
        copies = view_needs_copy or must_copy(_NOT_PLAIN if has_layout else None)
        if copies:
            remedy = "Export `await x.to_layout(None)` instead."
            host.warn_of_copy("__dlpack__", values.nbytes, remedy)
            if has_layout:  # NumPy's own copy would keep the order of the strides.
                values = np.asarray(values, order="C")
        elif x._view is None or not x._view.readonly:
            values = x._chunk.data(x._view)
        is_bfloat16 = values.dtype.name == "bfloat16"
        plain = values.view(np.uint16 if is_bfloat16 else values.dtype)
        capsule = plain.__dlpack__(max_version=max_version, copy=copies)
        if is_bfloat16 and not capsules.retype(capsule, capsules.UNSIGNED, capsules.BFLOAT):
            raise BufferError(f"__dlpack__: cannot export bfloat16 in DLPack {max_version}")
        if not copies:
            x._chunk.expose()
        return capsule

    return access.read_blocking("__dlpack__", x, capsule_of)


def _obstacle(view: View | None, is_versioned: bool, consumer: str | None) -> str | None:
    """Why the consumer cannot be given the array's own memory."""
    if view is None:
        return None
    if view.readonly and not is_versioned:
        return "the array is read-only, which DLPack cannot say before version 1"
    if any(stride % view.dtype.itemsize for stride in view.strides):
        return f"strides of {view.strides} bytes are not whole elements of {view.dtype}"
    if consumer == "torch.utils" and min(view.strides, default=0) < 0:  # It would abort.
        return "PyTorch cannot take negative strides"
    if consumer == "jax._src" and not view.is_compact():
        return "JAX cannot take gaps, repeats or negative strides"
    return None


def to_numpy(name: str, source: Any, to_host: bool, copy: bool | None) -> NDArray:
    """An ndarray on `source`'s memory. `to_host` lets its library copy it from another device."""
    if isinstance(source, np.ndarray):
        host.refuse_masked(name, source)
        return np.asarray(source)
    if not hasattr(source, "__dlpack__"):
        raise AttributeError(f"{name}: {type(source).__name__} has no __dlpack__. Use aa.asarray.")
    return capsules.to_numpy(name, source, to_host, copy)
