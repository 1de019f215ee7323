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
