import numpy as np
import pytest

import aarray as aa
from tests.support.sparse import SPARSE, STYPES, expect, fallbacks, scattered, stored


def test_slices_and_transposes_are_views_that_submit_nothing(mode):
    host = scattered((6, 4))
    x = stored(host, "csr")
    x.wait_to_read().result()
    before = aa.stats()
    rows, turned = x[1:4], x.T
    assert [aa.stats()[key] for key in ("inline", "queued")] == [before["inline"], before["queued"]]
    assert rows.var is turned.var is x.var and aa.shares_memory(rows, turned)
    snapshot = rows.copy()
    expect(snapshot, host[1:4], "csr")
    x *= 2
    rows += snapshot
    turned[:, 4:] = 7
    host *= 2
    host[1:4] *= 1.5
    host[4:] = 7
    for view, wanted in ((x, host), (rows, host[1:4]), (turned, host.T), (turned.T, host)):
        expect(view, wanted, "csr")


@pytest.mark.parametrize("stype", SPARSE)
def test_forward_slices_need_no_fallback(stype):
    host = scattered((7, 5))
    x = stored(host, stype)
    for key in np.s_[2:5, 3:3, 1::2, ::9, -2:, :]:
        expect(x[key], host[key], stype)
    for key in np.s_[2, -1, (0, 1), (3, slice(1, 4))]:
        expect(x[key] + 1, host[key] + 1, "default")
    if stype == "csr":
        expect(x[1:, 1::2].T * 2, host[1:, 1::2].T * 2, "csr")
        expect(x[:, 2], host[:, 2], "default")


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("value", [0, 2.5, [0, 1, 0], [[1], [0]]])
def test_filling(stype, value):
    x = stored(np.ones((2, 3), "f4"), stype)
    x[...] = value
    wanted = np.broadcast_to(value, (2, 3))
    expect(x, wanted, stype)
    assert x.nnz().result() == stored(wanted, stype).nnz().result()


def random_view(rng, host):
    """A function that takes the same view of an ndarray and an Array."""

    def entry(length):
        if length and rng.random() < 0.2:
            return int(rng.integers(length))
        ends = [None if rng.random() < 0.5 else int(rng.integers(length + 1)) for _ in "ab"]
        return slice(*ends, int(rng.choice([1, 1, 1, 2, -1])))

    key = (*(entry(n) for n in host.shape[: rng.integers(host.ndim + 1)]), ...)
    views = [lambda x: x[key]] * 4 + [lambda x: x.T] * 2 + [lambda x: x[None]]
    if host.flags.c_contiguous:
        views += [lambda x: x.reshape(-1), lambda x: x.reshape(host.shape[::-1])]
    return views[rng.integers(len(views))]


@pytest.mark.parametrize("stype", SPARSE)
def test_any_view_reads_and_writes_as_a_dense_one_does(stype):
    rng = np.random.default_rng(0)
    for seed in range(400):
        shape = rng.choice([0, 1, 2, 4, 6, 6], 2 if stype == "csr" else rng.integers(1, 4))
        part = host = scattered(tuple(shape), seed=seed)
        view = x = stored(host, stype)
        with fallbacks():
            for _ in range(rng.integers(1, 4)):
                take = random_view(rng, part)
                part, view = take(part), take(view)
            expect(view, part, view.stype)
            expect(view.copy(), part, view.stype)
            other = scattered(part.shape, seed=seed + 1) if part.ndim else np.float32(3)
            source = stored(other, STYPES[seed % 3] if part.ndim == 2 else "default")
            if seed % 2:
                view += source
                part += other
            else:
                view[...], part[...] = source, other
        expect(x, host, stype)
