"""What a tracker promises wherever it keeps its records."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quietarm.errors import (
    Conflict,
    InvalidInput,
    LimitReached,
    QuietarmError,
    UnknownDecision,
    UnsafeUse,
)
from quietarm.live.tickets import to_rows
from tests.store.toy import Clock, about, call, new_tracker, tape


def test_feedback_is_absorbed_once(anywhere):
    tracker = new_tracker(anywhere)
    assert [call(tracker, "open", ticket) for ticket in (b"a", b"b", b"c")] == [1, 2, 3]
    assert call(tracker, "ticket", np.int64(2)) == b"b"
    assert call(tracker, "settle", 2, b"1")
    assert not call(tracker, "settle", 2, b"1")
    assert call(tracker, "ticket", 2) == b""
    assert call(tracker, "cancel", 1)
    assert not call(tracker, "cancel", 1)
    for id, answer, message in [(2, b"0", "different"), (1, b"-", "cancelled"), (2, b"", "has")]:
        with pytest.raises(Conflict, match=message):
            call(tracker, "settle", id, answer)
    for id in (0, -1, 4, 2**70, True, 1.0, "1", None):
        with pytest.raises(UnknownDecision):
            call(tracker, "settle", id, b"1")
    assert (tape(tracker), tracker.issued, tracker.closed) == ("b1a-", 3, 2)


def test_a_malformed_batch_is_refused_whole(anywhere):
    tracker = new_tracker(anywhere, public_tickets=True)
    assert call(tracker, "open_many", [b"a", b"b", b"c"]) == range(1, 4)
    call(tracker, "settle", 3, b"1")
    for ids in ([1, 9], [0, 1], [1], [1, None], 5):
        with pytest.raises(InvalidInput) as refusal:
            call(tracker, "settle_many", ids, [b"1", b"0"])
        assert not refusal.value.refused
    assert tape(tracker) == "c1"
    assert call(tracker, "settle_many", np.array([2, 3, 1, 2]), [b"0", b"1", b"1", b"0"]) == 2
    assert call(tracker, "settle_many", [], []) == 0
    assert (tape(tracker), call(tracker, "tickets", [3, 1])) == ("c1b0a1", [b"c", b"a"])


def test_one_refused_answer_does_not_cost_others_theirs(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock)
    call(tracker, "open", b"a")
    clock.now += 5
    call(tracker, "open_many", [b"b", b"c", b"d", b"e", b"f", b"g"])
    call(tracker, "settle_many", [2, 3], [b"1", b""])
    clock.now += 5
    outcomes = [b"1", b"0", b"1", b"0", b"1", InvalidInput("Too dear."), b"6", b"7"]
    message = r"Decision 1 was not answered .* except for ids 1, 2, 3, 4, 5\.$"
    with pytest.raises(Conflict, match=message) as refusal, tracker.untimed:
        tracker.settle_many([1, 2, 3, 4, 4, 5, 6, 7], outcomes)
    reasons = pickle.loads(pickle.dumps(refusal.value)).refused
    causes = {1: "deadline", 2: "different", 3: "cancelled", 4: "twice", 5: "Too dear"}
    assert reasons.keys() == causes.keys() and all(causes[id] in reasons[id] for id in causes)
    clock.now += 5
    assert tape(tracker) == "a-b1c-d-e-f6g7"


def test_a_forgotten_decision_does_not_void_a_batch(anywhere):
    tracker = new_tracker(anywhere, window=1)
    for _ in range(5):
        call(tracker, "settle", call(tracker, "open", b"a"), b"1")
    assert call(tracker, "tickets", [1, call(tracker, "open", b"b")]) == [b"", b"b"]
    with pytest.raises(UnknownDecision, match="forgotten") as refusal:
        call(tracker, "settle_many", [1, 6], [b"1", b"2"])
    assert (list(refusal.value.refused), tape(tracker)[-2:]) == ([1], "b2")


def test_a_deadline_hides_whether_and_when_answers_came(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock, max_open=31, log=True)
    call(tracker, "open_many", [b"a", b"b", b"c"] + [b"x"] * 27)
    clock.now += 5
    call(tracker, "open", b"d")
    call(tracker, "settle_many", [31, 3], [b"4", b"3"])
    call(tracker, "cancel", 2)
    assert call(tracker, "held_totals") == (3, sum(b"bcd"), sum(b"-34"))
    assert (tape(tracker), tracker.open_count) == ("", 31)
    with pytest.raises(LimitReached, match="max_open=31"):
        call(tracker, "check_room", 1)

    clock.now += 5
    assert (tape(tracker), tracker.open_count) == ("a-b-c3" + "x-" * 27, 1)
    assert not call(tracker, "settle", 3, b"3")
    with pytest.raises(Conflict, match="deadline of 10 s"):
        call(tracker, "settle", 1, b"1")
    assert call(tracker, "log")[1:3] == [(2, b"b", b"-", False), (3, b"c", b"3", True)]


def test_keys_and_answers_last_for_the_window_and_open_decisions_for_ever(anywhere):
    tracker = new_tracker(anywhere, window=5)
    with tracker:
        tracker.open(b"z")
        tracker.remember("k", b"request", tracker.open(b"a"), b"reply")
        tracker.settle(2, b"1")
    for _ in range(5):
        call(tracker, "open", b"x")
        assert call(tracker, "replay", "k", b"request") == (2, b"reply")
        assert not call(tracker, "settle", 2, b"1")
    with pytest.raises(Conflict, match="different request"):
        call(tracker, "replay", "k", b"other")
    for _ in range(6):
        call(tracker, "open", b"x")
    assert call(tracker, "replay", "k", b"request") is None
    with pytest.raises(UnknownDecision, match="forgotten"):
        call(tracker, "settle", 2, b"1")
    assert call(tracker, "settle", 1, b"1")
    call(tracker, "open", b"x")
    assert not call(tracker, "settle", 1, b"1")


def test_visits_are_counted_by_person(anywhere):
    tracker = new_tracker(anywhere, visits=2)
    about(tracker, "count_visits", ["ann", 7, None])
    people = ["ann", "ann", "7", 7, None, None, None, "\ud800"]
    assert about(tracker, "covered", people) == [True, False, True, False, True, True, True, True]
    for person in ("", "x" * 257, 1.5, True, b"ann", 10**5000):
        with pytest.raises(InvalidInput, match="person must be"):
            about(tracker, "covered", [person])


def test_blobs(anywhere):
    tracker = new_tracker(anywhere)
    with tracker:
        for name in ("out/2", "out/1", "OUT/3", "o%", "gone"):
            tracker.put_blob(name, name.encode())
        tracker.put_blob("gone", None)
    assert call(tracker, "blob_names", "out/") == ["out/1", "out/2"]
    assert call(tracker, "blob_names", "o%") == ["o%"]
    assert (call(tracker, "blob", "out/2"), call(tracker, "blob", "gone")) == (b"out/2", None)


def test_threads_take_turns(anywhere):
    tracker = new_tracker(anywhere)

    def pair(_):
        id = call(tracker, "open", b"a")
        call(tracker, "settle", id, b"1")
        return id

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(pair, range(64))) == list(range(1, 65))
    assert tape(tracker) == "a1" * 64


def in_a_fork(work):
    """The exit code of a child that does `work`: 0, or 3 if that was refused as unsafe."""
    if (child := os.fork()) == 0:
        code = 1
        try:
            work()
            code = 0
        except UnsafeUse:
            code = 3
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_private_tracker_in_memory_never_exists_twice():
    tracker = new_tracker()
    for duplicate in (pickle.dumps, copy.copy, copy.deepcopy):
        with pytest.raises(UnsafeUse, match="store="):
            duplicate(tracker)
    assert in_a_fork(lambda: call(tracker, "open", b"a")) == 3
    assert call(tracker, "open", b"a") == 1


def test_without_privacy_a_copy_is_harmless():
    tracker = new_tracker(visits=None)
    call(tracker, "settle", call(tracker, "open", b"a"), b"1")
    twin = pickle.loads(pickle.dumps(tracker))
    assert not call(twin, "settle", 1, b"1")
    assert in_a_fork(lambda: call(tracker, "open", b"a")) == 0


def test_a_stored_tracker_carries_on_in_both_sides_of_a_fork(store):
    tracker = new_tracker(store)
    call(tracker, "open", b"a")
    assert in_a_fork(lambda: call(tracker, "settle", 1, b"1")) == 0
    assert (call(tracker, "open", b"b"), tape(tracker)) == (2, "a1")


def test_rows_keep_trailing_zeros():
    table = np.array([[1, 0], [0, 0]], np.int32)[:, ::-1]
    assert [np.frombuffer(row, np.int32).tolist() for row in to_rows(table)] == table.tolist()


_ID, _ANSWER = st.integers(0, 6), st.sampled_from([b"", b"0", b"1"])
_STEP = st.one_of(
    st.tuples(st.just("open_many"), st.lists(st.sampled_from([b"a", b"b"]), max_size=3)),
    st.tuples(st.just("settle"), _ID, _ANSWER),
    st.tuples(st.just("settle_many"), st.tuples(_ID, _ID), st.tuples(_ANSWER, _ANSWER)),
    st.tuples(st.just("ticket"), _ID),
    st.tuples(st.just("held_totals")),
)


@settings(max_examples=25)
@given(st.lists(st.tuples(_STEP, st.integers(-1, 2)), min_size=15), st.sampled_from([None, 4]))
def test_two_trackers_on_one_store_act_like_one_in_memory(tmp_path_factory, steps, deadline):
    def result(tracker, step):
        try:
            return call(tracker, *step), tape(tracker)
        except QuietarmError as error:
            return str(error)

    clock, path = Clock(), tmp_path_factory.mktemp("twin") / "store.db"
    memory, *stored = (new_tracker(at, deadline=deadline, clock=clock) for at in (None, path, path))
    for turn, (step, wait) in enumerate(steps):
        clock.now += max(wait, 0)
        assert result(memory, step) == result(stored[turn % 3 == 0], step)


def test_kept_settings_are_upgraded_before_they_are_compared(store):
    def upgrade(kept):
        return {"holdout": 0.0} | kept

    new_tracker(store, settings={}).close()
    new_tracker(store, settings={"holdout": 0.0}, upgrade=upgrade).close()
    with pytest.raises(InvalidInput, match=r"holdout is 0.0 there and 0.1 here"):
        new_tracker(store, settings={"holdout": 0.1}, upgrade=upgrade)


@pytest.mark.parametrize("public", [False, True])
def test_whole_batches_are_remembered_in_whatever_order_they_close(public):
    tracker = new_tracker(public_tickets=public)
    call(tracker, "open_many", [bytes([65 + number]) for number in range(60)])
    for ids in (range(41, 61), range(1, 21), range(39, 21, -1)):
        call(tracker, "settle_many", ids, [bytes([id]) for id in ids])
    for id in {*range(1, 61)} - {21, 40}:
        assert not call(tracker, "settle", id, bytes([id]))
        assert call(tracker, "ticket", id) == bytes([64 + id]) * public
        with pytest.raises(Conflict):
            call(tracker, "settle", id, b"other")
    assert call(tracker, "settle_many", [21, 40], [b"1", b"1"]) == 2
