"""Calls that reach each of a GPU's hand-written kernels."""

import ml_dtypes
import numpy as np
import pytest

import aarray as aa
from aarray import nn
from tests.cuda.standin import raw
from tests.support.cuda import ready, simulated

F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
attend = nn.scaled_dot_product_attention


def gradients(function):
    def run(*inputs):
        for x in inputs:
            x.attach_grad()
        with aa.autograd.record():
            y = function(*inputs)
        return aa.autograd.grad(
            y, inputs, (aa.arange(y.size, device=y.device) % 5 - 2).reshape(y.shape)
        )

    return run


def with_nan(x):
    return aa.where(x > 2, np.nan, x)


#: A function, and the shapes of its inputs.
CASES = {
    "softmax": (lambda x: nn.softmax(x * 30, -1), (3, 700)),
    "softmax of columns": (lambda x: nn.softmax(x.mT, 1), (2, 5, 7)),
    "softmax of NaN": (lambda x: nn.softmax(with_nan(x), -1), (9, 40)),
    "log_softmax": (lambda x: nn.log_softmax(x, 0), (300, 3)),
    "layer_norm": (lambda x, w, b: nn.layer_norm(x, (3, 90), w, b), (4, 3, 90), (3, 90), (3, 90)),
    "layer_norm, bias alone": (lambda x, b: nn.layer_norm(x[::2], 5, None, b), (4, 5), (5,)),
    "rms_norm": (lambda x, w: nn.rms_norm(x, 50, w[::-1]), (3, 50), (50,)),
    "group_norm": (lambda x, w: nn.group_norm(x, 2, w, w), (2, 4, 20), (4,)),
    "batch_norm": (lambda x, v: nn.batch_norm(x, v[0], abs(v[1]), *v[2:]), (2, 3, 4, 5), (4, 3)),
    "max_pool2d": (
        lambda x: nn.max_pool2d(with_nan(x), (3, 2), 2, 1, (1, 2), True, True),
        (2, 3, 8, 9),
    ),
    "avg_pool2d": (
        lambda x: [
            nn.avg_pool2d(x, 3, 2, 1, True, *how) for how in [(True,), (False,), (True, -5)]
        ],
        (3, 8, 9),
    ),
    "adaptive_avg_pool2d": (
        lambda x: [nn.adaptive_avg_pool2d(x, size) for size in (1, (3, 11))],
        (2, 3, 8, 9),
    ),
    "conv2d": (
        lambda x, w, b: nn.conv2d(x.mT, w, b, (2, 1), (1, 2), (1, 2)),
        *[(3, 4, 7, 8), (5, 4, 3, 2), (5,)],
    ),
    "conv2d of points": (nn.conv2d, (3, 4, 2, 3), (5, 4, 1, 1)),
    "conv1d in groups": (
        lambda x, w, b: nn.conv1d(x, w, b, padding="same", groups=2),
        *[(3, 4, 9), (6, 2, 4), (6,)],
    ),
    "conv_transpose2d": (
        lambda x, w, b: nn.conv_transpose2d(x, w, b, (2, 3), 1, 1, 2, (2, 1)),
        *[(3, 4, 3, 4), (4, 3, 3, 2), (6,)],
    ),
    "conv2d's gradients": (
        gradients(lambda x, w: nn.conv2d(x, w, None, 2, 1, groups=2)),
        *[(3, 4, 5, 6), (6, 2, 3, 3)],
    ),
    "linear": (nn.linear, (2, 9, 40), (7, 40), (7,)),
    "linear, quantised": (
        lambda x, w, b: [nn.linear(rows, nn.quantize(w), b) for rows in (x, x[:3])],
        *[(12, 40), (30, 40), (30,)],
    ),
    "linear, narrow": (
        lambda x, w: [nn.linear(rows.astype(F32), w.astype(BF16)) for rows in (x, x[0])],
        *[(12, 40), (30, 40)],
    ),
    "embedding, quantised": (lambda w: nn.embedding([[2, 0]], nn.quantize(w)), (3, 8)),
    "matmul of views": (
        lambda a, b: [
            a.swapaxes(0, 1) @ b[:, None],
            a[::-1, :, ::2] @ b[::-1],
            a[0, 0, 0] @ b,
            b.mT @ a[0, 0, 0],
            a[..., :0] @ b[:, :0],
            aa.broadcast_to(a[0, 0, :1], (4, 6)) @ b[0, :, 1],
            a.astype(F32)[0, :, :1] @ b.astype(np.int8),
            a.astype(np.int8) @ b[0, :, :2],
        ],
        *[(2, 3, 5, 6), (3, 6, 4)],
    ),
    "attention": (
        lambda q, k, m: [
            attend(q.swapaxes(1, 2), k, k[..., :5], mask, enable_gqa=True)
            for mask in (m, m > 1, m[0, 0, 0] > 0, m[:, :, :, :1] > 0)
        ],
        *[(2, 5, 4, 8), (2, 2, 7, 8), (2, 1, 5, 7)],
    ),
    "causal attention": (
        lambda q, k: [attend(q, x, x, is_causal=True) for x in (k, k[:3], k[:0])],
        *[(2, 9, 8), (40, 8)],
    ),
    "attention's gradients": (gradients(attend), (2, 5, 8), (2, 7, 8), (2, 7, 3)),
    "interpolate": (
        lambda x: [nn.interpolate(x, (5, 3), mode=mode) for mode in ("nearest", "bilinear")],
        (1, 2, 3, 4),
    ),
    "topk": (lambda x: aa.topk(x, 3), (2, 60)),
    "losses": (
        lambda x, y: [nn.cross_entropy(x, y.argmax(1), label_smoothing=0.1), nn.mse_loss(x, y)],
        *[(4, 6), (4, 6)],
    ),
}


def run(name, dtype, device):
    function, *shapes = CASES[name]
    random = np.random.default_rng(0)
    inputs = [ready(random.standard_normal(shape).astype(dtype), device) for shape in shapes]
    with np.errstate(all="ignore"):
        results = function(*inputs)
    return results if isinstance(results, list | tuple) else [results]


def sources(dtype):
    """The text of each kernel that the cases use. Call it in a process that has used no GPU."""
    found = []
    raw.RawKernel.__call__ = lambda kernel, *_: found.append(kernel.code)
    with simulated(), pytest.MonkeyPatch.context() as patch:
        if dtype == F64:
            patch.setattr("aarray.backends.cuda.layers.templates._MAX_INT32_INDEX", 0)
        for name in CASES:
            for result in run(name, dtype, "cuda:0"):
                result.wait_to_read().result()
    return [*dict.fromkeys(found)]
