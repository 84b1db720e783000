"""An application may read or copy its own open SQLite files, and can make a safe backup."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from quietarm.errors import InvalidInput, StoreError
from quietarm.sensing.records import LedgerRecords
from quietarm.store import records
from quietarm.store.address import database_at
from tests.store.test_durability import behind_its_back
from tests.store.toy import call, new_tracker, tape

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Others can only notice the loss.")


LOOK = (
    "import sqlite3, sys; database = sqlite3.connect(sys.argv[1]); "
    "print(*database.execute('SELECT issued FROM quietarm_head').fetchone()); database.close()"
)


def looked_at(path):
    """The number of decisions, to another process that then closes the file."""
    return int(subprocess.check_output([sys.executable, "-c", LOOK, path]))


def read_every_file(folder):
    for path in folder.iterdir():
        path.read_bytes()


@on_linux
def test_reading_the_open_files_loses_nothing(tmp_path):
    tracker = new_tracker(path := tmp_path / "campaign.db")
    for count in (3000, 6000, 9000):
        call(tracker, "open_many", [b"a" * 100] * 3000)
        read_every_file(tmp_path)
        new_tracker(path).close()
        index = (tmp_path / "campaign.db-shm").stat()
        assert looked_at(path) == count
        assert os.path.samestat(index, (tmp_path / "campaign.db-shm").stat())
    tracker.close()
    assert {each.name for each in tmp_path.iterdir()} == {"campaign.db", "campaign.db-commits"}


def test_reading_them_during_a_call_lets_no_other_writer_in(tmp_path):
    path = tmp_path / "campaign.db"
    tracker = new_tracker(path)
    enter = (
        "import sys, time; from quietarm.store.address import database_at; "
        "database_at(sys.argv[1]).begin(time.monotonic() + 0.2)"
    )
    with tracker:
        tracker.open(b"a")
        read_every_file(tmp_path)
        other = subprocess.run([sys.executable, "-c", enter, path], capture_output=True, text=True)
    assert "Another process is holding its lock" in other.stderr


def test_nor_does_reading_a_ledger(tmp_path):
    ledger = LedgerRecords(path := tmp_path / "ledger.db")
    enter = (
        "import sys, time; from quietarm.store.file_locks import WritersLock; "
        "WritersLock(sys.argv[1] + '-lock').acquire(time.monotonic())"
    )
    with ledger.transaction():
        read_every_file(tmp_path)
        during = subprocess.run([sys.executable, "-c", enter, path], capture_output=True, text=True)
    assert "TimeoutError" in during.stderr
    with LedgerRecords(path).transaction() as database:
        assert database.in_transaction


@pytest.mark.parametrize(("end", "during"), [("-wal", False), ("-wal", True), ("-shm", False)])
def test_a_log_that_is_taken_away_fails_every_later_call(tmp_path, end, during):
    tracker = new_tracker(path := tmp_path / "campaign.db")
    call(tracker, "open", b"a")
    if not during:
        os.remove(f"{path}{end}")
    with pytest.raises(StoreError, match=f"{end} was deleted"), tracker:
        tracker.open(b"b")
        if during:
            os.remove(f"{path}{end}")
    with pytest.raises(StoreError, match=f"{end} was deleted"):
        tape(tracker)
    assert call(new_tracker(path), "ticket", 1) == b"a"


@on_linux
def test_closing_leaves_the_applications_own_connection_its_locks(tmp_path):
    def open_files():
        return len(os.listdir("/proc/self/fd"))

    new_tracker(path := tmp_path / "campaign.db").close()
    before, counts = open_files(), []
    with closing(sqlite3.connect(path)) as own:
        own.execute("SELECT * FROM quietarm_head").fetchall()
        for _ in range(5):
            call(new_tracker(path), "open", b"a")
            counts.append(open_files())
        assert looked_at(path) == 5 and (tmp_path / "campaign.db-wal").exists()
    new_tracker(path).close()
    assert counts[-1] <= counts[1] and open_files() <= before


def test_a_store_without_a_log_is_given_one(tmp_path):
    new_tracker(path := tmp_path / "campaign.db").close()
    with closing(sqlite3.connect(path)) as own:
        own.execute("PRAGMA journal_mode = DELETE")
    call(tracker := new_tracker(path), "open", b"a")
    assert (tmp_path / "campaign.db-wal").exists() and tracker.issued == 1


def test_a_backup_of_a_busy_store_is_whole_and_known_for_a_copy(tmp_path, monkeypatch):
    def pairs():
        for _ in range(60):
            with tracker:
                tracker.settle(tracker.open(b"a"), b"1")

    monkeypatch.chdir(tmp_path)
    tracker, acknowledged = new_tracker("campaign.db"), []
    monkeypatch.chdir("/")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(pairs)
        for number in range(4):
            with tracker.reading:
                acknowledged.append(tracker.issued)
            tracker.backup(tmp_path / f"{number}.db")
        running.result()
    for number, least in enumerate(acknowledged):
        alone = shutil.move(tmp_path / f"{number}.db", tmp_path / f"moved{number}.db")
        assert os.stat(alone).st_mode & 0o077 == 0
        copy = new_tracker(alone)
        assert tape(copy) == "a1" * copy.issued and copy.issued >= least and copy.restored
    assert not tracker.restored and not list(tmp_path.glob(".quietarm-*"))


def test_a_backup_replaces_nothing_and_says_what_else_to_do(tmp_path, postgres, monkeypatch):
    tracker = new_tracker(path := tmp_path / "campaign.db")
    (tmp_path / "old.db-wal").touch()
    for target in (path, tmp_path, tmp_path / "old.db", "", None):
        with pytest.raises(InvalidInput, match="new file"):
            tracker.backup(target)
    with pytest.raises(StoreError, match="folder must exist"):
        tracker.backup(tmp_path / "no" / "backup.db")
    for other, remedy in ((None, "store="), (postgres.new_database(), "pg_dump")):
        with pytest.raises(InvalidInput, match=remedy):
            new_tracker(other).backup(tmp_path / "backup.db")
    monkeypatch.setattr(records, "LONGEST_WAIT", 0.05)
    (holder := database_at(path)).begin(time.monotonic() + 30)
    with pytest.raises(StoreError, match="holding its lock"):
        tracker.backup(tmp_path / "backup.db")
    holder.disconnect()
    assert not (tmp_path / "backup.db").exists()


def test_the_command_copies_a_store_of_any_version(tmp_path, command):
    call(tracker := new_tracker(path := tmp_path / "campaign.db"), "open", b"a")
    behind_its_back(path, "UPDATE quietarm_version SET version_num = '1'")
    code, printed, _ = command("backup", path, copy := tmp_path / "backup.db", "--json")
    assert (code, json.loads(printed)) == (0, {"backup": str(copy), "bytes": copy.stat().st_size})
    assert looked_at(copy) == tracker.issued == 1
    for each in (path, copy):
        assert behind_its_back(each, "SELECT * FROM quietarm_version") == [("1",)]
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE customers (name)")
    for source in ("none.db", "other.db"):
        assert command("backup", tmp_path / source, tmp_path / "second.db")[0] == 2
    assert not (tmp_path / "second.db").exists() and not (tmp_path / "none.db").exists()
