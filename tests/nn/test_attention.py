"""Attention as one operation, on NumPy and by its hand-written loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray.backends.jit.lowering import KEY_BLOCK, QUERY_BLOCK
from aarray.nn import attention, scaled_dot_product_attention as attend
from tests.support import differences
from tests.support.arrays import needs_prompt_frees
from tests.support.native import natively, peak_bytes, surrounded, wide


@pytest.fixture(params=["whole", "blocks", "native"])
def run(request, monkeypatch):
    """Gives the values of `attend` by one of its ways."""
    aa.configure(onednn=False)
    if request.param == "native":
        ran = request.getfixturevalue("native_runs")
        return lambda *a, **how: natively(ran, "attention", lambda: attend(*a, **how))
    if request.param == "blocks":
        monkeypatch.setattr(attention, "MAX_SCORES", 700)
    return lambda *a, **how: wide(attend(*a, **how))


def reference(q, k, v, mask=None, is_causal=False, scale=None, enable_gqa=False):
    q, k, v = map(wide, (q, k, v))
    if enable_gqa:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    mask = np.tri(*scores.shape[-2:], dtype=bool) if is_causal else mask
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    odds = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return odds / np.maximum(odds.sum(-1, keepdims=True), 1e-300) @ v


def operands(*shapes, narrow="float32"):
    rng, dtypes = np.random.default_rng(0), ["float32", narrow, narrow]
    return [surrounded(rng.normal(size=s), dtype) for s, dtype in zip(shapes, dtypes, strict=True)]


def check(run, *given, **how):
    found = run(*given, **how)
    assert_allclose(found, reference(*given, **how), atol=1e-5)
    return found


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "width", "depth"),
    [(1, 1, 1, 1), (1, 19, 64, 64), (7, 3, 5, 9), (QUERY_BLOCK + 1, KEY_BLOCK + 3, 17, 43)],
)
def test_grouped_heads_of_any_lengths(run, queries, keys, width, depth, is_causal):
    given = operands((2, 6, queries, width), (2, 2, keys, width), (2, 2, keys, depth))
    check(run, *given, is_causal=is_causal, enable_gqa=True)


def test_causal_queries_past_a_block_of_keys(run):
    check(run, *operands(*[(2 * KEY_BLOCK + 5, 8)] * 3), is_causal=True, scale=-3.0)


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 5, 4), (7, 4), (7, 6)],
        [(5, 4), (2, 3, 7, 4), (3, 7, 6)],
        [(2, 1, 5, 4), (3, 7, 4), (2, 1, 7, 6)],
        [(2, 3, 5, 4), (1, 1, 7, 4), (2, 3, 7, 6)],
    ],
)
def test_leading_axes_broadcast(run, shapes):
    check(run, *operands(*shapes))


def test_heads_that_lie_by_token_and_a_view_of_a_narrow_cache(run):
    q, k, v = operands((2, 3, 4, 8), (3, 40, 2, 8), (3, 40, 2, 8), narrow="bfloat16")
    k[:, 30:] = v[:, 30:] = np.nan
    given = q.swapaxes(1, 2), k[::-2, :30].swapaxes(1, 2), v[1:, :30].swapaxes(1, 2)
    check(run, *given, enable_gqa=True)


@pytest.mark.parametrize("kind", [bool, np.float32])
@pytest.mark.parametrize("leading", [(), (5,), (2, 1, 1), (2, 4, 5)])
def test_masks(run, kind, leading):
    keys, rng = 2 * KEY_BLOCK + 9, np.random.default_rng(1)
    mask = rng.random((*leading, keys)) < 0.5
    rows = mask.reshape(-1, keys)
    rows[0, : KEY_BLOCK + 2] = rows[0, -4:] = rows[1:2] = rows[2:3, 3:] = False
    if kind is not bool:
        mask = np.where(mask, rng.normal(size=mask.shape), -np.inf).astype(kind)
    given = operands((2, 4, 5, 8), (2, 2, keys, 8), (2, 2, keys, 3))
    found = check(run, *given, mask, enable_gqa=True)
    if leading == (5,):
        assert_array_equal(found[:, :, 1], 0)  # It may see no key.


def test_a_nan_reaches_only_the_queries_that_see_it(run):
    q, k, v = operands((4, 3), (4, 3), (4, 2))
    k[2, 0] = np.nan
    with np.errstate(invalid="ignore"):
        assert np.isnan(run(q, k, v, is_causal=True)).all(1).tolist() == [False, False, True, True]


def test_what_only_numpy_takes():
    check(
        lambda *a, **how: wide(attend(*a, **how)),
        *operands((4, 2, 3), (2, 5, 3), (1, 5, 2)),
        enable_gqa=True,
    )
    for queries, keys in (0, 3), (3, 0):
        found = attend(aa.ones((2, queries, 4)), aa.ones((2, keys, 4)), aa.ones((2, keys, 5)))
        assert_array_equal(wide(found), np.zeros((2, queries, 5)), strict=True)


@pytest.mark.parametrize("most", [20, attention.MAX_SCORES])
@pytest.mark.parametrize("case", ["causal", "grouped", "by token", "mask", "row mask", "broadcast"])
def test_gradients(monkeypatch, most, case):
    monkeypatch.setattr(attention, "MAX_SCORES", most)
    shapes = {
        "grouped": [(2, 4, 3, 2), (2, 5, 2), (2, 1, 5, 3)],
        "by token": [(3, 4, 2), (2, 5, 2), (2, 5, 3)],
        "mask": [(2, 3, 2), (2, 5, 2), (2, 5, 3), (3, 5)],
        "row mask": [(2, 3, 2), (2, 5, 2), (2, 5, 3), (2, 1, 5)],
        "broadcast": [(3, 2), (2, 5, 2), (5, 3)],
    }.get(case, [(2, 4, 2), (2, 5, 2), (2, 5, 3)])

    def function(q, *rest):
        q = q.swapaxes(0, 1) if case == "by token" else q
        grouped = case in ("grouped", "by token")
        return attend(q, *rest, is_causal=case == "causal", enable_gqa=grouped)

    rng = np.random.default_rng(2)
    differences.check(function, [rng.normal(size=shape) for shape in shapes])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_cache_is_not_copied(run, monkeypatch, dtype):
    monkeypatch.setattr("aarray.ops.linalg.narrow.BLOCK", 1 << 13)
    q, cache = aa.ones((1, 4, 1, 128), "float32"), aa.ones((2, 3000, 2, 128), dtype)
    k, v = (cache[n : n + 1, :2048].swapaxes(1, 2) for n in range(2))
    run(q, k, v, enable_gqa=True)
    assert peak_bytes(monkeypatch, lambda: run(q, k, v, enable_gqa=True)) < k.size


def test_memory_is_linear_in_the_length(run, monkeypatch):
    monkeypatch.setattr(attention, "MAX_SCORES", 1 << 15)
    x = aa.ones((1, 1, 1024, 4), "float32")
    run(x, x, x, is_causal=True)
    assert peak_bytes(monkeypatch, lambda: run(x, x, x, is_causal=True)) < 1024**2


@needs_prompt_frees
def test_memory_of_the_backward_pass_is_too(monkeypatch):
    monkeypatch.setattr(attention, "MAX_SCORES", 1 << 16)
    # These blocks are so short that a second worker runs many ahead while the first is preempted.
    aa.configure(workers=1)
    x = aa.ones((2048, 2), "float32")
    x.attach_grad()

    def gradient():
        with aa.autograd.record():
            total = attend(x, x, x, is_causal=True).sum()
        return aa.autograd.grad(total, [x])

    assert peak_bytes(monkeypatch, gradient) < 2048**2
