"""The verdicts and warnings of a campaign's pages, on figures that are given."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import pytest

import quietarm as qa
from quietarm.errors import QuietarmWarning
from quietarm.live.results import Interval
from quietarm.live.status import status_of
from quietarm.report.answers import pace_answer, result_answer
from quietarm.report.campaign import view_of
from quietarm.report.readout import arms_table
from quietarm.report.status import exact_books
from tests.service.helpers import play
from tests.store.toy import Clock, budgeted

FIRST_NIGHT = {"ends": "1970-01-11T00:00:00+00:00", "planned_spend": 0}
ENDED = {"ends": "1970-01-01T00:01:00+00:00"}


def look(bandit):
    with bandit.tracker.reading:
        return view_of(bandit, status_of(bandit))


@cache
def usual():
    return look(play(budgeted(budget=20_000, privacy=None, clock=Clock()), 100))


def view_with(progress=(), **figures):
    view, units = usual(), {"reward": "sales", "money": "€"}
    status = replace(view.status, progress=view.progress | dict(progress), units=units)
    return replace(view, status=status, readout=replace(view.readout, **figures))


@pytest.mark.parametrize(
    ("spend", "progress", "verdict"),
    [
        ((9_800, 9_500, 10_100), {}, "Yes"),
        ((9_800, 5_000, 15_000), {}, "Probably"),
        ((7_000, 3_000, 11_000), {}, "Not clear yet"),
        ((284, 250, 320), {"planned_spend": 26}, "It is ahead of the plan"),
        ((1_900, 1_800, 2_000), FIRST_NIGHT, "It is ahead of the plan"),
        ((14_000, 13_000, 15_000), {}, "No, it is well ahead of the plan"),
        ((600, 500, 700), {}, "No, it is well behind the plan"),
        ((600, 500, 700), {"for_profit": True}, "It is within its budget"),
        ((None, 0, 700), {}, "No, it is well behind the plan"),
        ((None, 0, 20_000), {}, "Not known yet"),
        ((None, 12_000, 20_000), {}, "Not known yet"),
        ((600, 500, 700), ENDED | {"planned_spend": 600}, "No, it left money unspent"),
        ((19_000, 18_000, 20_000), ENDED, "Yes, it used its budget"),
        ((23_000, 22_000, 24_000), ENDED, "No, it is over budget"),
        ((19_900, 19_000, 20_000), {"stopped": True}, "No, the money has run out"),
        ((600, 500, 700), {"planned_spend": None}, "There is no plan to keep to"),
        ((600, 500, 700), {"planned_spend": None, "budget": None}, "There is no budget to keep to"),
        ((0, 0, 0), ENDED | {"decisions": 0}, "No, it never started"),
    ],
)
def test_the_pace(spend, progress, verdict):
    view = view_with({"planned_spend": 10_000} | progress, spend=Interval(*spend))
    assert pace_answer(view).verdict == verdict
    assert any("over the budget" in each for each in view.warnings) == ("over" in verdict)


@pytest.mark.parametrize(
    ("lift", "minimize", "verdict", "words"),
    [
        ((0.029, 0.012, 0.046), False, "Yes", "2.9 more sales for every 100 people"),
        ((-0.029, -0.046, -0.012), True, "Yes", "2.9 fewer sales"),
        ((0.029, 0.012, 0.046), True, "No, the holdout does better", "(1.2 to 4.6)"),
        ((14.9, -0.02, 30), False, "No clear effect yet", "(2 fewer to 3,000 more)"),
        ((3e-8, 1e-8, 5e-8), False, "Yes", "0.000003 more"),
        ((None, -1, 1), False, "Too early to say", ""),
    ],
)
def test_the_result(lift, minimize, verdict, words):
    answer = result_answer(view_with(lift=Interval(*lift), minimize=minimize))
    assert answer.verdict == verdict and words in str(answer)


@pytest.mark.parametrize(
    ("profit", "verdict", "words"),
    [
        ((1490, 200, 2780), "Yes, it makes a profit", "about €1,490 (€200 to €2,780)"),
        ((-7500, -9000, -6000), "No, it loses money", "about -€7,500 (-€9,000 to -€6,000)"),
        ((10, -500, 520), "No clear profit or loss yet", "a return of 25% (-10% to 1,200%)"),
        (None, "Too early to say", "2.9 more sales"),
    ],
)
def test_the_result_rests_on_any_profit(profit, verdict, words):
    figures = {"lift": Interval(0.029, 0.012, 0.046), "return_on_spend": Interval(0.25, -0.1, 12)}
    view = view_with({"for_profit": True}, profit=profit and Interval(*profit), **figures)
    assert result_answer(view).verdict == verdict and words in str(result_answer(view))


def test_the_plan_runs_by_the_clock():
    (clock := Clock()).now = 2e9
    bandit = budgeted(privacy=None, ends=datetime.fromtimestamp(2e9 + 1000, UTC), clock=clock)
    assert (bandit.progress().planned_spend, bandit.progress().last_decision) == (0, None)
    play(bandit, 10)
    for clock.now, plan in (2e9 + 250, 25_000), (2e9 + 9000, 100_000):
        assert bandit.progress().planned_spend == pytest.approx(plan, rel=0.001)
    assert bandit.progress().last_decision == "2033-05-18T03:33:20+00:00"


@pytest.mark.parametrize("control", [None, "a"])
def test_a_stop_and_refusals_are_flagged(control, anywhere):
    costs = {"a": (0, 0) if control else (1, 1), "b": (1, 1)}
    ranges = {"reward_range": (0, 1), "cost_range": costs, "control": control}
    bandit = qa.BudgetedBandit(arms=["a", "b"], budget=10, privacy=None, store=anywhere, **ranges)
    for _ in range(13):
        with suppress(qa.BudgetExhausted):
            bandit.feedback(bandit.decide().id, reward=1)
    refusals = "3 people (23%) got no offer" if control else "3 requests were refused"
    assert look(bandit).warning_facts[:2] == [
        "Offers have stopped, as the money is used up.",
        f"{refusals} for want of money.",
    ]
    bandit.close()


def test_late_costs_past_the_budget_are_flagged():
    bandit = play(budgeted(budget=2000, privacy=None), 1000, cost=0.5)
    bandit.book_cost(1500)
    assert look(bandit).warning_facts[0] == "The spend is about 500 over the budget."
    assert pace_answer(look(bandit)).verdict == "No, it is over budget"


def test_the_exact_books_label_every_count():
    books = dict.fromkeys(vars(budgeted().operator_view()), 1) | {"worst_case": 2}
    assert len(exact_books(usual(), books)) == len(books.keys() - {"decisions", "budget"})


def test_a_top_up_ends_the_warning_about_unspent_money(tmp_path):
    with pytest.warns(QuietarmWarning, match="unspent"):
        bandit, replica = (
            budgeted(budget=300, privacy=qa.Privacy(1.0), store=tmp_path / "c.db") for _ in range(2)
        )
    with bandit, replica:
        assert "unspent" in look(replica).warnings[0]
        share = replica.guarantee.expected_unspent
        bandit.top_up(29_700)
        assert not look(replica).warnings
        assert replica.guarantee.expected_unspent == pytest.approx(share / 100)


def test_a_final_readout_promises_nothing_more():
    progress = {"for_profit": True, "finished": True}
    unknown = tuple(replace(arm, reward=Interval(None, 0, 1)) for arm in usual().readout.arms)
    view = view_with(progress, final=True, arms=unknown, spend=Interval(19_900, 19_800, 20_000))
    assert pace_answer(view).lines == [
        "About €19,900 (€19,800 to €20,000) is spent: 99.5% of the budget of €20,000."
    ]
    assert set(arms_table(view)["sales for every 100 people"]) == {"not known"}


def test_a_campaign_past_its_horizon_says_how_to_get_the_final_result():
    before, past = (str(result_answer(view_with({"horizon": count}))) for count in (101, 99))
    assert "has finished the campaign" in past and "has finished" not in before
