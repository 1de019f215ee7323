"""Layouts by their definition: pad, split each axis into its blocks, and permute."""

import numpy as np

import aarray as aa

SHAPE = (3, 10, 2, 3)
TAGS = [None, "nhwc", "hwio", "nChw8c", "nChw16c", "OIhw8i8o", "OIhw2i4o2i", "aBcd5b"]


def values(shape=SHAPE, dtype="float32", start=1):
    """No element is zero, so padding stands out."""
    return np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def physical(host, tag):
    if tag is None:
        return host
    layout = aa.Layout(tag)
    index, inner = list(np.indices(host.shape)), []
    for axis, size in reversed(layout.blocks):
        index[axis], digit = np.divmod(index[axis], size)
        inner.insert(0, digit)
    buffer = np.zeros(layout.physical_shape(host.shape), host.dtype)
    buffer[(*(index[axis] for axis in layout.order), *inner)] = host
    return buffer


def laid(host, tag):
    return aa.asarray(host).to_layout(tag)


def check(x, expected, tag):
    """The value, the layout and every byte of the buffer."""
    layout = tag and aa.Layout(tag)
    assert x.layout == layout
    np.testing.assert_array_equal(x.numpy().result(), expected, strict=True)
    assert x.layout == layout
    with x.read(raw=True) as raw:
        np.testing.assert_array_equal(raw, physical(expected, tag), strict=True)
