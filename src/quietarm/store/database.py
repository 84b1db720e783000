"""What a store needs from SQLite and PostgreSQL alike. Every failure is a StoreError."""

from collections import namedtuple
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from quietarm.errors import StoreError

# By name, a list of a column's values in some rows.
Columns = dict[str, Sequence[Any]]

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
    "too many open": "Raise the limit on open files (ulimit -n), or open fewer stores at once.",
    "readonly": "Give this user the right to write to the file and its folder.",
}


class CompiledStatement(NamedTuple):
    """A statement's SQL, the order of its parameters, and what names its rows, if it has any."""

    text: str
    order: Sequence[str]
    row: Any


class Database:
    """One connection, which `begin` opens. `path` is the SQLite file, or None for PostgreSQL.

    A statement is compiled once and handed straight to the driver, as SQLAlchemy's own work on
    each execution would double the time of a decision. So every value must be a parameter.
    """

    dialect: sa.Dialect
    name: str  # for messages, so without a password
    path: Path | None = None
    connected = False

    def begin(self, until: float) -> None:
        """Start a transaction, waiting no later than this reading of `time.monotonic`."""
        raise NotImplementedError

    def run(self, statement: Any, values: dict[str, Any] | None = None) -> Sequence[Any]:
        """Run SQL or a Core statement, and give any rows.

        A write other than plain SQL may be sent, and so may fail, with a later statement.
        """
        raise NotImplementedError

    def write(self, verb: str, table: sa.Table, columns: Columns, **shared: Any) -> None:
        """INSERT, UPDATE or UPSERT any number of rows, whose primary keys are the first column.

        `shared` has the columns whose value is the same in every row.
        """
        raise NotImplementedError

    def among(self, table: sa.Table, names: tuple[str, ...], keys: Sequence[Any]) -> list[Any]:
        """Some columns of the rows with these distinct primary keys, which are the first column."""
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
def compiled(dialect: sa.Dialect, statement: Any, keys: tuple[str, ...]) -> CompiledStatement:
    """A statement for these parameters. Plain SQL is taken as it is."""
    if isinstance(statement, str):
        return CompiledStatement(statement, keys, None)
    made = statement.compile(dialect=dialect, column_keys=keys)
    names = statement.selected_columns.keys() if statement.is_select else None
    return CompiledStatement(
        str(made),
        made.positiontup or (),
        names and partial(tuple.__new__, namedtuple("Row", names)),
    )


def write_sql(
    verb: str, table: sa.Table, values: dict[str, str], source: str = "", *, rows: int = 1
) -> str:
    """SQL for `Database.write`, from each column's expression and the FROM clause that they use."""
    (key, match), *rest = ((f'"{name}"', value) for name, value in values.items())
    if verb == "UPDATE":
        changes = ", ".join(f"{name} = {value}" for name, value in rest)
        return f"UPDATE {table.name} SET {changes} {source} WHERE {table.name}.{key} = {match}"
    names, row = ", ".join([key, *dict(rest)]), ", ".join(values.values())
    given = f"SELECT {row} {source}" if source else "VALUES " + ", ".join([f"({row})"] * rows)
    changes = ", ".join(f"{name} = excluded.{name}" for name, _ in rest)
    conflict = f" ON CONFLICT ({key}) DO UPDATE SET {changes}" if verb == "UPSERT" else ""
    return f"INSERT INTO {table.name} ({names}) {given}{conflict}"


@lru_cache(512)
def select_sql(table: sa.Table, names: tuple[str, ...], condition: str) -> str:
    """SQL for `Database.among`, from the condition on the primary key."""
    quoted = [f'"{name}"' for name in names]
    return f"SELECT {', '.join(quoted)} FROM {table.name} WHERE {quoted[0]} {condition}"
