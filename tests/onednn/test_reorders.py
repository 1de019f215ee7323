"""Layouts mean to aarray what they mean to oneDNN, byte for byte."""

import itertools

import numpy as np
import pytest

import aarray as aa
from aarray.backends.onednn import memory, primitives, threads
from aarray.backends.onednn.memory import Format
from tests.support.onednn import normal, stored

# The aliases in dnnl_types.h.
NAMED = {
    **{"ncw": "abc", "nchw": "abcd", "ncdhw": "abcde"},
    **{"nwc": "acb", "nhwc": "acdb", "ndhwc": "acdeb"},
    **{"nCw8c": "aBc8b", "nChw8c": "aBcd8b", "nCdhw8c": "aBcde8b"},
    **{"nCw16c": "aBc16b", "nChw16c": "aBcd16b", "nCdhw16c": "aBcde16b"},
    **{"oiw": "abc", "oihw": "abcd", "oidhw": "abcde"},
    **{"wio": "cba", "hwio": "cdba", "dhwio": "cdeba"},
    **{"OIw8i8o": "ABc8b8a", "OIhw8i8o": "ABcd8b8a", "OIdhw8i8o": "ABcde8b8a"},
    **{"OIw16i16o": "ABc16b16a", "OIhw16i16o": "ABcd16b16a", "OIdhw16i16o": "ABcde16b16a"},
    **{"goiw": "abcd", "goihw": "abcde", "goidhw": "abcdef"},
    **{"gOIw8i8o": "aBCd8c8b", "gOIhw8i8o": "aBCde8c8b", "gOIdhw8i8o": "aBCdef8c8b"},
}


def any_bits(shape):
    """Among them are denormals and signalling NaNs, which arithmetic would change."""
    bits = np.random.default_rng(0).integers(1 << 32, size=shape, dtype=np.uint32)
    bits.flat[0] = 1 << 31
    return bits.view(np.float32)


def physical_bytes(x):
    with x.read(raw=True) as raw:
        return raw.tobytes()


def by_onednn(library, values, tag):
    plain = Format(values.shape, memory.tag_of(None, values.ndim))
    with threads.team(library):
        reorder = primitives.reorder(library, plain, Format(values.shape, tag))
        target = np.full(reorder.nbytes[primitives.TARGET], 0xFF, np.uint8)
        reorder.run(values, target)
    return target.tobytes()


def ragged_shape(layout):
    return tuple(grain + 1 + (axis < 3) * axis for axis, grain in enumerate(layout.grains))


def test_every_tag_of_onednn_gives_its_bytes_on_numpy(onednn):
    aa.configure(onednn=False, mode="serial")
    assert len(onednn.tags) > 700
    different = []
    for tag in onednn.tags:
        values = any_bits(ragged_shape(aa.Layout(tag)))
        if physical_bytes(stored(values).to_layout(tag)) != by_onednn(onednn, values, tag):
            different.append(tag)
    assert different == []


@pytest.mark.parametrize("enabled", [False, True])
def test_named_layouts_give_the_bytes_of_their_aliases(onednn, enabled):
    aa.configure(onednn=enabled)
    for name, tag in NAMED.items():
        layout = aa.Layout(name)
        for shape in (ragged_shape(layout), tuple(2 * grain for grain in layout.grains)):
            values = any_bits(shape)
            assert physical_bytes(stored(values).to_layout(name)) == by_onednn(onednn, values, tag)


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("shape", [(16, 32, 2, 3), (17, 9, 3, 2), (1, 3, 1, 1)])
def test_every_pair_of_layouts(onednn, ran, shape, enabled):
    aa.configure(onednn=enabled)
    values = any_bits(shape)
    tags = sorted({tag for tag in NAMED.values() if aa.Layout(tag).ndim == 4})
    expected = {tag: by_onednn(onednn, values, tag) for tag in tags}
    for source, target in itertools.permutations(tags, 2):
        x = stored(values).to_layout(source)
        x.reorder(target)
        assert physical_bytes(x) == expected[target], (source, target)
    assert ("reorder" in ran) == enabled


@pytest.mark.parametrize(
    ("pick", "tag"),
    [
        (lambda x: x[:, ::-1], "nChw8c"),
        (lambda x: x.astype(np.float64), "nChw8c"),
        (lambda x: x, "aBcd3b"),
        (lambda x: x[:0], "nhwc"),
    ],
)
def test_numpy_takes_what_onednn_cannot(pick, tag):
    values = normal(2, 9, 3, 4)
    actual = pick(stored(values)).to_layout(tag).numpy().result()
    np.testing.assert_array_equal(actual, pick(values), strict=True)
