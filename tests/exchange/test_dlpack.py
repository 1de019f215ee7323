import importlib.util
import weakref
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import (
    KernelError,
    N,
    collect_garbage,
    failed,
    opened_by_a_waiter,
    pending,
)
from tests.support.checks import values
from tests.support.engine import elsewhere
from tests.support.scripts import run_script
from tests.support.views import every_view


class Foreign:
    """Another library's array."""

    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__


class OldForeign:
    """One from before DLPack 1."""

    def __init__(self, source):
        self.__dlpack__ = lambda stream=None: source.__dlpack__()


@every_view
def test_an_export_shares_memory(view):
    expected = np.arange(12).reshape(3, 4)
    x = aa.asarray(expected)
    exported = np.from_dlpack(view(x))
    np.testing.assert_array_equal(exported, view(expected), strict=True)
    exported[...] = view(expected)[...] = -1
    assert (values(x) == expected).all()
    assert (x.version, x.__dlpack_device__()) == (0, (1, 0))


@every_view
@pytest.mark.parametrize("producer", [np.asarray, Foreign])
def test_an_import_shares_memory(view, producer):
    host, expected = np.arange(12).reshape(3, 4), np.arange(12).reshape(3, 4)
    x = aa.from_dlpack(producer(view(host)))
    x += 100
    view(expected)[...] += 100
    np.testing.assert_array_equal(values(x), view(expected), strict=True)
    assert (host == expected).all()


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("producer", [Foreign, OldForeign])
@pytest.mark.parametrize("dtype", ["bfloat16", "uint16", "float16", "bool", "complex128"])
def test_a_round_trip_keeps_the_dtype_and_copies_only_if_asked(dtype, producer, copy):
    x = aa.ones(3, dtype)
    back = aa.from_dlpack(producer(x), copy=copy)
    x.fill(0).wait_to_read().result()
    assert back.dtype == x.dtype
    assert back.tolist().result() == [bool(copy)] * 3


def test_an_array_of_our_own_keeps_its_variable():
    x = aa.ones(3)
    assert aa.from_dlpack(x).var is x.var
    assert aa.from_dlpack(x, device="cpu_pinned").device == "cpu_pinned"


def test_a_copied_export_is_writable_and_apart():
    x = aa.zeros(2)
    np.from_dlpack(aa.broadcast_to(x, (2, 2)), copy=True)[...] = 1
    assert not values(x).any() and not x.var.exposed


def test_read_only_arrays_stay_so():
    x = aa.broadcast_to(aa.zeros(2), (2, 2))
    assert not np.from_dlpack(x).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        aa.from_dlpack(Foreign(x)).fill(1)
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)
    assert aa.from_dlpack(OldForeign(x)).tolist().result() == [[0, 0], [0, 0]]


def test_strides_that_dlpack_cannot_express_are_copied():
    x = aa.asarray(np.array([(1, 2), (3, 4)], "i1, i4")["f1"], copy=False)
    assert np.from_dlpack(x).tolist() == [2, 4]
    with pytest.raises(BufferError, match="strides"):
        np.from_dlpack(x, copy=False)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"stream": 1}, ValueError),
        ({"dl_device": (2, 0)}, BufferError),
        ({"max_version": 1}, TypeError),
    ],
)
def test_a_bad_request_is_refused_without_waiting(gate, options, error):
    with pytest.raises(error, match="__dlpack__: "):
        pending(gate).__dlpack__(**options)


def test_from_dlpack_needs_the_protocol():
    with pytest.raises(AttributeError, match="from_dlpack: list"):
        aa.from_dlpack([1])


async def test_an_export_waits_for_writes_and_warns_on_a_loop(gate):
    x = pending(gate)
    x += 1
    with opened_by_a_waiter(gate), pytest.warns(aa.BlockingWarning, match="__dlpack__"):
        assert np.from_dlpack(x).tolist() == [2] * N


def test_an_export_raises_the_failure():
    with pytest.raises(KernelError):
        np.from_dlpack(failed())


def test_writes_to_exported_memory_are_never_dropped(gate):
    x = aa.zeros(N)
    exported = np.from_dlpack(x)
    x += pending(gate) * 2
    del x
    gate.set()
    aa.wait_all().result()
    assert exported.tolist() == [2] * N


def test_nor_is_one_that_was_queued_behind_the_export():
    arrays = [aa.zeros(N)]
    with arrays[0].var.read():
        elsewhere(lambda: arrays[0].fill(3).shape)
        exported = np.from_dlpack(arrays.pop())
    aa.wait_all().result()
    assert exported.tolist() == [3] * N


def test_an_export_outlives_its_array(tiny_tiles):
    exported = np.from_dlpack(aa.ones(N))
    others = [aa.zeros(N) for _ in range(4)]
    assert not any(values(x).any() for x in others)
    assert exported.tolist() == [1] * N


def test_memory_is_released_after_its_last_user():
    host = np.ones(N)
    alive = weakref.ref(host)
    exported = np.from_dlpack(aa.from_dlpack(Foreign(host)))
    del host
    collect_garbage()
    assert alive() is not None
    del exported
    assert alive() is None


@pytest.mark.parametrize("peer", ["torch", "jax"])
def test_with_a_peer(peer, monkeypatch):
    if importlib.util.find_spec(peer) is None:
        pytest.skip(f"{peer} is not installed")
    monkeypatch.chdir(Path(__file__).parents[2])
    assert run_script(f"from tests.support import peers; peers.check_{peer}(); print(1)") == "1"


@pytest.mark.parametrize(
    ("pick", "is_shared"),
    [
        (lambda x: x.T, True),
        (lambda x: x[1:, None], True),
        (lambda x: x[:, :1], False),
        (lambda x: x[::-1], False),
        (lambda x: aa.broadcast_to(x[0], (2, 4)), False),
    ],
)
def test_jax_gets_a_copy_unless_the_elements_are_compact(pick, is_shared):
    host = np.arange(12.0).reshape(3, 4)
    view = pick(aa.asarray(host, copy=False))
    found = eval("np.from_dlpack(view)", {"__package__": "jax._src", "np": np, "view": view})
    assert found.tolist() == view.tolist().result()
    assert np.shares_memory(found, host) == is_shared
