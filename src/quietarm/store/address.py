"""Which database a `store=` argument names."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from quietarm._addresses import is_database_address
from quietarm._checks import shown
from quietarm._extras import require
from quietarm.errors import InvalidInput
from quietarm.store.database import Database
from quietarm.store.sqlite import SqliteFile


def database_at(store: object) -> Database:
    """The database for a path, a URL or a libpq string. Nothing is opened yet."""
    text = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidInput(f"store must be a file's path or a database URL, not {shown(store)}.")
    if isinstance(store, str) and is_database_address(text):
        if not (scheme := re.match(r"(\w*)[\w+:]*://", text)) and os.path.exists(text):
            raise InvalidInput(
                "store reads as a PostgreSQL connection string, but a file has that very name. "
                "Rename the file, and pass its new name if it holds your campaign."
            )
        if not scheme or scheme[1] in ("postgresql", "postgres"):
            require("psycopg", "postgres")
            from quietarm.store.postgres import PostgresDatabase

            return PostgresDatabase(text)
        if scheme[1] != "sqlite":
            raise InvalidInput(f"store cannot be on {scheme[0]}. Use SQLite or PostgreSQL.")
        try:
            text = sa.make_url(text).database or ":memory:"
        except (sa.exc.ArgumentError, ValueError):
            raise InvalidInput("store is not a valid URL. Give the file's path alone.") from None
    if text == ":memory:":
        raise InvalidInput("A store needs a file. To stay in memory, pass store=None.")
    return SqliteFile(Path(text).expanduser().resolve())
