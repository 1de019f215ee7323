"""A Dask cluster of real processes."""

import asyncio
import functools
import inspect
import json
import os
import subprocess
import sys
import time

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Processes:
    """`dask scheduler` and `dask worker`. They stop by themselves if the tests are killed."""

    def __init__(self, folder):
        self._folder = folder
        self._file = folder / "scheduler.json"
        self.workers = []
        self.scheduler = self._start("scheduler", "--port", "0", "--idle-timeout", "120s")

    @property
    def address(self):
        while self.scheduler.poll() is None:
            try:
                return json.loads(self._file.read_text())["address"]
            except (FileNotFoundError, ValueError):
                time.sleep(0.02)
        raise RuntimeError((self._folder / "log").read_text())

    def add_worker(self):
        options = ["--nthreads", "1", "--no-nanny", "--death-timeout", "60", "--lifetime", "300s"]
        self.workers.append(self._start("worker", *options, "--local-directory", self._folder))

    def _start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, *LOOPBACK, "--scheduler-file", self._file]
        with open(self._folder / "log", "ab") as log:
            return subprocess.Popen([*command, *options], stdout=log, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


class Gate:
    """Holds functions on the workers until it is opened."""

    def __init__(self, folder):
        self._folder = folder

    def before(self, fn):
        folder = self._folder

        def gated(*arrays):
            (folder / f"{os.getpid()}.entered").touch()
            while not (folder / "open").exists():
                time.sleep(0.005)
            return fn(*arrays)

        return gated

    async def entered(self, count=1):
        """The process ids of the workers that have reached the gate."""
        await eventually(lambda: len(list(self._folder.glob("*.entered"))) >= count)
        return [int(path.stem) for path in self._folder.glob("*.entered")]

    def open(self):
        (self._folder / "open").touch()


def on_one_loop(test):
    """For tests that start processes of their own, which is too slow to do on both loops."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


async def eventually(condition):
    async with asyncio.timeout(30):
        while not (await found if inspect.isawaitable(found := condition()) else found):
            await asyncio.sleep(0.01)


async def keys(client):
    """Everything that the scheduler keeps, finished or not."""
    return set(await client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)))


async def until_kept(client, count):
    async def is_reached():
        return len(await keys(client)) == count

    await eventually(is_reached)
