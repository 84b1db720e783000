"""A contextual bandit in production: its store, deadlines, keys and returning people."""

import numpy as np
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import Conflict, LimitReached
from quietarm.privacy.seeded import SeededNoise

SETTINGS = {"dim": 1, "arms": ["x", "y"], "privacy": qa.Privacy(5.0), "horizon": 60, "seed": 0}


def bandit(**settings):
    return qa.ContextualBandit(**SETTINGS | {"_noise": SeededNoise(new_stream(0))} | settings)


def step(site, **call):
    decision = site.decide(context=[1.0], **call)
    site.feedback(decision.id, reward=float(decision.arm == "y"))
    return decision


@pytest.mark.parametrize("policy", ["auto", "feducb", "zhou-chowdhury"])
def test_restarts_and_replicas_change_nothing(tmp_path, policy):
    settings = {"policy": policy, "allow_leaks": True}
    memory, store, noise = bandit(**settings), tmp_path / "site.db", SeededNoise(new_stream(0))
    with bandit(**settings, store=store, _noise=noise) as first:
        for _ in range(4):
            with qa.ContextualBandit.reopen(store, _noise=noise) as second:
                for site in (first, second, second, first, second):
                    assert step(site) == step(memory)
        assert first.estimates() == memory.estimates()


def test_a_store_keeps_arms_pauses_and_the_warm_start(tmp_path):
    features = {"z": (0, 1), "a": ["p", "q"]}
    settings = {"dim": None, "features": features, "store": tmp_path / "site.db"}
    with bandit(**settings) as site:
        site.add_arms(["new"])
        site.pause("x")
        site.warm_start(contexts=[{"z": 1, "a": "p"}], arms=["new"], rewards=[1], overlap=True)
        before = site.arms, site.progress(), site.guarantee, site.estimates()
    for reopen in (lambda: bandit(**settings), lambda: type(site).reopen(settings["store"])):
        with reopen() as site:
            assert (site.arms, site.progress(), site.guarantee, site.estimates()) == before
    with pytest.raises(qa.QuietarmError, match="features"):
        bandit(**settings | {"features": dict(reversed(features.items()))})


def test_a_key_makes_a_retry_safe():
    site = bandit()
    first = site.decide(context=[1], allowed=["x"], key="a")
    site.pause("x")
    assert site.decide(context=[1], allowed=["x"], key="a") == first
    with pytest.raises(Conflict):
        site.decide(context=[0.5], allowed=["x"], key="a")
    batches = [site.decide_many(contexts=[[1], [0]], key="b") for _ in range(2)]
    assert all(map(np.array_equal, *batches)) and site.progress().decisions == 3


def test_with_a_deadline_arrival_changes_nothing_public():
    def public(answering):
        now = [0.0]
        site, seen = bandit(deadline=10, clock=lambda: now[0]), []
        for second in range(70):
            now[0] = second
            decision = site.decide(context=[1.0])
            if decision.arm == "y" or answering:
                site.feedback(decision.id, reward=float(decision.arm == "y"))
            seen.append((decision, site.progress(), site.estimates()))
        assert "feedback arrives" not in str(site.guarantee) and site.progress().releases > 8
        return seen

    assert public(answering=True) == public(answering=False)
    assert "feedback arrives" in str(bandit().guarantee)


def test_later_visits_reach_no_release():
    def learnt(later_reward):
        site = bandit(privacy=qa.Privacy(500, visits=2), horizon=3)
        site.warm_start(contexts=[[1]], arms=["x"], rewards=[1], people=["ann"])
        made = site.decide_many(contexts=[[1]] * 3, allowed=["x"], people=["ann", "ann", None])
        site.feedback_many(made.ids, later_reward)
        return site.estimates()

    assert learnt([1, 0, 1]) == learnt([1, 1, 1]) != learnt([0, 1, 1])


def test_the_log_is_opt_in_and_holds_probabilities():
    with pytest.raises(qa.InvalidInput, match="log=True"):
        bandit().operator_log()
    site = bandit(log=True, default_reward=0.25, max_open=2)
    assert site.operator_log().is_empty()
    made = step(site), site.decide(context=[0.5], allowed=["y"])
    site.cancel(2)
    assert site.operator_log().rows() == [
        (1, made[0].arm, float(made[0].arm == "y"), 0.5, True, '["x", "y"]', 1.0),
        (2, "y", 0.25, 1.0, False, '["y"]', 0.5),
    ]
    with pytest.raises(LimitReached):
        site.decide_many(contexts=[[1]] * 3)


def test_summed_contexts_leave_the_store(tmp_path):
    with bandit(store=tmp_path / "site.db") as site:
        site.feedback(site.decide(context=[0.123456789]).id, reward=0.987654321)
    data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(np.float64(value).tobytes() in data for value in (0.123456789, 0.987654321))
