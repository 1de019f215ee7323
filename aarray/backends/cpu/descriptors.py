"""Hands open files to the processes that ask for them, even after this one has exited.

multiprocessing's own resource sharer dies with the sender, which is often a worker on its way
out, and leaves a socket file behind after a kill.

A process that exits with files uncollected runs this module as a script, to stand in for it. So
it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import json
import multiprocessing.util
import os
import selectors
import socket
import subprocess
import sys
import threading
import time
from typing import Protocol

_TICKET_BYTES = 16
_CLIENT_SECONDS = 10  # For a process that has connected to show its ticket.
_LINGER_SECONDS = 0.1  # At exit. A receiver that is reading already needs no stand-in.
_POLL_SECONDS = 0.1
_AFTER_QUEUES_FLUSH = -100  # A priority among multiprocessing's exit handlers.


class File(Protocol):
    def fileno(self) -> int: ...


class DescriptorServer:
    def __init__(self) -> None:
        self._listener: socket.socket | None = None
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        # Not at the first offer, which a queue's thread may make when exit has begun.
        self._watch_exit()
        multiprocessing.util.register_after_fork(self, DescriptorServer._watch_exit)

    def _forget(self) -> None:
        if self._listener is not None:
            self._listener.close()
        self._listener = None
        self._offers: dict[str, File] = {}
        self._starting = threading.Lock()
        self._serving = threading.Lock()

    def _watch_exit(self) -> None:
        multiprocessing.util.Finalize(None, self._hand_over, exitpriority=_AFTER_QUEUES_FLUSH)

    def offer(self, file: File) -> tuple[bytes, str]:
        """Keep `file` until someone calls `collect` with the address and ticket returned."""
        with self._starting:
            if self._listener is None:
                listener = socket.socket(socket.AF_UNIX)
                listener.bind("")  # The kernel picks an abstract name, which needs no file.
                listener.listen(socket.SOMAXCONN)
                threading.Thread(
                    target=self._serve, args=(listener,), name="aarray-descriptors", daemon=True
                ).start()
                self._listener = listener
        ticket = os.urandom(_TICKET_BYTES).hex()
        self._offers[ticket] = file
        return self._listener.getsockname(), ticket

    def _serve(self, listener: socket.socket) -> None:
        while _has_caller(listener, None):
            with self._serving:
                _answer(listener, self._offers)

    def _hand_over(self) -> None:
        parent = multiprocessing.parent_process()
        if parent is None or self._listener is None:
            return  # The main process has waited for its children by now.
        deadline = time.monotonic() + _LINGER_SECONDS
        while self._offers and time.monotonic() < deadline:
            time.sleep(0.001)
        self._serving.acquire()  # For good: callers now wait for the stand-in.
        if self._offers:
            files = {ticket: file.fileno() for ticket, file in self._offers.copy().items()}
            subprocess.run(
                [sys.executable, "-I", "-S", __file__],
                input=json.dumps([self._listener.fileno(), files, parent.pid]).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[self._listener.fileno(), *files.values()],
                check=True,
            )


def collect(address: bytes, ticket: str) -> int:
    """A descriptor for the file that was offered. A ticket is good once."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(None)
        connection.connect(address)
        connection.sendall(bytes.fromhex(ticket))
        _, descriptors, flags, _ = socket.recv_fds(connection, 1, 1)
    if flags & socket.MSG_CTRUNC:
        raise OSError("this process has too many open files")
    if not descriptors:
        raise OSError("it has been received already")
    return descriptors[0]


def _has_caller(listener: socket.socket, timeout: float | None) -> bool:
    with selectors.PollSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        return bool(selector.select(timeout))


def _answer(listener: socket.socket, offers: dict[str, File]) -> None:
    try:
        connection, _ = listener.accept()
    except OSError:  # Out of descriptors. The caller stays in line.
        time.sleep(_POLL_SECONDS)
        return
    with connection, contextlib.suppress(OSError, KeyError):
        connection.settimeout(_CLIENT_SECONDS)
        file = offers.pop(connection.recv(_TICKET_BYTES).hex())
        socket.send_fds(connection, [b"."], [file.fileno()])


def _stand_in() -> None:
    """Serve the offers of a process that has exited, for as long as its parent lives."""
    listener_number, numbers, parent = json.load(sys.stdin)
    if os.fork():
        return
    listener = socket.socket(fileno=listener_number)
    files = {number: os.fdopen(number, "rb") for number in set(numbers.values())}
    offers: dict[str, File] = {ticket: files[number] for ticket, number in numbers.items()}
    del files  # Each now closes with its last offer.
    with contextlib.suppress(ProcessLookupError):
        while offers:
            os.kill(parent, 0)
            if _has_caller(listener, _POLL_SECONDS):
                _answer(listener, offers)


if __name__ == "__main__":
    _stand_in()
