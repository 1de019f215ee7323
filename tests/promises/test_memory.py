"""Promise 10: foreign memory is copied unless you ask to share it."""

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import N, flush, pending, stall_kernels

OVER_8_MB = 2_100_000  # float32 values.

USES = {
    "asarray": lambda x, h: aa.asarray(h),
    "operator": lambda x, h: x * h,
    "reflected": lambda x, h: h * x,
    "in place": lambda x, h: x.__imul__(h),
    "item assignment": lambda x, h: (x.__setitem__(..., h), x)[1],
    "copyto": lambda x, h: aa.copyto(x, h),
    "assign": lambda x, h: (aa.assign([x], [h]), x)[1],
    "add_n": lambda x, h: aa.add_n([x, h, -1]),
    "apply": lambda x, h: aa.apply(np.multiply, x, h),
    "full": lambda x, h: aa.full(h.shape, h),
}
uses = pytest.mark.parametrize("use", USES.values(), ids=USES)
shares = pytest.mark.parametrize(
    "share", [lambda h: aa.asarray(h, copy=False), aa.from_dlpack], ids=["asarray", "dlpack"]
)


@uses
@pytest.mark.parametrize("size", [1, OVER_8_MB])
def test_promise_10_a_numpy_operand_counts_with_its_value_at_the_call(gate, use, size):
    h = np.full(size, 2, np.float32)
    result = use(pending(gate, shape=size), h)
    h[...] = 0
    gate.set()
    assert (np.asarray(result) == 2).all()


def test_promise_10_a_numpy_index_counts_with_its_value_at_the_call(gate):
    x, index = pending(gate) * aa.arange(N), np.array(3)
    picked, rest = x[index], x[index:]
    x[index] = -1
    index[...] = 0
    gate.set()
    assert (float(picked), rest.tolist().result()[:2]) == (3, [-1, 4])


@shares
@pytest.mark.parametrize(
    "pick", [lambda h: h, lambda h: h.T, lambda h: h[::-2, 1:], lambda h: h[1, 1, ...]]
)
def test_promise_10_sharing_on_request_goes_both_ways(path, share, pick):
    h, expected = np.arange(20.0).reshape(4, 5), np.arange(20.0).reshape(4, 5)
    x = share(pick(h))
    h += 100
    x *= 2
    x.wait_to_read().result()
    expected += 100
    pick(expected)[...] *= 2
    np.testing.assert_array_equal(h, expected)


def test_promise_10_memory_that_cannot_be_shared_is_refused():
    with pytest.raises(ValueError, match="copy=False"):
        aa.asarray(np.ones(N), "float32", copy=False)
    h = np.ones(N)
    h.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        aa.asarray(h, copy=False)[1:] += 1


async def test_promise_10_copy_from_copies_off_the_loop_and_borrows_until_done(gate):
    x, h = await aa.zeros(OVER_8_MB), np.zeros(OVER_8_MB, np.float32)
    stall_kernels(gate)
    task = x.copy_from(h)  # A warning would be an error.
    h[...] = 1
    gate.set()
    await task
    h[...] = 2
    assert (await x.numpy() == 1).all()


@uses
async def test_promise_10_copying_over_8_mb_on_a_loop_warns_and_names_the_remedies(use):
    x, h = aa.ones(OVER_8_MB), np.ones(OVER_8_MB, np.float32)
    with pytest.warns(aa.BlockingWarning, match="copy=False.*from_dlpack.*copy_from") as found:
        use(x, h)
    assert [warning.filename for warning in found] == [__file__]


async def test_promise_10_smaller_copies_and_sharing_do_not_warn(recwarn):
    h = np.ones(OVER_8_MB, np.float32)
    for x in (aa.asarray(h[:2_000_000]), aa.asarray(h, copy=False), aa.from_dlpack(h)):
        await x.numpy()
    assert not recwarn.list


@shares
def test_promise_10_shared_memory_is_never_cached(path, share):
    h = np.ones(N)
    x = share(h)
    assert float(aa.sum(x * 2)) == 2 * N
    h[...] = 3
    assert (x.version, float(aa.sum(x * 2))) == (0, 6 * N)


@shares
def test_promise_10_shared_memory_is_never_pooled_or_used_as_scratch(tiny_tiles, share):
    h = np.ones(N, np.float32)
    y = (share(h) + 1) * 2
    assert y.tolist().result() == [4] * N
    flush().result()
    others = [aa.full(N, 7.0) for _ in range(8)]
    assert [float(aa.max(other)) for other in others] == [7] * 8
    assert h.tolist() == [1] * N


def test_promise_10_one_call_on_two_wrappers_of_one_buffer_gives_numpys_answer(path):
    h, expected = np.arange(64.0), np.arange(64.0)
    target, source = aa.asarray(h[1:], copy=False), aa.asarray(h[:-1], copy=False)
    target += source
    aa.assign([target], [source], req="add")
    target.copy_from(h[-2::-1]).result()
    for _ in range(2):
        expected[1:] += expected[:-1]
    expected[1:] = expected[-2::-1].copy()
    np.testing.assert_array_equal(h, expected)
