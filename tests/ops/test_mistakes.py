"""A mistake raises at the call, names the operation and the values, and changes nothing."""

import operator

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches

# x is float32 (2, 3) and n is int8 (3,). The message must have each of the parts between bars.
MISTAKES = [
    (lambda x, n: x + aa.ones(4), ValueError, "add|(2, 3)|(4,)"),
    (lambda x, n: operator.iadd(x, aa.ones((2, 2, 3))), ValueError, "add|(2, 2, 3)|(2, 3)"),
    (lambda x, n: aa.exp(x, out=x.T), ValueError, "exp|(2, 3)|(3, 2)"),
    (lambda x, n: aa.where(n, x.T, 0), ValueError, "where|(3,)|(3, 2)"),
    (lambda x, n: aa.clip(x, aa.ones(4)), ValueError, "clip|(2, 3)|(4,)"),
    (lambda x, n: x @ x, ValueError, "matmul|(2, 3)"),
    (lambda x, n: x @ 2, ValueError, "matmul|(2, 3)|()"),
    (
        lambda x, n: aa.ones((2, 1, 1)) @ aa.ones((3, 1, 1)),
        ValueError,
        "matmul|(2, 1, 1)|(3, 1, 1)",
    ),
    (lambda x, n: operator.imatmul(x, x.T), ValueError, "matmul|(2, 2)|(2, 3)"),
    (lambda x, n: aa.add_n([x, x.T], out=x), ValueError, "add_n|(2, 3)|(3, 2)"),
    (lambda x, n: aa.add_n([]), ValueError, "add_n"),
    (lambda x, n: aa.add_n(x), TypeError, "add_n|list"),
    (lambda x, n: aa.copyto(x, x.T), ValueError, "copyto|(3, 2)|(2, 3)"),
    (lambda x, n: operator.setitem(x, 0, [1, 2]), ValueError, "assignment|(2,)|(3,)"),
    (lambda x, n: aa.sum(x, 1, out=x[0]), ValueError, "sum|(2,)|(3,)"),
    (lambda x, n: aa.max(x[:0], axis=0), ValueError, "max|(0, 3)"),
    (lambda x, n: aa.argmin(x[:0]), ValueError, "argmin|(0, 3)"),
    (lambda x, n: x.reshape(4, -1), ValueError, "reshape|(2, 3)|(4, -1)"),
    (lambda x, n: x.reshape(-1, -1), ValueError, "reshape|(-1, -1)"),
    (lambda x, n: aa.broadcast_to(x, (3,)), ValueError, "broadcast_to|(2, 3)|(3,)"),
    (lambda x, n: aa.squeeze(x, 0), ValueError, "squeeze|(2, 3)"),
    (lambda x, n: x[None].transpose(1, 2), ValueError, "transpose|x.swapaxes(1, 2)"),
    (lambda x, n: x.view(3, -1), TypeError, "view|x.reshape(3, -1)"),
    (lambda x, n: x.view(-1), TypeError, "view|x.reshape(-1)"),
    (lambda x, n: x.view((3, 2)), TypeError, "view|x.reshape((3, 2))"),
    (lambda x, n: aa.topk(n, 4), ValueError, "topk|3, not 4"),
    (lambda x, n: aa.topk(n, -1), ValueError, "topk|not -1"),
    (lambda x, n: aa.logsumexp(x, 0, dim=1), TypeError, "logsumexp|axis or dim"),
    (lambda x, n: aa.random.categorical(x[:0], 0), ValueError, "categorical|no elements"),
    (lambda x, n: n.mT, ValueError, "matrix_transpose|(3,)"),
    (lambda x, n: x[(None,) * 63], ValueError, "64|65"),
    (lambda x, n: aa.zeros((2, -1)), ValueError, "zeros|(2, -1)"),
    (lambda x, n: aa.zeros((2**40, 2**40)), ValueError, "zeros|large"),
    (lambda x, n: aa.ones(2.5), TypeError, "ones|2.5"),
    (lambda x, n: aa.ones(""), TypeError, "ones|''"),
    (lambda x, n: aa.full(2, n), ValueError, "full|(3,)|(2,)"),
    (lambda x, n: aa.one_hot(n, -1), ValueError, "one_hot|-1"),
    (lambda x, n: aa.arange(0, 1, 0), ValueError, "arange"),
    (lambda x, n: aa.arange(0, 1, 1e-320), ValueError, "arange|1e-320"),
    (lambda x, n: aa.linspace(0, 1, 2.5), TypeError, "linspace|num|2.5"),
    (lambda x, n: bool(x), ValueError, "truth|(2, 3)"),
    (lambda x, n: float(x), TypeError, "float|(2, 3)"),
    (lambda x, n: operator.iadd(n, 0.5), TypeError, "add|float32|int8"),
    (lambda x, n: operator.itruediv(n, n), TypeError, "divide|float32|int8"),
    (lambda x, n: operator.iadd(n, 200), OverflowError, "add|200|int8"),
    (lambda x, n: operator.ipow(n, -1), ValueError, "pow|-1"),
    (lambda x, n: aa.pow(np.arange(3), np.int8(-1), out=n), ValueError, "pow|-1"),
    (lambda x, n: operator.iand(x, 1), TypeError, "bitwise_and|float32"),
    (lambda x, n: operator.setitem(n, 0, 200), OverflowError, "assignment|200|int8"),
    (lambda x, n: operator.setitem(x, ..., x * 1j), TypeError, "assignment|complex64|float32"),
    (lambda x, n: aa.matmul(x.T, x[:, 0], out=n), TypeError, "matmul|float32|int8"),
    (lambda x, n: aa.add(x, "1", out=x), TypeError, "add|U1"),
    (lambda x, n: aa.sum(x, dtype="text"), TypeError, "sum|'text'"),
    (lambda x, n: aa.var(x, correction="1"), TypeError, "var|'1'"),
    (lambda x, n: aa.var(x, correction=1, ddof=1), ValueError, "var|ddof"),
    (lambda x, n: aa.arange(300, dtype="uint8"), OverflowError, "arange|299|uint8"),
    (lambda x, n: aa.linspace(0, 300, dtype="uint8"), OverflowError, "linspace|300|uint8"),
    (lambda x, n: aa.full_like(n, 200), OverflowError, "full_like|200|int8"),
    (lambda x, n: aa.sum(x, 2), np.exceptions.AxisError, "sum|2"),
    (lambda x, n: aa.mean(x, (0, -2)), ValueError, "mean|(0, -2)"),
    (lambda x, n: aa.sum(x, True), TypeError, "sum|True"),
    (lambda x, n: aa.argmax(x, (0, 1)), TypeError, "argmax|(0, 1)"),
    (lambda x, n: aa.permute_dims(x, (0,)), ValueError, "permute_dims|(0,)|(2, 3)"),
    (lambda x, n: aa.expand_dims(x, 3), np.exceptions.AxisError, "expand_dims|3"),
    (lambda x, n: operator.setitem(x, (0, -4), 1), IndexError, "-4|size"),
    (lambda x, n: x[0, 0, 0], IndexError, "(2, 3)"),
    (lambda x, n: x[..., ...], IndexError, "ellipsis"),
    (lambda x, n: x[1.0], IndexError, "float"),
    (lambda x, n: x[aa.ones(())], IndexError, "float32"),
    (lambda x, n: aa.zeros(1, device="tpu"), aa.DeviceError, "zeros|'tpu'"),
    (lambda x, n: aa.asarray(x, device=0), aa.DeviceError, "asarray|0"),
    (lambda x, n: x.to_device("tpu"), aa.DeviceError, "to_device|'tpu'"),
    (lambda x, n: aa.add(x, 1, out=x, req="sum"), ValueError, "add|'sum'"),
    (lambda x, n: aa.add(x, 1, req="add"), ValueError, "add|out="),
    (lambda x, n: aa.add(x, 1, out=np.ones((2, 3))), TypeError, "add|ndarray"),
    (lambda x, n: operator.iadd(aa.broadcast_to(n, (2, 3)), 1), ValueError, "add|read-only"),
    (
        lambda x, n: operator.setitem(aa.broadcast_to(n, (2, 3))[0], 0, 1),
        ValueError,
        "assignment|read-only",
    ),
]


@pytest.mark.parametrize(("call", "error", "parts"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_raises_at_the_call(call, error, parts, path):
    x, n = aa.ones((2, 3)), aa.ones(3, "int8")
    versions = x.version, n.version
    with pytest.raises(error) as raised:
        call(x, n)
    assert [part for part in parts.split("|") if part not in str(raised.value)] == []
    assert (x.version, n.version) == versions
    assert_matches(x, np.ones((2, 3), "float32"))
    assert_matches(n, np.ones(3, "int8"))
