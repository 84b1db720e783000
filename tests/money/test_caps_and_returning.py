"""Caps on arms, and people who come back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import VisitsUsed
from quietarm.money.caps import ArmCaps, count_uses, needs_test
from quietarm.money.stop import private_stop
from quietarm.privacy.seeded import SeededNoise
from tests.money.campaigns import DAY, Campaign

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")


@pytest.mark.parametrize("privacy", [qa.Privacy(1.0), None])
def test_an_arm_never_passes_its_cap(start, place, privacy):
    campaign = start(arm_caps={"ten": 2_000}, budget=1e7, horizon=8_400, privacy=privacy, **place)
    given = [arm for _ in range(12) for arm in campaign.serve(700, rates=(0, 0.05, 0.9))[0]]
    exact = campaign.kind == "budgeted" or privacy is None
    assert (2_000 if exact else 1_700) <= given.count("ten") <= 2_000 and len(given) == 8_400
    assert campaign.bandit.progress().capped == ("ten",)
    assert privacy is None or (
        campaign.bandit.guarantee.epsilon,
        campaign.bandit.guarantee.delta,
    ) <= (1, 1e-6)


def test_sets_go_on_without_a_capped_arm_until_none_is_left():
    bandit = qa.BudgetedBandit(
        qa.Uniform([1, 2, 3], 2),
        budget=1e6,
        privacy=qa.Privacy(1.0),
        reward_range=(0, 1),
        cost_range=(0, 1),
        arm_caps={1: 0, "2": 5, 3: 40},
    )
    arms = [arm for decision in bandit.decide_many(100) for arm in decision.arms]
    assert [arms.count(arm) for arm in (1, 2, 3)] == [0, 5, 40]
    with pytest.raises(qa.HorizonReached, match="reached its cap"):
        bandit.decide()


@given(st.lists(st.lists(st.integers(0, 2), max_size=60), max_size=8), st.sampled_from([0, 3, 20]))
def test_private_counts_hold_their_caps_however_the_batches_fall(batches, epsilon):
    stop = private_stop(qa.Privacy(epsilon), 2, 1.0, 0.01) if epsilon else None
    caps, noise = ArmCaps(np.arange(2), np.array([10, 25]), stop), SeededNoise(new_stream(0))
    used = np.zeros(2)
    for wanted in (arm for batch in batches for arm in batch):
        if needs_test(caps.counts):
            caps.test(noise)
        arm = 2 if wanted in caps.closed else wanted
        count_uses(caps.counts, caps.places, caps.private, np.array([arm]))
        used += arm == np.arange(2)
    assert (used <= [10, 25]).all()
    assert epsilon or (used[caps.closed] == np.array([10, 25])[caps.closed]).all()


def test_with_features_everyone_needs_an_arm_that_cannot_run_out():
    settings = {"arms": ["a", "b"], "privacy": qa.Privacy(1.0)}
    with pytest.raises(qa.InvalidInput, match="caps every arm"):
        qa.ContextualBandit(1, arm_caps={"a": 5, "b": 5}, **settings)
    bandit = qa.ContextualBandit(1, arm_caps={"a": 500}, **settings)
    with pytest.raises(qa.InvalidInput, match="Only capped arms"):
        bandit.decide(context=[1], allowed=["a"])
    again = bandit.decide_many(contexts=np.ones((200, 1)), people=["ann"] * 200)
    assert set(again.arms[1:]) == {"b"} and set(again.probabilities[1:]) == {1}


def test_a_returning_person_gets_their_open_decision_at_no_cost(start, place):
    campaign = start(arms=["five", "ten"], returning="same", deadline=DAY, **place)
    ids, arms = campaign.ask(3, people=["ann", "bob", None])
    campaign.answer(ids[:1], arms[:1], [1])
    people = ["bob", "cy", "ann", None, "cy"]
    again = campaign.ask(5, people=people)
    assert again[0] == [2, 4, 1, 5, 4] and (again[1][0], again[1][2]) == (arms[1], arms[0])
    assert again[1][1] == again[1][4] and campaign.bandit.progress().decisions == 5
    campaign.bandit.finish()
    assert campaign.ask(1, people=["bob"]) == ([2], arms[1:2])


def test_a_closed_decision_is_not_given_again(start):
    for deadline in (None, DAY):
        campaign = start(arms=["five", "ten"], returning="same", deadline=deadline)
        campaign.answer(*campaign.ask(1, people=["ann"]), [1])
        campaign.now += DAY
        with pytest.raises(VisitsUsed):
            campaign.ask(1, people=["ann"])


def test_a_retry_with_returning_people_gets_the_first_reply():
    bandit = Campaign("contextual", returning="same", holdout=0.5, log=True).bandit
    first = [bandit.decide(context={"age": 30}, person=person) for person in range(20)]
    request = {"contexts": {"age": [50] * 21}, "people": [99, *range(20)], "key": "k"}
    for reply in (bandit.decide_many(**request), bandit.decide_many(**request)):
        assert list(zip(*reply, strict=True))[1:] == first and reply.ids[0] == 21
        assert reply.holdout[1:].tolist() == [each.holdout for each in first]
    bandit.erase(0)
    assert bandit.decide(context={"age": 30}, person=0).id == 22
