import threading

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import aarray as aa
from aarray.backends.cpu import blas
from tests.support.scripts import run_script
from tests.support.waiting import PATIENCE


def thread_counts():
    return [
        each.num_threads for each in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


def counts_in_a_kernel(limit):
    aa.configure(blas_threads=limit)
    return aa.apply(thread_counts).tolist().result()


@pytest.fixture
def own_counts():
    counts = counts_in_a_kernel(0)
    if max(counts, default=1) < 2:
        pytest.skip("needs a BLAS with threads that can be limited")
    yield counts
    counts_in_a_kernel(0)


def test_the_limit_applies_and_can_be_lifted(own_counts):
    assert counts_in_a_kernel(1) == [1] * len(own_counts)
    assert counts_in_a_kernel(0) == own_counts


def test_the_limit_never_raises_a_count(own_counts):
    counts_in_a_kernel(1)
    assert counts_in_a_kernel(10_000) == own_counts


def test_matmul_applies_the_limit_and_configure_alone_does_not(own_counts):
    aa.configure(blas_threads=1)
    assert thread_counts() == own_counts
    x = aa.asarray(np.ones((100, 100)))
    assert np.unique((x @ x).numpy().result()).tolist() == [100]
    assert set(thread_counts()) == {1}


def test_the_limit_reaches_a_blas_that_is_loaded_later(own_counts):
    source = """
        import aarray as aa, threadpoolctl
        aa.configure(blas_threads=1)
        aa.apply(lambda: 0).item().result()
        import scipy.linalg
        aa.apply(lambda: 0).item().result()
        found = threadpoolctl.threadpool_info()
        print({each["num_threads"] for each in found if each["user_api"] == "blas"})
    """
    assert run_script(source) == "{1}"


def test_no_kernel_starts_while_the_limit_is_changing(own_counts, monkeypatch):
    both_arrived, log, set_threads = threading.Barrier(2), [], blas._set_threads

    class MeetingLock:
        lock = threading.Lock()

        def __enter__(self):
            both_arrived.wait(PATIENCE)
            self.lock.acquire()

        def __exit__(self, *error):
            self.lock.release()

    with monkeypatch.context() as patch:
        patch.setattr(blas, "_lock", MeetingLock())
        patch.setattr(blas, "_set_threads", lambda n: (set_threads(n), log.append("changed")))
        aa.configure(blas_threads=1)
        for kernel in [aa.apply(lambda: log.append("kernel") or 0) for _ in range(2)]:
            kernel.wait_to_read().result()
    assert log == ["changed", "kernel", "kernel"]
