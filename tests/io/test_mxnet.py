"""Files that MXNet wrote."""

import os
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support.files import DATA, MANIFEST, assert_same, listed, load, saved

SOUND = [file for file in MANIFEST if not file["malformed"]]
#: They record devices that aarray lacks, or an `indptr` that it fills in.
NOT_REPEATABLE = {"v2_contexts.params", "v2_gpu_context.params", "v2_sparse_zero.params"}
REPEATABLE = [f for f in SOUND if f["layout"] in ("V2", "V3") and f["file"] not in NOT_REPEATABLE]


def assert_expected(loaded, file):
    assert type(loaded) is {"dict": dict, "list": list, "single": aa.Array}[file["container"]]
    if file["container"] == "dict":
        assert list(loaded) == file["names"]
    with np.load(DATA / file["expected"]) as expected:
        for at, (x, told) in enumerate(zip(listed(loaded), file["arrays"], strict=True)):
            if told["stype"] == "none":
                assert x is None
                continue
            assert (x.stype, list(x.shape)) == (told["stype"], told["shape"])
            assert (x.dtype.name, x.device, x.version) == (told["dtype"], "cpu", 0)
            if told["dtype"] == "bfloat16":
                assert_same(x.view(aa.uint16), expected[f"a{at}_bits"])
            else:
                assert_same(x, expected[f"a{at}"])
            if x.stype != "default":
                assert_same(x.data, expected[f"a{at}_data"])
                assert_same(x.indices, expected[f"a{at}_indices"])


@pytest.mark.parametrize("file", SOUND, ids=lambda file: file["file"])
def test_every_file_loads_from_every_source(file):
    path = DATA / file["file"]
    for mmap in (False, True):
        with path.open("rb") as opened:
            for source in (path, path.read_bytes(), opened):
                assert_expected(load(source, mmap=mmap), file)


@pytest.mark.parametrize("file", REPEATABLE, ids=lambda file: file["file"])
def test_params_are_written_byte_for_byte(file):
    original = (DATA / file["file"]).read_bytes()
    assert saved(load(original), file["layout"].lower()) == original


@pytest.mark.parametrize("name", ["v2_dict", "v2_csr", "v3_dict", "v3_list"])
def test_the_layout_is_v3_only_where_needed(name):
    original = (DATA / f"{name}.params").read_bytes()
    assert saved(load(original), "params") == original


def test_a_sparse_array_keeps_an_empty_one_in_v2():
    arrays = [aa.zeros((0, 2)), aa.eye(2).tostype("csr")]
    assert saved(arrays, "params") == saved(arrays, "v2")
    assert saved(arrays[:1], "params") == saved(arrays[:1], "v3")


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs cpu_shared")
def test_devices_are_recorded_as_mxnet_does():
    original = (DATA / "v2_contexts.params").read_bytes()
    arrays = load(original)
    arrays["pinned"] = arrays["pinned"].to_device("cpu_pinned")
    arrays["shared"] = arrays["shared"].to_device("cpu_shared")
    differing = [(a, b) for a, b in zip(original, saved(arrays, "v2"), strict=True) if a != b]
    assert differing == [(3, 0)]  # cpu(3)


def test_the_scalar_that_mxnet_cannot_read_back_is_refused():
    with pytest.raises(aa.FormatError, match=r"at byte \d+"):
        load(DATA / "v2_scalar_unreadable.params")


def test_mxnets_own_legacy_file():
    path = Path(__file__).parents[3] / "shared" / "mxnet" / "files" / "legacy_ndarray.v0"
    if not path.exists():
        pytest.skip("the file is MXNet's, and not part of this project")
    arrays = load(path)
    assert len(arrays) == 6
    for x in arrays:
        assert_same(x, np.arange(128, dtype=np.float32))
