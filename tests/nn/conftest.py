"""Runs the checks of every call in test_values.py with oneDNN and without."""

import pytest

import aarray as aa
from aarray.backends.onednn import library
from aarray.core import dispatch


def pytest_generate_tests(metafunc):
    # The other tests of calls are in float64, which never reaches oneDNN.
    if "call" in metafunc.fixturenames and metafunc.module.__name__.endswith("test_values"):
        metafunc.parametrize("back_end", ["numpy", "onednn"], indirect=True)


@pytest.fixture(autouse=True)
def back_end(request, engine_settings, monkeypatch):
    """With oneDNN nothing runs inline, so that small arrays reach it."""
    chosen = getattr(request, "param", None)
    if chosen is not None:
        aa.configure(onednn=chosen == "onednn")
    if chosen == "onednn":
        if library.current() is None:
            pytest.skip("oneDNN is not installed")
        monkeypatch.setattr(dispatch, "INLINE_WORK", 0.5)
