"""The statements of a running store, but for those that go by a table's primary key."""

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from quietarm.store.schema import (
    OWNER_BLOCK,
    arrays,
    blobs,
    decisions,
    head,
    histories,
    log,
    pages,
    replies,
)

LOCK_HEAD = sa.select(head).with_for_update()
WRITE_HEAD = head.update()

NEWER_PAGES = sa.select(pages.c.number, pages.c.data).where(pages.c.written > given("since"))
ARRAY = sa.select(arrays.c.data).where(arrays.c.name == given("name"))
DELETE_ARRAY = arrays.delete().where(arrays.c.name == given("name"))

_AFTER = decisions.c.id > given("after")
_STRETCH = _AFTER, decisions.c.id <= given("last")
STRETCH = (
    sa.select(decisions.c.ticket, decisions.c.answer, decisions.c.due, decisions.c.owner)
    .where(*_STRETCH)
    .order_by(decisions.c.id)
)
HELD = sa.select(decisions.c.ticket, decisions.c.answer).where(
    *_STRETCH, decisions.c.answer.is_not(None)
)
BRING_FORWARD = decisions.update().where(_AFTER, decisions.c.due > given("latest"))
# The condition on the id changes nothing, but lets the primary key narrow the search.
FORGET = decisions.delete().where(
    decisions.c.id <= given("old"), decisions.c.closed_at <= given("old")
)

FORGET_REPLIES = replies.delete().where(replies.c.made_at <= given("old"))

FORGET_HISTORY = histories.delete().where(histories.c.person == given("this"))

BLOB = sa.select(blobs.c.data).where(blobs.c.name == given("name"))
BLOB_NAMES = sa.select(blobs.c.name).where(
    sa.func.substr(blobs.c.name, sa.literal_column("1"), given("length", type_=sa.Integer))
    == given("prefix", type_=sa.Text)
)
DELETE_BLOB = blobs.delete().where(blobs.c.name == given("name"))

DELETE_FROM_LOG = log.delete().where(log.c.id == given("this"))
LOG = sa.select(log.c.id, log.c.ticket, log.c.outcome, log.c.answered).order_by(log.c.id)

_FIRST = sa.select(sa.cast(given("first_block"), sa.BigInteger).label("block")).cte(
    "blocks", recursive=True
)
_BLOCKS = _FIRST.union_all(
    sa.select(_FIRST.c.block + sa.literal_column("1")).where(_FIRST.c.block < given("last_block"))
)
_IN_ANY_BLOCK = sa.literal_column(f"(id / {OWNER_BLOCK})").in_(sa.select(_BLOCKS.c.block))
OWNED, OWNED_IN_LOG = (
    sa.select(table.c.id).where(_IN_ANY_BLOCK, table.c.owner == given("person"))
    for table in (decisions, log)
)
OWNED_WITH_DUE = OWNED.add_columns(decisions.c.owner, decisions.c.due)
