import operator

import numpy as np
import pytest

import aarray as aa
from tests.support import operators as table
from tests.support.sparse import SPARSE, expect, fallbacks, huge_csr, scattered, stored

HOST = scattered((4, 4), seed=3)


def test_one_warning_for_each_operator_and_storage_types():
    c, r, d = (stored(HOST, stype) for stype in (*SPARSE, "default"))
    with fallbacks() as caught:
        for _ in range(2):
            for other in (c, r, d):
                expect(aa.maximum(c, other), HOST, "default")
    assert [str(each.message).partition(" here")[0] for each in caught] == [
        f"maximum has no sparse kernel for (csr, {stype})" for stype in (*SPARSE, "default")
    ]
    assert {each.filename for each in caught} == {__file__}
    assert 'tostype("default")' in str(caught[0].message)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("einsum", lambda xp, x: xp.einsum("ij,kj,kl->li", x, x, x)),
        ("kron", lambda xp, x: xp.kron(x, x)),
        ("matrix_power", lambda xp, x: xp.linalg.matrix_power(x, 3)),
        ("median", lambda xp, x: np.median(x, axis=0)),
        ("reshape", lambda xp, x: x.reshape(2, 8) + 1),
        ("flatten", lambda xp, x: x.flatten()),
        ("indexing", lambda xp, x: x[[2, 0]]),
        ("indexing", lambda xp, x: x[::-1]),
        ("matmul", lambda xp, x: x @ x),
        ("apply", lambda xp, x: np.cumsum(x) if xp is np else aa.apply(np.cumsum, x)),
    ],
)
@pytest.mark.parametrize("stype", SPARSE)
def test_a_function_warns_once_under_its_own_name(name, function, stype):
    with fallbacks() as caught:
        expect(function(aa, stored(HOST, stype)), function(np, HOST), "default")
    assert [str(each.message).split()[0] for each in caught] == [name.replace("flatten", "reshape")]


def test_a_warning_that_is_an_error_changes_nothing_and_comes_every_time():
    x = stored(HOST, "csr")
    for _ in range(2):
        with pytest.raises(aa.StorageFallbackWarning, match="exp"):
            aa.exp(x, out=x)
    assert x.version == 0


@pytest.mark.parametrize("stype", SPARSE)
def test_writes_to_a_sparse_target(stype):
    for write in (
        lambda xp, x: operator.setitem(x, ([0, 3], [1, 1]), 9),
        lambda xp, x: operator.setitem(x, x > 2, 0),
        lambda xp, x: operator.setitem(x, np.s_[:, 1], 5),
        lambda xp, x: x.sort(),
        lambda xp, x: x[1:3].sort(),
        lambda xp, x: xp.matmul(xp.asarray(HOST), xp.asarray(HOST), out=x),
        lambda xp, x: xp.maximum(x, 1, out=x),
    ):
        x, wanted = stored(HOST, stype), HOST.copy()
        with fallbacks() as caught:
            write(aa, x)
        write(np, wanted)
        expect(x, wanted, stype)
        assert len(caught) == 1


@pytest.mark.parametrize(
    "call",
    [
        aa.exp,
        aa.max,
        lambda x: x + 1,
        lambda x: x.T @ x,
        lambda x: x.sort(),
        lambda x: x.tostype("default"),
        lambda x: aa.apply(np.sum, x),
        lambda x: x.numpy().result(),
        lambda x: x.fill(1).wait_to_read().result(),
    ],
)
def test_a_dense_copy_that_cannot_fit_is_a_clear_error(call):
    with pytest.raises(
        MemoryError, match=r"shape \(100000\d*, 100000\d*\) in dense form needs .* GB"
    ):
        call(huge_csr())


@pytest.mark.parametrize("stype", SPARSE)
def test_calls_that_need_dense_memory_say_so(stype):
    x = stored(HOST, stype)
    for call in (x.read, x.write, x[1].write, lambda: aa.hold([x]), lambda: x.copy_from(HOST)):
        with pytest.raises(TypeError, match=f"stored as {stype}"):
            call()
    with pytest.raises(BufferError, match=f"stored as {stype}"):
        np.from_dlpack(x)
    np.testing.assert_array_equal(np.asarray(x), HOST)
    np.testing.assert_array_equal(x.numpy(out=np.empty((4, 4))).result(), HOST)
    assert float(x[:1].sum()) == HOST[0].sum()
    assert not aa.shares_memory(x, x.copy())


@pytest.mark.parametrize("stype", SPARSE)
def test_every_function_takes_sparse_operands(stype):
    def sparse(host):
        return stored(
            host, stype if (host.ndim == 2 if stype == "csr" else host.ndim) else "default"
        )

    for case in table.CASES:
        if case.name in ("ascontiguousarray", "shares_memory"):  # These are about memory.
            continue
        kinds = set(case.kinds) & set(case.only)
        dtype = np.dtype(
            next(t for t in ("f8", "i8", "c16", "?", "u8") if np.dtype(t).kind in kinds)
        )
        given = table.arguments(case, case.shapes[0], dtype)
        with fallbacks() as caught, np.errstate(all="ignore"):
            result = table.run(case, given, sparse)
        if case.call is None:  # Otherwise it is several calls.
            assert len(caught) <= 1, (case.name, [str(each.message) for each in caught])
        wanted = table.reference(case, given, dtype)
        for ours, theirs in zip(flattened(result), flattened(wanted), strict=True):
            np.testing.assert_allclose(np.asarray(ours), theirs, 1e-5, 1e-5, err_msg=case.name)


def flattened(result):
    is_several = isinstance(result, tuple | list)
    return [leaf for part in result for leaf in flattened(part)] if is_several else [result]
