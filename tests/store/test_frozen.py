"""No call waits for ever, whatever has stopped."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quietarm.errors import StoreError
from quietarm.store import pipeline, records
from quietarm.store import postgres as postgres_store
from tests.store.toy import call, new_tracker, tape

FREEZES_WITH_THE_LOCK = """
import os, signal, sys
from quietarm.store import postgres
from tests.store.toy import new_tracker

with (tracker := new_tracker(sys.argv[1])).reading:
    postgres.FROZEN_AFTER = 1.0
with tracker:
    tracker.open(b"z")
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_calls_end_while_postgres_is_frozen_and_none_runs_later(postgres, monkeypatch):
    tracker = new_tracker(url := postgres.new_database())
    call(tracker, "open", b"a")
    with postgres.frozen(), monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(records, "LONGEST_WAIT", 1.0)
        calls = [pool.submit(call, tracker, "open", b"b") for _ in range(3)]
        calls.append(pool.submit(new_tracker, url))
        assert all(isinstance(each.exception(timeout=120), StoreError) for each in calls)
    assert call(tracker, "open", b"c") == 2


def test_a_frozen_replica_loses_the_lock(postgres):
    tracker = new_tracker(url := postgres.new_database())
    with subprocess.Popen(
        [sys.executable, "-c", FREEZES_WITH_THE_LOCK, url], stdout=subprocess.PIPE
    ) as replica:
        try:
            assert replica.stdout.readline()
            assert call(tracker, "open", b"a") == 1
        finally:
            replica.kill()


@pytest.mark.slow
def test_a_busy_replica_keeps_the_lock(postgres, monkeypatch):
    monkeypatch.setattr(pipeline, "HEARTBEAT", 0.05)
    monkeypatch.setattr(postgres_store, "FROZEN_AFTER", 3.0)
    tracker = new_tracker(postgres.new_database())
    with tracker:
        id = tracker.open(b"a")
        time.sleep(4)
        tracker.settle(id, b"1")
    assert tape(tracker) == "a1"


def test_a_lock_that_is_held_too_long_is_an_error(store, monkeypatch):
    def hold():
        with holder:
            holding.set()
            done.wait()

    holder, other = new_tracker(store), new_tracker(store)
    holding, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        pool.submit(hold)
        holding.wait()
        patch.setattr(records, "LONGEST_WAIT", 1.0)
        try:
            for tracker in (holder, other):
                with pytest.raises(StoreError, match=r"[Rr]epeat the call"):
                    tape(tracker)
        finally:
            done.set()
    assert call(other, "open", b"a") == 1


def test_a_call_needs_few_round_trips(postgres, monkeypatch):
    def counted(*arguments):
        trips.append(None)
        return exchange(*arguments)

    tracker, exchange, trips = new_tracker(postgres.new_database()), pipeline.Pipeline.exchange, []
    monkeypatch.setattr(pipeline.Pipeline, "exchange", counted)
    id = call(tracker, "open", b"a")
    assert len(trips) == 2
    call(tracker, "settle", id, b"1")
    assert len(trips) == 5
