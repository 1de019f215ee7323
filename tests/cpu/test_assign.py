import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aarray as aa
from tests.support.arrays import KernelError, counted, failed, pending, recorded_warnings


@pytest.fixture(autouse=True, params=["inline", "queued"])
def path(request):
    """Only where no warning can raise does `assign` run inline."""
    if request.param == "queued":
        request.getfixturevalue("tiny_tiles")
        yield
    else:
        with np.errstate(all="ignore"):
            yield


def lists(*arrays):
    return [x.tolist().result() for x in arrays]


def test_it_is_one_operation_and_one_write_to_each_variable():
    a, b, one = (aa.asarray(np.full(8, value)) for value in (0, 0, 1))
    with counted() as change:
        task = aa.assign([a[:4], a[4:], b], [one[:4], 2, one])
    assert (change["inline"] + change["queued"], a.version, b.version) == (1, 1, 1)
    assert task.result() is None
    assert lists(a, b) == [[1] * 4 + [2] * 4, [1] * 8]


@pytest.mark.parametrize("req", ["write", "add"])
def test_every_source_is_read_before_any_target_changes(req):
    g, h = np.arange(36).reshape(6, 6), np.arange(36).reshape(6, 6) * 100
    a, b = aa.asarray(g), aa.asarray(h)
    aa.assign([a, b], [b, a.T], req=req)
    assert_array_equal(a, h + g * (req == "add"))
    assert_array_equal(b, g.T + h * (req == "add"))


def test_targets_that_overlap_are_written_in_order():
    a, b = aa.zeros(8), aa.zeros(8)
    aa.assign([a[:6], a[4:]], [1, 2])
    aa.assign([b[:6], b[4:]], [1, 2], req="add")
    assert lists(a, b) == [[1, 1, 1, 1, 2, 2, 2, 2], [1, 1, 1, 1, 3, 3, 2, 2]]


@pytest.mark.parametrize("req", ["write", "add"])
def test_sources_broadcast_and_cast(req):
    targets = [aa.zeros((5, 3)).T, aa.zeros((), "int8"), aa.zeros(9, "bfloat16"), aa.zeros((0, 2))]
    sources = [np.arange(5.0), 7, aa.ones((1, 1, 9)), [1, 2]]
    aa.assign(iter(targets), iter(sources), req=req).result()
    assert lists(*targets) == [[[0, 1, 2, 3, 4]] * 3, 7, [1] * 9, []]


def test_nothing_to_assign_is_no_error():
    assert aa.assign([], []).result() is None


def test_no_reader_sees_some_targets_written_and_others_not(gate):
    a, b = aa.zeros(16), aa.zeros(16)
    before = a + b
    aa.assign([a, b], [1, pending(gate)])
    after = a + b
    assert lists(before) == [[0] * 16]
    assert not a.is_ready
    gate.set()
    assert lists(after) == [[2] * 16]


@pytest.mark.parametrize("req", ["write", "add"])
def test_an_overflow_that_raises_undoes_every_write(req):
    a, b = aa.ones(8), aa.ones(8, "float16")
    with np.errstate(over="raise"):
        task = aa.assign([a, a[2:], b], [5, 6, aa.full(8, 1e6)], req=req)
    with pytest.raises(FloatingPointError, match="assign"):
        task.result()
    assert lists(a, b) == [[1] * 8] * 2


def test_an_overflow_that_warns_is_written():
    a = aa.ones(8, "float16")
    with recorded_warnings() as found, np.errstate(over="warn"):
        aa.assign([a], [aa.full(8, 1e6)]).result()
    assert [(str(w.message), w.filename) for w in found] == [
        ("overflow encountered in assign", __file__)
    ]
    assert lists(a) == [[np.inf] * 8]


def test_a_failed_target_that_is_needed_stops_the_others():
    good, bad = aa.ones(16), failed()
    for task in (aa.assign([good, bad], [2, 2], req="add"), aa.assign([good, bad[1:]], [2, 2])):
        with pytest.raises(KernelError):
            task.result()
    assert lists(good) == [[1] * 16]


def test_a_failed_source_leaves_a_failed_target_its_own_failure():
    target = aa.one_hot(99, 16)
    with pytest.raises(KernelError):
        aa.assign([target], [failed()]).result()
    with pytest.raises(IndexError):
        target.wait_to_read().result()


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda x: aa.assign([x], [2], req="null")),
        (ValueError, lambda x: aa.assign([x, x], [2])),
        (ValueError, lambda x: aa.assign([x, x], [2, np.ones(3)])),
        (ValueError, lambda x: aa.assign([x, aa.broadcast_to(x, (2, 8))], [2, 2])),
        (TypeError, lambda x: aa.assign([x, x], [2, 1j])),
        (TypeError, lambda x: aa.assign([x, np.ones(8)], [2, 2])),
        (TypeError, lambda x: aa.assign(x, x)),
    ],
)
def test_a_mistake_is_raised_at_the_call_and_changes_nothing(error, mistake):
    x = aa.ones(8)
    with pytest.raises(error, match="assign"):
        mistake(x)
    assert (x.version, lists(x)) == (0, [[1] * 8])
