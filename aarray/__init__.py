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
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    double,
    dtype,
    e,
    errstate,
    euler_gamma,
    float16,
    float32,
    float64,
    floating,
    generic,
    half,
    index_exp,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    issubdtype,
    long,
    longlong,
    nan,
    newaxis,
    number,
    pi,
    s_,
    short,
    signedinteger,
    single,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulong,
    ulonglong,
    unsignedinteger,
    ushort,
)

import aarray_engine as _engine
from aarray import autograd, engine, linalg, random, sparse
from aarray.array import Array
from aarray.backends import cpu as _cpu
from aarray.backends import cuda as _cuda
from aarray.backends.jit import warm_up
from aarray.control import configure, stats
from aarray.core import docstrings as _docstrings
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
from aarray.ops.elementwise.copying import astype, copy, copyto
from aarray.ops.elementwise.logic import *
from aarray.ops.elementwise.transcendental import *
from aarray.ops.grids import *
from aarray.ops.index.assignment import assign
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
from aarray.ops.sources import *
from aarray.plan.compiled import compile as compile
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
    from ml_dtypes import bfloat16 as bfloat16

    from aarray import distributed, fft, image, lib, nn, optim, serve, testing
    from aarray.ops.delegated.table import *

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
asanyarray = asarray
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
    "byte",
    "c_",
    "cdouble",
    "complex64",
    "complex128",
    "complexfloating",
    "configure",
    "copy",
    "copyto",
    "csingle",
    "default_device",
    "describe",
    "distributed",
    "double",
    "dtype",
    "e",
    "einsum",
    "engine",
    "errstate",
    "euler_gamma",
    "fft",
    "float16",
    "float32",
    "float64",
    "floating",
    "generic",
    "half",
    "hold",
    "image",
    "index_exp",
    "inexact",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "intc",
    "integer",
    "intp",
    "issubdtype",
    "label",
    "lib",
    "linalg",
    "long",
    "longlong",
    "mgrid",
    "monitor",
    "nan",
    "ndarray",
    "newaxis",
    "nn",
    "number",
    "ogrid",
    "optim",
    "pi",
    "priority",
    "profile",
    "prometheus_collector",
    "r_",
    "random",
    "ready",
    "run",
    "s_",
    "scope",
    "serve",
    "short",
    "signedinteger",
    "single",
    "sparse",
    "stats",
    "testing",
    "ubyte",
    "uint",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintc",
    "uintp",
    "ulong",
    "ulonglong",
    "unsignedinteger",
    "ushort",
    "wait_all",
    "warm_up",
]
__all__ += [  # The chapters' functions, which each module lists, and their aliases.
    name
    for name, member in globals().items()
    if isinstance(member, _types.FunctionType) and name not in __all__
]
__all__.remove("compile")  # `from aarray import *` must leave Python's own in place.


_engine.hide_frames(_os.path.dirname(__file__))
_engine.keep_old_names(
    __name__,
    {
        "ops.access": "interop.access",
        "ops.arithmetic": "ops.elementwise.arithmetic",
        "ops.closeness": "ops.elementwise.logic",
        "ops.contractions": "ops.linalg.contractions",
        "ops.copying": "",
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
_docstrings.fill(globals().values())
_cpu.register()
_cuda.register()


#: They are imported at first use, for a quick `import aarray`.
_LATE_MODULES = "distributed", "fft", "image", "lib", "nn", "optim", "serve", "testing"

if not _typing.TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> _Any:
        if name == "bfloat16":
            return _dtypes.bfloat16().type
        if name in _LATE_MODULES:
            return _importlib.import_module(f"aarray.{name}")
        if name.startswith("_"):
            raise AttributeError(f"module 'aarray' has no attribute {name!r}")
        return _importlib.import_module("aarray.ops.delegated").lookup(__name__, name)


def __dir__() -> list[str]:
    delegated = _importlib.import_module("aarray.ops.delegated").names(__name__)
    return [*{*globals(), *_LATE_MODULES, *delegated}]
