"""Async-first arrays: write ordinary array code, and await the result.

PYTEST_DONT_REWRITE: or pytest warns whenever a package with a plugin was imported before it.
"""

import importlib as _importlib
import os as _os
import types as _types
import typing as _typing
from typing import Any as _Any

from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    dtype,
    e,
    errstate,
    float16,
    float32,
    float64,
    floating,
    inf,
    int8,
    int16,
    int32,
    int64,
    integer,
    intp,
    issubdtype,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

import aarray_engine as _engine
from aarray import autograd, engine, fft, image, linalg, nn, random, sparse
from aarray.array import Array
from aarray.backends import cpu as _cpu
from aarray.backends import cuda as _cuda
from aarray.backends.jit import warm_up
from aarray.control import configure, stats
from aarray.core import dtypes as _dtypes
from aarray.core.devices import default_device
from aarray.core.errors import DeviceError, FormatError, StorageFallbackWarning
from aarray.core.layouts import Layout
from aarray.interop.access import hold
from aarray.interop.running import run
from aarray.io import *
from aarray.ops import inspection as _inspection
from aarray.ops.creation import *
from aarray.ops.custom import apply
from aarray.ops.elementwise.arithmetic import *
from aarray.ops.elementwise.copying import assign, astype, copy, copyto
from aarray.ops.elementwise.logic import *
from aarray.ops.elementwise.transcendental import *
from aarray.ops.index.gathering import *
from aarray.ops.inspection import *
from aarray.ops.linalg.contractions import *
from aarray.ops.linalg.einsum import einsum
from aarray.ops.linalg.products import *
from aarray.ops.reduce.cumulative import *
from aarray.ops.reduce.nanfunctions import *
from aarray.ops.reduce.quantiles import *
from aarray.ops.reduce.reductions import *
from aarray.ops.reduce.statistics import *
from aarray.ops.search.searching import *
from aarray.ops.search.sets import *
from aarray.ops.search.sorting import *
from aarray.ops.shape.joining import *
from aarray.ops.shape.rearranging import *
from aarray.ops.shape.views import *
from aarray.ops.signals import *
from aarray.plan.compiled import compile
from aarray.watching import label, monitor, profile, prometheus_collector
from aarray_engine import (
    AarrayError,
    BlockingWarning,
    DeadlockError,
    OverloadedError,
    Task,
    describe,
    priority,
    ready,
    scope,
    wait_all,
)

if _typing.TYPE_CHECKING:
    from aarray import distributed, optim, serve, testing

__version__ = "0.1.0"
ndarray = Array
__array_api_version__ = _inspection.API_VERSION
__array_namespace_info__ = _inspection.NamespaceInfo

# NumPy's names for functions that the array API standard calls something else.
absolute = abs
amax = max
amin = min
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
around = round
bitwise_not = invert = bitwise_invert
concatenate = concat
conjugate = conj
degrees = rad2deg
left_shift = bitwise_left_shift
mod = remainder
power = pow
radians = deg2rad
right_shift = bitwise_right_shift
transpose = permute_dims
true_divide = divide

# `bfloat16` is left out, so that `import *` does not load ml_dtypes.
__all__ = [
    "AarrayError",
    "Array",
    "BlockingWarning",
    "DeadlockError",
    "DeviceError",
    "FormatError",
    "Layout",
    "OverloadedError",
    "StorageFallbackWarning",
    "Task",
    "apply",
    "assign",
    "astype",
    "autograd",
    "bool",
    "bool_",
    "compile",
    "complex64",
    "complex128",
    "configure",
    "copy",
    "copyto",
    "default_device",
    "describe",
    "distributed",
    "dtype",
    "e",
    "einsum",
    "engine",
    "errstate",
    "fft",
    "float16",
    "float32",
    "float64",
    "floating",
    "hold",
    "image",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "integer",
    "intp",
    "issubdtype",
    "label",
    "linalg",
    "monitor",
    "nan",
    "ndarray",
    "newaxis",
    "nn",
    "optim",
    "pi",
    "priority",
    "profile",
    "prometheus_collector",
    "random",
    "ready",
    "run",
    "scope",
    "serve",
    "sparse",
    "stats",
    "testing",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "wait_all",
    "warm_up",
]
__all__ += [  # The chapters' functions, which each module lists, and their aliases.
    name
    for name, member in globals().items()
    if isinstance(member, _types.FunctionType) and name not in __all__
]


_engine.hide_frames(_os.path.dirname(__file__))
_engine.keep_old_names(
    __name__,
    {
        "ops.access": "interop.access",
        "ops.arithmetic": "ops.elementwise.arithmetic",
        "ops.closeness": "ops.elementwise.logic",
        "ops.contractions": "ops.linalg.contractions",
        "ops.copying": "ops.elementwise.copying",
        "ops.cumulative": "ops.reduce.cumulative",
        "ops.einstein": "ops.linalg.einsum",
        "ops.factorisations": "linalg",
        "ops.gathering": "ops.index.gathering",
        "ops.joining": "ops.shape.joining",
        "ops.logic": "ops.elementwise.logic",
        "ops.missing": "ops.reduce.nanfunctions",
        "ops.norms": "ops.linalg.norms",
        "ops.products": "ops.linalg.products",
        "ops.quantiles": "ops.reduce.quantiles",
        "ops.rearranging": "ops.shape.rearranging",
        "ops.reductions": "ops.reduce.reductions",
        "ops.sampled": "ops.signals",
        "ops.searching": "ops.search.searching",
        "ops.sets": "ops.search.sets",
        "ops.sorting": "ops.search.sorting",
        "ops.statistics": "ops.reduce.statistics",
        "ops.transcendental": "ops.elementwise.transcendental",
        "ops.views": "ops.shape.views",
    },
)
_cpu.register()
_cuda.register()


def __getattr__(name: str) -> _Any:
    if name == "bfloat16":
        return _dtypes.bfloat16().type
    if name in ("distributed", "optim", "serve", "testing"):  # On first use, for a quick import.
        return _importlib.import_module(f"aarray.{name}")
    raise AttributeError(f"module 'aarray' has no attribute {name!r}")
