from tests.ops.table import ALL, Case
from tests.support.dtype_rules import boolean, floating, real, same


def unary(names, kinds=ALL, dtype=same, tolerance=0, **limits):
    common = {"kinds": kinds, "dtype": dtype, "tolerance": tolerance, "special": True}
    return [Case(name, lambda d: [d(**limits)], **common) for name in names.split()]


def binary(names, kinds=ALL, dtype=same, tolerance=0, **limits):
    """The second operand, which `limits` bound, is broadcast."""

    def args(d):
        return [d(), d(d.shape[1:], **limits)]

    common = {"kinds": kinds, "dtype": dtype, "tolerance": tolerance, "special": True}
    return [Case(name, args, **common) for name in names.split()]


CASES = [
    *binary("add"),
    *binary("subtract", "iufc"),
    *binary("multiply", tolerance=4),
    *binary("divide", dtype=floating, tolerance=4, low=0.5),
    *binary("floor_divide remainder", "iuf", tolerance=1, low=0.5),
    *binary("maximum minimum", "biuf"),
    *binary("copysign", "biuf", floating),
    *binary("atan2 hypot logaddexp", "biuf", floating, tolerance=4),
    *binary("equal not_equal less less_equal greater greater_equal", dtype=boolean),
    *binary("logical_and logical_or logical_xor", dtype=boolean),
    *binary("bitwise_and bitwise_or bitwise_xor", "biu"),
    *binary("bitwise_left_shift bitwise_right_shift", "iu", low=0, high=70),
    *unary("negative positive conj", "iufc"),
    *unary("sign square", "iufc", tolerance=4),
    *unary("abs", dtype=real, tolerance=2),
    *unary("real imag", dtype=real),
    *unary("ceil floor trunc", "biuf"),
    *unary("round"),
    *unary("logical_not isnan isinf isfinite", dtype=boolean),
    *unary("signbit", "biuf", boolean),
    *unary("bitwise_invert", "biu"),
    *unary("exp expm1 sin cos tan atan sinh cosh tanh asinh", ALL, floating, 8, low=-0.9),
    *unary("sqrt log log1p log2 log10", ALL, floating, 4, low=0.1),
    *unary("asin acos atanh", ALL, floating, 4, low=-0.9, high=0.9),
    *unary("acosh", ALL, floating, 4, low=1),
    Case("pow", lambda d: [d(low=0.5), d(low=0)], kinds="iufc", tolerance=8, special=True),
    Case(
        "reciprocal", lambda d: [d(low=0.1)], reference=lambda x: 1 / x, dtype=floating, tolerance=4
    ),
    Case("rsqrt", lambda d: [d(low=0.1)], reference=lambda x: x**-0.5, dtype=floating, tolerance=4),
    Case("pow", lambda d: [d(), 2], only="iufc", tolerance=4, special=True),
    Case("nextafter", lambda d: [d(low=1), d()], kinds="biuf", dtype=floating, tolerance=1),
    Case("where", lambda d: [d(dtype=bool), d(), d(d.shape[2:])], special=True),
    Case("clip", lambda d: [d(), d(high=1), d(d.shape[1:], low=1)], kinds="biuf", special=True),
    Case("clip", lambda d: [d(), d(), None], kinds="biuf", special=True),
    Case("clip", lambda d: [d(), None, d()], kinds="biuf", special=True),
    Case("clip", lambda d: [d(), None, None], kinds="biuf", reference=lambda x, *_: x),
]
