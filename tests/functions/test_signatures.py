"""When a compiled function runs again, and what its arguments and results may be."""

import collections
import dataclasses
import gc
import pickle
import weakref

import numpy as np
import pytest

import aarray as aa
from aarray.plan import compiled

Pair = collections.namedtuple("Pair", "first second")


def counted(fn, **options):
    """`fn` compiled, and a list that grows each time it runs."""
    runs = []

    def counting(x, *args, **kwargs):
        runs.append(None)
        return fn(x, *args, **kwargs)

    return aa.compile(counting, **options), runs


def test_it_runs_once_for_each_shape_dtype_and_stride():
    double, runs = counted(lambda x: x * 2)
    square = aa.asarray(np.arange(16).reshape(4, 4))
    for count, x in enumerate([aa.ones(3), aa.ones(4), aa.arange(4), square[0], square[:, 0]], 1):
        for _ in range(2):
            assert double(x).tolist().result() == (x * 2).tolist().result()
        assert len(runs) == count


def test_offsets_and_floats_are_run_time_values():
    scale, runs = counted(lambda row, by: row * (1 - by / 2) + by)
    table = np.arange(12, dtype="float32").reshape(4, 3)
    rows = aa.asarray(table)
    for at, by in enumerate([0.5, -3.0, 8.0, 0.0]):
        np.testing.assert_array_equal(scale(rows[at], by), table[at] * (1 - by / 2) + by)
    assert len(runs) == 1


def test_static_values_differ_by_type_and_sign():
    divide, runs = counted(lambda x, by: aa.ones(1) / (x * by), static="by")
    with np.errstate(divide="ignore"):
        found = [divide(aa.ones(1), by=by).item().result() for by in (0.0, -0.0, 1, True, 1.0, 1)]
    assert (found, len(runs)) == ([np.inf, -np.inf, 1, 1, 1, 1], 5)


def test_a_static_value_must_be_hashable():
    with pytest.raises(TypeError, match="must be hashable"):
        aa.compile(lambda x, names: x)(aa.ones(1), {"a"})
    with pytest.raises(ValueError, match="no parameter 'epsilon'"):
        aa.compile(lambda x, eps: x, static="epsilon")


def test_settings_are_part_of_the_signature():
    halve = aa.compile(lambda x: x / 2)
    assert halve(aa.arange(2)).dtype == aa.float32
    with aa.testing.isolated(default_float="float64"):
        assert halve(aa.arange(2)).dtype == aa.float64
    invert = aa.compile(lambda x: 1 / x)
    with np.errstate(divide="ignore"):
        assert invert(aa.zeros(1)).item().result() == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        invert(aa.zeros(1)).item().result()


def test_errstate_inside_covers_only_its_steps():
    @aa.compile
    def invert(x):
        with np.errstate(divide="ignore"):
            quiet = 1 / x
        return quiet, aa.log(x)

    for _ in range(2):
        with np.errstate(all="raise"):
            quiet, loud = invert(aa.zeros(1))
        assert quiet.item().result() == np.inf
        with pytest.raises(FloatingPointError):
            loud.item().result()


def test_containers_keep_their_types():
    @aa.compile
    def shuffle(pair, *, named):
        return {"pair": Pair(pair.second + 1, [named["x"] * 2]), "label": named["label"]}

    for value in (1, 5):
        x = aa.full(1, value)
        found = shuffle(Pair(None, x), named={"x": np.array([value]), "label": "a"})
        assert found["label"] == "a"
        assert found["pair"].first.item().result() == value + 1
        assert found["pair"].second[0].item().result() == value * 2


def test_an_ndarray_is_copied_at_the_call():
    host = np.ones(3)

    @aa.compile
    def bump(x):
        x += host
        return x

    given = np.zeros(3)
    first = bump(given)
    host[:] = 5
    assert (first.tolist().result(), bump(given).tolist().result()) == ([1] * 3, [5] * 3)
    assert not given.any()


def test_results_are_new_arrays_even_if_constant():
    constants = aa.compile(lambda: (aa.zeros(2), aa.asarray([1, 2])))
    for x in constants():
        x += 7
    assert [x.tolist().result() for x in constants()] == [[0, 0], [1, 2]]


def test_results_keep_their_aliasing():
    @aa.compile
    def split(x):
        y = x + 1
        return x, x[1:], y, y[:1]

    for _ in range(2):
        x = aa.zeros(3)
        same, tail, y, head = split(x)
        tail += 5
        head += 1
        assert same is x
        assert (x.tolist().result(), y.tolist().result()) == ([0, 5, 5], [2, 1, 1])


def test_a_read_only_argument_stays_read_only():
    @aa.compile
    def clear(x):
        x[...] = 0

    clear(aa.ones((1, 3))[:])
    with pytest.raises(ValueError, match="read-only"):
        clear(aa.broadcast_to(aa.ones(3), (1, 3)))


def test_each_object_has_its_own_plans_which_go_with_it():
    @dataclasses.dataclass
    class Counter:
        total: aa.Array

        @aa.compile
        def add(self, x):
            self.total += x
            return self.total * 1

    first, second = Counter(aa.zeros(1)), Counter(aa.zeros(1))
    totals = [each.add(aa.ones(1)).item().result() for each in (first, first, second, first)]
    assert totals == [1, 2, 1, 3]
    array = weakref.ref(first.total.var)
    del first
    gc.collect()
    gc.collect()
    assert array() is None


def test_too_many_signatures_warn_once_and_say_what_differed(monkeypatch):
    monkeypatch.setattr(compiled, "MAX_SIGNATURES", 3)
    shift = aa.compile(lambda x, position: x + position)
    with pytest.warns(RuntimeWarning, match="position had 3, where it last had 2") as caught:
        found = [shift(aa.zeros(1), position).item().result() for position in range(8)]
    assert (found, len(caught), len(shift._graphs)) == ([*range(8)], 1, 3)


@aa.compile
def doubled(x):
    """Twice `x`."""
    return x * 2


def test_it_looks_and_pickles_like_its_function():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice `x`.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(aa.compile(abs)))(aa.full(1, -2)).item().result() == 2
