"""From an awkward export, through init, to a study that finds the true effect."""

import json
import re

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from tests.study.helpers import export, simulated, spec_of

N, RNG = 40_000, np.random.default_rng(0)
LUCK, DAY = RNG.random((3, N)), RNG.integers(1, 29, N)
PEOPLE = pl.DataFrame({"user_id": RNG.permutation(N), "age": RNG.integers(18, 80, N)})
JOBS = pytest.mark.parametrize("job", ["budgeted", "contextual"])


@pytest.fixture
def studied(command, tmp_path):
    """The summary of `simulate` on what `init` drafts, with each arm's mean under "means"."""

    def run(table, job, *flags):
        table.write_csv(path := tmp_path / "a.csv")
        code, _, error = command("init", path, "--out", tmp_path, "--job", job, *flags)
        assert code == 0, error
        text = (spec := tmp_path / "a.toml").read_text(encoding="utf-8")
        text = re.sub(r"\[sweep\]\n.*\n", "", re.sub(r"\nruns = \d+", "\nruns = 4", text))
        text += "[sweep]\nepsilons = []\nbudgets = []\n"
        spec.write_text(text, encoding="utf-8")
        found = json.loads(command("simulate", spec, "--json", "--workers", 1)[1])
        return found | {"means": {a["arm"]: a["mean_reward"] for a in found["who_gets_what"]}}

    return run


def trial(treated, **columns):
    return PEOPLE.with_columns(variant=np.where(treated, "offer", "control"), **columns)


def holds(found, lift):
    """Whether a study finds a lift, and credits the campaign with its share of it and no more."""
    share = next(arm["share"] for arm in found["who_gets_what"] if arm["arm"] == "offer")
    gain = found["gains"]["control"]
    assert found["means"]["offer"] - found["means"]["control"] == pytest.approx(lift, abs=0.015)
    assert gain["low"] <= share * lift <= gain["high"]
    assert gain["mean"] == pytest.approx(share * lift, abs=0.015)
    return True


@pytest.mark.slow
@JOBS
@pytest.mark.parametrize("lift", [0, 0.05])
def test_a_ramped_test(studied, job, lift):
    """Plain means would add 7 points to the lift."""
    treated = LUCK[0] < np.where(DAY > 14, 0.5, 0.05)
    converted = LUCK[1] < np.where(DAY > 14, 0.16, 0.04) + lift * treated
    found = studied(
        trial(treated, date=20260300 + DAY, converted=converted), job, "--horizon", 20_000
    )
    assert holds(found, lift)
    assert (found["gains"]["control"]["low"] > 0) == bool(lift)


@pytest.mark.slow
@JOBS
def test_a_row_for_each_event(studied, job):
    """Those with the offer come back more often, so a mean over rows would show a loss."""
    treated = LUCK[0] < 0.5
    visits = trial(treated, event=pl.lit("view"))
    orders = visits.filter(LUCK[1] < 0.08 + 0.05 * treated).with_columns(event=pl.lit("purchase"))
    table = pl.concat([visits, visits.filter(treated), orders])
    assert holds(studied(table, job, "--horizon", 20_000), 0.05)


@pytest.mark.slow
@JOBS
def test_churn_is_brought_down(studied, job):
    treated = LUCK[0] < 0.5
    found = studied(
        trial(treated, churned=LUCK[1] < 0.2 - 0.08 * treated), job, "--horizon", 20_000
    )
    assert holds(found, -0.08)
    assert found["minimize"]
    assert found["gains"]["control"]["high"] < -0.05
    assert found["baselines"]["ab_test"] < found["baselines"]["random"]


@pytest.mark.slow
def test_the_verdict_and_report_where_less_is_better(tmp_path):
    table = export(lambda x: [0.5 + 0.3 * x, 0.5 - 0.3 * x])
    result = simulated("contextual", table, minimize=True, horizon=6000, privacy=False)
    summary = result.summary
    assert summary["worthwhile"]
    assert summary["reward_per_person"] == pytest.approx(0.35, abs=0.04)
    assert (summary["kept"], summary["regret"]) == (None, None)
    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert "Less is better, and it has" in page
    assert "less from 6,000 people" in page


@pytest.mark.slow
def test_turning_people_away_is_no_cure():
    table, keys = export(lambda x: [0.4, 0.2]), {"minimize": True, "budget": 3000, "horizon": 6000}
    result = simulated("budgeted", table, {"cost": 1}, **keys)
    assert result.summary["reward_per_person"] == pytest.approx(0.3, abs=0.03)
    assert result.summary["baselines"]["random"] == pytest.approx(0.35, abs=0.02)
    assert "count as if they had got the worst arm" in " ".join(result.report.warnings)


@pytest.mark.slow
def test_a_plan_keeps_a_share_of_the_fall():
    spec = spec_of("budgeted", {"cost": 1}, minimize=True, budget=2000, runs=3, plan={"largest": 2})
    study = qa.Study(spec, data=export(lambda x: [0.6, 0.2]))
    with pytest.raises(qa.InvalidInput, match="means nothing"):
        study.plan(of="reward")
    summary = study.plan(0.5, workers=1).summary
    assert summary["of"] == "gain"
    assert 0.3 < summary["kept"]["mean"] < 1.1
