"""Dates, late money and sets of offers, over HTTP."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import quietarm as qa
from quietarm import errors
from quietarm.cli.commands.status import view_at
from quietarm.report.status import status_report
from tests.service.helpers import play, spec
from tests.store.toy import Clock, budgeted

START = datetime(2100, 1, 1, tzinfo=UTC)


def test_the_operator_corrects_the_books_once_for_each_key(serving):
    client = serving(play(budgeted(), 100, cost=0.5)).operator
    for _ in range(2):
        client.book_cost(30, key="late")
        client.refund(np.float32(10), key="back")
        client.lower_budget(50_000, key="cut")
    books = client.operator_view()
    assert (books.spent, books.budget) == (120, 50_000)
    for other in (client.refund, client.top_up):
        with pytest.raises(errors.Conflict):
            other(30, key="late")
    with pytest.raises(errors.InvalidInput, match="has been paid"):
        client.refund(1000)


def test_an_end_is_moved_and_paced_against(serving):
    (clock := Clock()).now = START.timestamp()
    service = serving(bandit := budgeted(ends=START + timedelta(10), clock=clock))
    client = service.operator
    play(client, 10)
    for given in (
        pd.Timestamp("2100-01-21T01:00+01:00"),
        np.datetime64("2100-01-21T00:00"),
        date(2100, 1, 20),
    ):
        client.reschedule(ends=given)
        assert datetime.fromisoformat(client.progress().ends) == START + timedelta(20)
    clock.now += 5 * 86_400
    play(client, 10)
    progress = client.progress()
    assert progress == bandit.progress() and progress.planned_spend > 10_000
    page = service.http.get("/").text
    assert f"by now is {progress.planned_spend:,.0f}" in page and "21 Jan 2100, 00:00 UTC" in page
    assert f"quietarm_planned_spend {progress.planned_spend}" in service.http.get("/metrics").text
    clock.now += 20 * 86_400
    with pytest.raises(errors.HorizonReached):
        client.decide()


def test_a_spec_reserves_what_is_expected_and_says_so(serving_folder):
    more = 'reserve = "expected"\nexpected_cost = 0.1\ndeadline = 3600\nreturning = "same"'
    client = (service := serving_folder({"late": spec(more)})).operator.campaign("late")
    assert client.decide(person="ann") == client.decide(person="ann")
    client.decide_many(999)
    books = client.operator_view()
    assert books.reserved < books.worst_case == 1000
    assert "not a hard cap" in service.http.get("/campaigns/late/").text
    assert "not a hard cap" in " ".join(status_report(view_at(client, service.url)).answer)


def test_sets_of_offers(serving):
    slots = qa.Partition({"top": ["none", "a"], "side": ["blank", 7]})
    shape = {"features": {"age": (18, 90)}, "constraint": slots, "control": ["none", "blank"]}
    service = serving(bandit := qa.ContextualBandit(**shape, holdout=0.3, privacy=qa.Privacy(1.0)))
    client, asked = service.caller, {"contexts": {"age": np.full(100, 30)}, "key": "many"}
    made, expected = client.decide_many(**asked), bandit.decide_many(**asked)
    assert made.arms.tolist() == expected.arms.tolist() and (made.holdout == expected.holdout).all()
    client.feedback_many(made.ids, [dict.fromkeys(arms, 1) for arms in made.arms])
    one, same = (each.decide(context={"age": 30}, key=1) for each in (client, bandit))
    assert one == same and type(one) is type(same)
    client.feedback(one.id, rewards=dict.fromkeys(one.arms, 0))
    assert bandit.progress().closed == 101 and client.constraint.arms == slots.arms
    assert "OffersDecision" in service.http.get("/openapi.json").text
    assert service.http.get("/").is_success
