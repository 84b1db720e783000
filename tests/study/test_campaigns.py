"""Studies that run a real bandit: money with features, predictions, calendars and drift."""

from datetime import UTC

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.simulate.timeline import timeline_of
from quietarm.spec.calendar import CalendarSection
from tests.study.helpers import export, simulated, spec_of

QUICK = {"runs": 2, "privacy": False}
COUPONS = {"control": "none", "cost_per_reward": {"five": 5}, "budget": 2000, "horizon": 6000}


def guessed(rates, **keys):
    spec = {"job": "budgeted", "problem": {"kind": "rates", "rates": rates}} | QUICK | keys
    return qa.Study(spec).simulate(workers=1)


@pytest.mark.slow
def test_money_goes_to_those_whom_an_offer_changes(tmp_path):
    table = export(lambda x: (0.2, 0.2 + 0.5 * (x > 0)))
    keys = {"control": "a", "budget": [2000, 500], "horizon": 5000, "runs": 3, "privacy": False}
    result = simulated("contextual", table, {"cost": 1}, **keys)
    summary, offered = result.summary, result.tables["groups"].filter(feature="x", arm="b")
    expected = {"control": 0.2, "random": 0.3, "best_fixed": 0.3}
    assert {name: summary["baselines"][name] for name in expected} == pytest.approx(
        expected, abs=0.03
    )
    assert summary["worthwhile"] and summary["reward_per_person"] < 0.43  # the best is 0.4
    assert 1500 < summary["spent"] <= summary["most_spent"] <= 2000 and summary["refused"] == 0
    assert offered["share"][0] < 0.15 and offered["share"][2] > 0.6
    assert "personalising against the budget" in result.save(tmp_path).read_text(encoding="utf-8")


def test_predictions_are_a_baseline_from_columns_or_from_a_model(tmp_path):
    table = export(lambda x: (0.5 + 0.3 * x, 0.5 - 0.3 * x))
    table = table.with_columns(pa=0.5 + 0.3 * pl.col("x"), pb=0.5 - 0.3 * pl.col("x"))
    earlier = qa.ContextualBandit(features={"x": (-1, 1)}, arms=["b", "a"], privacy=None)
    earlier.warm_start(contexts=table, arms=table["offer"], rewards=table["sold"])
    (tmp_path / "model.json").write_text(earlier.model().to_json())
    for predicted in ({"a": "pa", "b": "pb"}, tmp_path / "model.json"):
        keys = QUICK | {"predictions": True, "horizon": 300}
        summary = simulated("contextual", table, {"predicted": predicted}, **keys).summary
        assert summary["baselines"]["predictions"] == pytest.approx(0.65, abs=0.03)
        assert summary["reward_per_person"] > 0.6


@pytest.mark.parametrize(
    "sites",
    [{"sites": 1, "in_order": True}, pytest.param({"site": "shop"}, marks=pytest.mark.slow)],
)
def test_true_predictions_earn_it_all_however_the_rows_are_sorted_or_split(sites):
    row = np.arange(1000)
    right = row % 500 < 250
    columns = {"x": row % 7, "pa": right * 1.0, "pb": ~right * 1.0, "shop": row % 10}
    table = pl.DataFrame(columns | {"y": np.where(right, "a", "b")})
    problem = {"kind": "table", "label": "y", "predicted": {"a": "pa", "b": "pb"}} | sites
    spec = {"job": "contextual", "predictions": True, "features": {"x": (0, 6)}, "problem": problem}
    summary = qa.Study(spec | QUICK, data=table).simulate(workers=1).summary
    assert summary["reward_per_person"] == pytest.approx(1, abs=0.02)


def test_sites_of_an_export_are_studied_alone_and_together():
    table = export(lambda x: (0.5 + 0.3 * x, 0.5 - 0.3 * x)).with_row_index("row")
    table = table.with_columns(shop=(pl.col("row") % 3).cast(pl.String))
    summary = simulated("contextual", table, {"site": "shop"}, horizon=150, **QUICK).summary
    assert summary["people"] == 450 and summary["federated"] and not summary["alone"]["federated"]
    assert summary["reward"] != summary["alone"]["reward"]


@pytest.mark.slow
def test_sets_of_offers_are_studied_at_sites_with_budgets_of_their_own(tmp_path):
    table = export(lambda x: (0.1, 0.1 + 0.6 * (x > 0), 0.1, 0.1 + 0.6 * (x < 0)))
    slots = {"kind": "partition", "groups": {"top": ["a", "b"], "side": ["c", "d"]}}
    keys = {"constraint": slots, "control": ["a", "c"], "budget": 600, "horizon": 800} | QUICK
    result = simulated("contextual", table, {"cost": 1, "sites": 2}, **keys, sweep={"budgets": []})
    summary = result.summary
    assert result.tables["arms"]["share"].sum() == pytest.approx(2)
    assert summary["baselines"]["control"] == pytest.approx(0.2, abs=0.04)
    assert 600 < summary["spent"] <= summary["most_spent"] <= 1200
    assert summary["reward_per_person"] > summary["baselines"]["best_fixed"]
    result.save(tmp_path)


def test_finished_runs_are_not_played_again(tmp_path, monkeypatch):
    spec = spec_of("contextual", horizon=300, runs=2)
    study = qa.Study(spec, data=export(lambda x: (0.2, 0.3), rows=200))
    first = study.simulate(resume=tmp_path / "runs.log").summary
    monkeypatch.delattr("quietarm.simulate.comparison.judged")
    assert study.simulate(resume=tmp_path / "runs.log").summary == first


@pytest.mark.slow
def test_a_plan_grows_the_traffic_and_warns_of_choking():
    keys = {"deadline": 10 * 86_400, "runs": 3, "plan": {"largest": 1}, "budget": 1000}
    spec = {"job": "budgeted", "problem": {"kind": "rates", "rates": {"none": 0.01, "five": 0.1}}}
    spec |= COUPONS | keys | {"horizon": 600, "calendar": {"arrivals": 60}}
    result = qa.Study(spec).plan(0.01)
    assert any("Reservations tie up" in warning for warning in result.summary["warnings"])
    assert result.tables["size"]["people"][-2:].to_list() == [300, 600]


def test_a_real_bandit_agrees_with_the_compiled_loop():
    keys = {"budget": 3000, "horizon": 6000, "control": "a", "runs": 4, "sweep": {"epsilons": []}}
    problem = {"kind": "rates", "rates": {"a": 0.1, "b": 0.5, "c": 0.2}, "cost": 1}
    loop, real = (
        qa.Study({"job": "budgeted", "problem": problem} | keys | more).simulate().summary
        for more in ({}, {"calendar": {"arrivals": 1000}})
    )
    assert real["optimum"] == loop["optimum"] and real["reward"] != loop["reward"]
    assert real["reward_per_person"] == pytest.approx(loop["reward_per_person"], rel=0.05)
    assert real["baselines"] == pytest.approx(loop["baselines"], rel=0.01)


def test_late_answers_hold_money_and_a_choked_campaign_is_told_so(tmp_path):
    late = COUPONS | {"deadline": 10 * 86_400, "calendar": {"arrivals": 200, "delay": [0, 10]}}
    rates = {"none": 0.01, "five": 0.06}
    choked = guessed(rates, **late)
    assert choked.summary["choked"] > 0.5 and choked.summary["unspent"] > 0.5
    assert "Reservations tie up" in choked.summary["warnings"][0]
    assert choked.tables["course"]["held"].max() > 1500
    assert choked.tables["course"]["day"][-1] == pytest.approx(30)
    assert "Held" in choked.save(tmp_path).read_text(encoding="utf-8")
    freed = guessed(rates, **late, reserve="expected", expected_cost={"five": 0.4}).summary
    assert freed["spent"] > 2 * choked.summary["spent"] and freed["refused"] == 0
    assert not guessed(rates, **COUPONS).summary["warnings"]


def test_answers_after_the_deadline_are_counted():
    calendar = {"arrivals": 500, "delay": [0, 4]}
    summary = guessed(
        {"none": 0.2, "five": 0.2}, **COUPONS, deadline=86_400, calendar=calendar
    ).summary
    assert summary["late"] == pytest.approx(0.2 * 0.75, abs=0.02)


def test_an_end_and_a_daily_budget_follow_the_simulated_days():
    calendar = {"arrivals": [100] * 5 + [300] * 2, "start": "2031-03-03"}
    keys = {"control": "none", "cost_per_reward": {"five": 5}, "budget": 5000, "daily_budget": 100}
    result = guessed(
        {"none": 0, "five": 0.5}, **keys, ends="2031-03-17T00:00:00Z", calendar=calendar
    )
    assert result.summary["people"] == 2200
    assert 500 < result.summary["most_spent"] <= 14 * 100


def test_drift_changes_the_baselines_and_the_choices():
    calendar = {"drift": [{"at": 0.5, "swap": ["a", "b"]}, {"at": 0.5, "scale": {"c": 0.5}}]}
    problem = {"kind": "rates", "rates": {"a": 0.6, "b": 0.2, "c": 0.2}, "cost": 0}
    keys = {"problem": problem, "budget": 10, "horizon": 8000, "control": "c", "half_life": 500}
    summary = guessed({}, **keys, calendar=calendar).summary
    assert summary["baselines"]["control"] == pytest.approx(0.15)
    assert summary["baselines"]["ab_test"] == pytest.approx(0.2 / 3 + 0.3 * 0.6 + 0.5 * 0.2)
    assert summary["reward_per_person"] > 0.47


def test_a_table_is_replayed_in_the_order_of_its_dates():
    table = export(lambda x: (0.5 + 0.4 * np.sign(x), 0.5 - 0.4 * np.sign(x)))
    table = table.with_columns(
        day=pl.date(2025, 6, 1) + pl.duration(days=(pl.col("x") * 10).floor())
    )
    keys = {"budget": 6000, "horizon": 6000, "half_life": 300} | QUICK
    replayed = simulated("budgeted", table, {"cost": 1, "date": "day"}, **keys)
    shuffled = simulated("budgeted", table, {"cost": 1}, **keys)
    assert (
        replayed.summary["reward_per_person"] > 0.7 > 0.55 > shuffled.summary["reward_per_person"]
    )
    assert replayed.tables["course"]["day"][-1] == pytest.approx(20)


def test_arrivals_follow_the_weekday():
    section = CalendarSection.model_validate_json(
        '{"arrivals": [10, 0, 0, 0, 0, 0, 30], "start": "2031-03-09", "delay": {"mean": 2}}'
    )
    unknown = dict.fromkeys(("ends", "dates", "delays"))
    people, timeline = timeline_of(section, horizon=80, usual=1, zone=UTC, **unknown)
    assert people == 80
    assert timeline.day_at([0.375, 0.4375, 1]) == pytest.approx([1, 1.5, 9])  # from a Sunday
    assert timeline.delays.mean() == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("job", ["budgeted", "contextual"])
@pytest.mark.parametrize(
    ("problem", "keys", "message"),
    [
        ({}, {"control": "d"}, "control must be one of the arms"),
        ({"cost": {"a": 1, "b": 1}}, {"control": "a"}, "control 'a' can cost 1"),
        ({"cost": "p"}, {"control": "a"}, "column 'p': the control costs 0.5 here"),
        ({}, {"holdout": 0.1}, "control"),
        ({}, {"holdout": 1.5, "control": "a"}, "share above 0 and below 1"),
        ({}, {"calendar": {"delay": 3}}, "Delays need a calendar"),
        ({}, {"calendar": {"arrivals": 0}}, "brings no one"),
        ({}, {"calendar": {"arrivals": 0.01}}, "over 3,660 days"),
        ({}, {"calendar": {"arrivals": 9, "delay": -1}}, "An answer follows"),
        ({}, {"calendar": {"drift": [{"at": 0.5, "swap": ["a", "z"]}]}}, "'z', which is no arm"),
        ({}, {"daily_budget": 50}, "daily_budget needs days"),
        ({}, {"ends": "2001-01-01T00:00:00Z"}, "ends is not after the start"),
        ({"delay": "x"}, {"features": None}, "is not a number of days"),
    ],
)
def test_a_bad_campaign_gets_one_message(job, problem, keys, message):
    spec = spec_of(job, {"cost": 1} | problem, **{"budget": 2000, "horizon": 3000} | keys)
    with pytest.raises(qa.InvalidInput, match=message):
        qa.Study(spec, data=export(lambda x: (0.2, 0.3), rows=200)).check()
