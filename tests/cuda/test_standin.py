"""The stand-in proves something only if it is as asynchronous and as strict as CuPy."""

import threading

import numpy as np
import pytest

from tests.cuda import standin


@pytest.fixture
def cupy(sim):
    import cupy

    return cupy


def test_a_launch_returns_before_its_kernel_runs(sim, cupy):
    with sim.paused(), cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(4) * 2
        event = stream.record()
        assert not event.done
    event.synchronize()
    assert x.tolist() == [0, 2, 4, 6]
    assert {call.thread for call in sim.calls} == {threading.current_thread()}


@pytest.mark.parametrize("waits", [True, False])
def test_a_missing_wait_is_a_race(sim, cupy, waits):
    first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with first:
        x = cupy.ones(4)
    if waits:
        second.wait_event(first.record())
    with second:
        (x + 1).get()
    assert bool(sim.races) != waits
    sim.races.clear()


def test_a_block_that_is_freed_early_is_poisoned_and_reused(sim, cupy):
    first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with first:
        x = cupy.ones(4)
    first.synchronize()
    with sim.paused(second):
        with second:
            y = x + 1
        address = x.data.ptr
        del x
        first.synchronize()
    with second:
        assert np.isnan(y.get()).all()
    with first:
        assert cupy.empty(4).data.ptr == address
    assert (
        sim.races.pop() == "the reuse of a freed block is not ordered after add on another stream"
    )


def test_transfers_of_pinned_memory_are_asynchronous(sim, cupy):
    import cupyx

    host, x = cupyx.empty_pinned(3), cupy.empty(3)
    with sim.paused():
        x.set(host)
        host[:] = 7
    assert x.tolist() == [7, 7, 7]


def test_injected_errors(sim, cupy):
    sim.fail_allocations(1)
    with pytest.raises(MemoryError):
        cupy.ones(3)
    x = cupy.ones(3)
    event = cupy.cuda.get_current_stream().record()
    sim.fault()
    assert not event.done
    for attempt in (event.synchronize, x.get, x.sum):
        with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
            attempt()


def test_dlpack_shares_memory(cupy):
    x = cupy.arange(6)
    y = cupy.from_dlpack(x[::2])
    y += 10
    assert x.tolist() == [10, 1, 12, 3, 14, 5]


@pytest.mark.parametrize(
    ("error", "attempt"),
    [
        (TypeError, lambda cupy, x: x + np.ones(4)),
        (TypeError, lambda cupy, x: x + np.array(1.0)),
        (TypeError, lambda cupy, x: cupy.add(x, [1])),
        (TypeError, lambda cupy, x: np.asarray(x)),
        (TypeError, lambda cupy, x: cupy.add(x, x, where=True)),
        (TypeError, lambda cupy, x: x.max(initial=0)),
        (TypeError, lambda cupy, x: x.take(x.astype(int), mode="clip")),
        (TypeError, lambda cupy, x: cupy.add.at(x.astype("i1"), [0], 1)),
        (TypeError, lambda cupy, x: x[x.astype(int)[0] :]),
        (NotImplementedError, lambda cupy, x: cupy.maximum.reduce(x)),
        (NotImplementedError, lambda cupy, x: x[::2].sort()),
        (AttributeError, lambda cupy, x: x.flags.writeable),
        (AttributeError, lambda cupy, x: cupy.nanquantile),
    ],
)
def test_what_cupy_refuses(cupy, error, attempt):
    with pytest.raises(error):
        attempt(cupy, cupy.ones(4))


def test_what_cupy_lets_pass(cupy):
    x = cupy.arange(4)
    assert x[cupy.asarray([5])].tolist() == [1]
    x[[0, 0]] = cupy.asarray([8, 9])
    assert x.tolist() == [8, 1, 2, 3]
    x[1:] = x[:-1]
    assert x.tolist() != [8, 8, 1, 2]
    assert cupy.linalg.inv(cupy.zeros((2, 2))).shape == (2, 2)
    assert cupy.asarray([-1.0, np.inf]).astype("u4").tolist() == [0, 2**32 - 1]


def test_it_counts_the_copies_and_waits_that_cupy_hides(cupy):
    x, halves = cupy.ones((4, 4)), cupy.ones((2, 3, 3), np.float16)
    mask = x > 0

    def cost(work):
        with standin.counted() as counts:
            work()
        return counts.launches, counts.products, counts.waits

    assert cost(lambda: cupy.exp(x, out=x)) == (1, 0, 0)
    assert cost(lambda: cupy.exp(x[:], out=x[:])) == (2, 0, 0)
    assert cost(lambda: x @ x.T) == (1, 1, 0)
    assert cost(lambda: halves @ halves) == (4, 1, 0)
    assert cost(lambda: x.__setitem__(mask, 0)) == (2, 0, 1)
    assert cost(x.get) == (0, 0, 1)


def test_a_product_with_one_result_rounds_its_terms(cupy):
    a, b = (cupy.asarray(x, np.float16) for x in ([[300, 300]] * 2, [300, -300]))
    assert (a @ b).tolist() == [0, 0]
    assert np.isnan((a[0] @ b).item())


@pytest.mark.parametrize("barrier", ["__syncthreads();", ""])
def test_a_raw_kernel_needs_its_barriers(cupy, barrier):
    code = f"""extern "C" __global__ void mirror(float* x) {{
        __shared__ float all[64];
        all[threadIdx.x] = __shfl_xor_sync(~0u, x[threadIdx.x], 1);
        {barrier}
        x[threadIdx.x] = all[63 - threadIdx.x];
    }}"""
    x = cupy.arange(64, dtype=np.float32)
    cupy.RawKernel(code, "mirror")((1,), (64,), (x,))
    assert (x.tolist() == [(63 - at) ^ 1 for at in range(64)]) == bool(barrier)
