"""Memory layouts: a permutation of axes with inner blocks, and buffers that are in one."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape

#: Each block's axis and size, from the outermost.
Blocks = tuple[tuple[int, int], ...]

_GENERIC = "abcdefghijkl"  # oneDNN allows twelve axes, and as many blocks.
#: The letters that can name an array's axes, in the order of its shape.
_ALPHABETS = {
    frozenset(letters): letters
    for letters in (
        *(_GENERIC[:ndim] for ndim in range(1, len(_GENERIC) + 1)),
        *(lead + space for lead in ("nc", "oi", "goi") for space in ("w", "hw", "dhw")),
        *("x", "nc", "oi"),
    )
}


class Layout:
    """An arrangement of an array's elements in memory, such as "nhwc" or "aBcd16b".

    A layout never changes an array's shape or values. See `Array.reorder` and `Array.to_layout`.
    Two layouts are equal if they describe the same arrangement, as "nhwc" and "acdb" do.

    Parameters
    ----------
    tag : str
        In oneDNN's notation: a letter for each axis, from the outermost in memory, and then up to
        12 inner blocks, each a size and a letter. An axis that has a block is a capital. In the
        order of the shape, the letters are one of these:

        - the start of "abcdefghijkl", for any array;
        - "nc", "ncw", "nchw" or "ncdhw", for activations;
        - "oi", "oiw", "oihw" or "oidhw", for weights;
        - "goiw", "goihw" or "goidhw", for grouped weights;
        - "x", for vectors.

    Raises
    ------
    ValueError
        If the tag is malformed.

    Examples
    --------
    >>> layout = aa.Layout("nChw8c")
    >>> layout.order, layout.blocks, layout.grains
    ((0, 1, 2, 3), ((1, 8),), (1, 8, 1, 1))
    >>> layout.physical_shape((2, 10, 5, 5))
    (2, 2, 5, 5, 8)
    """

    __slots__ = ("_blocks", "_order", "_tag")

    def __init__(self, tag: str) -> None:
        self._order, self._blocks = _parse("Layout", tag)
        self._tag = tag

    @property
    def tag(self) -> str:
        """The tag, as it was given."""
        return self._tag

    @property
    def order(self) -> Shape:
        """The array's axes, from the outermost in memory."""
        return self._order

    @property
    def blocks(self) -> Blocks:
        """Each inner block's axis and size, from the outermost."""
        return self._blocks

    @property
    def ndim(self) -> int:
        """The number of axes of an array in this layout."""
        return len(self._order)

    @property
    def is_plain(self) -> bool:
        """Whether it is row-major, which an array reports as None."""
        return not self._blocks and self._order == tuple(range(self.ndim))

    @property
    def grains(self) -> Shape:
        """For each axis, the multiple that its length is padded to."""
        return tuple(math.prod(_sizes(self, axis)) for axis in range(self.ndim))

    def physical_shape(self, shape: Sequence[int]) -> Shape:
        """The shape of the row-major buffer that holds an array in this layout, with its padding.

        Parameters
        ----------
        shape : sequence of int
            The array's own shape.

        Raises
        ------
        ValueError
            If `shape` does not have `ndim` lengths.
        """
        if len(shape) != self.ndim:
            raise ValueError(f"physical_shape: {self} does not fit shape {tuple(shape)}")
        grains = self.grains
        outer = (-(-shape[axis] // grains[axis]) for axis in self._order)
        return (*outer, *(size for _, size in self._blocks))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return self._order == other._order and self._blocks == other._blocks

    def __hash__(self) -> int:
        return hash((self._order, self._blocks))

    def __reduce__(self) -> tuple[type[Layout], tuple[str]]:
        return Layout, (self._tag,)

    def __repr__(self) -> str:
        return f"Layout({self._tag!r})"


def _parse(name: str, tag: object) -> tuple[Shape, Blocks]:
    if not isinstance(tag, str):
        raise TypeError(f"{name}: a layout's tag is a string such as 'nhwc', not {tag!r}")

    def malformed(why: str) -> ValueError:
        return ValueError(f"{name}: {tag!r} is not a layout: {why}")

    match = re.fullmatch(r"([A-Za-z]+)((?:[1-9][0-9]{0,8}[a-z]){0,12})", tag)
    if match is None:
        raise malformed("give a letter for each axis, then up to 12 blocks, as in 'nChw16c'")
    outer, blocks = match[1], re.findall(r"([0-9]+)([a-z])", match[2])
    letters = _ALPHABETS.get(frozenset(outer.lower()), "")
    if len(letters) != len(outer):
        raise malformed("name each axis once, with the letters of 'abcd', 'nchw' or 'goihw'")
    if {letter for _, letter in blocks} != set(re.sub("[a-z]", "", outer).lower()):
        raise malformed("the axes that have blocks, and only those, must be in capitals")
    order = tuple(map(letters.index, outer.lower()))
    return order, tuple((letters.index(letter), int(size)) for size, letter in blocks)


def _sizes(layout: Layout, axis: int) -> list[int]:
    return [size for blocked, size in layout.blocks if blocked == axis]


def as_layout(name: str, given: Layout | str | None, shape: Shape) -> Layout | None:
    """The layout that `given` names for an array of `shape`. None if that is plain."""
    if given is None:
        return None
    if not isinstance(given, Layout):
        _parse(name, given)  # So that an error names the call.
        given = Layout(given)
    if given.ndim != len(shape):
        raise ValueError(f"{name}: {given} has {given.ndim} axes, but the shape is {shape}")
    if math.prod(filter(None, given.physical_shape(shape))) >= 1 << 58:
        raise ValueError(f"{name}: shape {shape} in {given} is too large for any array")
    return None if given.is_plain else given


def described(order: Sequence[int], blocks: Sequence[tuple[int, int]]) -> Layout | None:
    """The layout with that order and those blocks, under its generic tag. None if plain."""
    blocked = {axis for axis, _ in blocks}
    outer = (_GENERIC[axis].upper() if axis in blocked else _GENERIC[axis] for axis in order)
    layout = Layout("".join([*outer, *(f"{size}{_GENERIC[axis]}" for axis, size in blocks)]))
    return None if layout.is_plain else layout


class Laid(NamedTuple):
    """The elements of an array of `shape`, in a buffer whose padding is zero."""

    buffer: Buffer
    layout: Layout | None
    shape: Shape


class Piece(NamedTuple):
    """A box of an array's elements that is also a box of its physical buffer, with no padding."""

    physical: tuple[slice, ...]
    logical: tuple[slice, ...]
    split: Shape  # The logical box, with each axis split into its blocks.
    axes: Shape  # Those axes in physical order.

    def of_plain(self, values: Buffer) -> Buffer:
        """The view of logical `values` that lines up with `buffer[self.physical]`."""
        return values[self.logical].reshape(self.split).transpose(self.axes)


@functools.lru_cache(maxsize=256)
def pieces(layout: Layout, shape: Shape) -> tuple[Piece, ...]:
    """They cover every element once. There is only one, unless there is padding."""
    owners = [*layout.order, *(axis for axis, _ in layout.blocks)]
    places = sorted(range(len(owners)), key=owners.__getitem__)
    axes = tuple(map(places.index, range(len(places))))
    runs = [_runs(length, _sizes(layout, axis)) for axis, length in enumerate(shape)]
    found = []
    for chosen in itertools.product(*runs):
        digits = [digit for _, run in chosen for digit in run]
        split = tuple(digit.stop - digit.start for digit in digits)
        logical = tuple(span for span, _ in chosen)
        found.append(Piece(tuple(digits[at] for at in axes), logical, split, axes))
    return tuple(found)


def _runs(length: int, sizes: list[int]) -> Iterator[tuple[slice, list[slice]]]:
    """Cut an axis into whole outer blocks, then whole blocks of the next size, and so on."""
    start = 0
    fixed: list[slice] = []
    for level in range(len(sizes) + 1):
        inner = sizes[level:]
        count = (length - start) // math.prod(inner)
        stop = start + count * math.prod(inner)
        if count:
            yield slice(start, stop), [*fixed, slice(0, count), *(slice(0, n) for n in inner)]
        fixed.append(slice(count, count + 1))
        start = stop


def blank(backend: Backend, shape: Shape, dtype: DType, layout: Layout | None) -> Laid:
    """A new buffer in which only the padding has been set."""
    if layout is None:
        return Laid(backend.empty(shape, dtype), None, shape)
    buffer, grains = backend.empty(layout.physical_shape(shape), dtype), layout.grains
    for position, axis in enumerate(layout.order):
        if shape[axis] % grains[axis]:
            buffer[(*[slice(None)] * position, -1)] = 0
    return Laid(buffer, layout, shape)


def converted(backend: Backend, source: Laid, layout: Layout | None) -> Laid:
    """A copy in `layout`."""
    target = blank(backend, source.shape, source.buffer.dtype, layout)
    backend.reorder(target, source)
    return target


def strided(laid: Laid) -> Buffer | None:
    """The logical elements as a view. None if blocks stand in the way."""
    layout = laid.layout
    if layout is None:
        return laid.buffer
    if layout.blocks:
        return None
    return laid.buffer.transpose([layout.order.index(axis) for axis in range(layout.ndim)])


def plain(backend: Backend, laid: Laid) -> Buffer:
    """The logical elements: a view if it can be, or else a copy."""
    values = strided(laid)
    return converted(backend, laid, None).buffer if values is None else values
