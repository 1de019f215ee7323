"""Decoding pictures."""

from aarray.core import docstrings as _docstrings
from aarray.image.decoding import decode

__all__ = ["decode"]


_docstrings.fill(globals().values())
