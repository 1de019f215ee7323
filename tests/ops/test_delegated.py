"""The functions, options and methods that queue NumPy's own."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import aarray as aa
from aarray.ops.delegated import refusals, table
from tests.support.cuda import gpu, sim  # noqa: F401
from tests.support.waiting import occupy

HOST = np.array([[3.0, -1.0, 4.0], [1.5, 5.0, 9.0], [2.0, 6.0, 5.5]])
MASK = HOST > 2

#: Each takes the library and a matrix. These give shapes and dtypes at the call.
SETTLED = {
    "ufunc": lambda xp, x: xp.fabs(x),
    "broadcast": lambda xp, x: xp.heaviside(x, [0.5, 1.0, 2.0]),
    "integers": lambda xp, x: xp.lcm(xp.ravel(x).astype(int), [*range(9)]),
    "two results": lambda xp, x: xp.frexp(x),
    "only lists": lambda xp, x: [xp.ldexp([1, 2], [3, 4]) > 9, xp.gcd(4, 6), xp.lcm([2], 3)],
    "lists of two kinds": lambda xp, x: xp.ldexp([1.5, 2], [3, 4]).astype(int),
    "matvec": lambda xp, x: xp.matvec(x[:2], x),
    "vecmat": lambda xp, x: xp.vecmat(x[0], x[:, :2]),
    "each element": lambda xp, x: xp.angle(x + 1j, deg=True),
    "gradients": lambda xp, x: xp.gradient(x, 0.5),
    "one gradient": lambda xp, x: xp.gradient(x, axis=1, edge_order=2),
    "reduction": lambda xp, x: xp.nanargmax(x, 1, keepdims=True),
    "cumulative": lambda xp, x: xp.nancumsum(x),
    "view": lambda xp, x: [xp.rot90(x[:2].copy(), k, (1, 0)) for k in range(-1, 4)],
    "own reduce": lambda xp, x: xp.add.reduce(x),
    "reduce": lambda xp, x: xp.subtract.reduce(x, 1, keepdims=True),
    "reduce all": lambda xp, x: xp.fmax.reduce(x, None, initial=0, where=x < 5),
    "accumulate": lambda xp, x: xp.maximum.accumulate(x, 1),
    "outer": lambda xp, x: xp.less.outer(x, x[0]),
    "outer of the table's": lambda xp, x: xp.logaddexp2.outer(x[0], x[1]),
    "reduceat": lambda xp, x: xp.add.reduceat(x, [0, 2], axis=1),
    "where and out": lambda xp, x: xp.log(x, out=xp.zeros_like(x), where=x > 0),
    "where and outs": lambda xp, x: xp.divmod(x, 2, out=(x * 2, x * 3), where=MASK),
    "dtype": lambda xp, x: xp.multiply(x, 2, dtype=xp.float32),
    "initial": lambda xp, x: xp.max(x[:0], 0, initial=-1),
    "methods": lambda xp, x: [x.sum(1, where=MASK), x.mean(where=MASK), x.any(0, where=MASK)],
    "spread": lambda xp, x: [xp.std(x, where=MASK, ddof=5), xp.var(x, dtype=xp.float32)],
    "nan": lambda xp, x: [f(x, where=MASK) for f in (xp.nansum, xp.nanmean, xp.nanvar, xp.nanstd)],
    "nan extremes": lambda xp, x: [
        f(x, initial=4) for f in (xp.nanmax, xp.nanmin, xp.prod, xp.min)
    ],
    "like": lambda xp, x: xp.full_like(x, 2, shape=(2, 1), order="C"),
    "retstep": lambda xp, x: xp.linspace(x[0], x[1], 4, False, retstep=True),
    "order": lambda xp, x: [x[:2].reshape(3, 2, order="F"), x.ravel("F"), x.flatten("F")],
    "flat": lambda xp, x: [x.T.flat[1:5], x.flat[[0, 7]]],
    "out": lambda xp, x: xp.choose([0, 1, 0], x, out=xp.zeros_like(x[0])),
}
CALLS = SETTLED | {
    "options": lambda xp, x: xp.polyfit(x[0], x[1], 1, full=True),
    "sets": lambda xp, x: xp.intersect1d(x, [5.0, 2.0], return_indices=True),
    "nested": lambda xp, x: xp.block([[x, HOST], [x[:1], x[1:2]]]),
    "nested results": lambda xp, x: xp.histogramdd(x, bins=[2, [-2.0, 0, 9], 1]),
    "lists": lambda xp, x: xp.select([x > 4, MASK], [x, -x], 7),
    "callback": lambda xp, x: xp.apply_along_axis(lambda row: xp.sort(row)[1:], 0, x),
    "vectorize": lambda xp, x: xp.vectorize(divmod, otypes="dd")(x, 2),
    "linalg": lambda xp, x: xp.linalg.multi_dot([x, x, x]),
    "pad": lambda xp, x: xp.pad(x, 1, "linear_ramp", end_values=2),
    "bins": lambda xp, x: xp.histogram(x, "auto"),
    "weights": lambda xp, x: xp.cov(x, fweights=[1, 2, 1]),
}
WRITES = {
    "put": lambda xp, x: xp.put(x.T, [1, 5], [7, 8]),
    "place": lambda xp, x: xp.place(x, x > 4, [0, 1]),
    "putmask": lambda xp, x: xp.putmask(x, MASK, x.T.copy()),
    "at": lambda xp, x: xp.multiply.at(x, ([0, 0, 2], slice(1, None)), 2),
    "own at": lambda xp, x: xp.add.at(x, [1, 1], 2),
    "where": lambda xp, x: xp.divide(1, x, x, where=MASK),
    "flat": lambda xp, x: x[:, :2].flat.__setitem__(slice(1, 4), 0),
    "wrap": lambda xp, x: xp.fill_diagonal(x[:, :1], 0, wrap=True),
}


def leaves(value):
    return [y for x in value for y in leaves(x)] if isinstance(value, list | tuple) else [value]


def assert_same(got, expected):
    assert isinstance(got, tuple) == isinstance(expected, tuple)
    for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
        assert isinstance(ours, aa.Array)
        values = ours.numpy().result()
        assert (values.shape, values.dtype) == (np.shape(theirs), np.asarray(theirs).dtype)
        np.testing.assert_allclose(values, theirs, rtol=1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_takes_its_place_in_line(name, gate):
    x = aa.asarray(HOST)
    occupy(gate, writes=[x])
    results = CALLS[name](aa, x)
    x += 1
    if name in SETTLED:
        assert all(y._shape is not None and y._dtype is not None for y in leaves(results))
    gate.set()
    assert_same(results, CALLS[name](np, HOST))


@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_ordered(name, gate):
    x, expected = aa.asarray(HOST), HOST.copy()
    occupy(gate, writes=[x])
    before = x.copy()
    WRITES[name](aa, x)
    WRITES[name](np, expected)
    gate.set()
    assert_same([before, x], [HOST, expected])


@pytest.mark.parametrize("name", ["ufunc", "options", "nested", "callback", "where and out"])
def test_a_gpus_arrays_are_computed_on_the_host(name, gpu):  # noqa: F811
    results = CALLS[name](aa, aa.asarray(HOST, device=gpu))
    assert {x.device for x in leaves(results)} == {gpu}
    assert_same(results, CALLS[name](np, HOST))


def test_arrays_of_two_devices_do_not_mix(gpu):  # noqa: F811
    with pytest.raises(aa.DeviceError, match="union1d"):
        aa.union1d(aa.ones(2, device=gpu), aa.ones(2))


@pytest.mark.parametrize("name", ["ufunc", "gradients", "options", "callback", "where and out"])
def test_in_a_compiled_function(name):
    compiled = aa.compile(lambda x: CALLS[name](aa, x))
    for values in (HOST, HOST * 2 + 1, HOST.T):
        assert_same(compiled(aa.asarray(values)), CALLS[name](np, values))


def test_a_compiled_functions_float_counts_at_each_call():
    @aa.compile
    def compiled(x, step):
        aa.put(x, [0], step)
        return aa.gradient(x, step), aa.piecewise(x, [x > 1], [abs, step])

    for step in (0.5, 2.0, 4.0):
        x = np.array([step, 1.0, 7.0])
        expected = np.gradient(x, step), np.where(x > 1, x, step)
        assert_same(compiled(aa.asarray(np.array([0.0, 1.0, 7.0])), step), expected)


def test_foreign_operands_count_as_they_were_at_the_call(gate):
    x, ndarray, floats, integers = aa.zeros(1), np.ones(1), [2.0], [3]
    occupy(gate, writes=[x])
    results = [aa.union1d(x, other) for other in (ndarray, floats, integers)]
    ndarray[0] = floats[0] = integers[0] = 9
    gate.set()
    assert [y.tolist().result() for y in results] == [[0, 1], [0, 2], [0, 3]]


async def test_an_unknown_shape_does_not_block(gate):
    x = aa.asarray(HOST)
    occupy(gate, writes=[x])
    picked = x[x > 2]
    results = [aa.fabs(picked), aa.nanprod(picked), aa.sum(picked, where=aa.isreal(picked))]
    gate.set()
    assert [await y.tolist() for y in results] == [[3, 4, 5, 9, 6, 5.5], 17820, 32.5]


def test_it_does_not_wait_behind_the_users_functions(gate):
    for _ in range(2):
        occupy(gate)
    assert aa.union1d([1], [2]).tolist().result(timeout=10) == [1, 2]


def test_floats_follow_the_setting_for_types():
    def dtypes():
        single = aa.ones(3, aa.float32)
        made = aa.hanning(3), aa.spacing(1.0), aa.gradient([1, 2]), aa.polyval([1.0, 2.0], single)
        return {x.dtype.name for x in (*made, aa.tri(2), aa.fromfunction(abs, (2,)))}

    assert dtypes() == {"float32"}
    assert aa.spacing(1.0).item().result() == 2**-23
    assert aa.setdiff1d([0.1, 0.2], aa.asarray([0.1])).size == 1
    assert aa.polyval([0.1], np.ones(1)).item().result() == 0.1
    assert aa.tri(2, dtype=float).dtype == aa.float_power(2, 3).dtype == np.float64
    before = aa.configure(types="numpy")
    try:
        assert dtypes() == {"float64"}
    finally:
        aa.configure(**before)


def test_elements_that_where_leaves_out_are_zero_without_out():
    assert aa.divide([1, 1], [0, 2], where=[False, True]).tolist().result() == [0, 0.5]


def test_views_share_memory():
    x = aa.zeros((2, 2, 2))
    views = [aa.rot90(x), aa.atleast_3d(x[0]), *aa.dsplit(x, 2)]
    assert all(view.base is x and aa.shares_memory(view, x) for view in views)


def test_a_bad_index_leaves_the_target_to_be_recovered():
    x = aa.zeros(3)
    aa.put(x, [0, 5], 1)
    with pytest.raises(IndexError):
        x.wait_to_read().result()
    assert x.recover().tolist().result() == [0, 0, 0]


@pytest.mark.parametrize(
    ("error", "match", "call"),
    [
        (TypeError, "gcd", lambda x: aa.gcd(x, x)),
        (TypeError, "unwrap.*perod", lambda x: aa.unwrap(x, perod=1)),
        (TypeError, "put: can write only to an Array", lambda x: aa.put(HOST, [0], 1)),
        (TypeError, "lose its mask", lambda x: aa.union1d(x, np.ma.ones(1))),
        (TypeError, "not supported", lambda x: aa.union1d(x, np.array(["a"]))),
        (TypeError, "cast", lambda x: aa.add(x, x, dtype=int)),
        (TypeError, "cast", lambda x: aa.add(x, x, x.astype(int), where=MASK)),
        (TypeError, "gcd", lambda x: aa.gcd.at(x, [0], 2)),
        (ValueError, "heaviside: shapes", lambda x: aa.heaviside(x, [1, 2])),
        (ValueError, "nanprod: axis", lambda x: aa.nanprod(x, 2)),
        (ValueError, "out has", lambda x: aa.nanprod(x, 0, out=x)),
        (ValueError, "read-only", lambda x: aa.put(aa.broadcast_to(x, (2, 3, 3)), [0], 1)),
        (ValueError, "row-major", lambda x: aa.zeros(2, order="F")),
    ],
)
def test_a_mistake_is_raised_at_the_call(error, match, call):
    with pytest.raises(error, match=match):
        call(aa.asarray(HOST))


@pytest.mark.parametrize("name", ["ufunc", "one gradient", "callback", "where and out"])
def test_there_is_no_gradient(name):
    x = aa.asarray(HOST)
    x.attach_grad()
    with aa.autograd.record():
        loss = CALLS[name](aa, x).sum()
    with pytest.raises(aa.AarrayError, match="NumPy's own function computes it"):
        loss.backward().result()


def test_aarrays_own_operators_keep_their_gradients():
    x = aa.asarray([1.0, 2.0])
    x.attach_grad()
    with aa.autograd.record():
        loss = aa.add.reduce(aa.multiply.outer(x, x), None) + aa.square(x, dtype=float).sum()
    loss.backward()
    assert x.grad.tolist().result() == [8, 10]


@pytest.mark.parametrize(
    "call",
    [
        np.fabs,
        np.linalg.cond,
        lambda x: np.add(x, 1, dtype="f4"),
        lambda x: np.var(x, dtype="f4"),
        lambda x: np.mean(x, where=MASK),
        lambda x: np.zeros_like(x, shape=2),
        lambda x: np.ravel(x, order="F"),
        lambda x: np.linspace(x[0], x[1], retstep=True)[0],
        lambda x: np.histogram(x, "auto")[0],
        lambda x: np.cov(x, aweights=[1, 2, 1]),
    ],
)
def test_numpys_own_call_still_gives_an_ndarray(call):
    assert isinstance(call(aa.asarray(HOST)), np.ndarray | np.generic)


def test_names_pickle_and_have_numpys_help():
    for function in (aa.polyfit, aa.rot90, aa.gcd, aa.linalg.cond, aa.add):
        assert pickle.loads(pickle.dumps(function)) is function
    assert pickle.loads(pickle.dumps(aa.maximum.reduce))([1, 3]).item().result() == 3
    assert inspect.signature(aa.polyfit) == inspect.signature(np.polyfit)
    assert aa.polyfit.__doc__.startswith(inspect.getdoc(np.polyfit))
    assert "no gradient" in aa.polyfit.__doc__
    assert "polyfit" in dir(aa)


def test_a_refusal_says_what_to_use():
    with pytest.raises(AttributeError, match=r"'row_stack'.*old code\. Use vstack"):
        aa.row_stack  # noqa: B018
    with pytest.raises(AttributeError, match=r"no attribute 'polyfit'$"):
        aa.linalg.polyfit  # noqa: B018


def test_each_of_numpys_names_is_in_one_place():
    places = [aa.__all__, table.__all__, refusals.REASONS]
    assert sum(map(len, map(set, places))) == len(set().union(*places))
    assert all(hasattr(aa, name) for name in table.__all__)
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        pytest.skip("the table was checked against NumPy 2.4")
    assert [name for name in table.__all__ if not hasattr(np, name)] == []
    for theirs, ours in ((np, aa), (np.linalg, aa.linalg), (np.fft, aa.fft)):
        missing = {n for n in theirs.__all__ if not (hasattr(ours, n) or n.startswith("_"))}
        assert missing <= refusals.REASONS.keys(), (
            "add them to ops/delegated/table.py or refusals.py"
        )


def test_importing_aarray_does_not_load_the_table():
    code = "import sys, aarray; assert 'aarray.interop.delegation' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_outer_gives_a_number_numpys_precision():
    aa.configure(types="numpy")
    x = np.ones(2, "f")
    assert aa.multiply.outer(aa.asarray(x), 0.1).dtype == np.multiply.outer(x, 0.1).dtype


def test_a_window_takes_a_whole_float():
    np.testing.assert_allclose(aa.hanning(200 * 0.025), np.hanning(5))
