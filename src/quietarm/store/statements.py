"""The statements of a running store. An insert or update sets the columns that it is given."""

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from quietarm.store.schema import (
    arrays,
    blobs,
    decisions,
    head,
    ledger,
    log,
    pages,
    people,
    replies,
)

LOCK_HEAD = sa.select(head).with_for_update()
WRITE_HEAD = head.update()
ADD_TO_LEDGER = ledger.insert()

NEWER_PAGES = sa.select(pages.c.number, pages.c.data).where(pages.c.written > given("since"))
REWRITE_PAGE = pages.update().where(pages.c.number == given("page"))
ADD_PAGE = pages.insert()
ARRAY = sa.select(arrays.c.data).where(arrays.c.name == given("name"))
DELETE_ARRAY = arrays.delete().where(arrays.c.name == given("name"))

ADD = decisions.insert()
FIND = sa.select(decisions.c.id, decisions.c.fingerprint, decisions.c.ticket, decisions.c.due)
UNCLOSED = sa.select(decisions.c.id, decisions.c.ticket).where(decisions.c.closed_at.is_(None))
CHANGE = decisions.update().where(decisions.c.id == given("this"))
# PostgreSQL takes a batch as arrays in one statement, far sooner than as a statement a row.
ADD_ARRAYS = """
    INSERT INTO quietarm_decisions (id, ticket, due)
    SELECT $1::bigint + place, ticket, $2::float8
    FROM unnest($3::bytea[]) WITH ORDINALITY AS batch (ticket, place)
"""
CHANGE_ARRAYS = """
    UPDATE quietarm_decisions AS kept
    SET fingerprint = batch.fingerprint, answer = batch.answer,
        closed_at = $1::bigint, ticket = coalesce($2::bytea, kept.ticket)
    FROM unnest($3::bigint[], $4::bigint[], $5::bytea[]) AS batch (id, fingerprint, answer)
    WHERE kept.id = batch.id AND kept.id BETWEEN $6::bigint AND $7::bigint
"""
_AFTER = decisions.c.id > given("after")
STRETCH = (
    sa.select(decisions.c.ticket, decisions.c.answer, decisions.c.due)
    .where(_AFTER, decisions.c.id <= given("last"))
    .order_by(decisions.c.id)
)
_IS_HELD = _AFTER, decisions.c.answer.is_not(None)
HELD = sa.select(decisions.c.ticket, decisions.c.answer).where(*_IS_HELD)
HELD_COUNT = sa.select(sa.func.count().label("held")).where(*_IS_HELD)
BRING_FORWARD = decisions.update().where(_AFTER, decisions.c.due > given("latest"))
# The condition on the id changes nothing, but lets the primary key narrow the search.
FORGET = decisions.delete().where(
    decisions.c.id <= given("old"), decisions.c.closed_at <= given("old")
)

REPLY = sa.select(replies.c.request, replies.c.decision, replies.c.reply).where(
    replies.c.key == given("key")
)
KEEP_REPLY = replies.insert()
FORGET_REPLIES = replies.delete().where(replies.c.made_at <= given("old"))

VISITS = sa.select(people)

BLOB = sa.select(blobs.c.data).where(blobs.c.name == given("name"))
BLOB_NAMES = sa.select(blobs.c.name).where(
    sa.func.substr(blobs.c.name, sa.literal_column("1"), given("length", type_=sa.Integer))
    == given("prefix", type_=sa.Text)
)
DELETE_BLOB = blobs.delete().where(blobs.c.name == given("name"))

ADD_TO_LOG = log.insert()
DELETE_FROM_LOG = log.delete().where(log.c.id == given("this"))
LOG = sa.select(log).order_by(log.c.id)
