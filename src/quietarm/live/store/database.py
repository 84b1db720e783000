"""A connection to SQLite or PostgreSQL whose every failure is a StoreError."""

import os
from collections import namedtuple
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from quietarm._checks import shown
from quietarm._extras import require
from quietarm.errors import InvalidInput, StoreError

LOCK_WAIT = 30  # seconds
_SLOTS = [f"v{place}" for place in range(128)]  # the parameters of one IN list

_SQLITE_SETUP = ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA secure_delete = ON")
_POSTGRES_SETUP = (
    f"SET lock_timeout = '{LOCK_WAIT}s'",
    # A frozen replica must not hold the lock for ever.
    "SET idle_in_transaction_session_timeout = '5min'",
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'",
)
_POSTGRES_HOME = "SELECT datname || ':' || oid FROM pg_database WHERE datname = current_database()"
_POSTGRES_DEFAULTS = {"connect_timeout": "10", "tcp_user_timeout": "60000", "keepalives_idle": "30"}

_DAMAGED = "It is truncated, damaged or not a quietarm store. Check the path, or use a backup."
_FULL = "The disk may be full. Free some space and repeat the call; nothing acknowledged is lost."
_BUSY = (
    f"Another process has held its lock for {LOCK_WAIT} s. Repeat the call, or end that process."
)
_REMEDIES = {
    "not a database": _DAMAGED,
    "malformed": _DAMAGED,
    "disk is full": _FULL,
    "disk i/o": _FULL,
    "no space": _FULL,
    "is locked": _BUSY,
    "lock timeout": _BUSY,
    "readonly": "Give this user the right to write to the file and its folder.",
}


class Database:
    """One lazily opened connection. `path` is the SQLite file, or None for PostgreSQL."""

    def __init__(self, store: object) -> None:
        url, self.path = _locate(store)
        self.name = str(self.path or url.set(query={}).render_as_string(hide_password=True))
        if self.path:
            arguments = {"timeout": LOCK_WAIT, "check_same_thread": False, "isolation_level": None}
            options: dict[str, Any] = {"connect_args": arguments, "paramstyle": "named"}
        else:
            require("psycopg", "postgres")
            options = {"isolation_level": "READ COMMITTED"}
        self._engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, **options)
        self._connection: sa.Connection | None = None
        self._driver: Any = None
        self._cursor: Any = None
        self._inode = 0
        self.home = ""  # once connected: a mark of the file or database, which a copy lacks
        self._compile = lru_cache(256)(partial(_compiled, self._engine.dialect))
        self.errors: tuple[Any, ...] = (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error)

    @property
    def connected(self) -> bool:
        """Whether a connection is open, as far as this side knows."""
        return self._connection is not None

    @property
    def connection(self) -> sa.Connection:
        """The connection, opened if need be. Only `commit` and `rollback` end its transactions."""
        if self._connection is None:
            self._inode = self._file_now()
            self._connection = self._engine.connect()
            self._driver = self._connection.connection.dbapi_connection
            self._cursor = self._driver.cursor()
            for statement in _SQLITE_SETUP if self.path else _POSTGRES_SETUP:
                self._cursor.execute(statement)
            if self.path:
                self.home = f"{self.path.name!a}:{self._inode}"
            else:
                self.home = self._cursor.execute(_POSTGRES_HOME).fetchone()[0]
            self._driver.commit()
        return self._connection

    def run(self, statement: Any, values: Any = None) -> Sequence[Any]:
        """Run SQL or a Core statement, once or for each of a list of values, and give any rows.

        A statement is compiled once and handed straight to the driver, as SQLAlchemy's own work on
        each execution would double the time of a decision. So every value must be a parameter.
        """
        if values == []:
            return []
        many = isinstance(values, list)
        text, row = statement, None
        if not isinstance(statement, str):
            text, row = self._compile(statement, tuple(values[0] if many else values or ()))
        try:
            if self._connection is None:
                _ = self.connection
            cursor = self._cursor
            if many and len(values) > 1:
                cursor.executemany(text, values)
                return []
            cursor.execute(text, values[0] if many else values or ())
            if row is not None:
                return list(map(row._make, cursor.fetchall()))
            return cursor.fetchall() if text is statement and cursor.description else []
        except self.errors as error:
            raise self.failure(error) from error

    def among(self, query: Any, column: Any, values: Sequence[Any]) -> list[Any]:
        """The rows of a query whose `column` is one of any number of distinct values."""
        rows: list[Any] = []
        for start in range(0, len(values), len(_SLOTS)):
            chunk = values[start : start + len(_SLOTS)]
            size = 1 << (len(chunk) - 1).bit_length()  # few sizes, so few statements
            padded = [*chunk, *[chunk[0]] * (size - len(chunk))]
            rows += self.run(
                _narrowed(query, column, size), dict(zip(_SLOTS, padded, strict=False))
            )
        return rows

    def upsert(self, table: sa.Table) -> Any:
        """A statement that inserts a row, or replaces the one with its primary key."""
        return _upsert(table, sqlite if self.path else postgresql)

    def begin(self) -> None:
        """Start a transaction. SQLite takes its one write lock here."""
        if self.path:
            # SQLite would go on writing to a deleted file without complaint.
            if self._connection is not None and self._file_now() != self._inode:
                raise StoreError(
                    f"The store {self.name} was replaced while in use. "
                    "Stop every process that has it open, then start again."
                )
            self.run("BEGIN IMMEDIATE")

    def commit(self) -> None:
        """End the transaction. Once this returns, it is on disk."""
        try:
            self._driver.commit()
        except self.errors as error:
            raise self.failure(error) from error

    def rollback(self) -> None:
        """End any transaction without keeping it."""
        try:
            if self._connection is not None:
                self._driver.rollback()
        except self.errors:
            self.disconnect()

    def scrub(self) -> bool:
        """Empty SQLite's write-ahead log, which holds deleted rows. False if a reader needs it."""
        if not self.path or self._connection is None:
            return True
        with suppress(StoreError):
            self.run("PRAGMA busy_timeout = 50")
            busy = self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            self.run(f"PRAGMA busy_timeout = {1000 * LOCK_WAIT}")
            return not busy
        return False

    def disconnect(self) -> None:
        """Close the connection. The next statement opens another."""
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self.errors):
                self._cursor.close()
            # This closes the driver's connection without trying a rollback on it first.
            connection.invalidate()
            connection.close()

    def failure(self, error: Exception) -> StoreError:
        """The error to raise for a driver's. The connection is dropped, with its transaction."""
        self.disconnect()
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
        remedy = next(
            (remedy for sign, remedy in _REMEDIES.items() if sign in cause.lower()),
            "Check that it is there and can be written to, then repeat the call.",
        )
        return StoreError(f"The store {self.name} cannot be used: {cause}. {remedy}")

    def _file_now(self) -> int:
        try:
            return os.stat(self.path).st_ino if self.path else 0
        except OSError as error:
            raise StoreError(
                f"The store {self.name} is gone: {error.strerror}. Put the file back."
            ) from None


def _compiled(dialect: Any, statement: Any, keys: tuple[str, ...]) -> tuple[str, Any]:
    """A statement's SQL, and the type of its rows if it is a query."""
    text = str(statement.compile(dialect=dialect, column_keys=keys))
    names = statement.selected_columns.keys() if statement.is_select else None
    return text, names and namedtuple("Row", names)


@cache
def _narrowed(query: Any, column: Any, size: int) -> Any:
    return query.where(column.in_([sa.bindparam(name) for name in _SLOTS[:size]]))


@cache
def _upsert(table: sa.Table, dialect: Any) -> Any:
    insert = dialect.insert(table)
    rest = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)


def _locate(store: object) -> tuple[sa.URL, Path | None]:
    text = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidInput(f"store must be a file's path or a database URL, not {shown(store)}.")
    if "://" in text:
        try:
            url = sa.make_url(text)
        except (ArgumentError, ValueError):
            raise InvalidInput(
                "store is not a valid URL. Write postgresql://user:password@host/database."
            ) from None
        if url.get_backend_name() in ("postgresql", "postgres"):
            query = _POSTGRES_DEFAULTS | dict(url.query)
            return url.set(drivername="postgresql+psycopg", query=query), None
        if url.get_backend_name() != "sqlite":
            raise InvalidInput(f"store cannot be on {url.drivername}. Use SQLite or PostgreSQL.")
        text = url.database or ":memory:"
    if text == ":memory:":
        raise InvalidInput("A store needs a file. To stay in memory, pass store=None.")
    path = Path(text).expanduser().resolve()
    # mode=rw keeps SQLite from making an empty database in place of a lost one.
    return sa.URL.create(
        "sqlite", database=path.as_uri(), query={"uri": "true", "mode": "rw"}
    ), path
