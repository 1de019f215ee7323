"""Runs checks in processes of their own, and carries on past one that crashes or hangs."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress

from tests.cuda.report.checks import ROOT, STARTING_SECONDS

WORKER = "tests.cuda.report.worker"
_POLL_SECONDS, _SAVE_SECONDS = 0.05, 5
#: A worker that hangs prints its stacks and ends itself. This is for one that cannot.
_GRACE_SECONDS = 10
_LOG_CHARACTERS = 6000


class Process:
    """One shard of a check, less the items that earlier processes have begun."""

    def __init__(self, check, shard, stem, stand_in):
        self.check, self.shard = check, shard
        self.current, self.is_done, self.has_begun, self._heard = (
            None,
            False,
            False,
            time.monotonic(),
        )
        self._log, events, order = (stem.with_suffix(x) for x in (".log", ".events", ".json"))
        task = {"source": check.source, "shard": [shard, check.shards], "skip": [*check.outcomes]}
        task |= {"events": str(events), "patience": check.patience, "stand_in": stand_in}
        order.write_text(json.dumps(task), "utf-8")
        self._events, self._unread = events.open("w+b", buffering=0), b""

        paths = [str(ROOT), str(ROOT / "engine"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1"}
        environment["AARRAY_TEST_GPU"] = "0" if stand_in else "1"
        if not check.is_timed:
            environment["OPENBLAS_NUM_THREADS"] = "1"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", WORKER, order],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def has_ended(self):
        has_exited = self._process.poll() is not None
        self._read()
        patience = max(self.check.patience, STARTING_SECONDS) + _GRACE_SECONDS
        return has_exited or time.monotonic() > self._heard + patience

    def _read(self):
        check = self.check
        *lines, self._unread = (self._unread + self._events.read()).split(b"\n")
        for kind, *values in map(json.loads, lines):
            self._heard = time.monotonic()
            if kind == "planned":
                check.planned |= dict.fromkeys(values)
            elif kind == "begun":
                (self.current,), self.has_begun = values, True
            elif kind == "ended":
                name, outcome, details = values
                check.outcomes[name], self.current = outcome, None
                if outcome == "failed" and (name, details) not in check.failures:
                    check.failures.append((name, details))
            elif kind == "fact":
                check.facts[values[0]] = values[1]
            elif kind == "lacks":
                check.lacks.add(tuple(values))
            elif kind == "row":
                check.rows += values
            elif kind == "done":
                self.is_done = True

    def stop(self):
        """With whatever it started. One that is stuck in the driver is not waited for."""
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        self._read()
        self._events.close()

    def settle(self):
        """Once it has ended. Returns whether another process should take what it left."""
        check, status = self.check, self._process.poll()
        self.stop()
        if status != 0 or self.current is not None:
            log = self._log.read_text("utf-8", "replace")
            has_hung = status is None or "Timeout (" in log
            what = "hung" if has_hung else f"ended with status {status}"
            name = self.current or f"{check.name}, {'at its end' if self.has_begun else 'starting'}"
            check.outcomes[name] = "failed"
            check.failures.append((name, f"The process {what}.\n{log[-_LOG_CHARACTERS:]}"))
        if self.is_done or not self.has_begun:  # Or else another would fail in the same way.
            check.shards_done.add(self.shard)
        return self.shard not in check.shards_done


class Runner:
    def __init__(self, folder, stand_in, save):
        self._folder, self._stand_in, self._save, self._count = folder, stand_in, save, 0

    def run(self, checks, processes, deadline):
        """In order, that many at once, until `deadline`. A later call takes up what is left."""
        shards = ((x, at) for x in checks if not x.missing for at in range(x.shards))
        waiting = deque((x, at) for x, at in shards if at not in x.shards_done)
        running, saved = [], time.monotonic()
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < processes:
                    self._count += 1
                    stem = self._folder / str(self._count)
                    running.append(Process(*waiting.popleft(), stem, self._stand_in))
                time.sleep(_POLL_SECONDS)
                for process in [each for each in running if each.has_ended()]:
                    running.remove(process)
                    if process.settle():
                        waiting.appendleft((process.check, process.shard))
                    elif (check := process.check).is_done:
                        print(
                            f"{check.name}: {len(check.failures)} of {len(check.outcomes)} failed"
                        )
                if time.monotonic() > saved + _SAVE_SECONDS:
                    saved = time.monotonic()
                    sys.stdout.flush()
                    self._save()
        finally:
            for process in running:
                process.stop()
