"""Events by person, and lists that have names, on every kind of bandit and store."""

from dataclasses import astuple
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quietarm as qa
from quietarm.errors import Conflict, LimitReached, QuietarmWarning
from quietarm.live.status import status_of
from tests.both.campaign import DAY, START, decide, decide_many, start
from tests.store.toy import Clock

AMOUNTS = {"cost_per_reward": None, "cost_range": (0, 10), "reward_range": (0, 100)}


def begin(kind, **changes):
    (clock := Clock()).now = START
    usual = {"deadline": 16 * DAY, "window": timedelta(days=14), "log": True, "clock": clock}
    return start(kind, **usual | {"privacy": qa.Privacy(5.0, visits=3)} | changes), clock


def send(bandit, *rows, **more):
    """Rows of a person, an event's id, its day and its reward."""
    people, events, days, rewards = zip(*rows, strict=True)
    at = START + DAY * np.array(days)
    return bandit.feedback_events(people=people, events=events, at=at, rewards=rewards, **more)


def logged(bandit, clock):
    clock.now += 17 * DAY
    bandit.confirm_clock()
    return np.ravel(bandit.operator_log().select(pl.col("^rewards?$")).rows()).tolist()


def test_each_event_has_the_fate_that_its_person_and_time_give_it(kind, anywhere):
    free = {"cost_per_reward": 0.01, "reward_range": (0, 100)}
    bandit, clock = begin(kind, store=anywhere, **free)
    decide_many(bandit, 3, people=["007", "bob", "cy"])
    clock.now += 10 * DAY
    decide_many(bandit, 3, people=["007", "dee", "eve"])
    bandit.feedback(6, 9)
    clock.now += 5 * DAY
    rows = [
        ("007", 1, 0, 1),  # at the very moment of the decision
        ("007", 2, 9.9, 2),
        ("007", 3, 10.1, 4),  # for the second decision
        ("bob", 1, 14, 8),  # another's id, at the very end of the window
        ("bob", 4, 14.01, 16),
        ("dee", 5, 9, 16),
        ("7", 6, 1, 16),
        (None, 7, 1, 16),
        ("007", 2, 9.9, 2),
        ("eve", 8, 11, 16),
    ]
    left = {"repeated": (8,), "strangers": (6, 7), "outside": (4, 5), "answered": (9,)}
    assert astuple(send(bandit, *rows)) == (4, 1, 2, 2, 0, 1, 0, 0, left)
    assert send(bandit, *rows).rows == left | {"repeated": (0, 1, 2, 3, 8)}
    assert send(bandit, ("007", 9, 3, 0.5), ("007", 10, 4, -1)).taken == 2

    clock.now += 1.5 * DAY
    later = [("cy", 11, 2, 1), ("cy", 12, 15, 1), ("007", 13, 5, 1), ("007", 1, 0, 1)]
    for _ in ("overdue", "closed"):
        assert send(bandit, *later).rows == {"repeated": (3,), "outside": (1,), "late": (0, 2)}
        bandit.confirm_clock()
    assert logged(bandit, clock) == [2.5, 8, 0, 4, 0, 9]


def test_totals_are_clipped_whatever_their_order_and_the_books_follow(kind, anywhere):
    bandit, clock = begin(kind, store=anywhere, control=None, **AMOUNTS)
    people = list(range(600))
    decide_many(bandit, 600, people=people)
    for event, reward, cost, clipped, unbooked, spent in [
        (1, 80, 4, 0, 0, 4),
        (2, 70, 7, 600, 600, 10),
        (3, -60, -3, 0, -600, 8),
    ]:
        given = {"people": people, "events": [event] * 600, "at": [START] * 600}
        receipt = bandit.feedback_events(**given, rewards=reward, costs=cost)
        assert (receipt.taken, receipt.clipped, receipt.unbooked) == (600, clipped, unbooked)
        books = bandit.operator_view()
        assert (books.settled, books.spent) == (600, pytest.approx(600 * spent))
    assert send(bandit, (599, 4, 1, 0), costs=[1]).taken == 1
    assert logged(bandit, clock) == [90] * 600
    assert bandit.operator_view().spent == pytest.approx(4801)


def test_a_coupon_is_paid_once_for_two_orders(kind):
    bandit, _ = begin(kind, control=None)
    decide(bandit, person="ann", allowed=["five"])
    assert send(bandit, ("ann", 1, 1, 1), ("ann", 2, 2, 1)).clipped == 1
    assert bandit.operator_view().spent == pytest.approx(5)


def test_a_persons_cap_is_freed_by_what_their_events_did_not_cost(kind):
    bandit, clock = begin(kind, per_person={"cost": 10, "reward": 4}, privacy=None)
    people = {"people": ["ann", "bob"], "allowed": ["ten"]}
    bandit.pause("five")
    for _ in range(50):
        clock.now += 17 * DAY
        if (arms := decide_many(bandit, 2, **people)[1]) == ["ten", "ten"]:
            break
    bandit.feedback_events(people=["ann"] * 2, rewards=1, at=[clock.now] * 2, events=[1, 2])
    for _ in range(8):
        clock.now += 17 * DAY
        arms += decide_many(bandit, 2, **people)[1]
    assert set(arms[2::2]) == {"none"} and "ten" in arms[3::2]


def test_costs_are_booked_where_profit_stands_in_for_a_budget(kind):
    bandit, _ = begin(kind, budget=None, value_per_reward=100, control=None)
    decide(bandit, person="ann", allowed=["ten"])
    assert send(bandit, ("ann", 1, 1, 1)).taken == 1
    assert bandit.operator_view().spent == pytest.approx(10)


def test_without_a_budget_or_a_window(anywhere):
    bandit, clock = begin(
        "contextual", store=anywhere, window=None, budget=None, cost_per_reward=None, minimize=True
    )
    decide_many(bandit, 2, people=["ann", "bob"])
    assert send(bandit, ("ann", 1, 15.9, 0.25), ("ann", 2, 1, 0.5)).taken == 2
    assert logged(bandit, clock) == [0.75, 0]
    assert send(bandit, ("bob", 3, 1, 1), ("cy", 4, 1, 1)).rows == {"strangers": (1,), "late": (0,)}


def public_story(kind, tell):
    """All that an observer sees of ten nights, where `tell` reports on each day's sales."""
    bandit, clock = begin(kind, deadline=3 * DAY, window=DAY, holdout=0.2, budget=6000)
    story, sales = [], []
    for night in range(10):
        clock.now = START + night * DAY
        people = [f"{night}-{each}" for each in range(300)]
        ids, arms, held = decide_many(bandit, 300, alike=False, people=people)
        story.append((arms, held))
        sales.append(
            [(x, id) for x, id, arm in zip(people, ids, arms, strict=True) if arm == "five"]
        )
        for hour in (6, 23):
            clock.now = START + night * DAY + hour * 3600
            tell(bandit, night, hour, sales)
            story.append((repr(status_of(bandit)), repr(bandit.readout())))
    assert bandit.progress().releases and any(sales)
    return story


def test_nothing_public_shows_when_or_how_events_came(kind):
    def by_id(bandit, night, hour, sales):
        if hour == 6:
            bandit.feedback_many([id for _, id in sales[-1]], [1] * len(sales[-1]))

    def late_and_in_halves(bandit, night, hour, sales):
        rows = [("nobody", 1, night, 1), ("0-0", night, -1, 1)]
        for day, sold in enumerate(sales):
            if day <= night - 2:
                rows += [(person, hour, day + 0.1, 0.5) for person, _ in sold]
            if day <= night - 3:
                rows += [(f"{day}-{each}", "late", day + 0.1, 1) for each in range(300)]
        send(bandit, *rows)

    assert public_story(kind, by_id) == public_story(kind, late_and_in_halves)


def test_nothing_public_shows_whether_events_came_before_the_deadline(kind, anywhere):
    bandit, clock = begin(kind, store=anywhere)
    decide_many(bandit, 50, people=range(50))
    before = repr(status_of(bandit)), bandit.tracker._records.time
    clock.now += DAY
    assert send(bandit, *((each, 1, 0.5, 1) for each in range(50))).taken == 50
    clock.now = START
    assert (repr(status_of(bandit)), bandit.tracker._records.time) == before


NOON = datetime.fromtimestamp(START, UTC) + timedelta(hours=11)


@pytest.mark.parametrize(
    "column",
    [
        lambda times: times,
        lambda times: [each.isoformat() for each in times],
        lambda times: [f"{each + timedelta(hours=9):%Y-%m-%d %H:%M:%S}" for each in times],
        lambda times: np.array([int(each.timestamp()) + 32400 for each in times], "datetime64[s]"),
        lambda times: pd.Series(times).dt.tz_convert("America/Lima"),
        lambda times: (
            pl.Series(times).dt.convert_time_zone("Asia/Tokyo").dt.replace_time_zone(None)
        ),
        lambda times: pl.Series([int(each.timestamp()) for each in times]),
    ],
)
def test_times_come_in_any_form_and_are_local_without_a_zone(column):
    bandit, _ = begin("contextual", timezone="Asia/Tokyo", window=3600)
    decide(bandit, person="ann")
    times = [datetime.fromtimestamp(START + each, UTC) for each in (-1, 0, 3600, 3601)]
    receipt = bandit.feedback_events(
        people=["ann"] * 4, rewards=0, at=column(times), events=range(4)
    )
    assert (receipt.taken, receipt.rows) == (2, {"outside": (0, 3)})


def test_a_date_is_the_end_of_its_day():
    bandit, _ = begin("budgeted")
    decide(bandit, person="ann")
    days = [date.fromisoformat(f"{NOON + timedelta(each):%Y-%m-%d}") for each in (-1, 0, 13, 14)]
    with pytest.warns(QuietarmWarning, match="read as UTC"):
        receipt = bandit.feedback_events(people=["ann"] * 4, rewards=0, at=days, events=range(4))
    assert receipt.rows == {"outside": (0, 3)}


@pytest.mark.parametrize(
    ("settings", "given", "cause"),
    [
        ({}, {"at": [NOON, "soon"]}, r"at\[1\] is 'soon'"),
        ({}, {"at": [NOON, None]}, r"at\[1\] is None"),
        ({}, {"at": [START, 1000.0 * START]}, r"at\[1\] is 1799"),
        ({}, {"rewards": [1, np.nan]}, r"rewards\[1\]"),
        ({}, {"events": [1, None]}, r"events\[1\] is None"),
        ({}, {"people": ["ann", ""]}, r"people\[1\]"),
        ({}, {"events": [1]}, "2 people, 1 events"),
        (AMOUNTS, {}, "each event needs its own"),
        ({"deadline": None, "window": None}, {}, "no deadline"),
    ],
)
def test_bad_events_are_refused_before_any_is_taken(settings, given, cause):
    bandit, _ = begin("budgeted", **settings)
    decide(bandit, person="ann")
    usual = {"people": ["ann"] * 2, "rewards": 1, "at": [START] * 2, "events": [1, 2]}
    with pytest.raises(qa.InvalidInput, match=cause):
        bandit.feedback_events(**usual | given)
    assert bandit.operator_view().settled == 0


@pytest.mark.parametrize("deadline", [None, DAY])
def test_the_window_is_within_the_deadline(kind, deadline):
    with pytest.raises(qa.InvalidInput, match="window is 1,209,600 s"):
        begin(kind, deadline=deadline)


def test_a_named_list_is_remembered_for_good(kind, anywhere):
    bandit, _ = begin(kind, store=anywhere, holdout=0.3)
    bandit.tracker._records._window = bandit.tracker._records._next_turn = 10
    people = [f"{each:03}" for each in range(40)]
    first = decide_many(bandit, 40, alike=False, people=people, name="monday", key=1)
    decide(bandit, key="short-lived")
    for _ in range(4):
        decide_many(bandit, 20)
    assert decide(bandit, key="short-lived").id == 122
    books = bandit.operator_view()
    assert decide_many(bandit, 40, people=people, name="monday") == first
    fewer = decide_many(bandit, 20, people=people[::-2], name="monday")
    assert fewer == tuple(each[::-2] for each in first)
    with pytest.raises(Conflict, match="1 of these people have no decision"):
        decide_many(bandit, 41, people=[*people, "new"], name="monday")
    with pytest.raises(qa.InvalidInput, match="needs people="):
        decide_many(bandit, 40, name="monday")
    assert bandit.operator_view() == books
    assert decide_many(bandit, 40, people=people, name="tuesday")[0][0] == 123


def test_erasure_covers_events_and_lists(kind, anywhere):
    bandit, clock = begin(kind, store=anywhere)
    given = {"people": ["ann", "bob"], "allowed": ["ten"]}
    decide_many(bandit, 2, name="first", **given)
    send(bandit, ("ann", 1, 1, 1), ("bob", 2, 1, 1))
    clock.now += 20 * DAY
    ids, arms, _ = decide_many(bandit, 2, name="second", **given)
    send(bandit, ("ann", 3, 21, 1))
    assert astuple(bandit.held_about("ann"))[:5] == (2, (3,), (1,), 2, 2)
    assert bandit.held_about("ann") == bandit.erase("ann")
    assert astuple(bandit.held_about("ann"))[:5] == (2, (), (), 0, 0)
    assert astuple(bandit.held_about("bob"))[3:5] == (1, 2)
    assert send(bandit, ("ann", 1, 1, 1), ("ann", 3, 21, 1)).strangers == 2
    with bandit.tracker.untimed:
        assert bandit.tracker._records.with_totals([3])[3][2] is None
    left = arms if kind == "budgeted" else ["none", arms[1]]
    assert decide_many(bandit, 2, name="second", **given)[:2] == (ids, left)
    assert bandit.erase(ids=[2]).lists == 1 and bandit.held_about("bob").lists == 1


def test_a_few_people_are_looked_up_among_many_decisions(store):
    bandit, _ = begin("budgeted", store=store, log=False)
    decide_many(bandit, 9000, people=range(9000))
    assert send(bandit, (0, 1, 1, 1), (8999, 1, 1, 1), (9000, 1, 1, 1)).rows == {"strangers": (2,)}


def test_a_store_takes_a_higher_limit_on_open_decisions(kind, store):
    with start(kind, store=store, max_open=2) as bandit, pytest.raises(LimitReached, match="raise"):
        decide_many(bandit, 3)
    start(kind, store=store, max_open=3).close()
    with type(bandit).reopen(store) as bandit:
        assert decide_many(bandit, 3)[0] == [1, 2, 3]


def test_a_store_takes_another_rule_for_unknown_categories(store):
    settings = {"features": {"device": ["phone"]}, "arms": ["a", "b"], "privacy": qa.Privacy(1.0)}
    with qa.ContextualBandit(**settings, store=store) as bandit:
        bandit.decide(context={"device": "phone"})
    with pytest.raises(qa.InvalidInput, match="other settings: log"):
        qa.ContextualBandit(**settings, store=store, unknown_categories="missing", log=True)
    with qa.ContextualBandit.reopen(store) as bandit, pytest.raises(qa.InvalidInput):
        bandit.decide(context={"device": "watch"})
    qa.ContextualBandit(**settings, store=store, unknown_categories="missing").close()
    with qa.ContextualBandit.reopen(store) as bandit:
        assert bandit.decide(context={"device": "watch"}).id == 2
