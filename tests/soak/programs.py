"""Runs random programs against NumPy for a set time, from several loops and threads at once.

A round is one seed's settings and programs. docs/soak.md says how to replay one.

Each thread has a loop, asyncio's, uvloop's or Trio's, on which two programs run at a time. All
share three arrays, and Python's switch interval is 10 µs. Half the rounds send small arrays down
the path of large ones, and a tenth use two simulated GPUs. Compiling a kernel for those is slow, so
most such rounds run each step as a CuPy ufunc.

A hot round's programs use arrays of over 2¹⁷ elements, with integers at their limits, reductions,
products, network layers and compiled functions, but no sparse arrays, gradients or GPUs. Each runs
once inside `warm_up()` and once more by its compiled loops.
"""

import argparse
import collections
import faulthandler
import gc
import importlib.util
import itertools
import logging
import os
import random
import subprocess
import sys
import threading
import time
import traceback
import warnings

import anyio
import pytest

import aarray as aa
import aarray_engine as engine
from aarray.core.handle import Handle
from aarray_engine.order.operation import Operation
from tests import programs
from tests.conftest import tiny_tiles
from tests.cuda import standin
from tests.programs import calls
from tests.support.cuda import simulated

LOOPS = {"asyncio": ("asyncio", {}), "trio": ("trio", {})}
if importlib.util.find_spec("uvloop"):
    LOOPS["uvloop"] = ("asyncio", {"use_uvloop": True})
GPUS = ["cuda:0", "cuda:1"]
TASKS_PER_LOOP = 2
LENGTHS = [3, 4, 4, 5, 5, 6, 6, 8, 10, 20]
#: Every round whose seed is a multiple of this is hot.
HOT_PERIOD = 16
PATIENCE = 120  # Seconds for a round that takes about one.
MAX_THREADS = 64
TRANSIENT = (Handle, engine.Var, engine.Job, Operation)


class Fault(Exception):
    pass


class Round:
    """Threads, each with a loop whose tasks run programs one after another."""

    run_program, repeats = staticmethod(programs.run), 1

    def __init__(self, seed):
        self.seed = seed
        draw = random.Random(seed)
        self.settings = {
            "mode": draw.choice(["threaded", "threaded", "serial", "shuffled"]),
            "workers": draw.randint(1, 3),
            "seed": seed,
        }
        self.has_tiny_tiles = draw.random() < 0.5
        self.devices = ["cpu", *GPUS] if draw.random() < 0.1 else ["cpu"]
        # The stand-in takes as long to compile one kernel as to run many programs.
        self.compiles = len(self.devices) > 1 and draw.random() < 0.03
        self.loops = [draw.choice(list(LOOPS)) for _ in range(draw.randint(2, 3))]
        self.shared_device = draw.choice(self.devices)
        self.write_programs(draw)
        self.running, self.faults = set(), []

    def write_programs(self, draw):
        count = len(self.loops) * TASKS_PER_LOOP * (1 if self.compiles else 16)
        self.homes = [draw.choice(self.devices) for _ in range(count)]
        self.programs = [
            programs.Builder(draw.randrange, self.devices).build(draw.choice(LENGTHS))
            for _ in range(count)
        ]

    def __str__(self):
        return (
            f"round {self.seed}: {self.settings}, loops {self.loops}, devices {self.devices}, "
            f"tiny tiles {self.has_tiny_tiles}, compiled GPU kernels {self.compiles}"
        )

    def listing(self, number):
        return f"program {number}, on {self.homes[number]}:{self.programs[number]!r}"

    def run(self, only=None):
        """Returns how many programs ran."""
        numbers = range(len(self.programs)) if only is None else [only]
        aa.configure(**self.settings)
        self._run_numbers(numbers)
        if self.faults:
            raise Fault("\n".join(self.faults))
        return len(numbers)

    def _run_numbers(self, numbers):
        with pytest.MonkeyPatch.context() as patch:
            if self.has_tiny_tiles:
                tiny_tiles.__wrapped__(patch)
            if not self.compiles:
                patch.setattr("aarray.backends.cuda.codegen.compiles", lambda signature: False)
            self._in_time(self._run_loops, numbers)

    def _in_time(self, function, *arguments):
        thread = self._start(function, *arguments)
        thread.join(PATIENCE)
        if thread.is_alive():
            faulthandler.dump_traceback()
            self.faults += ["a hang", *map(self.listing, list(self.running))]
            # On another thread, since what hangs may hold the engine's lock.
            self._start(lambda: self.faults.append(aa.describe())).join(5)

    def _start(self, function, *arguments):
        def guarded():
            try:
                function(*arguments)
            except BaseException:
                self.faults.append(traceback.format_exc())

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _run_loops(self, numbers):
        shared, waiting = calls.Shared(self.shared_device), collections.deque(numbers)
        for thread in [self._start(self._run_loop, name, waiting, shared) for name in self.loops]:
            thread.join()
        if not self.faults:
            shared.check(self.repeats * sum(self.programs[number].tally for number in numbers))

    def _run_loop(self, name, waiting, shared):
        async def main():
            async with anyio.create_task_group() as group:
                for _ in range(TASKS_PER_LOOP):
                    group.start_soon(self._run_programs, waiting, shared)

        backend, options = LOOPS[name]
        anyio.run(main, backend=backend, backend_options=options)

    async def _run_programs(self, waiting, shared):
        while not self.faults:
            try:
                number = waiting.popleft()
            except IndexError:
                return
            self.running.add(number)
            try:
                with aa.default_device(self.homes[number]):
                    await self.run_program(self.programs[number], shared, "a wrong value")
            except Exception:
                self.faults.append(f"{self.listing(number)}\n{traceback.format_exc()}")
            self.running.remove(number)


class HotRound(Round):
    """Large programs on the CPU, with nothing patched."""

    run_program, repeats = staticmethod(programs.run_hot), 2

    def write_programs(self, draw):
        self.devices, self.shared_device = ["cpu"], "cpu"
        self.homes = ["cpu"] * (len(self.loops) * TASKS_PER_LOOP * 2)
        builders = programs.HotBuilder, programs.HotCompilingBuilder
        self.programs = [
            draw.choice(builders)(draw.randrange, self.devices).build(draw.choice(LENGTHS))
            for _ in self.homes
        ]

    def __str__(self):
        return f"hot round {self.seed}: {self.settings}, loops {self.loops}"

    def _run_numbers(self, numbers):
        self._in_time(self._run_as_users_do, numbers)

    def _run_as_users_do(self, numbers):
        with programs.as_users_run():
            self._run_loops(numbers)


def is_hot(seed):
    return seed % HOT_PERIOD == 0


def run_in_new_process(seed):
    """A process compiles only so many loops. Returns how many programs ran."""
    command = [sys.executable, "-m", __spec__.name, "--replay", str(seed), "--minutes", "0"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        print(f"{done.stdout}Round {seed} ended with status {done.returncode}", flush=True)
        os._exit(1)
    return int(done.stdout.split()[0])


def leftovers(simulator):
    """What is still there, although every program has ended."""
    gc.collect()
    stats = aa.stats()
    found = {name: stats[name] for name in ("pending", "pending_bytes", "running", "holds")}
    found["waiters"] = stats["waiters"]
    found["bytes on a GPU"] = sum(map(simulator.used_bytes, range(len(GPUS))))
    found["threads too many"] = max(threading.active_count() - MAX_THREADS, 0)
    kinds = collections.Counter(map(type, gc.get_objects()))
    found.update((kind.__name__, n) for kind, n in kinds.items() if issubclass(kind, TRANSIENT))
    return {name: count for name, count in found.items() if count}


def require_nothing_left(simulator):
    deadline = time.monotonic() + 10  # A worker lets go of its work after it wakes the waiters.
    while found := leftovers(simulator):
        if time.monotonic() > deadline:
            raise Fault(f"a leak: {found}\n{aa.describe()}")
        time.sleep(0.005)


class Complaints(logging.Handler):
    """Errors that reach no program: logged, or raised in a finaliser or another thread."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.found = []
        logging.root.addHandler(self)
        sys.unraisablehook = threading.excepthook = self._add
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", aa.StorageFallbackWarning)

    def emit(self, record):
        if not (record.name == "aarray" and calls.is_intended(record.getMessage())):
            self.found.append(self.format(record))

    def _add(self, event):
        self.found.append("".join(traceback.format_exception(event.exc_value)))


def soak(seeds, minutes, only, simulator, is_replay):
    started = reported = time.monotonic()
    complaints, count = Complaints(), 0
    aa.zeros(1, device=GPUS[0]).numpy().result()
    gc.collect()
    gc.freeze()  # So that the search for leaks need not walk every module.
    for seed in seeds:
        current = f"round {seed}"
        try:
            if is_hot(seed) and not is_replay:
                count += run_in_new_process(seed)
            else:
                current = HotRound(seed) if is_hot(seed) else Round(seed)
                count += current.run(only)
            require_nothing_left(simulator)
            if stray := [*complaints.found, *simulator.races, *map(repr, simulator.crashes)]:
                raise Fault("\n".join(stray))
        except Fault as fault:
            print(f"{fault}\nA fault after {count} programs, in {current}")
            print(f"Replay it: python -m tests.soak.programs --replay {seed}", flush=True)
            os._exit(1)  # An orderly exit could wait for what hangs.
        simulator.calls.clear()
        now = time.monotonic()
        is_over = now - started >= 60 * minutes
        if is_over or now - reported >= 60:
            reported = now
            print(
                f"{count} programs in {now - started:.0f} s, to round {seed}: no fault", flush=True
            )
        if is_over:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, help="that of the first round; by default random")
    parser.add_argument("--replay", type=int, metavar="SEED", help="repeat this one round")
    parser.add_argument("--program", type=int, help="with --replay: run only this one, alone")
    options = parser.parse_args()
    if options.program is not None and options.replay is None:
        parser.error("--program needs --replay")
    if standin.kernels.COMPILER is None:
        parser.error("the simulated GPU builds its kernels with c++, which is not on the path")
    if options.replay is None:
        first = random.randrange(10**9) if options.seed is None else options.seed
        print(f"From round {first}", flush=True)
        seeds = itertools.count(first)
    else:
        seeds = itertools.repeat(options.replay)
    if options.replay is None or not is_hot(options.replay):
        aa.configure(jit=False, switch_interval=0)
        sys.setswitchinterval(1e-5)
    with simulated() as simulator:
        soak(seeds, options.minutes, options.program, simulator, options.replay is not None)


if __name__ == "__main__":
    main()
