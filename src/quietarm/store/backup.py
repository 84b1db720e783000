"""A whole copy of a SQLite store, which may be in use."""

import os
import time
from pathlib import Path

from quietarm._checks import shown
from quietarm.errors import InvalidInput, StoreError
from quietarm.store import records as limits
from quietarm.store import schema
from quietarm.store.address import database_at
from quietarm.store.opening import drafting, file_exists
from quietarm.store.sqlite import SqliteFile


def back_up(store: object, path: str | os.PathLike[str]) -> Path:
    """Copy everything that a store has acknowledged to a new file, and give the file's path.

    The store is only read, so one from an earlier release stays as it is.
    """
    if not isinstance(source := database_at(store), SqliteFile):
        raise InvalidInput(
            f"The store {source.name} is in PostgreSQL, which makes its own backups. Run "
            "`pg_dump --format=custom --file=backup.dump ADDRESS`; the campaign need not stop."
        )
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InvalidInput(f"A backup needs the path of a new file, not {shown(path)}.")
    target = Path(path).expanduser().absolute()
    if not file_exists(source.path):
        raise StoreError(f"There is no store at {source.name}. Check the path.")
    # SQLite would take a log that is left over for the new file's own.
    for end in ("", "-wal", "-journal"):
        if os.path.lexists(taken := f"{target}{end}"):
            raise InvalidInput(f"{taken} exists, and a backup replaces nothing. Name a new file.")
    with drafting(target, "backup", exclusive=True) as draft:
        try:
            source.begin_copy(time.monotonic() + limits.LONGEST_WAIT)
            if schema.VERSION_TABLE not in source.tables():
                raise StoreError(f"The database {source.name} is not a quietarm store.")
            source.copy_to(draft)
        finally:
            source.disconnect()
    return target
