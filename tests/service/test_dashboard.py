"""The dashboard's history, and its pages in Chromium."""

from urllib.parse import quote

import pytest
from starlette.responses import HTMLResponse

from benchmarks.servers import CALLER, OPERATOR
from quietarm.service import history
from quietarm.service.server import Server
from tests.service.helpers import bearer, play, spec
from tests.store.toy import Clock, budgeted, contextual

HOSTILE = "<script>document.write(6*7)</script>"
NAME = '<img src=x> "50%" & #?'
PHONE = {"width": 360, "height": 740}


def test_history_is_what_the_status_showed_and_survives_a_restart(serving, store, monkeypatch):
    monkeypatch.setattr(history, "_QUICK", 300)
    service, shown = serving(budgeted(store=store, deadline=60, clock=(clock := Clock()))), {}
    for _ in range(4):
        clock.now += 60
        play(service.caller, 200)
        status = service.caller.status()
        shown[status.progress["decisions"]] = {str(a["arm"]): a for a in status.estimates}
    before = service.http.get("/history").json()
    service.server.stop()
    after = serving(budgeted(store=store, deadline=60, clock=clock)).http.get("/history").json()
    assert after == before and {each["decisions"] for each in after} == {200, 400, 600, 800}
    for snapshot in {each["decisions"]: each for each in after}.values():
        for arm in snapshot["arms"]:
            then = shown[snapshot["decisions"]][arm["arm"]]
            assert arm["plays"] == then["pulls"]
            assert arm["reward"] == (then["reward"] if then["observations"] else None)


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


@pytest.fixture
def visit(browser):
    """Open a page. Whatever it loads must come from the service, and nothing may fail."""

    def open_page(url, token=None, **options):
        credentials = token and {"username": "", "password": token}
        contexts.append(browser.new_context(http_credentials=credentials, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: loaded.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(url)
        return page

    contexts, loaded, faults = [], [], []
    yield open_page
    for context in contexts:
        context.close()
    assert not faults and all(url.startswith("http://127.0.0.1:") for url in loaded)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def tab_to(page, words):
    focused = (
        "document.activeElement.labels?.[0]?.textContent ?? document.activeElement.textContent"
    )
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate(f"document.activeElement != document.body && ({focused})") in words:
            return
    pytest.fail(f"The keyboard does not reach {words}.")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.mark.slow
def test_the_public_pages_show_names_as_text_and_no_exact_figure(serving_folder, visit):
    arms = f'["{HOSTILE}", "{"long" * 30}"]'
    service = serving_folder({NAME: spec("horizon = 50_000", arms), "broken": "job ="})
    for _ in range(3):
        play(service.caller.campaign(NAME), 333)
    page = visit(service.url, viewport=PHONE)
    assert fits(page) and "Not running" in page.inner_text("main")
    tab_to(page, [NAME])
    enter(page)
    text = page.inner_text("main")
    assert page.inner_text("h1").startswith(NAME) and HOSTILE in text and fits(page)
    assert "999 of 50,000 decisions made" in text and "the plan" in text and "ε = 1" in text
    assert "122.877" not in page.content()
    assert not page.locator("script, img, form").count()
    assert page.get_by_role("img").count() >= 3

    page = visit(f"{service.url}/campaigns/{quote(NAME, safe='')}", OPERATOR)
    page.get_by_role("link", name="Operator").click()
    assert "122.877" in page.inner_text("main")
    page.get_by_role("link", name="All campaigns").click()
    assert page.inner_text("h1") == "Campaigns"


@pytest.mark.slow
def test_the_operator_acts_by_keyboard_on_a_phone(serving, visit):
    service = serving(bandit := play(budgeted(["a", "line\nbreak", 7]), 100))
    page = visit(f"{service.url}/operator", OPERATOR, viewport=PHONE)
    assert fits(page)
    tab_to(page, ["Pause line\nbreak"])
    enter(page)
    tab_to(page, ["Pause 7"])
    enter(page)
    assert [arm for arm, each in bandit.estimates().items() if not each.paused] == ["a"]
    tab_to(page, ["Pause a"])
    enter(page)
    assert "nothing to play" in page.get_by_role("alert").inner_text()

    tab_to(page, ["Amount "])
    page.keyboard.type("250.5")
    form = {"action": "top_up", "amount": "250.5", "key": page.input_value("[name=key]")}
    enter(page)
    assert page.get_by_role("status").inner_text() == "The budget is topped up."
    again = service.http.post("/operator", data=form, headers=bearer(OPERATOR))
    assert again.status_code == 303 and bandit.progress().budget == 100_250.5

    unconfirmed = service.http.post(
        "/operator", data={"action": "finish"}, headers=bearer(OPERATOR)
    )
    assert unconfirmed.status_code == 422 and not bandit.progress().finished
    tab_to(page, [" No more decisions, for good"])
    page.keyboard.press("Space")
    tab_to(page, ["Finish the campaign"])
    enter(page)
    assert bandit.progress().finished and not page.locator("form").count()


@pytest.mark.slow
def test_another_sites_page_cannot_act_for_the_operator(serving, visit):
    async def other_site(scope, receive, send):
        if scope["type"] == "http":
            form = '<input name="arm" value="a"><button name="action" value="pause">Win</button>'
            text = f'<form method="post" action="{service.url}/operator">{form}</form>'
            await HTMLResponse(text)(scope, receive, send)

    service = serving(bandit := budgeted())
    page = visit(f"{service.url}/operator", OPERATOR)
    with Server(other_site, port=0) as other:
        page.goto(other.url)
        with page.expect_response(f"{service.url}/operator") as reply:
            page.click("button")
    assert reply.value.status == 403
    form = {"action": "pause", "arm": "a"}
    for headers in ({"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, bearer(CALLER)):
        refused = service.http.post("/operator", data=form, headers=bearer(OPERATOR) | headers)
        assert refused.status_code == 403
    assert not bandit.estimates()["a"].paused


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
    assert fits(page) and "device=phone" in text and readout.headline() in text
    assert f"about {readout.arms[1].people:,}" in text
    assert page.get_by_role("img", name="over the holdout").count() == 1
    assert f"quietarm_lift {readout.lift.value}" in service.http.get("/metrics").text
