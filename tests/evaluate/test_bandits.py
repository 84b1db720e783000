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
