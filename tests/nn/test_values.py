"""Values against the reference, and what the table of calls cannot show."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

import aarray as aa
from aarray import nn
from aarray.nn import kernels, unfolding
from tests.nn.calls import CALLS, r
from tests.support import differences, nn_reference
from tests.support.checks import assert_matches, values


def results(found):
    return found if isinstance(found, tuple) else (found,)


def gradients(function, *operands, head=None):
    xs = [aa.asarray(x) for x in operands]
    for x in xs:
        x.attach_grad("null")
    with aa.autograd.record():
        y = function(*xs)
    return aa.autograd.grad(y, xs, head)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_values_match_the_reference(call, request, monkeypatch):
    expected = results(call(nn_reference, np.asarray, call.operands))
    for path in ("inline", "in pieces"):
        if path == "in pieces":
            request.getfixturevalue("tiny_tiles")
            monkeypatch.setattr(kernels, "TILE", 8)
            monkeypatch.setattr(unfolding, "SCRATCH_BYTES", 1024)
        for dtype in ("f4", "f8"):

            def convert(x, dtype=dtype):
                return aa.asarray(x, dtype if x.dtype.kind == "f" else None)

            found = results(call(nn, convert, map(convert, call.operands)))
            for y, wanted in zip(found, expected, strict=True):
                assert_matches(y, wanted, dtype if wanted.dtype.kind == "f" else None, 64, path)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_gradients_in_narrow_floats_are_close_to_those_in_float64(call):
    operands = [x.astype("f2") for x in call.operands]
    wide, single, half = (
        gradients(
            lambda *xs: results(call(nn, aa.asarray, xs))[0] ** 2,
            *[x.astype(dtype) for x in operands],
        )
        for dtype in ("f8", "f4", "f2")
    )
    for exact, *narrow in zip(map(values, wide), single, half, strict=True):
        for found, bound in zip(narrow, (2e-5, 2e-2), strict=True):
            assert abs(values(found) - exact).max() <= bound * max(abs(exact).max(), 1)


def pairs(low, high):
    return st.tuples(*[st.integers(low, high)] * 2)


@settings(max_examples=40)
@given(
    pairs(1, 7),
    pairs(1, 3),
    pairs(1, 3),
    pairs(0, 4),
    pairs(1, 3),
    st.sampled_from([1, 2000, 20_000]),
    st.sampled_from([1, 2]),
)
def test_convolutions_of_any_geometry_in_any_blocks(
    picture, size, stride, padding, dilation, room, groups
):
    assume(all(np.add(picture, np.multiply(2, padding)) > np.subtract(size, 1) * dilation))
    x, weight, options = (
        r(3, 4, *picture),
        r(2, 4 // groups, *size),
        (None, stride, padding, dilation, groups),
    )
    expected = nn_reference.conv2d(x, weight, *options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unfolding, "SCRATCH_BYTES", room)
        assert_matches(nn.conv2d(x, weight, *options), expected, tolerance=64)
        # It is linear in each operand, so each gradient times its operand gives the same total.
        found = gradients(lambda *xs: nn.conv2d(*xs, *options), x, weight, head=expected)
        for gradient, operand in zip(found, (x, weight), strict=True):
            assert np.vdot(values(gradient), operand) == pytest.approx(np.vdot(expected, expected))


@settings(max_examples=40)
@given(pairs(3, 8), pairs(1, 4), pairs(1, 4), pairs(0, 2), st.booleans())
def test_poolings_of_any_geometry(picture, size, stride, padding, ceil_mode):
    padding = tuple(np.minimum(padding, np.floor_divide(size, 2)).tolist())
    x = r(2, *np.maximum(picture, size)).round()  # Rounded, so that there are ties.
    for name, options in [
        ("max_pool2d", {"return_indices": True}),
        ("avg_pool2d", {"count_include_pad": True}),
        ("avg_pool2d", {"count_include_pad": False}),
    ]:
        found, expected = (
            results(getattr(module, name)(x, size, stride, padding, ceil_mode=ceil_mode, **options))
            for module in (nn, nn_reference)
        )
        for y, wanted in zip(found, expected, strict=True):
            assert_matches(y, wanted, tolerance=8)


@pytest.mark.parametrize("picture", [(96, 96), (3, 4000)])
def test_the_scratch_memory_of_a_convolution_is_bounded(picture, monkeypatch):
    monkeypatch.setattr(unfolding, "SCRATCH_BYTES", 1 << 20)
    x, weight = aa.ones((2, 4, *picture), "f8"), aa.ones((4, 4, 7, 7), "f8")  # 28 MiB of patches.
    aa.configure(pool_bytes=0)
    aa.wait_all().result()
    tracemalloc.start()
    try:
        for gradient in gradients(lambda *xs: nn.conv2d(*xs, padding=3), x, weight):
            gradient.wait_to_read().result()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * x.nbytes + 3 * unfolding.SCRATCH_BYTES  # Both gradients can run at once.


def test_the_first_maximum_or_a_nan_gets_the_gradient():
    x = np.array([[[1, 1, 0, np.nan, -np.inf, -np.inf], [1, 1, 5, 0, -np.inf, -np.inf]]])
    (found,) = gradients(lambda x: nn.max_pool2d(x, 2), x)
    assert_matches(found, [[[1.0, 0, 0, 1, 1, 0], [0] * 6]])


def test_training_moves_the_running_statistics():
    x, mean, variance = r(4, 3, 5), aa.ones(3, "f8"), aa.ones(3, "f8")
    gradients(lambda x: nn.batch_norm(x, mean, variance, training=True, momentum=0.25), x)
    assert_matches(mean, 0.75 + 0.25 * x.mean((0, 2)), tolerance=8)
    assert_matches(variance, 0.75 + 0.25 * x.var((0, 2), ddof=1), tolerance=8)


def test_a_failed_batch_leaves_the_running_statistics_alone():
    failed, mean, variance = aa.ones((2, 3))[aa.asarray([0, 9])], aa.zeros(3), aa.ones(3)
    with pytest.raises(IndexError):
        values(nn.batch_norm(failed, mean, variance, training=True))
    assert [values(mean).tolist(), values(variance).tolist()] == [[0] * 3, [1] * 3]


def test_a_half_network_may_keep_its_statistics_in_float32():
    x = r(2, 3).astype("f2")
    assert_matches(nn.batch_norm(x, aa.zeros(3), aa.ones(3)), x, tolerance=1)


def test_float32_gelu_is_accurate_everywhere():
    far = np.geomspace(8, 3e38, 200)
    x = np.concatenate([np.linspace(-8, 8, 20_001), far, -far]).astype("f4")
    error = abs(values(nn.gelu(x)) - nn_reference.gelu(x))
    assert error.max() < 2.5e-6 and error[-400:].max() < 1e-12


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_activations_reach_their_limits_without_warnings(dtype):
    x = np.array([-1, 1], dtype) * (np.finfo(dtype).max / 2)
    assert_matches(nn.sigmoid(x), [0, 1], dtype)
    for function in (nn.relu, nn.silu, nn.gelu, nn.softplus, lambda x: nn.gelu(x, "tanh")):
        assert_matches(function(x), [0, x[1]], dtype)
        assert_matches(*gradients(function, x), [0, 1], dtype)


def test_relu_passes_no_gradient_at_zero_or_below():
    assert_matches(*gradients(nn.relu, [-1.0, 0, 2], head=[np.inf, 1, 3]), [0, 0, 3], "f4")


def test_large_scores_do_not_overflow():
    x = aa.asarray([[1e4, 0, -np.inf]])
    assert_matches(nn.softmax(x, 1), [[1, 0, 0]], "f4")
    assert_matches(nn.log_softmax(x, 1), [[0, -1e4, -np.inf]], "f4")
    assert_matches(nn.cross_entropy(x, [1]), 1e4, "f4")


def test_softmax_casts_first_and_takes_a_scalar():
    assert_matches(nn.softmax([3, 3], 0, dtype="f8"), [0.5, 0.5])
    assert_matches(nn.log_softmax(2.0, -1), 0, "f4")


def test_an_ignored_row_counts_for_nothing_whatever_it_holds():
    x, target = np.array([[0, 0], [np.nan, 1]]), [0, -100]
    assert_matches(nn.cross_entropy(x, target), np.log(2), tolerance=2)
    assert_matches(*gradients(lambda x: nn.cross_entropy(x, target), x), [[-0.5, 0.5], [0, 0]])


@pytest.mark.parametrize("function", [nn.relu, nn.silu, nn.leaky_relu, nn.elu, nn.dropout])
def test_inplace_writes_over_the_input_and_keeps_its_gradient(function):
    def run(x, inplace):
        aa.random.seed(0)
        return function(x, inplace=inplace)

    start = r(3, 4)
    x = aa.asarray(start)
    assert run(x, True) is x
    assert_matches(x, values(run(start, False)))
    differences.check(lambda x: run(x.copy(), True), [start])


def test_dropout_zeroes_its_share_and_scales_the_rest():
    aa.random.seed(0)
    x = aa.ones(10_000)
    first, second = values(nn.dropout(x, 0.2)), values(nn.dropout(x, 0.2))
    assert set(first) == {0, 1.25} and abs((first == 0).mean() - 0.2) < 0.02
    assert (first != second).any()
    assert nn.dropout(x, training=False) is nn.dropout(x, 0) is x


def test_attention_drops_weights_after_the_softmax():
    aa.random.seed(0)
    zeros = aa.zeros((8, 2))
    found = nn.scaled_dot_product_attention(zeros, zeros, aa.eye(8), dropout_p=0.5)
    assert set(values(found).flat) == {0, 0.25}


def test_linear_keeps_a_sparse_input_sparse():
    x, weight, bias = np.eye(3, 4), r(2, 4), r(2)
    found = nn.linear(aa.asarray(x).tostype("csr"), weight, bias)  # A fallback would warn.
    assert_matches(found, x @ weight.T + bias, tolerance=4)


@pytest.mark.parametrize("size", [(1, 3), (2, 2), (3, 1)])
@pytest.mark.parametrize("plane", [(2**17 + 1, 3), (3, 2**17 + 1)])
def test_the_means_of_long_windows_do_not_drift(plane, size):
    found = nn.adaptive_avg_pool2d(aa.full((1, 2, *plane), 200 / 255), size)
    np.testing.assert_allclose(found, np.full((1, 2, *size), 200 / 255), rtol=2e-6)


def test_every_call_gives_the_same_when_compiled():
    def everything(operands):
        pairs = zip(CALLS, operands, strict=True)
        return [y for each, xs in pairs for y in results(each(nn, aa.asarray, xs))]

    compiled = aa.compile(everything)
    for scale in (1, 0.5):
        operands = [[aa.asarray(x * scale) for x in each.operands] for each in CALLS]
        for found, expected in zip(compiled(operands), everything(operands), strict=True):
            assert_matches(found, values(expected), tolerance=64)


@pytest.mark.parametrize(
    ("function", "slope"), [(nn.leaky_relu, 0.01), (nn.elu, 1.0), (nn.softplus, 0.5)]
)
def test_the_slope_at_zero(function, slope):
    assert_matches(*gradients(function, np.zeros(1)), [slope])


def test_a_score_of_nan_shows_in_its_gradient():
    """Or clipping with `error_if_nonfinite` would let the step through."""
    x = np.array([np.nan, 0])
    for function in (nn.elu, nn.softplus, lambda x: nn.binary_cross_entropy_with_logits(x, [1, 1])):
        assert np.isnan(values(*gradients(function, x))).tolist() == [True, False]
    assert_matches(*gradients(nn.leaky_relu, x), [0.01, 0.01])


def test_binary_cross_entropy_of_extreme_scores_and_of_zero():
    x, target = np.array([-1e4, 1e4, 50, 0]), np.array([1.0, 0, 1, 1])

    def loss(x):
        return nn.binary_cross_entropy_with_logits(x, target, reduction="none")

    np.testing.assert_allclose(values(loss(x)), [1e4, 1e4, np.exp(-50), np.log(2)], 1e-14)
    assert_matches(*gradients(loss, x), [-1, 1, 0, -0.5], tolerance=2)


def test_nll_loss_ignores_a_row_whatever_it_holds():
    x, target = np.array([[-1, -np.inf], [np.nan, 1]]), [0, -100]
    assert_matches(nn.nll_loss(x, target), 1.0)
    assert_matches(*gradients(lambda x: nn.nll_loss(x, target), x), [[-1.0, 0], [0, 0]])


def test_mse_loss_warns_when_it_broadcasts():
    with pytest.warns(UserWarning, match=r"input \(2, 1\) and target \(2,\) differ"):
        assert_matches(nn.mse_loss(aa.zeros((2, 1)), aa.asarray([1, 3])), 5, "f4")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rms_norm_takes_a_narrow_weight_and_squares_in_float32(dtype):
    x, weight = 1000 * r(1, 6).astype("f4"), aa.asarray(r(6), dtype)
    expected = nn_reference.rms_norm(x, (6,), values(weight).astype("f4"))
    assert_matches(nn.rms_norm(x, 6, weight), expected, "f4", 4)
    assert_matches(nn.rms_norm(aa.asarray(x, dtype), 6, weight), expected, dtype, 2)


def test_vectors_of_zeros_are_normalised_to_zeros():
    zeros = np.zeros((1, 2), "f2")
    assert_matches(nn.rms_norm(zeros, 2), zeros)
    assert_matches(nn.normalize(zeros), zeros)
    assert_matches(*gradients(lambda x: nn.normalize(x, eps=0.5), zeros), zeros + 2)
    assert_matches(*gradients(lambda x: nn.normalize(x, 0.5, eps=0.5), zeros), zeros + 2)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_interpolating_to_the_same_size_copies(mode):
    x = aa.asarray([[[1, np.inf, 2]]])
    y = nn.interpolate(x, 3, mode=mode)
    x[...] = 0
    assert_matches(y, [[[1, np.inf, 2]]], "f4")
