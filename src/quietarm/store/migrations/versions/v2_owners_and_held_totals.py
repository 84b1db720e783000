"""Version 2: a decision's owner has a column, and held answers and events have running totals."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

# A ticket used to end in its owner's hash of 16 bytes and the first tag, or in the second.
_OWNED, _ERASED = b"person\xff\xff", b"erased\xff\xff"


def _literal(data: bytes) -> str:
    if op.get_context().dialect.name == "sqlite":
        return f"x'{data.hex()}'"
    return f"decode('{data.hex()}', 'hex')"


def _untag(table: str, tag: bytes, size: int) -> None:
    op.execute(
        f"UPDATE {table} SET owner = substr(ticket, length(ticket) - {size + 7}, {size}), "
        f"ticket = substr(ticket, 1, length(ticket) - {size + 8}) "
        f"WHERE owner IS NULL AND substr(ticket, length(ticket) - 7) = {_literal(tag)}"
    )


def upgrade() -> None:
    for table in ("quietarm_decisions", "quietarm_log"):
        op.add_column(table, sa.Column("owner", sa.LargeBinary()))
        _untag(table, _OWNED, 16)
        owned, block = sa.text("owner IS NOT NULL"), sa.text("(id / 4096)")
        op.create_index(
            f"ix_{table}_owner", table, [block, "owner"], sqlite_where=owned, postgresql_where=owned
        )
    _untag("quietarm_decisions", _ERASED, 0)

    # Erasing a decision and then its person gave it a fingerprint, so it took no answer.
    op.execute(
        "UPDATE quietarm_decisions SET fingerprint = NULL "
        "WHERE fingerprint IS NOT NULL AND answer IS NULL AND closed_at IS NULL"
    )

    for column in ("held", "held_reserved", "held_cost"):
        op.add_column("quietarm_head", sa.Column(column, sa.BigInteger()))
    op.execute(
        "UPDATE quietarm_head SET held = 0, held_reserved = 0, held_cost = 0 "
        "WHERE NOT EXISTS (SELECT 1 FROM quietarm_decisions WHERE answer IS NOT NULL)"
    )

    op.add_column("quietarm_decisions", sa.Column("event_totals", sa.LargeBinary()))
    op.create_table(
        "quietarm_histories",
        sa.Column("person", sa.LargeBinary(), primary_key=True),
        sa.Column("last_due", sa.Double()),
        sa.Column("events", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )

    # An older process that still has the store open would keep none of this up. Now it fails.
    op.alter_column("quietarm_head", "releases", new_column_name="releases_made")
