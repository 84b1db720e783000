"""Locks on a SQLite file that an application cannot drop by accident.

SQLite's own are POSIX locks, and a process loses all that it has on a file when it closes any
descriptor of that file, as after a copy or a read. Others then take it for gone: they write at the
same time, and the last to leave deletes the log that it is still writing to. The locks here belong
to a descriptor instead. Windows needs none of them.
"""

import errno
import os
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

if sys.platform != "win32":
    import fcntl

# From SQLite's file format: the first byte and the number of bytes that each open connection locks.
_IN_DATABASE, _IN_INDEX = (0x40000002, 510), (128, 1)
_FLOCK = struct.Struct("hhqqi4x")

# Closing a descriptor would drop the locks of the application's own connections. So one that is no
# longer needed waits here, with its store's log, until it is used again or that log is gone.
_SPARE: list[tuple[int, str]] = []


class WritersLock:
    """An exclusive lock on a file that SQLite itself never locks."""

    _file: int | None = None

    def __init__(self, path: str, flags: int = 0) -> None:
        if sys.platform != "win32":
            self._file = os.open(path, os.O_RDONLY | flags, 0o600)
        self._process = os.getpid()

    def acquire(self, until: float) -> None:
        """Wait for it no later than this reading of `time.monotonic`, then raise TimeoutError."""
        if self._file is not None:
            _keep_trying(until, fcntl.flock, self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def release(self) -> None:
        """Let go of it, if this process holds it."""
        if self._file is not None and self._process == os.getpid():
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def __del__(self) -> None:
        if self._file is not None:
            os.close(self._file)


class PresenceLocks:
    """On Linux, a second hold on the bytes by which SQLite knows that a connection is open."""

    def __init__(self, path: str) -> None:
        self._path, self._process = path, os.getpid()
        self._held: list[int] = []

    def keep_log(self, until: float) -> None:
        """Keep others from deleting NAME-wal. This comes before the connection's first read."""
        self._hold(self._path, _IN_DATABASE, until)

    def keep_index(self, until: float) -> None:
        """Keep others from emptying NAME-shm, which that read makes."""
        self._hold(f"{self._path}-shm", _IN_INDEX, until)

    def _hold(self, path: str, span: tuple[int, int], until: float) -> None:
        if sys.platform == "linux":
            self._held.append(file := _descriptor_of(path))
            try:
                _keep_trying(until, _lock, file, fcntl.F_RDLCK, span)
            except OSError as error:
                if error.errno != errno.EINVAL:  # some sandboxes have no such locks
                    raise

    def release(self) -> None:
        """Let go, so that the last connection to close can tidy up."""
        while self._held and self._process == os.getpid():
            with suppress(OSError):
                _lock(self._held[-1], fcntl.F_UNLCK, (0, 0))
            _SPARE.append((self._held.pop(), f"{self._path}-wal"))


def close_spare_descriptors(*, every: bool = False) -> None:
    """Close those of the stores that nobody has open."""
    for file, log in list(_SPARE):
        if (every or not os.path.exists(log)) and _claim(file, log):
            os.close(file)


def _descriptor_of(path: str) -> int:
    wanted = os.stat(path)
    for file, log in list(_SPARE):
        if _claim(file, log):
            if os.path.samestat(os.fstat(file), wanted):
                return file
            _SPARE.append((file, log))
    return os.open(path, os.O_RDONLY)


def _claim(file: int, log: str) -> bool:
    """Take a spare descriptor, unless another thread just has."""
    try:
        _SPARE.remove((file, log))
    except ValueError:
        return False
    return True


def _lock(file: int, kind: int, span: tuple[int, int]) -> None:
    if sys.platform == "linux":
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, *span, 0))


def _keep_trying(until: float, lock: Callable[..., None], *arguments: Any) -> None:
    pause = 0.0002
    while True:
        try:
            return lock(*arguments)
        except BlockingIOError:
            if time.monotonic() >= until:
                raise TimeoutError("database is locked") from None
        time.sleep(pause)
        pause = min(2 * pause, 0.01)


if hasattr(os, "register_at_fork"):  # a child would share their locks with its parent
    os.register_at_fork(after_in_child=lambda: close_spare_descriptors(every=True))
