"""Grids, NumPy's slice notation, and arrays from bytes."""

import numpy as np
import pytest

import aarray as aa

NOTATIONS = """
mgrid[2:7]
mgrid[-1:1:5j]
mgrid[:3, 1:8:3]
mgrid[0:2, 0:1:3j, 1:2:0.25]
mgrid[0:3,]
ogrid[0:3, 0:1:4j]
indices((2, 3), sparse=True)
indices(())
ix_([True, False, True], [], [2, 0])
r_[np.array([1, 2]), 0, 4:7]
r_[-1:1:3j, [0] * 2, 5]
r_[np.ones(2, np.float32), 0.5]
r_["-1", np.ones((2, 2)), np.zeros((2, 1))]
r_["0,2", [1, 2], 3:5]
r_["0,2,0", [1, 2], [3, 4]]
r_["0,3,1", [1, 2], [3, 4]]
r_["0,3,-2", [1, 2], [3, 4]]
c_[[1, 2], 3:5]
c_[np.array([[1, 2]]), 0, np.array([[4]])]
frombuffer(b"\\x00\\x01\\x02\\x03\\x04", "u1", 2, 1)
frombuffer(bytes(16))
fromiter(((n, -n) for n in range(3)), (int, 2))
asanyarray([1.5])
"""


@pytest.mark.parametrize("notation", NOTATIONS.strip().splitlines())
def test_gives_what_numpy_does(notation):
    aa.configure(types="numpy")
    found, expected = (eval(f"np.{notation}", {"np": module}) for module in (aa, np))
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for x, y in pairs:
        np.testing.assert_array_equal(x.numpy().result(), y, strict=True)


def test_slices_of_floats_give_the_default_float():
    assert aa.mgrid[0:1:3j, 0:2].dtype == aa.r_[0:1:0.5, 2].dtype == aa.float32


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: aa.mgrid[1:], TypeError, "mgrid: expected a slice with a stop"),
        (lambda: aa.ogrid[0:2, 3], TypeError, "ogrid: expected a slice"),
        (lambda: aa.r_["r", [1]], ValueError, "no matrix class"),
        (lambda: aa.ix_([[1]]), ValueError, "one axis"),
        (lambda: aa.frombuffer(b"ab", "S1"), TypeError, "frombuffer: dtype .S1 is not supported"),
        (lambda: aa.ones(1).tobytes("K"), ValueError, "order must be"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_frombuffer_copies_unless_asked_to_share():
    data = bytearray([0, 1])
    copied, shared = aa.frombuffer(data, ">u2"), aa.frombuffer(data, "u1", copy=False)
    data[1] = 7
    assert (copied.tolist().result(), shared.tolist().result()) == ([1], [0, 7])


async def test_bytes_and_strides_are_numpys(path):
    x, h = aa.arange(12).reshape(3, 4)[::-1, ::2], np.arange(12).reshape(3, 4)[::-1, ::2]
    by_rows, by_columns = x.tobytes(), x.tobytes("F")
    x += 1
    assert (await by_rows, await by_columns, x.strides) == (h.tobytes(), h.tobytes("F"), h.strides)


def test_a_0d_array_is_a_scalar():
    values = [aa.ones(3).sum(), 1.5, np.int8(1), aa.ones(1), [1], np.array(1)]
    assert [*map(aa.isscalar, values)] == [True] * 3 + [False] * 3
