"""Sorting, searching and sets."""

import operator

import numpy as np

import aarray as aa
from tests.ops.table import SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import FLOAT64, boolean, index, kind, same

AXES = {"shapes": SHAPES_WITH_AXES, "special": True}
SIZED = {"data_dependent": True, "special": True}


def sparse(d):
    return [np.where(d(dtype=bool), d(), np.zeros((), d.dtype))]


def ordered(d, length=7):
    return np.sort(d((length,)).astype(complex if kind(d.dtype) == "c" else float)).astype(d.dtype)


def unique(*fields):
    """Only `unique_all` sorts stably, which fixes the order of NaNs."""
    return lambda x: operator.attrgetter(*fields)(np.unique_all(x))


def kth_value(x):
    return np.sort(x)[..., -1:]


def topk(x, k, axis=-1, largest=True):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaNs share the highest.
    indices = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


TOP = {"kinds": "biuf", "reference": topk, "dtype": (same, index), "special": True}

CASES = [
    Case("topk", lambda d: [d(), 2, 1], shapes=[(2, 33, 2), (1, 2), (0, 3)], **TOP),
    Case("topk", lambda d: [d(), 2, -1, False], shapes=[(2, 32), (5,)], **TOP),
    Case("sort", lambda d: [d(), 1], **AXES),
    Case("sort", lambda d: [d(), None], only="f"),
    Case("argsort", options={"axis": 0, "stable": True}, dtype=index, **AXES),
    # Only the chosen place is fixed.
    Case("partition", call=lambda x: aa.partition(x, -1)[..., -1:], reference=kth_value, **AXES),
    Case(
        "argpartition",
        call=lambda x: aa.take_along_axis(x, aa.argpartition(x, -1)[..., -1:]),
        reference=kth_value,
        **AXES,
    ),
    Case("nonzero", sparse, dtype=index, shapes=[(3, 4, 5), (4,), (2, 0)], **SIZED),
    Case("flatnonzero", sparse, dtype=index, **SIZED),
    Case("argwhere", sparse, dtype=index, **SIZED),
    Case("count_nonzero", sparse, dtype=index, special=True),
    Case(
        "count_nonzero", sparse, {"axis": (0, 2), "keepdims": True}, only="f", dtype=index, **AXES
    ),
    Case("searchsorted", lambda d: [ordered(d), d(), "right"], dtype=index, special=True),
    Case("digitize", lambda d: [d(), ordered(d)], kinds="biuf", dtype=index),
    Case("digitize", lambda d: [d(), ordered(d)[::-1], True], only="if", dtype=index),
    Case("bincount", lambda d: [d(low=0)], kinds="biu", dtype=index, shapes=[(9,), (0,)], **SIZED),
    Case(
        "bincount",
        lambda d: [d(low=0, dtype="uint8"), d(), 7],
        kinds="biuf",
        reference=lambda x, weights, least: np.bincount(x.astype(int), weights, least),
        dtype=lambda dtype: dtype if kind(dtype) == "f" else FLOAT64,
        shapes=[(9,), (0,)],
        data_dependent=True,
    ),
    Case("unravel_index", lambda d: [d(low=0, high=23), (2, 3, 4)], kinds="iu", dtype=index),
    Case("unravel_index", lambda d: [d(low=0, high=23), (2, 3, 4), "F"], only="i", dtype=index),
    Case("unique_values", reference=unique("values"), **SIZED),
    Case("unique_counts", reference=unique("values", "counts"), dtype=(same, index), **SIZED),
    Case(
        "unique_inverse",
        reference=unique("values", "inverse_indices"),
        dtype=(same, index),
        **SIZED,
    ),
    Case("unique_all", dtype=(same, index, index, index), **SIZED),
    Case(
        "unique", lambda d: [d(), True, True, True], only="f", dtype=(same, *[index] * 3), **SIZED
    ),
    Case(
        "unique",
        lambda d: [np.round(d(low=0, high=1, dtype=float)).astype(d.dtype), True, True, True, 1],
        dtype=(same, index, index, index),
        shapes=[(2, 9, 1), (2, 0, 3), (0, 2)],
        data_dependent=True,
    ),
    Case("isin", lambda d: [d(), d((3,))], dtype=boolean, special=True),
    Case("isin", lambda d: [d(), d((4, 5), 0)], {"invert": True}, dtype=boolean, special=True),
]
