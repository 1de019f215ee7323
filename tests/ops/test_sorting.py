import numpy as np
import pytest

import aarray as aa
from aarray.ops.search.sorting import sort_in_place
from tests.support.checks import assert_matches, values, widened
from tests.support.dtype_rules import DTYPES, FLOATS, kind


def with_ties(dtype):
    pool = [0, 1]
    if kind(dtype) in "iu":
        pool += [np.iinfo(dtype).min, np.iinfo(dtype).max]
    elif kind(dtype) in "fc":
        pool += [-0.0, -1.5, np.inf, -np.inf]
    return np.random.default_rng(0).choice(np.array(pool, dtype), (3, 70))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ties_keep_their_order_and_zeros_their_signs(path, dtype, descending):
    host = with_ties(dtype)
    keys = widened(host).real.tolist()
    order = np.array([sorted(range(70), key=row.__getitem__, reverse=descending) for row in keys])
    expected = np.take_along_axis(host, order, 1).tobytes()
    x = aa.asarray(host)
    assert_matches(aa.argsort(x, descending=descending), order)
    assert values(aa.sort(x, descending=descending)).tobytes() == expected
    sort_in_place(x.T, 0, descending=descending)
    assert values(x).tobytes() == expected


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_of_either_sign_is_the_greatest(dtype):
    x = aa.asarray(np.array([np.nan, 2, -np.nan, np.inf, -1], dtype))
    assert values(aa.argsort(x)).tolist() == [4, 1, 3, 0, 2]
    assert values(aa.argsort(x, descending=True)).tolist() == [0, 2, 3, 1, 4]
    assert_matches(aa.sort(x, descending=True), [np.nan, np.nan, np.inf, 2, -1], dtype)


@pytest.mark.parametrize("options", [{"kind": "quicksort"}, {"stable": False}, {"kind": "stable"}])
def test_numpys_functions_queue_with_its_options(options):
    host = np.random.default_rng(0).permutation(40).reshape(4, 10)
    for function in (np.sort, np.argsort):
        assert_matches(function(aa.asarray(host), 0, **options), function(host, 0))


def test_partition_places_several_elements(path):
    host = np.random.default_rng(0).permutation(600).reshape(200, 3)
    chosen = np.take_along_axis(host, values(aa.argpartition(host, [20, -5], 0)), 0)
    for result in (values(aa.partition(host, [20, -5], 0)), chosen):
        for part in np.split(np.arange(200), [20, 21, 195, 196]):
            assert (np.sort(result[part], 0) == np.sort(host, 0)[part]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: aa.sort(x, kind="bogo"), "sort.*bogo"),
        (lambda x: aa.argsort(x, kind="stable", stable=False), "argsort.*not both"),
        (lambda x: aa.sort(x, 1), "sort.*axis 1"),
        (lambda x: aa.partition(x, 3), "partition.*3"),
        (lambda x: aa.argpartition(x, 0, kind="heap"), "argpartition.*heap"),
        (lambda x: sort_in_place(aa.broadcast_to(x, (2, 3))), "sort.*read-only"),
    ],
)
def test_mistakes_raise_at_the_call(call, message):
    with pytest.raises(ValueError, match=message):
        call(aa.zeros(3))
