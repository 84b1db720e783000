"""A set of offers for each person."""

from collections import Counter

import numpy as np
import pytest

import quietarm as qa

SLOTS = {"top": ["a0", "a1", "a2"], "side": ["b0", "b1"]}
PARTITION = qa.Partition(SLOTS)
ARMS = list(PARTITION.arms)
PRICES = {"a0": 0, "a1": 2, "a2": 4, "b0": 0, "b1": 3}


def offers(**settings):
    usual = {"dim": 1, "constraint": PARTITION, "privacy": None, "horizon": 6000, "seed": 1}
    return qa.ContextualBandit(**usual | settings)


def teach(bandit, batches=20, size=200):
    """a1 works where x > 0 and a2 where x < 0; b1 works for everyone."""
    generator = np.random.default_rng(0)
    for _ in range(batches):
        x = generator.uniform(-1, 1, (size, 1))
        made = bandit.decide_many(contexts=x)
        rewards = []
        for value, arms in zip(x[:, 0], made.arms, strict=True):
            chances = {"a1": 0.4 + 0.35 * value, "a2": 0.4 - 0.35 * value, "b1": 0.6}
            rewards.append({arm: float(generator.random() < chances.get(arm, 0.2)) for arm in arms})
        bandit.feedback_many(made.ids, rewards=rewards)


def test_each_person_gets_the_set_that_suits_them():
    bandit = offers()
    teach(bandit)
    assert bandit.decide(context=[0.8]).arms == ("a1", "b1")
    assert bandit.decide(context=[-0.8]).arms == ("a2", "b1")
    assert bandit.decide(context=[0.8], allowed=["a0", "a2", "b0"]).arms[1] == "b0"


@pytest.mark.parametrize(
    "constraint",
    [
        qa.Uniform(range(5), size=2),
        qa.Graphic({0: (0, 1), 1: (1, 2), 2: (0, 2), 3: (2, 3)}),
        qa.Matroid(range(4), lambda arms: len(set(arms) & {0, 1}) < 2),
    ],
)
def test_sets_are_feasible_under_every_kind_of_matroid(constraint):
    made = offers(constraint=constraint).decide_many(contexts=np.ones((200, 1)))
    assert len(set(made.arms)) > 1 and all(map(constraint.is_feasible, set(made.arms)))


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_a_set_is_drawn_with_the_probability_that_it_carries(holdout):
    bandit = offers(control=["a0", "b0"], holdout=holdout)
    made = bandit.decide_many(contexts=np.ones((20_000, 1)))
    stated, counts = dict(zip(made.arms, made.probabilities, strict=True)), Counter(made.arms)
    assert sum(stated.values()) == pytest.approx(1)
    assert all(counts[arms] / 20_000 == pytest.approx(stated[arms], abs=0.015) for arms in stated)
    each = [sum(chance for arms, chance in stated.items() if arm in arms) for arm in ARMS]
    np.testing.assert_allclose(bandit.probabilities(contexts=[[1.0]])[0], each)


def test_a_budget_is_spread_over_the_horizon_and_never_passed():
    bandit = offers(budget=3000, cost_per_reward=PRICES, control=["a0", "b0"], horizon=4000)
    teach(bandit, batches=100, size=20)
    assert 1100 < bandit.operator_view().spent < 1900
    teach(bandit, batches=120, size=20)
    assert 2800 < bandit.operator_view().spent <= 3000
    assert bandit.decide(context=[0.5]).arms == ("a0", "b0")


def test_a_stored_campaign_carries_on(tmp_path):
    ranges = {arm: (0, price) for arm, price in PRICES.items()}
    with offers(store=tmp_path / "a.db", budget=500, cost_range=ranges, log=True) as bandit:
        first = bandit.decide(context=[0.5], key="k")
    with qa.ContextualBandit.reopen(tmp_path / "a.db") as bandit:
        assert bandit.decide(context=[0.5], key="k") == first
        answer = {
            "rewards": dict.fromkeys(first.arms, 1),
            "costs": {a: PRICES[a] for a in first.arms},
        }
        bandit.feedback(first.id, **answer)
        bandit.feedback(first.id, **answer)
        assert bandit.operator_view().spent == sum(answer["costs"].values())
        assert bandit.operator_log()["reward"].to_list() == [2.0]


def test_an_erased_decision_still_books_its_cost():
    bandit = offers(budget=500, cost_per_reward=PRICES)
    made = bandit.decide(context=[0.5], allowed=["a2", "b1"], person="ann")
    bandit.erase("ann")
    bandit.feedback(made.id, rewards={"a2": 1, "b1": 1})
    assert bandit.operator_view().spent == 7


def test_bad_input_changes_nothing():
    bandit = offers(budget=500, cost_per_reward=PRICES)
    made = bandit.decide(context=[0.5], allowed=["a1", "b1"])
    for rewards, costs, message in [
        (1.0, None, "must map each arm"),
        ({"a1": 1}, None, "lacks arm 'b1'"),
        ({"a1": 1, "b1": 1, "b0": 1}, None, "does not belong"),
        ({"a1": 1, "b1": -1}, None, "negative"),
        ({"a1": 1, "b1": 1}, {"a1": 2, "b1": 0}, "cost_per_reward makes it 3"),
    ]:
        with pytest.raises(qa.InvalidInput, match=message):
            bandit.feedback(made.id, rewards=rewards, costs=costs)
    assert bandit.operator_view().open == 1
    for settings, message in [
        ({"arms": ["x"]}, "Leave arms out"),
        ({"control": ["a0", "a1"]}, "does not allow the control"),
        ({"policy": "toeplitz-thompson"}, "cannot work with a constraint"),
        ({"options": {"uniform": 0.1}}, "single arms"),
    ]:
        with pytest.raises(qa.InvalidInput, match=message):
            offers(**settings)


def test_sites_learn_sets_together():
    sites = qa.Federation(2, dim=1, constraint=PARTITION, privacy=None, horizon=3000).sites
    teach(sites[0])
    assert sites[1].probabilities(contexts=[[0.8]])[0, [1, 4]].min() > 0.9
