"""A store in one schema of a PostgreSQL database. `Database` documents each method."""

import re
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.dialects import postgresql

from quietarm.errors import InvalidInput, StoreError
from quietarm.store import records as limits
from quietarm.store.database import Columns, Database, compiled, select_sql, write_sql
from quietarm.store.pipeline import Pipeline, Statement
from quietarm.store.schema import VERSION_TABLE

# The server ends the transaction of a process that has been silent for this many seconds.
FROZEN_AFTER = 15.0
_MOST_QUEUED = 500  # statements
_LONGEST_ARRAY = 20_000  # rows in one statement, so that each is answered soon

_DEFAULTS = {"tcp_user_timeout": "60000", "keepalives_idle": "30"}
# These may be in an address that an application shares with us, and mean nothing to libpq.
_FOR_PSYCOPG = {"autocommit", "context", "cursor_factory", "prepare_threshold", "row_factory"}
_HOSTS = re.compile(r"([^/]*//(?:[^@]*@)?+)([^/?@]*[,%][^/?@]*)((?:[/?].*)?)", re.DOTALL)

# Each lasts for the transaction only, as a pooler may give the next one another connection.
_SETTINGS = """
    SELECT set_config('lock_timeout', $1, true),
        set_config('idle_in_transaction_session_timeout', $2, true),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
_MAKERS_LOCK = "SELECT pg_advisory_xact_lock(8175556583026029165)::text"  # "quietarm" as a number
_TABLES = """
    SELECT schemaname::text, tablename::text FROM pg_tables
    WHERE schemaname = ANY (current_schemas(false))
"""
_PATH = "SELECT current_schema()::text, current_setting('search_path')"
_FIRST_NAME = re.compile(r'\s*(?:"((?:[^"]|"")*)"|([^,\s]*))')
_SETS_PATH = re.compile(r"(?:^|\s)(?:-c\s*|--)(?i:search[_-]path)=((?:\\.|[^\s\\])*)")
_HOME = """
    SELECT concat_ws(':', datname, oid, 'quietarm_head'::regclass::oid),
        has_function_privilege('pg_control_system()', 'execute')
    FROM pg_database WHERE datname = current_database()
"""
_SERVER = "SELECT system_identifier FROM pg_control_system()"


class PostgresDatabase(Database):
    """Writes are queued, and go with the next query or the commit."""

    dialect = postgresql.psycopg.dialect(paramstyle="numeric_dollar")

    def __init__(self, address: str) -> None:
        self._arguments = given = _arguments(address)
        user, port = given.get("user"), given.get("port")
        server = f"{f'{user}@' if user else ''}{given.get('host', '')}{f':{port}' if port else ''}"
        self.name = f"postgresql://{server}/{given.get('dbname', '')}"
        self._pipeline: Pipeline | None = None
        self._queue: list[Statement] = []
        self._until: float | None = None  # for a transaction's first reply

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._pipeline is not None

    def begin(self, until: float) -> None:
        if self._pipeline is None:
            hosts = str(self._arguments.get("host", "")).count(",") + 1
            wait = {"connect_timeout": int(max(min((until - time.monotonic()) / hosts, 10), 2))}
            primary = {"target_session_attrs": "read-write"} if hosts > 1 else {}
            try:
                self._pipeline = Pipeline(_DEFAULTS | wait | primary | self._arguments)
            except psycopg.Error as error:
                raise self.failure(error) from error
        # The server gives up on a lock a little sooner than we on it, and so can say why.
        self._until = max(until, time.monotonic() + 1)
        waits = 0.9 * (self._until - time.monotonic()), FROZEN_AFTER
        self._queue = [
            ("BEGIN ISOLATION LEVEL READ COMMITTED", ()),
            (_SETTINGS, [str(int(1000 * seconds)) for seconds in waits]),
        ]

    def run(self, statement: Any, values: dict[str, Any] | None = None) -> Sequence[Any]:
        values = values or {}
        text, order, row = compiled(self.dialect, statement, tuple(values))
        if len(self._queue) >= _MOST_QUEUED:
            self._send()
        self._queue.append((text, [values[name] for name in order]))
        if row:
            return list(map(row, self._send()))
        return self._send() if isinstance(statement, str) else []

    def write(self, verb: str, table: sa.Table, columns: Columns, **shared: Any) -> None:
        # A batch goes as arrays in one statement, far sooner than as a statement a row.
        count, lists = len(next(iter(columns.values()))), columns.values()
        text = _write_sql(verb, table, tuple(columns), tuple(shared), count > 1)
        for start in range(0, count, _LONGEST_ARRAY):
            if start or len(self._queue) >= _MOST_QUEUED:
                self._send()
            parts = [list(each[start : start + _LONGEST_ARRAY]) for each in lists]
            values = [*(parts if count > 1 else [part[0] for part in parts]), *shared.values()]
            span = (min(parts[0]), max(parts[0])) if count > 1 and verb == "UPDATE" else ()
            self._queue.append((text, [*values, *span]))

    def among(self, table: sa.Table, names: tuple[str, ...], keys: Sequence[Any]) -> list[Any]:
        rows: list[Any] = []
        kind = _type_of(table, names[0])
        for start in range(0, len(keys), _LONGEST_ARRAY):
            text = select_sql(table, names, f"= ANY ($1::{kind}[])")
            self._queue.append((text, [list(keys[start : start + _LONGEST_ARRAY])]))
            rows += self._send()
        return rows

    def _send(self) -> list[Any]:
        if self._pipeline is None:
            raise self.failure("its connection was closed during the call")
        queue, until = self._queue, self._until or time.monotonic() + limits.LONGEST_WAIT
        self._queue, self._until = [], None
        try:
            return self._pipeline.exchange(queue, until)
        except (psycopg.Error, TimeoutError) as error:
            raise self.failure(error) from error

    def disconnect(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()
        self._pipeline = None

    def lock_for_making(self) -> None:
        self.run(_MAKERS_LOCK)

    def tables(self) -> list[str]:
        (schema, path), found = self.run(_PATH)[0], self.run(_TABLES)
        first, asked = (
            _first_schema(path),
            _path_in(self._pipeline.options if self._pipeline else ""),
        )
        if asked is not None and _first_schema(asked) not in (first, schema):
            raise StoreError(
                f"The address of {self.name} asks for the schema {_first_schema(asked)!r}, but the "
                f"connection reached {schema!r}: a pooler must have dropped its options. Nothing "
                "was touched. Give each campaign a role or a database with its own search_path. "
                f"If this campaign is the one in {schema!r}, take the options out of the address."
            )
        if schema is None or first not in (schema, "$user"):
            raise StoreError(
                f"The store {self.name} would be in the schema {first!r}, the first of "
                "search_path, which is missing or closed to this user. Create it, or change "
                "search_path."
            )
        own = [table for place, table in found if place == schema]
        others = [place for place, table in found if table == VERSION_TABLE]
        if first == "$user" and others and VERSION_TABLE not in own:
            raise StoreError(
                f"In {self.name}, the schema {schema!r} comes first, but {others[0]!r} holds a "
                "store. Say which is meant: add ?options=-csearch_path%3DNAME to the address."
            )
        return own

    def home(self) -> str:
        home, may_ask = self.run(_HOME)[0]
        return f"{home}:{self.run(_SERVER)[0][0]}" if may_ask else home

    def server_time(self) -> float:
        return self.run("SELECT date_part('epoch', clock_timestamp())")[0][0]


def _path_in(options: str) -> str | None:
    r"""The search_path that libpq's `options` set, if any.

    >>> _path_in(r"-c work_mem=1MB -csearch_path=a --Search-Path=b,\ c")
    'b, c'
    """
    paths = _SETS_PATH.findall(options)
    return re.sub(r"\\(.)", r"\1", paths[-1]) if paths else None


def _first_schema(path: str) -> str:
    quoted, plain = _FIRST_NAME.match(path).groups()  # type: ignore[union-attr]
    return plain.lower() if quoted is None else quoted.replace('""', '"')


@cache
def _type_of(table: sa.Table, name: str) -> str:
    return table.c[name].type.compile(PostgresDatabase.dialect)


@cache
def _write_sql(
    verb: str, table: sa.Table, columns: tuple[str, ...], shared: tuple[str, ...], many: bool
) -> str:
    names = columns + shared
    values = {name: f"${place}::{_type_of(table, name)}" for place, name in enumerate(names, 1)}
    if not many:
        return write_sql(verb, table, values)
    arrays, quoted = [f"{values[name]}[]" for name in columns], [f'"{name}"' for name in columns]
    source = f"FROM unnest({', '.join(arrays)}) AS batch ({', '.join(quoted)})"
    text = write_sql(verb, table, values | {name: f'batch."{name}"' for name in columns}, source)
    # The span of the keys changes nothing, but keeps the plan on the primary key.
    span = f" AND {table.name}.{quoted[0]} BETWEEN ${len(names) + 1} AND ${len(names) + 2}"
    return text + span if verb == "UPDATE" else text


def _arguments(address: str) -> dict[str, Any]:
    """libpq's keywords, from a URL or from a string of them."""
    try:
        if not re.match(r"[\w+]+://", address):
            return conninfo_to_dict(address)
        # SQLAlchemy's reading of a URL is the more lenient, but knows no list of hosts.
        hosts = {}
        if parts := _HOSTS.fullmatch(address):
            address, hosts = parts[1] + parts[3], conninfo_to_dict(f"postgresql://{parts[2]}")
        _, given = PostgresDatabase.dialect.create_connect_args(sa.make_url(address))
        given = {name: value for name, value in given.items() if name not in _FOR_PSYCOPG}
        return conninfo_to_dict(make_conninfo("", **hosts | given))
    except (psycopg.Error, sa.exc.ArgumentError, TypeError, ValueError):
        # The cause is left out, since it may quote the password.
        raise InvalidInput(
            "store is not an address that PostgreSQL knows. Write postgresql://user:password@host/"
            'database, or "host=... dbname=... user=...".'
        ) from None
