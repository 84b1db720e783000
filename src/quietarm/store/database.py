"""What a store needs from SQLite and PostgreSQL alike. Every failure is a StoreError."""

from collections import namedtuple
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from quietarm.errors import StoreError

_SLOTS = [f"v{place}" for place in range(128)]  # the parameters of one IN list

_DAMAGED = "It is truncated, damaged or not a quietarm store. Check the path, or use a backup."
_FULL = "The disk may be full. Free some space and repeat the call; nothing acknowledged is lost."
_BUSY = "Another process is holding its lock. Repeat the call, or end that process."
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


class Compiled(NamedTuple):
    """A statement's SQL, the order of its parameters, and the type of its rows if it has any."""

    text: str
    order: Sequence[str]
    row: Any


class Database:
    """One connection, which `begin` opens. `path` is the SQLite file, or None for PostgreSQL.

    A statement is compiled once and handed straight to the driver, as SQLAlchemy's own work on
    each execution would double the time of a decision. So every value must be a parameter.
    """

    dialect: sa.Dialect
    insert: Any  # the dialect's own `insert`
    name: str  # for messages, so without a password
    path: Path | None = None
    connected = False

    def begin(self, until: float) -> None:
        """Start a transaction, waiting no later than this reading of `time.monotonic`."""
        raise NotImplementedError

    def run(self, statement: Any, values: Any = None) -> Sequence[Any]:
        """Run SQL or a Core statement, once or for each of a list of values, and give any rows.

        A Core statement that gives no rows may be sent, and so may fail, with a later one.
        """
        raise NotImplementedError

    def commit(self) -> None:
        """End the transaction. Once this returns, it is on disk."""
        self.run("COMMIT")

    def end_reading(self) -> None:
        """End a transaction that wrote nothing, without waiting for a disk."""
        self.run("ROLLBACK")

    def rollback(self) -> None:
        """End any transaction without keeping it, even one that was interrupted."""
        self.disconnect()

    def disconnect(self) -> None:
        """Close the connection, in whatever state it is. Any transaction is rolled back."""
        raise NotImplementedError

    def lock_for_making(self) -> None:
        """Keep others from making or upgrading the store until the transaction ends."""

    def tables(self) -> list[str]:
        """The names of the tables where the store is, or will be."""
        raise NotImplementedError

    def home(self) -> str:
        """Marks of the file or database, joined by colons, which a copy would lack."""
        raise NotImplementedError

    def note_commit(self, identity: int, commits: int) -> None:
        """Keep the number of commits outside the store, if there is a place for it."""

    def noted_commits(self, identity: int) -> int:
        """A number that `note_commit` was given for this store, or 0."""
        return 0

    def server_time(self) -> float | None:
        """The time by the server's clock, if there is a server."""
        return None

    def scrub(self) -> bool:
        """Clear deleted rows from the database's log. False if that must be tried again."""
        return True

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
        return _upsert(table, self.insert)

    def failure(self, error: object) -> StoreError:
        """The error to raise for a driver's. The connection is dropped, with its transaction."""
        self.disconnect()
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        remedy = next(
            (remedy for sign, remedy in _REMEDIES.items() if sign in cause.lower()),
            "Check that it is there and can be written to, then repeat the call.",
        )
        return StoreError(f"The store {self.name} cannot be used: {cause}. {remedy}")


@lru_cache(512)
def compiled(dialect: sa.Dialect, statement: Any, keys: tuple[str, ...]) -> Compiled:
    """A statement for these parameters. Plain SQL is taken as it is."""
    if isinstance(statement, str):
        return Compiled(statement, keys, None)
    made = statement.compile(dialect=dialect, column_keys=keys)
    names = statement.selected_columns.keys() if statement.is_select else None
    return Compiled(str(made), made.positiontup or (), names and namedtuple("Row", names))


@cache
def _narrowed(query: Any, column: Any, size: int) -> Any:
    return query.where(column.in_([sa.bindparam(name) for name in _SLOTS[:size]]))


@cache
def _upsert(table: sa.Table, dialect_insert: Any) -> Any:
    insert = dialect_insert(table)
    rest = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)
