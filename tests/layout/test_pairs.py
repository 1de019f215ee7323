"""Reorder, copy and sum, between every pair of layouts."""

import numpy as np
import pytest

import aarray as aa
from tests.support.layouts import SHAPE, TAGS, check, laid, values

FORMS = [
    lambda x: x,
    lambda x: x.reshape(6, -1),
    lambda x: x.reshape(-1)[7:100:3],
    lambda x: x[1:, 9:2:-2].T,
]
SUMS = [lambda a, b, **to: aa.add(a, b, **to), lambda a, b, **to: aa.add_n([a, b], **to)]


@pytest.fixture(autouse=True)
def serial(engine_settings):
    aa.configure(mode="serial")


@pytest.mark.parametrize("second", TAGS)
@pytest.mark.parametrize("first", TAGS)
def test_every_pair(first, second):
    a, b = values(), values(start=1000)
    x, y = laid(a, first), laid(b, second)
    check(x.to_layout(second), a, second)
    moved = x.copy()
    check(moved, a, first)
    moved.reorder(second)
    check(moved, a, second)

    for total in SUMS:
        check(total(x, y), a + b, first if first == second else None)
    for form in FORMS:
        target, expected = y.copy(), b.copy()
        aa.copyto(form(target), form(x))
        form(expected)[...] = form(a)
        check(target, expected, second)
        for total in SUMS:
            np.testing.assert_array_equal(total(form(x), form(y)), form(a + b))
            for req, kept, added in [("write", 0, 1), ("add", 1, 1), ("null", 1, 0)]:
                for other in (y, target):  # The second is in place.
                    sums = form(a) + form(b if other is y else expected)
                    total(form(x), form(other), out=form(target), req=req)
                    form(expected)[...] = kept * form(expected) + added * sums
                check(target, expected, second)


@pytest.mark.parametrize("tag", TAGS[1:])
def test_views_taken_before_a_reorder(tag, tiny_tiles):
    host = values(dtype="int32")
    x = aa.asarray(host)
    forms = [
        *FORMS,
        lambda x: x[2, 9, 1, 2, ...],
        lambda x: x[:, 8:, :, ::-1],
        lambda x: x[:, :0],
        lambda x: x.reshape(3, 5, 2, 6)[:, 1:4],
        lambda x: x.view("int8")[1, 3:5, :, 1:7],
        lambda x: x.reshape(-1)[1:-1].view("int64")[40:50],
    ]
    views = [form(x) for form in forms]
    x.reorder(tag)
    for form, view in zip(forms, views, strict=True):
        view += 1
        form(host)[...] += 1
        np.testing.assert_array_equal(view, form(host))
        check(x, host, tag)
    np.testing.assert_array_equal(aa.diagonal(x, 1, 1, 3), np.diagonal(host, 1, 1, 3))
    np.testing.assert_array_equal(aa.broadcast_to(x[1], SHAPE), np.broadcast_to(host[1], SHAPE))
