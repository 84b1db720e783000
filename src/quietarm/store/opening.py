"""Making a store, recognising one, and checking that it is the one that was meant."""

import hashlib
import hmac
import io
import json
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from quietarm._checks import differences
from quietarm.errors import InvalidInput, StoreError
from quietarm.store import records as limits
from quietarm.store import schema
from quietarm.store.address import database_at
from quietarm.store.database import Database
from quietarm.store.records import Upgrade
from quietarm.store.sqlite import SqliteFile

SECRET_VARIABLE = "QUIETARM_SECRET"

# Settings that change neither the state nor the noise, so a store may be opened with other values.
CHANGEABLE = ("unknown_categories", "max_open")

_MIGRATING = threading.Lock()  # Alembic keeps its context in module globals


def open_store(
    database: Database,
    settings: Mapping[str, Any],
    fill: Callable[[Database], None],
    upgrade: Upgrade = dict,
) -> bytes:
    """Check the store against `settings`, and give the key of its hashes.

    A store that is not there is made whole or not at all, with `fill` writing its first state.
    """
    text = json.dumps(settings)
    if database.path and not file_exists(database.path):
        _make_file(database.path, text, fill)
    with _transaction(database):
        if not _has_tables(database):
            _make_tables(database, text, fill)
        origin = _origin(database)
        kept = json.loads(json.dumps(upgrade(json.loads(origin.settings))))
        changed = {
            x: settings[x] for x in CHANGEABLE if x in settings and settings[x] != kept.get(x)
        }
        if found := differences(kept | changed, json.loads(text)):
            raise InvalidInput(
                f"The store {database.name} was made with other settings: {found}. Pass the same "
                "settings, or use a new store."
            )
        secret = _secret(origin.salt, origin.outside_secret)
        if not hmac.compare_digest(hashlib.sha256(secret).digest(), origin.secret_check):
            raise StoreError(
                f"The store {database.name} hashes ids with a secret from {SECRET_VARIABLE}. "
                "Set that variable to the value that it had when the store was made."
            )
        if changed:
            revised = json.dumps(json.loads(origin.settings) | changed)
            database.run(schema.origin.update(), {"settings": revised})
    if isinstance(database, SqliteFile):
        database.start_log()
    return secret


def read_settings(store: object) -> dict[str, Any] | None:
    """The settings that a store was made with, or None if it has not been made."""
    with _looking(store) as database:
        return json.loads(_origin(database).settings) if database else None


def read_ledger(store: object) -> list[dict[str, Any]]:
    """Each guarantee that has been in force, with the decisions and releases made before it."""
    with _looking(store) as database:
        query = sa.select(schema.ledger).order_by(schema.ledger.c.written)
        return [
            {"decisions": decisions, "releases": releases, "guarantee": json.loads(guarantee)}
            for _, decisions, releases, guarantee in (database.run(query) if database else [])
        ]


def has_histories(store: object) -> bool:
    """Whether anyone's events, or the time of a closed decision of theirs, are kept."""
    with _looking(store) as database:
        return bool(database and database.run(f"SELECT 1 FROM {schema.histories.name} LIMIT 1"))


def read_blobs(store: object, *prefixes: str) -> dict[str, bytes]:
    """The blobs whose names start with any of the prefixes, by name and in order."""
    with _looking(store) as database:
        if database is None:
            return {}
        names = [name for (name,) in database.run(sa.select(schema.blobs.c.name))]
        wanted = [name for name in names if name.startswith(prefixes)]
        rows = database.among(schema.blobs, ("name", "data"), wanted)
        return {name: bytes(data) for name, data in sorted(rows)}


@contextmanager
def _transaction(database: Database) -> Iterator[None]:
    try:
        database.begin(time.monotonic() + limits.LONGEST_WAIT)
        database.lock_for_making()
        yield
        database.commit()
    except BaseException:
        database.disconnect()
        raise


@contextmanager
def _looking(store: object) -> Iterator[Database | None]:
    database = database_at(store)
    if database.path and not file_exists(database.path):
        yield None
        return
    with _transaction(database):
        yield database if _has_tables(database) else None
    database.disconnect()


def file_exists(path: Path) -> bool:
    """Whether there is a file that is safe to hand to SQLite, which takes a stump for a new one."""
    # In this order, a file that another process is just making does not look lost.
    has_log = os.path.exists(f"{path}-wal")
    if not os.path.exists(path):
        if has_log:
            raise StoreError(
                f"The store {path} is gone, but {path.name}-wal is left. "
                "Put the store back, or delete that file to start a new campaign."
            )
        return False
    if not path.is_file():
        raise StoreError(f"The store {path} is not a file. Name one, such as campaign.db.")
    size = path.stat().st_size
    if size < 512 or (size % 4096 and not has_log):
        raise StoreError(
            f"The file {path} is {'truncated, or not a quietarm store' if size else 'empty'}. "
            "If it held a campaign, use a backup. To start one, name a file that does not exist."
        )
    return True


def _make_file(path: Path, settings: str, fill: Callable[[Database], None]) -> None:
    with drafting(path, "store", exclusive=False) as draft:
        database = SqliteFile(draft)
        database.name = str(path)
        database.connect(time.monotonic() + limits.LONGEST_WAIT)
        database.run("PRAGMA page_size = 4096")
        with _transaction(database):
            _make_tables(database, settings, fill)
        database.start_log()


@contextmanager
def drafting(path: Path, what: str, *, exclusive: bool) -> Iterator[Path]:
    """An empty file to fill, which then takes `path`, so that a file there is always a whole one.

    One that another process has made meanwhile is left alone, which is an error if `exclusive`.
    """
    try:
        with tempfile.TemporaryDirectory(prefix=".quietarm-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.touch(0o600)
            yield draft
            _sync(draft, os.O_RDWR)
            try:
                os.link(draft, path)  # unlike a rename, this never replaces a file
            except OSError:
                if not path.exists():  # on a file system without hard links
                    draft.rename(path)
                elif exclusive:
                    raise
        with suppress(OSError):  # not every system can sync a folder
            _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        raise StoreError(
            f"The {what} {path} cannot be made: {error.strerror}. "
            "Its folder must exist, have room and be writable."
        ) from None


def _sync(path: Path, flags: int) -> None:
    file = os.open(path, flags)
    try:
        os.fsync(file)
    finally:
        os.close(file)


def _make_tables(database: Database, settings: str, fill: Callable[[Database], None]) -> None:
    _migrate(database, None)
    salt, outside = secrets.token_bytes(32), bool(os.environ.get(SECRET_VARIABLE))
    check = hashlib.sha256(_secret(salt, outside)).digest()
    row = {"settings": settings, "salt": salt, "outside_secret": outside, "secret_check": check}
    database.run(schema.origin.insert(), row)
    fill(database)


def _has_tables(database: Database) -> bool:
    """Whether the store has been made. An older one is upgraded, and any other is refused."""
    tables = database.tables()
    versions: Any = []
    if schema.VERSION_TABLE in tables:
        versions = database.run(f"SELECT version_num FROM {schema.VERSION_TABLE}")
    if not versions:
        # A PostgreSQL database may be shared with other programs, but a file is not.
        if database.path or any(table.startswith("quietarm_") for table in tables):
            raise StoreError(
                f"The database {database.name} is not a quietarm store. "
                "It was left as it was. Name a store, or one that does not exist yet."
            )
        return False
    if versions[0][0] != schema.VERSION:
        _migrate(database, versions[0][0])
    return True


def _migrate(database: Database, version: str | None) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    script = io.StringIO()
    config = Config(output_buffer=script, attributes={"dialect": database.dialect.name})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    with _MIGRATING:
        known = [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]
        if version is not None and version not in known:
            raise StoreError(
                f"The store {database.name} has schema version {version}, and this quietarm reads "
                f"up to {schema.VERSION}. It was left as it was. Install a newer quietarm."
            )
        steps = f"{version}:{schema.VERSION}" if version else schema.VERSION
        command.upgrade(config, steps, sql=True)
    for statement in script.getvalue().split(";\n")[:-1]:
        database.run(statement)


def _origin(database: Database) -> Any:
    rows = database.run(sa.select(schema.origin))
    if len(rows) != 1:
        raise StoreError(f"The store {database.name} has lost its settings. Use a backup.")
    return rows[0]


def _secret(salt: bytes, outside: bool) -> bytes:
    extra = os.environ.get(SECRET_VARIABLE, "") if outside else ""
    return hmac.digest(salt, extra.encode(errors="surrogateescape"), "sha256")
