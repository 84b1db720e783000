"""A contextual bandit's money: the cap, the reservations, and the costs that it takes."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import QuietarmWarning
from quietarm.privacy.seeded import SeededNoise

ARMS, PRICES = ["none", "two", "eight"], {"two": 2.0, "eight": 8.0}


def start(seed=0, **more):
    settings = {"privacy": qa.Privacy(1.0), "budget": 2000, "cost_per_reward": PRICES} | more
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        noise = SeededNoise(new_stream(seed))
        return qa.ContextualBandit(dim=1, arms=ARMS, seed=seed, _noise=noise, **settings)


def offer(bandit, count, arm):
    return bandit.decide_many(contexts=np.zeros((count, 1)), allowed=[arm])


def test_with_flat_holds_refusals_do_not_depend_on_the_arms_that_people_get():
    def admitted(arm):
        bandit, counts = start(hold="flat"), []
        for _ in range(6):
            made = offer(bandit, 400, arm)
            counts.append((len(made.ids), bandit.operator_view().reserved, bandit.progress()))
            bandit.feedback_many(made.ids, np.zeros(len(made.ids)))
        return counts

    assert admitted("none") == admitted("eight")
    assert admitted("none")[0][:2] == (250, 2000)


@settings(max_examples=30)
@given(
    st.sampled_from([("private", qa.Privacy(2.0)), ("exact", qa.Privacy(2.0)), ("private", None)]),
    st.lists(st.tuples(st.integers(1, 120), st.integers(0, 150), st.booleans()), max_size=25),
)
def test_spent_and_reserved_never_pass_the_budget(how, steps):
    bandit = start(stop=how[0], privacy=how[1], budget=1000)
    waiting, paid, budget = [], 0.0, 1000
    for count, answers, sold in steps:
        try:
            waiting += offer(bandit, count, "eight").ids.tolist()
        except qa.BudgetReserved:
            assert waiting
        except qa.BudgetExhausted:
            bandit.top_up(500)
            budget += 500
        ids, waiting = waiting[:answers], waiting[answers:]
        bandit.feedback_many(ids, [sold] * len(ids))
        paid += 8 * sold * len(ids)
        view = bandit.operator_view()
        assert (view.spent, view.reserved, view.budget) == (paid, 8 * len(waiting), budget)
        assert view.spent + view.reserved <= budget


def test_most_of_the_money_is_spent_before_the_stop():
    bandit, random = start(budget=10_000, horizon=20_000), np.random.default_rng(0)
    with pytest.raises(qa.BudgetExhausted):
        for _ in range(2000):
            ids = offer(bandit, 20, "eight").ids
            bandit.feedback_many(ids, random.random(len(ids)) < 0.1)
    spent = bandit.operator_view().spent
    assert 9000 < spent <= 10_000
    assert bandit.progress().estimated_spend == pytest.approx(spent, rel=0.15)


@pytest.mark.parametrize(
    ("feedback", "message"),
    [((-1.0, None), "negative"), ((2.0, None), "outside reward_range"), ((1.0, 3.0), "makes it 8")],
)
def test_feedback_that_contradicts_the_price_changes_nothing(feedback, message):
    bandit = start()
    bad, good = offer(bandit, 2, "eight").ids
    with pytest.raises(qa.InvalidInput, match=message):
        bandit.feedback(bad, *feedback)
    with pytest.raises(qa.InvalidInput, match=message) as refusal:
        bandit.feedback_many([bad, good], *zip(feedback, (0.5, 4.0), strict=True))
    assert list(refusal.value.refused) == [bad]
    bandit.feedback(good, reward=0.5)
    bandit.feedback(bad, reward=0.1 + 0.2, cost=2.4)
    assert bandit.operator_view().spent == pytest.approx(6.4)


def test_costs_within_a_range_are_reported_and_held_answers_count(tmp_path):
    ranges = {"none": (0, 0), "two": (2, 2), "eight": (0, 8)}
    more = {"cost_per_reward": None, "cost_range": ranges, "store": tmp_path / "offers.db"}
    with start(**more, deadline=600, default_cost=1) as bandit:
        fixed, varied, lost = (offer(bandit, 1, arm).ids[0] for arm in ("two", "eight", "eight"))
        bandit.feedback(fixed, reward=0)
        for cost, message in ((None, "missing"), (8.5, "outside its cost_range")):
            with pytest.raises(qa.InvalidInput, match=message):
                bandit.feedback(varied, reward=1, cost=cost)
        bandit.feedback_many([varied, fixed], [1, 0], [3.5, None])
        bandit.cancel(lost)
    with qa.ContextualBandit.reopen(more["store"]) as bandit:
        assert (bandit.operator_view().spent, bandit.operator_view().reserved) == (6.5, 0)


def test_a_person_with_no_eligible_offer_gets_the_control_or_is_refused():
    allowed = [["two"], []]
    bandit = start()
    with pytest.raises(qa.InvalidInput, match=r"no action in row 1.*control="):
        bandit.decide_many(contexts=[[0], [0]], allowed=allowed)
    assert bandit.operator_view().reserved == 0
    made = start(control="none").decide_many(contexts=[[0], [0]], allowed=allowed)
    assert made.arms[0] != "eight" and (made.arms[1], made.probabilities[1]) == ("none", 1)


def test_a_bandit_without_a_budget_takes_no_money():
    bandit = start(budget=None, cost_per_reward=None)
    with pytest.raises(qa.InvalidInput, match="no budget"):
        bandit.feedback(offer(bandit, 1, "two").ids[0], reward=1, cost=2)
    with pytest.raises(qa.InvalidInput, match="no budget"):
        bandit.top_up(5)
    with pytest.raises(qa.InvalidInput, match="no budget"):
        start(budget=None)


def test_an_arm_without_a_price_is_pointed_out():
    with pytest.warns(QuietarmWarning, match=r"no price for \['none'\]"):
        qa.ContextualBandit(dim=1, arms=ARMS, privacy=None, budget=99, cost_per_reward=PRICES)


def test_each_site_of_a_federation_has_its_own_money():
    settings = {"budget": 5000, "cost_per_reward": PRICES, "control": "none", "holdout": 0.1}
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        federation = qa.Federation(2, 1, arms=ARMS, privacy=qa.Privacy(1.0), horizon=9, **settings)
    offer(federation.sites[0], 50, "eight")
    assert [site.operator_view().reserved > 0 for site in federation.sites] == [True, False]
    assert federation.guarantee.epsilon == 1
