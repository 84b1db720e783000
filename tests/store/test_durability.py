"""What only a store has to get right: commits, sharing, and damaged or missing files."""

import errno
import resource
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from quietarm.errors import BudgetExhausted, InvalidInput, StoreError
from quietarm.store import schema, sql
from quietarm.store.address import database_at
from quietarm.store.opening import read_ledger
from quietarm.store.tracker import stored_settings
from tests.store.toy import Clock, about, call, new_tracker, tape


@pytest.fixture
def file(tmp_path):
    """A closed SQLite store with one decision closed and one open."""
    tracker = new_tracker(tmp_path / "campaign.db")
    call(tracker, "open_many", [b"a", b"b"])
    call(tracker, "settle", 1, b"1")
    tracker.close()
    return tmp_path / "campaign.db"


def behind_its_back(store, statement):
    database = database_at(store)
    database.begin(time.monotonic() + 30)
    rows = database.run(statement)
    database.commit()
    database.disconnect()
    return rows


def test_a_refusal_commits_what_came_before_it(store):
    clock = Clock()
    tracker = new_tracker(store, deadline=1, clock=clock)
    call(tracker, "open", b"a")
    clock.now += 1
    with pytest.raises(BudgetExhausted), tracker:
        tracker.engine.arrays["count"] += 1
        raise BudgetExhausted
    other = new_tracker(store, deadline=1, clock=lambda: 1000.0)
    assert (tape(other), other.engine.arrays["count"]) == ("a-", 1)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError, StoreError])
def test_any_other_error_rolls_back_records_and_engine(store, error):
    tracker = new_tracker(store)
    call(tracker, "open", b"a")
    with pytest.raises(error), tracker:
        tracker.settle(1, b"1")
        tracker.open(b"b")
        raise error
    with pytest.raises(StoreError, match="none of it"), tracker, suppress(error), tracker:
        tracker.settle(1, b"1")
        raise error
    assert (tape(tracker), tracker.issued, call(tracker, "ticket", 1)) == ("", 1, b"a")


def test_arrays_may_come_go_and_change_shape_and_only_changes_are_written(store):
    writer, reader = new_tracker(store), new_tracker(store)
    fixed = np.arange(5000.0)
    fixed.flags.writeable = False
    changes = [
        {"big": np.zeros((100, 100)), "fixed": fixed, "word": np.array(["é"]), "one": np.int8(3)},
        {"big": np.eye(3, dtype=bool).T, "fixed": fixed.reshape(2, -1)},
        {"fixed": fixed[::2], "big": np.zeros(20_000)},
    ]
    for change in changes:
        with writer:
            writer.engine.arrays = dict(change)
        with reader:
            np.testing.assert_equal(reader.engine.arrays, change)
    with reader:
        reader.engine.arrays["big"][12_345] = 1
    latest = "SELECT count(*) FROM quietarm_pages, quietarm_head WHERE written = commits"
    assert behind_its_back(store, latest) == [(1,)]
    with writer:
        assert writer.engine.arrays.pop("fixed").base is fixed
        assert writer.engine.arrays["big"].sum() == 1
    assert behind_its_back(store, "SELECT name FROM quietarm_arrays") == []


def test_the_same_arrays_are_followed_as_they_change(store):
    first, second = new_tracker(store), new_tracker(store)
    fixed, other = np.arange(3.0), np.ones(3)
    fixed.flags.writeable = other.flags.writeable = False
    arrays = {"whole": np.zeros((2, 3)), "strided": np.zeros(8)[::2], "fixed": fixed}
    for step in range(1, 4):
        with first:
            first.engine.arrays = arrays
            arrays["whole"][1] = arrays["strided"][1] = step
        with second:
            np.testing.assert_equal(second.engine.arrays, arrays)
            if step == 2:
                second.engine.arrays["fixed"] = other


def test_looking_writes_nothing(store):
    tape(new_tracker(store, deadline=5))
    assert behind_its_back(store, "SELECT commits FROM quietarm_head") == [(1,)]


def test_processes_may_make_one_store_at_once(store):
    with ThreadPoolExecutor(4) as pool:
        ids = pool.map(lambda _: call(new_tracker(store), "open", b"a"), range(4))
        assert sorted(ids) == [1, 2, 3, 4]


def test_settings_are_kept_and_a_difference_is_named(store):
    assert stored_settings(store) is None
    new_tracker(store, settings={"privacy": {"epsilon": 1}, "arms": ("a", "b", "c")})
    assert stored_settings(store)["privacy"] == {"epsilon": 1}
    named = r"privacy.epsilon is 1 there and 2 here; arms\[2\] is 'c' there and 'd' here; deadline"
    with pytest.raises(InvalidInput, match=named):
        new_tracker(
            store, settings={"privacy": {"epsilon": 2}, "arms": ["a", "b", "d"]}, deadline=3
        )
    with pytest.raises(InvalidInput, match=r"kind is 'tape' there and 'other' here\. Pass"):
        new_tracker(store, kind="other")


def test_the_ledger_keeps_each_guarantee(store):
    tracker = new_tracker(store)
    with tracker:
        tracker.settle(tracker.open(b"a"), b"1")
        tracker.engine.guarantee = replace(tracker.engine.guarantee, epsilon=2.0)
    call(tracker, "open", b"b")
    rows = [(r["decisions"], r["releases"], r["guarantee"]["epsilon"]) for r in read_ledger(store)]
    assert rows == [(0, 0, None), (1, 1, 2.0)]


@pytest.mark.filterwarnings("ignore:.*expression-based index")  # PostgreSQL compares them
def test_the_migrations_make_the_schema(store):
    new_tracker(store).close()
    url = f"sqlite:///{store}" if "://" not in str(store) else store.replace(":", "+psycopg:", 1)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_raw_data_and_ids_leave_no_trace_on_disk(tmp_path, monkeypatch):
    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir())

    monkeypatch.setattr(sql, "SCRUB_EVERY", 0.0)
    clock = Clock()
    tracker = new_tracker(tmp_path / "campaign.db", deadline=1, clock=clock)
    with tracker:
        ids = tracker.open_many([b"CONTEXT" * 20] * 200 + [b"CONTEXT" * 2000])
        tracker.count_visits(tracker.hashed_people(["PERSON"]))
        tracker.remember("RETRY", b"CONTEXT", 1, b"reply")
    call(tracker, "settle_many", ids, [b"ANSWER"] * 201)
    assert b"CONTEXT" in on_disk() and b"ANSWER" in on_disk()
    clock.now += 1
    tape(tracker)
    assert not any(word in on_disk() for word in (b"CONTEXT", b"ANSWER", b"PERSON", b"RETRY"))
    assert (tmp_path / "campaign.db").stat().st_mode & 0o077 == 0


def test_the_secret_may_be_kept_outside_the_store(store, monkeypatch):
    monkeypatch.setenv("QUIETARM_SECRET", "kept elsewhere")
    about(new_tracker(store), "count_visits", ["ann"])
    assert about(new_tracker(store), "covered", ["ann"]) == [False]
    monkeypatch.delenv("QUIETARM_SECRET")
    with pytest.raises(StoreError, match="QUIETARM_SECRET"):
        new_tracker(store)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE quietarm_version SET version_num = '99'", "newer quietarm"),
        ("DROP TABLE quietarm_version", "not a quietarm store"),
        ("DELETE FROM quietarm_pages", "checksum"),
        ("DELETE FROM quietarm_origin", "lost its settings"),
        ("DELETE FROM quietarm_head", "emptied"),
    ],
)
def test_a_newer_or_tampered_store_is_refused(store, statement, message):
    new_tracker(store).close()
    behind_its_back(store, statement)
    with pytest.raises(StoreError, match=message):
        new_tracker(store)


@pytest.mark.parametrize("length", [0, 1, 100, 4096, 20_000, -4096, -1])
def test_a_truncated_file_is_refused_and_left_alone(file, length):
    file.write_bytes(stump := file.read_bytes()[:length])
    with pytest.raises(StoreError, match=r"truncated|empty"):
        new_tracker(file)
    assert file.read_bytes() == stump


def test_a_foreign_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("a,b\n" * 2048)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE customers (name)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(StoreError, match="not a quietarm store"):
            new_tracker(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_bad_address_is_refused(tmp_path):
    for store in ("", 5, ":memory:", "sqlite://", "mysql://127.0.0.1/db", "://"):
        with pytest.raises(InvalidInput, match="store"):
            new_tracker(store)
    for store in (tmp_path, tmp_path / "no" / "folder.db"):
        with pytest.raises(StoreError):
            new_tracker(store)


def test_any_file_name_will_do_even_without_hard_links(tmp_path, monkeypatch):
    def no_links(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", no_links)
    monkeypatch.chdir(tmp_path)
    tracker = new_tracker("50% off? #1 é.db")
    monkeypatch.chdir("/")
    call(tracker, "open", b"a")
    tracker.close()
    assert {path.name for path in tmp_path.iterdir()} == {
        "50% off? #1 é.db" + end for end in ("", "-commits")
    }
    with pytest.raises(StoreError, match="closed"):
        tape(tracker)


def test_a_full_disk_loses_nothing(file):
    tracker = new_tracker(file)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(StoreError, match="disk may be full"), tracker:
            tracker.settle(2, b"0")
            tracker.open(b"c" * 1_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tape(tracker), tracker.issued) == ("a1", 2)
    call(tracker, "settle", 2, b"1")
    assert tape(new_tracker(file)) == "a1b1"


def test_a_file_deleted_or_replaced_in_use_is_noticed(file, tmp_path):
    backup = shutil.copy(file, tmp_path / "backup.db")
    tracker = new_tracker(file)
    call(tracker, "open", b"c")
    file.unlink()
    for attempt in (lambda: tape(tracker), lambda: new_tracker(file)):
        with pytest.raises(StoreError, match="is gone"):
            attempt()
    shutil.copy(backup, file)
    with pytest.raises(StoreError, match="replaced"):
        tape(tracker)


def test_a_store_set_back_in_use_is_noticed(store):
    tracker = new_tracker(store)
    call(tracker, "open", b"a")
    behind_its_back(store, "UPDATE quietarm_head SET commits = 1")
    with pytest.raises(StoreError, match="set back"):
        tape(tracker)


def test_a_lost_server_is_an_error_until_it_is_back(postgres):
    url = postgres.new_database().replace("quietarm@", "quietarm:hunter2@")
    busy, idle = new_tracker(url), new_tracker(url)
    call(busy, "open", b"a")
    try:
        with pytest.raises(StoreError), busy:
            busy.settle(1, b"0")
            postgres.crash()
        with pytest.raises(StoreError, match="repeat the call") as refusal:
            tape(busy)
        assert "hunter2" not in str(refusal.value)
    finally:
        postgres.start()
    assert call(idle, "settle", 1, b"1")
    assert tape(busy) == "a1"
