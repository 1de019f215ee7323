"""What is recorded, what is kept, and what `backward` writes."""

import gc
import weakref

import numpy as np
import pytest

import aarray as aa
from aarray.autograd import grad, pause, record
from tests.support.arrays import counted, next_line
from tests.support.checks import assert_matches
from tests.support.leaves import MXNET, leaf, listed


@pytest.mark.parametrize("req", ["write", "add", "null"])
def test_requests_match_mxnet(req, mode):
    case = {key.split(".")[1]: MXNET[key] for key in MXNET if key.startswith(f"grad_{req}.")}
    a, b = leaf(case["a"], req=req), leaf(case["b"])
    for turn in (1, 2):
        with record():
            out = a * b + a * a
        out.backward(case[f"head_{turn}"]).result()
        assert_matches(b.grad, case[f"grad_b_{turn}"], tolerance=4)
        if req == "null":
            assert a.grad is None
        else:
            assert_matches(a.grad, case[f"grad_a_{turn}"], tolerance=4)


def test_a_gradient_is_fresh_from_a_pass_that_reaches_it_until_it_is_reset():
    used, unused = leaf([1.0]), leaf([1.0])
    with record():
        y = used * 2
    assert not used.grad_is_fresh
    y.backward(retain_graph=True)
    assert (used.grad_is_fresh, unused.grad_is_fresh) == (True, False)
    used.grad_is_fresh = False
    grad(y, used)
    assert not used.grad_is_fresh


def test_grad_touches_no_shared_gradient_and_gives_arrays_of_their_own():
    a, b, unused, head = leaf([1.0, 2.0]), leaf([3.0, 4.0]), leaf([5.0]), aa.ones(2)
    with record():
        y = a + b
        total = y.sum()
    for found in (grad(y, [a, b, unused], head), grad(total, [a, b, unused])):
        found[0] += 1
        assert [*map(listed, found)] == [[2, 2], [1, 1], [0]]
    assert (listed(head), a.grad.version) == ([1, 1], 0)


def test_grad_reaches_an_intermediate_and_a_view():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    with record():
        doubled = x * 2
        y = doubled * doubled
    assert [*map(listed, grad(y, [doubled, x[:, 1]]))] == [[[4, 8], [12, 16]], [16, 32]]


def test_detach_and_pause_make_constants():
    x = leaf([3.0])
    with record():
        with pause():
            paused = x * 1
        y = x * x.detach() * paused
    assert listed(grad(y, x)) == [9]
    assert x.detach().var is x.var


def test_a_second_pass_needs_retain_graph():
    x = leaf([3.0], req="add")
    with record():
        y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert listed(x.grad) == [12]
    with pytest.raises(aa.AarrayError, match=r"multiply.*retain_graph=True"):
        y.backward()


def test_higher_orders():
    x = leaf([2.0])
    with record():
        derivative = x**4
    for expected in (32, 48, 48, 24):
        derivative = grad(derivative, x, create_graph=True)
        assert listed(derivative) == [expected]


@pytest.mark.parametrize("size", [1, 1 << 17])
def test_an_overwritten_input_is_refused_with_both_lines(size):
    x, scale = leaf(np.ones(size)), aa.ones(size)
    with record():
        used = next_line()
        y = x * scale
    overwritten = next_line()
    scale += 1
    scale += 1
    with pytest.raises(aa.AarrayError) as refusal:
        y.backward()
    assert f"{used}, needs an input, which was overwritten at " in str(refusal.value)
    assert f"{overwritten}. " in str(refusal.value)
    assert x.grad.version == 0


def test_an_input_that_no_rule_needs_may_change_and_is_not_kept():
    x, scale = leaf([1.0]), aa.asarray([2.0])
    with record():
        scaled = x * scale
        y = aa.exp(scaled + 1)
    memory = weakref.ref(scaled.var)
    del scaled
    assert memory() is None
    x += 1
    assert listed(grad(y, x)) == pytest.approx([2 * np.exp(3)])


def test_the_tape_goes_with_its_result_without_the_collector():
    x = leaf([1.0])
    gc.disable()
    try:
        with record():
            y = aa.tanh(x)
        memory = weakref.ref(y.var)
        del y
        assert memory() is None
    finally:
        gc.enable()


def test_a_long_chain_needs_no_recursion():
    y = x = leaf([1.0])
    with record():
        for _ in range(5000):
            y = y + x
    assert listed(grad(y, x)) == [5001]


def test_the_backward_pass_fuses():
    x = leaf(np.ones(1 << 18, np.float32))
    with record():
        y = aa.tanh(x * 2) * 3
    y.wait_to_read().result()
    with counted() as change:
        y.backward().result()
    assert change["fused"] > 0
    assert_matches(x.grad, np.full(x.shape, 6 / np.cosh(2) ** 2, np.float32), tolerance=8)


def written_by_rows(xp, x):
    out = xp.zeros((3, 2), "f8")
    for row in range(3):
        out[row] = x[row] * x[row - 1]
    return out


def changed_through_views(xp, x):
    y = x * 2
    column = y[:, 0]
    y[1:] *= y[:-1]
    y.T[1, ::2] = 7
    column += x[:, 1] ** 2
    return y.T @ x


def overwritten_whole(xp, x):
    y = xp.sin(x)
    kept = y + 0
    y.T[...] = x[0, :, None]
    xp.exp(y, out=y)
    return y * kept


def with_out_and_req(xp, x):
    total = x[:2] + 1
    if xp is np:
        return total + x.T @ x + x[0] * x[1]
    aa.matmul(x.T, x, total, req="add")
    aa.multiply(x[0], x[1], total, req="add")
    return aa.add(x[0], x[1], total, req="null")


def through_views(xp, x):
    repeated = xp.broadcast_to(x[::-1, None, 1:], (3, 4, 2))
    return repeated * x.T.reshape(-1)[:2] + xp.diagonal(x) * xp.flip(x)[:, None]


LEAVES = {
    "plain": aa.asarray,
    "reshaped": lambda host: aa.asarray(np.append(host, 0))[:6].reshape(3, 2),
    "transposed": lambda host: aa.asarray(host.T).T,
    "wrapped backwards": lambda host: aa.asarray(np.repeat(host[::-1], 2, 0)[::-2], copy=False),
}


@pytest.mark.parametrize("make", LEAVES.values(), ids=LEAVES)
@pytest.mark.parametrize(
    "function",
    [written_by_rows, changed_through_views, overwritten_whole, with_out_and_req, through_views],
)
def test_views_and_writes_in_place_to_second_order(function, make):
    host, direction = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 2))

    def loss(step):
        return np.sum(function(np, host + step * direction) ** 2)

    x = leaf(make(host))
    with record():
        first = grad((function(aa, x) ** 2).sum(), x, create_graph=True)
        slope = (first * direction).sum()
    bend = (grad(slope, x) * direction).sum()
    h = 1e-4
    assert float(slope) == pytest.approx((loss(h) - loss(-h)) / (2 * h), 1e-6)
    assert float(bend) == pytest.approx((loss(h) - 2 * loss(0) + loss(-h)) / h**2, 1e-5)


def test_casts_and_device_copies_pass_the_gradient_back():
    x = leaf(aa.ones(2, aa.float16, device="cpu_pinned"))
    with record():
        y = x.astype(aa.float64).to_device("cpu_pinned") * 3 + x.astype(aa.int8)
    assert_matches(grad(y, x), np.float16([3, 3]))


def test_apply_takes_a_gradient_of_your_own():
    x, scale = leaf([1.0, 2.0]), leaf([3.0])
    with record():
        y = aa.apply(np.multiply, x, scale, grad=lambda g, y, x, scale: [g * scale, None])
    y.backward([1.0, 10.0])
    assert (listed(x.grad), listed(scale.grad)) == ([3, 30], [0])


def overwrite_unrecorded(x):
    y = x * 2
    with pause():
        y[0] = 0
    return y + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: aa.nextafter(x, 9), r"nextafter, called at .*test_tape.py:\d+, has no gradient"),
        (lambda x: aa.apply(np.sin, x), "apply.*has no gradient: give it one with grad="),
        (lambda x: x.view(aa.float16) * 2, "view of float32 as float16"),
        (overwrite_unrecorded, r"changed at .*test_tape.py:\d+ by a write that was not recorded"),
    ],
)
def test_what_has_no_gradient_says_so_only_if_one_must_pass(function, message):
    x, other = leaf([1.0]), leaf([1.0])
    with record():
        y = function(x).sum() + other
    assert listed(grad(y, other)) == [1]
    with pytest.raises(aa.AarrayError, match=message):
        y.backward()
    assert not other.grad_is_fresh


def test_mistakes_are_named():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="not recorded"):
        (x * 2).backward()
    with pytest.raises(TypeError, match=r"attach_grad.*int64"):
        leaf([1])
    with pytest.raises(ValueError, match="'sum'"):
        x.attach_grad("sum")
    with pytest.raises(ValueError, match="broadcast"):
        aa.broadcast_to(x, (2, 2)).attach_grad()
    with record():
        y = aa.apply(np.sin, x, grad=lambda g, y, x: g[:1])
        with pytest.raises(aa.AarrayError, match="write to an array that has attach_grad"):
            x[:1] += 1
        with pytest.raises(ValueError, match=r"add.*\(2,\).*\(3,\)"):
            aa.add(x, x, aa.zeros(3))
    with pytest.raises(ValueError, match=r"head has shape \(3,\)"):
        y.backward([1, 2, 3])
    with pytest.raises(ValueError, match=r"xs\[1\]"):
        grad(y, [x, aa.ones(2)])
    with pytest.raises(ValueError, match=r"grad returned shape \(1,\)"):
        y.backward()
    assert x.version == 0


@pytest.mark.parametrize(
    "call", [lambda s: aa.add(s, [[1, s]]), lambda s: aa.arange(s), lambda s: aa.sum((s, s))]
)
def test_a_recorded_array_is_never_read_as_plain_numbers_in_silence(call):
    s = leaf(2.0)
    with record():
        assert float(call(s.detach()).sum()) > 0
        with pytest.raises(TypeError, match="would lose its gradient"):
            call(s)


def test_earlier_views_follow_a_result_that_becomes_a_leaf():
    x = leaf([1.0, 2.0])
    with record():
        y = x * 2
    first = y[:1]
    y.attach_grad()
    with record():
        z = first * 3
    z.backward()
    assert (listed(y.grad), listed(x.grad)) == ([3, 0], [0, 0])


@pytest.mark.parametrize("block", [record, pause])
def test_a_block_is_not_a_decorator(block):
    with pytest.raises(TypeError, match="not a decorator"):

        @block()
        async def train(): ...


def test_mistaken_arguments_name_the_call():
    x = leaf([1.0])
    with pytest.raises(TypeError, match=r"grad: .*complex"):
        grad(x, x, aa.asarray([1j]))
    with pytest.raises(TypeError, match="grad: y must be one Array, not list"):
        grad([x], x)
    with pytest.raises(ValueError, match=r"attach_grad: .*'coo'"):
        x.attach_grad(stype="coo")
