"""Async-first arrays: write ordinary array code, and await the result.

A call such as ``a @ b`` returns an `Array` at once, and its work runs on other threads, in an order
that gives the sequential answer. ``await x`` waits for an array without blocking the event loop,
and ``await x.numpy()`` gives its values. Most functions have NumPy's names and arguments.

See `compile` for a function of many steps, `run` for other libraries' code, `serve.batched` for
many clients, and `configure` for the settings.

The marker PYTEST_DONT_REWRITE keeps pytest from warning when aarray was imported before it.
"""

import importlib as _importlib
import os as _os
import types as _types
import typing as _typing
from typing import Any as _Any

from numpy import (
    bool as bool,
    bool_ as bool_,
    byte as byte,
    cdouble as cdouble,
    complex64 as complex64,
    complex128 as complex128,
    complexfloating as complexfloating,
    csingle as csingle,
    double as double,
    dtype as dtype,
    e as e,
    errstate as errstate,
    euler_gamma as euler_gamma,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    floating as floating,
    generic as generic,
    half as half,
    index_exp as index_exp,
    inexact as inexact,
    inf as inf,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    int_ as int_,
    intc as intc,
    integer as integer,
    intp as intp,
    issubdtype as issubdtype,
    long as long,
    longlong as longlong,
    nan as nan,
    newaxis as newaxis,
    number as number,
    pi as pi,
    s_ as s_,
    short as short,
    signedinteger as signedinteger,
    single as single,
    ubyte as ubyte,
    uint as uint,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
    uintc as uintc,
    uintp as uintp,
    ulong as ulong,
    ulonglong as ulonglong,
    unsignedinteger as unsignedinteger,
    ushort as ushort,
)

import aarray_engine as _engine
from aarray import (
    autograd as autograd,
    engine as engine,
    sparse as sparse,
)
from aarray.array import Array as Array
from aarray.backends import cpu as _cpu, cuda as _cuda
from aarray.backends.jit import warm_up as warm_up
from aarray.control import configure as configure, stats as stats
from aarray.core import docstrings as _docstrings, dtypes as _dtypes
from aarray.core.devices import default_device as default_device
from aarray.core.errors import (
    DeviceError as DeviceError,
    FormatError as FormatError,
    StorageFallbackWarning as StorageFallbackWarning,
)
from aarray.core.layouts import Layout as Layout
from aarray.interop.access import hold as hold
from aarray.interop.running import run as run
from aarray.ops import inspection as _inspection
from aarray.ops.creation import *
from aarray.ops.custom import apply as apply
from aarray.ops.elementwise.arithmetic import *
from aarray.ops.elementwise.copying import astype as astype, copy as copy, copyto as copyto
from aarray.ops.elementwise.logic import *
from aarray.ops.elementwise.transcendental import *
from aarray.ops.grids import *
from aarray.ops.index.assignment import assign as assign
from aarray.ops.index.gathering import *
from aarray.ops.inspection import *
from aarray.ops.linalg.contractions import *
from aarray.ops.linalg.einsum import einsum as einsum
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
from aarray_engine import (
    AarrayError as AarrayError,
    BlockingWarning as BlockingWarning,
    DeadlockError as DeadlockError,
    OverloadedError as OverloadedError,
    Task as Task,
    describe as describe,
    priority as priority,
    ready as ready,
    scope as scope,
    wait_all as wait_all,
)

if _typing.TYPE_CHECKING:
    from ml_dtypes import bfloat16 as bfloat16

    from aarray import (
        distributed as distributed,
        fft as fft,
        image as image,
        lib as lib,
        linalg as linalg,
        nn as nn,
        optim as optim,
        random as random,
        serve as serve,
        testing as testing,
    )
    from aarray.io import *
    from aarray.ops.delegated.table import *
    from aarray.watching import (
        label as label,
        monitor as monitor,
        profile as profile,
        prometheus_collector as prometheus_collector,
    )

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
_LATE_MODULES = (
    "distributed",
    "fft",
    "image",
    "lib",
    "linalg",
    "nn",
    "optim",
    "random",
    "serve",
    "testing",
)
_LATE_FUNCTIONS = {
    **dict.fromkeys(("load", "load_metadata", "save"), "io"),
    **dict.fromkeys(("label", "monitor", "profile", "prometheus_collector"), "watching"),
}

# Type checkers go by the imports above. They cannot follow this `__all__`, and with `__getattr__`
# they would accept any name.
if not _typing.TYPE_CHECKING:
    # `import *` must neither load ml_dtypes for `bfloat16`, nor hide Python's own `compile`.
    __all__ = ["autograd", "engine", "sparse", *_LATE_MODULES, *_LATE_FUNCTIONS]
    __all__ += [
        name
        for name, member in globals().items()
        if not (name.startswith("_") or name == "compile" or isinstance(member, _types.ModuleType))
    ]

    def __getattr__(name: str) -> _Any:
        if name == "bfloat16":
            return _dtypes.bfloat16().type
        if name in _LATE_MODULES:
            return _importlib.import_module(f"aarray.{name}")
        if name in _LATE_FUNCTIONS:
            module = _importlib.import_module(f"aarray.{_LATE_FUNCTIONS[name]}")
            return globals().setdefault(name, getattr(module, name))
        if name.startswith("_"):
            raise AttributeError(f"module 'aarray' has no attribute {name!r}")
        return _importlib.import_module("aarray.ops.delegated").lookup(__name__, name)


def __dir__() -> list[str]:
    delegated = _importlib.import_module("aarray.ops.delegated").names(__name__)
    return [*{*globals(), *_LATE_MODULES, *_LATE_FUNCTIONS, *delegated}]
