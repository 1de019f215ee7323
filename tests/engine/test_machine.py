import ctypes
import os
import struct
from types import SimpleNamespace

import pytest

from aarray_engine import usable_cpus, usable_memory
from aarray_engine.process import machine as module

V1 = "5:memory:/pod/app\n4:cpu,cpuacct:/pod/app\n1:name=systemd:/\n"
V2 = "0::/pod/app\n"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.fixture(autouse=True)
def system(monkeypatch):
    """The `sys` that the module sees. It says Linux, wherever the tests run."""
    system = SimpleNamespace(platform="linux")
    monkeypatch.setattr(module, "sys", system)
    return system


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes the files of a machine with 8 processors and 4,096,000 bytes, and gives its root."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    sizes = {"SC_PHYS_PAGES": 1000, "SC_PAGE_SIZE": 4096}
    monkeypatch.setattr(os, "sysconf", sizes.get, raising=False)

    def make(groups, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n" * (not text.endswith("\n")))
        return str(tmp_path)

    return make


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (V2, {}, 8),
        (V2, {"pod/app/cpu.max": "max 100000"}, 8),
        (V2, {"pod/app/cpu.max": "250000 100000"}, 3),
        (V2, {"pod/app/cpu.max": "1000 100000"}, 1),
        (V2, {"pod/app/cpu.max": "6400000 100000"}, 8),
        (V2, {"pod/app/cpu.max": "400000 100000", "pod/cpu.max": "200000 100000"}, 2),
        (V2, {"other/cpu.max": "100000 100000"}, 8),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        (V1, v1_quota("cpu,cpuacct/pod/app", "-1"), 8),
        (V1, v1_quota("cpu,cpuacct/pod/app", "150000"), 2),
        (V1, v1_quota("cpu,cpuacct", "300000"), 3),  # A container sees its group as the root.
        ("4:cpuacct,cpu:/pod\n", v1_quota("cpu", "300000"), 3),
        ("3:cpuset:/pod\n", v1_quota("cpuset", "100000"), 8),
    ],
)
def test_a_quota_limits_the_processors(machine, groups, files, expected):
    assert usable_cpus(machine(groups, files)) == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (V2, {"pod/app/memory.max": "max"}, 4_096_000),
        (V2, {"pod/app/memory.max": "9000", "pod/memory.max": "5000"}, 5000),
        (V1, {"memory/pod/app/memory.limit_in_bytes": "9223372036854771712"}, 4_096_000),
        (V1, {"memory/memory.limit_in_bytes": "7000"}, 7000),
    ],
)
def test_a_limit_caps_the_memory(machine, groups, files, expected):
    assert usable_memory(machine(groups, files)) == expected


def test_a_system_without_cgroups_affinity_or_sysconf(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    assert (usable_cpus(str(tmp_path)), usable_memory(str(tmp_path))) == (6, 16 << 30)


@pytest.mark.parametrize(("works", "expected"), [(True, 200 << 30), (False, 16 << 30)])
def test_windows_is_asked_for_its_memory(tmp_path, monkeypatch, system, works, expected):
    def fill(status):
        """Like Windows, it fails unless the structure starts with its own size."""
        if not works or struct.unpack("<2I7Q", status)[0] != 64:
            return 0
        struct.pack_into("<2I7Q", status, 0, 64, 50, 200 << 30, 100 << 30, 3, 4, 5, 6, 0)
        return 1

    libraries = {"kernel32": SimpleNamespace(GlobalMemoryStatusEx=fill)}
    system.platform = "win32"
    monkeypatch.setattr(ctypes, "WinDLL", libraries.get, raising=False)
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert usable_memory(str(tmp_path)) == expected


def test_a_system_that_cannot_tell_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: -1, raising=False)
    assert usable_memory(str(tmp_path)) == 16 << 30
