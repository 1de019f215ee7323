"""The network operators by their definitions, an element at a time where that is plainest."""

import math

import numpy as np


def two(value):
    return np.broadcast_to(value, 2).tolist()


def positions(length, size, stride, padding, dilation=1, ceil_mode=False):
    """For each window, its indices along one axis. Some lie outside the input."""
    span, last = (size - 1) * dilation + 1, length + padding
    starts = [*range(-padding, last - span + 1, stride)] or [-padding - stride]
    if ceil_mode and starts[-1] + span < last and starts[-1] + stride < length:
        starts.append(starts[-1] + stride)
    return [range(start, start + span, dilation) for start in starts if start >= -padding]


def over_windows(function, rows, columns):
    return np.stack([np.stack([function(ys, xs) for xs in columns], -1) for ys in rows], -2)


def inside(indices, length):
    return [index for index in indices if 0 <= index < length]


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    spans = (np.array(weight.shape[2:]) - 1) * dilation
    pads = [(s // 2, s - s // 2) for s in spans] if padding == "same" else None
    pads = pads or [(p, p) for p in two(0 if padding == "valid" else padding)]
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + pads)

    def at(ys, xs):
        pairs = zip(
            np.split(x[..., ys, :][..., xs], groups, -3), np.split(weight, groups), strict=True
        )
        found = np.concatenate([np.einsum("...cij,ocij->...o", *pair) for pair in pairs], -1)
        return found if bias is None else found + bias

    axes = map(positions, x.shape[-2:], weight.shape[2:], two(stride), (0, 0), two(dilation))
    return over_windows(at, *axes)


def windows(x, size, stride, padding, dilation, ceil_mode):
    options = map(two, (size, stride or size, padding, dilation, ceil_mode))
    return [*map(positions, x.shape[-2:], *options)]


def flat_indices(x, ys, xs):
    height, width = x.shape[-2:]
    return np.array([y * width + at for y in inside(ys, height) for at in inside(xs, width)])


def members(x, ys, xs):
    return x.reshape(*x.shape[:-2], math.prod(x.shape[-2:]))[..., flat_indices(x, ys, xs)]


def max_pool2d(
    x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False
):
    axes = windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    y = over_windows(lambda *at: members(x, *at).max(-1), *axes)
    indices = over_windows(lambda *at: flat_indices(x, *at)[members(x, *at).argmax(-1)], *axes)
    return (y, indices) if return_indices else y


def avg_pool2d(
    x,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    ends = np.add(x.shape[-2:], padding)

    def mean(ys, xs):
        padded = sum(y < ends[0] and at < ends[1] for y in ys for at in xs)
        count = padded if count_include_pad else len(flat_indices(x, ys, xs))
        return members(x, ys, xs).sum(-1) / int(divisor_override or count)

    return over_windows(mean, *windows(x, kernel_size, stride, padding, 1, ceil_mode))


def adaptive_avg_pool2d(x, output_size):
    def bins(length, count):
        count = count or length
        return [
            range(int(i * length / count), math.ceil((i + 1) * length / count))
            for i in range(count)
        ]

    axes = map(bins, x.shape[-2:], two(output_size))
    return over_windows(lambda *at: members(x, *at).mean(-1), *axes)


def batch_norm(x, mean, variance, weight=None, bias=None, training=False, eps=1e-5):
    x = np.moveaxis(x, 1, -1)
    if training:
        mean, variance = (f(x, tuple(range(x.ndim - 1))) for f in (np.mean, np.var))
    return np.moveaxis(affine((x - mean) / np.sqrt(variance + eps), weight, bias), -1, 1)


def affine(x, weight, bias):
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def layer_norm(x, normalized_shape, weight=None, bias=None, eps=1e-5):
    axes = tuple(range(-len(normalized_shape), 0))
    unit = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)
    return affine(unit, weight, bias)


def rms_norm(x, normalized_shape, weight=None, eps=0):
    axes = tuple(range(-len(normalized_shape), 0))
    return affine(x / np.sqrt((x**2).mean(axes, keepdims=True) + eps), weight, None)


def linear(x, weight, bias=None):
    return affine(np.einsum("...i,oi->...o", x, weight), None, bias)


def relu(x):
    return np.where(x <= 0, 0, x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc, "d")(x.astype(float) / -math.sqrt(2))


def log_softmax(x, dim):
    return x - np.logaddexp.reduce(x, dim, keepdims=True)


def softmax(x, dim):
    return np.exp(log_softmax(x, dim))


def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    axis = min(x.ndim - 1, 1)
    logs, classes = np.moveaxis(log_softmax(x, axis), axis, -1), x.shape[axis]
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        odds, counts, total = np.moveaxis(target, axis, -1), True, x.size // classes
    else:
        odds, counts = target[..., None] == np.arange(classes), target != ignore_index
        total = (odds @ weight * counts).sum()
    odds = odds * (1 - label_smoothing) + label_smoothing / classes
    losses = -(odds * weight * logs).sum(-1) * counts
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]


def scaled_dot_product_attention(
    q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False
):
    if enable_gqa:
        k, v = (x[..., np.arange(q.shape[-3]) * x.shape[-3] // q.shape[-3], :, :] for x in (k, v))
    odds = np.exp(np.einsum("...le,...se->...ls", q, k) * (scale or q.shape[-1] ** -0.5))
    if attn_mask is not None:
        odds = odds * (attn_mask if attn_mask.dtype == bool else np.exp(attn_mask))
    if is_causal:
        odds = np.tril(odds)
    total = odds.sum(-1, keepdims=True)
    return odds / np.where(total, total, 1) @ v


def conv1d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    padding = padding if isinstance(padding, str) else (0, padding)
    options = bias, (1, stride), padding, (1, dilation), groups
    return conv2d(x[..., None, :], weight[:, :, None], *options)[..., 0, :]


def conv_transpose2d(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    stride, padding, dilation = (np.array(two(each)) for each in (stride, padding, dilation))
    ends = (np.array(x.shape[-2:]) - 1) * stride + (np.array(weight.shape[2:]) - 1) * dilation + 1
    ends += output_padding
    y = np.zeros((*x.shape[:-3], weight.shape[1] * groups, *ends))
    for at in np.ndindex(x.shape[-2:]):
        for tap in np.ndindex(weight.shape[2:]):
            pairs = np.split(x[..., *at], groups, -1), np.split(weight[..., *tap], groups)
            y[..., *(stride * at + dilation * tap)] += np.concatenate([*map(np.dot, *pairs)], -1)
    y = y[..., *map(slice, padding, ends - padding)]
    return y if bias is None else y + bias[:, None, None]


def conv_transpose1d(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    options = bias, (1, stride), (0, padding), (0, output_padding), groups, (1, dilation)
    return conv_transpose2d(x[..., None, :], weight[:, :, None], *options)[..., 0, :]


def on_one_row(pool):
    def function(x, size, stride=None, padding=0, **options):
        found = pool(x[..., None, :], (1, size), (1, stride or size), (0, padding), **options)
        return tuple(y[..., 0, :] for y in found) if type(found) is tuple else found[..., 0, :]

    return function


max_pool1d, avg_pool1d = on_one_row(max_pool2d), on_one_row(avg_pool2d)


def adaptive_avg_pool1d(x, output_size):
    return adaptive_avg_pool2d(x[..., None, :], (1, output_size))[..., 0, :]


def group_norm(x, num_groups, weight=None, bias=None, eps=1e-5):
    groups = [layer_norm(each, each.shape[1:], eps=eps) for each in np.split(x, num_groups, 1)]
    return np.moveaxis(affine(np.moveaxis(np.concatenate(groups, 1), 1, -1), weight, bias), -1, 1)


def normalize(x, p=2, dim=1, eps=1e-12):
    return x / np.maximum((abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), eps)


def interpolate(
    x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=None
):
    lengths = np.array(x.shape[2:])
    sizes = np.broadcast_to(size or lengths * scale_factor, lengths.shape)
    for axis, (length, exact) in enumerate(zip(lengths, sizes, strict=True), 2):
        at, step = np.arange(int(exact)), length / (int(exact) if recompute_scale_factor else exact)
        if mode == "nearest":
            x = x.take((at * step).astype(int), axis)
            continue
        places = np.linspace(0, length - 1, at.size) if align_corners else (at + 0.5) * step - 0.5
        shares = [np.interp(places, range(length), unit) for unit in np.eye(length)]
        x = (x.swapaxes(axis, -1) @ np.array(shares)).swapaxes(axis, -1)
    return x


def leaky_relu(x, negative_slope=0.01):
    return np.where(x > 0, x, x * negative_slope)


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def softplus(x, beta=1, threshold=20):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def reduced(losses, reduction, total):
    return losses if reduction == "none" else losses.sum() / (total if reduction == "mean" else 1)


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean"):
    logs = np.moveaxis(x, min(x.ndim - 1, 1), -1)
    chosen = (target[..., None] == np.arange(logs.shape[-1])) & (target[..., None] != ignore_index)
    shares = affine(chosen, weight, None)
    return reduced(-(shares * logs).sum(-1), reduction, shares.sum())


def mse_loss(x, target, size_average=None, reduce=None, reduction="mean", weight=None):
    total = x.size if weight is None else weight.sum()
    return reduced(affine((x - target) ** 2, weight, None), reduction, total)


def binary_cross_entropy_with_logits(
    x, target, weight=None, size_average=None, reduce=None, reduction="mean", pos_weight=1
):
    losses = -pos_weight * target * np.log(sigmoid(x)) - (1 - target) * np.log(sigmoid(-x))
    return reduced(affine(losses, weight, None), reduction, x.size)
