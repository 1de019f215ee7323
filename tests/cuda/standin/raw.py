"""`RawKernel`, whose source the host's C++ compiler builds. It reads and writes the blocks' bytes.

A block's threads are coroutines. Each runs until a shuffle or a barrier stops it, so one warp gets
as far ahead of the next as CUDA allows.
"""

import ctypes
import re
import threading

import numpy as np

from tests.cuda.standin import kernels, simulator
from tests.cuda.standin.arrays import ndarray

_PRELUDE = r"""
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
template <class To, class From> To bits_as(From x) { To y; __builtin_memcpy(&y, &x, 4); return y; }
inline float __int_as_float(int x) { return bits_as<float>(x); }
struct __nv_bfloat16 {
  unsigned short bits;
  __nv_bfloat16(float x) : bits(x != x ? 0x7fff : bits_as<unsigned>(bfloat16(x).value) >> 16) {}
  operator float() const { return bits_as<float>(unsigned(bits) << 16); }
};
struct __half {
  unsigned short bits;
  __half(float x) {
    const float size = fabs(float16(x).value);
    const unsigned finite = bits_as<unsigned>(size * 0x1p-112f) >> 13;
    bits = (x != x ? 0x7e00 : isinf(size) ? 0x7c00 : finite) | signbit(x) << 15;
  }
  operator float() const {
    const unsigned size = (bits & 0x7fff) << 13, special = size >= 0x7c00 << 13 ? 0x7f800000 : 0;
    return bits_as<float>(size | special) * (bits >> 15 ? -0x1p112f : 0x1p112f);
  }
};
struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
"""
_ONE_BY_ONE = """
void run_grid() {
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) run_thread();
}"""
_COROUTINES = """
struct Barrier { unsigned arrived, round; } of_block, of_warp[32];
struct { void *place[5]; bool has_started; ucontext_t start; char stack[1 << 15]; } threads[1024];
void *host[5];
[[gnu::noinline]] void jump(void **place) { __builtin_longjmp(place, 1); }
void resume(unsigned thread) {
  threadIdx.x = thread;
  if (threads[thread].has_started) jump(threads[thread].place);
  threads[thread].has_started = true;
  setcontext(&threads[thread].start);
}
[[gnu::noinline]] void give_way(unsigned thread) {
  if (!__builtin_setjmp(threads[threadIdx.x].place)) resume(thread);
}
void arrive(Barrier &barrier, unsigned first, unsigned count) {
  const unsigned round = barrier.round;
  if (++barrier.arrived == count) barrier.arrived = 0, barrier.round++;
  while (barrier.round == round) give_way(first + (threadIdx.x - first + 1) % count);
}
void __syncthreads() { arrive(of_block, 0, blockDim.x); }
template <class T> T __shfl_xor_sync(unsigned, T value, int lanes) {
  static T offered[2][1024];
  const unsigned me = threadIdx.x, turn = of_warp[me / 32].round % 2;
  offered[turn][me] = value;
  arrive(of_warp[me / 32], me / 32 * 32, 32);
  return offered[turn][me ^ lanes];
}
void run_blocks() {
  for (unsigned block = 0; block < gridDim.x; block++) {
    blockIdx.x = block;
    run_thread();
    __syncthreads();
  }
  jump(host);
}
[[gnu::noinline]] void prepare(unsigned at) {
  getcontext(&threads[at].start);
  threads[at].start.uc_stack.ss_sp = threads[at].stack;
  threads[at].start.uc_stack.ss_size = sizeof threads[at].stack;
  makecontext(&threads[at].start, run_blocks, 0);
  threads[at].has_started = false;
}
void run_grid() {
  for (unsigned at = 0; at < blockDim.x; at++) prepare(at);
  if (!__builtin_setjmp(host)) resume(0);
}"""
_running = threading.Lock()  # A kernel's threads and shared memory are its library's globals.


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name
        declared = re.search(rf"\b{name}\((.*?)\)", code, re.DOTALL)[1].split(",")
        self._types = [text.strip().rsplit(" ", 1)[0] for text in declared]
        arguments = ", ".join(f"*({kind} *)given[{at}]" for at, kind in enumerate(self._types))
        sizes = " && ".join(f"sizes[{at}] == sizeof({kind})" for at, kind in enumerate(self._types))
        cooperates = "__syncthreads" in code or "__shfl" in code
        self._source = "\n".join(
            [
                "#define _XOPEN_SOURCE 600\n#include <ucontext.h>" * cooperates,
                "namespace {",
                *kernels.mathematics(),
                kernels.HALVES,
                _PRELUDE,
                "void **given; void run_thread();",
                _COROUTINES if cooperates else _ONE_BY_ONE,
                re.sub('#include.*|extern "C"', "", code),
                f"void run_thread() {{ {name}({arguments}); }} }}",
                'extern "C" int run(int grid, int block, void **arguments, int *sizes) {',
                f"if (!({sizes})) return 1;",
                "gridDim.x = grid, blockDim.x = block, given = arguments; run_grid(); return 0; }",
            ]
        )

    def __call__(self, grid, block, args):
        (grid,), (block,), stream = grid, block, simulator.get_current_stream()
        if not (0 < grid < 2**31 and 0 < block <= 1024):
            raise simulator.CUDADriverError(1)
        reads, writes, values = [], [], []
        for x, kind in zip(args, self._types, strict=True):
            if isinstance(x, ndarray):
                assert "*" in kind and x.data.device_id == stream.device_id
                (reads if kind.startswith("const") else writes).append(x._block)
                x = np.uintp(x.data.ptr)
            elif not isinstance(x, np.generic):
                raise TypeError(f"Unsupported type {type(x)}")
            values.append(np.array(x))
        run = kernels.built(self._source, "-O1")

        def work():
            addresses = (ctypes.c_void_p * len(values))(*(x.ctypes.data for x in values))
            sizes = (ctypes.c_int * len(values))(*(x.itemsize for x in values))
            with _running:
                assert not run(grid, block, addresses, sizes), "an argument is of another size"

        stream._launch(self.name, work, reads, writes)
