"""The hand-written kernels through NVRTC, and cuBLAS's constants. Run `make test-cupy`."""

import multiprocessing
import pkgutil
import re
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.cuda import layer_cases, nvrtc, standin
from tests.cuda.layer_cases import BF16, F16, F32, F64

pytestmark = pytest.mark.cupy


@pytest.fixture(autouse=True)
def cupy():
    return pytest.importorskip("cupy")


def test_the_constants_are_cupys():
    constants = {path: x for path, x in standin.MEMBERS.items() if type(x) is int}
    assert constants
    assert constants == {path: pkgutil.resolve_name(path) for path in constants}


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_every_hand_written_kernel_compiles(dtype):
    from aarray.backends.cuda.layers import convolution, normalisation, pooling, products, templates

    if standin.kernels.COMPILER is None:
        pytest.skip("the simulation, which finds the kernels, needs c++")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        sources = apart.submit(layer_cases.sources, dtype).result()
    written = {
        x.name
        for module in (convolution, normalisation, pooling, products)
        for x in vars(module).values()
        if isinstance(x, templates.Kernel)
    }
    assert {re.search(r"aarray_\w+", source)[0] for source in sources} == written
    for source in sources:
        assert nvrtc.cubin(source)
