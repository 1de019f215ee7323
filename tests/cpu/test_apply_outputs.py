"""`apply` with keyword arguments and several results."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray import autograd
from tests.support.arrays import KernelError, counted, failed, pending

SOS = scipy.signal.butter(4, 0.2, output="sos")
SIGNAL = np.sin(np.arange(64.0))


def sosfilt(x, *, zi):
    return scipy.signal.sosfilt(SOS, x, zi=zi)


def test_a_filter_carries_its_state_from_frame_to_frame(mode):
    state, parts = aa.zeros((2, 2), "float64"), []
    for frame in SIGNAL.reshape(4, 16):
        part, state = aa.apply(sosfilt, frame, zi=state, outputs=2)
        parts.append(part)
    assert_allclose(np.concatenate([*map(np.asarray, parts)]), scipy.signal.sosfilt(SOS, SIGNAL))


def test_keyword_arrays_count_with_their_values_at_the_call(gate):
    x, y, host = pending(gate, shape=2), aa.ones(2), np.ones(2)
    labels, log = np.array(["a"]), []

    def total(a, *, b, more, names, notes, fn):
        notes.append((names is labels, b.flags.writeable, fn))
        return a + b + more["host"][0]

    z = aa.apply(total, x, b=y, more={"host": [host]}, names=labels, notes=log, fn=1.5)
    y += 1
    host += 1
    gate.set()
    assert_array_equal(z, [3, 3])
    assert log == [(True, False, 1.5)]


def test_a_failed_keyword_array_fails_every_result():
    for y in aa.apply(lambda *, x: (x, x), x=failed(), outputs=2):
        with pytest.raises(KernelError):
            np.asarray(y)


def test_without_outputs_a_tuple_is_one_array():
    assert_array_equal(aa.apply(lambda x: (x, x), [1, 2]), [[1, 2], [1, 2]])
    (only,) = aa.apply(lambda x: [x], [1, 2], outputs=1)
    assert_array_equal(only, [1, 2])


def test_shapes_and_dtypes_that_are_given_are_known_at_the_call(gate):
    x = pending(gate, shape=4)
    a, b = aa.apply(lambda v: (v, 3), x, outputs=2, shape=[4, ()], dtype=["float32", "int8"])
    c, d = aa.apply(lambda v: (v, v[:1]), x, outputs=2, shape=[4, None], dtype="float32")
    assert (a.shape, b.shape, b.dtype, c.shape, d.dtype) == ((4,), (), "int8", (4,), "float32")
    gate.set()
    assert (b.item().result(), d.shape) == (3, (1,))


def test_results_share_no_memory_and_one_is_enough_to_keep_the_call(gate):
    a, b = aa.apply(lambda x: (x, x), pending(gate, shape=2), outputs=2)
    kept = aa.apply(lambda x: (x, -x), a, outputs=2)[1]
    gate.set()
    a += 1
    assert_array_equal(aa.stack([a, b, kept]), [[2, 2], [1, 1], [-1, -1]])


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (np.ones((2, 3)), TypeError, "returned one ndarray"),
        ((1, 2, 3), ValueError, "returned 3 values"),
        ((1, None), TypeError, "output 1: the function returned None"),
        ((1, [2]), ValueError, r"output 1: the result has shape \(1,\)"),
    ],
)
def test_a_mismatch_fails_every_result(returned, error, message):
    for y in aa.apply(lambda: returned, outputs=2, shape=[(), ()]):
        with pytest.raises(error, match=message):
            np.asarray(y)


@pytest.mark.parametrize(
    ("error", "given"),
    [
        (ValueError, {"outputs": 0}),
        (TypeError, {"outputs": 2.0}),
        (TypeError, {"outputs": True}),
        (ValueError, {"outputs": 2, "shape": 2}),
        (ValueError, {"outputs": 2, "dtype": ["int8"]}),
    ],
)
def test_a_mistake_is_raised_at_the_call(error, given):
    with counted() as change, pytest.raises(error, match=r"apply: .*outputs"):
        aa.apply(np.modf, [1, 2], **given)
    assert change["queued"] == 0


@pytest.mark.parametrize("outputs", [1, 2])
def test_grad_gets_tuples_and_the_keyword_arguments(outputs):
    def grad(heads, results, x, *, by, times):
        assert (type(heads), len(heads), len(results)) == (tuple, outputs, outputs)
        return sum(heads) * by * times

    def scaled(x, *, by, times):
        return [x * by * times] * outputs

    x = aa.ones(2)
    x.attach_grad()
    with autograd.record():
        ys = aa.apply(scaled, x, by=aa.asarray([1.0, 2]), times=3, outputs=outputs, grad=grad)
    ys[-1].backward()
    assert_array_equal(x.grad, [3, 6])


def test_a_keyword_array_never_loses_its_gradient_in_silence():
    x = aa.ones(2)
    x.attach_grad()
    with autograd.record():
        with pytest.raises(TypeError, match="by position"):
            aa.apply(lambda *, v: v, v=x, grad=lambda head, y, v: [])
        y = aa.apply(lambda *, v: v, v=x)
    with pytest.raises(aa.AarrayError, match="no gradient"):
        y.backward()


def test_a_compiled_function_gives_it_each_calls_arrays_and_floats(mode):
    offset = np.zeros(16)

    def shaped(x, *, zi, gain, limits, plus):
        y, state = sosfilt(x, zi=zi)
        return np.clip(y * gain, *limits) + plus, state

    def step(frame, state, gain):
        how = {"outputs": 2, "shape": [16, (2, 2)], "dtype": "float64"}
        y, new = aa.apply(
            shaped, frame, zi=state, gain=gain, limits=(-gain / 9, 1), plus=offset, **how
        )
        state[...] = new
        return y

    compiled, ours, theirs = aa.compile(step), *(aa.zeros((2, 2), "float64") for _ in range(2))
    for gain, frame in enumerate(SIGNAL.reshape(4, 16), 1):
        offset += 1
        assert_array_equal(compiled(frame, ours, gain / 2), step(frame, theirs, gain / 2))
