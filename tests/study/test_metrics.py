"""Metrics and guardrails in a study of a trial's table."""

import numpy as np
import polars as pl
import pytest

import quietarm as qa

pytestmark = pytest.mark.slow
_RANDOM = np.random.default_rng(0)
_DRUG = np.arange(8000) % 2 == 0
TABLE = pl.DataFrame(
    {
        "given": np.where(_DRUG, "drug", "usual"),
        "age": _RANDOM.random(8000),
        "well": 1 * (_RANDOM.random(8000) < 0.4 + 0.2 * _DRUG),
        "bled": 1 * (_RANDOM.random(8000) < 0.02 + 0.2 * _DRUG),
        "days": 3.0 + 2 * _DRUG,
    }
)


def summary_of(job, **keys):
    problem = {"kind": "table", "arm": "given", "reward": "well", "metrics": {"bleed": "bled"}}
    spec = {"job": job, "control": "usual", "holdout": 0.5, "policy": "fixed", "horizon": 3000}
    spec |= {"metrics": {"days": [0, 10], "bleed": [0, 1]}, "reward_range": [0, 1], "runs": 4}
    spec |= {"sweep": {"epsilons": []}, "problem": problem}
    return qa.Study(spec | keys, data=TABLE).simulate(workers=1).summary


@pytest.mark.parametrize("job", ["budgeted", "contextual"])
def test_a_study_finds_each_metrics_change(job):
    summary = summary_of(job, deadline=86_400)
    days, bleed = summary["metrics"]["days"], summary["metrics"]["bleed"]
    assert days["change"] == pytest.approx(2) and 0 < days["margin"] < 1
    assert bleed["change"] == pytest.approx(0.2, abs=0.03) and bleed["detected"] == 1
    assert summary["halted"] is None
    assert "It changes days by 2 a person" in " ".join(summary["answer"])


def test_a_study_says_how_soon_a_guardrail_halts_the_campaign():
    summary = summary_of("contextual", guardrails={"bleed": 0.01})
    assert summary["halted"] == 1 and 500 <= summary["halted_after"] <= 1100
    assert summary["given_control"] > 0.8


def test_a_plain_trial_is_served_from_one_small_spec(command, tmp_path):
    (spec := tmp_path / "trial.toml").write_text(
        'job = "budgeted"\narms = ["usual", "drug"]\ncontrol = "usual"\nholdout = 0.5\n'
        'policy = "fixed"\noptions = { drug = 1 }\nreward_range = [0, 1]\n'
        "metrics = { bleed = [0, 1] }\nguardrails = { bleed = 0.01 }\n"
    )
    (people := tmp_path / "people.csv").write_text("who\n" + "".join(f"p{n}\n" for n in range(60)))
    assert not command("decide", spec, people, "--person", "who", "--out", tmp_path / "arms.csv")[0]
    assert set(pl.read_csv(tmp_path / "arms.csv")["arm", "holdout"].rows()) == {
        ("drug", False),
        ("usual", True),
    }
    assert "bleed: not known yet. The limit is 1 more." in command("readout", spec)[1]


def test_a_column_for_a_metric_that_is_not_declared_is_refused():
    with pytest.raises(qa.InvalidInput, match=r"problem\.metrics names 'bleed'"):
        summary_of("contextual", metrics={"days": [0, 10]})
