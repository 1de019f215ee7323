"""Machines without a usable GPU, forks and exit."""

import os
import sys
import textwrap
import threading

import pytest

import aarray as aa
from aarray_engine.process import threads
from tests.support.arrays import collect_garbage
from tests.support.cuda import ON_GPU, simulated
from tests.support.paths import ROOT
from tests.support.scripts import run_script
from tests.support.waiting import PATIENCE

needs_simulation = pytest.mark.skipif(ON_GPU, reason="it needs the simulation")


def require_only_the_cpu(advice):
    with pytest.raises(aa.DeviceError, match=f"zeros: .*{advice}"):
        aa.zeros(1, device="cuda:1")
    assert (aa.ones(2, device="cpu_pinned") + 1).tolist().result() == [2, 2]
    assert "cuda:0" not in aa.__array_namespace_info__().devices()


@needs_simulation
def test_without_cupy():
    with simulated():
        sys.modules["cupy"] = None
        require_only_the_cpu(r"aarray\[cuda12\]")


@needs_simulation
@pytest.mark.parametrize("machine", [{"driver": False}, {"devices": 0}])
def test_without_a_driver_or_a_device(machine):
    with simulated(**machine):
        require_only_the_cpu("nvidia-smi")


@pytest.mark.parametrize("name", ["cuda:99", "cuda", "cuda:-1", "cuda:00"])
def test_a_wrong_number_lists_the_devices(gpu, name):
    with pytest.raises(aa.DeviceError, match=f"no device '{name}'.*'cuda:0'"):
        aa.zeros(1, device=name)


def test_listing_the_devices_makes_no_context(sim):
    assert {"cuda:0", "cuda:1"} <= set(aa.__array_namespace_info__().devices())
    assert {call.name for call in sim.calls} == {"getDeviceCount"}


def run_on_gpu(source):
    preamble = f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport os, aarray as aa\n"
    preamble += "assert 'cupy' not in sys.modules\n"
    if not ON_GPU:
        preamble += "from tests.cuda import standin\n"
        preamble += "(machine := standin.installed(delay=5e-3)).__enter__()\n"
    return run_script(preamble + textwrap.dedent(source))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_child_has_what_came_from_the_gpu_but_no_gpu():
    printed = run_on_gpu("""
        x = aa.ones(2, device="cuda:0")
        weights = (x @ aa.ones((2, 2), device="cuda:0")).to_device("cpu")  # It starts cuBLAS.
        if not os.fork():
            for use in (lambda: aa.ones(1, device="cuda:0"), lambda: float((x + 1)[0]), x.read):
                try:
                    use()
                except aa.DeviceError as error:
                    print("spawn" in str(error))
            print((weights + aa.ones(2, device="cpu_pinned")).tolist().result(), flush=True)
            os._exit(0)
        os.wait()
        print((x + 3).tolist().result())
    """)
    assert printed.splitlines() == ["True"] * 3 + ["[3.0, 3.0]", "[4.0, 4.0]"]


def test_exit_finishes_a_function_that_waits_for_the_gpu_and_is_quiet():
    printed = run_on_gpu("""
        aa.configure(exit_timeout=20)
        x = aa.ones((2, 2), device="cuda:0")
        for _ in range(10):
            x = x @ x / 2
        aa.engine.push(lambda: print(float(x[0, 0])), reads=[x.var])
        abandoned = [x @ x for _ in range(50)]
    """)
    assert printed == "1.0"


@pytest.mark.parametrize("role", ["launcher", "waiter"])
def test_a_stream_asks_again_for_a_thread_that_it_was_refused(sim, monkeypatch, role):
    start, refused = threads.start, []

    def refuse_once(name, *arguments):
        if name.startswith(f"aarray-{role}") and not refused:
            refused.append(name)
            raise RuntimeError("can't start new thread")
        start(name, *arguments)

    monkeypatch.setattr(threads, "start", refuse_once)
    assert aa.ones(2, device="cuda:0").tolist().result(timeout=20) == [1, 1]
    aa.wait_all().result(timeout=20)
    assert refused


@needs_simulation
def test_a_forgotten_gpu_ends_its_threads():
    before = set(threading.enumerate())
    with simulated():
        assert aa.ones(2, device="cuda:0").tolist().result() == [1, 1]
        started = [each for each in set(threading.enumerate()) - before if "cuda:0" in each.name]
    assert started
    collect_garbage()
    for thread in started:
        thread.join(PATIENCE)
        assert not thread.is_alive()
