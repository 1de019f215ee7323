"""Paths and open files: which file a path means, and how to replace it."""

from __future__ import annotations

import errno
import inspect
import io
import os
import re
import stat
import sys
import time
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aarray.io import source
from aarray.io.source import Progress

_WRITEBACK_BYTES = 8 << 20
#: Seconds. Windows refuses to rename while a virus scanner, say, has either file open.
_RENAME_PAUSES = (0.01, 0.1, 0.5, 1.0, 2.0) if sys.platform == "win32" else ()
#: A folder may be unreadable, or on a file system that does not sync folders.
_UNSYNCABLE = (errno.EACCES, errno.EPERM, errno.EBADF, errno.EINVAL, errno.ENOTSUP)
#: From a folder that takes no new file, and from a rename over a file that is mounted alone.
_IRREPLACEABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV)
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d+)")


def as_path(name: str, given: Any, may_be_folder: bool = False) -> str | None:
    """`given` as a path that no later `chdir` changes. It asks nothing of the disk."""
    if not isinstance(given, str | os.PathLike):
        return None
    path = os.fsdecode(given)
    if not path or "\0" in path:
        raise ValueError(f"{name}: {path!r} is not a path")
    if not (may_be_folder or os.path.basename(path)):  # Resolving it would drop the slash.
        raise ValueError(f"{name}: {path!r} names a folder, not a file")
    if sys.platform == "win32":
        return os.path.abspath(path)
    # Not `abspath`, which is wrong about ".." after a symbolic link.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def require_binary(name: str, file: Any, method: str, expected: str) -> None:
    if not callable(getattr(file, method, None)):
        raise TypeError(f"{name}: expected {expected}, not {type(file).__name__}")
    if isinstance(getattr(file, "file", file), io.TextIOBase):  # `tempfile` wraps its files.
        raise TypeError(f"{name}: the file is open as text. Open it with mode '{method[0]}b'.")
    if isinstance(file, io.IOBase):
        if file.closed:
            raise ValueError(f"{name}: the file is closed")
        if not (file.readable() if method == "read" else file.writable()):
            raise ValueError(f"{name}: the file is not open to {method}")
    elif inspect.iscoroutinefunction(getattr(file, method)):
        raise TypeError(f"{name}: needs a plain file, but this one's {method} is a coroutine")


def can_seek(file: Any) -> bool:
    try:
        return bool(file.seekable())
    except AttributeError:  # A member of a streamed tar has the method, but its stream does not.
        return False


def can_overwrite(file: Any) -> bool:
    """Whether a write lands where a seek put it. Gzip's and appending files only say so."""
    inner = file
    for wrapped in ("file", "_file", "raw"):  # By `tempfile`, and by a buffer.
        inner = getattr(inner, wrapped, inner)
    if not isinstance(inner, io.BytesIO | io.FileIO) or not can_seek(file):
        return False
    if "a" in str(getattr(file, "mode", "")):
        return False
    return isinstance(inner, io.BytesIO) or (
        stat.S_ISREG(os.fstat(inner.fileno()).st_mode) and not _appends(inner.fileno())
    )


def _appends(descriptor: int) -> bool:
    if sys.platform == "win32":  # It has no way to ask.
        return False
    import fcntl

    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def identity(path: str) -> Hashable:
    """Equal for all spellings of a path, and the same after the file has been replaced."""
    folder, name = os.path.split(os.path.realpath(path))
    with _reported_as(path):
        found = os.stat(folder)
    # Some file systems ignore case and accents' form. Elsewhere this only orders a little more.
    return found.st_dev, found.st_ino, unicodedata.normalize("NFD", name).casefold()


class Sink:
    """Gathers small writes and completes partial ones. Unless flushed, it writes nothing later."""

    def __init__(self, file: Any, is_foreign: bool, progress: Progress | None) -> None:
        self._file = file
        self._is_foreign = is_foreign
        self._progress = progress
        self._gathered = bytearray()
        self._position = self._end = 0
        self._start: int | None = file.tell() if can_overwrite(file) else None
        self._is_abandoned = False

    def write(self, data: bytes | memoryview) -> int:
        if self._position < self._end:
            return self._overwrite(data)
        self._position = self._end = self._end + len(data)
        if len(data) >= source.PIECE_BYTES // 4:
            self.flush()
            self._put(data)
        else:
            self._gathered += data
            if len(self._gathered) >= source.PIECE_BYTES:
                self.flush()
        return len(data)

    def writelines(self, pieces: Iterable[bytes | memoryview]) -> None:
        for data in pieces:
            self.write(data)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """For replacing bytes that were written before."""
        if self._start is None:
            raise io.UnsupportedOperation("seek")
        self._position = position

    def flush(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        self._put(memoryview(gathered))

    def abandon(self) -> None:
        """After an error, so that no writer's clean-up makes half a file look whole."""
        self._is_abandoned = True

    def _overwrite(self, data: bytes | memoryview) -> int:
        assert self._start is not None and self._position + len(data) <= self._end
        if (at := self._position - self._end + len(self._gathered)) >= 0:
            self._gathered[at : at + len(data)] = data
        else:
            self.flush()
            self._file.seek(self._start + self._position)
            self._put(data)
            self._file.seek(self._start + self._end)
        self._position += len(data)
        return len(data)

    def _put(self, data: bytes | memoryview) -> None:
        while len(data) and not self._is_abandoned:
            # Another's file may keep what it is given, and our pieces are overwritten.
            count = self._file.write(bytes(data) if self._is_foreign else data)
            if count is None and not isinstance(self._file, io.RawIOBase):
                count = len(data)
            if not count:
                raise BlockingIOError(errno.EAGAIN, "save: the file accepted no bytes")
            data = data[count:]
            if self._progress is not None:
                self._progress(count)


class _Temporary(io.FileIO):
    """Keeps the disk busy during the writes, or the sync would have all of them to do."""

    _written = _advised = 0

    def write(self, data: Any, /) -> int:
        count = super().write(data)
        self._written += count
        unadvised = self._written - self._advised
        if sys.platform == "linux" and unadvised >= _WRITEBACK_BYTES:
            # Linux starts to write these pages back. Being dirty, they stay in its cache.
            os.posix_fadvise(self.fileno(), self._advised, unadvised, os.POSIX_FADV_DONTNEED)
            self._advised = self._written
        return count


@contextmanager
def replacing(path: str) -> Iterator[Any]:
    """An unbuffered file that takes the place of `path`, whole or not at all."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old is not None and (direct := _direct_mode(path, old)):
        with open(path, direct, buffering=0) as file:
            yield file
        return
    if old is not None and not os.access(path, os.W_OK):  # A rename would ignore that.
        raise PermissionError(errno.EACCES, "The file is read-only", path)
    real = os.path.realpath(path)
    folder = os.path.dirname(real)
    temporary = os.path.join(folder, f".aarray-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600  # Never more open than the old file.
    with _reported_as(path):
        with _explained(old, "its folder takes no new file"):
            file = _Temporary(temporary, "x", opener=lambda name, flags: os.open(name, flags, mode))
        try:
            with file:
                yield file
                if old is not None:
                    _inherit(temporary, old)
                _sync(file.fileno())
            with _explained(old, "it is mounted alone, is in use or is protected"):
                _rename(temporary, real)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        _sync_folder(folder)


@contextmanager
def _explained(old: os.stat_result | None, cause: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if old is None or error.errno not in _IRREPLACEABLE:
            raise
        problem = (
            f"save: the file cannot be replaced, since {cause} ({error.strerror}). An open file "
            "can be written in place, though not atomically: pass open(path, 'wb')"
        )
        raise OSError(error.errno, problem) from None


def _direct_mode(path: str, found: os.stat_result) -> str | None:
    """The mode in which to open a file that must not be replaced, if it is one."""
    if not stat.S_ISREG(found.st_mode):  # A pipe or a device must stay one.
        return "wb"
    # Whoever holds a descriptor, such as /dev/stdout, would never see a new file.
    while True:
        folder = os.path.realpath(os.path.dirname(path))
        if match := _DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(path))):
            is_ours = match[1] in (None, str(os.getpid()))
            return "ab" if is_ours and _appends(int(match[2])) else "wb"
        if not os.path.islink(path):
            return None
        path = os.path.join(folder, os.readlink(path))


def _rename(temporary: str, path: str) -> None:
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            return os.replace(temporary, path)
        time.sleep(pause)
    os.replace(temporary, path)


def _inherit(path: str, old: os.stat_result) -> None:
    if sys.platform != "win32":
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(path, *owner)
    if os.stat(path).st_mode != old.st_mode:  # Some file systems refuse any change.
        os.chmod(path, stat.S_IMODE(old.st_mode))


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Network file systems lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _sync_folder(folder: str) -> None:
    if sys.platform == "win32":  # It cannot open a folder.
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _UNSYNCABLE:
            raise


@contextmanager
def _reported_as(path: str) -> Iterator[None]:
    """Name the user's path in errors, and not a temporary file or a folder."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None
