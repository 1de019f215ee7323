"""The network calls, for `tests/autograd/test_rules.py`."""

from unittest import mock

import aarray as aa
from aarray.core import dispatch
from aarray.nn import attention, dense
from tests.autograd import rule_cases
from tests.nn import calls
from tests.support import differences


def _squared(call):
    """Then the head depends on the operands, so a second pass needs the transposes' rules too."""
    return lambda *xs: differences.joined(call(aa.nn, aa.asarray, xs)) ** 2


def _dropout(x):
    aa.random.seed(0)
    return aa.nn.dropout(x, 0.3)


def _long_attention(*operands):
    """Only when the scores are many is it one operator, with a rule of its own."""
    with mock.patch.object(attention, "MAX_SCORES", 1):
        return aa.nn.scaled_dot_product_attention(*operands, enable_gqa=True) ** 2


def _quantized_linear(x, scales, bias):
    """By its operator, since `linear` takes only float32 scales: too coarse for differences."""
    inputs = x, aa.asarray([[1, -2, 3], [4, 0, -1]], "int8"), scales, bias
    return dispatch.call(dense.QUANTIZED_LINEAR, inputs, (4, 2), x.dtype, {"activations": False})


CALLS = [
    *(rule_cases.Call(f"nn {call}", _squared(call), call.operands, "f") for call in calls.CALLS),
    rule_cases.Call("nn dropout", _dropout, [(4, 5)], "f"),
    rule_cases.Call(
        "nn long attention", _long_attention, [(4, 3, 2), (2, 5, 2), (2, 5, 3), (3, 5)], "f"
    ),
    rule_cases.Call("nn quantized linear", _quantized_linear, [(4, 3), (2,), (2,)], "f"),
]
