import asyncio
import dataclasses
import logging
import threading
import traceback
import weakref

import pytest

from aarray_engine import AarrayError, Var, configure, push, wait_all
from tests.support.arrays import collect_garbage
from tests.support.engine import fail, nothing
from tests.support.waiting import PATIENCE, until


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


class KeywordError(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


class Local:
    pass


def raising(error):
    def kernel():
        raise error

    return kernel


def caught(task):
    try:
        task.result(PATIENCE)
    except Exception as error:
        return error
    pytest.fail("the task did not fail")


def test_a_failure_marks_what_derives_from_it_until_overwritten(mode):
    source, a, b, ran = Var(), Var(), Var(), []
    push(fail, reads=[source], writes=[a])
    push(lambda: ran.append(True), reads=[a], writes=[b])
    assert [type(caught(v.wait_to_read())) for v in (a, b, b)] == [ValueError] * 3
    assert type(caught(push(nothing, reads=[b], writes=[b]))) is ValueError
    push(nothing, writes=[b])
    assert b.wait_to_read().result() is source.wait_to_read().result() is None
    assert not ran


def test_recover_clears_a_skipped_write_but_not_a_failed_one(mode):
    failed, skipped = Var(), Var()
    push(fail, writes=[failed])
    push(nothing, reads=[failed, skipped], writes=[skipped])
    failed.recover()
    skipped.recover()
    assert skipped.wait_to_read().result() is None
    assert type(caught(failed.wait_to_read())) is ValueError


def test_the_note_names_the_operation_and_both_lines():
    task, line = push(fail, name="step"), traceback.extract_stack()[-1].lineno
    (note,) = caught(task).__notes__
    assert note.startswith(f"in step, submitted at {__file__}:{line}")
    assert 'raise ValueError("boom")' in note


def test_raising_again_grows_nothing():
    task = push(fail)
    first, second = caught(task), caught(task)
    first.add_note("the first waiter's")
    assert len(second.__notes__) == len(caught(task).__notes__) == 1
    assert len({len(traceback.extract_tb(e.__traceback__)) for e in (first, second)}) == 1


@pytest.mark.parametrize("wrap", ["alone", "cause", "group"])
def test_a_stored_failure_keeps_no_frame_alive(wrap):
    refs = []

    def inner():
        local = Local()
        refs.append(weakref.ref(local))
        fail()

    def kernel():
        try:
            inner()
        except ValueError as error:
            if wrap == "cause":
                raise KeyError from error
            if wrap == "group":
                raise ExceptionGroup("several", [error]) from None
            raise

    def waiter():
        local = Local()
        refs.append(weakref.ref(local))
        return "".join(traceback.format_exception(caught(task)))

    task = push(kernel)
    assert "ValueError: boom" in waiter()
    collect_garbage()
    assert [ref() for ref in refs] == [None, None]


@pytest.mark.parametrize(
    ("error", "attribute"),
    [
        (FrozenError(3), "code"),
        (KeywordError(code=3), "code"),
        (FileNotFoundError(2, "missing", "weights"), "filename"),
        (OSError("plain"), "errno"),
        (UnicodeDecodeError("ascii", b"\xff", 0, 1, "bad"), "reason"),
        (ExceptionGroup("several", [KeyError(1)]), "message"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_unusual_exception_arrives_whole(error, attribute):
    arrived = caught(push(raising(error)))
    assert (type(arrived), str(arrived)) == (type(error), str(error))
    assert getattr(arrived, attribute) == getattr(error, attribute)
    assert "in kernel" in arrived.__notes__[-1]


@pytest.mark.parametrize("kind", [StopIteration, SystemExit, asyncio.CancelledError])
async def test_an_exception_that_would_end_the_waiter_is_wrapped(kind):
    with pytest.raises(AarrayError, match=kind.__name__) as raised:
        await push(raising(kind()))
    assert type(raised.value.__cause__) is kind


@pytest.mark.parametrize("kind", [ValueError, UnprintableError])
def test_a_failure_that_nobody_can_see_any_more_is_logged_once(kind, caplog):
    a, b = Var(), Var()
    push(raising(kind), writes=[a], name="forgotten")
    until(push(nothing, reads=[a], writes=[b]).done)
    assert "forgotten" not in caplog.text
    del a, b
    until(lambda: "forgotten" in caplog.text)
    assert type(caught(wait_all())) is kind
    assert caplog.text.count("in forgotten") == 1


def test_a_seen_failure_is_not_logged(caplog):
    configure(mode="serial")
    caught(push(fail, name="noticed"))
    collect_garbage()
    assert "noticed" not in caplog.text


def test_a_broken_log_filter_harms_nothing(monkeypatch):
    calls = []

    def broken(record):
        calls.append(record)
        raise RuntimeError

    monkeypatch.setattr(logging.getLogger("aarray"), "filters", [broken])
    v = Var()
    with v.write():
        tasks = [push(fail, reads=[v]) for _ in range(2)]
        barrier = wait_all()  # It raises one failure, and the watcher logs the other.
    assert type(caught(barrier)) is ValueError
    until(lambda: calls)
    assert all(task.done() for task in tasks)
    assert "aarray-watcher" in [thread.name for thread in threading.enumerate()]
