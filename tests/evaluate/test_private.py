"""The private estimate: what one row can move, and that nothing bypasses the noise."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.evaluation_coverage import worlds
from quietarm import ContextualBandit, InvalidInput, Privacy
from quietarm.evaluate import evaluate, run
from quietarm.report.evaluation import details, evaluation_report
from quietarm.tables import ReadOptions

LOG = worlds()[1].log(0).select("action", "reward", "propensity")


class Scripted:
    """Noise of the test's choosing, which remembers the scales that were asked for."""

    def __init__(self, values):
        self.values, self.scales = iter(values), []

    def laplace(self, scale, size):
        self.scales.append(scale)
        return np.full(size, next(self.values))


def evaluated(log, noise, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "SecureNoise", lambda: noise)
        return evaluate(log, **{"privacy": Privacy(1.0), "actions": 4} | options)


def exact_sums(log):
    """The four sums on the grid, worked out apart from the code under test."""
    raw, rewards = 0.25 / log["propensity"].to_numpy(), log["reward"].to_numpy()
    weights, clipped = np.minimum(raw, 20), np.clip(rewards, 0, 1)
    terms = weights * clipped
    shares = terms / 20, terms**2 / 400, weights / 20, (raw > 20) | (clipped != rewards)
    return np.array([np.rint(share * 2.0**20).sum() for share in shares], np.int64)


@settings(max_examples=25)
@given(st.integers(0, 9), st.floats(-1e9, 1e9), st.floats(1e-9, 1))
def test_noise_can_hide_any_one_row_within_epsilon(action, reward, propensity):
    row = pl.DataFrame([(action, reward, propensity)], schema=LOG.schema, orient="row")
    neighbour = pl.concat([row, LOG[1:]])
    shift = exact_sums(LOG) - exact_sums(neighbour)
    noise = Scripted([0] * 4)
    first, second = evaluated(LOG, noise), evaluated(neighbour, Scripted(shift))
    assert evaluation_report(first).to_json() == evaluation_report(second).to_json()
    assert details(first) == details(second)
    assert np.sum(np.abs(shift) / noise.scales) <= 1


def test_the_guarantee_adds_up_and_scales_with_visits():
    once, thrice = Scripted([0] * 5), Scripted([0] * 5)
    guarantee = evaluated(LOG, once, actions=None).guarantee
    evaluated(pl.concat([LOG] * 3), thrice, actions=None, privacy=Privacy(1.0, visits=3))
    assert [part.scale for part in guarantee.mechanisms] == once.scales
    assert sum(part.sensitivity / part.scale for part in guarantee.mechanisms) == pytest.approx(1)
    assert thrice.scales == pytest.approx([3 * scale for scale in once.scales])
    assert (guarantee.delta, evaluated(LOG, Scripted([0] * 4)).guarantee.delta) == (1e-6, 0)


def test_one_persons_own_action_does_not_change_the_uniform_target():
    log = LOG.with_columns(LOG["action"].clone().scatter(0, 99))
    assert "the 4 common actions" in evaluated(log, Scripted([0] * 5), actions=None).target


@pytest.mark.parametrize(
    ("target", "column", "value"),
    [("p_*", "action", 99), ("always:99", "action", 99), ("uniform", "allowed", '["0", "1"]')],
)
def test_one_row_changes_no_wording_and_causes_no_refusal(target, column, value):
    log = LOG.with_columns(p_0=0.5, p_1=0.5, allowed=pl.lit(None, pl.String))
    neighbour = log.with_columns(log[column].clone().scatter(0, value))
    first, second = (evaluated(each, Scripted([0] * 4), target=target) for each in (log, neighbour))
    assert (first.target, first.rows, first.guarantee) == (
        second.target,
        second.rows,
        second.guarantee,
    )


def test_a_bandit_as_the_target_must_itself_be_private():
    def judged(privacy):
        bandit = ContextualBandit(dim=1, arms=range(4), privacy=privacy)
        return evaluated(LOG.with_columns(x0=1.0), Scripted([0] * 4), target=bandit)

    assert "ε = 2 and δ = 1e-06 then add" in str(judged(Privacy(2.0)).guarantee)
    with pytest.raises(InvalidInput, match="without a privacy guarantee"):
        judged(None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0:1:0.5 | a\n | b\n\n | a\n | b\n", "cannot skip them"),
        ("action,reward,propensity\n" + "a,1,1\n" * 5 + "a,1,1,1\n", "do not line up"),
    ],
)
def test_no_row_is_dropped_before_the_rows_are_counted(tmp_path, text, message):
    (path := tmp_path / "log").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        evaluated(path, Scripted([0] * 4), reading=ReadOptions(missing="zero"))


def test_the_interval_allows_for_weight_lost_to_the_cap():
    world = worlds()[2]
    result = evaluated(world.log(0), Scripted([0] * 4), target="p*")
    ips = result.estimates["ips"]
    assert ips.value < 0.7 * world.truth < world.truth < ips.high
    assert "were clipped" in result.warnings[0]


def test_live_noise_is_fresh_and_only_ips_is_given():
    first, second = (evaluate(LOG, privacy=Privacy(1.0), actions=4) for _ in range(2))
    assert list(first.estimates) == ["ips"]
    assert first.estimates != second.estimates
    exact = evaluate(LOG).estimates["ips"]
    assert first.estimates["ips"].value == pytest.approx(exact.value, abs=0.4)  # 28 noise scales
    assert (first.effective_sample_size, first.logged, first.actions) == (None, None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": ["dr"]}, "Only the IPS"),
        ({"target": "a.toml"}, "fixed beforehand"),
        ({"reading": ReadOptions(missing="skip")}, "cannot skip"),
        ({"reward_range": (1, 1)}, "empty"),
        ({"privacy": Privacy(1e-3, visits=10**9)}, "too small"),
        ({"max_weight": 0.5}, "from 1"),
        ({"actions": None, "privacy": Privacy(0.001)}, "--actions"),
        ({"actions": None, "privacy": Privacy(1, delta=0)}, "--actions"),
    ],
)
def test_what_cannot_be_private_is_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        evaluated(LOG, Scripted([0] * 5), **options)
