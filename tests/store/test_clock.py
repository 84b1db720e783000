"""A wrong clock does no lasting harm, and feedback moves no time."""

import json
import math
import shutil
import time
from datetime import UTC, datetime

import pytest

import quietarm as qa
from quietarm.errors import Conflict, QuietarmWarning, WrongClock
from quietarm.store.postgres import PostgresDatabase
from tests.store.test_durability import behind_its_back
from tests.store.toy import Clock, budgeted, call, contextual, new_tracker, tape

HOUR, YEAR = 3600, 365 * 86_400
BANDITS = pytest.mark.parametrize("make", [budgeted, contextual])
pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")


def ask(bandit):
    if isinstance(bandit, qa.BudgetedBandit):
        return bandit.decide()
    return bandit.decide(context={"age": 30, "device": "phone"})


def answer(bandit, decision, *, batch=False):
    values = {"reward": 1}
    if isinstance(bandit, qa.BudgetedBandit):
        values = dict.fromkeys(("rewards", "costs"), dict.fromkeys(decision.arms, 1))
    if batch:
        bandit.feedback_many([decision.id], **{f"{k.rstrip('s')}s": [values[k]] for k in values})
    else:
        bandit.feedback(decision.id, **values)


def head(store):
    return behind_its_back(store, "SELECT time, closed, next_due, checksum FROM quietarm_head")


@BANDITS
def test_feedback_on_a_fast_replica_moves_nothing(make, store):
    clock = Clock()
    web = make(store=store, deadline=60, clock=clock)
    fast = make(store=store, deadline=60, clock=lambda: clock.now + 2)
    ask(fast)
    clock.now += 30
    decisions = [ask(web) for _ in range(3)]
    clock.now += 31
    before = head(store)
    answer(fast, decisions[0])
    answer(fast, decisions[1], batch=True)
    fast.cancel(decisions[2].id)
    assert head(store) == before and web.progress() == make(store=store, deadline=60).progress()
    assert (web.tracker.open_count, web.operator_view().settled) == (4, 3)


def test_a_held_answer_does_not_restore_another_handle(store):
    web, hook = (new_tracker(store, deadline=60, clock=Clock()) for _ in range(2))
    id = call(web, "open", b"a")
    arrays = web.engine.arrays
    with hook.untimed:
        hook.settle(id, b"1")
    assert call(web, "held_totals")[0] == 1 and web.engine.arrays is arrays


def test_a_look_does_not_reach_the_store_with_a_later_answer(store):
    clock = Clock()
    tracker = new_tracker(store, deadline=60, clock=clock)
    id, before = call(tracker, "open", b"a"), head(store)
    clock.now += 30
    with tracker.untimed:
        tape(tracker)
        tracker.settle(id, b"1")
    assert head(store) == before


def test_a_late_answer_is_refused_without_closing_anything(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock)
    call(tracker, "open_many", [b"a", b"b"])
    clock.now += 10
    with pytest.raises(Conflict, match="deadline"), tracker.untimed:
        assert not tracker.cancel(2)
        tracker.settle(1, b"1")
    assert (tracker.open_count, tape(tracker)) == (2, "a-b-")


@BANDITS
@pytest.mark.parametrize("ahead", [2 * HOUR, YEAR])
def test_looking_with_a_fast_clock_changes_nothing(make, ahead, tmp_path):
    clock, store = Clock(), tmp_path / "campaign.db"
    bandit = make(store=store, deadline=60, clock=clock, log=True)
    decision = ask(bandit)
    before = behind_its_back(store, "SELECT * FROM quietarm_head")
    fast = type(bandit).reopen(store, clock=lambda: clock.now + ahead)
    with pytest.warns(QuietarmWarning, match="looking closes no decision"):
        fast.progress(), fast.estimates(), fast.guarantee, repr(fast)
        fast.operator_view(), fast.operator_log()
    assert behind_its_back(store, "SELECT * FROM quietarm_head") == before
    answer(bandit, decision)


@pytest.mark.parametrize("reading", [YEAR, -YEAR, math.nan, math.inf])
def test_an_implausible_clock_is_refused_and_costs_no_answer(anywhere, reading):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock)
    call(tracker, "open", b"a")
    clock.now = reading
    with pytest.raises(WrongClock, match="clock"), tracker.reading:
        call(tracker, "open", b"b")
    with tracker.untimed:
        tracker.settle(1, b"1")
    clock.now = 1010
    assert tape(tracker) == "a1"


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (1.8e12, "looks like milliseconds.* divide it by 1,000\\."),
        (1.8e15, "microseconds"),
        (1_800_000_000 * 10**9, "nanoseconds"),
        (10**400, "must give seconds"),
        (datetime(2027, 1, 1, tzinfo=UTC), "must give seconds"),
        (None, "must give seconds"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_clock_in_other_units_is_refused_at_the_start_and_later(tmp_path, reading, cause):
    with pytest.raises(WrongClock, match=cause):
        new_tracker(tmp_path / "campaign.db", deadline=10, clock=lambda: reading)
    assert not list(tmp_path.iterdir())
    clock = Clock()
    tracker = new_tracker(deadline=10, clock=clock)
    call(tracker, "open", b"a")
    clock.now = reading
    for attempt in (lambda: call(tracker, "open", b"b"), tracker.confirm_clock):
        with pytest.raises(WrongClock, match=cause):
            attempt()
    with tracker.reading:
        tracker.settle(1, b"1")
    clock.now = 1010
    assert tape(tracker) == "a1"


def test_the_engine_is_told_the_time_that_is_confirmed(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, timed=True, clock=clock)
    call(tracker, "open", b"a")
    clock.now -= 500
    tracker.confirm_clock()
    with new_tracker(anywhere, timed=True, clock=clock) if anywhere else tracker as other:
        assert other.engine.arrays["time"] == other.now() == 500


def test_a_long_pause_can_be_confirmed_and_a_quiet_service_needs_no_confirming(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock)
    call(tracker, "open", b"a")
    clock.now += YEAR
    tracker.confirm_clock()
    for _ in range(12):
        clock.now += YEAR / 12
        assert tape(tracker) == "a-"


def test_time_stands_still_behind_a_fast_clock_until_the_right_one_is_confirmed(anywhere):
    clock = Clock()
    tracker = new_tracker(anywhere, deadline=10, clock=clock)
    clock.now += 2 * HOUR
    call(tracker, "open", b"a")
    clock.now -= 2 * HOUR
    with pytest.warns(QuietarmWarning, match="confirm_clock"):
        call(tracker, "open", b"b")
    clock.now += 100
    assert tape(tracker) == ""
    tracker.confirm_clock()
    call(tracker, "settle", 2, b"1")
    clock.now += 9
    assert (call(tracker, "open", b"c"), tape(tracker)) == (3, "")
    clock.now += 1
    assert tape(tracker) == "a-b1"


def test_the_servers_clock_is_a_second_witness(postgres, monkeypatch):
    store = postgres.new_database()
    call(new_tracker(store, deadline=10, clock=Clock()), "open", b"a")
    tracker = new_tracker(store, deadline=10)
    with monkeypatch.context() as patch, pytest.raises(WrongClock, match="the database's says"):
        patch.setattr(PostgresDatabase, "server_time", lambda _: time.time() - 2 * HOUR)
        tape(tracker)
    assert tape(tracker) == "a-"


def test_status_changes_nothing_and_confirm_closes_what_is_overdue(tmp_path, command):
    def look(*arguments):
        printed = json.loads(command("status", *arguments, "--json", "--operator")[1])
        return printed["progress"]["open"], printed["warnings"][-1]

    store = tmp_path / "live.db"
    with budgeted(store=store, deadline=60, clock=lambda: time.time() - 2 * HOUR) as bandit:
        bandit.decide_many(500)
    before, backup = store.read_bytes(), shutil.copy(store, tmp_path / "backup.db")
    assert look(backup) == look(store, "--backup") and "is a copy" in look(backup)[1]
    assert look(store)[0] == 500 and "looking closes no decision" in look(store)[1]
    assert "is a copy" in command("confirm", backup, "--clock")[2]
    assert store.read_bytes() == backup.read_bytes() == before
    assert "Open decisions: 0" in command("confirm", store, "--clock")[1]
    assert command("confirm", backup, "--moved")[0] == 0 and "copy" not in look(backup)[1]
    assert command("confirm", store)[0] == command("status", tmp_path / "none.db")[0] == 2
    assert not (tmp_path / "none.db").exists()
