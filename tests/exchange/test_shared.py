import asyncio
import contextlib
import errno
import gc
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support import children
from tests.support.arrays import KernelError, N, failed, opened_by_a_waiter, pending
from tests.support.checks import values
from tests.support.scripts import run_script
from tests.support.waiting import PATIENCE, until

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
SHARED = "cpu_shared"


def open_segments(pid="self"):
    """The inodes of the segments that a process has open."""
    found = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith("/memfd:aarray"):
                    found.add(link.stat().st_ino)
    return found


def is_open_anywhere(inodes):
    return any(inodes & open_segments(pid) for pid in os.listdir("/proc") if pid.isdigit())


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = open_segments()
    yield
    until(lambda: open_segments() <= before or gc.collect() < 0)


@pytest.fixture(params=["spawn", "fork"])
def context(request):
    return multiprocessing.get_context(request.param)


@pytest.fixture
def fork():
    return multiprocessing.get_context("fork")


def sent(x):
    return pickle.loads(ForkingPickler.dumps(x))


def test_every_way_to_make_one_gives_shared_memory():
    with aa.default_device(SHARED):
        made = [aa.zeros(2), aa.arange(3), aa.eye(2), aa.random.normal(), aa.apply(lambda: [1])]
    made += [aa.asarray([1], device=SHARED), aa.ones(0).to_device(SHARED), made[0].copy()]
    made.append(aa.from_dlpack(np.ones(2), device=SHARED))
    for x in made:
        assert x.device == SHARED and sent(x).var is x.var
    assert (made[0] + aa.ones(2)).device == "cpu"
    with pytest.raises(ValueError, match="copy=False"):
        aa.asarray(np.ones(2), device=SHARED, copy=False)


def test_multiprocessing_sends_a_handle_and_pickle_the_values():
    x = aa.ones(100_000, device=SHARED)
    message = bytes(ForkingPickler.dumps(x))  # Its memoryview in a cycle crashes Python 3.12.1.
    assert len(message) < 500 and pickle.loads(message).var is x.var
    with pytest.raises(aa.DeviceError, match="received already"):
        pickle.loads(message)
    for copied in (pickle.loads(pickle.dumps(x)), sent(x + 0)):
        assert copied.device == "cpu" and (values(copied) == 1).all()


def test_a_process_writes_to_its_arguments(context):
    x = aa.zeros((2, 3), device=SHARED)
    process = context.Process(target=children.add_one, args=(x, x[:, ::-2], x[1]))
    process.start()
    process.join(PATIENCE)
    assert (process.exitcode, x.tolist().result()) == (0, [[2, 1, 2], [3, 2, 3]])


def test_a_pool_takes_and_returns_arrays(context):
    with ProcessPoolExecutor(1, context) as pool:
        assert (values(pool.submit(children.make).result()) == 7).all()
        x = aa.zeros(4, "bfloat16", device=SHARED)
        tail, empty = pool.submit(children.add_one, x[2:], aa.ones((0, 2), device=SHARED)).result()
        assert (x.tolist().result(), tail.var, empty.shape) == ([0, 0, 1, 1], x.var, (0, 2))
        with pytest.raises(ValueError, match="read-only"):
            pool.submit(children.add_one, aa.broadcast_to(x, (2, 4))).result()
        with pytest.raises(KernelError):
            pool.submit(children.add_one, failed().to_device(SHARED)).result()


def test_sending_waits_for_pending_writes(gate, fork):
    with ProcessPoolExecutor(1, fork) as pool:
        pool.submit(int).result()
        x = aa.zeros(N, device=SHARED)
        x += pending(gate)
        with opened_by_a_waiter(gate):
            assert pool.submit(np.array, x).result().tolist() == [1] * N


async def test_a_hold_orders_another_process(fork):
    x = await aa.zeros(N, device=SHARED)
    with ProcessPoolExecutor(1, fork) as pool:

        async def update():
            async with x.write():
                await asyncio.wrap_future(pool.submit(children.add_one, x))

        await asyncio.gather(update(), update())
        await aa.engine.push(lambda: pool.submit(children.add_one, x).result(), writes=[x.var])
    assert await x.tolist() == [3] * N


def test_a_sender_may_drop_its_array():
    message = bytes(ForkingPickler.dumps(aa.arange(3, device=SHARED)[::-1]))
    assert pickle.loads(message).tolist().result() == [2, 1, 0]


def test_a_sender_may_exit(context):
    queue, before = context.Queue(), open_segments()
    process = context.Process(target=children.put_one, args=(queue,))
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == 0
    process.close()
    x = queue.get(timeout=PATIENCE)
    assert (values(x) == 7).all()
    inodes = open_segments() - before
    del x
    until(lambda: not is_open_anywhere(inodes))


def test_a_kill_harms_no_one_and_leaves_nothing(fork):
    before, files = open_segments(), os.listdir("/dev/shm")
    here, there = fork.Pipe()
    process = fork.Process(target=children.stay, args=(there,))
    process.start()
    x = aa.ones(N, device=SHARED)
    here.send(x)
    unread = here.recv_bytes()
    assert here.recv() == (N,)
    inodes = open_segments(process.pid) - before
    process.kill()
    process.join()
    assert (len(inodes), x.tolist().result()) == (2, [1] * N)
    with pytest.raises(aa.DeviceError, match="sender has gone"):
        pickle.loads(unread)
    del x
    until(lambda: not is_open_anywhere(inodes))
    assert set(os.listdir("/dev/shm")) <= set(files)


def test_an_array_that_nobody_reads_goes_with_the_program():
    inode = run_script("""
        import multiprocessing, os, aarray as aa
        x = aa.ones(3, device="cpu_shared")
        queue = multiprocessing.get_context("fork").Queue()
        process = multiprocessing.get_context("fork").Process(target=queue.put, args=(x,))
        process.start()
        process.join()
        print(os.fstat(x.var.buffer.base.fileno()).st_ino)
    """)
    until(lambda: not is_open_anywhere({int(inode)}))


def test_a_full_area_is_an_error(monkeypatch):
    with pytest.raises(MemoryError, match=f"cpu_shared: cannot allocate {1 << 50} bytes"):
        values(aa.zeros(1 << 50, "uint8", device=SHARED)[:1])

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.raises(MemoryError, match="No space"):
        aa.asarray([1], device=SHARED)


def test_other_systems_say_that_they_lack_it():
    said = run_script("""
        import os, aarray as aa
        del os.memfd_create
        assert "cpu_shared" not in aa.__array_namespace_info__().devices()
        try:
            aa.zeros(1, device="cpu_shared")
        except aa.DeviceError as error:
            print(error)
    """)
    assert said.startswith("zeros: ") and "Linux" in said
