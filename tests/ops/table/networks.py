from tests.ops.table import Case
from tests.support import nn_reference

NOT_OPERATORS = ["autograd", "nn.quantize"]

PICTURES = [(2, 2, 3, 4), (1, 2, 2, 2), (0, 2, 3, 3)]
SIGNALS = [(2, 2, 4), (1, 2, 2), (0, 2, 3)]
ROWS = [(2, 3, 4), (1, 1, 1), (0, 2, 3)]


def case(name, args=lambda d: [d()], kinds="f", tolerance=8, **rest):
    return Case(
        f"nn.{name}",
        args,
        kinds=kinds,
        tolerance=tolerance,
        reference=getattr(nn_reference, name),
        **rest,
    )


def units(d, *shapes):
    return [d(shape, -1, 1) for shape in shapes]


CASES = [
    Case(
        "nn.embedding",
        lambda d: [d(low=0, high=3, dtype="i4"), d((4, 2))],
        reference=lambda indices, weight: weight[indices],
    ),
    case("conv2d", lambda d: units(d, d.shape, (2, 2, 2, 2), (2,)), shapes=PICTURES),
    case("conv1d", lambda d: units(d, d.shape, (2, 2, 2), (2,)), shapes=SIGNALS),
    case("conv_transpose1d", lambda d: [*units(d, d.shape, (2, 2, 2), (2,)), 2], shapes=SIGNALS),
    case("conv_transpose2d", lambda d: units(d, d.shape, (2, 1, 2, 2), (1,)), shapes=PICTURES),
    case("max_pool1d", lambda d: [d(), 2], shapes=SIGNALS, tolerance=0, special=True),
    case("avg_pool1d", lambda d: [d(), 2], shapes=SIGNALS),
    case("adaptive_avg_pool1d", lambda d: [d(), 3], shapes=SIGNALS),
    case("group_norm", lambda d: [d(), 2, None, *units(d, (2,))], shapes=SIGNALS),
    case("normalize", shapes=ROWS),
    case("interpolate", lambda d: [d(), 5], kinds="biufc", tolerance=0, shapes=SIGNALS),
    case("interpolate", lambda d: [d(), 5, None, "linear"], shapes=SIGNALS),
    *(case(name, special=True) for name in ("leaky_relu", "elu", "softplus")),
    case("mse_loss", lambda d: [d(), d()], options={"reduction": "sum"}),
    case(
        "binary_cross_entropy_with_logits",
        lambda d: [d(), d(low=0, high=1)],
        options={"reduction": "none"},
    ),
    case(
        "nll_loss",
        lambda d: [d(), d(d.shape[:1], 0, d.shape[1] - 1, "i4")],
        options={"reduction": "sum"},
        shapes=[(3, 4), (1, 1), (0, 2)],
    ),
    case("max_pool2d", lambda d: [d(), 2, 1], shapes=PICTURES, tolerance=0, special=True),
    case("avg_pool2d", lambda d: [d(), 2, 1], shapes=PICTURES),
    case("adaptive_avg_pool2d", lambda d: [d(), (2, 3)], shapes=PICTURES),
    case(
        "batch_norm", lambda d: [d(), d((2,)), d((2,), 1), *units(d, (2,), (2,))], shapes=PICTURES
    ),
    case(
        "layer_norm",
        lambda d: [d(), d.shape[-1:], *units(d, d.shape[-1:], d.shape[-1:])],
        shapes=ROWS,
    ),
    case("rms_norm", lambda d: [d(), d.shape[-1:], *units(d, d.shape[-1:]), 1e-5], shapes=ROWS),
    case("linear", lambda d: units(d, d.shape, (2, d.shape[-1]), (2,)), shapes=[*ROWS, (2, 0)]),
    case("relu", kinds="iuf", tolerance=0, special=True),
    case("sigmoid", special=True),
    case("silu", special=True),
    case("gelu", tolerance=16, special=True),
    case("softmax", lambda d: [d(), 1], shapes=ROWS),
    case("log_softmax", lambda d: [d(), -1], shapes=ROWS),
    case(
        "cross_entropy",
        lambda d: [d(), d(d.shape[:1], 0, d.shape[1] - 1, "i4")],
        options={"reduction": "sum"},
        shapes=[(3, 4), (1, 1), (0, 2)],
    ),
    case("scaled_dot_product_attention", lambda d: units(d, *[d.shape] * 3), shapes=ROWS),
    Case("nn.dropout", lambda d: [d(), 1.0], kinds="f", reference=lambda x, p: 0 * x),
]
