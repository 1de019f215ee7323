"""Calls that are compared with the reference, with finite differences and with PyTorch."""

from typing import NamedTuple

import numpy as np

_rng = np.random.default_rng(0)


class Constant(NamedTuple):
    """An array for which no gradient is asked."""

    values: np.ndarray


class Call:
    def __init__(self, name, *arguments, **options):
        self.name, self.arguments, self.options = name, arguments, options
        self.operands = [x for x in arguments if isinstance(x, np.ndarray)]

    def __call__(self, nn, convert, operands):
        """Call the function of the module `nn`, with `convert` making its constant arrays."""
        given = iter(operands)

        def argument(x):
            if isinstance(x, Constant):
                return convert(x.values)
            return next(given) if isinstance(x, np.ndarray) else x

        return getattr(nn, self.name)(*map(argument, self.arguments), **self.options)

    def __str__(self):
        return f"{self.name} {[x.shape for x in self.operands]} {self.options}"


def r(*shape):
    return _rng.standard_normal(shape)


def positive(*shape):
    return _rng.uniform(0.5, 2, shape)


def classes(*shape):
    return Constant(np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3)


ATTENTION = "scaled_dot_product_attention"
#: The second query may see nothing.
SEEN = Constant(np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool))

BINARY = "binary_cross_entropy_with_logits"

CALLS = [
    Call("conv1d", r(2, 4, 7), r(2, 2, 3), r(2), stride=2, padding=3, dilation=2, groups=2),
    Call("conv1d", r(2, 5), r(3, 2, 3), padding="same"),
    Call("conv_transpose1d", r(2, 2, 4), r(2, 3, 3), r(3), stride=2, padding=1, output_padding=1),
    Call("conv_transpose1d", r(2, 4), r(2, 1, 2), output_padding=2, dilation=3),
    Call("conv_transpose2d", r(4, 2, 3), r(4, 1, 3, 2), r(2), (2, 3), (1, 0), (0, 2), 2, (1, 2)),
    Call("max_pool1d", r(2, 2, 8), 3, 2, 1, dilation=2, ceil_mode=True, return_indices=True),
    Call("avg_pool1d", r(2, 2, 6), 3, 2, 1, ceil_mode=True, count_include_pad=False),
    Call("adaptive_avg_pool1d", r(2, 7), 3),
    Call("adaptive_avg_pool1d", r(2, 2, 3), 1),
    Call("group_norm", r(2, 4, 3), 2, r(4), r(4)),
    Call("group_norm", r(2, 6), 2, r(6), eps=0.1),
    Call("normalize", r(2, 3, 2)),
    Call("normalize", r(4, 3), p=3, dim=-1, eps=1.2),
    Call("interpolate", r(1, 2, 3, 5), size=(7, 2)),
    Call("interpolate", r(1, 2, 5), scale_factor=1.7, mode="linear"),
    Call("interpolate", r(1, 1, 5), scale_factor=1.7, mode="linear", recompute_scale_factor=True),
    Call("interpolate", r(2, 1, 3, 5), size=4, mode="bilinear", align_corners=True),
    Call("interpolate", r(1, 1, 2, 3, 4), scale_factor=(2.0, 1.0, 0.6), mode="trilinear"),
    Call("leaky_relu", r(3, 4), 0.2),
    Call("elu", r(3, 4), 0.7),
    Call("softplus", r(3, 4), 2, 1.5),
    Call("nll_loss", r(2, 3, 4), classes(2, 4), Constant(positive(3)), ignore_index=1),
    Call("nll_loss", r(3), classes(), reduction="none"),
    Call("mse_loss", r(2, 3), r(2, 3)),
    Call("mse_loss", r(2, 3), r(2, 3), None, None, "mean", Constant(positive(2, 3))),
    Call(BINARY, r(2, 3), positive(2, 3) / 2),
    Call(
        BINARY,
        r(2, 3),
        positive(2, 3) / 2,
        Constant(positive(2, 1)),
        None,
        None,
        "none",
        Constant(positive(3)),
    ),
    Call("conv2d", r(3, 2, 5, 6), r(3, 2, 3, 3), r(3), padding=1),
    Call(
        "conv2d",
        r(2, 4, 7, 8),
        r(6, 2, 3, 2),
        stride=(2, 3),
        padding=(3, 1),
        dilation=(1, 2),
        groups=2,
    ),
    Call("conv2d", r(2, 4, 3, 4), r(2, 4, 2, 3), stride=(1, 2), padding=(4, 1)),
    Call("conv2d", r(3, 4, 5), r(3, 1, 2, 4), r(3), padding="same", groups=3),
    Call("conv2d", r(2, 2, 3, 4), r(3, 2, 1, 1), padding="valid"),
    Call("conv2d", r(2, 2, 3, 4), r(3, 2, 1, 1), stride=2, padding=2),
    Call("max_pool2d", r(2, 2, 6, 7), 3, stride=2, padding=1),
    Call("max_pool2d", r(2, 6, 8), (2, 3), dilation=(2, 1), ceil_mode=True, return_indices=True),
    Call("avg_pool2d", r(2, 2, 6, 5), 3, stride=2, padding=1, ceil_mode=True),
    Call("avg_pool2d", r(2, 5, 7), (2, 3), padding=1, ceil_mode=True, count_include_pad=False),
    Call("avg_pool2d", r(2, 5, 4), 2, [], divisor_override=3),
    Call("adaptive_avg_pool2d", r(2, 2, 7, 3), (3, 5)),
    Call("adaptive_avg_pool2d", r(2, 4, 3), (2, None)),
    Call("adaptive_avg_pool2d", r(2, 2, 4, 3), 1),
    Call("batch_norm", r(2, 3, 2, 4), Constant(r(3)), Constant(positive(3)), r(3), r(3), eps=0.1),
    Call("batch_norm", r(2, 3, 4), None, None, r(3), r(3), training=True),
    Call("batch_norm", r(4, 3), None, None, training=True),
    Call("layer_norm", r(2, 3, 4), (4,), r(4), r(4)),
    Call("layer_norm", r(2, 3, 4), (3, 4), None, r(3, 4), eps=0.1),
    Call("layer_norm", r(4), (4,)),
    Call("rms_norm", r(2, 3, 4), (4,), r(4)),
    Call("rms_norm", r(2, 3, 4), (3, 4), eps=0.1),
    Call("linear", r(2, 3, 4), r(5, 4), r(5)),
    Call("linear", r(4), r(5, 4)),
    *(Call(name, 2 * r(3, 4)) for name in ("relu", "sigmoid", "silu", "gelu")),
    Call("gelu", 2 * r(3, 4), approximate="tanh"),
    *(Call(name, r(2, 3, 4), dim=dim) for name in ("softmax", "log_softmax") for dim in (0, -1)),
    Call("cross_entropy", r(5, 3), classes(5), ignore_index=1),
    Call("cross_entropy", r(2, 3, 4), classes(2, 4), reduction="none"),
    Call("cross_entropy", r(3), classes(), reduction="sum"),
    Call(
        "cross_entropy",
        r(5, 3),
        classes(5),
        Constant(positive(3)),
        ignore_index=2,
        label_smoothing=0.2,
    ),
    Call(
        "cross_entropy", r(2, 3, 4), positive(2, 3, 4), Constant(positive(3)), label_smoothing=0.2
    ),
    Call(ATTENTION, r(2, 2, 3, 5), r(2, 2, 4, 5), r(2, 2, 4, 2), SEEN),
    Call(ATTENTION, r(2, 3, 5), r(1, 4, 5), r(2, 4, 2), r(2, 1, 4), scale=0.3),
    Call(ATTENTION, r(1, 4, 3, 2), r(1, 2, 4, 2), r(1, 2, 4, 2), is_causal=True, enable_gqa=True),
]
