import pytest

from aarray_engine import Var, push, submit
from tests.support.engine import Call, elsewhere, fail, nothing
from tests.support.waiting import occupy


def test_the_version_rises_when_a_write_is_submitted(gate):
    v = Var()
    assert (v.version, v.is_ready) == (0, True)
    occupy(gate, writes=[v])
    push(nothing, reads=[v], writes=[v, v])
    assert (v.version, v.is_ready) == (2, False)
    gate.set()
    v.wait_to_read().result()
    assert (v.version, v.is_ready) == (2, True)


def test_reads_and_waits_leave_the_version_alone(mode):
    v = Var()
    push(nothing, reads=[v])
    with v.read():
        v.wait_to_read().result()
    v.wait_to_write().result()
    assert v.version == 0


def test_a_read_hold_sees_the_held_version():
    v = Var()
    with v.read():
        elsewhere(lambda: push(nothing, writes=[v]))
        assert (v.version, v.is_ready) == (0, True)
        assert elsewhere(lambda: (v.version, v.is_ready)) == (1, False)
    assert v.version == 1


def test_a_hold_inside_a_pushed_write_is_part_of_that_write(mode):
    v = Var()

    def write():
        with v.write():
            pass

    push(write, writes=[v]).result()
    assert v.version == 1


def test_only_wait_to_write_waits_for_readers_and_it_keeps_no_lock(gate):
    v = Var()
    occupy(gate, reads=[v])
    assert v.wait_to_read().done()
    waiting = v.wait_to_write()
    push(nothing, reads=[v]).result()
    assert not waiting.done()
    gate.set()
    waiting.result()


def test_waits_do_not_wait_for_later_work(gate):
    v = Var()
    with v.write():
        waits = [v.wait_to_read(), v.wait_to_write()]
        later = [push(gate.wait, reads=[v]), push(nothing, writes=[v])]
    assert [wait.result() for wait in waits] == [None, None]
    assert not any(task.done() for task in later)


def test_wait_to_write_outlasts_a_reader_that_a_withdrawn_writer_hid(gate):
    v = Var()
    occupy(gate, reads=[v])
    writer = submit("unwanted", Call(nothing), writes=[v], droppable=True)
    waiting = v.wait_to_write()
    del writer
    assert v.is_ready
    assert not waiting.done()
    gate.set()
    waiting.result()


@pytest.mark.parametrize("wait", [Var.wait_to_read, Var.wait_to_write])
def test_a_wait_raises_the_failure_at_its_place_in_line(mode, wait):
    v = Var()
    before = wait(v)
    push(fail, writes=[v])
    between = wait(v)
    push(nothing, writes=[v])
    assert wait(v).result() is None
    assert before.result() is None
    with pytest.raises(ValueError, match="boom"):
        between.result()
