"""Promise 7: a failure follows the data."""

import traceback

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import KernelError, N, failed, next_line

FAILING_CALLS = {
    "elementwise": (ValueError, "pow", lambda: aa.arange(N) ** (aa.arange(N) - 3)),
    "kernel": (IndexError, "one_hot", lambda: aa.one_hot(aa.arange(N), 3)),
    "warning as error": (RuntimeWarning, "log", lambda: aa.log(aa.zeros(N))),
    "apply": (np.linalg.LinAlgError, "inv", lambda: aa.apply(np.linalg.inv, aa.zeros((4, 4)))),
}


def raises(task, error=KernelError):
    with pytest.raises(error) as caught:
        task.result()
    return caught.value


@pytest.mark.parametrize(("error", "name", "call"), FAILING_CALLS.values(), ids=FAILING_CALLS)
def test_promise_7_a_failure_is_raised_at_the_wait_with_its_type_and_a_note(
    path, mode, error, name, call
):
    found = raises(call().wait_to_read(), error)
    assert type(found) is error
    (note,) = found.__notes__
    assert name in note
    assert f"{__file__}:{call.__code__.co_firstlineno}" in note


def test_promise_7_the_note_names_the_origin_and_not_what_derives_from_it(path):
    x = aa.zeros(N)
    line = next_line()
    bad = aa.log(x)
    derived = aa.sum(bad * 2 + 1)
    (note,) = raises(derived.item(), RuntimeWarning).__notes__
    assert f"in log, submitted at {__file__}:{line}" in note


def test_promise_7_memory_that_cannot_be_had_fails_at_the_wait():
    huge = aa.zeros(1 << 55) + 1
    raises(huge.wait_to_read(), MemoryError)
    assert aa.ones(2).tolist().result() == [1, 1]


@pytest.mark.parametrize(
    "derive",
    [
        lambda x: x,
        lambda x: x[2:4],
        lambda x: x[0],
        lambda x: x * 2 + 1,
        lambda x: x @ x,
        lambda x: x.astype("int8"),
        lambda x: aa.sum(x),
        lambda x: aa.apply(np.sort, x),
        lambda x: aa.copyto(aa.zeros(N), x),
    ],
)
def test_promise_7_it_marks_what_derives_from_it_for_every_reader_each_time(path, derive):
    y = derive(failed())
    for _ in range(2):
        for task in (y.wait_to_read(), y.wait_to_write(), y.numpy(), y.tolist()):
            raises(task)
        with pytest.raises(KernelError):
            np.asarray(y)
        with pytest.raises(KernelError), y.read():
            pass


async def test_promise_7_raising_it_again_does_not_grow_it():
    x, depths = failed(), set()
    for _ in range(3):
        with pytest.raises(KernelError) as caught:
            await x
        depths.add((len(traceback.extract_tb(caught.tb)), len(caught.value.__notes__)))
    assert len(depths) == 1


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(..., 2),
        lambda x: x.reshape(4, 4).T.__setitem__(slice(None, None, -1), 2),
        lambda x: aa.add(aa.ones(N), 1, out=x),
        lambda x: aa.add_n([aa.ones(N), 1], out=x),
        lambda x: aa.assign([x], [2]),
        lambda x: x.copy_from(np.full(N, 2.0)),
    ],
)
def test_promise_7_the_mark_stays_until_the_array_is_wholly_overwritten(path, overwrite):
    x = failed()
    earlier = x + 1
    x[1:] = 0
    x += 1
    aa.add(1, 1, out=x, req="add")
    x[1:].copy_from(np.zeros(N - 1))
    raises(x.numpy())
    overwrite(x)
    assert (x + 1).tolist().result() == [3] * N
    raises(earlier.numpy())


def test_promise_7_inputs_are_untouched(path):
    x = aa.zeros(N)
    raises(aa.log(x).numpy(), RuntimeWarning)
    raises((x + failed()).numpy())
    assert (x.version, x.tolist().result()) == (0, [0] * N)


@pytest.mark.parametrize(
    "write",
    [
        lambda w, bad: w.__iadd__(bad),
        lambda w, bad: w.__setitem__(slice(2), bad[:2]),
        lambda w, bad: aa.copyto(w, bad * 2),
        lambda w, bad: aa.add_n([bad, bad], out=w),
    ],
)
def test_promise_7_a_skipped_write_marks_its_target_and_recover_clears_the_mark(path, gate, write):
    w = aa.ones(N)
    write(w, failed(gate=gate))
    w *= 5  # Skipped too.
    marked = w.numpy()
    assert w.recover() is w
    assert (w.version, w.is_ready) == (3, False)
    w += 1
    gate.set()
    raises(marked)
    assert w.tolist().result() == [2] * N


def test_promise_7_recover_cannot_clear_a_kernel_that_failed_part_way(path):
    w = aa.full(N, 2)
    w **= 3 - aa.arange(N)
    assert "negative" in str(raises(w.recover().numpy(), ValueError))


def test_promise_7_recover_cannot_clear_an_exception_that_left_a_write_hold():
    w, source = aa.ones(N), aa.ones(N)
    with pytest.raises(KernelError), aa.hold(read=[source], write=[w]):
        raise KernelError
    raises(w.recover().numpy())
    assert source.tolist().result() == [1] * N


def test_promise_7_recover_cannot_give_a_value_to_an_array_that_never_had_one(path):
    bad = failed()
    for x in (bad, bad + 1, bad.copy(), aa.sum(bad)):
        assert str(raises(x.recover().numpy())) == "no value"


@pytest.mark.parametrize(("req", "value"), [("write", 2), ("add", 3)])
def test_promise_7_assign_writes_all_or_none(path, req, value):
    a, b, good = aa.ones(N), aa.ones(N), aa.full(N, 2.0)
    raises(aa.assign([a, b], [good, failed()], req=req))
    assert a.tolist().result() == b.tolist().result() == [1] * N
    aa.assign([a, b], [good, good], req=req).result()
    assert a.tolist().result() == b.tolist().result() == [value] * N


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "aarray"]


def test_promise_7_a_failure_that_nobody_saw_is_logged_once(path, caplog):
    aa.configure(mode="serial")
    bad = aa.one_hot(aa.arange(N), 3)
    derived = [bad + 1, aa.sum(bad)]
    del bad
    assert logged(caplog) == []  # It can still be seen.
    del derived
    (message,) = logged(caplog)
    assert "IndexError" in message
    assert "one_hot" in message


def test_promise_7_a_failure_that_somebody_saw_is_not_logged(path, caplog):
    aa.configure(mode="serial")
    bad = aa.one_hot(aa.arange(N), 3)
    raises((bad + 1).numpy(), IndexError)
    del bad
    assert logged(caplog) == []


async def test_promise_7_a_scope_raises_the_failure_that_nobody_saw(path):
    w = aa.ones(N)
    with pytest.raises(KernelError):
        async with aa.scope():
            w += failed()
    await aa.wait_all()
