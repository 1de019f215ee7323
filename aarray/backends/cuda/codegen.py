"""Turns a run of elementwise steps into one CUDA kernel.

A kernel's text follows from where its chain is cut. That does not depend on how busy the GPU is.
But a pause of 10 ms within a chain, or an input that waits for a hold, a function or a disk, may
cut plain calls elsewhere, and each new piece is compiled once. The same goes for a compiled call
that is queued step by step.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import cupy
import numpy as np

from aarray.core import dtypes
from aarray.core.dtypes import BOOL, FLOAT64, DType
from aarray.core.expressions import expression
from aarray.core.operators import Program, Signature
from aarray.ops.elementwise.arithmetic import ADD

CACHED_KERNELS = 512
#: Contracting a product and a sum would make a result depend on what was fused.
OPTIONS = ("--fmad=false",)

_PARAMETER_BYTES = 4000  # All of a kernel's arguments must fit in 4 KiB.
_HELPERS = """
using aa_int8 = signed char; using aa_uint8 = unsigned char;
using aa_int16 = short; using aa_uint16 = unsigned short;
using aa_int32 = int; using aa_uint32 = unsigned;
using aa_int64 = long long; using aa_uint64 = unsigned long long;
#define HELPER template <class T> __device__ inline
HELPER T greater_of(T a, T b) { return a > b || a != a ? a : b; }
HELPER T lesser_of(T a, T b) { return a < b || a != a ? a : b; }
HELPER bool is_minus_one(T b) { return b < 0 && b == T(-1); }
HELPER bool is_opposed(T rest, T b) { return rest != 0 && (rest < 0) != (b < 0); }
HELPER T whole_rest(T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; }
HELPER T floor_rest(T rest, T b) { return is_opposed(rest, b) ? rest + b : rest; }
HELPER T whole_quotient(T a, T b) {
  if (b == 0) return 0;
  return is_minus_one(b) ? T(0ULL - a) : T(a / b - is_opposed(T(a % b), b));
}
HELPER T whole_power(T base, T exponent) {
  T result = 1;
  for (; exponent; exponent >>= 1, base *= base) if (exponent & 1) result *= base;
  return result;
}
HELPER T float_rest(T a, T b) {
  const T rest = fmod(a, b);
  return rest == 0 ? copysign(T(0), b) : floor_rest(rest, b);
}
HELPER T floor_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b), near = (a - rest) / b - is_opposed(rest, b);
  return near == 0 ? copysign(T(0), a / b) : floor(near) + (near - floor(near) > T(0.5));
}
HELPER T log_add_exp(T a, T b) {
  return a == b ? a + T(0.6931471805599453) : greater_of(a, b) + log1p(exp(-fabs(a - b)));
}
HELPER bool is_close(T a, T b, T rtol, T atol) {
  return a == b || (fabs(a - b) <= atol + rtol * fabs(b) && isfinite(b));
}
HELPER T normal_cdf(T x) { return erfc(x * T(-0.7071067811865476)) / 2; }
HELPER T tanh_cdf(T x) {
  return (1 + tanh(x * (T(0.7978845608028654) + T(0.035677408136300125) * x * x))) / 2;
}
"""

#: A program's steps, over slots that are numbered in the order of their first use.
Steps = tuple[tuple[Signature, tuple[int, ...], int], ...]


class Source(NamedTuple):
    """What `cupy.ElementwiseKernel` takes."""

    in_params: str
    out_params: str
    operation: str
    preamble: str


def compiles(signature: Signature) -> bool:
    is_complex = any(dtype.kind == "c" for dtype in (*signature.operands, signature.stored))
    return not is_complex and expression(signature.op.code.cuda, signature.computes) is not None


def max_slots(ndim: int) -> int:
    """An array's argument is an address, a size, a shape and strides. The indexer is as large."""
    return _PARAMETER_BYTES // (16 * (ndim + 1)) - 1


def launch(program: Program) -> None:
    """Run steps that all compile. A 0-d NumPy array in a slot is passed by value."""
    numbers: dict[int, int] = {}
    steps = tuple(
        (
            step.signature,
            tuple(numbers.setdefault(at, len(numbers)) for at in step.inputs),
            numbers.setdefault(step.output, len(numbers)),
        )
        for step in program.steps
    )
    slots = [program.slots[at] for at in numbers]
    stored = tuple(dict.fromkeys(at for _, _, at in steps if slots[at] is not None))
    if stored:
        values = [x[()] if isinstance(x, np.ndarray) else x for x in slots]
        _kernel(steps, stored)(*(values[at] for at in (*_inputs(steps), *stored)))


@functools.lru_cache(CACHED_KERNELS)
def _kernel(steps: Steps, stored: tuple[int, ...]) -> Any:
    text = source(steps, stored)
    return cupy.ElementwiseKernel(
        *text[:3], "aarray_chain", preamble=text.preamble, no_return=True, options=OPTIONS
    )


def _inputs(steps: Steps) -> list[int]:
    """The slots that no step writes."""
    return sorted({at for _, inputs, _ in steps for at in inputs} - {at for _, _, at in steps})


def source(steps: Steps, stored: tuple[int, ...]) -> Source:
    """Every value is loaded before any is stored, since an output may be an input too."""
    types: dict[int, DType] = {}
    values: dict[int, str] = {}
    lines = []
    for number, (signature, inputs, output) in enumerate(steps):
        types.update(zip(inputs, signature.operands, strict=True))
        types[output] = signature.stored
        loaded = [values.get(at) or f"{_c_type(types[at])}(s{at})" for at in (*inputs, output)]
        lines.append(f"const {_c_type(signature.stored)} v{number} = {_step(signature, loaded)};")
        values[output] = f"v{number}"
    lines += [f"s{at} = {values[at]};" for at in stored]
    operation = "\n".join(lines)
    halves = {
        f'#include "cupy/{dtype.name}.cuh"\n'
        for signature, _, _ in steps
        for dtype in (*signature.operands, *signature.computes, signature.result, signature.stored)
        if dtypes.is_half(dtype)
    }
    declared = (
        ", ".join(f"{types[at].name} s{at}" for at in slots) for slots in (_inputs(steps), stored)
    )
    return Source(next(declared), next(declared), operation, "".join(sorted(halves)) + _HELPERS)


def _step(signature: Signature, values: list[str]) -> str:
    """The new value of the output. `values` are the operands' and then its old one."""
    *operands, old = values
    typed = list(map(_cast, operands, signature.operands, signature.computes))
    form = expression(signature.op.code.cuda, signature.computes)
    dtype = signature.result
    result = _filled(form, typed, signature.computes[0], dtype)
    if signature.accumulates:
        dtype = dtypes.promote(signature.op.name, (signature.result, signature.stored))
        terms = [_cast(old, signature.stored, dtype), _cast(result, signature.result, dtype)]
        form = expression(ADD.code.cuda, [dtype])
        result = _filled(form, terms, dtype, dtype)
    return _cast(result, dtype, signature.stored)


def _filled(form: str | None, operands: list[str], computed: DType, result: DType) -> str:
    assert form is not None
    wrapping = "aa_uint64" if computed.itemsize == 8 else "aa_uint32"
    text = form.format(*operands, T=_c_type(computed), U=wrapping)
    return _cast(f"({text})", None, result)


def _cast(value: str, given: DType | None, wanted: DType) -> str:
    if given is not None and given == wanted:
        return value
    if not dtypes.is_half(wanted):
        return f"{_c_type(wanted)}({value})"
    is_double = given is not None and given == FLOAT64
    return f"float({wanted.name}({value if is_double else f'float({value})'}))"


def _c_type(dtype: DType) -> str:
    """The type that holds a value between steps. A 16-bit float is kept as the equal float."""
    if dtype == BOOL:
        return "bool"
    if dtypes.kind(dtype) == "f":
        return "double" if dtype == FLOAT64 else "float"
    return f"aa_{dtype.name}"
