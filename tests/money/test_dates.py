"""Ends, days and horizons."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import quietarm as qa
from quietarm.errors import QuietarmWarning, WrongClock
from quietarm.money.arrivals import HOUR, Arrivals
from tests.money.campaigns import DAY, START

OSLO = ZoneInfo("Europe/Oslo")
ALWAYS, WEEK = (1, 1, 1), np.array([1, 1, 1.5, 2, 3, 3, 1.5])


def after(days):
    return datetime.fromtimestamp(START + days * DAY, UTC)


def test_the_forecast_learns_the_hours_and_the_weekdays():
    arrivals, hours = Arrivals(), np.arange(24 * 30)
    traffic = (10 * WEEK[hours // 24 % 7] * (1 + 4 * (hours % 24 >= 16))).astype(int)
    for hour in range(24 * 8 + 5):
        arrivals.add(traffic[hour], START + (hour + 0.5) * HOUR)
    for end in (24 * 9, 24 * 12 + 20, 24 * 30):
        expected = arrivals.expected(START + (hour + 1) * HOUR, START + end * HOUR)
        assert expected == pytest.approx(traffic[hour + 1 : end].sum())


@pytest.mark.parametrize("arms", [["none", "five", "ten"], ["five", "ten"]])
def test_the_money_lasts_until_the_end(start, arms):
    campaign, paid = start(arms=arms, ends=after(28), budget=60_000), []
    for day in range(28):
        if day == 14:
            assert campaign.bandit.progress().planned_spend == pytest.approx(29_000, rel=0.1)
        paid.append(0)
        for quarter in range(4):
            campaign.now = START + (day + quarter / 4) * DAY
            paid[-1] += campaign.serve(int(200 * WEEK[day % 7]), rates=(0.2, 0.5, 0.6))[1]
    assert 0.85 * 60_000 < sum(paid) <= 60_000 and paid[25] > 0
    assert sum(paid[:14]) == pytest.approx(30_000, rel=0.2)


def test_an_end_and_a_horizon_can_be_moved(start, place):
    campaign = start(ends=after(1), horizon=10, **place)
    campaign.ask(5)
    campaign.now += DAY
    with pytest.raises(qa.HorizonReached, match="ended at 2030-01-08"):
        campaign.ask(1)
    for change, message in [({"ends": after(1)}, "passed"), ({"horizon": 4}, "5 dec"), ({}, "Say")]:
        with pytest.raises(qa.InvalidInput, match=message):
            campaign.bandit.reschedule(**change)
    campaign.bandit.reschedule(ends=date(2030, 1, 9), horizon=20)
    assert len(campaign.ask(15)[0]) == 15
    progress = campaign.bandit.progress()
    assert (progress.ends, progress.horizon) == ("2030-01-10T00:00:00+00:00", 20)
    with pytest.raises(qa.InvalidInput, match="no end to move"):
        start().bandit.reschedule(ends=after(3))


def test_a_longer_horizon_slows_the_spending(start):
    def spend(horizon):
        campaign = start(horizon=20_000, budget=60_000)
        for _ in range(10):
            campaign.serve(500, rates=(0.2, 0.5, 0.6))
        campaign.bandit.reschedule(horizon=horizon)
        return sum(campaign.serve(500, rates=(0.2, 0.5, 0.6))[1] for _ in range(10))

    assert spend(80_000) < 0.5 * spend(20_000)


@pytest.mark.parametrize(
    "ends",
    [
        datetime(2030, 7, 1, tzinfo=OSLO),
        datetime(2030, 6, 30, 22, tzinfo=UTC),
        datetime(2030, 7, 1),
        date(2030, 6, 30),
        "2030-06-30",
        "2030-06-30T22:00Z",
        np.datetime64("2030-06-30"),
        np.datetime64("2030-07-01T00:00:00.000000000"),
        pd.Timestamp("2030-07-01", tz="Europe/Oslo"),
    ],
    ids=repr,
)
def test_every_form_of_a_date_means_the_same(start, ends):
    assert start(ends=ends, timezone=OSLO).bandit.progress().ends == "2030-07-01T00:00:00+02:00"


def test_the_zone_is_that_of_the_end_or_else_utc_with_a_warning(start):
    india = timezone(timedelta(hours=5.5))
    for zone, name in ((OSLO, "Europe/Oslo"), (india, "+05:30"), (UTC, "UTC")):
        assert start(ends=datetime(2030, 7, 1, tzinfo=zone)).bandit.settings.timezone == name
    with pytest.warns(QuietarmWarning, match="read as UTC"):
        assert start(ends=datetime(2030, 7, 1)).bandit.progress().ends.endswith("00:00:00+00:00")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ends": after(-1)}, "has passed"),
        ({"ends": "next week"}, "Give a datetime"),
        ({"ends": START + DAY}, "Give a datetime"),
        ({"ends": pd.NaT}, "Give a datetime"),
        ({"ends": datetime(2030, 3, 31, 2, 30), "timezone": OSLO}, "skip or repeat"),
        ({"ends": datetime(2030, 10, 27, 2, 30), "timezone": OSLO}, "skip or repeat"),
        *[
            ({"timezone": zone}, "Europe/Oslo")
            for zone in ("Mars/Olympus", "Europe", "../x", "", 2)
        ],
    ],
)
def test_a_bad_date_is_refused_before_a_store_is_made(start, settings, message, tmp_path):
    with pytest.raises(qa.InvalidInput, match=message):
        start(store=tmp_path / "campaign.db", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("day", "hours"), [(date(2030, 3, 31), 23), (date(2030, 10, 27), 25)])
def test_a_daily_budget_is_exact_over_a_short_day_or_a_long_one(start, place, day, hours):
    midnight = datetime(day.year, day.month, day.day, tzinfo=OSLO).timestamp()
    campaign = start(arms=["ten"], daily_budget=105, timezone=OSLO, start=midnight, **place)
    assert campaign.serve(4, ALWAYS)[1] + campaign.serve(50, ALWAYS)[1] == 100
    campaign.now += hours * HOUR - 1
    with pytest.raises(qa.BudgetReserved, match="Today's budget"):
        campaign.ask(1)
    campaign.now += 1
    assert campaign.serve(50, ALWAYS)[1] == 100


def test_with_expected_reserves_a_day_is_limited_by_its_probable_cost(start):
    campaign = start(daily_budget=1_000, reserve="expected", expected_cost=3, budget=50_000)
    paid = []
    for _ in range(15):
        paid.append(sum(campaign.serve(500, rates=(0, 0.2, 0.2))[1] for _ in range(4)))
        campaign.now += DAY
    books = campaign.bandit.operator_view()
    assert max(paid) <= 1_000 and np.mean(paid[-5:]) > 500 and books.unfunded > books.choked == 0


def test_a_wrong_clock_neither_ends_the_campaign_nor_renews_the_day(start, place):
    campaign = start(arms=["ten"], ends=after(10), daily_budget=100, **place)
    assert campaign.serve(50, ALWAYS)[1] == 100
    for wrong, error in ((365 * DAY, WrongClock), (20 * DAY, qa.HorizonReached)):
        campaign.now = START + wrong
        with pytest.raises(error):
            campaign.ask(1)
    campaign.now = START + 60
    assert campaign.serve(50, ALWAYS)[1] == 0
    campaign.now = START + DAY
    assert campaign.serve(50, ALWAYS)[1] == 100
