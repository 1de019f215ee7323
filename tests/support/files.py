"""Saving and loading, and slow disks."""

import io
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support.waiting import PATIENCE

DATA = Path(__file__).parent.parent / "data" / "files"
MANIFEST = json.loads((DATA / "manifest.json").read_text(encoding="utf-8"))
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files or fork")


def load(source, **options):
    return aa.load(source, **options).result(PATIENCE)


def saved(arrays, format):
    file = io.BytesIO()
    aa.save(file, arrays, format).result(PATIENCE)
    return file.getvalue()


def written(write, *arguments, **named):
    """The bytes that another library's function writes."""
    file = io.BytesIO()
    write(file, *arguments, **named)
    return file.getvalue()


def held(path):
    assert os.listdir(path.parent) == [path.name]
    return np.load(path).tolist()


def listed(loaded):
    if isinstance(loaded, dict):
        return list(loaded.values())
    return loaded if isinstance(loaded, list) else [loaded]


def assert_same(x, expected):
    values = x.numpy().result(PATIENCE)
    assert (values.shape, values.dtype) == (expected.shape, expected.dtype)
    assert values.tobytes() == np.ascontiguousarray(expected).tobytes()


class Stall:
    """Stands for a slow disk: a call waits in it until `gate` opens."""

    def __init__(self, gate):
        self.gate, self.entered = gate, threading.Semaphore(0)

    def __call__(self):
        self.entered.release()
        assert self.gate.wait(PATIENCE)

    def before(self, function):
        def slow(*arguments, **named):
            self()
            return function(*arguments, **named)

        return slow

    def reached(self):
        assert self.entered.acquire(timeout=PATIENCE)


class SlowFile(io.BytesIO):
    """It looks at the data only after the stall, as a slow system call would."""

    def __init__(self, stall):
        super().__init__()
        self.write = stall.before(super().write)
