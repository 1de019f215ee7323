import re

import pytest

from aarray_engine import Var, configure, describe, push, run_now, stats, submit, wait_all
from aarray_engine.run.engine import engine
from tests.support.engine import Call, fail, in_thread, nothing
from tests.support.waiting import occupy, until_waiters


def test_an_idle_engine_is_one_line():
    assert describe() == "threaded engine, 2 workers: 0 pending operations holding 0 bytes"


def test_describe_says_what_waits_for_what_and_from_which_line(gate):
    a, b = Var(), Var()
    occupy(gate, writes=[a], name="slow")
    with b.read():
        reader = push(nothing, reads=[a], name="reader")
        in_thread(reader.result)
        until_waiters(1)
        _, *lines = describe().splitlines()
    here = re.escape(__file__) + r":\d+"
    assert lines[::2] == ["running:", "held:", "waiting:"]
    assert re.fullmatch(rf"  slow \(.*\); writes {a!r}", lines[1])
    assert re.fullmatch(rf"  a read hold \({here}\); reads {b!r}", lines[3])
    assert re.fullmatch(rf"  reader \({here}\); reads {a!r} after slow .*; awaited by 1", lines[5])


def test_describe_stays_short_and_a_name_cannot_forge_a_line():
    v = Var()
    with v.write():
        for _ in range(60):
            push(nothing, reads=[v], name="x\nheld:\x1b[2J")
        text = describe()
    assert text.endswith("and 10 more")
    assert text.splitlines().count("held:") == 1
    assert "\x1b" not in text


def test_stats_show_the_present(gate):
    v = Var()
    occupy(gate, writes=[v])
    in_thread(push(nothing, reads=[v]).result)
    until_waiters(1)
    names = ("pending", "running", "holds", "waiters")
    with Var().read():
        assert [stats()[name] for name in names] == [2, 1, 1, 1]
    gate.set()
    wait_all().result()
    assert [stats()[name] for name in names] == [0, 0, 0, 0]


def test_stats_count_a_failure_once_however_far_it_spreads():
    v, before = Var(), stats()
    run_now("tiny", nothing, (), (), [v])
    push(fail, writes=[v])
    with pytest.raises(ValueError, match="boom"):
        push(nothing, reads=[v]).result()
    assert [stats()[name] - before[name] for name in ("inline", "queued", "failed")] == [1, 2, 1]


def test_describe_does_not_call_a_reorder_a_read():
    v = Var()
    with v.write():
        submit("reorder", Call(nothing), [v], alone=True)
        assert f"; rearranges {v!r} after a write hold" in describe()


def test_configure_with_no_changes_closes_no_group(no_clock):
    submit("step", Call(nothing), work=1)
    assert configure()["workers"] == 2
    assert [group.name for group in engine.open_groups] == ["step"]
