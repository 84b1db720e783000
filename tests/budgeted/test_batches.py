"""Many people at once, arrays as feedback, and each person's allowed arms."""

import numpy as np
import pytest

import quietarm as qa
from tests.budgeted.helpers import answer, make, snapshot

ONE = qa.Uniform(list("abc"), size=1)
SOME = qa.AnyOf(qa.Uniform(list("ab"), size=2), qa.Uniform(["c"], size=1))
FREE = {"a": (0, 1), "b": (0, 1), "c": (0, 0)}


def rows_for(decisions, rng):
    """Values for each decision's arms, as mappings and as an array that is filled up with NaN."""
    table = np.full((len(decisions), max(len(each.arms) for each in decisions)), np.nan)
    for row, each in zip(table, decisions, strict=True):
        row[: len(each.arms)] = rng.random(len(each.arms))
    pairs = zip(decisions, table.tolist(), strict=True)
    return [dict(zip(each.arms, row, strict=False)) for each, row in pairs], table


@pytest.mark.parametrize("policy", ["auto", "batched-thompson"])
@pytest.mark.parametrize("constraint", [ONE, qa.Uniform(list("abc"), size=2), SOME], ids=repr)
@pytest.mark.parametrize("priced", [False, True])
def test_arrays_mappings_and_single_calls_leave_the_same_state(constraint, policy, priced):
    settings = {"cost_range": None, "cost_per_reward": 0.5} if priced else {}
    bandits = [make(constraint, seed=3, policy=policy, **settings) for _ in range(3)]
    rng = np.random.default_rng(0)
    for _ in range(4):
        decisions, *others = (bandit.decide_many(200) for bandit in bandits)
        assert others == [decisions] * 2
        (rewards, earned), (costs, paid) = rows_for(decisions, rng), rows_for(decisions, rng)
        ids, costs, paid = (
            [each.id for each in decisions],
            *([None] * 2 if priced else (costs, paid)),
        )
        bandits[0].feedback_many(np.array(ids), rewards=earned, costs=paid)
        bandits[1].feedback_many(ids, rewards=rewards, costs=costs)
        for row, id in enumerate(ids):
            bandits[2].feedback(id, rewards=rewards[row], costs=costs and costs[row])
        bandits[2].feedback_many(ids, rewards=earned, costs=paid)  # a repeat, so it does nothing
    assert bandits[0].progress().releases
    assert snapshot(bandits[0]) == snapshot(bandits[1]) == snapshot(bandits[2])


def test_bad_rows_of_an_array_are_refused_and_the_rest_are_taken():
    bandit = make(ONE)
    ids = [each.id for each in bandit.decide_many(5)]
    rewards, costs = [1, np.nan, 0, np.inf, True], np.array([0.5, 0.5, 1.5, 0.5, 1 + 2e-16])
    with pytest.raises(qa.InvalidInput) as error:
        bandit.feedback_many(ids, rewards=rewards, costs=costs)
    assert list(error.value.refused) == [2, 3, 4] and bandit.operator_view().spent == 1.5


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        (np.ones(2), "has 1 numbers, for the arms"),
        (np.ones((2, 3)), "has 3 numbers, for the arms"),
        (np.ones((3, 2)), "2 ids, 3 rewards"),
        (np.ones((2, 2, 2)), "has shape"),
        (["yes", "no"], "must hold numbers"),
    ],
)
def test_an_array_of_the_wrong_shape_changes_nothing(rewards, message):
    bandit = make()
    bandit.decide_many(2)
    before = snapshot(bandit)
    with pytest.raises(qa.InvalidInput, match=message):
        bandit.feedback_many([1, 2], rewards=rewards, costs=np.ones((2, 2)))
    assert snapshot(bandit) == before


@pytest.mark.parametrize("stop", ["private", "exact"])
def test_large_batches_spend_nearly_all_and_never_more(stop):
    bandit = make(ONE, seed=1, stop=stop, budget=20_000)
    while not bandit.progress().stopped:
        try:
            ids = [each.id for each in bandit.decide_many(5000)]
        except qa.BudgetExhausted:
            break
        view = bandit.operator_view()
        assert view.spent + view.reserved <= 20_000
        bandit.feedback_many(ids, rewards=np.ones(len(ids)), costs=np.full(len(ids), 0.7))
    unspent = 1 - bandit.operator_view().spent / 20_000
    # Open decisions may always hold a hundredth of the budget, and so trip the stop that early.
    assert 0 <= unspent <= 0.01 + (bandit.guarantee.expected_unspent or 0)


@pytest.mark.parametrize("policy", ["auto", "batched-thompson", "opbm", "random"])
def test_nobody_gets_an_arm_that_they_are_not_allowed(policy):
    bandit, rng = make(qa.Uniform(list("abcde"), size=2), policy=policy), np.random.default_rng(0)
    for _ in range(5):
        masks = rng.random((60, 5)) < 0.5
        masks[~masks.any(axis=1), 0] = True
        for decision, mask in zip(bandit.decide_many(60, allowed=masks), masks, strict=True):
            assert set(decision.arms) <= set(np.array(list("abcde"))[mask])
            assert len(decision.arms) == min(2, mask.sum())
            answer(bandit, decision)
    assert bandit.decide(allowed=["e"]).arms == ("e",)
    assert "allowed=" in str(bandit.guarantee)


def test_those_who_may_not_have_the_best_arm_get_the_next_best():
    bandit, rng, given = make(ONE, seed=0, budget=4000), np.random.default_rng(0), []
    for turn in range(6000):
        decision = bandit.decide(allowed=["b", "c"] if turn % 2 else None)
        chance = {"a": 0.8, "b": 0.2, "c": 0.5}[decision.arms[0]]
        answer(bandit, decision, reward=rng.random() < chance)
        given += decision.arms
    assert given[3000::2].count("a") > 1350 and given[3001::2].count("c") > 1350


def test_a_person_with_no_arm_is_refused_with_their_batch_or_gets_the_control():
    bandit = make(ONE)
    bandit.pause("a")
    before = snapshot(bandit)
    with pytest.raises(qa.InvalidInput, match=r"leaves no arm in row 1"):
        bandit.decide_many(2, allowed=[["b"], ["a"]])
    with pytest.raises(qa.InvalidInput, match=r"Did you mean|not one of|no arm"):
        bandit.decide(allowed=["bb"])
    assert snapshot(bandit) == before and not bandit.progress().decisions
    for horizon in (None, 100):
        controlled = make(ONE, cost_range=FREE, control="c", horizon=horizon)
        assert controlled.decide(allowed=[]).arms == ("c",)
        assert controlled.operator_view().unfunded == 0


def test_an_arm_that_reaches_its_cap_within_a_batch_is_not_given_again():
    plain = make(ONE, arm_caps={"a": 3})
    assert len(plain.decide_many(10, allowed=["a"])) == 3
    controlled = make(ONE, cost_range=FREE, control="c", arm_caps={"a": 3})
    given = [each.arms[0] for each in controlled.decide_many(10, allowed=["a"])]
    assert sorted(given) == ["a"] * 3 + ["c"] * 7  # A list that may run short is shuffled.


def test_a_key_is_tied_to_what_was_allowed():
    bandit = make(ONE)
    first = bandit.decide(key="k", allowed={"b", "c"})
    assert bandit.decide(key="k", allowed=[False, True, True]) == first
    with pytest.raises(qa.InvalidInput, match="different request"):
        bandit.decide(key="k", allowed=["a"])


@pytest.mark.parametrize("allowed", [None, ["b"]])
def test_logged_chances_are_the_frequencies(allowed):
    settings = {"cost_range": FREE, "control": "c", "holdout": 0.2, "horizon": 6000, "log": True}
    bandit = make(ONE, budget=1500, seed=0, **settings)
    for _ in range(30):
        ids = [each.id for each in bandit.decide_many(100, allowed=allowed)]
        bandit.feedback_many(ids, rewards=np.ones(len(ids)), costs=np.zeros(len(ids)))
    log = bandit.operator_log()
    assert log["propensity"].min() > 0 and log["propensity"].max() <= 1
    # The control always has some chance, so weighting its rows by one over it counts everybody.
    weights = 1 / log.filter(arm="c")["propensity"].to_numpy()
    assert abs(weights.sum() - 3000) < 4 * np.sqrt((weights**2).sum())
    assert not allowed or set(log["arm"]) == {"b", "c"}
