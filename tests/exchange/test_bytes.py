"""Byte order is never dropped in silence, and `bytes` gives what it does for an ndarray."""

import io

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import pending

SHORT, SINGLE = np.dtype("i2").newbyteorder(), np.dtype("f4").newbyteorder()

REFUSED = {
    "view": lambda x: x.view(SHORT),
    "view by code": lambda x: x.view(SHORT.str),
    "astype": lambda x: x.astype(SHORT),
    "astype without a copy": lambda x: aa.astype(x, SHORT, copy=False),
}
REQUESTS = {
    "asarray": lambda x, short, single: aa.asarray(x, short),
    "asarray of a list": lambda x, short, single: aa.asarray([1, 2], short),
    "array of an ndarray": lambda x, short, single: aa.array(np.ones(2, "i2"), short),
    "zeros": lambda x, short, single: aa.zeros(2, short),
    "full_like": lambda x, short, single: aa.full_like(x, 1, short),
    "arange": lambda x, short, single: aa.arange(2, dtype=short),
    "linspace": lambda x, short, single: aa.linspace(0, 1, dtype=single),
    "logspace": lambda x, short, single: aa.logspace(0, 1, dtype=single),
    "eye": lambda x, short, single: aa.eye(2, dtype=short),
    "one_hot": lambda x, short, single: aa.one_hot(x, 300, dtype=short),
    "sum": lambda x, short, single: aa.sum(x, dtype=short),
    "cumsum": lambda x, short, single: aa.cumsum(x, dtype=short),
    "einsum": lambda x, short, single: aa.einsum("i->i", x, dtype=short),
    "concat": lambda x, short, single: aa.concat([x, x], dtype=short),
    "fftfreq": lambda x, short, single: aa.fft.fftfreq(4, dtype=single),
    "normal": lambda x, short, single: aa.random.default_rng(0).normal(size=2, dtype=single),
    "sparse zeros": lambda x, short, single: aa.sparse.zeros("csr", (2, 2), single),
    "softmax": lambda x, short, single: aa.nn.softmax(x / 256, 0, dtype=single),
    "nanmean": lambda x, short, single: aa.nanmean(x, dtype=single),
    "NumPy's full_like": lambda x, short, single: np.full_like(x, 3, dtype=short),
    "NumPy's concatenate": lambda x, short, single: np.concatenate([x, x], dtype=single),
}


@pytest.mark.parametrize("request_", REFUSED.values(), ids=REFUSED)
def test_a_cast_or_view_in_the_other_byte_order_is_refused(request_):
    with pytest.raises(TypeError, match=r"native byte order.*x\.numpy\(\)"):
        request_(aa.asarray([1, 256], "int16"))


@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_any_other_result_comes_in_native_order_with_a_warning(request_):
    x = aa.asarray([1, 256], "int16")
    with pytest.warns(RuntimeWarning, match="the result is in native order") as caught:
        found = request_(x, SHORT, SINGLE)
    expected = request_(x, "int16", "float32")
    assert (found.dtype, found.tolist().result()) == (expected.dtype, expected.tolist().result())
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("call", [np.asarray, np.astype])
def test_numpys_casts_give_numpys_bytes(call):
    h = np.array([1, 256], "i2")
    found, expected = call(aa.asarray(h), SHORT), call(h, SHORT)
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
