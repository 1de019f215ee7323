"""Optimisers, whose steps are all-or-none writes, and the clipping of gradients."""

from aarray.core import docstrings as _docstrings
from aarray.optim.algorithms import SGD, AdamW
from aarray.optim.clipping import clip_grad_norm

__all__ = ["SGD", "AdamW", "clip_grad_norm"]


_docstrings.fill(globals().values())
