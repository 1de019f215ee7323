import numpy as np

import aarray as aa
from tests.support.cuda import gpu, sim  # noqa: F401
from tests.support.watching import Seen, Trace


def round_trip(device):
    return np.asarray((aa.asarray([1.0, 2.0]).to_device(device) * 2).to_device("cpu")).tolist()


def test_each_stream_has_a_lane(gpu, tmp_path):  # noqa: F811
    with aa.profile(tmp_path / "trace.json"):
        assert round_trip(gpu) == [2, 4]
    trace = Trace(tmp_path / "trace.json")
    assert gpu in trace.lane("multiply")
    assert sum(gpu in lane for lane in trace.lanes.values()) > 1
    assert ("multiply", "copy") in trace.arrows()


def test_a_monitor_gets_copies_on_the_host(gpu):  # noqa: F811
    seen = Seen()
    with aa.monitor(seen):
        assert round_trip(gpu) == [2, 4]
    assert seen["multiply"] == ([[1, 2], 2], [[2, 4]])
    assert seen["copy"] == ([[2, 4]], [[2, 4]])


def test_a_monitor_sees_a_download_once_it_has_arrived(gpu):  # noqa: F811
    x, on_host, seen = aa.asarray([3.0, 4.0], device=gpu), aa.zeros(2), Seen()
    with aa.monitor(seen):  # A new array might hold the right values by chance.
        aa.copyto(on_host, x)
    on_host.wait_to_read().result()
    assert [outputs for _, outputs in seen.values()] == [[[3, 4]]]
