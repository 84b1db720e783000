"""The tables of a store. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy import LargeBinary as Bytes

VERSION = "2"
VERSION_TABLE = "quietarm_version"

# SQLite keys its rows by a primary key only if that is declared INTEGER, which has 64 bits there.
_ID = BigInteger().with_variant(Integer(), "sqlite")

# Owners are indexed within blocks of this many ids, so that a batch writes to few pages. A search
# for one person looks into every block.
OWNER_BLOCK = 4096

metadata = MetaData()


def _owner(table: str) -> tuple[Column[bytes], Index]:
    owned = text("owner IS NOT NULL")
    block = text(f"(id / {OWNER_BLOCK})")
    index = Index(f"ix_{table}_owner", block, "owner", sqlite_where=owned, postgresql_where=owned)
    return Column("owner", Bytes), index


# One row, written once.
origin = Table(
    "quietarm_origin",
    metadata,
    Column("settings", Text, nullable=False),
    Column("salt", Bytes, nullable=False),
    Column("outside_secret", Boolean, nullable=False),
    Column("secret_check", Bytes, nullable=False),
)

# One row, which every transaction locks. `commits` counts those that changed something.
head = Table(
    "quietarm_head",
    metadata,
    Column("identity", BigInteger, nullable=False),
    Column("commits", BigInteger, nullable=False),
    Column("issued", BigInteger, nullable=False),
    Column("closed", BigInteger, nullable=False),
    Column("releases_made", BigInteger, nullable=False),
    Column("time", Double),
    Column("next_due", Double),
    Column("checksum", BigInteger, nullable=False),
    Column("home", Text, nullable=False),  # where it was last written, which tells a copy
    # Running totals of the held answers, which are null until they have been worked out.
    Column("held", BigInteger),
    Column("held_reserved", BigInteger),
    Column("held_cost", BigInteger),
)

# The engine's state, as `state.py` lays it out. `written` is the commit that last wrote a page.
pages = Table(
    "quietarm_pages",
    metadata,
    Column("number", _ID, primary_key=True, autoincrement=False),
    Column("written", BigInteger, nullable=False),
    Column("data", Bytes, nullable=False),
)
arrays = Table(
    "quietarm_arrays",
    metadata,
    Column("name", Text, primary_key=True),
    Column("data", Bytes, nullable=False),
)

# A decision is waiting while it has no fingerprint, and held while it has an answer. `closed_at` is
# the number of decisions that had been made when it closed. `event_totals` sum up its events.
decisions = Table(
    "quietarm_decisions",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("ticket", Bytes, nullable=False),
    Column("due", Double),
    Column("answer", Bytes),
    Column("fingerprint", BigInteger),
    Column("closed_at", BigInteger),
    *_owner("quietarm_decisions"),
    Column("event_totals", Bytes),
)

replies = Table(
    "quietarm_replies",
    metadata,
    Column("key", Bytes, primary_key=True),
    Column("request", BigInteger, nullable=False),
    Column("decision", BigInteger, nullable=False),
    Column("made_at", BigInteger, nullable=False, index=True),
    Column("reply", Bytes, nullable=False),
)

people = Table(
    "quietarm_people",
    metadata,
    Column("person", Bytes, primary_key=True),
    Column("visits", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# What `records.History` says of each person.
histories = Table(
    "quietarm_histories",
    metadata,
    Column("person", Bytes, primary_key=True),
    Column("last_due", Double),
    Column("events", Bytes),
    sqlite_with_rowid=False,
)

blobs = Table(
    "quietarm_blobs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("data", Bytes, nullable=False),
)

# A row for each guarantee that has been in force, with the counts at which it began.
ledger = Table(
    "quietarm_ledger",
    metadata,
    Column("written", _ID, primary_key=True, autoincrement=False),
    Column("decisions", BigInteger, nullable=False),
    Column("releases", BigInteger, nullable=False),
    Column("guarantee", Text, nullable=False),
)

log = Table(
    "quietarm_log",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("ticket", Bytes, nullable=False),
    Column("outcome", Bytes, nullable=False),
    Column("answered", Boolean, nullable=False),
    *_owner("quietarm_log"),
)
