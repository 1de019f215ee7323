"""What MXNet 1.9.1 was seen to do, and where aarray departs from it on purpose."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import aarray as aa
from tests.support.sparse import expect, fallbacks, stored

DATA = Path(__file__).parent.parent / "data"
RECORD = json.loads((DATA / "storage_types.json").read_text())
FORMATS = json.loads((DATA / "ops.json").read_text())["check_format"]
LETTERS = {"default": "D", "csr": "C", "row_sparse": "R"}


def operators(xp):
    """MXNet's spellings, in aarray's or NumPy's."""

    def cast_storage(a, stype):
        return a if xp is np else a.tostype(stype)

    def dot(a, b, transpose_a=False, transpose_b=False, forward_stype=None):
        out = forward_stype and xp.zeros((4, 4), "float32")
        return xp.matmul(a.T if transpose_a else a, b.T if transpose_b else b, out=out)

    def retain(a, rows):
        return a * np.isin(range(4), rows)[:, None] if xp is np else aa.sparse.retain(a, rows)

    def cut(a, begin, end, step=(1, 1)):
        return a[tuple(map(slice, begin, end, step))]

    def copyto(a, b):
        if isinstance(b, str):
            return a if xp is np else a.to_device(b)
        xp.copyto(b, a)
        return b

    names = ("maximum", "minimum", "negative", "abs", "sqrt", "square", "exp", "clip", "sum")
    binary = {"add": xp.add, "sub": xp.subtract, "mul": xp.multiply, "div": xp.divide}
    return SimpleNamespace(
        **{name: getattr(xp, name) for name in names},
        **{f"{form}_{n}": f for form in ("elemwise", "broadcast") for n, f in binary.items()},
        relu=lambda a: xp.maximum(a, 0),
        add_n=lambda *terms: sum(terms) if xp is np else aa.add_n(terms),
        sparse=SimpleNamespace(retain=retain),
        array=xp.asarray,
        slice=cut,
        cast_storage=cast_storage,
        dot=dot,
        copyto=copyto,
    )


def run(case, xp):
    call = case["call"].replace("mx.cpu(1)", "'cpu_pinned'")
    call = call.replace("a.tostype(", "nd.cast_storage(a, ").replace("a.copyto(", "nd.copyto(a, ")
    names = {"nd": operators(xp)}
    for name, stype in zip("abc", case["inputs"], strict=False):
        host = np.array(RECORD["operands"][name], "float32")
        names[name] = host if xp is np else stored(host, stype)
    with np.errstate(all="ignore"):
        exec(call if case["params"].get("form") == "inplace" else f"a = {call}", names)
    return names["a"]


def departure(case, letters):
    """The storage type where docs/sparse.md gives a rule of aarray's own. Otherwise MXNet's."""
    op, call, first = case["op"], case["call"], case["inputs"][0]
    if case["params"].get("form") == "inplace":
        return first
    if op == "multiply" and letters != "DD":
        return "csr" if "C" in letters else "row_sparse"
    if op == "add" or op == "subtract" or op == "add_n":
        return first if len(set(letters)) == 1 else "default"
    if op == "divide" or call in (
        "a / 0.0",
        "a[2]",
        "nd.clip(a, 1.0, 2.0)",
        "nd.clip(a, -2.0, -1.0)",
    ):
        return "default"
    if call in (
        "nd.maximum(a, -1.0)",
        "nd.maximum(a, 0.0)",
        "nd.minimum(a, 0.0)",
        "nd.minimum(a, 1.0)",
    ):
        return first
    if op == "slice":
        return "default" if letters == "R" and ("(0, 1)" in call or ", 1:3" in call) else first
    if op == "dot" and (letters == "DC" or "forward_stype" in call):
        return "default"
    if op == "dot" and letters in ("CD", "CR") and "transpose_a=True" in call:
        return "row_sparse"
    if op == "retain":
        return "csr" if letters == "C" else "row_sparse"
    if case["error"]:
        return case["params"].get("stype") or case["inputs"][1]
    return None


def falls_back(case, letters):
    op, call = case["op"], case["call"]
    if set(letters) == {"D"}:
        return False
    if op in ("add", "subtract"):
        return letters in ("CR", "RC")
    if op == "dot":
        return letters not in ("CD", "DC") and not (letters == "CR" and "_b=True" not in call)
    keeps_zeros = departure(case, letters) not in (None, "default")
    if op in ("maximum_scalar", "minimum_scalar"):
        return not keeps_zeros
    if op == "slice":
        return not keeps_zeros and call != "a[2]"
    return (
        op in ("divide", "maximum", "minimum")
        or call in ("2.0 / a", "a / 0.0", "nd.exp(a)")
        or (op == "clip" and bool(case["error"]))
    )


def test_every_recorded_call():
    assert len(RECORD["cases"]) == 408
    for case in RECORD["cases"]:
        letters = "".join(LETTERS[stype] for stype in case["inputs"])
        context = f"{case['call']} on {letters}"
        with fallbacks() as caught:
            result = run(case, aa)
        assert result.stype == (departure(case, letters) or case["output"]), context
        assert bool(caught) == falls_back(case, letters), context
        np.testing.assert_allclose(result.numpy().result(), run(case, np), 1e-6, err_msg=context)


@pytest.mark.parametrize("case", FORMATS, ids=lambda case: f"{case['stype']}: {case['case']}")
def test_format_checks(case):
    make = getattr(aa.sparse, f"{case['stype']}_array")
    given = tuple(case[key] for key in ("data", "indices", "indptr") if key in case)
    if case["full_check_false"] != "accepted":
        with pytest.raises(ValueError, match=f"{case['stype']}_array: "):
            make(given, shape=case["shape"], check=False)
        return
    checked, trusted = (make(given, shape=case["shape"], check=on) for on in (True, False))
    trusted.check_format(full=False).result()
    for task in (checked.wait_to_read(), trusted.check_format()):
        if case["full_check_true"] == "accepted":
            task.result()
        else:
            with pytest.raises(aa.FormatError, match=r"must .*\[\d\] is"):
                task.result()


def test_recorded_values():
    recorded = np.load(DATA / "ops.npz")
    lhs, rhs, out = (recorded[f"dot_csr_transposed.{name}"] for name in ("lhs", "rhs", "out"))
    product = stored(lhs, "csr").T @ rhs
    np.testing.assert_allclose(product.numpy().result(), out, 1e-6)
    expect(product.indices, recorded["dot_csr_transposed.out_indices"], "default")
