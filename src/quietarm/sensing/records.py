"""The device's own file: what each task was granted, and the latest report of each stream."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from quietarm.errors import StoreError, UnsafeUse
from quietarm.store.file_locks import WritersLock

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sensing_streams (
    person TEXT, task TEXT, sensor TEXT,
    terms TEXT NOT NULL, epsilon TEXT NOT NULL, sent INTEGER NOT NULL DEFAULT 0, latest TEXT,
    PRIMARY KEY (person, task, sensor)
)
"""


class LedgerRecords:
    """One SQLite table, in a file or in memory. It never holds a true reading."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._name = ":memory:" if path is None else os.path.abspath(os.path.expanduser(path))
        self._process, self._lock = os.getpid(), threading.Lock()
        with self._explained():
            self._database = sqlite3.connect(
                self._name, timeout=30, isolation_level=None, check_same_thread=False
            )
            self.close = weakref.finalize(self, self._database.close)
            # EXTRA also syncs the journal's deletion, without which a power cut can undo a commit.
            self._database.execute("PRAGMA synchronous = EXTRA")
            self._database.execute("PRAGMA fullfsync = ON")
            self._database.execute(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The database, locked against other threads and processes; committed unless it fails."""
        if os.getpid() != self._process:
            self._refuse("used after a fork")
        with self._lock, self._explained(), self._alone(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """SQLite's own lock is lost if another thread copies or reads the file."""
        if self._name == ":memory:":
            yield
            return
        lock = WritersLock(f"{os.path.realpath(self._name)}-lock", os.O_CREAT)
        try:
            lock.acquire(time.monotonic() + 30)
            yield
        finally:
            lock.release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"The ledger {self._name} cannot be used: {error}. "
                "Give the path of a ledger, or of a new file in a folder that you can write to."
            ) from error

    def _refuse(self, what: str) -> NoReturn:
        raise UnsafeUse(
            f"A ledger cannot be {what}, since both copies would spend the same ε. "
            "Give it a path, and open that path again."
        )

    def __reduce__(self) -> NoReturn:
        self._refuse("pickled or copied")
