"""The cases of `tests.soak.interruptions`. Each call of one is a trial, and they need POSIX."""

import asyncio
import faulthandler
import logging
import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import traceback
import warnings
from contextlib import contextmanager, suppress
from functools import cache
from unittest import mock

import numpy as np
import pytest

import aarray as aa
from aarray.backends import pool
from tests.support.arrays import pending
from tests.support.interrupted import CALLS, Arrays, read
from tests.support.interrupting import assert_sound, at_each_step, ignored_interrupts
from tests.support.waiting import PATIENCE, until

SMALL, LARGE = 16, 1 << 17  # Run inline; queued, fused and pooled.
MODES = ("threaded", "threaded", "serial", "shuffled")
CHAIN = 1_000_000
_BY_CTRL_C = (-signal.SIGINT, 1)  # Python forgets the signal if an `eval` runs during its exit.

# Another process, so that the signal's moment does not depend on who has the GIL.
_SENDER = """
import os, signal, sys, time
for delay in sys.stdin:
    time.sleep(float(delay))
    os.kill(int(sys.argv[1]), signal.SIGINT)
"""


@cache
def _sender():
    command = [sys.executable, "-S", "-c", _SENDER, str(os.getpid())]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)  # It ends with its pipe.


def ctrl_c_at_a_step(chance):
    aa.configure(mode=chance.choice(MODES[:3]))
    name, arrays = chance.choice(list(CALLS)), Arrays(chance.choice([SMALL, SMALL, LARGE]))
    CALLS[name](arrays)  # An import is no part of the call.
    steps = range(chance.randrange(23), sys.maxsize, 23)
    at_each_step(lambda: (lambda: CALLS[name](arrays), arrays.check), steps)


def ctrl_c_at_a_moment(chance):
    aa.configure(mode=chance.choice(MODES), max_pending=chance.choice([4, 200]))
    arrays = Arrays(chance.choice([SMALL, SMALL, LARGE]))
    calls = chance.sample(list(CALLS.values()), chance.randint(1, 3))
    for call in calls:
        call(arrays)
    for _ in range(10):
        deadline, kept = time.monotonic() + PATIENCE, None
        with ignored_interrupts() as ignored:
            try:
                _sender().stdin.write(b"%f\n" % chance.uniform(0, 0.003))
                _call_until(ignored, calls, arrays, chance, deadline)
            except KeyboardInterrupt as error:
                kept = error  # With its traceback, as a notebook keeps it.
        try:
            arrays.check()
            assert_sound()
        except BaseException as fault:
            raise fault from kept


def _call_until(ignored, calls, arrays, chance, deadline):
    while not ignored:
        assert time.monotonic() < deadline, "Ctrl-C was lost"
        chance.choice(calls)(arrays)


def _in_block(block, x):
    with block:
        return x + 1


def _past_the_limit(x):
    aa.configure(max_pending=1)
    return x + 1


WAITS = [
    lambda x: x.wait_to_read().result(),
    lambda x: x.wait_to_write().result(),
    lambda x: aa.wait_all().result(),
    lambda x: float(x[0]),
    lambda x: 1 in x,
    lambda x: aa.nonzero(x)[0].shape,
    lambda x: _in_block(x.read(), 0),
    lambda x: _in_block(x.write(), 0),
    lambda x: _in_block(aa.scope(), x),
    lambda x: aa.save(os.devnull, x, format="npy").result(),
    _past_the_limit,
    np.asarray,
    np.from_dlpack,
    pickle.dumps,
    repr,
]


def ctrl_c_in_a_wait(chance):
    aa.configure(mode=chance.choice(["threaded", "shuffled"]), max_pending=None)
    gate, delay = threading.Event(), b"%f\n" % chance.uniform(0, 0.002)
    x = pending(gate)

    def send():
        until(lambda: aa.stats()["waiters"])
        _sender().stdin.write(delay)

    sender = threading.Thread(target=send)
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        chance.choice(WAITS)(x)
    sender.join()
    gate.set()
    assert (read(x + 1) == 2).all()
    assert_sound()


def out_of_memory(chance):
    aa.configure(mode=chance.choice(MODES))
    x = aa.ones(LARGE * 4)
    vast = aa.broadcast_to(x[:1], (1 << 55,)) + 1
    with pytest.raises(MemoryError):
        read(vast[:2] + 1)
    read(x)
    take, share = pool._size_class, chance.random()

    def scarce(size):
        if chance.random() < share:
            raise MemoryError("injected")
        return take(size)

    with mock.patch.object(pool, "_size_class", scarce):
        outcomes = [(x * 2 + 1, 3), (aa.concat([x, x]), 1), (aa.sort(x + x), 2), (x.copy(), 1)]
        for y, expected in outcomes:
            with suppress(MemoryError):
                assert (read(y) == expected).all()
    assert (read(x + 1) == 2).all()
    with suppress(MemoryError):
        aa.wait_all().result(PATIENCE)
    assert_sound()


@contextmanager
def _load(chance):
    """Threads that keep calling, one of them on a loop, until the block ends."""
    stop = threading.Event()

    def keep_calling(chance):
        arrays = Arrays(chance.choice([SMALL, LARGE]))
        while not stop.is_set():
            chance.choice(list(CALLS.values()))(arrays)
            aa.ready().result()
        arrays.check()

    async def keep_awaiting():
        x = aa.ones(LARGE)
        while not stop.is_set():
            async with (x + 1).read() as values:
                assert values[-1] == 2

    threads = [threading.Thread(target=lambda: asyncio.run(keep_awaiting()))]
    for _ in range(2):
        threads.append(threading.Thread(target=keep_calling, args=[random.Random(chance.random())]))
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def fork_under_load(chance):
    aa.configure(max_pending=None, soft_pending=20)
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    arrays = Arrays(SMALL)
    for call in CALLS.values():  # Python cannot fork safely during another thread's import.
        call(arrays)
    with _load(chance):
        for _ in range(5):
            time.sleep(chance.uniform(0, 0.02))
            weights = aa.ones(LARGE) + 1
            if not (child := os.fork()):
                _as_child(weights)
            assert os.waitpid(child, 0)[1] == 0
    assert_sound()


def _as_child(weights):
    try:
        signal.alarm(3 * PATIENCE)
        faulthandler.register(signal.SIGALRM, chain=True)
        assert (read(weights) == 2).all()
        arrays = Arrays(LARGE)
        for call in CALLS.values():
            call(arrays)
        arrays.check()
        assert_sound()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


@contextmanager
def _script(source, *arguments):
    """A process that has printed its first line."""
    prelude = "import faulthandler, signal, sys, aarray as aa\n"
    prelude += f"faulthandler.dump_traceback_later({PATIENCE * 2}, exit=True)\n"
    prelude += "aa.configure(jit=False)\n"  # Exit waits for a compilation, however slow.
    prelude += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(source), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def kill_during_a_save(chance):
    source = """
        for number in range(1_000_000):
            x = aa.full(1 << 20, float(number))
            aa.save(sys.argv[1], {"first": x, "second": x + 0}).result()
            print(flush=True)
    """
    how = chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "saved." + chance.choice(["npz", "safetensors", "params"]))
        with _script(source, path) as process:
            time.sleep(chance.uniform(0, 0.1))
            process.send_signal(how)
            time.sleep(0.2)
            process.send_signal(how)  # A finaliser may have taken the first.
            errors = process.communicate()[1]
            assert process.returncode in (_BY_CTRL_C if how == signal.SIGINT else [-how]), errors
        saved = aa.load(path).result(PATIENCE)
        assert [x.shape for x in saved.values()] == [(1 << 20,)] * 2
        assert len(np.unique([read(x) for x in saved.values()])) == 1


def exit_with_work_pending(chance):
    source = """
        import asyncio, threading, trio
        path, ending, count = sys.argv[1:]
        a = aa.ones((300, 300))

        def work():
            return aa.tanh(a @ a) + 1

        def forever():
            while True:
                float(aa.sum(work()))

        async def main():
            print(flush=True)
            while True:
                async with work().write() as values:
                    values += 1

        kept = [work() for _ in range(int(count))]
        aa.save(path, kept[-1])
        if ending == "asyncio":
            asyncio.run(main())
        if ending == "trio":
            trio.run(main)
        print(flush=True)
        if ending == "script":
            forever()
        if ending == "daemon":
            threading.Thread(target=forever, daemon=True).start()
        kept += [work() for _ in range(int(count))]
    """
    ending = chance.choice(["return", "daemon", "script", "asyncio", "trio"])
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "saved.npy")
        with _script(source, path, ending, chance.randint(1, 100)) as process:
            if ending in ("return", "daemon"):
                assert (process.communicate()[1], process.returncode) == ("", 0)
            else:
                time.sleep(chance.uniform(0, 0.05))
                process.send_signal(signal.SIGINT)
                errors = process.stderr.readline()
                if errors.startswith("Exception ignored"):
                    process.send_signal(signal.SIGINT)
                errors += process.stderr.read()
                assert process.wait() in _BY_CTRL_C, errors
                assert errors.endswith("\nKeyboardInterrupt\n"), errors
        assert (np.load(path) == 2).all()


def _queued_chain(gate):
    aa.configure(max_pending=2 * CHAIN)
    x = aa.apply(lambda: gate.wait() and np.zeros(2), shape=2, dtype="float64")
    for _ in range(CHAIN):
        x = x + 1
    return x


def long_chain(chance):
    gate = threading.Event()
    x = _queued_chain(gate)
    gate.set()
    assert x.tolist().result() == [CHAIN] * 2
    assert_sound()


def long_chain_dropped(chance):
    gate = threading.Event()
    _queued_chain(gate)
    until(lambda: aa.stats()["pending"] <= 1)
    assert aa.stats()["dropped"] >= CHAIN
    gate.set()
    assert_sound()


def long_backward(chance):
    leaf = aa.zeros(2, dtype="float64")
    leaf.attach_grad()
    with aa.autograd.record():
        y = leaf
        for _ in range(CHAIN):
            y = y + leaf
    y.backward(retain_graph=True).result()
    assert leaf.grad.tolist().result() == [CHAIN + 1] * 2
    del y
    assert_sound()


CASES = {
    case.__name__: case
    for case in (
        ctrl_c_at_a_step,
        ctrl_c_at_a_moment,
        ctrl_c_in_a_wait,
        out_of_memory,
        fork_under_load,
        kill_during_a_save,
        exit_with_work_pending,
        long_chain,
        long_chain_dropped,
        long_backward,
    )
}
ONCE = {name for name in CASES if name.startswith("long_")}


def run(name, seed, seconds):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    if name not in ONCE and name != "fork_under_load":  # A child cannot end the timer's thread.
        faulthandler.dump_traceback_later(seconds + 100)
    logging.getLogger("aarray").disabled = True  # Interrupted work fails unseen.
    aa.configure(workers=3, jit=False)
    chance, trials, deadline = random.Random(seed), 0, time.monotonic() + seconds
    while not trials or time.monotonic() < deadline:
        CASES[name](chance)
        trials += 1
    print(trials, "trials")
