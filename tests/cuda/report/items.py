"""The checks that need no pytest. Each yields the names of its items, and a function for each."""

import asyncio
import contextlib
import importlib.metadata
import os
import platform
import subprocess
import warnings
from functools import partial

import numpy as np

import aarray as aa
from benchmarks import gpu_models, harness
from benchmarks.models import Transformer
from tests.cuda import standin
from tests.cuda.report.checks import FREE_MEMORY, ROOT
from tests.cuda.standin import simulator

GPU = "cuda:0"
_PACKAGES = ("cupy", "cuda-", "nvidia-", "numpy", "scipy", "ml_dtypes", "torch", "pytest", "hypo")


def small_sizes():
    """For each module of benchmarks, the constants that make it quick on the stand-in."""
    from benchmarks import gpu

    tiny = Transformer(layers=2, width=16, heads=4, kv_heads=2, hidden=24, vocabulary=50)
    return {
        gpu: {"CHAIN_SIZE": 64, "SIDE": 8, "TINY_STEPS": 3, "BATCHES": 2, "BATCH_SHAPE": (4, 4)}
        | {"WAKE_SECONDS": 0.02},
        gpu_models: {"PICTURES": (2,), "SIDE": 16, "ENCODER": tiny, "SENTENCES": ((2, 5),)}
        | {"DECODER": tiny, "SEQUENCES": (2,), "LENGTH": 6, "STEPS": 2}
        | {"ROUNDS": 1, "TORCH_DEVICE": "cpu"},
    }


@contextlib.contextmanager
def simulated():
    if standin.kernels.COMPILER is None:
        raise SystemExit("Error: the stand-in builds kernels with c++, which is not installed.")
    with standin.installed(delay=0):
        for module, sizes in small_sizes().items():
            vars(module).update(sizes)
        yield
        with contextlib.suppress(Exception):  # An item has reported it.
            aa.wait_all().result()


def _printed(*command):
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=15, cwd=ROOT)
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"
    return "; ".join(done.stdout.splitlines()) if done.returncode == 0 else "unknown"


def machine(tell):
    fact = partial(tell, "fact")

    def host():
        fact("System", f"{platform.platform()}, Python {platform.python_version()}")
        fact("Processor", f"{harness.processor()}, {os.cpu_count()} cores")
        fact(
            "aarray",
            f"{aa.__version__}, commit {_printed('git', 'describe', '--always', '--dirty')}",
        )
        found = {(x.name or "").lower(): x.version for x in importlib.metadata.distributions()}
        packages = (f"{name} {found[name]}" for name in sorted(found) if name.startswith(_PACKAGES))
        fact("Packages", ", ".join(packages))

    def gpu():
        if simulator.active:
            return fact("GPU", "none: the stand-in for CuPy")
        query = "--query-gpu=name,memory.total,driver_version"
        fact("nvidia-smi", _printed("nvidia-smi", query, "--format=csv,noheader"))
        aa.empty(0, device=GPU)  # If there is none, its error says what to do.
        import cupy

        runtime, device = cupy.cuda.runtime, cupy.cuda.Device(0)
        name = runtime.getDeviceProperties(0)["name"].decode()
        fact("GPU", f"{name}, compute capability {device.compute_capability}")
        fact("CUDA", f"runtime {runtime.runtimeGetVersion()}, driver {runtime.driverGetVersion()}")
        return fact(FREE_MEMORY, str(device.mem_info[0] >> 20))

    yield from {"the host": host, "the GPU": gpu}.items()


def basics(tell):
    """If one of these fails, it explains most other failures."""
    host = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    large = np.arange(10 << 20, dtype=np.int32)  # More than the pinned slabs hold.

    def compare(function, given=host, wrap=lambda function: function):
        run = wrap(partial(function, aa))
        for _ in range(2):
            found = run(aa.asarray(given, device=GPU)).numpy().result()
            np.testing.assert_allclose(found, function(np, given), 1e-4, 1e-4)

    def chain(xp, x):
        return xp.tanh(x * 2 + 1)

    yield "a copy there and back", partial(compare, lambda xp, x: x)
    yield "a copy in pieces", partial(compare, lambda xp, x: x, large)
    yield "a generated kernel", partial(compare, chain)
    yield "a reduction", partial(compare, lambda xp, x: x.sum(axis=1))
    yield "a product", partial(compare, lambda xp, x: x @ x.T)
    yield "an index", partial(compare, lambda xp, x: x[x.argmax(axis=0)])
    yield "a compiled function", partial(compare, lambda xp, x: chain(xp, x @ x), wrap=aa.compile)


async def _rows(suite, tell):
    async for row in suite():
        tell("row", str(row))


def models(tell):
    """The models' benchmarks check their results. They also fill CuPy's cache of kernels."""

    def run(suite):
        asyncio.run(_rows(suite, lambda *_: None))

    gpu_models.ROUNDS, gpu_models.COMPARES_PYTORCH = 1, False
    gpu_models.PICTURES, gpu_models.SEQUENCES = gpu_models.PICTURES[:1], gpu_models.SEQUENCES[:1]
    for suite in gpu_models.SUITES:
        yield f"{suite.__name__} in float16 against the CPU", partial(run, suite)


def operators(tell, which):
    """The operator table in float32, or in all the other dtypes, with the commonest first."""
    from tests.cuda import operator_cases
    from tests.support.operators import CASES

    def run(case, dtype):
        with aa.default_device(GPU), warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "CuPy lacks|this task has|Cannot determine the NVRTC")
            operator_cases.compare(case, dtype)

    aa.configure(workers=2, jit=False)
    first = ["float16", "int64", "bfloat16", "bool", "float64", "int32", "uint8", "complex64"]
    pairs = [(at, case, x) for at, case in enumerate(CASES) for x in operator_cases.dtypes(case)]
    pairs.sort(key=lambda pair: [*first, pair[2].name].index(pair[2].name))
    for at, case, dtype in pairs:
        if (dtype == np.float32) == (which == "float32"):
            yield f"{case.name} in {dtype} (case {at})", partial(run, case, dtype)


def benchmark(tell, name):
    from benchmarks import gpu

    yield name, lambda: asyncio.run(_rows(gpu.SUITES[name], tell))


def counts(tell):
    from tests.cuda.report.counts import ROWS

    def run(measure):
        work, found, target, is_met = measure()
        tell("row", f"| {work} | {found} | {target} | {'met' if is_met else 'MISSED'} |")
        assert is_met, f"{work}: {found}"

    for measure in ROWS:
        yield measure.__name__, partial(run, measure)
