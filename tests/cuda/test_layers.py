"""A GPU's own kernels for layers and products give the CPU's values."""

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from tests.cuda.layer_cases import BF16, CASES, F16, F32, F64, run
from tests.support.cuda import THOROUGH, ready

TOLERANCES = {F16: 2e-3, BF16: 1.6e-2, F32: 1e-5, F64: 1e-12}


def compare(name, dtype, gpu):
    for found, expected in zip(run(name, dtype, gpu), run(name, dtype, "cpu"), strict=True):
        assert (found.device, found.dtype) == (gpu, expected.dtype)
        tolerance = TOLERANCES.get(expected.dtype, 0)
        found, expected = (x.numpy().result().astype(F64) for x in (found, expected))
        scale = np.nanmax(abs(expected), initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("name", CASES)
def test_a_layer_matches_the_cpu(name, gpu):
    for dtype in TOLERANCES if THOROUGH else [[*TOLERANCES][[*CASES].index(name) % 4]]:
        compare(name, dtype, gpu)


@pytest.mark.parametrize(
    "name", [name for name in CASES if any(x in name for x in ("conv", "linear", "mul", "atten"))]
)
def test_a_layer_that_goes_by_blocks_matches_the_cpu(name, gpu, monkeypatch):
    for limit, value in {
        "products.BLOCK": 50,
        "cublas.WORTH_A_LAUNCH": 10,
        "attention.MAX_SCORES": 1,
        "attention.LEAST_QUERIES": 2,
        "convolution.MAX_PATCHES": 700,
        "templates._MAX_INT32_INDEX": 0,
        "templates._MAX_BLOCKS": 1,
    }.items():
        monkeypatch.setattr(f"aarray.backends.cuda.layers.{limit}", value)
    monkeypatch.setattr("aarray.nn.attention.MAX_SCORES", 30)
    compare(name, [*TOLERANCES][[*CASES].index(name) % 4], gpu)


@pytest.mark.parametrize("shape", [(2,), (1, 2), (3, 1, 2)])
def test_a_product_with_one_result_adds_in_float32(gpu, shape):
    a, b = np.full(shape, 300, F16), np.array([300, -300], F16)
    assert not (ready(a) @ ready(b)).numpy().result().any()


def test_bfloat16_is_widened_for_a_gpu_that_cannot_multiply_it(sim, monkeypatch):
    monkeypatch.setattr("cupy.cuda.Device.compute_capability", "75")
    compare("linear", BF16, "cuda:0")


def changed_in_place(ids):
    ids += 5


def changed_in_a_hold(ids):
    with ids.write() as values:
        values += 5


def changed_in_part(ids):
    aa.copyto(ids[1:], aa.asarray([5, 0]))
    aa.copyto(ids[:1], aa.asarray([0]))


def changed_by_a_compiled_function(ids):
    aa.compile(lambda: changed_in_place(ids))()


def changed_as_bytes(ids):
    ids.view(aa.uint8).copy_from(np.ones(ids.nbytes, np.uint8))


def changed_by_another_library(ids):
    import cupy

    cupy.from_dlpack(ids).fill(7)
    cupy.cuda.get_current_stream().synchronize()


@pytest.mark.parametrize(
    "change",
    [
        changed_in_place,
        changed_in_a_hold,
        changed_in_part,
        changed_by_a_compiled_function,
        changed_as_bytes,
        changed_by_another_library,
    ],
)
def test_indices_are_checked_again_once_they_change(gpu, change):
    table, ids = ready(np.eye(3)), ready([0, 1, 2])
    assert nn.embedding(ids, table).numpy().result().trace() == 3
    change(ids)
    with pytest.raises(IndexError, match="out of bounds"):
        nn.embedding(ids, table).sum().item().result()


def changed_after_a_use(ids, table):
    used = nn.embedding(ids, table)
    ids += 5
    return used + nn.embedding(ids, table)


@pytest.mark.parametrize(
    "use",
    [
        changed_after_a_use,
        lambda ids, table: nn.embedding(ids, table[:2]),
        lambda ids, table: nn.embedding(ids.view(aa.int16), table),
    ],
    ids=["changed", "too great", "another dtype"],
)
def test_indices_that_a_compiled_function_uploads_are_checked(gpu, use):
    function = aa.compile(lambda x: use(aa.asarray([0, 2], aa.int8, device=gpu), x))
    for _ in range(2):
        with pytest.raises(IndexError, match="out of bounds"):
            function(ready(np.eye(3))).numpy().result()


def test_only_the_indices_in_a_view_count(gpu):
    table, ids = ready(np.eye(3)), ready([-1, 1, 3])
    assert nn.embedding(ids[1:2], table).tolist().result() == [[0, 1, 0]]
    for wrong, problem in [(ids[:2], "-1 is negative"), (ids[1:], "3 is out of bounds")]:
        with pytest.raises(IndexError, match=problem):
            nn.embedding(wrong, table).numpy().result()
