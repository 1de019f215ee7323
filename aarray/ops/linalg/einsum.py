"""`einsum`, as views, sums and matrix products of operands whose axes have labels."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic
from aarray.ops.linalg import products
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import DTypeLike

#: A letter or number of the user's, or a negative number for an axis under the ellipsis.
Label = str | int

_SUBSCRIPTS = re.compile(r"\.\.\.|.")


class Term(NamedTuple):
    array: Array
    labels: Sequence[Label]

    def lengths(self, labels: Sequence[Label]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[Label]) -> Array:
        if list(labels) == list(self.labels):
            return self.array
        return views.permute_dims(self.array, [self.labels.index(label) for label in labels])


@deferrable
def einsum(
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    optimize: bool | Literal["greedy", "optimal"] = False,
) -> Array:
    """Multiply arrays and sum over their axes, as subscripts in Einstein's notation say.

    Parameters
    ----------
    *operands : str and array_like
        The subscripts, such as ``"ij,jk->ik"``, and then the arrays. A letter names an axis, and
        one that the output lacks is summed over. A letter that an operand repeats takes a diagonal,
        and ``...`` stands for axes that broadcast. Without ``->``, the output has the letters that
        occur once, in alphabetical order. Alternatively, follow each array with a list of numbers
        as its subscripts, and end with the output's list if there is one.
    {out_alone}
    dtype : dtype, optional
        The result's dtype. By default, the one that the operands promote to.
    optimize : bool or {"greedy", "optimal"}
        Accepted as in NumPy. The operands are always contracted pair by pair in a greedy order, and
        floats go through BLAS.

    Returns
    -------
    Array
        One operand with nothing to sum gives a view of it.

    Raises
    ------
    ValueError
        At the call, if the subscripts are malformed or do not fit the shapes.
    NotImplementedError
        At the call, if `optimize` is an explicit path.

    Examples
    --------
    >>> queries, keys = aa.ones((8, 16, 32)), aa.ones((8, 24, 32))
    >>> aa.einsum("...qd,...kd->...qk", queries, keys).shape
    (8, 16, 24)
    """
    if not isinstance(optimize, bool) and optimize not in ("greedy", "optimal"):
        raise NotImplementedError(f"einsum: chooses its own path, and cannot follow {optimize!r}")
    values, inputs, output = _parsed(operands)
    arrays, natural = host.as_arrays("einsum", values)
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "einsum")
    dtypes.require_same_kind_cast("einsum", natural, wanted)
    terms = [Term(x, _labels_of(x, given)) for x, given in zip(arrays, inputs, strict=True)]
    lengths = _lengths(terms)
    kept = _output_labels(output, terms)

    terms = [_without_repeats(term, lengths) for term in terms]
    if len(terms) == 1 and len(kept) == len(lengths):
        return composing.delivered("einsum", terms[0].ordered(kept), wanted, out)
    wide = dtypes.accumulator(wanted)
    terms = [Term(composing.cast(x, wide), labels) for x, labels in terms]
    terms = [_summed(term, _needed(terms, [at], kept)) for at, term in enumerate(terms)]

    def growth(pair: tuple[int, int]) -> int:
        a, b = (terms[at] for at in pair)
        labels = {*a.labels, *b.labels} & _needed(terms, pair, kept)
        return math.prod(lengths[label] for label in labels) - a.array.size - b.array.size

    while len(terms) > 1:
        pair = min(combinations(range(len(terms)), 2), key=growth)
        product = _contracted(terms[pair[0]], terms[pair[1]], _needed(terms, pair, kept))
        terms = [product, *(term for at, term in enumerate(terms) if at not in pair)]
    return composing.delivered("einsum", terms[0].ordered(kept), wanted, out)


def _parsed(operands: Sequence[Any]) -> tuple[Sequence[Any], list[list[Any]], list[Any] | None]:
    """The arrays, the subscripts of each, and those of the output if they are given."""
    if len(operands) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand")
    if not isinstance(operands[0], str):
        output = _numbered(operands[-1]) if len(operands) % 2 else None
        return operands[:-1:2], [*map(_numbered, operands[1::2])], output
    left, arrow, right = operands[0].replace(" ", "").partition("->")
    inputs = [*map(_lettered, left.split(","))]
    if len(inputs) != len(operands) - 1:
        raise ValueError(
            f"einsum: {operands[0]!r} describes {len(inputs)} operands, not {len(operands) - 1}"
        )
    return operands[1:], inputs, _lettered(right) if arrow else None


def _lettered(text: str) -> list[Any]:
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text):
        raise ValueError(f"einsum: subscripts are letters and at most one '...', not {text!r}")
    return [... if token == "..." else token for token in _SUBSCRIPTS.findall(text)]


def _numbered(given: Any) -> list[Any]:
    labels = [x if x is ... else geometry.as_integer("einsum", "a subscript", x) for x in given]
    if labels.count(...) > 1 or any(isinstance(x, int) and x < 0 for x in labels):
        raise ValueError(f"einsum: subscripts count from 0, with at most one ..., not {given!r}")
    return labels


def _expanded(given: list[Any], ellipsis_axes: int) -> list[Label]:
    return [y for x in given for y in (range(-ellipsis_axes, 0) if x is ... else (x,))]


def _labels_of(x: Array, given: list[Any]) -> list[Label]:
    labels = _expanded(given, x.ndim - len(given) + 1)
    if len(labels) != x.ndim:
        raise ValueError(f"einsum: subscripts {given} do not fit an operand of shape {x.shape}")
    return labels


def _lengths(terms: Sequence[Term]) -> dict[Label, int]:
    """Each label's length. Between operands, but not within one, a length of 1 broadcasts."""
    lengths: dict[Label, int] = {}
    for x, labels in terms:
        own: dict[Label, int] = {}
        for label, length in zip(labels, x.shape, strict=True):
            known = lengths.get(label, 1)
            if own.setdefault(label, length) != length or len({known, length} - {1}) > 1:
                shapes = " and ".join(str(term.array.shape) for term in terms)
                which = "'...'" if _is_unnamed(label) else repr(label)
                raise ValueError(f"einsum: the lengths of {which} differ in shapes {shapes}")
            lengths[label] = length if known == 1 else known
    return lengths


def _is_unnamed(label: Label) -> bool:
    return isinstance(label, int) and label < 0


def _output_labels(given: list[Any] | None, terms: Sequence[Term]) -> list[Label]:
    counts = Counter(label for term in terms for label in term.labels)
    unnamed = sum(map(_is_unnamed, counts))
    if given is None:
        given = [..., *sorted(x for x in counts if counts[x] == 1 and not _is_unnamed(x))]
    if unnamed and ... not in given:
        raise ValueError(f"einsum: the output {given} needs '...' for {unnamed} more axes")
    labels = _expanded(given, unnamed)
    if len(set(labels)) < len(labels) or not counts.keys() >= set(labels):
        raise ValueError(f"einsum: the output {given} must name distinct axes of the operands")
    return labels


def _without_repeats(term: Term, lengths: dict[Label, int]) -> Term:
    """Take diagonals for repeated labels, and drop the axes that are only broadcast."""
    x, labels = term.array, list(term.labels)
    for label in term.labels:
        if labels.count(label) > 1:
            axes = [axis for axis, other in enumerate(labels) if other == label][:2]
            x = views.diagonal_view("einsum", x, 0, axes, False)
            labels = [*(other for axis, other in enumerate(labels) if axis not in axes), label]
    ones = [axis for axis, label in enumerate(labels) if x.shape[axis] != lengths[label]]
    return Term(views.squeeze(x, ones), [y for axis, y in enumerate(labels) if axis not in ones])


def _needed(terms: Sequence[Term], chosen: Collection[int], kept: Sequence[Label]) -> set[Label]:
    """The labels that the output or a term outside `chosen` has."""
    return set(kept).union(*(term.labels for at, term in enumerate(terms) if at not in chosen))


def _summed(term: Term, needed: Collection[Label]) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    total = reductions.sum(term.array, axes, term.array.dtype)
    return Term(total, [label for label in term.labels if label in needed])


def _contracted(a: Term, b: Term, needed: Collection[Label]) -> Term:
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner:
        labels = [*a.labels, *columns]
        return Term(arithmetic.multiply(_aligned(a, labels), _aligned(b, labels)), labels)
    product = products.matmul(_matrices(a, batch, rows, inner), _matrices(b, batch, inner, columns))
    shape = a.lengths(batch + rows) + b.lengths(columns)
    return Term(views.reshape(product, shape), batch + rows + columns)


def _aligned(term: Term, labels: Sequence[Label]) -> Array:
    missing = [axis for axis, label in enumerate(labels) if label not in term.labels]
    return views.expand_dims(term.ordered([x for x in labels if x in term.labels]), missing)


def _matrices(term: Term, batch: list[Label], rows: list[Label], columns: list[Label]) -> Array:
    shape = [*term.lengths(batch), math.prod(term.lengths(rows)), math.prod(term.lengths(columns))]
    return views.reshape(term.ordered(batch + rows + columns), shape)
