"""Chains give the same results by tiles and as compiled loops."""

import logging
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray.backends import jit
from aarray.backends.jit import compiling, source, table
from aarray.backends.jit.compiling import Compiler
from aarray.core import dispatch
from aarray.core.operators import ELEMENTWISE
from tests.programs.calls import edge_values as integers
from tests.support.fusion import random_program, softmax, standardised, values

pytestmark = pytest.mark.usefixtures("no_clock")

pytest.importorskip("numba")


@pytest.fixture(autouse=True)
def compiler(monkeypatch, tiny_tiles):
    """A compiler with no loops yet, which counts their `launches` and takes small chains too."""
    fresh, run = Compiler(), table.Table.run
    fresh.launches = []
    monkeypatch.setattr(jit, "compiler", fresh)
    monkeypatch.setattr(jit, "MIN_WORK", 1)
    monkeypatch.setattr(table, "GRAIN", 128)
    monkeypatch.setattr(table, "_CLAIMS", 2)
    monkeypatch.setattr(table.Table, "run", lambda *a: fresh.launches.append(a[1]) or run(*a))
    aa.configure(jit=True)
    with np.errstate(all="ignore"):
        yield fresh
    fresh.stop()


def computed(compute):
    results = compute()
    results = results if isinstance(results, list | tuple) else [results]
    return [x.numpy().result() for x in results]


def assert_same_both_ways(compiler, compute, tolerance=2e-6):
    with aa.warm_up():
        by_tiles = computed(compute)
    assert not compiler.launches and compiler.loops
    for position, pair in enumerate(zip(computed(compute), by_tiles, strict=True)):
        assert pair[0].dtype == pair[1].dtype
        if pair[0].dtype.kind == "f":
            assert_allclose(*pair, tolerance, tolerance, err_msg=str(position))
        else:
            assert_array_equal(*pair, str(position))
    assert compiler.launches


def edge_values(dtype, seed):
    rng = np.random.default_rng(seed)
    if dtype.kind == "f":
        pool = [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 2.5, -1.5, 1, *rng.normal(size=9)]
    else:
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        pool = [*limits, 0, 1, 2, 100]
    return aa.asarray(rng.choice(np.array(pool, dtype), 1003))


ARITY = {"clip": 3, "where": 3, "relu's gradient": 2}


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i4", "u8", "?"])
def test_every_expression_matches_its_kernel(compiler, dtype):
    dtype = np.dtype(dtype)
    x, y, z = (edge_values(dtype, seed) for seed in range(3))
    mask, calls = edge_values(np.dtype(bool), 3), {}
    aa.configure(jit=False)
    for op in ELEMENTWISE:
        name = op.kernel if isinstance(op.kernel, str) else op.name
        if not op.code.numba:
            continue
        count = ARITY.get(name) or getattr(getattr(np, name, None), "nin", 1)
        operands = (mask if name == "where" else x, y, z)[:count]
        try:
            dispatch.elementwise(op, operands).wait_to_read().result()
        except TypeError:
            continue
        if source.can_compile(op.signatures[tuple(each.dtype for each in operands)]):
            calls[op.name] = op, operands
    if dtype == "f4":
        rows = {op.name for op in ELEMENTWISE if op.code.numba}
        assert rows - set(calls) == {"bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert"}
    aa.configure(jit=True)
    assert_same_both_ways(compiler, lambda: [dispatch.elementwise(*c) for c in calls.values()])
    assert len(compiler.launches) == 1


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u4", "u8"])
def test_integers_wrap_as_in_numpy(compiler, dtype):
    def compute(xp, x, y):
        wrapped = [x + y, x - y, x * y, x * x, x * 3, xp.square(y), -x, abs(x), x + 1, y - 1]
        return [each for z in wrapped for each in (abs(z), xp.sign(z), z > x, z < 0)]

    hosts = [integers(5000, dtype, seed) for seed in range(2)]
    x, y = map(aa.asarray, hosts)
    with aa.warm_up():
        computed(lambda: compute(aa, x, y))
    results = computed(lambda: compute(aa, x, y))
    assert compiler.launches
    for position, pair in enumerate(zip(results, compute(np, *hosts), strict=True)):
        assert_array_equal(*pair, str(position), strict=True)


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_long_row_adds_up_accurately_in_a_chain_too_wide_to_vectorise(compiler, how):
    def compute():
        stored = [x * scale for scale in range(1, 25)]
        return [getattr(stored[0], how)(-1, keepdims=True), *stored]

    x = aa.asarray(np.full((2, 32_768), 0.1, "f4"))
    with aa.warm_up():
        computed(compute)
    assert_allclose(computed(compute)[0], 3276.8 if how == "sum" else 0.1, 2e-7)
    assert len(compiler.launches) == 1


def halves_exactly(x, y, z):
    mask, wide = x < y, x.astype("f8") * 1.0001
    results = [x * y + z, (x - 0.1) / y, aa.sqrt(abs(x)) * 3, aa.rint(x * z), aa.square(x) - x]
    results += [aa.where(mask, -x, z), aa.copysign(x, y), aa.floor(y), aa.reciprocal(z), aa.sign(x)]
    results += [aa.maximum(x, y), aa.minimum(x, y), x.clip(0, 2), aa.nn.relu(x)]
    results += [mask, aa.isinf(x * y), aa.signbit(z), wide.astype(x.dtype), mask.astype(x.dtype)]
    results += [x.astype(t) for t in ("?", "i2", "i8", "f2", "bfloat16", "f4")]
    results += [x.astype("i4") * 257 + y, aa.multiply(x, y, +z, req="add")]
    return [*results, aa.add(wide, 1e-3, +z, req="add")]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_are_rounded_after_each_step_as_by_tiles(compiler, dtype):
    limits, rng = aa.finfo(dtype), np.random.default_rng(0)
    edges = [np.nan, np.inf, 0, 0, 1, 2.5, limits.max, limits.tiny, limits.smallest_subnormal]
    pool = np.array([*edges, *rng.uniform(0, 30, 9)], "f4")
    hosts = rng.choice([*pool, *-pool], (3, 1003)).astype(getattr(aa, dtype))
    operands = [aa.asarray(host) for host in hosts]
    with aa.warm_up():
        by_tiles = computed(lambda: halves_exactly(*operands))
    compiled = computed(lambda: halves_exactly(*operands))
    assert len(compiler.launches) == 1
    for position, pair in enumerate(zip(compiled, by_tiles, strict=True)):
        found, wanted = (each.astype("f8") for each in pair)
        assert_array_equal(found, wanted, str(position))
        assert_array_equal(np.signbit(found[found == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rows_of_16_bit_floats_join_a_chain(compiler, dtype):
    def compute():
        y = aa.nn.silu(x * column)
        return softmax(aa, y), y.mean(-1), y.min(-1)

    x, column = (aa.asarray(values(3, width).astype(getattr(aa, dtype))) for width in (67, 1))
    with aa.warm_up():
        by_tiles = computed(compute)
    for pair in zip(computed(compute), by_tiles, strict=True):
        assert pair[0].dtype == pair[1].dtype == dtype
        assert_allclose(*(each.astype("f4") for each in pair), float(aa.finfo(dtype).eps))
    assert len(compiler.launches) == 1


@pytest.mark.parametrize("shape", [(8192,), (2, 4096)])
def test_a_total_of_16_bit_floats_is_rounded_once(compiler, shape):
    def compute():
        y = x * 2
        return y.sum(), y.mean()

    x = aa.asarray(np.repeat(np.array([16, -15.75], "f2"), 4096).reshape(shape))  # Rows overflow.
    with aa.warm_up():
        by_tiles = computed(compute)
    for totals in (by_tiles, computed(compute)):
        assert_array_equal(totals, np.array([2048, 0.25], "f2"), strict=True)
    assert compiler.launches


def casts():
    x = aa.asarray(values(500) * 150 - 200)
    types = ("?", "u1", "i2", "i4", "i8", "f8")
    return [
        *(x.astype(t) for t in types),
        x.astype("i1") * x.astype("u2") / x,
        x.astype("i4") > 0.5,
    ]


def overflows():
    x = aa.asarray(np.arange(500) + 2**62)
    y, z, total = x + 1, -x, x + 2
    aa.positive(y, total, req="add")
    return x + y < x, aa.sign(x - z), total < y


def zeros():
    minus = aa.asarray(np.full(500, -0.0))
    return [aa.signbit(y) for y in (aa.nn.relu(minus), minus.clip(0, 1), minus.clip(-1, 0))]


def broadcasts():
    x, row, column = (aa.asarray(values(*shape)) for shape in ((3, 4, 2, 150), (4, 1, 150), (2, 1)))
    return aa.where(x[::-1] > row, x * column, aa.asarray(2.0)) + 1


def in_place():
    w, total = aa.asarray(values(6, 50)), aa.asarray(values(6, 60).astype("f8"))
    w *= 0.9
    w -= aa.square(w)
    aa.multiply(w, w, total[:, 5:55], req="add")
    return w, total


def rows():
    x = aa.asarray(values(2, 5, 67))
    poisoned = aa.asarray(np.where(values(2, 5, 67) > 1.99, np.nan, -values(2, 5, 67, seed=1)))
    return softmax(aa, x), standardised(aa, x), poisoned.max(-1), poisoned.min(-1)


def totals():
    x = aa.asarray(values(10_000).astype("f8"))
    y = x * x - 2
    return y.sum(), y.mean(), y.max(keepdims=True), y - y.min(keepdims=True)


def split():
    y = x = aa.asarray(values(500))
    for step in range(8):
        y = aa.sin(y) + x if step == 4 else y * 0.5 + x
    return y


def in_a_layout():
    x = aa.asarray(values(2, 11, 5, 5)).to_layout("nChw8c")
    x.wait_to_read().result()
    return aa.exp(x * aa.asarray(values(11, 1, 1))) + 1


@pytest.mark.parametrize(
    "compute", [casts, overflows, zeros, broadcasts, in_place, rows, totals, split, in_a_layout]
)
def test_a_compiled_chain_gives_what_tiles_do(compiler, compute):
    assert_same_both_ways(compiler, compute, 2e-5)
    assert compute is split or all(compiler.loops.values())


@pytest.mark.parametrize("seed", [1, 2])
def test_random_programs_of_rows_and_columns(compiler, seed):
    assert_same_both_ways(compiler, lambda: random_program(aa, seed))


def scaled(size=100, scale=2.0):
    return float((aa.asarray(values(size)) * scale + 1)[0])


def test_a_hot_chain_is_compiled_once_for_every_size_and_scalar(compiler, monkeypatch):
    monkeypatch.setattr(compiling, "HOT_SECONDS", 0)
    scaled()
    assert not compiler.loops
    scaled()
    compiler.wait_until_idle()
    assert scaled(7777, -3.0) == pytest.approx(values(1)[0] * -3 + 1)
    assert (len(compiler.loops), len(compiler.launches)) == (1, 1)

    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        scaled(scale=3e38)
    aa.configure(jit=False)
    scaled()
    assert len(compiler.launches) == 1


def test_nothing_waits_for_the_compiler_and_a_failure_is_logged_once(compiler, monkeypatch, caplog):
    def stuck_then_broken(structure):
        gate.wait()
        raise RuntimeError("no code today")

    gate, expected = threading.Event(), pytest.approx(values(1)[0] * 2 + 1)
    monkeypatch.setattr(compiling, "compile_loop", stuck_then_broken)
    monkeypatch.setattr(compiling, "HOT_SECONDS", 0)
    try:
        assert [scaled() for _ in range(3)] == [expected] * 3
    finally:
        gate.set()
    for _ in range(3):
        compiler.wait_until_idle()
        assert scaled() == expected
    (record,) = caplog.records
    assert record.levelno == logging.WARNING and "no code today" in record.getMessage()


async def test_the_cache_is_bounded(compiler, monkeypatch):
    monkeypatch.setattr(compiling, "compile_loop", lambda structure: None)
    monkeypatch.setattr(compiling, "MAX_LOOPS", 2)
    async with aa.warm_up():
        for function in (aa.exp, aa.log, aa.tanh):
            await function(aa.asarray(values(100)))
    assert len(compiler.loops) == 2


def test_a_warm_up_goes_on_after_one_inside_it(compiler, monkeypatch):
    monkeypatch.setattr(compiling, "compile_loop", lambda structure: None)
    with aa.warm_up():
        with aa.warm_up():
            pass
        scaled()
    assert len(compiler.loops) == 1


def test_a_warm_up_compiles_its_own_chain_though_its_operand_is_pending(compiler):
    x = aa.ones(400)
    with aa.warm_up():
        computed(lambda: x * 2 + 1)
    assert computed(lambda: x * 2 + 1)[0].tolist() == [3] * 400
    assert len(compiler.launches) == 1


def test_a_compile_leaves_the_state_of_warnings_alone(compiler, monkeypatch):
    def enter(self):
        threads.add(threading.current_thread().name)
        return usual(self)

    with aa.warm_up():  # The first compile imports the rest of Numba.
        scaled()
    threads, usual = set(), warnings.catch_warnings.__enter__
    monkeypatch.setattr(warnings.catch_warnings, "__enter__", enter)
    with aa.warm_up():
        computed(lambda: aa.asarray(values(100)) / 2 - 1)
    assert len(compiler.loops) == 2 and all(compiler.loops.values())
    assert compiling._THREAD_NAME not in threads
