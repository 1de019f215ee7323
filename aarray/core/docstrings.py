"""Paragraphs that many docstrings share. A line that holds only `{name}` stands for one."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from types import FunctionType

_OUT = """\
out : Array, optional
    An array or view to write the result to, in call order. It is returned.
req : {"write", "add", "null"}
    What becomes of `out`: it is overwritten, the result is added to it, or it is left alone."""

PARAGRAPHS = {
    "optimizer": """\
Notes
-----
The options, defaults and arithmetic are PyTorch's, but there are no parameter groups. For
other options, make a second optimiser, whose steps are separate writes. Only `lr` can be
changed later. For speed, call `step` inside a function given to `compile`. An optimiser cannot
be pickled or copied: save its `state_dict`.

A 16-bit parameter gets float32 moments and a float32 copy, which adds up steps that are too
small to change 16 bits. The parameter is that copy, rounded. If you write another value to the
parameter, the next step starts from yours.""",
    "out": _OUT,
    "ufunc": f"""{_OUT}
where : array_like of bool
    Compute only where it is true. Elsewhere `out` keeps its values, and a new result is zero.
    NumPy's own function then does the work, with no gradient.
dtype : dtype, optional
    The result's dtype. The operands are cast for it first.""",
    "axes": """\
axis : int or tuple of int, optional
    The axes to reduce. By default, all of them.""",
    "keepdims": """\
keepdims : bool
    Whether the reduced axes stay, with length 1, so that the result broadcasts with the input.""",
    "where": """\
where : array_like of bool
    Which elements count. NumPy's own function then does the work, with no gradient.""",
    "out_alone": """\
out : Array, optional
    An array or view to overwrite with the result, in call order. It is returned.""",
    "total_dtype": """\
dtype : dtype, optional
    The result's dtype. By default that of `x`, but bools and integers widen to 64 bits.""",
    "initial": """\
initial : scalar, optional
    A value to start from. NumPy's own function then does the work, with no gradient.""",
    "correction": """\
correction, ddof : float
    What to take from the count before dividing by it: 1 gives the unbiased variance of a sample.
    These are the standard's name and NumPy's. Give only one.""",
    "quantile_options": """\
overwrite_input : bool
    Accepted as in NumPy. `x` is never changed.
method : str
    What to give for a level that falls between two elements. It takes all of NumPy's names.
    "lower", "higher", "nearest", "inverted_cdf" and "closest_observation" pick an element, and
    so keep the dtype. The others interpolate, and integers then give the default float.""",
    "sort_options": """\
kind : {"stable", "mergesort", "quicksort", "heapsort"}, optional
    NumPy's way to say `stable`: the first two are stable. Give only one of the two parameters.
descending : bool
    Whether the greatest comes first.
stable : bool, optional
    Whether equal elements keep their order. Unlike in NumPy, they do by default.""",
    "data_sized": """\
The result's size depends on the data, so await it before you read its ``shape``. It can serve at
once as an index, as the values of an indexed write, or as the input of `flatnonzero`, `argwhere`,
`unravel_index`, and `unique` or `bincount` without an axis or weights.""",
    "compared": """\
Integers are compared with floats in the type that NumPy would use, which may be float64. A Python
float takes the precision of a floating array, as it does for ``==``.""",
    "square_matrices": """\
x : array_like
    A square matrix, or a batch of them, of shape (..., N, N).""",
    "matrices": """\
x : array_like
    A matrix, or a batch of them, of shape (..., M, N).""",
    "fft_options": """\
norm : {"backward", "ortho", "forward"}
    Which direction is divided by the number of points: the inverse transform, both by its square
    root, or the forward transform. None means "backward".
out : Array, optional
    An array or view to overwrite with the result, in call order. It is returned.""",
    "fft_points": """\
n : int, optional
    The number of points. The axis is cut to it, or padded with zeros. By default, its length.
axis : int
    The axis to transform.""",
    "fft_axes": """\
s : sequence of int, optional
    The number of points along each of `axes`, which is cut to it or padded with zeros. -1 stands
    for the axis's length.
axes : sequence of int, optional
    The axes to transform. None means the last ``len(s)``, or all of them if there is no `s`.""",
    "draw_size": """\
size : int or tuple of int, optional
    The result's shape. By default that of `out`, or of the parameters broadcast together.""",
    "draw_float": """\
dtype : dtype, optional
    A floating type. By default that of `out`, or else the default float.""",
    "draw_count": """\
dtype : dtype, optional
    An integer or floating type. By default that of `out`, or else int64. A count that does not
    fit an integer type is an OverflowError at the wait.""",
    "draw_target": """\
device : str, optional
    Where the result is kept. By default where `out` is, or where an operator on the array
    parameters would put it, or else on the task's default device.
out : Array, optional
    An array or view to overwrite with the draws, in call order. It is returned.""",
    "device": """\
device : str, optional
    Where the result is kept, such as "cpu" or "cuda:0". See `default_device`.""",
    "like": """\
dtype : dtype, optional
    The result's dtype. By default, that of `x`.
device : str, optional
    Where the result is kept. By default, on the device of `x`.
order : {"C", "K", "A"}
    A new array is always row-major, so these mean the same. NumPy's "F" is refused.
shape : int or tuple of int, optional
    The result's shape. By default, that of `x`.""",
    "order": """\
order : {"C", "K", "A"}
    A new array is always row-major, so these mean the same. NumPy's "F" is refused.""",
}

# Whole sections, for the ufuncs.
PARAGRAPHS["unary"] = f"""\
Parameters
----------
x : array_like
    The operand.
{PARAGRAPHS["ufunc"]}"""
PARAGRAPHS["binary"] = f"""\
Parameters
----------
x1, x2 : array_like
    The operands, which broadcast to one shape.
{PARAGRAPHS["ufunc"]}

See Also
--------
add : Describes the methods ``reduce``, ``accumulate``, ``reduceat``, ``outer`` and ``at``."""

_PLACE = re.compile(r"^( *)\{(\w+)\}$", re.MULTILINE)


@functools.cache
def _paragraph(indent: str, name: str) -> str:
    return indent + PARAGRAPHS[name].replace("\n", f"\n{indent}")


def fill(members: Iterable[object]) -> None:
    """Put the paragraphs into the docstrings of these functions and classes, and their methods."""
    for member in members:
        is_class = isinstance(member, type) and member.__module__.startswith("aarray")
        if (is_class or isinstance(member, FunctionType)) and "}\n" in (
            text := member.__doc__ or ""
        ):
            member.__doc__ = _PLACE.sub(lambda place: _paragraph(*place.groups()), text)
        if is_class:
            fill(each for each in vars(member).values() if isinstance(each, FunctionType))
