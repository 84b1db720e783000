"""The statements of a running store. An insert or update sets the columns that it is given."""

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from quietarm.live.store.schema import (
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
FIND = sa.select(decisions.c.id, decisions.c.fingerprint, decisions.c.ticket)
CHANGE = decisions.update().where(decisions.c.id == given("this"))
# PostgreSQL takes a batch as arrays in one statement, far sooner than as a statement a row.
ADD_ARRAYS = """
    INSERT INTO quietarm_decisions (id, ticket, due)
    SELECT %(before)s + place, ticket, %(due)s
    FROM unnest(%(tickets)b::bytea[]) WITH ORDINALITY AS batch (ticket, place)
"""
CHANGE_ARRAYS = """
    UPDATE quietarm_decisions AS kept
    SET fingerprint = batch.fingerprint, answer = batch.answer,
        closed_at = %(closed_at)s, ticket = coalesce(%(ticket)s, kept.ticket)
    FROM unnest(%(this)b::bigint[], %(fingerprint)b::bigint[], %(answer)b::bytea[])
        AS batch (id, fingerprint, answer)
    WHERE kept.id = batch.id
"""
_AFTER = (
    sa.select(decisions.c.id, decisions.c.ticket, decisions.c.answer, decisions.c.due)
    .where(decisions.c.id > given("after"))
    .order_by(decisions.c.id)
)
STRETCH = _AFTER.where(decisions.c.id <= given("last"))
HELD = _AFTER.where(decisions.c.answer.is_not(None))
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
LOG = sa.select(log).order_by(log.c.id)
