"""Foreign memory, and the alignment of aarray's own."""

import copy
import mmap
import pickle

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import values
from tests.support.peers import address


def test_a_memory_map_is_written_in_place(tmp_path):
    np.arange(6.0).tofile(tmp_path / "data")
    x = aa.asarray(np.memmap(tmp_path / "data", float, "r+"), copy=False)
    x[::2] *= -1
    del x
    aa.wait_all().result()
    assert np.fromfile(tmp_path / "data").tolist() == [0, 1, -2, 3, -4, 5]


@pytest.mark.parametrize("kind", ["bytes", "memmap", "mmap"])
def test_read_only_memory_refuses_every_write(kind, tmp_path):
    (path := tmp_path / "data").write_bytes(data := bytes([1, 2, 3, 4]))
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source = {"bytes": data, "memmap": np.memmap(path, mode="r"), "mmap": mapped}[kind]
    whole = aa.asarray(source, copy=False)
    assert address(whole) == np.frombuffer(source, np.uint8).ctypes.data
    for x in (whole, whole[::-1], whole.reshape(2, 2).T, whole.view("int8")):
        for write in (x.fill, x.__iadd__, x.copy_from, lambda value, x=x: aa.assign([x], [value])):
            with pytest.raises(ValueError, match="read-only"):
                write(0)
    assert (whole + 1).tolist().result() == [2, 3, 4, 5]


def test_a_map_cannot_be_closed_under_its_array():
    mapped = mmap.mmap(-1, 8)
    x = aa.asarray(mapped, copy=False)
    with pytest.raises(BufferError):
        mapped.close()
    del x
    mapped.close()


def test_foreign_memory_is_never_pooled(tiny_tiles):
    host = np.full(64, 7, np.float32)
    aa.asarray(host, copy=False).wait_to_read().result()
    assert not any(values(x).any() for x in [aa.zeros(64) for _ in range(4)])
    assert (host == 7).all()


MAKERS = {
    "asarray": lambda x: aa.asarray(values(x)),
    "zeros": aa.zeros_like,
    "arange": lambda x: aa.arange(x.size),
    "elementwise": lambda x: x * 2 + 1,
    "reduction": lambda x: aa.sum(x[None], axis=0),
    "matmul": lambda x: x @ x,
    "joining": lambda x: aa.concat([x, x]),
    "reshape": lambda x: x.T.reshape(-1),
    "apply": lambda x: aa.apply(np.sort, x),
    "random": lambda x: aa.random.uniform(size=x.shape),
    "pickle": lambda x: pickle.loads(pickle.dumps(x, 5)),
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_large_buffers_are_aligned(make):
    results = [make(aa.ones((n, n))) for n in (183, 184, 185)]
    assert [address(x) % 64 for x in results] == [0, 0, 0]
