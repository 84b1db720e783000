"""The public page over the days of a campaign, in Chromium."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

import quietarm as qa
from benchmarks.servers import OPERATOR
from quietarm.service.history import History
from tests.service.browsing import PHONE, behind_a_proxy, fits, verdicts
from tests.service.helpers import bearer
from tests.store.toy import Clock, contextual

DAY, START = 86_400, datetime(2030, 1, 7, tzinfo=UTC).timestamp()
UNITS = {"reward": "sales", "people": "customers", "money": "€"}


def coupons(clock, budget=16_000, deadline=3600, **options):
    """Ten days of 2,000 customers, each of whom costs about 1."""
    return qa.BudgetedBandit(
        arms=["none", "five"],
        control="none",
        holdout=0.2,
        budget=budget,
        horizon=20_000,
        reward_range=(0, 1),
        cost_per_reward={"five": 2},
        privacy=qa.Privacy(5.0),
        ends=datetime.fromtimestamp(START + 10 * DAY, UTC),
        deadline=deadline,
        clock=clock,
        **options,
    )


def run_day(bandit, clock):
    for _ in range(2):
        made = bandit.decide_many(1000)
        bandit.feedback_many(made.ids, (made.arms == "five") & (np.arange(1000) % 2 == 0))
        clock.now += DAY / 2
        History(bandit).record()


def is_plain(text):
    return not re.search(r"\de[+-]\d|\w\(\)|\w=|[a-z]_[a-z]", text)


@pytest.mark.slow
def test_a_campaign_from_its_start_to_its_readout(serving, visit, store):
    (clock := Clock()).now = START
    service = serving(bandit := coupons(clock, store=store), title="Spring <b>", units=UNITS)

    def look():
        page.reload()
        text = page.inner_text("body")
        assert fits(page) and is_plain(text), text
        return text

    with behind_a_proxy(service.url) as url:
        page = visit(f"{url}/", viewport=PHONE)
        assert verdicts(page) == ["It has not started", "Too early to say"] and look()
        for _ in range(4):
            run_day(bandit, clock)
        text, lift = look(), bandit.readout().lift.value
        assert verdicts(page)[0] in ("Yes", "Probably") and verdicts(page)[1] == "Yes"
        assert f"{100 * lift:.0f} more sales for every 100 customers" in text
        assert "12 hours ago, on 10 Jan 2030, 12:00 UTC" in text and "Money over time" in text

        clock.now += 3 * DAY
        text = look()
        assert verdicts(page)[0] == "No, decisions have stopped" and "made for 3 days" in text
        assert f"by now is €{bandit.progress().planned_spend:,.0f}" in text
        assert bandit.progress().planned_spend == pytest.approx(0.7 * 16_000, rel=0.02)

        bandit.decide_many(10)
        bandit.finish()
        text = look()
        assert "final result comes on 14 Jan 2030, 01:00 UTC" in text and "more people" not in text
        assert verdicts(page)[0] == "No, it left money unspent"
        clock.now += DAY
        page.get_by_role("link", name="Readout").click()
        assert page.inner_text("h1") == "Spring <b>: Final readout" and fits(page)
        text = page.inner_text(".answer")
        assert "As of 15 Jan 2030" in text and "more sales" in text and is_plain(text)
        page.get_by_role("link", name="Back to the dashboard").click()
        assert "Finished" in page.inner_text("h1")


@pytest.mark.slow
def test_a_refresh_keeps_focus_scroll_and_open_sections(serving, visit):
    service = serving(bandit := contextual(clock=(clock := Clock())))
    page = visit(service.url, viewport=PHONE)
    page.clock.install()
    page.reload()
    summary = page.locator("#terms summary")
    summary.click()
    place = summary.bounding_box()["y"]
    for _ in range(2):  # which brings charts and a warning, above what is being read
        made = bandit.decide_many(contexts=[{"age": 30, "device": "phone"}] * 200)
        bandit.feedback_many(made.ids, made.arms == 7)
        History(bandit).record()
        clock.now += 3 * DAY
    page.clock.fast_forward(31_000)
    expect(page.locator("#notices")).to_contain_text("for 3 days", timeout=60_000)
    assert "400 decisions made" in page.inner_text("main") and page.locator("#charts svg").count()
    expect(summary).to_be_focused()
    assert page.locator("#terms").get_attribute("open") is not None
    assert summary.bounding_box()["y"] == pytest.approx(place, abs=2)
    refreshed = page.inner_html("main").replace(' open=""', "")
    assert refreshed == visit(service.url).inner_html("main")

    service.server.stop()
    page.clock.fast_forward(31_000)
    expect(page.locator("#stale")).to_be_visible(timeout=120_000)


def test_an_open_batch_changes_neither_the_verdict_nor_the_history(serving):
    (clock := Clock()).now = START
    service = serving(bandit := coupons(clock, deadline=None))
    for _ in range(3):
        run_day(bandit, clock)
    before = service.http.get("/history").json()[-1]["lift"]
    bandit.decide_many(3000)
    History(bandit).record()
    assert service.http.get("/history").json()[-1]["lift"] == before
    assert "Is it working? <strong>Yes</strong>" in service.http.get("/").text


def test_the_plan_is_not_drawn_as_money_spent(serving):
    (clock := Clock()).now = START
    ends = datetime.fromtimestamp(START + 10 * DAY, UTC)
    bandit = contextual(budget=9e4, cost_range=(0, 1), ends=ends, clock=clock)
    for _ in range(3):
        bandit.decide_many(contexts=[{"age": 30, "device": "phone"}] * 10)
        History(bandit).record()
        clock.now += DAY
    page = serving(bandit).http.get("/").text
    assert "Decisions over time" in page and "Money over time" not in page


def test_the_history_follows_the_plan_when_nobody_comes(serving):
    (clock := Clock()).now = START
    (bandit := coupons(clock)).decide()
    for _ in range(12):
        History(bandit).record()
        clock.now += DAY
    plans = [each["planned_spend"] for each in serving(bandit).http.get("/history").json()]
    assert plans == pytest.approx(np.linspace(0, plans[-1], 11), abs=1) and plans[-1] > 15_000


def test_a_campaign_for_profit_has_a_spend_but_no_plan(serving):
    (clock := Clock()).now = START
    service = serving(bandit := coupons(clock, budget=None, value_per_reward=12), units=UNITS)
    for _ in range(4):
        run_day(bandit, clock)
    asked, readout = {"headers": bearer(OPERATOR)}, service.caller.readout()
    for path in ("/", "/report", "/operator"):
        page = service.http.get(path, **asked).text
        assert "Yes, it makes a profit" in page and f"€{readout.profit.value:,.0f}" in page
        assert "no budget to keep to" in page and f"About €{readout.spend.value:,.0f}" in page
        assert f"return of {readout.return_on_spend.value:,.0%}" in page and "Top up" not in page
    assert f"quietarm_profit {readout.profit.value}" in service.http.get("/metrics").text
