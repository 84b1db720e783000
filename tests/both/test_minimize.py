"""With minimize=True less is better, and every figure keeps the user's sign."""

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import InvalidInput
from tests.both.campaign import ARMS, decide_many, start

CHURN = {"none": 0.4, "five": 0.3, "ten": 0.1}
COSTS = {"cost_per_reward": None, "cost_range": {"five": (1, 1), "ten": (1, 1)}}


def run(bandit, scale=(0, 1)):
    random, given = np.random.default_rng(0), []
    for _ in range(40):
        ids, arms, _ = decide_many(bandit, 200, alike=False)
        left = random.random(200) < [CHURN[arm] for arm in arms]
        bandit.feedback_many(ids, scale[0] + (scale[1] - scale[0]) * left)
        given += arms
    bandit.finish()
    return given


@pytest.mark.parametrize("scale", [(0, 1), (-3, 7)])
def test_the_arm_with_least_wins_and_the_figures_say_so(kind, scale, tmp_path):
    settings = COSTS | {"holdout": 0.2, "horizon": 8000, "reward_range": scale}
    settings["options"] = {"exploration": 1.5}  # so that the other arms are measured too
    start(kind, minimize=True, store=tmp_path / "churn.db", **settings).close()
    with start(kind, minimize=True, store=tmp_path / "churn.db", **settings) as bandit:
        given, readout = run(bandit, scale), bandit.readout()
    span, ten = scale[1] - scale[0], readout.arms[ARMS.index("ten")]
    assert given[4000:].count("ten") > 2800
    assert readout.lift.low < -0.27 * span < readout.lift.high < 0
    assert ten.reward.low < scale[0] + 0.1 * span < ten.reward.high < scale[0] + 0.2 * span
    assert ten.chance_of_best > 0.9
    assert readout.cost_per_extra.low < 1 / (0.28 * span) < readout.cost_per_extra.high
    assert "did better than the holdout" in readout.headline()


@pytest.mark.parametrize(
    "settings",
    [{}, {"predictions": True}, {"policy": "toeplitz-thompson"}],
    ids=["logistic", "predictions", "linear"],
)
def test_a_model_and_its_weights_keep_the_sign(settings):
    random = np.random.default_rng(0)
    x, arms = random.random(20_000), random.choice(["a", "b"], 20_000)
    rates = np.column_stack([0.2 + 0.4 * x, np.full(len(x), 0.4)])
    told = {"predicted": rates} if "predictions" in settings else {}
    bandit = qa.ContextualBandit(
        features={"x": (0, 1)}, arms=["a", "b"], privacy=None, minimize=True, log=True, **settings
    )
    churned = random.random(len(x)) < np.where(arms == "a", *rates.T)
    bandit.warm_start(contexts={"x": x}, arms=arms, rewards=churned, **told)
    ends, true = {"x": [0.1, 0.9]}, np.array([[0.24, 0.4], [0.56, 0.4]])
    told = {"predicted": true} if told else {}
    model = qa.Model.from_json(bandit.model().to_json())
    assert model.predict(ends, **told) == pytest.approx(true, abs=0.03)
    made = bandit.decide_many(contexts=ends, **told)
    assert made.arms.tolist() == ["a", "b"]
    bandit.feedback_many(made.ids, [1, 0])
    assert bandit.operator_log()["reward"].to_list() == [1, 0]
    if told:
        assert bandit.operator_log()["predicted.a"].to_list() == pytest.approx([0.24, 0.56])
    else:
        slope = bandit.estimates()[0]
        assert slope.low < 0.4 < slope.high < 0.5


def test_one_model_through_the_origin_learns_to_avoid():
    random = np.random.default_rng(0)
    bandit = qa.ContextualBandit(dim=2, privacy=None, minimize=True, horizon=4000, seed=0)
    for _ in range(20):
        actions = random.random((200, 3, 2)) * 0.7
        made = bandit.decide_many(actions=actions)
        bandit.feedback_many(made.ids, actions[np.arange(200), made.arms, 0])
    assert (made.arms == actions[:, :, 0].argmin(axis=1)).mean() > 0.9
    assert bandit.model().predict([[0.5, 0.2]]) == pytest.approx([0.5], abs=0.03)


def test_added_arms_and_past_rows_are_turned_round_too():
    bandit = start("budgeted", minimize=True, privacy=None, horizon=900, **COSTS)
    bandit.warm_start(["five"] * 100, rewards=[1] * 30 + [0] * 70)
    bandit.add_arms(qa.Uniform([*ARMS, "call"], size=1), reward_range=(0, 0.5), cost_range=(1, 1))
    found = bandit.estimates()
    assert found["five"].reward.value == pytest.approx(0.3)
    assert found["call"].reward == (None, 0, 0.5)
    with pytest.raises(InvalidInput, match="at most 1"):
        wider = qa.Uniform([*ARMS, "call", "visit"], size=1)
        bandit.add_arms(wider, reward_range=(0, 2), cost_range=(1, 1))


def test_paying_for_each_unit_of_what_is_avoided_is_refused(kind):
    with pytest.raises(InvalidInput, match="cost_range="):
        start(kind, minimize=True)
