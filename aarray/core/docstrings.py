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
    "device": """\
device : str, optional
    Where the result is kept, such as "cpu" or "cuda:0". See `default_device`.""",
    "order": """\
order : {"C", "K", "A"}
    A new array is always row-major, so these mean the same. NumPy's "F" is refused.""",
}

_PLACE = re.compile(r"^( *)\{(\w+)\}$", re.MULTILINE)


@functools.cache
def _paragraph(indent: str, name: str) -> str:
    return indent + PARAGRAPHS[name].replace("\n", f"\n{indent}")


def fill(members: Iterable[object]) -> None:
    """Put the paragraphs into the docstrings of these functions, and of these classes' methods."""
    for member in members:
        if isinstance(member, FunctionType) and "}\n" in (text := member.__doc__ or ""):
            member.__doc__ = _PLACE.sub(lambda place: _paragraph(*place.groups()), text)
        elif isinstance(member, type) and member.__module__.startswith("aarray"):
            fill(each for each in vars(member).values() if isinstance(each, FunctionType))
