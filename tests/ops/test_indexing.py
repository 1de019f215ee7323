"""Indexing by arrays and masks."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import aarray as aa
from aarray import engine
from tests.support.checks import assert_matches, values
from tests.support.dtype_rules import DTYPES


@st.composite
def keys(draw, shape):
    """Mostly valid. Each entry is a pair: as NumPy gets it, and how to convert it for aarray."""
    block = draw(st.sampled_from([(2,), (1,), (3,), (2, 2), (0,)]))
    key, axis = [], 0
    for _ in range(draw(st.integers(1, 4))):
        forms = ["array", "array", "mask", "integer", "slice"] if axis < len(shape) else []
        form = draw(st.sampled_from([*forms, "other"]))
        if form == "other":
            entry = draw(st.sampled_from([None, ..., np.array(True), np.array(False), True]))
            axis += draw(st.integers(0, 1)) if entry is ... else 0
        elif form == "mask":
            entry = draw(hnp.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))]))
            axis += entry.ndim
        else:
            within = st.integers(-shape[axis], max(shape[axis] - 1, 0))
            own_shape = st.sampled_from([block, block[-1:], (1,), (), (2, 1)])
            arrays = hnp.arrays(st.sampled_from(["i1", "i8"]), own_shape, elements=within)
            entry = draw({"array": arrays, "integer": within}.get(form, st.slices(shape[axis])))
            axis += 1
        convert = np.asarray
        if isinstance(entry, np.ndarray):
            listed = [np.ndarray.tolist] if entry.size else []
            convert = draw(st.sampled_from([aa.asarray, np.asarray, *listed]))
            if form == "array" and not shape[axis - 1]:
                convert = aa.asarray  # Host data out of range is refused before a mask is counted.
        key.append((entry, convert(entry) if isinstance(entry, np.ndarray) else entry))
    return tuple(zip(*key, strict=True))


@settings(max_examples=150)
@given(shape=hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3), data=st.data())
def test_any_key_reads_writes_and_adds_as_in_numpy(path, shape, data):
    host = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    x = aa.asarray(host.T).T if data.draw(st.booleans()) else aa.asarray(host)
    host_key, key = data.draw(keys(shape))
    try:
        expected = np.array(host[host_key])
    except (IndexError, DeprecationWarning):
        with pytest.raises(IndexError):
            values(x[key])
        return
    assert_matches(x[key], expected)

    own_shape = expected.shape[data.draw(st.integers(0, expected.ndim)) :]
    new = -np.arange(np.prod(own_shape), dtype=np.int32).reshape(own_shape)
    host[host_key], x[key] = new, aa.asarray(new)
    assert_matches(x, host)
    host[host_key] += 3
    x[key] += 3
    assert_matches(x, host)
    np.add.at(host, host_key, np.broadcast_to(new, expected.shape).copy())
    assert aa.add_at(x, key, new) is x
    assert_matches(x, host)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, [0, 1], :, [1, 2]],
        np.s_[:, [0, 1], [1, 2]],
        np.s_[:, 0, :, [1, 2]],
        np.s_[:, 0, [1, 2]],
        np.s_[:, [0, 1], ..., [1, 2], :],
        np.s_[:, [0, 1], None, [1, 2]],
        np.s_[:, :, True, [1, 2]],
        np.s_[:, range(2), (1, 2)],
        np.s_[:, []],
        np.s_[:, np.zeros(0, bool)],
    ],
    ids=str,
)
def test_axes_are_placed_as_in_numpy_at_the_call(key):
    host = np.arange(120).reshape(2, 3, 4, 5)
    picked = aa.asarray(host)[key]
    assert picked._shape == host[key].shape
    assert_matches(picked, host[key])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_takes_masks_and_casts_values(dtype):
    host = np.arange(6).astype(dtype)
    x, mask = aa.asarray(host), np.arange(6) % 2 == 0
    host[mask] = x[aa.asarray(mask)] = np.array([1, 0, 2], np.float16)
    assert_matches(x[aa.asarray(mask)], host[mask])


async def test_pending_indices_and_values_do_not_block(gate):
    x, y, row = aa.zeros(4), aa.arange(4.0), aa.asarray(2)
    mask = aa.asarray([True, False, False, True])
    engine.push(gate.wait, reads=[mask.var, row.var], writes=[mask.var, row.var])
    x[mask] = y[mask]
    x[row] = y[row]
    aa.add_at(x, mask, 1)
    found = x[aa.nonzero(mask)]
    assert y[row].shape == ()
    assert y[np.array([True, True, False, False])].shape == (2,)
    assert not x.is_ready
    gate.set()
    assert (await found).shape == (2,)
    assert await x.tolist() == [1, 0, 2, 4]


async def test_an_awaited_index_settles_the_shape(path):
    x = aa.arange(20)
    assert x[await aa.flatnonzero(x > 4)]._shape == (15,)


def test_host_indices_count_with_their_value_at_the_call(gate):
    x, index, mask = aa.arange(3), np.array([0]), np.array([False, True, False])
    engine.push(gate.wait, reads=[x.var], writes=[x.var])
    picked = x[index]
    x[mask] = 9
    index[0], mask[:] = 2, True
    gate.set()
    assert (values(picked).tolist(), values(x).tolist()) == ([0], [0, 9, 2])


def test_a_selection_is_a_copy():
    x = aa.zeros((2, 2))
    for key in ([0, 1], np.array(0), aa.asarray(0), True):
        assert not aa.shares_memory(x[key], x)


def test_values_and_indices_may_overlap_the_target(path):
    x = aa.asarray([1, 2, 3, 0])
    x[x] = x[::-1]
    assert values(x).tolist() == [1, 0, 3, 2]
    aa.add_at(x, x, x[::-1])
    assert values(x).tolist() == [4, 2, 4, 2]


@pytest.mark.parametrize("index", [np.array([0, 3]), np.array([-4]), np.array([2**64 - 1], "u8")])
def test_an_index_out_of_range_is_refused_and_writes_nothing(path, index):
    x = aa.ones((2, 3))
    message = f"index {index[-1]} is out of bounds for axis 1 with size 3"
    with pytest.raises(IndexError, match=message):
        x[0, index]
    with pytest.raises(IndexError, match=message):
        x[0, index] = 5
    assert x.version == 0

    picked = x[0, aa.asarray(index)]
    with pytest.raises(IndexError, match=message):
        values(picked)
    for write in (x.__setitem__, lambda key, value: aa.add_at(x, key, value)):
        write((0, aa.asarray(index)), 5)
        with pytest.raises(IndexError, match=message):
            values(x)
        assert_matches(x.recover(), np.ones((2, 3), "f4"))


def test_a_mask_that_counts_wrong_fails_at_the_wait_and_writes_nothing(path):
    x = aa.arange(6)
    x[x > 2] = [7, 8]
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        values(x)
    assert_matches(x.recover(), np.arange(6))


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        ([0.5], 0, IndexError, "float64"),
        ("a", 0, IndexError, "str"),
        ([2**70], 0, IndexError, "64 bits"),
        ([True, False, True], 0, IndexError, r"\(3,\).*\(2,\)"),
        (([0, 1], [0, 1, 2]), 0, IndexError, r"\(2,\) and \(3,\)"),
        ((np.ones((2, 3), bool), 0), 0, IndexError, "too many"),
        ([0], [1, 2], ValueError, r"\(2,\)"),
        ([True, False], [1, 2], ValueError, r"\(2,\)"),
        ([0], np.array(1j), TypeError, "complex"),
    ],
)
def test_mistakes_raise_at_the_call(key, value, error, message):
    x = aa.zeros((2, 3))
    with pytest.raises(error, match=message):
        x[key] = value
    if isinstance(key, list) and isinstance(key[0], bool):
        with pytest.raises(error, match=message):
            x[aa.asarray(key)] = value
    assert x.version == 0


def test_a_read_only_array_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        aa.broadcast_to(aa.zeros(1), (3,))[[0]] = 1
