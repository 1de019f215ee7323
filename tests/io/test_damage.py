"""Files that are not what they claim. Set FUZZ_ROUNDS for a longer search."""

import gzip
import io
import os
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from scipy import sparse

import aarray as aa
from aarray.io import building, formats
from tests.support.files import DATA, MANIFEST, listed, load, saved, written

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
TINY = (DATA / "v2_tiny.params").read_bytes()
HUGE = struct.pack("<q", 2**33)
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 30))


def patched(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def claiming(shape):
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, fields)


def scipy_like(prefix="", **changes):
    members = {"data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 2], "shape": [1, 2]}
    members = {**members, "format": b"csr", **changes}
    return written(np.savez, **{prefix + name: value for name, value in members.items()})


def with_last_member_at(data, offset):
    return patched(data, data.rindex(b"PK\1\2") + 42, struct.pack("<I", offset))


def with_directory_size(data, size):
    return patched(data, data.rindex(b"PK\1\2") + 24, struct.pack("<I", size))


def tensors(header):
    return struct.pack("<Q", len(header)) + header.encode() + b"\0"


CASES = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n",
    "not a params.*<!DOCTYPE.* at byte 0": b"<!DOCTYPE html><html>Not found</html>",
    "truncated: it ends at byte 3": TINY[:3],
    "24 bytes are needed for the values of array 0 at byte 64.* ends at byte 70": TINY[:70],
    "8589934592 arrays at byte 24": patched(TINY, 16, HUGE),
    "claims more than it holds.*values of array 0": patched(TINY, 36, HUGE),
    "for name 0 at byte 104": patched(TINY, 96, HUGE),
    "impossible shape": patched(TINY, 36, struct.pack("<2q", 0, 2**62)),
    "unknown dtype flag 13, at byte 60": patched(TINY, 60, b"\x0d"),
    "unknown storage type 3, at byte 28": patched(TINY, 28, b"\x03"),
    "65 axes, at byte 32": patched(TINY, 32, b"\x41"),
    "claims 2 names at byte 88": patched(TINY, 88, b"\x02"),
    "not UTF-8, at byte 104": patched(TINY, 104, b"\xff"),
    "for the values at byte 128": claiming((2**33,)),
    "header of 4294967295 bytes": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "never unpickles": written(np.save, np.array([print])),
    "'words.npy' as .*U1.* lacks": written(np.savez, words=np.array(["a"])),
    "as NumPy saves bfloat16": written(np.save, VALUES.astype(aa.bfloat16)),
    "not one of arrays.*notes.txt": zipped({"notes.txt": b""}),
    "a PyTorch checkpoint": zipped({"model/data.pkl": b"\x80\x02}."}),
    "is a pickle": b"\x80\x02}.",
    "compressed with gzip": gzip.compress(TINY),
    "second zip after the first": written(np.savez, a=VALUES) + written(np.savez, b=VALUES),
    "second zip.*not at byte 0": written(np.savez, a=VALUES) + written(np.savez),
    "two members at the same byte": with_last_member_at(written(np.savez, a=VALUES, b=VALUES), 0),
    "header of member 'x.npy' claims 34359738368": zipped({"x.npy": claiming((2**33,))}),
    "member 'x.npy' claims more than the file holds": with_directory_size(
        zipped({"x.npy": claiming((2**29,))}, zipfile.ZIP_DEFLATED), 2**31 + 128
    ),
    "method 12": zipped({"x.npy": claiming((0,))}, zipfile.ZIP_BZIP2),
    "Bad CRC": written(np.savez, VALUES).replace(VALUES.tobytes(), bytes(24)),
    "truncated or damaged, in the directory": written(np.savez, VALUES)[:-30],
    r"columns\[1\] is 2": scipy_like(indices=[0, 2]),
    "array 'm': indices must be sorted": scipy_like("m/", indices=[1, 0]),
    "indptr must end": scipy_like("m/", indptr=[0, 9]),
    "must be integers": scipy_like(indices=[0.0, 1.0]),
    "not a valid bsr": scipy_like(format=b"bsr", data=np.ones((2, 1, 1)), indices=[0, 7]),
    "more than max_bytes": scipy_like("m/", shape=[2**50, 2], indptr=np.zeros(0, int)),
    "8000 bytes are needed for the header": struct.pack("<Q", 8000) + b'{"a":',
    "8589934592 bytes are needed for the values of array 'a'": struct.pack("<Q", 72)
    + b'{"a":{"dtype":"U8","shape":[8589934592],"data_offsets":[0,8589934592]}} ',
    "as 'F4'.*names=": tensors('{"a":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}'),
    "header is not JSON": tensors('{"a":'),
    "not a JSON object": tensors(" " * 300 + "[]"),
    "not text by name": tensors('{"__metadata__":{"step":1}}'),
    "describes array 'a'": tensors('{"a":{"dtype":"U8","shape":[true],"data_offsets":[0,1]}}'),
    "starts at offset 1": tensors('{"a":{"dtype":"U8","shape":[0],"data_offsets":[1,1]}}'),
    "has 2 bytes, but U8": tensors('{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,2]}}'),
    "end at byte 10, but it goes on": tensors("{}"),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_says_what_and_where_before_any_large_allocation(message, tmp_path):
    path = tmp_path / "model.params"
    path.write_bytes(CASES[message])
    tracemalloc.start()
    try:
        with pytest.raises(aa.FormatError, match=rf"load: .*model\.params.*{message}"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(os.name == "nt", reason="shortens a file that is open")
@pytest.mark.parametrize("two_thread_bytes", [0, 10**9])
def test_a_file_that_shrinks_during_the_load_is_truncated(two_thread_bytes, tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.zeros(100_000))
    read = formats.contents
    monkeypatch.setattr(building, "_TWO_THREAD_BYTES", two_thread_bytes)
    monkeypatch.setattr(formats, "contents", lambda *x: (read(*x), os.truncate(path, 500))[0])
    with pytest.raises(aa.FormatError, match="is truncated"):
        load(path)


def test_max_bytes_bounds_the_sum_of_compressed_members():
    zeros = np.zeros(10_000, np.uint8)
    data = written(np.savez_compressed, zeros, zeros)
    with pytest.raises(aa.FormatError, match="unpacks to 20256 bytes, more than max_bytes=15000"):
        load(data, max_bytes=15_000)
    assert len(load(data, max_bytes=20_256)) == 2
    assert len(load(written(np.savez, zeros, zeros), max_bytes=0)) == 2


def test_mxnets_sparse_indices_are_checked():
    x = aa.sparse.row_sparse_array((np.ones((1, 2)), [77]), (99, 2))
    data = saved({"w": x}, "params").replace(struct.pack("<q", 77), struct.pack("<q", 99))
    with pytest.raises(aa.FormatError, match="array 'w': indices must be less than 99"):
        load(data)


def samples():
    matrix = sparse.csr_array(VALUES)
    yield from ((DATA / f["file"]).read_bytes() for f in MANIFEST if "mkldnn" not in f["file"])
    for form in ("csr", "csc", "coo", "bsr", "dia"):
        yield written(sparse.save_npz, matrix.asformat(form), compressed=form == "csr")
    yield saved({"a": VALUES, "b": VALUES.astype("i1")}, "safetensors")


@pytest.mark.parametrize("format", ["params", "npy", "npz", "safetensors"])
def test_every_truncation_is_found(format):
    data = saved(VALUES if format == "npy" else {"w": VALUES}, format)
    for task in [aa.load(data[:length]) for length in range(len(data))]:
        with pytest.raises(aa.FormatError):
            task.result()


def mutated(data, rng):
    if data.startswith(b"PK\3\4") and rng.random() < 0.6:  # Get past the checksums.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice(list(members))
        return zipped({**members, name: mutated(members[name], rng)})
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) or 1)
        number = rng.choice([0, 1, 2, -1, 64, 2**31 - 1, 2**40, 2**63 - 1, -(2**63)])
        data = rng.choice(
            [
                patched(data, at, rng.randbytes(1)),
                patched(data, at & ~3, struct.pack("<q", number)[: rng.choice([4, 8])]),
                patched(data, at & ~7, struct.pack("<q", number)),
                data[:at] + data[at + rng.randint(1, 8) :],
            ]
        )
    return data


@pytest.mark.timeout(60 + ROUNDS)
def test_any_bytes_give_sound_arrays_or_a_format_error():
    rng, loaded = random.Random(ROUNDS), 0
    for sample in samples():
        for _ in range(ROUNDS):
            try:
                arrays = listed(load(mutated(sample, rng), max_bytes=1_000_000))
            except aa.FormatError:
                continue
            loaded += 1
            for x in arrays:
                if x is not None and x.stype != "default":
                    x.check_format().result()
    assert loaded > ROUNDS
