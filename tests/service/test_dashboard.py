"""The dashboard's history, and its pages in Chromium."""

from urllib.parse import quote

import pytest

from benchmarks.servers import OPERATOR
from quietarm.service import history
from tests.service.browsing import PHONE, enter, fits, tab_to
from tests.service.helpers import play, spec
from tests.store.toy import Clock, budgeted, contextual

HOSTILE = "<script>document.write(6*7)</script>"
LOST = 'store = "no/such/folder.db"'
NAME = '<img src=x> "50%" & #?'


def test_history_is_what_the_readout_showed_and_survives_a_restart(serving, store, monkeypatch):
    monkeypatch.setattr(history, "_QUICK", 300)
    service, shown = serving(budgeted(store=store, deadline=60, clock=(clock := Clock()))), {}
    for _ in range(4):
        clock.now += 60
        play(service.caller, 200)
        readout = service.caller.readout().as_dict()
        shown[readout["decisions"]] = {str(each["arm"]): each for each in readout["arms"]}
    before = service.http.get("/history").json()
    service.server.stop()
    after = serving(budgeted(store=store, deadline=60, clock=clock)).http.get("/history").json()
    assert after == before and {each["decisions"] for each in after} == {200, 400, 600, 800}
    for snapshot in {each["decisions"]: each for each in after}.values():
        for arm in snapshot["arms"]:
            then = shown[snapshot["decisions"]][arm["arm"]]
            assert arm["plays"] == then["people"]
            assert arm["reward"] == (
                then["reward"] if then["reward"]["value"] is not None else None
            )


def test_history_stays_small_and_outlives_a_wrong_clock(serving, monkeypatch):
    monkeypatch.setattr(history, "MOST_SNAPSHOTS", 10)
    bandit = budgeted(range(30), privacy=None, budget=1e9, clock=(clock := Clock()))
    for day in range(40):
        clock.now = 86_400 * (day + 365 * (day == 20))
        play(bandit, 20)
        history.History(bandit).record()
    kept = [history.Snapshot(**each) for each in serving(bandit).http.get("/history").json()]
    times = [each.time / 86_400 for each in kept]
    assert len(kept) == 10 and times == sorted(times) and (times[0], times[-1]) == (0, 39)
    assert max(map(float.__sub__, times[1:], times)) < 10
    assert {len(each.arms) for each in kept} == {history.MOST_ARMS}


@pytest.mark.slow
def test_the_public_pages_show_names_as_text_and_no_exact_figure(serving_folder, visit):
    arms = f'["{HOSTILE}", "{"long" * 30}"]'
    service = serving_folder({NAME: spec("horizon = 50_000", arms), "lost": spec(LOST)})
    for _ in range(3):
        play(service.caller.campaign(NAME), 333)
    page = visit(service.url, viewport=PHONE)
    assert fits(page) and "Not running" in page.inner_text("main")
    tab_to(page, [NAME])
    enter(page)
    text = page.inner_text("main")
    assert page.inner_text("h1").startswith(NAME) and HOSTILE in text and fits(page)
    assert "999 of 50,000 decisions made" in text and "The plan for" in text and "ε = 1" in text
    assert "122.877" not in page.content()
    assert not page.locator("body script, img, form").count()
    assert page.get_by_role("img").count() >= 3

    page = visit(f"{service.url}/campaigns/{quote(NAME, safe='')}", OPERATOR)
    page.get_by_role("link", name="Operator").click()
    assert "122.877" in page.inner_text("main")
    page.get_by_role("link", name="All campaigns").click()
    assert page.inner_text("h1") == "Campaigns"


def test_with_features_the_page_shows_the_lift_and_released_shares_only(serving, visit):
    offers = {"budget": 9000, "cost_per_reward": {"x": 0, 7: 1}, "control": "x", "holdout": 0.2}
    service = serving(contextual(horizon=6000, **offers))
    assert "not known yet" in service.http.get("/").text
    for _ in range(5):
        made = service.caller.decide_many(contexts=[{"age": 30, "device": "phone"}] * 1000)
        service.caller.feedback_many(made.ids, made.arms == 7)
    service.operator.finish()
    page = visit(service.url, viewport=PHONE)
    text, readout = page.inner_text("main"), service.caller.readout()
    assert fits(page) and "device=phone" in page.content()
    assert f"{100 * readout.lift.value:.0f} more units of reward for every 100 people" in text
    assert f"about {readout.arms[1].people:,}" in text
    assert page.get_by_role("img", name="over the holdout").count() == 1
    assert f"quietarm_lift {readout.lift.value}" in service.http.get("/metrics").text
