"""Studies that are judged by profit, against what each plan is known to make."""

import tomllib

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.simulate import planning
from tests.study.helpers import export, spec_of

QUICK = {"runs": 2, "sweep": {"epsilons": [], "budgets": []}, "control": "a", "horizon": 4000}
RATES = {"kind": "rates", "rates": {"a": 0.1, "b": 0.3, "c": 0.35}}


def of_rates(problem=(), **keys):
    spec = {"job": "budgeted", "value_per_reward": 10, "problem": RATES | dict(problem)}
    return qa.Study(spec | QUICK | {"runs": 3} | keys)


@pytest.mark.slow
def test_the_arm_that_pays_is_not_the_one_that_sells_most(tmp_path):
    """Over the control, b makes 0.3 × 8 - 1 = 1.4 a person, and c makes 0.35 × 2 - 1 = -0.3."""
    result = of_rates(cost_per_reward={"b": 2, "c": 8}, horizon=20_000).simulate(workers=1)
    summary, shares = result.summary, [each["share"] for each in result.summary["who_gets_what"]]
    assert summary["baselines"]["control"] == 0 and summary["judged_by"] == "profit"
    assert summary["baselines"]["random"] == pytest.approx((1.4 - 0.3) / 3)
    assert summary["profit"] == pytest.approx(20_000 * np.dot(shares, [0, 1.4, -0.3]))
    assert summary["profit_low"] < summary["profit"] < summary["profit_high"]
    assert summary["return_on_spend"] == pytest.approx(summary["profit"] / summary["spent"])
    assert summary["reward_per_person"] == pytest.approx(np.dot(shares, [0.1, 0.3, 0.35]))
    assert shares[1] > 0.8 and summary["answer"][0].startswith(
        "Worthwhile: at ε = 1 the campaign makes a profit"
    )
    assert "for each 1 spent" in result.save(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_more_sales_at_a_loss_are_not_worthwhile():
    keys = {"cost_per_reward": {"b": 8, "c": 8}, "budget": 1e5, "horizon": 20_000}
    assert of_rates(**keys, value_per_reward=None).simulate(workers=1).summary["worthwhile"]
    summary = of_rates(**keys).simulate(workers=1).summary
    assert not summary["worthwhile"] and summary["profit"] < 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "random"),
    [
        ({"control": None}, 10 * 0.25 - 0.5),
        ({"minimize": True, "control": "c"}, 10 * 0.1 - 1 / 3),
        ({"calendar": {"drift": [{"at": 0.5, "swap": ["a", "b"]}]}}, 10 * 0.05 - 1 / 3),
    ],
)
def test_a_profit_is_counted_from_having_no_campaign(keys, random):
    summary = of_rates({"cost": 0.5}, **keys).simulate(workers=1).summary
    assert summary["baselines"]["random"] == pytest.approx(random)
    assert summary["baselines"].get("control", summary["baselines"].get("nothing")) == 0


@pytest.mark.slow
@pytest.mark.parametrize("costs", ["rates", "column", "amounts"])
def test_a_trial_is_judged_by_profit_however_its_costs_are_given(costs, tmp_path):
    """b adds 0.2 + 0.2x sales. Paid at 4 a sale it makes 1.2x + 0.4, and at 1.6 each, 2x + 0.4."""
    table = export(lambda x: (0.2, 0.4 + 0.2 * x), rows=40_000)
    table = table.with_columns(paid=4 * pl.col("sold") * (pl.col("offer") == "b"))
    problem, keys, best = {
        "rates": ({}, {"cost_per_reward": {"b": 4}}, 1.6**2 / 4.8),
        "column": ({"cost": "paid"}, {"cost_range": {"b": (0, 4)}}, 1.6**2 / 4.8),
        "amounts": ({"cost": 1.6}, {}, 2.4**2 / 8),
    }[costs]
    spec = spec_of("contextual", problem, **QUICK | keys, value_per_reward=10, warm_start={})
    summary = (result := qa.Study(spec, data=table).simulate(workers=1)).summary
    assert summary["baselines"]["best_fixed"] == pytest.approx(0.4, abs=0.08)
    assert summary["baselines"]["uplift"] == pytest.approx(best, abs=0.08)
    assert summary["profit"] / 4000 == pytest.approx(best, abs=0.08) and summary["worthwhile"]
    assert summary["cold_start"]["profit"] < summary["profit"]
    assert summary["budget"] is None and summary["spent"] > 2000
    if costs == "rates":
        result.save(tmp_path)


@pytest.mark.slow
def test_a_plan_keeps_a_share_of_the_profit(monkeypatch):
    monkeypatch.setattr(planning, "EPSILONS", (1, 1))
    monkeypatch.setattr(planning, "_SMALLEST_SCALE", 1)
    study = of_rates(cost_per_reward={"b": 2, "c": 8}, plan={"largest": 1}, horizon=2000)
    summary = study.plan(0.99, workers=1).summary
    assert summary["of"] == "profit" and summary["profit"] > 0 < summary["return_on_spend"]
    assert "99% of the profit without privacy" in summary["answer"][0]


def test_init_takes_the_value_or_asks_for_it(command, tmp_path):
    table = export(lambda x: (0.2, 0.4)).select(
        "x", bought="sold", coupon=pl.col("offer").replace({"a": "none"})
    )
    table.with_columns(cost=4 * pl.col("bought") * (pl.col("coupon") == "b")).write_csv(
        tmp_path / "t.csv"
    )
    drafts = [
        command("init", tmp_path / "t.csv", "--out", tmp_path, "--force", *flags)[1]
        for flags in ([], ["--value", 12], ["--value", 12, "--budget", 500])
    ]
    plain, valued, capped = map(tomllib.loads, drafts)
    assert "# value_per_reward = " in drafts[0] and "budget" in plain
    assert (valued["value_per_reward"], valued["holdout"], "budget" in valued) == (12, 0.1, False)
    assert valued["cost_per_reward"]["b"] == 4 and capped["budget"] == 500


def test_a_budgeted_spec_needs_a_budget_or_a_value():
    with pytest.raises(qa.InvalidInput, match=r"budget is missing. Add it, or value_per_reward"):
        of_rates(value_per_reward=None)
