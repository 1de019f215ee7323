"""Hand-written CUDA kernels, whose types and parameters follow from the arguments of a call.

A kernel's body handles one `item`, such as a row. Either one thread does that, or a whole block,
whose threads share out the loops written with `EACH` and join in `sum_of` and `max_of`. `Real` is
the type to compute in, `real(x)` converts to it, and `Index` is the narrowest that is safe.
"""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from aarray.backends.cuda.codegen import CACHED_KERNELS
from aarray.core.devices import Buffer
from aarray.core.dtypes import FLOAT32, FLOAT64, DType
from aarray.core.geometry import Shape

_WARP, _MAX_THREADS, _MAX_BLOCKS = 32, 1024, 1 << 20
#: A thread takes an item of fewer elements alone, in a block of `_LONE_THREADS`.
_WORTH_A_WARP, _LONE_THREADS = 32, 256
_ELEMENTS_PER_THREAD = 4
_MAX_INT32_INDEX = 1 << 30  # It leaves room for a loop's last step.

_C_TYPES = {
    "bool": "bool",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
} | {
    f"{prefix}int{bits}": f"{sign} {name}"
    for prefix, sign in (("", "signed"), ("u", "unsigned"))
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
}
_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h"}

_COMMON = """
#define INF Real(__int_as_float(0x7f800000))
template <class T> __device__ inline Real real(T x) { return Real(x); }
template <class T> __device__ inline T greater(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ inline T lesser(T a, T b) { return a < b ? a : b; }
"""
_BY_THREAD = """
#define FIRST_ITEM ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define ITEMS_AT_ONCE ((long long)gridDim.x * blockDim.x)
#define EACH(i, n) for (Index i = 0; i < (n); i++)
#define IS_FIRST_THREAD true
__device__ inline Real sum_of(Real x) { return x; }
__device__ inline Real max_of(Real x) { return x; }
"""
_BY_BLOCK = """
#define FIRST_ITEM blockIdx.x
#define ITEMS_AT_ONCE gridDim.x
#define EACH(i, n) for (Index i = threadIdx.x; i < (n); i += blockDim.x)
#define IS_FIRST_THREAD (threadIdx.x == 0)
template <bool adds> __device__ inline Real joined(Real x) {
  __shared__ Real by_warp[32];
  for (int gap = 16; gap; gap /= 2) {
    const Real other = __shfl_xor_sync(0xffffffffu, x, gap);
    x = adds ? x + other : greater(x, other);
  }
  if (blockDim.x == 32) return x;
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = by_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; warp++)
    x = adds ? x + by_warp[warp] : greater(x, by_warp[warp]);
  __syncthreads();
  return x;
}
__device__ inline Real sum_of(Real x) { return joined<true>(x); }
__device__ inline Real max_of(Real x) { return joined<false>(x); }
"""


class Kernel:
    """It writes only `out`. An array arrives as a pointer to its first element, with `has_NAME`
    false if it is None. A bool is a constant, so each of its values is compiled apart."""

    def __init__(self, name: str, body: str) -> None:
        self.name, self.body = f"aarray_{name}", body

    def __call__(self, items: int, width: int = 1, /, **arguments: Any) -> None:
        """Launch it on `items` items, for each of which `EACH` loops over about `width`."""
        kinds: list[tuple[str, object]] = []
        real: DType = FLOAT32
        reach = items
        for name, x in arguments.items():
            if isinstance(x, cupy.ndarray):
                kinds.append((name, x.dtype))
                reach = max(reach, _reach(x))
                real = FLOAT64 if x.dtype == FLOAT64 else real
            elif x is None or type(x) is bool:
                kinds.append((name, x))
            else:
                kinds.append((name, "Index" if type(x) is int else "Real"))
                reach = max(reach, abs(x)) if type(x) is int else reach
        index = np.dtype(np.int32 if reach < _MAX_INT32_INDEX else np.int64)
        values = [
            index.type(x) if type(x) is int else real.type(x) if isinstance(x, float) else x
            for x in (items, *arguments.values())
            if x is not None and type(x) is not bool
        ]
        if by_block := width >= _WORTH_A_WARP:
            warps = -(-width // (_WARP * _ELEMENTS_PER_THREAD))
            blocks, threads = items, min(warps * _WARP, _MAX_THREADS)
        else:
            blocks, threads = -(-items // _LONE_THREADS), _LONE_THREADS
        if blocks:
            kernel = _specialised(self, tuple(kinds), real, index, by_block)
            kernel((min(blocks, _MAX_BLOCKS),), (threads,), tuple(values))


@functools.lru_cache(CACHED_KERNELS)
def _specialised(kernel: Kernel, kinds: Any, real: Any, index: Any, by_block: bool) -> Any:
    lines = [f"using Real = {_C_TYPES[real.name]};", f"using Index = {_C_TYPES[index.name]};"]
    lines += _COMMON, _BY_BLOCK if by_block else _BY_THREAD
    parameters, halves = ["Index items"], {}
    for name, kind in kinds:
        if isinstance(kind, np.dtype):
            element = _C_TYPES[kind.name]
            parameters.append(f"{'const ' * (name != 'out')}{element}* {name}")
            lines.append(f"constexpr bool has_{name} = true;")
            if element in _HEADERS:
                halves[element] = _HEADERS[element]
        elif kind is None:
            lines.append(f"constexpr bool has_{name} = false; constexpr Real* {name} = nullptr;")
        elif type(kind) is bool:
            lines.append(f"constexpr bool {name} = {str(kind).lower()};")
        else:
            parameters.append(f"{kind} {name}")
    text = [
        *(f"#include <{header}>" for header in halves.values()),
        *lines,
        *(f"__device__ inline Real real({half} x) {{ return float(x); }}" for half in halves),
        f'extern "C" __global__ void __launch_bounds__({_MAX_THREADS})',
        f"{kernel.name}({', '.join(parameters)}) {{",
        "for (long long next = FIRST_ITEM; next < items; next += ITEMS_AT_ONCE) {",
        f"const Index item = next; {kernel.body} }} }}",
    ]
    return cupy.RawKernel("\n".join(text), kernel.name)


def _reach(x: Buffer) -> int:
    """A bound on the offset of any element."""
    if x.flags.c_contiguous:
        return int(x.size)
    return sum(length * abs(step) for length, step in zip(x.shape, steps(x), strict=True))


def steps(x: Buffer) -> Shape:
    """The strides, in elements."""
    return tuple([stride // x.itemsize for stride in x.strides])


def merged(x: Buffer, axes: int) -> list[tuple[int, int]]:
    """The lengths and steps of as few axes as can stand for the first `axes` of `x`."""
    runs: list[tuple[int, int]] = []
    for length, step in zip(x.shape[:axes], steps(x), strict=False):
        if runs and runs[-1][1] == length * step:
            runs[-1] = runs[-1][0] * length, step
        elif length != 1:
            runs.append((length, step))
    return runs


def packed(x: Buffer) -> Buffer:
    """`x` in row-major order, or None for None."""
    return x if x is None or x.flags.c_contiguous else x.copy()
