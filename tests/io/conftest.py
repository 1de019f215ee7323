import numpy as np
import pytest

from aarray.io import source
from tests.support.files import Stall


@pytest.fixture
def path(tmp_path):
    """A file that holds [0]."""
    np.save(tmp_path / "x.npy", [0])
    return tmp_path / "x.npy"


@pytest.fixture
def stall(gate):
    return Stall(gate)


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(source, "PIECE_BYTES", 40)
