"""Byte order is honoured or refused, and `bytes` gives what it does for an ndarray."""

import io

import numpy as np
import pytest

import aarray as aa
from tests.promises.helpers import pending

SHORT, SINGLE = np.dtype("i2").newbyteorder(), np.dtype("f4").newbyteorder()

REQUESTS = {
    "view": lambda x: x.view(SHORT),
    "view by code": lambda x: x.view(SHORT.str),
    "astype": lambda x: x.astype(SHORT),
    "astype without a copy": lambda x: aa.astype(x, SHORT, copy=False),
    "asarray": lambda x: aa.asarray(x, SHORT),
    "asarray of a list": lambda x: aa.asarray([1, 2], SHORT),
    "array of an ndarray": lambda x: aa.array(np.ones(2, "i2"), SHORT),
    "zeros": lambda x: aa.zeros(2, SHORT),
    "full_like": lambda x: aa.full_like(x, 1, SHORT),
    "arange": lambda x: aa.arange(2, dtype=SHORT),
    "linspace": lambda x: aa.linspace(0, 1, dtype=SINGLE),
    "logspace": lambda x: aa.logspace(0, 1, dtype=SINGLE),
    "eye": lambda x: aa.eye(2, dtype=SHORT),
    "one_hot": lambda x: aa.one_hot(x, 300, dtype=SHORT),
    "sum": lambda x: aa.sum(x, dtype=SHORT),
    "cumsum": lambda x: aa.cumsum(x, dtype=SHORT),
    "einsum": lambda x: aa.einsum("i->i", x, dtype=SHORT),
    "concat": lambda x: aa.concat([x, x], dtype=SHORT),
    "fftfreq": lambda x: aa.fft.fftfreq(4, dtype=SINGLE),
    "normal": lambda x: aa.random.normal(size=2, dtype=SINGLE),
    "sparse zeros": lambda x: aa.sparse.zeros("csr", (2, 2), SINGLE),
}


@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_a_result_in_the_other_byte_order_is_refused(request_):
    with pytest.raises(TypeError, match=r"native byte order.*x\.numpy\(\)"):
        request_(aa.asarray([1, 256], "int16"))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.asarray(x, SHORT),
        lambda x: np.astype(x, SHORT),
        lambda x: np.full_like(x, 3, dtype=SHORT),
        lambda x: np.concatenate([x, x], dtype=SINGLE),
    ],
)
def test_numpys_functions_give_numpys_bytes(call):
    h = np.array([1, 256], "i2")
    found, expected = call(aa.asarray(h)), call(h)
    assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def test_foreign_values_in_the_other_order_keep_their_values():
    h, file = np.array([1, 256], SHORT), io.BytesIO()
    np.save(file, h)
    filled = aa.zeros(2, "int16")
    filled.copy_from(h)
    for x in (
        aa.asarray(h),
        aa.asarray(h, h.dtype),
        aa.from_dlpack(h),
        aa.zeros_like(h) + h,
        aa.arange(257, dtype="int16")[h],
        aa.arange(h[0, ...], 257, 255, "int16"),
        aa.apply(lambda: h, dtype=h.dtype),
        aa.load(file.getvalue()).result(),
        filled,
    ):
        assert (x.tolist().result(), x.dtype) == ([1, 256], np.int16)
    assert filled.numpy(out=np.zeros(2, SHORT)).result().tobytes() == h.tobytes()


def test_questions_about_a_dtype_ignore_its_order():
    assert (aa.iinfo(SHORT).max, aa.finfo(SINGLE).bits) == (32767, 32)
    assert aa.isdtype(SHORT, "integral") and aa.can_cast(SHORT, SINGLE)
    assert aa.result_type(SHORT, np.ones(1, SINGLE)) == np.float32


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float32", "complex64"])
@pytest.mark.parametrize("key", [..., 1, (1, 2, ...), np.s_[::-1, ::2], np.s_[:0]])
def test_bytes_are_numpys(dtype, key):
    h = np.arange(6).reshape(2, 3).astype(dtype)
    assert bytes(aa.asarray(h)[key]) == bytes(h[key])


def test_bytes_of_what_numpy_has_no_buffer_for():
    h = np.eye(2, 3, dtype="f4")
    x = aa.asarray(h)
    assert bytes(x.astype(aa.bfloat16)) == h.astype(aa.bfloat16).tobytes()
    assert bytes(x.to_layout("ba")) == h.tobytes()
    assert bytes(x.tostype("csr")) == h.tobytes()


def test_bytes_come_after_earlier_writes(gate):
    x = pending(gate)
    x += 1
    gate.set()
    assert bytes(x) == np.full(x.shape, 2, x.dtype).tobytes()
