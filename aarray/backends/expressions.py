"""Each elementwise operator as an expression of scalars, with a column for each compiler."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from aarray.core import dtypes
from aarray.core.operators import Signature

#: By the kinds of dtype that it serves, an expression of the operands `{0}`, `{1}` and so on.
Forms = Mapping[str, str]


class Row(NamedTuple):
    #: CUDA C++. `{T}` is the type computed in, and `{U}` an unsigned one in which integers wrap.
    cuda: Forms
    #: Python, for Numba. The kind "s" is float32 alone: see `jit/functions.py`.
    numba: Forms = MappingProxyType({})


def _real(expression: str) -> Forms:
    return {"biuf": expression}


def _float(expression: str) -> Forms:
    return {"f": expression}


def _single(function: str) -> Forms:
    return {"s": f"{function}({{0}})"}


def _wrapping(symbol: str) -> Forms:
    return {"biu": f"{{U}}({{0}}) {symbol} {{U}}({{1}})", "f": f"{{0}} {symbol} {{1}}"}


def _unsigned(expression: str) -> Forms:
    """Numba lets LLVM assume that signed arithmetic never overflows. Unsigned arithmetic wraps."""
    return {"iu": expression.format("np.uint64({0})", "np.uint64({1})"), "bf": expression}


def _rounding(function: str) -> Forms:
    return {"biu": "{0}", "f": f"{function}({{0}})"}


#: By the name of the operator's ufunc, or else by its own name.
EXPRESSIONS = {
    "copy": Row(_real("{0}"), _real("{0}")),
    "positive": Row(_real("{0}"), _real("{0}")),
    "conjugate": Row(_real("{0}"), _real("{0}")),
    "real": Row(_real("{0}"), _real("{0}")),
    "imag": Row(_real("0")),
    "add": Row(_wrapping("+"), _unsigned("{0} + {1}")),
    "subtract": Row(_wrapping("-"), _unsigned("{0} - {1}")),
    "multiply": Row(_wrapping("*"), _unsigned("{0} * {1}")),
    "divide": Row(_float("{0} / {1}"), _float("{0} / {1}")),
    "reciprocal": Row(_float("1 / {0}"), _float("np.float32(1) / {0}")),
    "negative": Row({"iu": "-{U}({0})", "f": "-{0}"}, _unsigned("-{0}")),
    "absolute": Row(
        {"bu": "{0}", "i": "{0} < 0 ? -{U}({0}) : {U}({0})", "f": "fabs({0})"},
        {"i": "select({0} < 0, -np.uint64({0}), np.uint64({0}))", "uf": "abs({0})"},
    ),
    "square": Row({"iu": "{U}({0}) * {U}({0})", "f": "{0} * {0}"}, _unsigned("{0} * {0}")),
    "sign": Row(_real("{0} != {0} ? {0} : {T}(({0} > 0) - ({0} < 0))"), _real("sign({0})")),
    "power": Row({"iu": "whole_power({U}({0}), {U}({1}))", "f": "pow({0}, {1})"}),
    "floor_divide": Row({"iu": "whole_quotient({0}, {1})", "f": "floor_quotient({0}, {1})"}),
    "remainder": Row(
        {"iu": "floor_rest(whole_rest({0}, {1}), {1})", "f": "float_rest({0}, {1})"},
    ),
    "fmod": Row({"iu": "whole_rest({0}, {1})", "f": "fmod({0}, {1})"}),
    "maximum": Row(_real("greater_of({0}, {1})"), _real("greater_of({0}, {1})")),
    "minimum": Row(_real("lesser_of({0}, {1})"), _real("lesser_of({0}, {1})")),
    "fmax": Row(_real("{0} >= {1} || {1} != {1} ? {0} : {1}")),
    "fmin": Row(_real("{0} <= {1} || {1} != {1} ? {0} : {1}")),
    "clip": Row(
        _real("lesser_of(greater_of({0}, {1}), {2})"), _real("lesser_of({2}, greater_of({1}, {0}))")
    ),
    "ceil": Row(_rounding("ceil"), _rounding("np.ceil")),
    "floor": Row(_rounding("floor"), _rounding("np.floor")),
    "trunc": Row(_rounding("trunc"), _rounding("np.trunc")),
    "rint": Row(_rounding("rint"), _rounding("np.rint")),
    "round": Row(_rounding("rint"), _rounding("np.rint")),
    "copysign": Row(_float("copysign({0}, {1})"), _float("np.copysign({0}, {1})")),
    "sqrt": Row(_float("sqrt({0})"), _float("np.sqrt({0})")),
    "cbrt": Row(_float("cbrt({0})")),
    "exp": Row(_float("exp({0})"), _single("exp")),
    "exp2": Row(_float("exp2({0})"), _single("exp2")),
    "expm1": Row(_float("expm1({0})"), _single("expm1")),
    "log": Row(_float("log({0})"), _single("log")),
    "log1p": Row(_float("log1p({0})"), _single("log1p")),
    "log2": Row(_float("log2({0})"), _single("log2")),
    "log10": Row(_float("log10({0})"), _single("log10")),
    "logaddexp": Row(_float("log_add_exp({0}, {1})")),
    "sin": Row(_float("sin({0})")),
    "cos": Row(_float("cos({0})")),
    "tan": Row(_float("tan({0})")),
    "arcsin": Row(_float("asin({0})")),
    "arccos": Row(_float("acos({0})")),
    "arctan": Row(_float("atan({0})")),
    "arctan2": Row(_float("atan2({0}, {1})")),
    "hypot": Row(_float("hypot({0}, {1})")),
    "deg2rad": Row(_float("{0} * {T}(0.017453292519943295)")),
    "rad2deg": Row(_float("{0} * {T}(57.29577951308232)")),
    "sinh": Row(_float("sinh({0})")),
    "cosh": Row(_float("cosh({0})")),
    "tanh": Row(_float("tanh({0})"), _single("tanh")),
    "arcsinh": Row(_float("asinh({0})")),
    "arccosh": Row(_float("acosh({0})")),
    "arctanh": Row(_float("atanh({0})")),
    "equal": Row(_real("{0} == {1}"), _real("{0} == {1}")),
    "not_equal": Row(_real("{0} != {1}"), _real("{0} != {1}")),
    "less": Row(_real("{0} < {1}"), _real("{0} < {1}")),
    "less_equal": Row(_real("{0} <= {1}"), _real("{0} <= {1}")),
    "greater": Row(_real("{0} > {1}"), _real("{0} > {1}")),
    "greater_equal": Row(_real("{0} >= {1}"), _real("{0} >= {1}")),
    "logical_and": Row(_real("{0} && {1}"), _real("{0} & {1}")),
    "logical_or": Row(_real("{0} || {1}"), _real("{0} | {1}")),
    "logical_xor": Row(_real("{0} != {1}"), _real("{0} ^ {1}")),
    "logical_not": Row(_real("!{0}"), _real("not {0}")),
    "bitwise_and": Row({"biu": "{0} & {1}"}, {"biu": "{0} & {1}"}),
    "bitwise_or": Row({"biu": "{0} | {1}"}, {"biu": "{0} | {1}"}),
    "bitwise_xor": Row({"biu": "{0} ^ {1}"}, {"biu": "{0} ^ {1}"}),
    "invert": Row({"b": "!{0}", "iu": "~{0}"}, {"b": "not {0}", "iu": "~{0}"}),
    "left_shift": Row({"iu": "{U}({1}) < 8 * sizeof({T}) ? {U}({0}) << {1} : 0"}),
    "right_shift": Row({"iu": "{U}({1}) < 8 * sizeof({T}) ? {0} >> {1} : -({0} < 0)"}),
    "isnan": Row(_real("{0} != {0}"), _real("{0} != {0}")),
    "isinf": Row({"biu": "false", "f": "isinf({0})"}, _float("abs({0}) == np.inf")),
    "isfinite": Row({"biu": "true", "f": "isfinite({0})"}, _float("abs({0}) < np.inf")),
    "signbit": Row(_float("signbit({0})"), _float("reinterpret({0}) < 0")),
    "where": Row(_real("{0} ? {1} : {2}"), _real("select({0}, {1}, {2})")),
    "isclose": Row(_float("is_close({0}, {1}, {2}, {3}) || ({4} && {0} != {0} && {1} != {1})")),
    "nan_to_num": Row(_float("{0} != {0} ? {1} : !isinf({0}) ? {0} : {0} > 0 ? {2} : {3}")),
    "erf": Row(_float("erf({0})"), _single("erf")),
    "sigmoid": Row(_float("1 / (1 + exp(-{0}))"), _single("sigmoid")),
    "silu": Row(_float("{0} / (1 + exp(-{0}))"), _single("silu")),
    "gelu": Row(_float("{0} * normal_cdf({0})"), _single("gelu")),
    "tanh gelu": Row(_float("{0} * tanh_cdf({0})"), _single("gelu_tanh")),
    "gelu's gradient": Row(_float("normal_cdf({0})"), _single("normal_cdf")),
    "relu's gradient": Row(_float("{1} > 0 ? {0} : 0"), _float("select({1} > 0, {0}, 0)")),
}


def expression(name: str, kind: str, column: str) -> str | None:
    forms: Forms = getattr(EXPRESSIONS.get(name), column, {})
    return next((form for kinds, form in forms.items() if kind in kinds), None)


def for_step(signature: Signature, column: str) -> str | None:
    """The step's expression, if it has one. A condition's dtype does not count."""
    op = signature.op
    if op.folds:
        return None
    name = op.kernel if isinstance(op.kernel, str) else op.name
    dtype = signature.computes[name == "where"]
    single = expression(name, "s", column) if dtype == dtypes.FLOAT32 else None
    return single or expression(name, dtypes.kind(dtype), column)
