"""Starting from a user's predictions, taking the model away, and richer features."""

import json

import numpy as np
import pandas as pd
import pytest

import quietarm as qa
from benchmarks.generators import messages
from benchmarks.populations import arrivals, lift, seeded, serve
from quietarm.settings.features import Features

FEATURES = {
    "age": (20, 80),
    "sex": ["f", "m"],
    "text": {"vector": 2, "max_norm": 2},
    "both": {"interaction": ["age", "sex"]},
}
PERSON = {"age": 65, "sex": "m", "text": [3, 4]}


def guided(**settings):
    return seeded(0, **{"dim": 1, "arms": ["a", "b"], "predictions": True} | settings)


def lift_with(change, people):
    features, chances = messages(1)
    bandit, visitors = guided(dim=8, arms=range(4), horizon=people), arrivals(1, 20_000, people)
    arms = serve(bandit, features, chances, visitors, predicted=change(chances), step=500)
    return lift(chances, visitors[0], arms)


def test_good_predictions_are_followed_and_reversed_ones_are_not():
    assert lift_with(lambda chances: chances, 5000) > 0.99
    assert lift_with(lambda chances: 0.2 - chances, 60_000) > 0.55


def test_predictions_come_by_name_or_in_order_and_are_clipped():
    bandit, table = guided(), {"b": [0.1, 7.0], "a": [0.2, -3.0]}
    rows = [{"a": 0.2, "b": 0.1}, {"b": 7, "a": -3}]
    for predicted in (table, pd.DataFrame(table), rows, [[0.2, 0.1], [-3, 7]]):
        made = bandit.decide_many(contexts=[[0], [0]], predicted=predicted)
        assert made.arms.tolist() == ["a", "b"]
    assert bandit.decide(context=[0], predicted=pd.Series({"b": 0.9, "a": 0.1})).arm == "b"
    shared = guided(arms=None)
    assert shared.decide(actions=[[0], [1], [0]], predicted=[0.1, 0.1, 0.5]).arm == 2
    assert "predictions was fitted" in str(bandit.guarantee)


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (None, "pass predicted="),
        ([0.1], r"shape \(1,\)"),
        ({"a": 0.1}, "lacks arm 'b'"),
        ({"a": 0.1, "b": 0.1, "c": 0.1}, "does not belong"),
        ([0.1, np.nan], "arm 'b' is nan"),
        ([np.inf, 0.1], "arm 'a' is inf"),
        (["high", "low"], "must hold numbers"),
    ],
)
def test_bad_predictions_are_refused(predicted, message):
    bandit = guided()
    with pytest.raises(qa.InvalidInput, match=message):
        bandit.decide(context=[0], predicted=predicted)
    assert bandit.progress().decisions == 0


def test_predictions_must_have_been_promised_and_belong_to_a_key():
    with pytest.raises(qa.InvalidInput, match="predictions=True"):
        guided(predictions=False).decide(context=[0], predicted=[0.1, 0.2])
    bandit = guided()
    bandit.decide(context=[0], predicted=[0.1, 0.2], key="k")
    with pytest.raises(qa.QuietarmError, match="key"):
        bandit.decide(context=[0], predicted=[0.2, 0.1], key="k")


@pytest.mark.parametrize("policy", ["auto", "toeplitz-thompson"])
def test_a_model_scores_people_in_the_rewards_units(policy):
    ages = np.linspace(20, 80, 4000)
    bandit = seeded(
        0, None, features={"age": (20, 80)}, arms=["x"], reward_range=(10, 30), policy=policy
    )
    bandit.warm_start(contexts={"age": ages}, arms=["x"] * 4000, rewards=15 + ages / 10)
    model = qa.Model.from_json(bandit.model().to_json())
    assert model.predict({"age": [30, 70]})[:, 0] == pytest.approx([18, 22], abs=0.1)
    assert model.arms == ("x",) and "age" in repr(model)


def test_a_model_of_a_correction_needs_the_predictions():
    bandit, predicted = guided(), np.array([[0.1, 0.3]])
    bandit.warm_start(contexts=[[0]], arms=["a"], rewards=[0], predicted=predicted)
    np.testing.assert_allclose(bandit.model().predict([[0]], predicted), predicted, atol=0.02)
    with pytest.raises(qa.InvalidInput, match="pass predicted="):
        bandit.model().predict([[0]])


def test_what_is_not_a_model_is_refused():
    record = json.loads(guided().model().to_json())
    changes = [{"quietarm_model": 2}, {"weights": [[1]]}, {"inputs": {}}, {"link": "probit"}]
    for text in ["model.json", "[]", "{}", None, *(json.dumps(record | c) for c in changes)]:
        with pytest.raises(qa.InvalidInput, match="not a quietarm model"):
            qa.Model.from_json(text)


def test_vectors_and_interactions_fill_their_places():
    features = Features(FEATURES)
    assert features.labels[3:] == ["text[0]", "text[1]", "age × sex=f", "age × sex=m"]
    expected = np.array([[0.5, 0, 1, 0.6, 0.8, 0, 0.5], [0, 1, 0, 0, 0, 0, 0]]) * features.factor
    people = [PERSON, {"age": None, "sex": "f", "text": None}]
    for table in (people, pd.DataFrame(people), {k: [p[k] for p in people] for k in PERSON}):
        np.testing.assert_allclose(features.encode_table(table), expected)
    assert Features(features.describe()).labels == features.labels


def test_an_interaction_is_learnt_stored_and_logged(tmp_path):
    generator = np.random.default_rng(0)
    age, sex = generator.uniform(20, 80, 3000), generator.choice(["f", "m"], 3000)
    rewards = 0.5 + (age - 50) * np.where(sex == "f", 0.005, -0.005)
    contexts = {"age": age, "sex": sex, "text": [[0, 0]] * 3000}
    with seeded(
        0, None, features=FEATURES, arms=["x"], store=tmp_path / "a.db", log=True
    ) as bandit:
        bandit.warm_start(contexts=contexts, arms=["x"] * 3000, rewards=rewards)
    with qa.ContextualBandit.reopen(tmp_path / "a.db") as bandit:
        weights = {each.feature: each.weight for each in bandit.estimates()}
        assert weights["age × sex=f"] - weights["age × sex=m"] == pytest.approx(0.01, rel=0.05)
        bandit.feedback(bandit.decide(context=PERSON).id, 1)
        assert bandit.operator_log()["text"].to_list() == ["[3.0, 4.0]"]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"vector": 0}, "its length"),
        ({"vector": 2, "range": (0, 1)}, "either a range or categories"),
        ({"interaction": ["age"]}, "two features"),
        ({"interaction": ["age", "agee"]}, "age"),
        ({"interaction": ["sex", "sex"]}, "twice"),
        ({"interaction": ["age", "both"]}, "cannot be|must be"),
    ],
)
def test_bad_declarations_are_refused(declaration, message):
    with pytest.raises(qa.InvalidInput, match=message):
        Features(FEATURES | {"more": declaration})


@pytest.mark.parametrize("text", [[1], [1, np.nan], "words", 3])
def test_a_bad_vector_is_refused(text):
    with pytest.raises(qa.InvalidInput, match="'text'"):
        Features(FEATURES).encode(PERSON | {"text": text})
