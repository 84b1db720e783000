"""Version 1: the first tables. A migration never changes once it is released."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_TYPES: dict[str, Any] = {
    "int": sa.BigInteger(),
    "id": sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
    "float": sa.Double(),
    "bool": sa.Boolean(),
    "text": sa.Text(),
    "bytes": sa.LargeBinary(),
}


def _create(table: str, primary: str = "", /, *, rowid: bool = True, **columns: str) -> None:
    """A type that ends in a question mark allows nulls."""
    made = [
        sa.Column(
            column,
            _TYPES[kind.rstrip("?")],
            primary_key=column == primary,
            autoincrement=False,
            nullable=kind.endswith("?"),
        )
        for column, kind in columns.items()
    ]
    op.create_table(f"quietarm_{table}", *made, sqlite_with_rowid=rowid)


def upgrade() -> None:
    _create("origin", settings="text", salt="bytes", outside_secret="bool", secret_check="bytes")
    _create(
        "head",
        identity="int",
        commits="int",
        issued="int",
        closed="int",
        releases="int",
        time="float?",
        next_due="float?",
        checksum="int",
        home="text",
    )
    _create("pages", "number", number="id", written="int", data="bytes")
    _create("arrays", "name", name="text", data="bytes")
    _create(
        "decisions",
        "id",
        id="id",
        ticket="bytes",
        due="float?",
        answer="bytes?",
        fingerprint="int?",
        closed_at="int?",
    )
    _create(
        "replies", "key", key="bytes", request="int", decision="int", made_at="int", reply="bytes"
    )
    op.create_index("ix_quietarm_replies_made_at", "quietarm_replies", ["made_at"])
    _create("people", "person", rowid=False, person="bytes", visits="int")
    _create("blobs", "name", name="text", data="bytes")
    _create("ledger", "written", written="id", decisions="int", releases="int", guarantee="text")
    _create("log", "id", id="id", ticket="bytes", outcome="bytes", answered="bool")
