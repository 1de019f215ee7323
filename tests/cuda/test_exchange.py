"""Handing a GPU's memory to other code: holds, `apply`, DLPack and the CUDA array interface."""

from types import SimpleNamespace

import numpy as np
import pytest

import aarray as aa
from tests.support.cuda import ready, until_launched

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def cupy(gpu):
    import cupy

    return cupy


@pytest.fixture
def own(cupy):
    """A stream of the user's, which nothing orders with aarray's."""
    return cupy.cuda.Stream(non_blocking=True)


def described(x):
    return SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__, owner=x)


async def test_a_hold_is_ordered_both_ways_with_the_current_stream(gpu, cupy, own, mode):
    x = aa.asarray(VALUES, device=gpu) + 1
    with own:
        async with x[1:].write() as values:
            assert isinstance(values, cupy.ndarray)
            values *= 2
        async with x.read() as values:
            seen = values.copy()
    x[...] = 0
    await x
    np.testing.assert_array_equal(seen.get(), (VALUES + 1) * [[1], [2], [2]])


def test_a_hold_ends_without_waiting_for_what_it_launched(sim, own):
    x = ready(VALUES)
    with own, sim.paused(own):
        with x.write() as values:
            values += 1
        assert not x.is_ready
        assert aa.stats()["holds"] == 0
    np.testing.assert_array_equal(x, VALUES + 1)


def test_apply_gets_cupy_arrays_and_waits_for_nothing(sim, cupy):
    with sim.paused():
        x = aa.asarray(VALUES, device="cuda:0")
        y = aa.apply(lambda a, b: cupy.add(a, b), x, VALUES, shape=(3, 4), dtype="float32") + 1
        until_launched()
    np.testing.assert_array_equal(y, 2 * VALUES + 1)


@pytest.mark.parametrize("fn", [lambda x: x.T, lambda x: x.get().T, lambda x: x.T.tolist()])
def test_apply_copies_its_result_from_either_side(gpu, fn):
    x = ready(VALUES)
    y = aa.apply(fn, x)
    x += 1
    assert y.device == gpu
    np.testing.assert_array_equal(y.numpy().result(), VALUES.T, strict=True)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_a_consumer_sees_the_last_write_and_shares_the_memory(gpu, cupy, own, protocol):
    x = aa.asarray(VALUES, device=gpu)
    x += 1
    with own:
        view = x[:, 1::2]
        values = cupy.from_dlpack(view) if protocol == "dlpack" else cupy.asarray(described(view))
        values *= 2
        own.synchronize()
    np.testing.assert_array_equal(x, (VALUES + 1) * [1, 2, 1, 2])


def test_what_an_export_says_and_refuses(gpu, cupy):
    x = ready(VALUES)
    assert x.__dlpack_device__() == (2, 0)
    assert not hasattr(aa.ones(1), "__cuda_array_interface__")
    assert aa.broadcast_to(x, (2, 3, 4)).__cuda_array_interface__["data"][1]
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), VALUES)
    copy = cupy.from_dlpack(x, copy=True)
    copy.fill(0)
    assert not copy.get().any()
    np.testing.assert_array_equal(x, VALUES)
    with pytest.raises(BufferError, match="copy=False"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="cannot export"):
        x.__dlpack__(dl_device=(2, 7))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=-2)


SHARES = {
    "from_dlpack": aa.from_dlpack,
    "asarray": lambda values: aa.asarray(values, copy=False),
    "interface": lambda values: aa.asarray(described(values), copy=False),
}


@pytest.mark.parametrize("pick", [lambda x: x, lambda x: x[::-1, 1::2]], ids=["whole", "strided"])
@pytest.mark.parametrize("share", SHARES)
def test_an_import_comes_after_the_producers_work_and_shares_the_memory(cupy, own, share, pick):
    with own:
        values = cupy.asarray(VALUES) + 1
        x = SHARES[share](pick(values))
    assert (x.device, x.version) == ("cuda:0", 0)
    x *= 2
    x.wait_to_read().result()
    np.testing.assert_array_equal(pick(values).get(), pick(VALUES + 1) * 2)


@pytest.mark.parametrize("share", SHARES)
def test_an_import_stays_on_its_own_gpu(sim, cupy, share):
    with cupy.cuda.Device(1):
        values = cupy.asarray(VALUES, blocking=True)
    x = SHARES[share](values)
    assert x.device == "cuda:1"
    assert x.__cuda_array_interface__["data"][0] == values.data.ptr


def test_asarray_copies_a_cupy_array_as_it_is_at_the_call(cupy, own):
    with own:
        values = cupy.asarray(VALUES)
        x, on_host = aa.asarray(values), aa.asarray(values, "float64", device="cpu")
        values += 1
    assert (x.device, on_host.device, on_host.dtype) == ("cuda:0", "cpu", aa.float64)
    np.testing.assert_array_equal(x, VALUES)
    np.testing.assert_array_equal(on_host, VALUES)
    with pytest.raises(ValueError, match="copy=False"):
        aa.asarray(values, device="cpu", copy=False)
    with pytest.raises(ValueError, match="copy=False"):
        aa.asarray(VALUES, device="cuda:0", copy=False)
