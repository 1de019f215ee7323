"""A hot compiled function's stages run as one native call, and give what they gave apart."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray import nn
from aarray.backends.jit import sequences
from tests.support.native import wide

WIDTH, SLOTS = 24, 5


@pytest.fixture
def joined(native_runs, monkeypatch):
    """For each run of a sequence: how many loops it has, or None if it declined."""
    ran, run = [], sequences._Sequence.run

    def noted(self):
        outcome = run(self)
        ran.append(None if outcome is None else len(self._calls))
        return outcome

    monkeypatch.setattr(sequences._Sequence, "run", noted)
    return ran


def normal(*shape, seed=0, dtype="float32"):
    values = np.random.default_rng(seed).normal(size=shape) / 3
    return aa.asarray(values.astype(dtype))


def weight(seed=0):
    return normal(WIDTH, WIDTH, seed=seed, dtype="bfloat16")


def warmed(function, *arguments):
    compiled = aa.compile(function)
    with aa.warm_up():
        wide(compiled(*arguments))
    return compiled


def assert_same_joined(joined, function, *arguments):
    compiled = warmed(function, *arguments)
    joined.clear()
    for _ in range(2):
        assert_allclose(wide(compiled(*arguments)), wide(function(*arguments)), atol=1e-5)
    assert joined and None not in joined
    return compiled


def step(x, w, cache, at):
    """Like a token of a language model: it writes to its cache, and reads that again."""
    hidden = nn.linear(nn.rms_norm(x, (WIDTH,), w[0]), w)
    cache[at] = hidden
    return nn.linear(cache, w)


def inputs(seed=0):
    return normal(2, WIDTH, seed=seed), weight(seed), normal(SLOTS, WIDTH), aa.asarray([1, -1])


@pytest.mark.parametrize("budget", [1, sequences._BUDGET])
def test_each_call_gives_what_plain_calls_do(joined, monkeypatch, budget):
    monkeypatch.setattr(sequences, "_BUDGET", budget)
    compiled = warmed(step, *inputs())
    joined.clear()
    for seed in range(20):
        ours, plain = inputs(seed), inputs(seed)
        assert_allclose(wide(compiled(*ours)), wide(step(*plain)), atol=1e-5)
        assert_allclose(wide(ours[2]), wide(plain[2]), atol=1e-5)
    assert joined == [5] * 20


def test_calls_from_several_threads(joined):
    def deep(x, w):
        for _ in range(6):
            x = nn.linear(x, w)
        return x

    w, xs = normal(200, 200, dtype="bfloat16"), [normal(3, 200, seed=n) for n in range(3)]
    compiled, found = warmed(deep, xs[0], w), {}
    expected = [wide(compiled(x, w)) for x in xs]

    @np.errstate(all="ignore")
    def call(n):
        found[n] = [wide(compiled(xs[n], w)) for _ in range(20)]

    threads = [threading.Thread(target=call, args=[n]) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert joined.count(6) > 20
    for n, values in enumerate(expected):
        assert_allclose(found[n], [values] * 20, atol=1e-5 * abs(values).max())


def test_a_temporary_lives_until_its_last_use(joined):
    def function(x, w):
        first = nn.linear(x, w)
        later = nn.linear(nn.linear(nn.linear(first, w), w), w)
        return later * first + later

    assert_same_joined(joined, function, normal(3, WIDTH), weight())


def test_a_value_from_before_the_sequence_keeps_what_is_not_overwritten(joined):
    def function(x, w, at):
        scattered, assigned = aa.sort(x), aa.sort(x, axis=0)
        scattered[at] = nn.linear(x[:2], w)
        aa.multiply(x[:2], x[2:4], out=assigned[:2])
        return nn.linear(scattered, w) * assigned + assigned

    assert_same_joined(joined, function, normal(SLOTS, WIDTH), weight(), aa.asarray([3, 0]))


@pytest.mark.parametrize(
    ("shape", "given", "index"),
    [
        ((5, 3), (4, 3), lambda i, j: i),
        ((2, 5, 3), (3,), lambda i, j: (slice(None), i)),
        ((5, 2, 6, 3), (4, 2, 3), lambda i, j: (i, slice(None), j)),
        ((5, 6, 3), (4, 4, 3), lambda i, j: (i[:, None], j)),
        ((5, 6), (4,), lambda i, j: (i, j)),
    ],
)
def test_scatters_write_what_numpy_does(joined, shape, given, index):
    def function(x, w, target, values, i, j):
        result = nn.linear(x, w)
        target[index(i, j)] = values
        return result

    i, j, values = np.array([4, 0, -1, 2]), np.array([-6, 3, 0, 5]), normal(*given)
    x, w, rest = normal(2, WIDTH), weight(), (values, aa.asarray(i), aa.asarray(j))
    compiled = warmed(function, x, w, aa.zeros(shape, "float32"), *rest)
    target, expected = aa.zeros(shape, "float32"), np.zeros(shape)
    joined.clear()
    wide(compiled(x, w, target, *rest))
    expected[index(i, j)] = wide(values)
    assert_array_equal(wide(target), expected)
    assert joined == [3]


@pytest.mark.parametrize("bad", [SLOTS, -SLOTS - 1, 1 << 62, -(1 << 63)])
def test_an_index_out_of_range_leaves_the_cache_alone(joined, bad):
    x, w, cache, at = inputs()
    compiled = warmed(step, *inputs())
    before = wide(cache)
    joined.clear()
    with pytest.raises(IndexError):
        wide(compiled(x, w, cache, aa.asarray([0, bad])))
    assert joined == [None]
    assert_array_equal(wide(cache.recover()), before)
    assert_allclose(wide(compiled(x, w, cache, at)), wide(step(*inputs())), atol=1e-5)


def test_an_index_that_the_function_computes_is_checked_once_it_exists(joined):
    def function(x, w, cache, at):
        return step(nn.linear(x, w), w, cache, at + at)

    x, w, cache, at = inputs()
    compiled = assert_same_joined(joined, function, x, w, cache, at)
    before = wide(cache)
    with pytest.raises(IndexError):
        wide(compiled(x, w, cache, aa.asarray([0, 3])))
    assert_array_equal(wide(cache.recover()), before)


def test_a_failed_input_fails_the_result_and_not_the_next_call(joined):
    x, w, cache, at = inputs()
    compiled = warmed(step, *inputs())
    before = wide(cache)
    with pytest.raises(IndexError):
        wide(compiled(aa.take(x, aa.asarray([0, 9]), axis=0), w, cache, at))
    assert_array_equal(wide(cache.recover()), before)
    assert_allclose(wide(compiled(x, w, cache, at)), wide(step(*inputs())), atol=1e-5)


def test_views_of_other_offsets_and_memory_that_is_not_aligned(joined):
    def function(x, w):
        return nn.linear(nn.linear(x, w), w)

    rows, w = normal(6, WIDTH), weight()
    compiled = assert_same_joined(joined, function, rows[1:3], w)
    raw = np.zeros(8 * WIDTH + 1, np.uint8)[1:].view(np.float32).reshape(2, WIDTH)
    raw[...] = 1
    for x in rows[4:], rows[:2], rows[::-3], aa.asarray(raw, copy=False):
        for _ in range(2):
            with aa.warm_up():
                assert_allclose(wide(compiled(x, w)), wide(function(x, w)), atol=1e-5)


def test_a_weight_that_is_reordered_afterwards(joined):
    w, x = weight(), normal(2, WIDTH)
    compiled = assert_same_joined(joined, lambda x: nn.linear(nn.linear(x, w), w), x)
    expected = wide(compiled(x))
    w.reorder("Ba2b")
    assert_allclose(wide(compiled(x)), expected, atol=1e-5)


def test_a_float_argument_is_that_of_each_call(joined):
    def function(x, w, number):
        return nn.rms_norm(nn.linear(x, w), (WIDTH,), w[0]) * number

    x, w = normal(2, WIDTH), weight()
    compiled = assert_same_joined(joined, function, x, w, 0.5)
    assert_allclose(wide(compiled(x, w, 3.0)), wide(function(x, w, 3.0)), atol=1e-5)


def test_an_overflow_still_raises_where_that_is_asked_for(joined):
    def function(x, w):
        return nn.linear(x, w) * 3e38

    x, w = normal(2, WIDTH), weight()
    compiled = warmed(function, x, w)
    assert np.isinf(wide(compiled(x * 100, w))).any() and joined
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        wide(compiled(x * 100, w))


def test_a_quantized_weight_with_a_bias(joined):
    def function(x, w, bias):
        return nn.linear(nn.linear(x, w, bias), w, bias)

    bias = normal(WIDTH, seed=1, dtype="bfloat16")
    assert_same_joined(joined, function, normal(4, WIDTH), nn.quantize(weight()), bias)


def test_a_call_that_nobody_wants_stops_between_sequences(joined, monkeypatch, gate):
    def deep(x, w):
        for _ in range(40):
            x = nn.linear(x, w)
        return x

    monkeypatch.setattr(sequences, "MAX_WORK", 1 << 21)
    x, w = normal(16, 512), normal(512, 512, dtype="bfloat16")
    compiled = warmed(deep, x, w)
    joined.clear()
    wide(compiled(x, w))
    assert joined == [2] * 20
    started = threading.Event()
    share = sequences.engine.share
    monkeypatch.setattr(
        sequences.engine, "share", lambda *a: (started.set(), gate.wait(), share(*a))
    )
    joined.clear()
    result = compiled(x, w)
    assert started.wait(10)
    del result
    gate.set()
    aa.wait_all().result()
    assert 0 < len(joined) < 20
