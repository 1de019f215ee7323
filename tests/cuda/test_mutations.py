"""The simulation has teeth: without an event wait, or with an early release, a test fails."""

import sys

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import needs_prompt_frees
from tests.support.cuda import cuda_stream, ready, until_launched

VALUES = np.arange(1, 9, dtype=np.float32).reshape(2, 4)


def read_after_write(sim):
    with sim.paused(cuda_stream("uploads")):
        y = aa.asarray(VALUES, device="cuda:0") + 1
        until_launched()
    return y - 1


def write_after_read(sim):
    x = ready(VALUES)
    with sim.paused(cuda_stream("downloads")):
        y = x.to_device("cpu_pinned")
        x += 1
        until_launched()
    return y


def read_after_a_hold(sim):
    import cupy

    x = ready(VALUES - 1)
    with cupy.cuda.Stream(non_blocking=True) as own, sim.paused(own):
        with x.write() as values:
            values += 1
        y = x.copy()
        until_launched()
    return y


def dropped_while_in_use(sim):
    x = ready(VALUES)
    with sim.paused(cuda_stream("compute")):
        y = x.copy()
        del x
        until_launched()
        ready(VALUES * 0)
    return y


def replaced_while_in_use(sim):
    x = ready(aa.asarray(VALUES).tostype("csr"))
    other = ready(aa.asarray(VALUES * 2).tostype("csr"))
    with sim.paused(cuda_stream("uploads", "cuda:1")):
        y = x.to_device("cuda:1")
        aa.copyto(x, other)
        until_launched()
    return y


def host_memory_dropped_while_in_use(sim):
    import cupyx

    x, host = ready(VALUES * 0), cupyx.empty_pinned(VALUES.shape, VALUES.dtype)
    host[...] = VALUES
    with sim.paused(cuda_stream("uploads")):
        x.copy_from(host)
        del host
        until_launched()
    return x


#: What keeps each scenario right.
SAFEGUARDS = {
    read_after_write: "OwnStream._order",
    write_after_read: "OwnStream._order",
    read_after_a_hold: "OwnStream._order",
    dropped_while_in_use: "_Stream.finish",
    replaced_while_in_use: "_Stream._keep_buffers",
    host_memory_dropped_while_in_use: "keep",
}


def check(sim, scenario):
    values = scenario(sim).numpy().result()
    assert not sim.races
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("scenario", SAFEGUARDS)
def test_it_is_right(sim, scenario):
    check(sim, scenario)


@needs_prompt_frees
@pytest.mark.parametrize("scenario", SAFEGUARDS)
def test_it_is_wrong_without_its_safeguard(sim, monkeypatch, scenario):
    ready(VALUES)
    streams = sys.modules["aarray.backends.cuda.streams"]
    monkeypatch.setattr(f"{streams.__name__}.{SAFEGUARDS[scenario]}", lambda *_: None)
    with pytest.raises((AssertionError, IndexError)):  # Poison may reach a sparse array's indices.
        check(sim, scenario)
    assert sim.races
    aa.wait_all().result()
    sim.races.clear()
