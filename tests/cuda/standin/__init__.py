"""A stand-in for CuPy, made of NumPy and threads, and strict where CuPy is.

It has two devices, asynchronous streams with seeded delays, and a pool that poisons freed blocks.
It builds the kernels' own source for the host, with c++. `test_mutations.py` removes each event
wait and releases buffers early, to show that a test then fails.

`make test` takes a sample of the operators' dtypes, the gradients and the programs on it, and
AARRAY_TEST_THOROUGH=1 takes them all. AARRAY_TEST_GPU=1 takes them all on a real GPU instead.
`make test-cupy` checks its names and signatures against CuPy's wheel, and the kernels through
NVRTC, in an environment of its own. Add CUDA=cuda12 for CUDA 12.
"""

import sys
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from tests.cuda.standin import (
    arrays,
    exchange,
    functions,
    kernels,
    libraries,
    memory,
    products,
    raw,
    simulator,
)
from tests.cuda.standin.counting import counted as counted


def _members(module, prefix, names):
    return {f"{prefix}.{name}": getattr(module, name) for name in names.split()}


#: Everything that the stand-in offers, by its full name in CuPy.
MEMBERS = {
    **{f"cupy.{name}": x for name, x in arrays.functions.items() if not name.startswith("_")},
    "cupy.__version__": "14.2.0",
    **_members(arrays, "cupy", "ndarray"),
    **_members(exchange, "cupy", "from_dlpack"),
    **_members(kernels, "cupy", "ElementwiseKernel"),
    **_members(raw, "cupy", "RawKernel"),
    **_members(
        products, "cupy.cuda.cublas", "gemmStridedBatchedEx setMathMode CUBLAS_GEMM_DEFAULT"
    ),
    **_members(products, "cupy.cuda.cublas", "CUBLAS_COMPUTE_32F CUBLAS_COMPUTE_64F"),
    **_members(products, "cupy.cuda.cublas", "CUBLAS_OP_N CUBLAS_OP_T"),
    **_members(products, "cupy.cuda.device", "get_cublas_handle"),
    **_members(products, "cupy.cuda.runtime", "CUDA_R_16BF CUDA_R_16F CUDA_R_32F CUDA_R_64F"),
    **_members(memory, "cupy", "get_default_memory_pool"),
    **_members(memory, "cupy.cuda", "MemoryPointer UnownedMemory alloc alloc_pinned_memory"),
    **_members(memory, "cupy.cuda", "get_allocator using_allocator"),
    **_members(memory, "cupy.cuda.memory", "OutOfMemoryError"),
    **_members(simulator, "cupy.cuda", "Device Event Stream get_current_stream get_elapsed_time"),
    **_members(simulator, "cupy.cuda.driver", "CUDADriverError"),
    **_members(simulator, "cupy.cuda.runtime", "CUDARuntimeError getDeviceCount"),
    **_members(simulator, "cupy.cuda.runtime", "getDevice getDeviceProperties setDevice"),
    **_members(np.linalg, "cupy.linalg", "LinAlgError"),
    **_members(libraries, "cupy.random", "Generator Philox4x3210 default_rng"),
    **_members(libraries, "cupyx.scipy.sparse", "csr_array"),
    **_members(functions, "cupyx", "errstate"),
    **_members(memory, "cupyx", "empty_pinned"),
    **_members(memory, "cupy.cuda.pinned_memory", "is_memory_pinned"),
    **_members(simulator, "cupy.cuda.device", "Handle"),
    **_members(simulator, "cupy.fft._cache", "PlanCache"),
}
MODULES = {}


def _place(path, member):
    parent, _, name = path.rpartition(".")
    if parent and parent not in MODULES:
        MODULES[parent] = ModuleType(parent)
        MODULES[parent].__path__ = []
        _place(parent, MODULES[parent])
    if parent:
        setattr(MODULES[parent], name, member)


for _path, _member in MEMBERS.items():
    _place(_path, _member)


@contextmanager
def installed(seed=0, devices=2, delay=2e-4, driver=True):
    """Let `import cupy` find a new machine, whose kernels wait up to `delay` seconds."""
    hidden = {name: sys.modules[name] for name in MODULES if name in sys.modules}
    sys.modules.update(MODULES)
    sim = simulator.active = simulator.Simulator(seed, devices, delay, driver)
    try:
        yield sim
    finally:
        sim.close()
        for name in MODULES:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
    if sim.crashes:
        raise sim.crashes[0]
