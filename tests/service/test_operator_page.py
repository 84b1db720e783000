"""The operator's page, and refusals as a browser shows them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from starlette.responses import HTMLResponse

import quietarm as qa
from benchmarks.servers import CALLER, OPERATOR
from quietarm.service.server import Server
from tests.service.browsing import PHONE, behind_a_proxy, enter, fits, press, tab_to
from tests.service.helpers import bearer, play, spec
from tests.store.toy import Clock, budgeted

BROWSER = {"Accept": "text/html,application/xhtml+xml"}


def post(service, **form):
    """The status and the text of the page that a form leads to."""
    asked = {"data": form, "headers": bearer(OPERATOR), "follow_redirects": True}
    reply = service.http.post("/operator", **asked)
    return reply.status_code, reply.text


def top_up(service, amount, key="k"):
    return post(service, action="top_up", amount=amount, key=key, confirmed="yes")


@pytest.mark.slow
def test_the_operator_acts_by_keyboard_on_a_phone_behind_a_proxy(serving, visit, store):
    bandit = play(budgeted(["a", "line\nbreak", 7], store=store), 100)
    with behind_a_proxy(serving(bandit, units={"money": "€"}).url) as url:
        page = visit(f"{url}/operator", OPERATOR, viewport=PHONE)
        assert fits(page)
        for arm in ("line\nbreak", "7", "a"):
            tab_to(page, [f"Pause {arm}"])
            enter(page)
            if arm == "7":
                assert page.get_by_role("status").inner_text() == "“7” is paused."
        assert "nothing to play" in page.get_by_role("alert").inner_text()
        assert bandit.progress().paused == ("line\nbreak", 7)

        tab_to(page, ["Amount "])
        page.keyboard.type("1.000,50")
        enter(page)
        assert "'1.000,50' is not an amount" in page.get_by_role("alert").inner_text()
        page.get_by_label("Amount").fill("1,000.5")
        press(page, "Review")
        assert "from €100,000 to €101,000.50" in page.inner_text("main") and fits(page)
        assert bandit.progress().budget == 100_000
        press(page, "Add €1,000.50")
        notice = page.get_by_role("status")
        assert notice.inner_text() == "Added €1,000.50. The budget is now €101,000.50."
        page.reload()
        assert not notice.count() and bandit.progress().budget == 101_000.5

        tab_to(page, [" No more decisions, for good"])
        page.keyboard.press("Space")
        tab_to(page, ["Finish the campaign"])
        enter(page)
        assert bandit.progress().finished and not page.locator("form").count()


def test_no_notice_claims_what_did_not_happen(serving):
    service = serving(bandit := budgeted())
    assert "Added 250." in top_up(service, "250")[1]
    assert "Nothing more was added" in top_up(service, "250")[1]
    for amount in ("0", "0.000000000001", "-5", "1e3", "nan", "12,5", "0,500", "٣", ""):
        code, text = top_up(service, amount, key=amount or "empty")
        assert code == 422 and "Nothing was added" in text, amount
    made_up = service.http.get("/operator?done=top_up", headers=bearer(OPERATOR))
    assert 'role="status"' not in made_up.text and post(service, action="finish")[0] == 422
    assert bandit.progress().budget == 100_250 and not bandit.progress().finished


@pytest.mark.parametrize("privacy", [None, qa.Privacy(5.0)])
def test_a_top_up_says_when_it_cannot_restart_decisions(serving, privacy):
    service = serving(bandit := budgeted(budget=2000, privacy=privacy))
    with suppress(qa.BudgetExhausted):
        while True:
            play(bandit, 100, cost=1)
    if not privacy:
        bandit.book_cost(300)
        assert "over the budget</dt><dd>300<" in post(service, action="resume", arm="a")[1]
    assert "cannot restart" in post(service, action="top_up", amount="3")[1]
    assert "cannot restart" in top_up(service, "3")[1]
    with pytest.raises(qa.BudgetExhausted):
        bandit.decide()
    assert "cannot restart" not in top_up(service, "1000", key="more")[1] and bandit.decide()


def test_a_top_up_says_when_it_does_not_cover_late_costs(serving):
    (bandit := budgeted()).book_cost(100_500)
    assert "takes about 500 or more" in top_up(serving(bandit), "100")[1]


def test_a_top_up_says_when_the_campaign_is_over(serving):
    (clock := Clock()).now = 2e9
    ended = budgeted(ends=datetime.fromtimestamp(2e9 + 60, UTC), clock=clock)
    clock.now += 60
    for bandit, cause in (ended, "has ended"), (play(budgeted(horizon=5), 5), "planned ones"):
        assert re.search(f"Added 9\\..*cannot restart.*{cause}", top_up(serving(bandit), "9")[1])


@pytest.mark.slow
def test_every_arm_can_be_paused_and_no_number_wraps(serving, visit):
    bandit = budgeted(range(230), privacy=None, budget=1e12, cost_range=(0, 1e7))
    service = serving(play(bandit, 50, cost=1_234_567), units={"money": "kr"})
    page = visit(f"{service.url}/operator", OPERATOR, viewport=PHONE)
    assert fits(page) and "123,456,700 kr" in page.inner_text("dl")
    lines = "all => all.map(x => x.clientHeight / parseFloat(getComputedStyle(x).lineHeight))"
    assert max(page.locator("dd").evaluate_all(lines)) < 1.5
    others = page.locator("option").all_inner_texts()
    assert len({*others, *page.locator("tbody th").all_inner_texts()}) == 230
    page.get_by_label("Arm").select_option(others[-1])
    press(page, "Pause it")
    assert bandit.progress().paused == (int(others[-1]),)
    press(page, f"Resume {others[-1]}")
    assert not bandit.progress().paused


@pytest.mark.slow
def test_the_browser_asks_again_after_a_callers_token(serving, visit):
    def answer(event):
        typed = {"response": "ProvideCredentials", "username": "", "password": passwords.pop(0)}
        reply = {"requestId": event["requestId"], "authChallengeResponse": typed}
        prompts.send("Fetch.continueWithAuth", reply)

    def go_on(event):
        prompts.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    page, passwords = visit(serving(budgeted()).url), [CALLER, OPERATOR]
    prompts = page.context.new_cdp_session(page)
    prompts.on("Fetch.authRequired", answer)
    prompts.on("Fetch.requestPaused", go_on)
    prompts.send("Fetch.enable", {"handleAuthRequests": True})
    with page.expect_navigation():
        page.get_by_role("link", name="Operator").click()
    assert "The operator's books" in page.inner_text("main") and not passwords


@pytest.mark.slow
def test_a_refusal_is_a_page_with_a_way_back(serving_folder, visit):
    service = serving_folder({"a": spec(), "broken": "job ="}, callers=[], operators=[])
    with behind_a_proxy(service.url) as url:
        page = visit(url + "/", viewport=PHONE)
        for path, words, home in [
            ("/campaigns/a/operator", "operator's routes are off", "a Running"),
            ("/campaigns/a/no/such/page", "Not Found", "a Running"),
            ("/campaigns/<b>/", "no campaign '<b>'", "Campaigns"),
            ("/campaigns/broken/operator", "not running", "Campaigns"),
        ]:
            page.goto(url + path)
            assert words in page.get_by_role("alert").inner_text() and fits(page)
            page.get_by_role("link", name="The dashboard").click()
            assert page.inner_text("h1") == home


def test_only_browsers_get_pages(serving):
    http = serving(budgeted()).http
    asked = http.get("/operator", headers=BROWSER)
    assert asked.headers["www-authenticate"].startswith("Basic") and "as the password" in asked.text
    assert http.get("/operator", headers={"Accept": "text/html, */*"}).json()["error"]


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
