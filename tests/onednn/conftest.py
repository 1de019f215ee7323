import math

import pytest

import aarray as aa
from aarray.backends.onednn import fusing, library, load, primitives, recognising, reordering
from aarray.core import dispatch


@pytest.fixture(autouse=True)
def onednn(engine_settings, monkeypatch):
    """The library. Work of any size goes to it."""
    aa.configure(onednn=True)
    if library.current() is None:
        pytest.skip("oneDNN is not installed")
    monkeypatch.setattr(dispatch, "INLINE_WORK", 0.5)
    monkeypatch.setattr(reordering, "MIN_ELEMENTS", 1)
    monkeypatch.setattr(recognising, "FEW_ROWS", 0)
    monkeypatch.setattr(recognising, "BLAS_ROWS", 0)
    monkeypatch.setattr(load, "_busy", 0)
    monkeypatch.setattr(fusing, "MAX_QUEUED_WORK", math.inf)  # It is in units of INLINE_WORK.
    return library.current()


@pytest.fixture
def ran(monkeypatch):
    """The names of the primitives that have been asked for and found, in order."""
    names, get = [], primitives.get

    def noting(team, make, *request):
        found = get(team, make, *request)
        names.append(make.__name__)
        return found

    monkeypatch.setattr(primitives, "get", noting)
    return names
