import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.evaluation_coverage import coverage, worlds
from quietarm import InvalidInput
from quietarm.evaluate import evaluate, reward_model
from quietarm.evaluate.logs import read_log
from quietarm.evaluate.targets import target_for
from quietarm.tables import ReadOptions

SMALL = pl.DataFrame(
    {
        "action": ["a", "a", "b", "b"],
        "reward": [1.0, 0.0, 2.0, 4.0],
        "propensity": [0.8, 0.5, 0.2, 0.5],
        "pick": ["a", "b", "b", "a"],
        "same": [1.0, 0.0, 1.0, 0.0],
        "p_a": [1.0, 0.0, 0.0, 1.0],
        "p_b": [0.0, 1.0, 1.0, 0.0],
    }
)


@pytest.mark.parametrize(
    ("target", "weights"),
    [
        ("uniform", [0.625, 1, 2.5, 1]),
        ("always:b", [0, 0, 5, 2]),
        *[(same, [1.25, 0, 5, 0]) for same in ("same", "choice:pick", "p_*", [1, 0, 1, 0])],
    ],
)
def test_against_sums_done_by_hand(target, weights):
    result, weights = evaluate(SMALL, target), np.array(weights)
    total = weights @ SMALL["reward"].to_numpy()
    assert result.estimates["ips"].value == pytest.approx(total / 4)
    assert result.estimates["snips"].value == pytest.approx(total / weights.sum())
    assert result.effective_sample_size == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert result.gain.value == pytest.approx(total / weights.sum() - 1.75)


@pytest.mark.parametrize("clicks", [0, 3, 400, 20_000])
def test_with_equal_weights_the_interval_is_wilsons(clicks):
    rows = 40_000
    log = pl.DataFrame({"action": "a", "reward": np.arange(rows) < clicks})
    ips = evaluate(log, propensity=1).estimates["ips"]
    wilson = stats.binomtest(clicks, rows).proportion_ci(method="wilson")
    assert (ips.low, ips.high) == pytest.approx(tuple(wilson), rel=1e-3, abs=1e-12)


def test_intervals_cover_a_known_answer():
    assert (coverage(worlds()[3], 100) >= 0.9).all()


def test_the_reward_model_narrows_the_interval():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=10_000), (rng.random(10_000) < 0.1).astype(int)
    reward = 5 + x * (1 + 2 * action) + action + rng.normal(size=10_000) / 10
    log = pl.DataFrame({"age": x, "action": action, "reward": reward, "prob": 0.9 - 0.8 * action})
    _, snips, dr, _ = evaluate(log, "always:1", context=["age"]).estimates.values()
    assert 6 in dr
    assert dr.high - dr.low < (snips.high - snips.low) / 2


def test_a_rows_own_reward_never_enters_its_prediction():
    def predicted(frame):
        log = read_log(frame, ReadOptions())
        target = target_for(log, "uniform", actions=None, private=False)
        return np.array(reward_model.predictions(log, target, np.random.default_rng(0)))

    frame = worlds()[3].log(0)
    changed = frame.with_columns(frame["reward"].clone().scatter(0, 1000.0))
    moved = np.abs(predicted(changed) - predicted(frame))
    assert moved[:, 0].max() < 1e-9 < moved[:, 1:].mean()


def test_replay_on_a_random_log_is_the_mean_where_they_agree():
    log = worlds()[0].log(1)
    expected = log.filter(pl.col("action") == 2)["reward"].mean()
    assert evaluate(log, "always:2").estimates["replay"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "options", "warning"),
    [
        ({"propensity": 1.0}, {}, "every propensity is 1"),
        ({}, {"actions": 8}, "About 50% of the target's choices"),
        ({"propensity": 0.1}, {}, "weights average 2.5"),
        ({"zero": 0.0}, {"target": "zero"}, "never takes an action"),
        ({"rare": pl.int_range(2000) < 9}, {"target": "rare"}, "worth about 9 rows"),
    ],
)
def test_a_log_that_cannot_answer_says_so(change, options, warning):
    log = worlds()[0].log(0)
    assert evaluate(log).warnings == []
    result = evaluate(log.with_columns(**change), **options)
    assert not result.reliable
    assert warning in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (SMALL.drop("reward"), {}, "no column 'reward'. Its columns are 'action', 'propensity'"),
        (SMALL.with_columns(propensity=0.0), {}, "row 1, column 'propensity': 0 is not"),
        (SMALL.with_columns(propensity=1.01), {}, "1.01 is not a propensity"),
        (SMALL.with_columns(reward=np.nan), {}, "not a number"),
        (SMALL.with_columns(reward=1e200), {}, "too large"),
        (SMALL.with_columns(p_a=0.2), {"target": "p_*"}, "add up to 0.2"),
        (SMALL, {"propensity": 0}, "above 0"),
        (SMALL, {"target": "reward"}, "2 is not a probability"),
        (SMALL, {"target": "unifrom"}, "Other targets are uniform"),
        (SMALL, {"target": "always:c"}, "never has the action 'c'"),
        (SMALL, {"target": [0.5]}, "needs 4 probabilities"),
        (SMALL, {"context": ["reward"]}, "cannot include 'reward'"),
        (SMALL, {"actions": 1}, "the log has 2"),
        (SMALL, {"level": 95}, "such as 0.95"),
        (SMALL, {"estimators": ["snip"]}, "Did you mean 'snips'"),
        (SMALL, {"max_weight": 5}, "Add --epsilon"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(InvalidInput, match=message):
        evaluate(log, **options)
