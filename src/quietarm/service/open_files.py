"""Keeping the campaigns of a folder within the process's limit on open files."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from quietarm.errors import LimitReached

try:
    import resource
except ImportError:  # Windows has no such limit
    resource = None  # type: ignore[assignment]

FOR_CONNECTIONS = 128  # files that no new campaign may take
_WHILE_OPENING = 16  # the most that one campaign has open while it starts
_LONGEST_WAIT = 60  # seconds


def raise_file_limit() -> None:
    """Allow this process as many open files as the system lets it have."""
    if resource:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):  # macOS reports a limit that it does not grant
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class OpenFiles:
    """Lets a campaign start only while enough files are left for callers to connect."""

    def __init__(self) -> None:
        self._changed, self._starting = threading.Condition(), 0
        self._queue = threading.Lock()  # so that one waiter counts the files, and not hundreds

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Hold the files that one campaign needs to start, or raise `LimitReached`."""
        give_up = time.monotonic() + _LONGEST_WAIT
        with self._queue, self._changed:
            # Those that are starting will give back most of what they hold.
            self._changed.wait_for(
                lambda: not self._starting or self._has_room(), give_up - time.monotonic()
            )
            if not self._has_room():
                raise LimitReached(
                    f"The service is near its limit of {_limit():,} open files. Raise that with "
                    "ulimit -n or LimitNOFILE, or serve fewer campaigns."
                )
            self._starting += 1
        try:
            yield
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify_all()

    def _has_room(self) -> bool:
        wanted = (self._starting + 1) * _WHILE_OPENING + FOR_CONNECTIONS
        return (limit := _limit()) < 0 or len(os.listdir("/dev/fd")) + wanted <= limit


def _limit() -> int:
    """The most files that may be open, or -1 for any number."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] if resource else -1
