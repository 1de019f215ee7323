"""`assign` with `at=`, and the warnings for writes that nobody can read."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from tests.support.cuda import gpu, sim  # noqa: F401

START = np.arange(24.0).reshape(4, 3, 2)
KEYS = [
    None,
    2,
    np.s_[1:, ::-1],
    (0, 1, 1),
    [3, 0, 3],
    np.array([], int),
    np.array([True, False, True, False]),
    START > 20,
    np.s_[:, np.array([2, 2])],
    np.s_[np.array([1, -1]), :, np.array([0, 1])],
]


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


def placed(key, device):
    if isinstance(key, tuple):
        return tuple(placed(entry, device) for entry in key)
    return aa.asarray(key, device=device) if isinstance(key, np.ndarray) else key


def values_of(*arrays):
    return [x.tolist().result() for x in arrays]


@pytest.mark.parametrize("req", ["write", "add"])
def test_it_writes_what_numpy_does(device, req):
    for key in KEYS:
        expected, index = START.copy(), ... if key is None else key
        values = -np.arange(expected[index].size).reshape(np.shape(expected[index]))
        np.add.at(expected, index, values) if req == "add" else expected.__setitem__(index, values)
        for given in (key, placed(key, device)):
            x = aa.asarray(START, device=device)
            aa.assign([x], [values], req, at=[given]).result()
            assert (*values_of(x), x.version) == (expected.tolist(), 1), key


@pytest.mark.parametrize("req", ["write", "add"])
def test_a_bad_request_changes_and_marks_nothing(device, mode, req):
    count, first, second = (aa.zeros(3, device=device) for _ in range(3))
    good, mask = aa.asarray([0], device=device), aa.asarray([True, False, True], device=device)
    for error, index, source in [
        (IndexError, aa.asarray([0, 5000], device=device), 1),
        (IndexError, good[good + 7], 1),
        (IndexError, good, count[good + 7]),
        (ValueError, mask, [1, 2, 3]),
    ]:
        task = aa.assign([count, first, second], [1, 1, source], req, at=[None, good, index])
        with pytest.raises(error):
            task.result()
        assert values_of(count, first, second) == [[0, 0, 0]] * 3


def test_an_overflow_that_raises_undoes_every_write():
    count, x = aa.zeros(1), aa.full(2, 3e38)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        aa.assign([count, x, x], [1, -1e38, 3e38], "add", at=[None, [0], [1]]).result()
    assert values_of(count, x) == values_of(aa.zeros(1), aa.full(2, 3e38))


def test_everything_is_read_first_and_written_in_order():
    x = aa.asarray([1, 2, 0])
    aa.assign([x, x], [9, x[1:]], at=[slice(2), x[:2]])
    assert values_of(x) == [[9, 2, 0]]
    aa.assign([x, x], [5, 6], at=[[0, 1], slice(1, None)])
    assert values_of(x) == [[5, 6, 6]]


def test_mappings_may_leave_out_whole_targets():
    state = {"rows": aa.zeros(3), "count": aa.zeros((), int)}
    aa.assign(state, {"count": 1, "rows": 2}, "add", at={"rows": [1]})
    assert values_of(*state.values()) == [[0, 2, 0], 1]
    with pytest.raises(ValueError, match="the indices have the unexpected 'row'"):
        aa.assign(state, state, at={"row": [1]})


def test_beside_layouts_and_sparse_arrays():
    x, rows = aa.zeros((2, 2)).to_layout("ba"), aa.sparse.zeros("row_sparse", (2, 2))
    with pytest.raises(IndexError):
        aa.assign([rows, x], [rows + 0 * rows, 7], at=[None, aa.asarray([2])]).result()
    aa.assign([rows, x], [aa.eye(2).tostype("row_sparse"), [1, 2]], at=[None, [1]]).result()
    assert values_of(x, rows) == [[[0, 0], [1, 2]], [[1, 0], [0, 1]]]
    with pytest.raises(TypeError, match="stored as row_sparse"):
        aa.assign([rows], [1], at=[[0]])


@pytest.mark.parametrize(
    ("at", "source", "error", "message"),
    [
        ([1, 2], 0, ValueError, "1 targets but 2 indices"),
        (np.array([1]), 0, TypeError, "at must be a list"),
        ([[3]], 0, IndexError, "index 3 is out of bounds"),
        ([[0, 1]], [1, 2, 3], ValueError, "cannot be broadcast"),
        ([[0]], 1.5, TypeError, "float"),
    ],
)
def test_mistakes_are_raised_at_the_call(at, source, error, message):
    x = aa.zeros(3, int)
    with pytest.raises(error, match=message):
        aa.assign([x], [source], at=at)
    assert x.version == 0


def test_in_a_compiled_function(path):
    table, count, captures = aa.zeros(4), aa.zeros(()), []

    @aa.compile
    def update(rows, amount):
        captures.append(1)
        aa.assign([count, table], [1, amount], "add", at=[None, rows])

    for amount in (1.0, 2.0, 4.0):
        update(aa.asarray([0, int(amount) - 1]), amount)
    before = len(captures)

    async def bad_request():
        async with aa.scope():
            update(aa.asarray([0, 9]), 1.0)

    with pytest.raises(IndexError):
        asyncio.run(bad_request())
    assert (*values_of(table, count), len(captures)) == ([8, 2, 0, 4], 3, before)


def test_assigning_to_a_temporary_copy_warns():
    e = aa.zeros((3, 2))
    with pytest.warns(RuntimeWarning, match=r"at=\[index\]") as found:
        aa.assign([e[[1]]], [1])
        aa.assign({"a": e[[1]][:, 0]}, {"a": 1}, req="add")
    assert [each.filename for each in found] == [__file__] * 2


def test_assigning_to_what_can_be_read_does_not_warn():
    e, memory = aa.zeros((3, 2)), np.zeros(2)
    kept, listed = e[[1]], [e[[1]]]
    aa.assign([kept, e[0], aa.asarray(memory, copy=False)], [1, 2, 3]).result()
    aa.assign(listed, [4])
    assert values_of(kept, *listed, e[0]) == [[[1, 1]], [[4, 4]], [2, 2]]


@pytest.mark.parametrize("write", ["z.real[0] = 5", "z.imag[:1] += 1", "z[1:].real[:][0] = 5"])
def test_a_write_to_a_temporary_part_warns(write):
    with pytest.warns(RuntimeWarning, match="does not reach x") as found:
        exec(write, {"z": aa.zeros(2, complex)})
    assert len(found) == 1


def test_other_uses_of_the_parts_do_not_warn():
    names = {"z": aa.asarray([1j, 2 + 3j])}
    exec("r = z.real; r[0] = 5; r[z.imag > 2] = z.imag[1]; z[z.real > 9] = 0", names)
    assert values_of(names["r"], names["z"]) == [[5, 3], [1j, 2 + 3j]]


@pytest.mark.parametrize("key", [np.s_[...], np.s_[::-2], np.s_[1, ...]])
def test_setting_a_part_writes_to_the_array(key):
    z, expected, real = aa.arange(3) * 1j, np.arange(3) * 1j, aa.zeros(2)
    for each in (z[key], expected[key]):
        each.real += 1
        each.imag = each.imag * 2
    real.real += 1
    assert values_of(z, real) == [expected.tolist(), [1, 1]]
    with pytest.raises(TypeError, match="no imaginary part"):
        real.imag = 0


def test_a_write_to_the_result_of_real_or_imag_warns():
    z = aa.zeros(2, "complex64")
    for part in (aa.real, aa.imag):
        with pytest.warns(RuntimeWarning, match="is a new array"):
            part(z)[0] = 5
