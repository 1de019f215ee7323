"""Convolution and its two transposes as matrix products (im2col), a tile at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from aarray.core.devices import Backend, Buffer
from aarray.nn.kernels import widely
from aarray.nn.sliding import Slide, Slides
from aarray.ops.linalg.products import MATMUL

#: The most that a tile's scratch buffers take, unless a single position needs more.
SCRATCH_BYTES = 16 << 20
#: Pictures share a product until it is this wide, since BLAS packs the weights for each.
_ENOUGH_POSITIONS = 768


class _Tile(NamedTuple):
    window: Slides
    source: tuple[slice, ...]  # Its part of the input,
    result: tuple[slice, ...]  # and of the output.


def _tiles(x: Buffer, y: Buffer, window: Slides) -> Iterator[_Tile]:
    down, across = window
    rows_seen = down.size + max(down.stride, min(down.span, down.length))
    per_position = x.shape[1] * across.size * rows_seen + y.shape[1]
    positions = max(SCRATCH_BYTES // (per_position * y.itemsize), 1)
    plane = down.count * across.count
    lengths = len(x), down.count, across.count
    most = min(positions, _ENOUGH_POSITIONS) // plane, positions // across.count, positions
    for pictures, rows, columns in itertools.product(*map(_evenly, lengths, most)):
        (down_part, ys), (across_part, xs) = down.part(rows), across.part(columns)
        lead = pictures, slice(None)
        yield _Tile((down_part, across_part), (*lead, ys, xs), (*lead, rows, columns))


def _evenly(length: int, most: int) -> list[slice]:
    count = -(-length // max(most, 1))
    return [slice(length * at // count, length * (at + 1) // count) for at in range(count)]


def _unfold(source: Buffer, slide: Slide, axis: int, target: Buffer) -> None:
    """`target[:, k]` becomes what element k of the window sees along `axis`, which is negative."""
    rest = (slice(None),) * (-1 - axis)
    for k, (positions, met) in enumerate(slide.taps()):
        seen = target[:, k]
        seen[..., positions, *rest] = source[..., met, *rest]
        if positions.start:
            seen[..., : positions.start, *rest] = 0
        if positions.stop < slide.count:
            seen[..., positions.stop :, *rest] = 0


def _fold(source: Buffer, slide: Slide, axis: int, total: Buffer) -> None:
    """The transpose of `_unfold`, added to `total`."""
    rest = (slice(None),) * (-1 - axis)
    for k, (positions, met) in enumerate(slide.taps()):
        part = total[..., met, *rest]
        part += source[:, k][..., positions, *rest]


def _scratch(backend: Backend, x: Buffer, window: Slides) -> tuple[Buffer, Buffer]:
    """For `x` unfolded across, and then down too. In two steps the copies have long runs."""
    (count, channels, height, _), (down, across) = x.shape, window
    return (
        backend.empty((channels, across.size, count, height, across.count), x.dtype),
        backend.empty((channels, down.size, across.size, count, down.count, across.count), x.dtype),
    )


def _patches(backend: Backend, x: Buffer, window: Slides, groups: int) -> Buffer:
    """For each group, a matrix with one column for each position in each picture."""
    if all(s.size == 1 and s.count == s.length and s.before == s.after == 0 for s in window):
        return _by_group(x, groups)
    half, whole = _scratch(backend, x, window)
    _unfold(x.swapaxes(0, 1), window[1], -1, half)
    _unfold(half, window[0], -2, whole)
    return whole.reshape(groups, -1, len(x) * window[0].count * window[1].count)


def _by_group(y: Buffer, groups: int) -> Buffer:
    return y.swapaxes(0, 1).reshape(groups, y.shape[1] // groups, -1)


def _filters(weight: Buffer, groups: int) -> Buffer:
    return weight.reshape(groups, len(weight) // groups, -1)


def _pays_by_rows(x: Buffer, y: Buffer, window: Slides) -> bool:
    """Whether its terms are fewer than the patches, by enough to pay for reordering the filters."""
    (down, across), count = window, y.shape[1]
    is_dense = down.stride == down.dilation == 1 < down.size
    return bool(is_dense and 2 * count <= x.shape[1] * across.size and y.size >= 4 * count**2)


def _convolve_by_rows(
    backend: Backend, x: Buffer, weight: Buffer, bias: Buffer, out: Buffer, window: Slides
) -> None:
    """Unfold only across, apply each row of the filters, and add up those terms, shifted."""
    filters = weight.transpose(2, 0, 1, 3).reshape(weight.shape[2] * len(weight), -1)
    for tile in _tiles(x, out, window):
        source, target = x[tile.source].swapaxes(0, 1), out[tile.result].swapaxes(0, 1)
        down, across = tile.window
        positions = (source.shape[1], down.length, across.count)
        half = backend.empty((len(source), across.size, *positions), x.dtype)
        terms = backend.empty((down.size, len(weight), *positions), x.dtype)
        _unfold(source, across, -1, half)
        patches = half.reshape(filters.shape[1], -1)
        MATMUL.kernel(backend, filters, patches, out=terms.reshape(len(filters), -1))
        target[...] = 0 if bias is None else bias[:, None, None, None]
        for term, (rows, met) in zip(terms, down.taps(), strict=True):
            part = target[..., rows, :]
            part += term[..., met, :]
        del half, patches, terms, term


@widely
def convolve(
    backend: Backend,
    x: Buffer,
    weight: Buffer,
    bias: Buffer = None,
    *,
    out: Buffer,
    window: Slides,
    groups: int,
) -> None:
    if groups == 1 and _pays_by_rows(x, out, window):
        _convolve_by_rows(backend, x, weight, bias, out, window)
        return
    filters = _filters(weight, groups)
    for tile in _tiles(x, out, window):
        target = out[tile.result].swapaxes(0, 1)
        result = target if target.shape[1] == 1 else backend.empty(target.shape, out.dtype)
        product = result.reshape(*filters.shape[:2], -1)  # A view: a tile has whole rows, or one.
        patches = _patches(backend, x[tile.source], tile.window, groups)
        MATMUL.kernel(backend, filters, patches, out=product)
        del patches  # The next tile gets the same memory.
        if bias is not None:
            backend.xp.add(result, bias[:, None, None, None], out=target)
        elif result is not target:
            target[...] = result


@widely
def input_gradient(
    backend: Backend, g: Buffer, weight: Buffer, *, out: Buffer, window: Slides, groups: int
) -> None:
    filters = _filters(weight, groups).swapaxes(1, 2)
    out.fill(0)
    for tile in _tiles(out, g, window):
        target, heads = out[tile.source], _by_group(g[tile.result], groups)
        half, whole = _scratch(backend, target, tile.window)
        MATMUL.kernel(backend, filters, heads, out=whole.reshape(*filters.shape[:2], -1))
        half.fill(0)
        _fold(whole, tile.window[0], -2, half)
        _fold(half, tile.window[1], -1, target.swapaxes(0, 1))
        del half, whole


@widely
def weight_gradient(
    backend: Backend, g: Buffer, x: Buffer, *, out: Buffer, window: Slides, groups: int
) -> None:
    total = _filters(out, groups)
    total.fill(0)
    term = backend.empty(total.shape, out.dtype)
    for tile in _tiles(x, g, window):
        patches = _patches(backend, x[tile.source], tile.window, groups)
        MATMUL.kernel(backend, _by_group(g[tile.result], groups), patches.swapaxes(1, 2), out=term)
        del patches
        total += term
