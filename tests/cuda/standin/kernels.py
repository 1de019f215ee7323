"""`ElementwiseKernel`, whose source the host's C++ compiler builds, so that its text is what runs.

CUDA's mathematics is the C library's here, and a 16-bit float is a float that rounds itself.
"""

import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import numpy as np

from tests.cuda.standin import simulator
from tests.cuda.standin.arrays import launch, ndarray

COMPILER = shutil.which("c++")
CACHE = Path(__file__).parent / "__pycache__" / "kernels"

_UNARY = """fabs ceil floor trunc rint sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan
    asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"""
_BINARY = "pow fmod copysign atan2 hypot"
_PREDICATES = "isinf isfinite signbit"
HALVES = """
template <int digits, int least, int greatest> struct Half {
  float value;
  Half(double x) {
    int exponent;
    __builtin_frexp(x, &exponent);
    const int last = (exponent < least ? least : exponent) - digits;
    x = __builtin_ldexp(__builtin_rint(__builtin_ldexp(x, -last)), last);
    value = __builtin_fabs(x) >= __builtin_ldexp(1, greatest) ? x * __builtin_inf() : x;
  }
  operator float() const { return value; }
};
using float16 = Half<11, -13, 16>;
using bfloat16 = Half<8, -125, 128>;
"""
_C_TYPES = {"float32": "float", "float64": "double"} | {
    f"{prefix}int{bits}": f"{sign} {name}"
    for prefix, sign in (("", "signed"), ("u", "unsigned"))
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
}


def mathematics():
    for kind, suffix in (("float", "f"), ("double", "")):
        for name in _UNARY.split():
            yield f"inline {kind} {name}({kind} x) {{ return __builtin_{name}{suffix}(x); }}"
        for name in _BINARY.split():
            call = f"__builtin_{name}{suffix}(x, y)"
            yield f"inline {kind} {name}({kind} x, {kind} y) {{ return {call}; }}"
        for name in _PREDICATES.split():
            yield f"inline bool {name}({kind} x) {{ return __builtin_{name}(x); }}"


@functools.cache
def built(source, *options):
    library = CACHE / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Not a `TemporaryDirectory`, which exit would remove under a compile.
        partial = CACHE / f"{uuid.uuid4()}.so"
        flags = ["-std=c++17", "-w", "-pipe", "-shared", "-fPIC", "-ffp-contract=off", "-xc++"]
        libraries = ["-nodefaultlibs", "-lm"]  # Linking the others takes half the time.
        command = [COMPILER, *options, *flags, "-", *libraries, "-o", partial]
        subprocess.run(command, input=source.encode(), check=True)
        os.replace(partial, library)
    return ctypes.CDLL(str(library)).run


class ElementwiseKernel:
    def __init__(
        self,
        in_params,
        out_params,
        operation,
        name="kernel",
        preamble="",
        no_return=False,
        **kwargs,
    ):
        self._name, self._nin = name, len(in_params.split(",")) if in_params else 0
        parameters = [text.split() for text in f"{in_params},{out_params}".split(",") if text]
        self._dtypes = [np.dtype(dtype) for dtype, _ in parameters]
        bindings = [
            f"{'const' * (at < self._nin)} {ctype} &{name} = (({ctype} *)_arrays[{at}])[i];"
            for at, (dtype, name) in enumerate(parameters)
            for ctype in [_C_TYPES.get(dtype, dtype)]
        ]
        self._source = "\n".join(
            [
                "#define __device__\nnamespace {",
                *mathematics(),
                HALVES,
                re.sub("#include.*", "", preamble),
                "void loop(long long _size, void **_arrays) {",
                "for (long long i = 0; i < _size; i++) {",
                *bindings,
                operation + "; }}}",
                'extern "C" void run(long long size, void **arrays) { loop(size, arrays); }',
            ]
        )

    def __call__(self, *args):
        if len(args) == self._nin:
            out = ndarray(np.broadcast_shapes(*(x.shape for x in args)), self._dtypes[-1])
            self(*args, out)
            return out
        for x, dtype in zip(args, self._dtypes, strict=True):
            if not isinstance(x, ndarray | np.generic) or x.dtype != dtype:
                raise TypeError(f"Type is mismatched: {type(x)} for {dtype}")
        outputs, shape = args[self._nin :], np.broadcast_shapes(*(x.shape for x in args))
        if any(not isinstance(x, ndarray) or x.shape != shape for x in outputs):
            raise ValueError("Out shape is mismatched")
        if sum(16 * (len(shape) + 1) for x in (*args, outputs[0]) if x.ndim) > 4096:
            raise simulator.CUDADriverError(1)  # The parameters are too large.
        simulator.active.compiled[self._source] = self._name
        run = functools.partial(_run, built(self._source), self._nin, shape)
        launch(self._name, run, args, writes=outputs)
        return None


def _run(function, nin, shape, *hosts):
    copies = [np.empty(shape, "f4" if "float16" in x.dtype.name else x.dtype) for x in hosts]
    for copy, host in zip(copies, hosts, strict=True):
        copy[...] = host
    pointers = (ctypes.c_void_p * len(copies))(*(x.ctypes.data for x in copies))
    function(ctypes.c_longlong(copies[0].size), pointers)
    for host, copy in zip(hosts[nin:], copies[nin:], strict=True):
        host[...] = copy
