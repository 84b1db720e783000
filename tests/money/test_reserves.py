"""Expected reserves, late costs, refunds and cuts."""

import numpy as np
import pytest
from scipy.stats import binom

import quietarm as qa
from quietarm.money.outlook import Outlook, Usage, believed
from tests.money.campaigns import DAY

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
EXPECTED = {"reserve": "expected", "expected_cost": {"five": 0.25, "ten": 0.5}}


def outlook(guess=0.5, mean=0.0, deviation=np.inf, chance=0.01):
    none = np.zeros(1)
    costs = none, none + 10, *believed(*np.array([[guess], [mean], [deviation]]))
    return Outlook(Usage(none, none, none, none, np.ones(1, bool), *costs), chance)


@pytest.mark.parametrize("count", [1, 10, 1_000, 100_000])
@pytest.mark.parametrize("rate", [0.001, 0.05, 0.5, 0.95])
def test_the_bound_holds_with_its_chance_and_is_not_far_above(count, rate):
    bound = outlook(10 * rate).bound(np.array([count]))
    assert binom.sf(bound / 10, count, rate) <= 0.01
    assert bound <= min(10 * count, 10 * binom.isf(1e-6, count, rate) + 40)
    assert outlook(10 * rate).room(np.zeros(1), bound) in (count - 1, count)


def test_a_release_replaces_the_guess_when_it_is_precise_or_contradicts_it():
    def taken(mean, deviation):
        return outlook(0.5, mean, deviation).means[0]

    assert [taken(0.2, 0.3), taken(0.9, 0.3)] == [0.5, 0.5]
    assert [taken(0.2, 0.1), taken(1.2, 0.3)] == [0.2, 1.2]


def test_expected_reserves_serve_those_whom_a_hard_cap_turns_away(start, place):
    hard, soft = start(deadline=DAY), start(deadline=DAY, **EXPECTED, **place)
    for campaign in (hard, soft):
        assert len(campaign.ask(10_000)[0]) == 10_000
    books = hard.bandit.operator_view()
    assert books.choked == books.unfunded and books.unfunded + books.rationed > 5_000
    assert books.reserved == books.worst_case <= 20_000
    books = soft.bandit.operator_view()
    assert books.unfunded == 0 and 2_500 < books.reserved < 6_000 < 20_000 < books.worst_case
    assert "The budget is a hard cap" in str(hard.bandit.guarantee)
    assert "overspending is at most 1%" in str(soft.bandit.guarantee)
    assert soft.bandit.guarantee.epsilon == hard.bandit.guarantee.epsilon == 1


def test_a_burst_waits_for_money_that_may_come_back(start):
    campaign = start(arms=["ten"], budget=5_000, deadline=DAY, reserve="expected", expected_cost=1)
    assert 3_000 < len(campaign.serve(20_000)[0]) < 5_000
    with pytest.raises(qa.BudgetReserved):
        campaign.ask(1)
    campaign.now += DAY
    assert len(campaign.serve(20_000)[0]) > 3_000


@pytest.mark.parametrize("privacy", [{}, {"stop": "exact"}, {"privacy": None}])
def test_a_campaign_ends_near_its_budget_and_goes_on_after_a_top_up(start, privacy):
    campaign = start(arms=["ten"], deadline=DAY, reserve="expected", expected_cost=3, **privacy)
    for budget in (20_000, 40_000):
        for _ in range(200):
            campaign.serve(500, rates=(0, 0, 0.2))
            campaign.now += DAY / 4
        assert campaign.bandit.progress().stopped
        assert 0.85 * budget < campaign.bandit.operator_view().spent <= budget
        campaign.bandit.top_up(20_000)


def test_whether_people_answer_changes_nothing_before_their_deadline(start):
    seen = []
    for answers in (False, True):
        campaign = start(budget=3_000, deadline=DAY, daily_budget=2_000, **EXPECTED)
        ids, arms = campaign.ask(2_000)
        if answers:
            campaign.answer(ids, arms, [1] * len(ids))
        seen.append((campaign.ask(20_000), campaign.bandit.progress()))
    assert seen[0] == seen[1] and "none" in seen[0][0][1]


def test_late_costs_refunds_and_cuts_reach_the_books_exactly(start, place):
    campaign = start(arms=["ten"], deadline=DAY, **place)
    campaign.answer(*campaign.ask(3), [1, 0.001, 0])
    campaign.ask(2)
    assert "late costs" not in str(campaign.bandit.guarantee)
    for amount in (0.1, 0.2):
        campaign.bandit.book_cost(amount)
    campaign.bandit.refund(5.01)
    campaign.bandit.lower_budget(to=15_000.5)
    books = campaign.bandit.operator_view()
    assert (books.spent, books.reserved, books.budget) == (5.3, 20, 15_000.5)
    assert "late costs" in str(campaign.bandit.guarantee)
    for change, amount, message in [
        ("refund", 5.31, "only 5.3 has been paid"),
        ("refund", -1, "above zero"),
        ("book_cost", float("nan"), "finite"),
        ("book_cost", 1e30, "more than this campaign can count"),
        ("lower_budget", 25.29, "5.3 is spent, and open decisions hold 20"),
        ("lower_budget", 16_000, "top_up"),
    ]:
        with pytest.raises(qa.InvalidInput, match=message):
            getattr(campaign.bandit, change)(amount)
    assert campaign.bandit.operator_view() == books
    campaign.bandit.refund(0.1 + 5.2)
    assert campaign.bandit.operator_view().spent == 0


@pytest.mark.parametrize("reserve", ["worst", "expected"])
@pytest.mark.parametrize("change", ["book_cost", "lower_budget"])
def test_the_cap_follows_a_late_cost_or_a_cut(start, change, reserve):
    campaign = start(arms=["ten"], reserve=reserve)
    campaign.serve(10, rates=(1, 1, 1))
    getattr(campaign.bandit, change)(10_000)
    paid = 100 + sum(campaign.serve(20, rates=(1, 1, 1))[1] for _ in range(300))
    assert 8_000 < paid <= 10_000 and campaign.bandit.progress().stopped


def test_a_refund_can_be_spent_again(start):
    campaign = start(arms=["ten"], budget=100, privacy=None)
    assert sum(campaign.serve(1, rates=(1, 1, 1))[1] for _ in range(12)) == 100
    campaign.bandit.refund(25)
    assert sum(campaign.serve(1, rates=(1, 1, 1))[1] for _ in range(12)) == 20
    campaign.bandit.book_cost(30)
    assert campaign.bandit.operator_view().spent == 125


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reserve": "expect"}, "Did you mean 'expected'"),
        ({"expected_cost": {"five": 6}}, "costs from 0 to 5"),
        ({"expected_cost": {"fiv": 1}}, "does not belong"),
        ({"expected_cost": -1}, "negative"),
        ({"overspend_chance": 1}, "small chance"),
        ({"daily_budget": 9}, "one decision can cost 10"),
        ({"arm_caps": {"none": 5}}, "control"),
        ({"arm_caps": {"ten": 2.5}}, "whole number"),
        ({"arm_caps": 5}, "must map each arm"),
        ({"returning": True}, "returning cannot be"),
    ],
)
def test_bad_settings_are_refused(start, settings, message):
    with pytest.raises(qa.InvalidInput, match=message):
        start(**settings)


def test_money_settings_and_changes_need_a_budget():
    for settings in ({"reserve": "expected"}, {"expected_cost": 0}, {"daily_budget": 5}):
        with pytest.raises(qa.InvalidInput, match="need a budget"):
            qa.ContextualBandit(2, privacy=None, **settings)
    with pytest.raises(qa.InvalidInput, match="no budget"):
        qa.ContextualBandit(2, privacy=None).refund(1)


@pytest.mark.parametrize("stop", ["private", "exact"])
@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("reserve", ["worst", "expected"])
def test_a_top_up_first_pays_a_late_cost_that_passed_the_budget(start, stop, stopped, reserve):
    campaign = start(arms=["ten"], budget=10_000, stop=stop, reserve=reserve)
    for _ in range(80):
        campaign.serve(10, rates=(1, 1, 1))
    campaign.bandit.book_cost(4_000)
    if stopped:
        assert campaign.serve(10)[0] == []
    assert campaign.bandit.operator_view().reserved == 0
    campaign.bandit.top_up(7_000)
    for _ in range(200):
        campaign.serve(10, rates=(1, 1, 1))
    books = campaign.bandit.operator_view()
    assert 13_000 < books.spent <= books.budget == 17_000


def test_a_cut_is_listed_as_not_covered(start):
    bandit = start().bandit
    bandit.lower_budget(to=15_000)
    assert "cuts that the operator made" in str(bandit.guarantee)


@pytest.mark.parametrize("limit", [{"daily_budget": 100}, {"budget": 3_000}])
def test_while_there_is_no_money_the_control_is_certain_in_the_holdout_too(start, limit):
    campaign = start(holdout=0.5, log=True, deadline=DAY, **limit)
    for _ in range(200):  # Within a batch, those who go without are drawn at random.
        campaign.ask(15)
    for _ in range(20):
        campaign.ask(1)
    if campaign.kind == "contextual":
        assert campaign.bandit.probabilities(contexts={"age": [30]}).tolist() == [[1, 0, 0]]
    campaign.now += DAY
    chances = campaign.bandit.operator_log()["propensity"]
    assert chances[0] < 1 and set(chances[-1_000:]) == {1}


def test_a_guess_of_half_the_truth_can_double_the_spend_within_one_deadline(start):
    campaign = start(arms=["ten"], deadline=DAY, reserve="expected", expected_cost=2)
    assert 1.7 * 20_000 < campaign.serve(20_000, rates=(0, 0, 0.4))[1] < 2.05 * 20_000
    campaign.now += DAY
    assert campaign.serve(1)[0] == [] and campaign.bandit.progress().stopped
