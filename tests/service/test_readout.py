"""Holdouts, costs and the readout: over HTTP, and as `quietarm readout`."""

import json
import shutil

import polars as pl
import pytest

import quietarm as qa
from benchmarks.servers import OPERATOR
from quietarm import errors
from tests.service.helpers import spec
from tests.store.toy import contextual

HOSTILE = "<b>=five"
PERSON = {"age": 30, "device": "phone"}


def coupons(store=None, people=3000):
    """Everyone who gets the coupon buys, and nobody else."""
    bandit = qa.BudgetedBandit(
        qa.Uniform(["none", HOSTILE], size=1),
        budget=100_000,
        privacy=qa.Privacy(5.0),
        reward_range=(0, 1),
        cost_per_reward={"none": 0, HOSTILE: 5},
        control="none",
        holdout=0.2,
        store=store,
    )
    if made := people and bandit.decide_many(people):
        bought = [{arm: arm == HOSTILE for arm in each.arms} for each in made]
        bandit.feedback_many([each.id for each in made], rewards=bought)
    return bandit


def test_a_holdout_reaches_the_client(serving):
    service = serving(bandit := coupons(people=0))
    client, made = service.caller, service.caller.decide_many(200, key="k")
    held = [each.holdout for each in made]
    assert held == [each.holdout for each in bandit.decide_many(200, key="k")] and any(held)
    client.feedback(made[0].id, rewards=dict.fromkeys(made[0].arms, 1))
    with pytest.raises(errors.AccessDenied):
        client.finish()
    service.operator.finish()
    with pytest.raises(errors.CampaignFinished):
        client.decide()
    assert client.readout() == bandit.readout()


def test_offers_under_a_budget_take_costs_and_top_ups(serving):
    costs = {"budget": 9000, "cost_range": {"x": (0, 0), 7: (0, 2)}, "horizon": 1000}
    client = serving(bandit := contextual(**costs, control="x", holdout=0.2)).operator
    asked = {"contexts": [PERSON] * 200, "key": "k"}
    made = client.decide_many(**asked)
    assert made.holdout.any() and (made.holdout == bandit.decide_many(**asked).holdout).all()
    paid = 1.5 * (made.arms == 7)
    client.feedback(made.ids[0], 1, cost=paid[0])
    client.feedback_many(made.ids[1:], paid[1:] > 0, pl.Series(paid[1:]))
    client.top_up(500)
    books = client.operator_view()
    assert books == bandit.operator_view() and (books.spent, books.budget) == (paid.sum(), 9500)


def test_a_decision_without_a_holdout_has_the_first_releases_keys(serving):
    http = serving(contextual(), caller_token=None).http
    assert list(http.post("/decide", json={"context": PERSON}).json()) == [
        "id",
        "arm",
        "probability",
    ]


def test_the_command_reads_a_store_and_a_service_alike(tmp_path, command, serving, monkeypatch):
    def readout(*arguments):
        return json.loads(command("readout", *arguments, "--json")[1])

    service = serving(bandit := coupons(store := tmp_path / "c.db"))
    monkeypatch.setenv("QUIETARM_OPERATOR_TOKEN", OPERATOR)
    assert not readout(store)["final"] and "looking again" in " ".join(readout(store)["answer"])
    final = readout(service.url, "--finish")
    stored = readout(store)
    assert stored["title"] == "c" and final["lift"] == bandit.readout().lift._asdict()
    assert final | {key: stored[key] for key in ("title", "date", "answer")} == stored
    assert final["final"] and final["lift"]["low"] > 0 and final["guarantee"]["epsilon"] == 5

    code, text, _ = command("readout", store, "--out", tmp_path / "out")
    assert code == 0 and "extra units of reward cost" in text and "given to" in text
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;=five" in page and HOSTILE not in page and "<svg" in page
    assert pl.read_csv(tmp_path / "out/arms.csv")["arm"].to_list() == ["none", HOSTILE]


def test_the_command_says_when_there_is_too_little_and_finishes_no_copy(tmp_path, command):
    coupons(store := tmp_path / "c.db", people=10).close()
    assert "Too few people" in command("readout", store, "--out", tmp_path / "out")[1]
    code, _, error = command("readout", shutil.copy(store, tmp_path / "copy.db"), "--finish")
    assert code == 2 and "is a copy" in error
    assert "Final readout" in command("readout", store, "--finish")[1]

    contextual(store=tmp_path / "plain.db").close()
    assert "no holdout" in command("readout", tmp_path / "plain.db", "--out", tmp_path / "out")[1]
    assert command("readout", tmp_path / "none.db")[0] == 2


def test_status_takes_the_log_from_a_service(tmp_path, command, serving, monkeypatch):
    service = serving(contextual(log=True))
    service.caller.feedback(service.caller.decide(context=PERSON).id, 1)
    monkeypatch.setenv("QUIETARM_OPERATOR_TOKEN", OPERATOR)
    assert command("status", service.url, "--operator", "--log", tmp_path / "log.csv")[0] == 0
    assert pl.read_csv(tmp_path / "log.csv")["age"].to_list() == [30]


def test_the_commands_use_the_name_and_units_of_a_spec_or_a_service(tmp_path, command, serving):
    (path := tmp_path / "c.toml").write_text(spec('title = "Spring"\nunits.money = "kr"'))
    url = serving(coupons(tmp_path / "c.db"), title="Spring", units={"money": "kr"}).url
    for source in (path, url):
        for name, heading in ("status", "Campaign status"), ("readout", "Readout so far"):
            text = command(name, source)[1]
            assert text.startswith(f"Spring: {heading}") and "budget of 100,000 kr" in text
