"""The step from schema 1 to schema 2. `tests/released` opens whole stores of each release."""

import time

import pytest

from quietarm.errors import StoreError
from quietarm.store import opening, schema
from quietarm.store.address import database_at
from tests.store.test_durability import behind_its_back
from tests.store.toy import Clock, call, new_tracker, tape


def as_version_1(store, tickets):
    """Turn a store back into what version 0.2 would have left, with these tagged tickets."""
    database = database_at(store)
    database.begin(time.monotonic() + 30)
    for table in (schema.decisions, schema.log):
        for id, ticket in tickets.items():
            database.write("UPDATE", table, {"id": [id]}, ticket=ticket)
        database.run(f"DROP INDEX ix_{table.name}_owner")
        database.run(f"ALTER TABLE {table.name} DROP COLUMN owner")
    for column in ("held", "held_reserved", "held_cost"):
        database.run(f"ALTER TABLE quietarm_head DROP COLUMN {column}")
    database.run("ALTER TABLE quietarm_decisions DROP COLUMN event_totals")
    database.run("DROP TABLE quietarm_histories")
    database.run("ALTER TABLE quietarm_head RENAME COLUMN releases_made TO releases")
    database.run("UPDATE quietarm_version SET version_num = '1'")
    database.commit()
    database.disconnect()


def test_tags_become_owners_and_a_stuck_decision_is_mended(store):
    tracker = new_tracker(store, log=True)
    call(tracker, "open_many", [b"a", b"b", b"c", b"d"])
    call(tracker, "settle", 1, b"1")
    tag = tracker.hashed_people(["ann"])[0] + b"person\xff\xff"
    tracker.close()
    behind_its_back(store, "UPDATE quietarm_decisions SET fingerprint = 7 WHERE id = 3")
    as_version_1(store, {1: b"a" + tag, 2: b"b" + tag, 3: b"_erased\xff\xff"})
    behind_its_back(
        store, "UPDATE quietarm_decisions SET ticket = substr(ticket, 1, 0) WHERE id = 1"
    )

    tracker = new_tracker(store, log=True)
    assert tracker.held_about("ann") == (0, (2,), (1,))
    assert call(tracker, "tickets", [2, 3, 4]) == [b"b", b"_", b"d"]
    assert call(tracker, "settle_many", [2, 3, 4], [b"2", b"3", b"4"]) == 3
    assert tape(tracker) == "a1b2_3d4"
    assert [entry[:2] for entry in call(tracker, "log")] == [(1, b"a"), (2, b"b"), (4, b"d")]
    # Which is how a process of the older version finds out, if it still has the store open.
    with pytest.raises(StoreError, match="releases"):
        behind_its_back(store, "SELECT releases FROM quietarm_head")


def test_the_held_totals_are_worked_out_once(store):
    options = {"deadline": 10, "clock": Clock()}
    tracker = new_tracker(store, **options)
    ids = call(tracker, "open_many", [b"a"] * 1000)
    call(tracker, "settle_many", ids[:900], [b"1"] * 899 + [b""])
    tracker.close()
    as_version_1(store, {})
    assert opening.read_settings(store)["deadline"] == 10

    tracker = new_tracker(store, **options)
    call(tracker, "settle", 901, b"1")
    assert call(tracker, "held_totals") == (901, 901 * ord("a"), 900 * ord("1") + ord("-"))
    assert behind_its_back(store, "SELECT held IS NULL FROM quietarm_head") == [(False,)]
