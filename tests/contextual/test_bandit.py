"""`ContextualBandit` as a user meets it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import Conflict, UnsafeUse
from quietarm.privacy.seeded import SeededNoise

FEATURES = {"age": (20, 80), "pay": {"range": (0, 1e6), "missing": "flag"}, "city": ["A", "B"]}
PERSON = {"age": 63, "pay": None, "city": "B"}


def private(epsilon=1.0, **settings):
    noise = SeededNoise(new_stream(1))
    return qa.ContextualBandit(privacy=qa.Privacy(epsilon), seed=1, _noise=noise, **settings)


def teach(site, rewards, batches=40, size=100, context=(1.0,)):
    for _ in range(batches):
        made = site.decide_many(contexts=[context] * size)
        site.feedback_many(made.ids, [rewards[arm] for arm in made.arms])
    return made


def test_it_learns_with_secure_noise_and_no_horizon():
    site = qa.ContextualBandit(dim=1, arms=["x", "y"], privacy=qa.Privacy(1.0))
    assert (teach(site, {"x": 0, "y": 1}, size=500).arms == "y").mean() > 0.8
    assert site.progress().releases > 15


def test_the_linear_policy_keeps_deciding_past_its_horizon_without_releasing():
    site = private(dim=1, arms=["x", "y"], horizon=2000, policy="toeplitz-thompson")
    teach(site, {"x": 0, "y": 1}, batches=20)
    learnt = site.estimates()
    teach(site, {"x": 1, "y": 0}, batches=20)
    assert site.estimates() == learnt and site.progress().next_release is None


def test_a_decision_carries_the_probability_that_it_was_drawn_with():
    site = private(5, dim=1, arms=[7, 8, 9], options={"uniform": 0.3})
    teach(site, {7: 0.4, 8: 0.5, 9: 0.6}, batches=3)
    chances = site.probabilities(contexts=[[1.0]])[0]
    made = site.decide_many(contexts=np.ones((20_000, 1)))
    assert chances.sum() == pytest.approx(1) and 0.1 <= round(chances.min(), 12) < 0.3
    assert (made.probabilities == chances[made.arms - 7]).all()
    np.testing.assert_allclose(np.bincount(made.arms - 7) / 20_000, chances, atol=0.015)
    assert site.progress().decisions == 20_300


def test_batches_and_single_calls_agree():
    actions = np.random.default_rng(0).normal(size=(30, 10, 4, 3))
    one, many = (private(5.0, dim=3, horizon=300, reward_range=(-1, 1)) for _ in range(2))
    for batch in actions:
        made, singles = many.decide_many(actions=batch), [one.decide(actions=a) for a in batch]
        assert singles == list(zip(*made, strict=True))
        rewards = batch[np.arange(10), made.arms, 0]
        many.feedback_many(made.ids, rewards)
        for decision, reward in zip(singles, rewards, strict=True):
            one.feedback(decision.id, reward=reward)
    assert one.estimates() == many.estimates()


def test_allowed_actions_may_change_at_each_call():
    site = private(dim=1, arms=["x", "y", "z"])
    assert site.decide(context=[1], allowed=["y"])[1:] == ("y", 1.0)
    assert site.decide_many(contexts=[[1], [1]], allowed=[["z"], ["x"]]).arms.tolist() == ["z", "x"]
    mask = np.eye(3, dtype=bool)
    assert site.decide_many(contexts=np.ones((3, 1)), allowed=mask).arms.tolist() == list("xyz")
    assert private(dim=2).decide(actions=np.eye(2), allowed=[1]).arm == 1
    assert len(site.decide_many(contexts=[]).ids) == 0


def test_estimates_are_in_the_users_units():
    site = qa.ContextualBandit(
        features={"age": (20, 80)}, arms=["x"], privacy=None, reward_range=(0, 100), horizon=3000
    )
    ages = np.random.default_rng(0).uniform(20, 80, 3000)
    site.feedback_many(site.decide_many(contexts={"age": ages}).ids, 5 + 0.5 * ages)
    slope, middle = site.estimates()
    assert (slope.weight, middle.weight) == pytest.approx((0.5, 30), rel=0.01)
    assert slope.low < 0.5 < slope.high and middle.feature == "intercept"


def test_private_intervals_cover_the_truth():
    rows, covered = np.random.default_rng(0).uniform(-0.5, 0.5, (3000, 3)), []
    for seed in range(40):
        site = qa.ContextualBandit(
            dim=3, privacy=qa.Privacy(1), reward_range=(-1, 1), _noise=SeededNoise(new_stream(seed))
        )
        site.warm_start(actions=rows, rewards=rows @ [0.8, 0, -0.4])
        covered += [
            e.low < w < e.high for e, w in zip(site.estimates(), [0.8, 0, -0.4], strict=True)
        ]
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, list])
def test_named_features_come_from_frames_too(frame):
    site = private(features=FEATURES, arms=["x", "y"], log=True)
    people = [PERSON, {"age": 500, "pay": 3.5, "city": "A"}]
    site.feedback_many(site.decide_many(contexts=frame(people)).ids, [1, 0])
    assert site.operator_log().select(list(FEATURES)).to_dicts() == people


def test_a_row_of_a_frame_and_the_narrowest_range_work():
    site = private(features={"a": (0, 5e-324), "b": (0, 1)}, arms=["x"])
    assert site.decide(context=pd.Series({"a": 0, "b": np.nan})).arm == "x"


def test_named_features_describe_actions():
    site = private(features={"price": (0, 10)}, log=True)
    decision = site.decide(actions=[{"price": 2}, {"price": 7}])
    site.decide_many(actions=[[{"price": 2}, {"price": None}]] * 3)
    site.cancel(decision.id)
    row = site.operator_log().row(0, named=True)
    assert (row["price"], row["answered"]) == ([2, 7][decision.arm], False)


@pytest.mark.parametrize(
    ("settings", "call", "message"),
    [
        ({"dim": 3}, {"actions": np.ones((4, 1))}, "shape"),
        ({"dim": 3}, {"actions": np.ones(3)}, "shape"),
        ({"dim": 3}, {"actions": []}, "empty"),
        ({"dim": 3}, {"actions": np.ones((0, 3))}, "empty"),
        ({"dim": 2}, {"actions": [[1, np.nan]]}, "NaN"),
        ({"dim": 2}, {"actions": [[1, None]]}, "NaN"),
        ({"dim": 2}, {"actions": np.ma.array([[1, 2]], mask=[[0, 1]])}, "NaN"),
        ({"dim": 2}, {"actions": [[1, "2"]]}, "numbers"),
        ({"dim": 2}, {"actions": [[1, 2], [3]]}, "equal length"),
        ({"dim": 2}, {"context": [1, 2]}, "pass actions="),
        ({"dim": 2, "arms": ["x"]}, {"context": [1]}, "shape"),
        ({"dim": 2, "arms": ["x"]}, {"context": 1.0}, "shape"),
        ({"dim": 2, "arms": ["x"]}, {"context": [np.inf, 0]}, "infinity"),
        ({"dim": 1, "arms": ["x"]}, {"context": [1], "allowed": []}, "no action"),
        ({"dim": 1, "arms": ["x"]}, {"context": [1], "allowed": [True, True]}, "2 booleans"),
        ({"dim": 1, "arms": ["x"]}, {"context": [1], "allowed": "x"}, "list"),
        ({"dim": 1, "arms": ["call"]}, {"context": [1], "allowed": ["cal"]}, "mean 'call'"),
        ({"dim": 1, "arms": ["x"]}, {"context": [1], "person": 1.5}, "person"),
        ({"features": FEATURES, "arms": ["x"]}, {"context": [1, 2]}, "named"),
        ({"features": FEATURES, "arms": ["x"]}, {"context": {"age": 1}}, "Pass None"),
        ({"features": FEATURES, "arms": ["x"]}, {"context": PERSON | {"agee": 1}}, "mean 'age'"),
        ({"features": FEATURES, "arms": ["x"]}, {"context": PERSON | {"city": "C"}}, "'city'"),
        ({"features": FEATURES, "arms": ["x"]}, {"context": PERSON | {"age": np.inf}}, "finite"),
    ],
)
def test_a_bad_decision_is_refused_and_changes_nothing(settings, call, message):
    site = private(**settings)
    with pytest.raises(qa.InvalidInput, match=message):
        site.decide(**call)
    assert site.progress().decisions == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": None}, "either dim"),
        ({"dim": 0}, "dim"),
        ({"dim": 10**6}, "fewer features"),
        ({"arms": ["x", "x"]}, "only once"),
        ({"arms": "xy"}, "list"),
        ({"privacy": 1.0}, "Privacy"),
        ({"privacy": qa.Privacy(1, delta=0)}, "delta"),
        ({"privacy": qa.Privacy(1, unit="arm")}, "person"),
        ({"policy": "linucb"}, "no noise"),
        ({"policy": "feducb"}, "horizon"),
        ({"options": {"sync": 3}}, "mean 'syncs'"),
        ({"options": {"uniform": 2}}, "from 0 to 1"),
        ({"default_reward": 2}, "reward_range"),
        ({"dim": None, "features": {"a": (3, 1)}}, "low end"),
        ({"dim": None, "features": {"a": {"range": (0, 1), "mising": "flag"}}}, "mean 'missing'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(qa.InvalidInput, match=message):
        qa.ContextualBandit(**{"dim": 2, "privacy": qa.Privacy(1.0)} | settings)


def test_a_misshapen_batch_is_refused_whole_and_a_gap_alone():
    site = private(dim=1)
    ids = site.decide_many(actions=np.ones((3, 2, 1))).ids
    for bad in ([1, 1], [[1], [1], [1]], 1):
        with pytest.raises(qa.InvalidInput):
            site.feedback_many(ids, bad)
    assert site.progress().closed == 0
    with pytest.raises(qa.InvalidInput, match=r"rewards\[1\].*except for id 2"):
        site.feedback_many(ids, [0.0, np.nan, 1])
    assert site.progress().closed == 2
    site.feedback_many(ids, [-0.0, 1, 1])
    with pytest.raises(Conflict):
        site.feedback(2, reward=0.5)
    assert site.progress().closed == 3


@pytest.mark.parametrize("policy", ["auto", "linucb"])
@pytest.mark.parametrize(
    "actions", [np.zeros((3, 2)), [[1, 1], [2, 2], [-1, -1]], [[0.3, 0.1]], [[1e308, -1e308]] * 2]
)
def test_degenerate_features_work(actions, policy):
    site = (
        private(dim=2) if policy == "auto" else qa.ContextualBandit(2, privacy=None, policy=policy)
    )
    for step in range(100):
        decision = site.decide(actions=actions)
        assert 0 < decision.probability <= 1
        site.feedback(decision.id, reward=step % 2)
    assert site.probabilities(actions=[actions]).sum() == pytest.approx(1)
    assert np.isfinite([(e.low, e.high) for e in site.estimates()]).all()


def test_without_an_intercept_the_ranking_is_not_reversed():
    """Centring would make both rewards negative, and so favour the smaller feature."""
    site = private(dim=1, horizon=20_000)
    for _ in range(40):
        made = site.decide_many(actions=np.tile([[0.5], [1.0]], (500, 1, 1)))
        site.feedback_many(made.ids, 0.15 * (1 + made.arms))
    assert made.arms.all()


@pytest.mark.parametrize("policy", ["auto", "linucb"])
def test_a_million_updates_on_badly_scaled_features(policy):
    site = (
        private(dim=4) if policy == "auto" else qa.ContextualBandit(4, privacy=None, policy=policy)
    )
    actions = np.random.default_rng(0).normal(size=(50_000, 2, 4)) * [1e9, 1e9, 1, 1e-9]
    for _ in range(20):
        made = site.decide_many(actions=actions)
        rewards = actions[np.arange(50_000), made.arms, 0] > 0
        site.feedback_many(made.ids, rewards)
    assert (made.probabilities > 0).all() and (made.probabilities <= 1).all()
    assert rewards.mean() > 0.7
    assert np.isfinite([(e.low, e.high) for e in site.estimates()]).all()


def test_arms_can_be_paused_and_added():
    site = private(dim=1, arms=["x", "y"])
    teach(site, {"x": 0.1, "y": 0.6})
    site.pause("y")
    assert site.decide(context=[1])[1:] == ("x", 1.0) and site.progress().paused == ("y",)
    with pytest.raises(qa.InvalidInput, match="would leave nothing to play"):
        site.pause("x")
    site.resume("y")
    site.pause("x")
    before = site.guarantee
    site.add_arms(["new"])
    assert (teach(site, {"y": 0.6, "new": 0.9}, batches=100).arms == "new").mean() > 0.9
    assert site.guarantee == before


def test_a_warm_start_is_one_release_and_the_guarantee_counts_it():
    rows = {"contexts": np.ones((2000, 1)), "arms": ["x", "y"] * 1000, "rewards": [0, 1] * 1000}
    site, again = private(dim=1, arms=["x", "y"]), private(dim=1, arms=["x", "y"])
    with pytest.raises(qa.InvalidInput, match="1 rewards"):
        site.warm_start(**rows | {"rewards": [1]})
    site.warm_start(**rows)
    assert site.decide(context=[1])[1:] == ("y", 1.0)
    assert abs(site.estimates()[0].weight) > 1e-5, "the release must hold noise"
    assert site.guarantee.epsilon == 1 and "warm start" in str(site.guarantee)
    with pytest.raises(UnsafeUse):
        site.warm_start(**rows)
    again.warm_start(**rows, overlap=True)
    assert 1.4 < again.guarantee.epsilon < 1.5 and len(again.guarantee.mechanisms) == 2


def test_a_private_bandit_refuses_to_be_copied():
    for duplicate in (pickle.dumps, copy.copy, copy.deepcopy):
        with pytest.raises(UnsafeUse):
            duplicate(private(dim=2))
    plain = qa.ContextualBandit(dim=1, arms=["x", "y"], privacy=None)
    teach(plain, {"x": 0, "y": 1}, batches=2)
    assert pickle.loads(pickle.dumps(plain)).decide(context=[1]) == plain.decide(context=[1])


def test_threads_lose_nothing():
    site = qa.ContextualBandit(
        dim=1, arms=["x"], privacy=None, horizon=2000, policy="toeplitz-thompson"
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: teach(site, {"x": 1}, batches=100, size=5), range(4)))
    assert site._engine.learner.releases(0).moment.item() == 2000
