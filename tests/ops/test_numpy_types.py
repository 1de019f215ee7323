"""With `types="numpy"`, every call gives the dtype that NumPy itself gives."""

import itertools
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import aarray as aa
from tests.ops.table import lookup
from tests.support.checks import values
from tests.support.dtype_rules import BFLOAT16, DTYPES, FLOAT16, kind
from tests.support.operators import CASES, arguments, map_arrays, run
from tests.support.samplers import SAMPLERS, sample

REFUSED = "refused"
#: The kinds of dtype that NumPy takes and aarray refuses. docs/types.md lists them.
STILL_REFUSED = {
    **dict.fromkeys(["clip", "ptp", "median", "nanmedian", "nanmax", "nanmin", "histogram"], "c"),
    **dict.fromkeys(["astype", "sum"], "c"),  # Their cases cast to a real dtype.
    "unravel_index": "b",
}
#: NumPy has no bfloat16 routine for these, and widens by accident. Here it is kept, as float16 is.
KEEP_BFLOAT16 = ("linalg.", "fft.", "matmul", "vecdot", "clip", "nanmedian")
SCALARS = [True, 2, 2.5, 1j]
OPERANDS = [
    *(np.array([1, 2, 3]).astype(dtype) for dtype in DTYPES),
    *SCALARS,
    *([1, 2, 3], [1.5, 2, 3], np.float64(2), np.int8(2)),
]
BINARY = sorted(
    {
        case.name
        for case in CASES
        if isinstance(ufunc := getattr(np, case.name, None), np.ufunc)
        and (ufunc.nin, ufunc.nout, ufunc.signature) == (2, 1, None)
    }
)


@pytest.fixture(autouse=True)
def numpy_types(engine_settings):
    aa.configure(types="numpy")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def dtypes_of(result):
    if isinstance(result, tuple | list):
        return [dtypes_of(each) for each in result]
    return result.dtype.name if isinstance(result, aa.Array | np.ndarray | np.generic) else None


def attempt(function, *args, **options):
    try:
        return function(*args, **options)
    except (BufferError, OverflowError, TypeError, ValueError):
        return REFUSED


def numpys(case):
    try:
        return None if case.name.startswith("random.") else lookup(np, case.name)
    except AttributeError:
        return None


def tried(case, kinds="biufc"):
    for dtype in DTYPES:
        if kind(dtype) in case.only and kind(dtype) in kinds:
            yield dtype, arguments(case, case.shapes[0], dtype)


def test_the_table_gives_numpys_dtypes():
    differences, compared = [], 0
    for case in filter(numpys, CASES):
        for dtype, given in tried(case):
            args, options = map_arrays(np.copy, given)
            expected = dtypes_of(attempt(numpys(case), *args, **options))
            if expected is None or (dtype == BFLOAT16 and case.name.startswith(KEEP_BFLOAT16)):
                continue
            args, options = map_arrays(aa.asarray, given)
            result = attempt(lookup(aa, case.name), *args, **options)
            if result is REFUSED and kind(dtype) in STILL_REFUSED.get(case.name, ""):
                continue
            compared += 1
            if dtypes_of(result) != expected:
                differences.append((case.name, dtype.name, dtypes_of(result), expected))
    assert differences == []
    assert compared > 3000


def test_operators_that_numpy_lacks_keep_their_floats():
    work = [(case, given) for case in CASES if not numpys(case) for _, given in tried(case, "f")]
    seen = []
    for types in ("numpy", "aarray"):
        aa.configure(types=types, default_float="float64")
        seen.append([(c.name, dtypes_of(attempt(run, c, given, aa.asarray))) for c, given in work])
    assert seen[0] == seen[1]


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_operands(name):
    ours = map_arrays(aa.asarray, OPERANDS)
    for i, j in itertools.product(range(len(OPERANDS)), repeat=2):
        expected = attempt(getattr(np, name), OPERANDS[i], OPERANDS[j])
        result = attempt(getattr(aa, name), ours[i], ours[j])
        assert dtypes_of(result) == dtypes_of(expected), (OPERANDS[i], OPERANDS[j])
        if expected is not REFUSED:
            assert values(result).tobytes() == expected.tobytes() or np.allclose(
                values(result), expected, 4 * aa.finfo(expected.dtype).eps, 0
            ), (OPERANDS[i], OPERANDS[j])


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a, b: xp.dot(a, b),
        lambda xp, a, b: xp.outer(a, b),
        lambda xp, a, b: xp.append(a, b),
        lambda xp, a, b: xp.where([True, False, True], a, b),
        lambda xp, a, b: xp.clip(a, 0, b),
        lambda xp, a, b: xp.diff(a, prepend=b),
        lambda xp, a, b: xp.average(a, weights=b),
        lambda xp, a, b: xp.histogram(xp.ones(3), weights=b),
        lambda xp, a, b: xp.linspace(a, b, 3),
        lambda xp, a, b: xp.linalg.solve(xp.diag(a), b),
        lambda xp, a, b: xp.arange(np.float32(3)),
    ],
)
def test_mixed_operands_of_other_functions(call):
    vectors = [np.array([1, 2, 3], dtype) for dtype in ("i1", "u8", "f4")]
    for given in itertools.product(vectors, [*vectors, 2, 2.5, [1, 2, 3], [1.5, 2, 3]]):
        if (expected := attempt(call, np, *given)) is not REFUSED:
            result = call(aa, *map_arrays(aa.asarray, given))
            assert dtypes_of(result) == dtypes_of(expected), given


def test_results_have_double_precision():
    times = aa.asarray([1700000000000, 1700000000020])
    assert values(aa.diff(times / 1000)) == np.diff(values(times) / 1000)
    assert values(aa.ones(1) * aa.exp(-0.03)) == np.exp(-0.03)
    assert values(aa.ones(1, "float32") * [0.1]) == 0.1
    samples = np.float32([1, 2**-12, 3])
    np.testing.assert_allclose(values(aa.cov(samples)), np.cov(samples), 1e-15)


@pytest.mark.parametrize("jit", [False, True])
def test_integers_stay_exact_in_a_chain(jit):
    if jit:
        pytest.importorskip("numba")
    aa.configure(jit=jit)
    signed = np.resize(np.int64([-1, 2**62, 2**62 + 1, 2]), 1 << 17)
    unsigned = np.resize(np.uint64([2**64 - 1, 2**62 + 1, 2**62 + 1, 1]), 1 << 17)
    x, y = aa.asarray(signed), aa.asarray(unsigned)
    with aa.warm_up():
        less, inverse = values(x < y), values(aa.reciprocal(x) + 1)
    np.testing.assert_array_equal(less, signed < unsigned)
    np.testing.assert_array_equal(inverse, np.reciprocal(signed) + 1, strict=True)


def test_halves_and_complex_numbers_have_numpys_values():
    spectrum, z = np.float16([1, 2, 3]), np.array([1 + 2j, 1 + 3j, -5])
    result = values(aa.fft.irfft(spectrum))
    np.testing.assert_allclose(result, np.fft.irfft(spectrum), 1e-3)
    assert result.dtype == FLOAT16
    assert (values(aa.max(z)), values(aa.argmin(z))) == (1 + 3j, 2)


@pytest.mark.parametrize("matrix", [[[2.0, 1], [0, 3]], [[0.0, 1], [-2, 0]]])
def test_eigenvalues_are_real_where_numpys_are(matrix):
    x = aa.asarray(matrix)
    x.attach_grad()
    with aa.autograd.record():
        found = aa.linalg.eig(x).eigenvalues
        trace = found.sum().real + aa.linalg.eigvals(x).sum().real
    np.testing.assert_allclose(values(found), np.linalg.eigvals(matrix), strict=True)
    np.testing.assert_allclose(values(aa.autograd.grad(trace, x)), 2 * np.eye(2), atol=1e-12)


def test_samplers_give_numpys_dtypes():
    for name, (args, *_) in SAMPLERS.items():
        if method := getattr(np.random.default_rng(0), name, None):
            assert sample(name, *args, 2).dtype == method(*args, 2).dtype, name


def test_a_gradient_has_its_arrays_dtype():
    x = aa.ones(2, "float32")
    x.attach_grad()
    with aa.autograd.record():
        y = (x * aa.asarray([2, 3])).sum() + x.max()
    y.backward()
    assert y.dtype == aa.float64
    np.testing.assert_array_equal(values(x.grad), np.float32([2.5, 3.5]), strict=True)


def test_nothing_cached_outlives_the_setting():
    def scaled(x, counts):
        return x * counts, aa.sqrt(counts.astype("int16")), counts / 2

    given = aa.ones(2, "float32"), aa.arange(2)
    compiled = aa.compile(scaled)
    for types, wide in [("numpy", "float64"), ("aarray", "float32")] * 2:
        aa.configure(types=types)
        for function in (scaled, compiled, compiled):
            assert dtypes_of(function(*given)) == [wide, "float32", wide]


def test_it_overrides_the_default_float_and_leaves_it_set():
    aa.configure(default_float="float32")
    assert aa.zeros(1).dtype == aa.asarray(0.1).dtype == aa.float64
    aa.configure(types="aarray")
    assert aa.zeros(1).dtype == aa.float32


async def test_batched_lists_keep_their_precision():
    @aa.serve.batched
    def same(rows):
        return rows

    assert await (await same([0.1])).tolist() == [0.1]


def test_the_environment_sets_it():
    code = "import aarray as aa; print(aa.zeros(1).dtype)"
    environment = os.environ | {"AARRAY_TYPES": "numpy"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == (
        b"float64"
    )
