"""Files that the first release wrote. Every later one must open them, so never write them anew."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support.files import assert_same, load

FOLDER = Path(__file__).parent.parent / "data" / "saved"

#: The storage type, dtype and values of the array with each name.
ARRAYS = {
    "weight": ("default", "float32", [[1.5, -2, 3], [4, 0.25, -6]]),
    "größe/ids": ("default", "int64", [-1, 2**40]),
    "mask": ("default", "bool", [True, False]),
    "brain": ("default", "bfloat16", [1, -2.5, 2.0**100]),
    "wave": ("default", "complex64", [1 + 2j, -3j]),
    "step": ("default", "int32", 7),
    "empty": ("default", "float16", [[], []]),
    "matrix": ("csr", "float32", [[0, 1, 0], [0, 0, 0], [2, 0, 3]]),
    "rows": ("row_sparse", "float64", [[0, 0], [0.1, 5], [0, 0]]),
}
DENSE = ["weight", "größe/ids", "mask", "brain"]
FILES = {
    "v2_dense.params": DENSE,
    "v2_sparse.params": ["matrix", "rows"],
    "v3.params": [*DENSE, "step", "empty"],
    "dense.npz": [*DENSE, "wave", "step", "empty"],
    "sparse.npz": ["matrix", "rows"],
    "weight.npy": ["weight"],
    "dense.safetensors": ["größe/ids", "weight", "step", "brain", "empty", "mask"],
    "arrays.pickle": list(ARRAYS),
}


@pytest.mark.parametrize("file", sorted({*FILES, *(x.name for x in FOLDER.glob("[!.]*.*"))}))
def test_a_saved_file_still_opens(file):
    path = FOLDER / file
    loaded = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else load(path)
    if path.suffix == ".npy":
        loaded = {path.stem: loaded}
    assert list(loaded) == FILES[file]
    for name, x in loaded.items():
        stype, dtype, values = ARRAYS[name]
        assert (x.stype, x.device) == (stype, "cpu")
        assert_same(x, np.array(values, getattr(aa, dtype)))
