"""Choosing the library, and sharing threads, processes and processors with it."""

import ctypes
import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from aarray.backends.onednn import library, load, primitives, threads
from tests.support.onednn import assert_as_numpy, ready, stored


def convolved():
    return nn.conv2d(ready(2, 16, 12, 12), ready(16, 16, 3, 3))


def test_the_setting_forces_numpy(ran):
    aa.configure(onednn=False)
    assert convolved().layout is None
    assert ran == []


@pytest.fixture
def wheel(monkeypatch, tmp_path):
    """The folder of a wheel that stands in for the extra's, and is not yet installed."""
    monkeypatch.setattr(library, "WHEEL", "other-wheel")
    monkeypatch.setattr(library, "_load", library._load.__wrapped__)
    monkeypatch.setattr(library, "_no_wheel", threading.Lock())
    monkeypatch.syspath_prepend(tmp_path)
    aa.configure(onednn_library="")
    return tmp_path / "other_wheel-1.dist-info"


def test_numpy_stands_in_for_a_missing_wheel(wheel, ran, caplog):
    assert_as_numpy(lambda: nn.relu(convolved()))
    assert (ran, caplog.messages) == ([], [])
    assert not library.may_exist()


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ("left out", "`pip install --target` leaves out. Reinstall"),
        ("damaged", "Reinstall other-wheel in a virtual environment"),
        ("no OpenMP", "apt-get install libgomp1"),
    ],
)
def test_a_wheel_that_cannot_be_used_warns_once(wheel, fault, remedy, ran, caplog, monkeypatch):
    def without_openmp(path):
        raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")

    wheel.mkdir()
    (wheel / "METADATA").write_text("Name: other-wheel\nVersion: 1\n")
    (wheel / "RECORD").write_text("libdnnl.so.3,,\n")
    if fault != "left out":
        wheel.with_name("libdnnl.so.3").touch()
    if fault == "no OpenMP":
        monkeypatch.setattr(library, "Library", without_openmp)
    assert_as_numpy(lambda: [nn.relu(convolved()) for _ in range(4)])
    assert library.current() is None
    (message,) = caplog.messages
    assert remedy in message
    assert ran == []
    aa.configure(onednn_library=__file__)
    with pytest.raises(aa.DeviceError, match="cannot use"):
        convolved().wait_to_read().result()


def test_a_library_named_by_its_path(ran, tmp_path):
    link = tmp_path / "libdnnl.so"
    link.symlink_to(aa.configure()["onednn_library"] or library._path_in_wheel())
    aa.configure(onednn_library=link)
    assert_as_numpy(convolved)
    assert "convolution" in ran


@pytest.mark.parametrize("path", [__file__, np._core._multiarray_umath.__file__])
def test_a_file_that_is_not_onednn_fails_at_the_wait(path):
    aa.configure(onednn_library=path)
    with pytest.raises(aa.DeviceError, match=r"cannot use .* as oneDNN"):
        convolved().wait_to_read().result()


@pytest.mark.parametrize("change", [{"onednn": "maybe"}, {"onednn_library": "no/such/file"}])
def test_bad_settings_are_refused(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        aa.configure(**change)


@pytest.mark.parametrize(("kernels", "each"), [(1, 4), (2, 2), (3, 1), (5, 1)])
def test_kernels_share_the_workers(onednn, kernels, each):
    aa.configure(workers=4)
    get_count, set_count = onednn.openmp
    everyone = threading.Barrier(kernels)

    def kernel(_):
        set_count(8)
        with threads.team(onednn) as team:
            everyone.wait()
            team.rebalance()
            inside = get_count()
            everyone.wait()
        return inside, get_count()

    with ThreadPoolExecutor(kernels) as pool:
        assert list(pool.map(kernel, range(kernels))) == [(each, 8)] * kernels


@pytest.mark.parametrize(
    ("shares", "cpus", "size"),
    [([0.2], 4, 4), ([0.5], 4, 3), ([1], 8, 4), ([1, 1], 4, 2), ([1, 1, 1], 2, 1)],
)
def test_a_team_leaves_busy_threads_their_processors(onednn, monkeypatch, shares, cpus, size):
    aa.configure(workers=4)
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(load, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(load, "_usable_cpus", lambda: cpus)

    def sizes():
        onednn.openmp[1](8)
        for busy in (shares, shares, [0], [0]):
            times = partial(lambda busy: {n: x * clock.now for n, x in enumerate(busy)}, busy)
            monkeypatch.setattr(load, "_cpu_times", times)
            with threads.team(onednn) as team:
                clock.now += 1
                yield team.size

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, sizes()).result() == [4, size, size, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's clocks")
def test_a_threads_time_is_read_from_another():
    with ThreadPoolExecutor(1) as pool:
        before, times, after = (
            time.thread_time(),
            pool.submit(load._cpu_times).result(),
            time.thread_time(),
        )
    assert before <= times[threading.get_native_id()] <= after


def test_one_primitive_on_several_threads():
    aa.configure(workers=4)
    weight = ready(32, 32, 3, 3)
    inputs = [ready(2, 32, 28, 28, seed=seed) for seed in range(8)]
    assert_as_numpy(lambda: [nn.conv2d(x, weight, stride=2, padding=1) for x in inputs * 4])


def test_primitives_are_reused_and_bounded():
    aa.configure(workers=1)
    convolved().wait_to_read().result()
    before = primitives._cached.cache_info()
    convolved().wait_to_read().result()
    assert primitives._cached.cache_info().misses == before.misses
    assert before.maxsize == primitives.MAX_PRIMITIVES


@pytest.fixture
def unfused(monkeypatch):
    """As in a process that has made all the fused convolutions that it may."""
    spent = itertools.count(primitives.MAX_FUSED_CONVOLUTIONS)
    monkeypatch.setattr(primitives, "_fused_convolutions", spent)
    primitives._cached.cache_clear()
    yield
    primitives._cached.cache_clear()


@pytest.mark.parametrize("activation", [nn.relu, nn.gelu, nn.silu])
@pytest.mark.parametrize(("channels", "size"), [(16, 3), (5, 1)])
def test_an_activation_that_is_not_fused(unfused, activation, channels, size, ran):
    x, weight = ready(2, channels, 9, 7), ready(channels, channels, size, size)
    assert_as_numpy(lambda: activation(nn.conv2d(x, weight, padding=size // 2) + x))
    assert "convolution" in ran


def test_a_relu_that_is_not_fused_keeps_special_values(unfused, ran):
    values = np.float32([np.nan, np.inf, -np.inf, -1, 2]).reshape(1, 1, 1, 5)
    x, weight = stored(values), stored(np.ones((1, 1, 1, 1), np.float32))
    result = nn.relu(nn.conv2d(x, weight)).numpy().result()
    assert result.tobytes() == np.maximum(values, 0).tobytes()
    assert "convolution" in ran


class Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


@pytest.mark.parametrize("size", [1, 3])
def test_memory_levels_off_when_primitives_are_made_again(size, monkeypatch):
    heap = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    heap.restype = Heap
    monkeypatch.setattr(primitives, "_fused_convolutions", itertools.count())
    monkeypatch.setattr(primitives, "MAX_FUSED_CONVOLUTIONS", 20)
    aa.configure(workers=1)
    weight, pictures = ready(16, 16, size, size), [ready(1, 16, 9, 9 + n) for n in range(40)]

    def lap():
        for x in pictures:
            nn.relu(nn.conv2d(x, weight, padding=size // 2)).wait_to_read().result()
        primitives._cached.cache_clear()
        return heap().in_use

    used = [lap() for _ in range(5)]
    assert used[4] - used[1] < 500_000  # With every one fused, it is 2 MB or more.


FORK = """
import os, signal, numpy as np, aarray as aa
from aarray.backends.onednn.reordering import try_reorder
from aarray.core.layouts import Laid

x, weight = aa.ones((2, 16, 64, 64)), aa.ones((16, 16, 3, 3))

def work():
    assert (aa.nn.conv2d(x, weight).numpy().result() == 144).all()
    plain, last = np.ones(x.shape, "f"), np.zeros((2, 64, 64, 16), "f")
    assert try_reorder(Laid(last, aa.Layout("nhwc"), x.shape), Laid(plain, None, x.shape))
    assert last.all()

work()
if not os.fork():
    signal.alarm(20)
    work()
    os._exit(0)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works_on_its_workers_and_on_the_thread_that_forked():
    environment = {
        **os.environ,
        "AARRAY_WORKERS": "2",
        "OMP_NUM_THREADS": "2",
        "AARRAY_ONEDNN": "1",
    }
    done = subprocess.run([sys.executable, "-c", FORK], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
