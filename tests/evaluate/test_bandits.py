"""Our own operator's log, and bandits as targets."""

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.evaluate import evaluate
from quietarm.report.formats import write_csv

ROWS = 1200
RNG = np.random.default_rng(0)
AGES = RNG.uniform(20, 80, ROWS)


def rewards(arms, ages=AGES):
    return ((np.asarray(arms) == "=old") == (ages > 50)).astype(float)


def random_log():
    arms = np.random.default_rng(1).choice(["=old", "young"], ROWS)
    return pl.DataFrame({"age": AGES, "action": arms, "reward": rewards(arms), "propensity": 0.5})


def test_a_stores_log_and_its_current_policy(tmp_path):
    store, features = tmp_path / "site.db", {"age": (20, 80), "town": ["007", "NA"]}
    with qa.ContextualBandit(
        features=features, arms=["=old", "young"], privacy=None, store=store, log=True, seed=0
    ) as site:
        for ages in AGES.reshape(4, -1):
            ids, arms, _ = site.decide_many(contexts=[{"age": a, "town": "007"} for a in ages])
            site.feedback_many(ids, rewards(arms, ages))
        log = site.operator_log()
        chances = site.probabilities(contexts=log)
    write_csv(log, path := tmp_path / "log.csv")
    logged = chances[np.arange(ROWS), (log["action"] == "young").to_numpy().astype(int)]
    result = evaluate(path, store)
    expected = np.mean(logged / log["propensity"].to_numpy() * log["reward"].to_numpy())
    assert result.estimates["ips"].value == pytest.approx(expected)
    assert result.actions["action"].sort().to_list() == ["=old", "young"]
    assert "'age', 'town'" in result.notes[1]


def test_a_log_of_action_features_with_offers_that_vary():
    site = qa.ContextualBandit(dim=2, privacy=qa.Privacy(1.0), log=True, seed=0)
    for count in (2, 3, 4):
        decision = site.decide(actions=np.eye(4)[:count, :2], allowed=range(count)[-2:])
        site.feedback(decision.id, reward=count / 4)
    for target in (site, "uniform"):  # Nothing has been released, so the two are alike.
        result = evaluate(site.operator_log(), target)
        assert (result.mean_weight, result.estimates["ips"].value) == pytest.approx((1, 0.75))


@pytest.mark.parametrize(
    "spec",
    [
        'job = "contextual"\nprivacy = false\n[features]\nage = [20, 80]\n',
        'job = "contextual"\n[privacy]\nepsilon = 1000\n[data]\npath = "other.csv"\n'
        '[problem]\nkind = "table"\nlabel = "best"\nfeatures = ["age"]\n',
    ],
    ids=["for serve", "for simulate"],
)
def test_a_spec_is_learnt_on_one_half_and_judged_on_the_other(tmp_path, spec):
    (path := tmp_path / "policy.toml").write_text(spec)
    log = random_log()
    result = evaluate(log, path)
    assert result.rows == ROWS // 2
    assert result.estimates["snips"].low > 0.85
    reversed_later = pl.concat([log[:600], log[600:].with_columns(reward=1 - pl.col("reward"))])
    assert evaluate(reversed_later, path).estimates["snips"].high < 0.15
    assert [file.name for file in tmp_path.iterdir()] == ["policy.toml"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", 'job = "budgeted"', 'needs job = "contextual"'),
        ("a.toml", 'job = "contextual"\ndim = 3', "takes 3 features"),
        ("a.toml", 'job = "contextual"\n[features]\nreward = [0, 1]', "cannot be a feature"),
        ("a.toml", 'job = "contextual"\ndim = 1\narms = ["young"]', "lacks the log's action"),
        ("a.db", "not a store", "not a quietarm store"),
    ],
)
def test_bad_targets(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(qa.QuietarmError, match=message):
        evaluate(random_log(), path)


@pytest.mark.parametrize("size", [1, 2])
def test_a_budgeted_log_gives_each_arms_reward(tmp_path, size):
    worth = {"a": 0.4, "b": 0.5, "c": 0.6}
    settings = {"budget": 1e6, "reward_range": (0, 1), "cost_range": (1, 1), "log": True}
    # With this much noise nothing is released, so every arm keeps a chance throughout.
    bandit = qa.BudgetedBandit(qa.Uniform(worth, size), privacy=qa.Privacy(1e-4), **settings)
    for _ in range(4000):
        id, arms = bandit.decide()
        bandit.feedback(id, rewards={a: worth[a] for a in arms}, costs=dict.fromkeys(arms, 1))
    write_csv(bandit.operator_log(), path := tmp_path / "log.csv")
    result = evaluate(path)
    assert result.mean_weight == pytest.approx(1, abs=0.2)
    assert result.estimates["snips"].value == pytest.approx(0.5, abs=0.03)
    assert evaluate(path, "always:a").estimates["snips"].value == pytest.approx(0.4)


def test_a_log_with_no_propensities_says_why():
    settings = {"budget": 99, "reward_range": (0, 1), "cost_range": (1, 1), "log": True}
    bandit = qa.BudgetedBandit(qa.Uniform(["a", "b"]), privacy=None, policy="ucb1", **settings)
    bandit.cancel(bandit.decide().id)
    with pytest.raises(qa.InvalidInput, match="does not know its own chances"):
        evaluate(bandit.operator_log())


def test_a_log_with_money_a_holdout_vectors_and_predictions(tmp_path):
    features = {"age": (20, 80), "note": {"vector": 2}, "both": {"interaction": ["age", "note"]}}
    money = {"budget": 1e6, "cost_per_reward": {"=old": 2}, "control": "young", "holdout": 0.2}
    bandit = qa.ContextualBandit(
        features=features, arms=["=old", "young"], privacy=qa.Privacy(1), horizon=10**8,
        predictions=True, log=True, **money,
    )  # fmt: skip
    predicted = np.column_stack([AGES / 100, 1 - AGES / 100])[:20]
    contexts = [{"age": age, "note": [0.1, 0.2]} for age in AGES[:20]]
    made = bandit.decide_many(contexts=contexts, predicted=predicted)
    bandit.feedback_many(made.ids, rewards(made.arms, AGES[:20]))
    write_csv(bandit.operator_log(), path := tmp_path / "log.csv")
    result = evaluate(path, bandit)  # Nothing has been released, so it is the policy that logged.
    assert (result.mean_weight, result.largest_weight) == pytest.approx((1, 1))
    assert "'cost'" not in result.notes[1]
