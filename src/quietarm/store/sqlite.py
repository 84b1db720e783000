"""A store in a SQLite file. `Database` documents each method."""

import os
import sqlite3
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from quietarm.errors import StoreError
from quietarm.store.database import Columns, Database, compiled, select_sql, write_sql
from quietarm.store.file_locks import PresenceLocks, WritersLock, close_spare_descriptors

_SETUP = (
    "PRAGMA synchronous = FULL",
    "PRAGMA fullfsync = ON",
    "PRAGMA secure_delete = ON",
    "PRAGMA temp_store = MEMORY",  # so that no raw data reaches a temporary file
)
_LONGEST_LIST = 512  # parameters
_ROWS_AT_ONCE = 128  # in one INSERT, which is twice as quick as one each
_first = itemgetter(0)
_NOTE = struct.Struct("<qq")  # a store's identity, and its number of commits
_NOTE_EVERY = 0.05  # seconds
# A row that SQLite moves can leave a copy in its old page's free space, which only VACUUM clears.
# That stops all writers while it rewrites the file, so a file above this size is left to the user.
_LARGEST_REWRITE = 8 * 2**20


class SqliteFile(Database):
    """A backup that is copied over the file takes on its name and its inode. So the number of
    commits is also noted in a small file beside it, NAME-commits, which then gives it away."""

    dialect = sqlite.dialect(paramstyle="qmark")
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._file, self._notes = str(path), f"{path}-commits"
        self._unnoted: tuple[int, int] | None = None
        self._note_at = 0.0
        self._connection: sqlite3.Connection | None = None
        self._presence = PresenceLocks(self._file)
        self._writers: WritersLock | None = None  # while the file has a log
        self._inode = self._wait = 0
        self._log = self._index = "", 0  # the path and inode of NAME-wal and of NAME-shm
        self._lost = ""  # the one that was taken away

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._connection is not None

    def connect(self, until: float) -> None:
        """Open the file unless it is open, and wait about that long for its lock from now on."""
        inode = self._inode_now()
        # SQLite would go on writing to a deleted file without complaint.
        if self._inode not in (0, inode):
            raise StoreError(
                f"The store {self.name} was replaced while in use. "
                "Stop every process that has it open, then start again."
            )
        if self._writers or self._lost:
            self._check(*self._index)
        if self._connection is None:
            try:
                self._open(until)
            except (sqlite3.Error, OSError) as error:
                raise self.failure(error) from error
            except BaseException:
                self.disconnect()
                raise
            self._inode = inode
        if self._wait != (seconds := max(round(until - time.monotonic()), 1)):
            self._execute(f"PRAGMA busy_timeout = {1000 * seconds}")
            self._wait = seconds

    def _open(self, until: float) -> None:
        self._presence, self._wait = PresenceLocks(self._file), 0
        self._presence.keep_log(until)
        # mode=rw keeps SQLite from making an empty database in place of a lost one.
        self._connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            timeout=until - time.monotonic(),
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        for statement in _SETUP:
            self._execute(statement)
        if self._execute("PRAGMA journal_mode") != [("wal",)]:
            self._presence.release()
            return
        self._presence.keep_index(until)
        paths = f"{self.path}-wal", f"{self.path}-shm"
        self._log, self._index = ((each, os.stat(each).st_ino) for each in paths)
        self._writers = WritersLock(paths[0])

    def _check(self, path: str, inode: int) -> None:
        """Refuse for good if this is not the file that was opened, since nobody would read it."""
        try:
            if os.stat(path).st_ino != inode:
                self._lost = self._lost or path
        except OSError:
            self._lost = self._lost or path
        if self._lost:
            self.disconnect()
            raise StoreError(
                f"{self._lost} was deleted or replaced while the store was in use. Stop every "
                "process that has the store open, then start again. To copy a store, use backup()."
            )

    def start_log(self) -> None:
        """Give the file a write-ahead log unless it has one. That closes the connection."""
        if self._writers is None:
            self._execute("PRAGMA journal_mode = WAL")
            self.disconnect()

    def begin(self, until: float) -> None:
        self._take_turn(until)
        self._execute("BEGIN IMMEDIATE")

    def _take_turn(self, until: float) -> None:
        # With checkpoints taking turns too, SQLite's race between them and a write cannot happen.
        self.connect(until)
        try:
            if self._writers:
                self._writers.acquire(until)
        except OSError as error:
            raise self.failure(error) from error

    def _end_turn(self) -> None:
        if self._writers:
            self._writers.release()

    def commit(self) -> None:
        super().commit()
        if self._writers:
            self._check(*self._log)
            self._writers.release()

    def end_reading(self) -> None:
        super().end_reading()
        self._end_turn()

    def begin_copy(self, until: float) -> None:
        """Start a transaction for `copy_to`, which other calls wait for. `disconnect` ends it."""
        self._take_turn(until)
        self._execute("BEGIN")

    def copy_to(self, path: Path) -> None:
        """Copy the database into an empty file, which the caller must sync."""
        assert self._connection is not None
        try:
            with closing(sqlite3.connect(path)) as copy:
                copy.execute("PRAGMA synchronous = OFF")
                self._connection.backup(copy)
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def run(self, statement: Any, values: dict[str, Any] | None = None) -> Sequence[Any]:
        values = values or {}
        text, order, row = compiled(self.dialect, statement, tuple(values))
        rows = self._execute(text, list(map(values.__getitem__, order)))
        return list(map(row, rows)) if row else rows

    def write(self, verb: str, table: sa.Table, columns: Columns, **shared: Any) -> None:
        given = list(columns.values())
        if (count := len(given[0])) == 1:
            values = [*map(_first, given), *shared.values()]
            text = _write_sql(verb, table, (*columns, *shared), (), 1)
            self._execute(text, values[1:] + values[:1] if verb == "UPDATE" else values)
            return
        names, literals = list(columns), []
        for name, value in shared.items():
            if value is None or value == b"":  # these are slow to bind
                literals.append((name, "NULL" if value is None else "x''"))
            else:
                names.append(name)
                given.append([value] * count)
        shape = verb, table, tuple(names), tuple(literals)
        if verb == "UPDATE":
            given.append(given.pop(0))
        rows: Iterator[Any] = zip(*map(_bindable, given), strict=True)
        if count >= _ROWS_AT_ONCE and verb != "UPDATE":
            groups = (
                list(chain.from_iterable(islice(rows, _ROWS_AT_ONCE)))
                for _ in range(count // _ROWS_AT_ONCE)
            )
            self._execute(_write_sql(*shape, _ROWS_AT_ONCE), groups, many=True)
        self._execute(_write_sql(*shape, 1), rows, many=True)

    def among(self, table: sa.Table, names: tuple[str, ...], keys: Sequence[Any]) -> list[Any]:
        if isinstance(keys, range) and keys:
            return self._execute(select_sql(table, names, "BETWEEN ? AND ?"), (keys[0], keys[-1]))
        rows: list[Any] = []
        for start in range(0, len(keys), _LONGEST_LIST):
            part = list(_bindable(keys[start : start + _LONGEST_LIST]))
            size = 1 << (len(part) - 1).bit_length()  # few sizes, so few statements
            rows += self._execute(
                _select_sql(table, names, size), part + part[:1] * (size - len(part))
            )
        return rows

    def _execute(self, text: str, values: Any = (), *, many: bool = False) -> list[Any]:
        if (connection := self._connection) is None:
            raise self.failure("its connection was closed during the call")
        try:
            return (connection.executemany if many else connection.execute)(text, values).fetchall()
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def rollback(self) -> None:
        # The file stays open, so that its inode cannot go to another.
        try:
            if self._connection is not None:
                self._connection.rollback()
        except sqlite3.Error:
            self.disconnect()
        self._end_turn()

    def disconnect(self) -> None:
        if self._connection is not None:
            with suppress(sqlite3.Error):
                self._connection.rollback()
        self._end_turn()
        self._presence.release()
        connection, self._connection, self._writers = self._connection, None, None
        if connection is not None:
            with suppress(sqlite3.Error):
                connection.close()
        close_spare_descriptors()
        if (
            (note := self._unnoted)
            and self.noted_commits(note[0]) < note[1]
            and os.path.exists(self._file)
        ):
            self._write_note(*note)
        self._unnoted, self._note_at = None, 0.0

    def __del__(self) -> None:
        if self._connection is not None:
            self.disconnect()

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def home(self) -> str:
        return f"{self.path.name!a}:{self._inode}"

    def note_commit(self, identity: int, commits: int) -> None:
        # A note that lags can only miss a restore, never invent one. So it is not synced, and of
        # commits in quick succession the last is noted on disconnecting.
        self._unnoted = identity, commits
        if time.monotonic() >= self._note_at:
            self._write_note(identity, commits)

    def _write_note(self, identity: int, commits: int) -> None:
        self._unnoted, self._note_at = None, time.monotonic() + _NOTE_EVERY
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
            file = os.open(self._notes, flags, 0o600)
            try:
                os.write(file, _NOTE.pack(identity, commits))
            finally:
                os.close(file)

    def noted_commits(self, identity: int) -> int:
        try:
            noted, commits = _NOTE.unpack(Path(self._notes).read_bytes())
        except (OSError, struct.error):
            return 0
        return commits if noted == identity else 0

    def scrub(self) -> bool:
        if self._connection is None or self._writers is None:
            return True
        try:
            self._writers.acquire(time.monotonic() + 0.05)
            self._wait = 0
            self._execute("PRAGMA busy_timeout = 50")
            if os.stat(self._file).st_size <= _LARGEST_REWRITE:
                self._execute("VACUUM")
            return not self._execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        except (StoreError, OSError):
            return False
        finally:
            self._end_turn()

    def _inode_now(self) -> int:
        try:
            return os.stat(self._file).st_ino
        except OSError as error:
            raise StoreError(
                f"The store {self.name} is gone: {error.strerror}. Put the file back."
            ) from None


def _bindable(values: Sequence[Any]) -> Iterable[Any]:
    """The same values. The driver takes a bytearray at once, but looks for an adapter for bytes."""
    return map(bytearray, values) if set(map(type, values)) == {bytes} else values


@cache
def _write_sql(
    verb: str, table: sa.Table, bound: tuple[str, ...], literals: tuple[Any, ...], rows: int
) -> str:
    return write_sql(verb, table, dict.fromkeys(bound, "?") | dict(literals), rows=rows)


@cache
def _select_sql(table: sa.Table, names: tuple[str, ...], size: int) -> str:
    return select_sql(table, names, f"IN ({', '.join('?' * size)})")
