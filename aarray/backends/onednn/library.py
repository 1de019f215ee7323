"""Finds and loads oneDNN, and declares the part of its C API that is used."""

from __future__ import annotations

import ctypes
import functools
import itertools
import logging
import os
import threading
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from aarray.core.errors import DeviceError
from aarray.core.settings import settings

logger = logging.getLogger("aarray")

WHEEL = "onednn-cpu-gomp"

# From dnnl_common_types.h and dnnl_types.h, version 3.
_OUT_OF_MEMORY, _INVALID_ARGUMENTS, _UNIMPLEMENTED = 1, 2, 3
_SEQUENTIAL, _OPENMP = 1, 2
_CPU = 1
_FIRST_TAG = 2
_AVX2_VNNI, _AVX512_VNNI = 0xF, 0x67  # Each later instruction set has the bits of one of them.

_P = c_void_p  # A handle, or a pointer to a result or a list.

# These take microseconds, less than getting the GIL back from a busy loop would.
_KEEP_THE_GIL: dict[str, tuple[Any, list[Any]]] = {
    "engine_create": (c_int, [_P, c_int, c_size_t]),
    "get_effective_cpu_isa": (c_int, []),
    "fmt_tag2str": (c_char_p, [c_int]),
    "status2str": (c_char_p, [c_int]),
    "set_primitive_cache_capacity": (c_int, [c_int]),
    "stream_create": (c_int, [_P, _P, c_uint]),
    "stream_destroy": (c_int, [_P]),
    "memory_desc_create_with_tag": (c_int, [_P, c_int, _P, c_int, c_int]),
    "memory_desc_query": (c_int, [_P, c_int, _P]),
    "memory_desc_get_size": (c_size_t, [_P]),
    "memory_desc_destroy": (c_int, [_P]),
    "memory_create": (c_int, [_P, _P, _P, _P]),
    "memory_set_data_handle": (c_int, [_P, _P]),
    "memory_destroy": (c_int, [_P]),
    "post_ops_create": (c_int, [_P]),
    "post_ops_append_eltwise": (c_int, [_P, c_int, c_float, c_float]),
    "post_ops_append_binary": (c_int, [_P, c_int, _P]),
    "post_ops_destroy": (c_int, [_P]),
    "primitive_attr_create": (c_int, [_P]),
    "primitive_attr_set_scratchpad_mode": (c_int, [_P, c_int]),
    "primitive_attr_set_post_ops": (c_int, [_P, _P]),
    "primitive_attr_destroy": (c_int, [_P]),
    "primitive_desc_query": (c_int, [_P, c_int, c_int, _P]),
    "primitive_desc_query_md": (_P, [_P, c_int, c_int]),
    "primitive_desc_destroy": (c_int, [_P]),
    "primitive_destroy": (c_int, [_P]),
}
_RELEASE_THE_GIL: dict[str, tuple[Any, list[Any]]] = {
    "reorder_primitive_desc_create": (c_int, [_P] * 6),
    "convolution_forward_primitive_desc_create": (c_int, [_P, _P, c_int, c_int, *[_P] * 9]),
    "pooling_forward_primitive_desc_create": (c_int, [_P, _P, c_int, c_int, *[_P] * 8]),
    "binary_primitive_desc_create": (c_int, [_P, _P, c_int, *[_P] * 4]),
    "reduction_primitive_desc_create": (c_int, [_P, _P, c_int, _P, _P, c_float, c_float, _P]),
    "matmul_primitive_desc_create": (c_int, [_P] * 7),
    "softmax_forward_primitive_desc_create": (c_int, [_P, _P, c_int, c_int, _P, _P, c_int, _P]),
    "layer_normalization_forward_primitive_desc_create": (
        c_int,
        [_P, _P, c_int, _P, _P, _P, c_float, c_uint, _P],
    ),
    "primitive_create": (c_int, [_P, _P]),
    "primitive_execute": (c_int, [_P, _P, c_int, _P]),
}


class UnsupportedError(Exception):
    """oneDNN has no fast kernel for a request, or not one with NumPy's answer."""


class _Version(ctypes.Structure):
    _fields_ = (
        ("major", c_int),
        ("minor", c_int),
        ("patch", c_int),
        ("hash", c_char_p),
        ("cpu_runtime", c_uint),
        ("gpu_runtime", c_uint),
    )


class Library:
    """A loaded oneDNN. Its C functions are attributes, less the prefix `dnnl_`."""

    def __init__(self, path: str) -> None:
        slow, quick = ctypes.CDLL(path), ctypes.PyDLL(path)
        quick.dnnl_version.restype = POINTER(_Version)
        version = quick.dnnl_version().contents
        if version.major != 3:
            raise OSError(f"it is version {version.major}.{version.minor}, not 3")
        if version.cpu_runtime not in (_SEQUENTIAL, _OPENMP):
            raise OSError("its threads are not OpenMP's, so `workers` cannot limit them")
        self.openmp: Any = None
        if version.cpu_runtime == _OPENMP:
            # Looked up through oneDNN, since the process may hold several OpenMP libraries.
            self.openmp = quick.omp_get_max_threads, quick.omp_set_num_threads
        for handle, functions in ((quick, _KEEP_THE_GIL), (slow, _RELEASE_THE_GIL)):
            for name, (result, arguments) in functions.items():
                function = handle[f"dnnl_{name}"]
                function.restype, function.argtypes = result, arguments
                setattr(self, name, function)
        # Ours is the only cache. A fork could leave the lock of oneDNN's own taken.
        self.check(self.set_primitive_cache_capacity(0))
        self.engine = c_void_p()
        self.check(self.engine_create(ctypes.byref(self.engine), _CPU, 0))
        isa = self.get_effective_cpu_isa()
        #: Without them, oneDNN adds pairs of 8-bit products in 16 bits, which saturate.
        self.has_dot_products = any(isa & bits == bits for bits in (_AVX2_VNNI, _AVX512_VNNI))
        names = (self.fmt_tag2str(number).decode() for number in itertools.count(_FIRST_TAG))
        known = itertools.takewhile(lambda name: "_tag" not in name, names)
        #: The number of each generic tag. They differ between releases.
        self.tags = {name: number for number, name in enumerate(known, _FIRST_TAG)}

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"dnnl_{name} is not declared")

    def check(self, status: int) -> None:
        if status == _OUT_OF_MEMORY:
            raise MemoryError("oneDNN ran out of memory")
        if status in (_INVALID_ARGUMENTS, _UNIMPLEMENTED):
            raise UnsupportedError(self.status2str(status).decode())
        if status:
            raise DeviceError(f"oneDNN failed: {self.status2str(status).decode()}")


class Handle:
    """Owns an object of oneDNN's. ctypes takes it for the pointer."""

    __slots__ = ("_as_parameter_", "_destroy")

    def __init__(self, library: Library, kind: str, create: Any, *arguments: Any) -> None:
        self._destroy = getattr(library, f"{kind}_destroy")
        self._as_parameter_ = c_void_p()
        library.check(create(ctypes.byref(self._as_parameter_), *arguments))

    def __del__(self) -> None:
        if self._as_parameter_:
            self._destroy(self._as_parameter_)


def current() -> Library | None:
    """The library that the settings choose, if any. The first call is too slow for a loop."""
    return _load(settings.onednn_library) if settings.onednn else None


def may_exist() -> bool:
    """False if `current` is known to give None. It loads nothing."""
    return settings.onednn and (bool(settings.onednn_library) or not _no_wheel.locked())


#: Taken for good by the first thread to find the wheel missing or unusable, so only that one warns.
_no_wheel = threading.Lock()


@functools.cache
def _load(path: str) -> Library | None:
    if not path:
        return _load_wheel()
    try:
        return Library(path)
    except (OSError, AttributeError) as error:
        raise DeviceError(
            f"cannot use {path} as oneDNN: {error}. Name a version 3 library with "
            "configure(onednn_library=), or use NumPy with configure(onednn=False)."
        ) from None


def _load_wheel() -> Library | None:
    from importlib import metadata

    try:
        return Library(_path_in_wheel())
    except metadata.PackageNotFoundError:
        _no_wheel.acquire(blocking=False)
    except (OSError, AttributeError) as error:
        if "libgomp" in str(error):
            remedy = "Install OpenMP, as with `apt-get install libgomp1` or `dnf install libgomp`"
        else:
            remedy = f"Reinstall {WHEEL} in a virtual environment"
        if _no_wheel.acquire(blocking=False):
            logger.warning(
                "cannot use oneDNN, so networks run on NumPy, which is slower: %s. %s, or name a "
                "version 3 library with configure(onednn_library=). configure(onednn=False) "
                "silences this.",
                error,
                remedy,
            )
    return None


def _path_in_wheel() -> str:
    from importlib import metadata

    for file in metadata.files(WHEEL) or ():
        if file.name == "libdnnl.so.3" and os.path.exists(file.locate()):
            return str(file.locate())
    raise FileNotFoundError(f"{WHEEL} lacks libdnnl.so.3, which `pip install --target` leaves out")
