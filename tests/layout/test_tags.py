import pickle

import numpy as np
import pytest

import aarray as aa
from tests.support.layouts import check, laid, values


@pytest.mark.parametrize(
    ("named", "generic"),
    [
        *[("nchw", "abcd"), ("nhwc", "acdb"), ("nChw8c", "aBcd8b"), ("nChw16c", "aBcd16b")],
        *[("oihw", "abcd"), ("hwio", "cdba"), ("OIhw8i8o", "ABcd8b8a"), ("goihw", "abcde")],
        *[("OIhw16i16o", "ABcd16b16a"), ("gOIhw8i8o", "aBCde8c8b"), ("hwigo", "decab")],
        *[("nwc", "acb"), ("nCw16c", "aBc16b"), ("wio", "cba"), ("gOIw8i8o", "aBCd8c8b")],
        *[("ndhwc", "acdeb"), ("nCdhw8c", "aBcde8b"), ("dhwio", "cdeba"), ("io", "ba")],
        *[("gOIdhw8i8o", "aBCdef8c8b"), ("OIhw4i16o4i", "ABcd4b16a4b"), ("Ohwi32o", "Acdb32a")],
    ],
)
def test_a_named_tag_is_its_generic_one(named, generic):
    layout = aa.Layout(named)
    assert {layout, aa.Layout(generic), pickle.loads(pickle.dumps(layout))} == {layout}
    host = values((3, 9, 10, 2, 1, 2)[: layout.ndim])
    check(laid(host, layout), host, None if layout.is_plain else generic)


def test_attributes():
    layout = aa.Layout("Ohwi8o")
    assert (layout.tag, layout.order, layout.blocks) == ("Ohwi8o", (0, 2, 3, 1), ((0, 8),))
    assert layout.physical_shape((9, 3, 5, 7)) == (2, 5, 7, 3, 8)
    assert repr(layout) == "Layout('Ohwi8o')"
    assert layout != aa.Layout("Ohwi16o")
    assert "layout='nhwc'" in repr(laid(values(), "nhwc"))


def test_a_buffer_written_out_by_hand():
    with laid(np.int32([[1, 2, 3], [4, 5, 6]]), "Ba2b").read(raw=True) as raw:
        assert raw.tolist() == [[[1, 2], [4, 5]], [[3, 0], [6, 0]]]
        assert not raw.flags.writeable


@pytest.mark.parametrize(
    "tag",
    ["", "abd", "aab", "nchx", "nChw", "nchw8c", "nChw8", "nChw0c", "nChw8C", "nChw8c4h", "ab\n"],
)
def test_malformed_tags_raise_at_the_call(tag):
    x = aa.ones((2, 3, 4, 5))
    for name, call in [("Layout", aa.Layout), ("reorder", x.reorder), ("to_layout", x.to_layout)]:
        with pytest.raises(ValueError, match=f"^{name}: .* is not a layout"):
            call(tag)
    assert x.layout is None


def test_other_mistakes_raise_at_the_call():
    x = aa.ones((2, 3))
    for call in (x.reorder, x.to_layout):
        with pytest.raises(ValueError, match=r"4 axes.*\(2, 3\)"):
            call("nchw")
        with pytest.raises(TypeError, match="string"):
            call(3)
        with pytest.raises(ValueError, match="too large"):
            call("AB999999999a999999999b")
    with pytest.raises(ValueError, match="is a view"):
        x[:].reorder("ba")
    with pytest.raises(ValueError, match="view"):
        x.T.read(raw=True)
    sparse = x.tostype("csr")
    for call in (sparse.reorder, sparse.to_layout, lambda _: sparse.read(raw=True)):
        with pytest.raises(TypeError, match="csr"):
            call("ba")


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "complex128"])
@pytest.mark.parametrize("shape", [(2, 3, 2), (2, 0, 2), (1, 1, 1)])
def test_any_dtype_and_shape(shape, dtype):
    host = values(shape, getattr(aa, dtype))
    x = aa.asarray(host)
    for tag in ("aBc4b", "cab", None):
        x.reorder(tag)
        x[:] = x[::-1]
        host = host[::-1]
        check(x, host, tag)
        check(aa.maximum(x, x) if dtype != "complex128" else +x, host, tag)
