"""A mistake raises at the call, and names the operation and the values."""

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from tests.nn.calls import ATTENTION, BINARY
from tests.support.checks import values

X, W, M, V = (np.ones(shape, "f4") for shape in [(2, 4, 5, 5), (6, 4, 3, 3), (2, 4), 4])

MISTAKES = [
    ("conv1d", (X, W[0]), {}, ValueError, r"\(N, C, L\).*not \(2, 4, 5, 5\)"),
    ("conv1d", (M, W), {}, ValueError, "weight must have three axes"),
    ("conv1d", (M, W[0]), {}, ValueError, r"input \(2, 4\) and weight \(4, 3, 3\)"),
    ("conv1d", (X[0], X[0]), {"stride": (1, 2)}, ValueError, "stride must be one integer"),
    ("conv_transpose2d", (X, W), {}, ValueError, r"\(C, O / groups"),
    ("conv_transpose1d", (X[0, :, :4], W[0], V), {}, ValueError, r"bias must have shape \(3,\)"),
    ("conv_transpose2d", (X, W[:4]), {"output_padding": 1}, ValueError, "output_padding 1"),
    ("conv_transpose2d", (X, W[:4]), {"padding": 4}, ValueError, "length of -1"),
    ("max_pool1d", (M, 5), {}, ValueError, "does not fit"),
    ("avg_pool1d", (M, 2), {"padding": 2}, ValueError, "more than half"),
    ("adaptive_avg_pool1d", (M, 0), {}, ValueError, "output_size"),
    ("rms_norm", (X, 4), {}, ValueError, "does not end in"),
    ("rms_norm", (X, 5, V), {}, ValueError, "weight must have shape"),
    ("group_norm", (X, 3), {}, ValueError, "num_groups=3"),
    ("group_norm", (X, 2, None, M), {}, ValueError, "bias must have shape"),
    ("normalize", (V,), {}, ValueError, "out of bounds"),
    ("interpolate", (X,), {}, ValueError, "either size or scale_factor"),
    ("interpolate", (X, 2, 2), {}, ValueError, "either size or scale_factor"),
    ("interpolate", (X, (1, 2, 3)), {}, ValueError, "size must"),
    ("interpolate", (X, 2**40), {}, ValueError, "too large"),
    ("interpolate", (X, None, 0.1), {}, ValueError, r"to \(0, 0\)"),
    ("interpolate", (X, None, np.nan), {}, ValueError, "scale_factor must"),
    ("interpolate", (X, 2), {"mode": "linear"}, ValueError, "3 axes"),
    ("interpolate", (X, 2), {"align_corners": True}, ValueError, "align_corners"),
    ("interpolate", (X, 2), {"mode": "bicubic"}, NotImplementedError, "bicubic"),
    ("elu", (V,), {"inplace": True}, TypeError, "needs an Array"),
    ("softplus", (V, 0), {}, ValueError, "beta"),
    ("nll_loss", (M, [0]), {}, ValueError, r"shape \(2,\)"),
    ("nll_loss", (M, [0.0, 1.0]), {}, TypeError, "float"),
    ("mse_loss", (M, X), {}, ValueError, "broadcast"),
    (BINARY, (M, V), {}, ValueError, "target must have shape"),
    (BINARY, (V, V), {"pos_weight": M}, ValueError, "broadcast"),
    ("conv2d", (M, W), {}, ValueError, r"not \(2, 4\)"),
    ("conv2d", (X, M), {}, ValueError, "weight must have four axes"),
    ("conv2d", (X, W, V), {}, ValueError, r"bias must have shape \(6,\)"),
    ("conv2d", (X, W), {"groups": 2}, ValueError, "groups=2"),
    ("conv2d", (X, W), {"groups": 0}, ValueError, "groups=0"),
    ("conv2d", (X, W), {"stride": 0}, ValueError, "stride must"),
    ("conv2d", (X, W), {"stride": 1.5}, TypeError, "stride must"),
    ("conv2d", (X, W), {"padding": (1, 1, 1)}, ValueError, "padding must"),
    ("conv2d", (X, W), {"padding": "full"}, ValueError, "'full'"),
    ("conv2d", (X, W), {"padding": "same", "stride": 2}, ValueError, "stride of 1"),
    ("conv2d", (X, W), {"dilation": 3}, ValueError, "does not fit"),
    ("max_pool2d", (X, 6), {}, ValueError, "does not fit"),
    ("max_pool2d", (X, 3), {"padding": 2}, ValueError, "more than half"),
    ("avg_pool2d", (X, 2), {"divisor_override": 0}, ValueError, "divisor_override"),
    ("adaptive_avg_pool2d", (X, -1), {}, ValueError, "output_size"),
    ("batch_norm", (V, V, V), {}, ValueError, r"\(N, C, ...\)"),
    ("batch_norm", (X, None, None), {}, ValueError, "needs running_mean"),
    ("batch_norm", (X, V, None), {"training": True}, ValueError, "needs running_mean"),
    ("batch_norm", (X, V, V), {"training": True}, TypeError, "in place"),
    ("batch_norm", (M[:1], None, None), {"training": True}, ValueError, "two values"),
    ("batch_norm", (X, V, V, None, M), {}, ValueError, "bias must have shape"),
    ("batch_norm", (X, V, V), {"momentum": None}, TypeError, "momentum"),
    ("layer_norm", (X, 4), {}, ValueError, "does not end in"),
    ("layer_norm", (X, 5, None, V), {}, ValueError, "bias must have shape"),
    ("layer_norm", (X, 5), {"eps": -1}, ValueError, "eps"),
    ("linear", (X, M), {}, ValueError, r"weight \(2, 4\)"),
    ("linear", (V, V), {}, ValueError, r"weight \(4,\)"),
    ("linear", (M, M, V), {}, ValueError, "bias must have shape"),
    ("relu", (V,), {"inplace": True}, TypeError, "needs an Array"),
    ("gelu", (V, "fast"), {}, ValueError, "'fast'"),
    ("dropout", (V, 1.5), {}, ValueError, "p must be from 0 to 1"),
    ("softmax", (M, 2), {}, ValueError, "out of bounds"),
    ("softmax", (M, None), {}, TypeError, "dim must"),
    ("cross_entropy", (M, [0]), {}, ValueError, r"shape \(2,\)"),
    ("cross_entropy", (M, [0.0, 1.0]), {}, ValueError, "probabilities"),
    ("cross_entropy", (M, [True, False]), {}, TypeError, "bool"),
    ("cross_entropy", (M, M), {"ignore_index": 0}, ValueError, "ignore_index"),
    ("cross_entropy", (M, [0, 1], M), {}, ValueError, "weight must have shape"),
    ("cross_entropy", (M, [0, 1]), {"reduction": "max"}, ValueError, "'max'"),
    ("cross_entropy", (M, [0, 1]), {"reduce": False}, NotImplementedError, "reduce"),
    ("cross_entropy", (M, [0, 1]), {"size_average": True}, NotImplementedError, "size_average"),
    ("embedding", ([0], M), {"max_norm": 1}, NotImplementedError, "max_norm"),
    (ATTENTION, (X, W, W), {}, ValueError, r"key \(6, 4, 3, 3\)"),
    (ATTENTION, (X, X, X, M), {}, ValueError, r"\(2, 4\)"),
    (ATTENTION, (X, X, X, [1]), {}, TypeError, "int64"),
    (ATTENTION, (X, X, X, X), {"is_causal": True}, ValueError, "not both"),
    (ATTENTION, (X, X[:, :3], X), {"enable_gqa": True}, ValueError, "enable_gqa"),
    (ATTENTION, (X, X[:, :2], X[:, :2]), {}, ValueError, "pass enable_gqa=True"),
]


@pytest.mark.parametrize(("name", "arguments", "options", "error", "words"), MISTAKES)
def test_a_mistake_raises_at_the_call(name, arguments, options, error, words):
    with pytest.raises(error, match=f"{name}.*{words}"):
        getattr(nn, name)(*arguments, **options)


@pytest.mark.parametrize("function", [nn.cross_entropy, nn.nll_loss])
@pytest.mark.parametrize("weight", [None, V])
@pytest.mark.parametrize("wrong", [-1, 4])
def test_a_class_out_of_range_fails_the_loss_and_its_gradient(wrong, weight, function):
    x = aa.asarray(M)
    x.attach_grad("null")
    with aa.autograd.record():
        loss = function(x, [0, wrong], weight)
    for result in (loss, aa.autograd.grad(loss, x)):
        with pytest.raises(IndexError, match=f"target {wrong} is not one of 4 classes"):
            values(result)
