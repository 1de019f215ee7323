import sys
import threading
import weakref

import numpy as np
import pytest

import aarray as aa
import aarray_engine
from aarray.engine import push
from tests.support.arrays import collect_garbage
from tests.support.watching import Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


@pytest.mark.parametrize("size", [4, 200_000])
def test_each_operation_has_its_shapes_line_and_arrows(path, mode, size):
    x = aa.asarray(np.ones((3, size), np.float32))
    with aa.profile(path):
        line = sys._getframe().f_lineno + 1
        y = aa.exp(x[:2] * 2)
        z = aa.cumulative_sum(y[0])
        y -= 1
    trace = Trace(path)
    details = trace["multiply"]["args"]
    assert details["inputs"] == f"float32[2, {size}], float32[]"
    assert details["outputs"] == f"float32[2, {size}]"
    assert details["line"] == f"{__file__}:{line}" and details["queued_us"] >= 0
    assert trace["cumulative_sum"]["args"]["inputs"] == f"float32[{size}]"
    assert trace.arrows() == {
        ("multiply", "exp"),
        ("exp", "cumulative_sum"),
        ("exp", "subtract"),
        ("cumulative_sum", "subtract"),
    }
    assert z.is_ready


async def test_profiling_leaves_work_inline_and_fused(path):
    small, large = aa.ones(2), await aa.ones(300_000)
    async with aa.profile(path):
        assert (-small).is_ready
        async with large.write():
            result = aa.exp(large + 1)
    trace = Trace(path)
    assert trace["negative"]["args"]["inline"] and result.is_ready
    assert trace.lane("negative") == threading.current_thread().name
    steps = [trace[name]["args"]["fused"] for name in ("add", "exp")]
    assert steps == ["step 1 of 2", "step 2 of 2"]
    assert ("a write hold", "add") in trace.arrows()


def test_workers_and_disk_threads_have_lanes(path, tmp_path):
    both = threading.Barrier(2, timeout=20)
    with aa.profile(path):
        push(both.wait, name="first")
        push(both.wait, name="second")
        aa.save(tmp_path / "x.npy", aa.ones(2))
    trace = Trace(path)
    lanes = {trace.lane("first"), trace.lane("second")}
    assert len(lanes) == 2 and all("worker" in lane for lane in lanes)
    assert "disk" in trace.lane("save")
    assert trace["save"]["args"]["inputs"] == "float32[2]"


def test_a_helping_worker_shows_on_its_own_lane(path):
    both = threading.Barrier(2, timeout=20)
    with aa.profile(path):
        push(lambda: aarray_engine.share(lambda: both.wait() < 0, 1), name="shared")
    trace = Trace(path)
    assert len({e["tid"] for e in trace.slices if e["name"] == "shared"}) == 2


def test_labels_nest_and_stay_text(path):
    odd = '"}],\n\x1b[2J\ud800é'
    x = aa.ones(4)
    with aa.profile(path) as profile, aa.label("outer"), aa.label(odd):
        push(int, name=odd)
        aa.exp(x)
    trace = Trace(path)
    assert trace[odd]["args"]["label"] == f"outer/{odd}"
    assert {e["name"] for e in trace.phase("b")} == {"outer", f"outer/{odd}"}
    lines = str(profile).split("\n")
    assert len(lines) == 6 and all(line.isprintable() for line in lines)


def test_the_table_gives_calls_and_peak_bytes():
    small, large = aa.ones(10, dtype=aa.float32), aa.ones(1000, dtype=aa.float32)
    with aa.profile() as profile:
        aa.exp(small)
        with aa.label("encoder"):
            aa.exp(large)
    rows = {row[0]: (row[1], row[-1]) for row in map(str.split, str(profile).split("\n")) if row}
    assert rows["exp"] == ("2", "8,000")
    assert (rows["encoder"], rows["(none)"]) == (("1", "8,000"), ("1", "80"))


def test_a_failure_is_marked_and_left_to_its_waiter(path):
    with aa.profile(path):
        task = push(lambda: 1 / 0, name="bad")
    assert Trace(path)["bad"]["args"]["failed"]
    with pytest.raises(ZeroDivisionError):
        task.result()


def test_the_trace_is_written_when_the_block_raises(path):
    with pytest.raises(KeyError), aa.profile(path):
        aa.exp(aa.ones(2))
        raise KeyError
    assert Trace(path)["exp"]


def test_the_end_does_not_wait_for_work_behind_a_hold():
    x = aa.ones(2)
    with x.write():
        with aa.profile() as profile:
            y = x + 1
        assert "not counted: 1" in str(profile)
    assert y.tolist().result() == [2, 2]


def test_a_profile_sees_other_threads_and_keeps_no_array():
    with aa.profile() as profile:
        thread = threading.Thread(target=lambda: aa.sin(aa.ones(2)))
        thread.start()
        thread.join()
        var = weakref.ref(aa.exp(aa.ones(2)).var)
        collect_garbage()
        assert var() is None
    aa.cos(aa.ones(2))
    assert "sin" in str(profile) and "cos" not in str(profile)


async def test_a_long_write_on_the_loop_warns(path):
    x = aa.ones(1)
    with pytest.warns(aa.BlockingWarning, match="async with"), aa.profile(path):
        for _ in range(1001):
            x += 1


def test_bad_calls(path):
    with pytest.raises(FileNotFoundError), aa.profile(path / "missing"):
        pytest.fail("entered")
    with pytest.raises(TypeError, match="profile: path"):
        aa.profile(1)
    with pytest.raises(TypeError, match="label: name"), aa.label(1):
        pass
    with aa.profile() as profile, pytest.raises(RuntimeError, match="new one"), profile:
        pass
    for block in (aa.profile(), aa.label("x"), aa.monitor(print)):
        with pytest.raises(TypeError, match="not a decorator"):
            block(print)
