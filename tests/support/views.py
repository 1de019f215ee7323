"""Views of every kind, to export."""

import pytest

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "0-d": lambda x: x[1, 1, ...],
    "empty": lambda x: x[:0],
}

every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
