"""People who come back are served up to their own caps, and the readout covers all their visits."""

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import InvalidInput, QuietarmWarning, VisitsUsed
from tests.both.campaign import ARMS, DAY, START, decide, decide_many, serve, start

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
PEOPLE, PRICES = [f"customer-{number}" for number in range(200)], {"none": 0, "five": 5, "ten": 10}
CAPPED = {"per_person": {"cost": 25, "reward": 4}, "budget": 1e6}


def sends(bandit, count, buys=("five", "ten"), **arguments):
    """What each person's offers were worth, a row a send."""
    given = (serve(bandit, len(PEOPLE), buys, people=PEOPLE, **arguments) for _ in range(count))
    return np.array([[PRICES[arm] for arm in arms] for arms in given])


def test_nobody_costs_more_than_their_cap_and_most_reach_it(kind, tmp_path):
    with start(kind, **CAPPED, store=tmp_path / "shop.db") as bandit:
        first = sends(bandit, 2)
    with type(bandit).reopen(tmp_path / "shop.db") as bandit:
        costs = first.sum(axis=0) + sends(bandit, 12).sum(axis=0)
        books = bandit.operator_view()
    assert costs.max() == 25 and np.median(costs) == 25
    assert (books.spent, books.returned) == (costs.sum(), 0) and books.at_own_cap > 1000


def test_an_offer_that_is_not_taken_up_frees_the_cap_unless_arms_are_public(kind):
    offered = sends(start(kind, **CAPPED), 12, buys=(), allowed=["ten"]).sum(axis=0)
    assert offered.max() == 20 if kind == "budgeted" else offered.max() > 25
    exact = sends(start(kind, **CAPPED, privacy=None), 12, buys=(), allowed=["ten"]).sum(axis=0)
    assert exact.max() > 25


def test_open_offers_and_those_earlier_in_the_same_list_count_at_their_worst(kind):
    now = [START]
    bandit = start(kind, **CAPPED, deadline=DAY, clock=lambda: now[0])
    arms = [arm for _ in range(3) for arm in decide_many(bandit, 100, people=["ann"] * 100)[1]]
    assert 0 < sum(map(PRICES.get, arms)) <= 25


def test_only_the_covered_visits_are_learnt(kind):
    def estimates(later):
        bandit = start(kind, per_person={"cost": 1000}, budget=1e7, cost_per_reward=None, **fixed)
        sends(bandit, 1)
        sends(bandit, 3, buys=later)
        bandit.finish()
        return bandit.estimates()

    fixed = {"cost_range": {"five": (5, 5), "ten": (10, 10)}}
    assert estimates(()) == estimates(ARMS)


@pytest.mark.parametrize(("cap", "counted"), [(10, 10), (4, 4)])
def test_the_readout_counts_each_visit_up_to_the_cap_on_reward(kind, cap, counted):
    costs = {"cost_per_reward": None, "cost_range": {"five": (1, 1), "ten": (1, 1)}}
    caps = {"per_person": {"cost": 99, "reward": cap}, "budget": 1e6}
    bandit, bought = start(kind, privacy=None, holdout=0.5, **caps, **costs), np.zeros(len(PEOPLE))
    for _ in range(10):
        bought += np.array(serve(bandit, len(PEOPLE), people=PEOPLE)) != "none"
    bandit.finish()
    readout = bandit.readout()
    assert readout.extra_reward.value == pytest.approx(np.minimum(bought, counted).sum())
    assert (readout.covered.decisions, readout.covered.visits) == (2000, None)


def test_one_person_moves_each_total_by_no_more_than_its_sensitivity(kind):
    def totals(visits_that_buy):
        bandit = start(kind, **CAPPED, holdout=0.01, privacy=qa.Privacy(1.0))
        engine, seen = bandit._engine, []
        for visit in range(60):
            decision = decide(bandit, person="ann", allowed=["five"])
            bandit.feedback(decision.id, 0.3 * (visit in visits_that_buy))
            arrays = [engine.holdout.totals().arrays[2], engine.budget.funds().total]
            seen.append([array[1] if len(array) else 0 for array in arrays])
        return np.diff(seen, axis=0, prepend=0), bandit.guarantee

    (early, guarantee), (late, _) = totals(range(30)), totals(range(30, 60))
    stated = {part.purpose: part.sensitivity for part in guarantee.mechanisms}
    moved = np.abs(early - late).sum(axis=0)
    assert 0 < moved[0] <= stated["the campaign's total reward, at the finish"]
    assert moved[1] <= stated.get("the spend", 0)


def test_without_it_those_who_went_without_are_counted_and_the_remedy_is_named(kind):
    bandit = start(kind)
    sends(bandit, 1)
    with pytest.warns(QuietarmWarning, match="per_person="):
        assert not sends(bandit, 2).any()
    assert bandit.operator_view().returned == 400
    assert "Some visits got the control" in " ".join(bandit.progress().warnings)


def test_a_warm_start_does_not_use_up_the_offers(kind):
    bandit = start(kind, **CAPPED)
    told = {"contexts": np.zeros((200, 1))} if kind != "budgeted" else {}
    bandit.warm_start(arms=ARMS[:2] * 100, rewards=[0, 1] * 100, people=PEOPLE, **told)
    assert np.mean(sends(bandit, 1) > 0) > 0.5


@pytest.mark.parametrize("caps", [None, {"cost": 10}])
def test_whoever_refuses_a_batch_is_named(kind, caps):
    prices = {"cost_per_reward": dict.fromkeys(ARMS, 10)}
    bandit = start(kind, control=None, per_person=caps, **prices)
    serve(bandit, 1, buys=ARMS, people=["ann"])
    with pytest.raises(VisitsUsed, match="'ann', in row 2 of the batch"):
        decide_many(bandit, 3, people=["bob", "cy", "ann"])
    assert len(decide_many(bandit, 2, people=["bob", "cy"])[0]) == 2


def test_a_stranger_is_a_new_person_with_the_same_cap(kind):
    arms = decide_many(start(kind, per_person={"cost": 5}), 300)[1]
    assert "five" in arms and "ten" not in arms


def test_an_erased_person_keeps_what_they_have_cost(kind):
    bandit = start(kind, per_person={"cost": 5}, budget=1e6)
    offered = sends(bandit, 1)[0] > 0
    for person in PEOPLE:
        bandit.erase(person)
    assert offered.any() and not sends(bandit, 2)[:, offered].any()


def test_a_set_stays_within_the_cap():
    groups = qa.Partition({"banner": ["plain", "sale"], "basket": ["nothing", "shipping"]})
    bandit = qa.ContextualBandit(
        dim=1,
        constraint=groups,
        control=["plain", "nothing"],
        cost_range={"sale": (4, 4), "shipping": (3, 3)},
        budget=1e6,
        per_person={"cost": 12},
        privacy=None,
    )
    prices, costs = {"sale": 4, "shipping": 3}, np.zeros(len(PEOPLE))
    for _ in range(9):
        sets = bandit.decide_many(contexts=np.zeros((200, 1)), people=PEOPLE).arms
        costs += [sum(prices.get(arm, 0) for arm in arms) for arms in sets]
    assert 9 < costs.max() <= 12 and bandit.operator_view().spent == costs.sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"per_person": {"cost": 4}}, "the cheapest offer can cost 5"),
        ({"per_person": {"reward": 4}}, 'needs a "cost"'),
        ({"per_person": {"costs": 24}}, "Did you mean 'cost'"),
        ({"per_person": {"cost": -1}}, "above zero"),
        ({"per_person": 24}, "per_person"),
    ],
)
def test_bad_caps_are_refused(kind, settings, message):
    with pytest.raises(InvalidInput, match=message):
        start(kind, **settings)


def test_devices_that_add_their_own_noise_are_refused():
    with pytest.raises(InvalidInput, match="each visit spends its own epsilon"):
        start("budgeted", privacy=qa.LocalPrivacy(1.0), per_person={"cost": 25})


def test_new_money_after_the_stop_never_tests_the_same_holds_again():
    for reserve in ("worst", "expected"):
        bandit = start("contextual", per_person={"cost": 100}, budget=5000, reserve=reserve)
        bandit.top_up(500)
        sends(bandit, 9)
        while not bandit.progress().stopped:
            serve(bandit, 1)
        if reserve == "worst":
            with pytest.raises(InvalidInput, match="more privacy on the people who came back"):
                bandit.top_up(5000)
        else:
            bandit.top_up(5000)
        assert bandit.progress().stopped == (reserve == "worst")
