"""The network calls, for `tests/autograd/test_rules.py`."""

import aarray as aa
from tests.autograd import rule_cases
from tests.nn import calls
from tests.support import differences


def _squared(call):
    """Then the head depends on the operands, so a second pass needs the transposes' rules too."""
    return lambda *xs: differences.joined(call(aa.nn, aa.asarray, xs)) ** 2


def _dropout(x):
    aa.random.seed(0)
    return aa.nn.dropout(x, 0.3)


CALLS = [
    *(rule_cases.Call(f"nn {call}", _squared(call), call.operands, "f") for call in calls.CALLS),
    rule_cases.Call("nn dropout", _dropout, [(4, 5)], "f"),
]
