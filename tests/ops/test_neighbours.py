"""Arrays as text, in IPython, and beside pandas."""

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import failed, opened_by_a_waiter, pending
from tests.support.cuda import gpu, sim  # noqa: F401


@pytest.mark.parametrize("value", [np.float32(0.1), np.int8(-3), np.True_, np.complex64(1j)])
def test_a_0d_array_formats_as_numpys_scalar(value):
    x = aa.asarray(value)
    assert (str(x), f"{x}", f"{x!s:>9}") == (str(value), f"{value}", f"{value!s:>9}")
    assert repr(x).startswith("Array(") and str(x[None]) == repr(x[None])


async def test_a_pending_number_does_not_block_a_loop(gate):
    x = pending(gate, shape=())
    assert str(x) == f"{x}" == "Array(<pending>, shape=(), dtype=float32)"
    gate.set()
    assert f"{await x}" == "1.0"


async def test_ipython_waits_for_a_result_even_on_a_loop(gate):
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    with opened_by_a_waiter(gate):
        assert pretty([pending(gate, shape=2)]) == "[Array([1., 1.], dtype=float32)]"
    assert "<failed: KernelError>" in pretty(failed())
    x = aa.ones(2)
    async with x.write():
        assert "<pending>" in pretty(x + 1)  # It would wait for ever.


async def test_ipython_shows_what_is_on_a_gpu(gpu):  # noqa: F811
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    assert pretty(aa.ones(1, device=gpu)) == f"Array([1.], dtype=float32, device={gpu!r})"


def test_pandas_finds_values_in_an_array():
    pd = pytest.importorskip("pandas")
    x = aa.asarray([1, 3, 4])
    assert pd.Series([1, 2, 3]).isin(x).tolist() == [True, False, True]
    assert pd.DataFrame({"a": [4, 5]}).isin(x)["a"].tolist() == [True, False]
    assert all(isinstance(each, aa.Array) for each in x)


@pytest.mark.parametrize("name", ["argmax", "cumsum", "max", "mean", "prod", "std", "sum", "var"])
def test_missing_values_that_pandas_would_skip_are_told_of(name):
    series = pytest.importorskip("pandas").Series([1, np.nan, 3])
    with pytest.warns(RuntimeWarning, match=f"{name}: this pandas object has missing values"):
        found = getattr(aa, name)(series)
    np.testing.assert_equal(found.numpy().result(), getattr(np, name)(series.to_numpy()))
    getattr(aa, name)(series.dropna())
