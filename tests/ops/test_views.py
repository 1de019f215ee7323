import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import aarray as aa
from tests.support.checks import assert_matches
from tests.support.dtype_rules import DTYPES

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=4) | st.just((2, 0, 3))


def numbered(shape):
    host = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    return host, aa.asarray(host)


def keys(shape):
    return hnp.basic_indices(shape, allow_newaxis=True)


def window(key):
    """The key with an ellipsis, so that it gives a view even of one element."""
    key = key if isinstance(key, tuple) else (key,)
    return key if ... in key else (*key, ...)


def some_view(data, host, x):
    key = window(data.draw(keys(host.shape)))
    axes = data.draw(st.permutations(range(host[key].ndim)))
    return host[key].transpose(axes), aa.permute_dims(x[key], axes)


@st.composite
def shapes_of_size(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(
            draw(st.sampled_from([n for n in range(1, size or 3) if size % n == 0] or [1]))
        )
        size //= shape[-1]
    return draw(st.permutations([*shape, draw(st.sampled_from([size, -1]))]))


@given(SHAPES, st.data())
def test_views_of_views_read_and_write_their_base(shape, data):
    base, x = numbered(shape)
    version = x.version
    host, view = some_view(data, *some_view(data, base, x))
    assert view.is_view and view.var is x.var and x.version == version
    assert_matches(view, host)
    view[...] = host[...] = -1 - host
    assert_matches(x, base)


@given(SHAPES, st.data())
def test_indexing_copies_only_a_single_element(shape, data):
    host, x = numbered(shape)
    key = data.draw(keys(shape))
    assert_matches(x[key], host[key])
    assert x[key].is_view == isinstance(host[key], np.ndarray)


@settings(max_examples=300)
@given(SHAPES, st.booleans(), st.data())
def test_reshape_is_a_view_exactly_when_numpys_is(shape, repeat, data):
    host, x = some_view(data, *numbered(shape))
    if repeat:
        host, x = np.broadcast_to(host, (2, *host.shape)), aa.broadcast_to(x, (2, *x.shape))
    wanted = data.draw(shapes_of_size(host.size))
    expected, result = host.reshape(wanted), x.reshape(wanted)
    assert_matches(result, expected)
    assert result.is_view == (np.shares_memory(expected, host) or not host.size)
    assert x.reshape(wanted, copy=True).var is not x.var
    if not result.is_view:
        with pytest.raises(ValueError, match="reshape: copy=False"):
            x.reshape(wanted, copy=False)


@settings(max_examples=200)
@given(SHAPES, st.sampled_from(DTYPES[1:]), st.data())
def test_view_as_another_dtype_works_exactly_when_numpys_does(shape, dtype, data):
    host, x = some_view(data, *numbered(shape))
    try:
        expected = host.view(dtype)
    except ValueError:
        with pytest.raises(ValueError, match=f"view: cannot see int32 .* as {dtype}"):
            x.view(dtype)
        return
    view = x.view(dtype)
    assert (view.var, view.shape, view.dtype) == (x.var, expected.shape, dtype)
    assert view.numpy().result().tobytes() == expected.tobytes()


@given(SHAPES, st.data())
def test_shares_memory_agrees_with_numpy(shape, data):
    base, x = numbered(shape)
    (a, first), (b, second) = some_view(data, base, x), some_view(data, base, x)
    assert aa.shares_memory(first, second) == np.shares_memory(a, b)
    assert not aa.shares_memory(first, x.copy())


@given(SHAPES, st.data())
def test_foreign_memory_is_shared_whatever_its_strides(shape, data):
    base, twin = numbered(shape)
    host, twin_view = some_view(data, base, twin)
    shared = aa.asarray(host, copy=False)
    assert aa.shares_memory(shared, base) == bool(host.size)
    shared += 100
    twin_view += 100
    shared.wait_to_read().result()
    assert_matches(twin, base)


def test_shares_memory_does_not_wait(gate):
    x = aa.zeros(6)
    aa.engine.push(gate.wait, writes=[x.var])
    pending = x + 1
    assert aa.shares_memory(pending[:3], pending[2:])
    assert not aa.shares_memory(pending[::2], pending[1::2])
    assert not aa.shares_memory(pending, x)


@pytest.mark.parametrize(
    "value", [7, 2.9, True, np.float64(-2.9), [1, 2, 3], [[1], [2]], np.ones((1, 1, 2, 3))], ids=str
)
def test_item_assignment_broadcasts_and_casts(value, path):
    host, x = numbered((4, 3))
    x[::-2] = host[::-2] = value
    assert_matches(x, host)


def test_item_assignment_from_an_overlapping_view(path):
    host, x = numbered((5, 5))
    for a in (host, x):
        a[1:] += a[:-1]
        a[...] = a.T
        a[::-1] = a
        a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
        a[2, 2] *= 3
        a[:] = a[1]
    assert_matches(x, host)


def test_an_augmented_item_assignment_is_one_write():
    x = aa.ones(4)
    version = x.version
    x[1:] -= 1
    assert x.version == version + 1
