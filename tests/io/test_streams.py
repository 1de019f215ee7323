"""Files that can seek, files that cannot, and files that only say so."""

import gzip
import io
import os
import struct
import tarfile
import tempfile
import zlib
from functools import partial

import numpy as np
import pytest

import aarray as aa
from aarray.io import npz
from tests.support.files import assert_same, listed, load, posix, saved
from tests.support.waiting import PATIENCE

# The second is too large for a sink to gather, so its header is on disk when its size is known.
ARRAYS = {"a": np.arange(3.0), "é": np.arange(300_000, dtype="i4"), "c": np.ones((0, 2), "f4")}


def assert_readable_from_the_front(data):
    """As cnpy and Java's `ZipInputStream` read a zip: by its local headers alone."""
    file = io.BytesIO(data)
    for name, values in ARRAYS.items():
        fields = struct.unpack("<4s2xH6x3L2H", file.read(30))
        magic, flags, checksum, packed, size, name_length, extra_length = fields
        assert (magic, flags & 8, packed) == (b"PK\3\4", 0, size)
        assert file.read(name_length).decode() == name + ".npy"
        extra = file.read(extra_length)
        assert (size == 0xFFFFFFFF) == (values.nbytes >= npz._ZIP64_BYTES)
        if size == 0xFFFFFFFF:
            size = int.from_bytes(extra[-8:], "little")
        assert file.tell() % 64 == 0
        member = file.read(size)
        assert zlib.crc32(member) == checksum
        np.testing.assert_array_equal(np.load(io.BytesIO(member)), values, strict=True)
    assert file.read(4) == b"PK\1\2"


@pytest.mark.parametrize("zip64_bytes", [npz._ZIP64_BYTES, 1000])
def test_an_npz_at_a_path_has_its_sizes_in_its_headers(zip64_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "_ZIP64_BYTES", zip64_bytes)
    aa.save(path := tmp_path / "x.npz", ARRAYS).result(PATIENCE)
    assert_readable_from_the_front(path.read_bytes())


@pytest.mark.parametrize(
    "opened",
    [
        io.BytesIO,
        tempfile.TemporaryFile,
        tempfile.NamedTemporaryFile,
        partial(tempfile.SpooledTemporaryFile, 1000),
    ],
)
def test_so_has_one_in_the_middle_of_an_open_file(opened):
    with opened() as file:
        file.write(b"before")
        aa.save(file, ARRAYS, "npz").result(PATIENCE)
        file.write(b"after")
        file.seek(0)
        data = file.read()
    assert data == b"before" + saved(ARRAYS, "npz") + b"after"
    assert_readable_from_the_front(data[6:])


@pytest.mark.parametrize(
    ("opened", "reopened"),
    [
        (lambda path: open(path, "ab"), open),  # noqa: SIM115
        (lambda path: io.BufferedWriter(gzip.open(path, "wb")), gzip.open),  # noqa: SIM115
        pytest.param(
            lambda path: os.fdopen(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND), "wb"),
            open,
            marks=posix,
        ),
    ],
)
def test_an_npz_is_whole_in_a_file_that_cannot_be_overwritten(opened, reopened, tmp_path):
    with opened(tmp_path / "x") as file:
        assert file.seekable()
        aa.save(file, ARRAYS, "npz").result(PATIENCE)
    with reopened(tmp_path / "x", "rb") as file:
        np.testing.assert_equal(dict(np.load(io.BytesIO(file.read()))), ARRAYS)


@pytest.mark.parametrize("mode", ["r|gz", "r:gz"])
def test_members_of_a_tar(mode):
    values, file = np.arange(5.0), io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for format in ("params", "npz", "npy"):
            data, info = saved(values, format), tarfile.TarInfo(format)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    with tarfile.open(fileobj=io.BytesIO(file.getvalue()), mode=mode) as archive:
        loaded = [x for info in archive for x in listed(load(archive.extractfile(info)))]
    assert len(loaded) == 3
    for x in loaded:
        assert_same(x, values)
