"""A study compares with what a user would do instead, and does not take luck for a gain."""

import math
import re

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.simulate.baselines import Alternatives
from quietarm.simulate.intervals import mean_of
from quietarm.simulate.population import RowPopulation
from tests.study.helpers import export, simulated, spec_of

MEANS = np.array([[0.01, 0.02, 0.04], [0.0, 1.0, 2.0]])
EVEN, FIRST = np.full(3, 1 / 3), np.array([1.0, 0, 0])


def opposite(x):
    return 0.5 + 0.3 * x, 0.5 - 0.3 * x


def test_plans_that_ignore_features_spend_the_money_on_all_the_people():
    others = Alternatives(qa.Uniform(["a", "b", "c"]), 1000, 300.0, FIRST)
    assert others.at_random(MEANS, EVEN) == pytest.approx([800, 100, 100])
    assert others.best_fixed(MEANS) == pytest.approx([850, 0, 150])
    tested, later = others.ab_test(MEANS, np.zeros(3), EVEN, seed=0)
    assert (tested, later) == (pytest.approx([160, 20, 20]), pytest.approx([680, 0, 120]))
    rich = Alternatives(others.constraint, 900, math.inf)
    assert rich.at_random(MEANS, EVEN) == pytest.approx([300] * 3)
    assert rich.best_fixed(-MEANS) == pytest.approx([900, 0, 0])


def test_an_error_that_runs_share_does_not_shrink_with_more_runs():
    assert mean_of([3.0] * 400, shared=4.0).low == pytest.approx(3 - 2 * 1.96, abs=1e-3)


def test_a_free_placebo_is_no_better_than_random():
    table = pl.DataFrame({"offer": ["a", "b", "c"] * 1000, "sold": [1] * 30 + [0] * 2970})
    costs = {"cost": {"a": 0, "b": 5, "c": 5}}
    summary = simulated("budgeted", table, costs, budget=5000, horizon=10_000).summary
    assert summary["baselines"] == pytest.approx({"random": 0.01, "ab_test": 0.01})
    assert summary["reward_at_random"] == pytest.approx(100)
    assert summary["worthwhile"] is False and summary["answer"][0].startswith("Not worthwhile")


def test_an_arm_that_is_lucky_in_the_table_is_not_a_gain():
    table = export(lambda x: [0.1] * 8, rows=1600)
    summary = simulated("budgeted", table, {"cost": 1}, budget=100_000).summary
    assert summary["reward"] > 1.15 * summary["reward_at_random"]
    assert not summary["worthwhile"]


def test_a_real_difference_is_worthwhile_and_an_ab_test_is_given_its_due():
    table = export(lambda x: (0.2, 0.5))
    summary = simulated("budgeted", table, {"cost": 1}, budget=2500).summary
    gain = summary["gains"]["random"]
    assert summary["worthwhile"] and summary["answer"][0].startswith("Worthwhile")
    assert gain["mean"] == pytest.approx(
        summary["reward_per_person"] - summary["baselines"]["random"]
    )
    assert 0 < gain["low"] < gain["mean"] < gain["high"] < 0.2
    assert "An A/B test followed by its winner would do" in summary["answer"][1]


def test_one_fixed_dose_that_does_better_is_named():
    rng = np.random.default_rng(0)
    doses = rng.choice(["low", "middle", "high"], 1500, p=[0.2, 0.6, 0.2])
    table = pl.DataFrame({"x": rng.random(1500), "dose": doses})
    problem = {"kind": "table", "label": "dose", "sites": 3}
    spec = {"job": "contextual", "problem": problem, "sweep": {"sites": [], "syncs": []}}
    summary = qa.Study(spec, data=table).simulate().summary
    assert summary["baselines"]["best_fixed"] == pytest.approx(0.6, abs=0.04)
    assert not summary["worthwhile"]
    assert "ot worthwhile" in summary["answer"][0] and "everyone 'middle'" in summary["answer"][0]


def test_memorising_a_small_table_is_not_a_gain():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.random((60, 20))).with_columns(label=pl.Series(["p", "q"] * 30))
    problem = {"kind": "table", "label": "label", "sites": 1, "horizon": 20_000}
    spec = {"job": "contextual", "problem": problem, "privacy": False, "runs": 6}
    summary = qa.Study(spec, data=table).simulate().summary
    assert summary["reward_per_person"] < 0.6 and not summary["worthwhile"]


def test_an_export_shows_what_personalising_earns_and_who_gets_what(tmp_path):
    result = simulated("contextual", export(opposite), horizon=6000)
    summary, groups = result.summary, result.tables["groups"]
    assert summary["worthwhile"] and 0.58 < summary["reward_per_person"] < 0.67  # at most 0.65
    assert summary["baselines"] == pytest.approx(dict.fromkeys(summary["baselines"], 0.5), abs=0.02)
    assert groups["feature"][0] == "x"
    low, _, high = groups.filter(feature="x", arm="a")["share"]
    assert low < 0.1 and high > 0.9
    assert "Who gets what" in result.save(tmp_path).read_text(encoding="utf-8")


def test_a_resampled_placebo_export_shows_no_gain():
    table = export(lambda x: (0.3, 0.3), rows=200)
    summary = simulated("contextual", table, horizon=5000, privacy=False).summary
    assert not summary["worthwhile"] and summary["gains"]["random"]["low"] < 0


def test_propensities_undo_a_biased_assignment():
    table = export(opposite, rows=12_000, propensities=lambda x: (1.2 + x, 1.2 - x))
    quick = {"horizon": 300, "privacy": False, "runs": 2}
    naive = simulated("contextual", table, **quick).summary
    weighted = simulated("contextual", table, {"propensity": "p"}, **quick).summary
    assert "not given at random: they depend on 'x'" in naive["warnings"][0]
    assert weighted["baselines"]["random"] == pytest.approx(0.5, abs=0.02)
    assert not weighted["warnings"]


@pytest.mark.slow
def test_a_plan_can_keep_a_share_of_the_gain():
    spec = spec_of("budgeted", {"cost": 1}, budget=4000, plan={"largest": 16})
    study = qa.Study(spec, data=export(lambda x: (0.5, 0.6, 0.7)))
    reward, gain = (study.plan(0.9, of=of).summary for of in ("reward", "gain"))
    random, plain = gain["baselines"]["random"], gain["reward_per_person"] / reward["kept"]["mean"]
    assert gain["kept"]["mean"] == pytest.approx(
        (gain["reward_per_person"] - random) / (plain - random)
    )
    assert gain["people_needed"]["mean"] > 2 * reward["people_needed"]["mean"]
    assert "of the gain" in gain["answer"][0]


def test_a_plan_warns_of_a_placebo_by_the_same_rule(tmp_path):
    spec = spec_of("budgeted", {"cost": 1}, budget=4000, plan={"largest": 2})
    result = qa.Study(spec, data=export(lambda x: (0.3, 0.3))).plan(of="gain")
    assert result.summary["worthwhile"] is False
    assert result.summary["warnings"][0].startswith("Not worthwhile")
    assert "nan" not in " ".join(result.summary["answer"])
    result.save(tmp_path)


def test_a_table_too_small_to_tell_says_so_and_how_much_doubt_it_leaves():
    table = export(lambda x: (0.3, 0.34), rows=800)
    summary = simulated("contextual", table, horizon=4000, privacy=False).summary
    assert not summary["worthwhile"] and "More rows would narrow that" in summary["answer"][1]
    reach = float(re.search(r"leaves (\S+) either way", summary["answer"][1])[1])
    gain = summary["gains"]["best_fixed"]
    assert 0.7 < reach / (gain["high"] - gain["mean"]) <= 1.01
    assert "flatters it" in summary["answer"][1]


def test_a_plan_with_no_gain_tries_no_other_epsilon_and_draws_no_empty_plot(tmp_path):
    spec = spec_of("budgeted", {"cost": 1}, budget=4000, plan={"largest": 2})
    result = qa.Study(spec, data=export(lambda x: (0.3, 0.3))).plan(of="gain")
    assert result.tables["epsilon"]["epsilon"].to_list() == [1.0]
    assert "no size can be advised" in result.summary["answer"][1]
    assert "How small can" not in result.save(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (np.arange(1921.0, 1988), ["up to 1943", "1943 to 1965", "over 1965"]),
        (93 + np.arange(100) / 1e4, ["up to 93.0033", "93.0033 to 93.0066", "over 93.0066"]),
        (np.array([1234567.0, 1234568.0]), ["1234567", "1234568"]),
    ],
)
def test_groups_are_named_by_numbers_that_tell_them_apart(values, names):
    people = RowPopulation(constraint=qa.Uniform(["a"]), rewards=values, features={"x": values})
    assert people.groups["x"][0] == [*names, "other"]


def test_a_clear_profit_is_called_one_though_a_simpler_plan_may_match_it():
    table = export(lambda x: (0.3, 0.5 + 0.25 * x), rows=1500)
    keys = {"control": "a", "value_per_reward": 10, "horizon": 4000, "privacy": False}
    summary = simulated("contextual", table, {"cost": 1}, **keys).summary
    assert summary["profit_low"] > 0 and summary["worthwhile"] is False
    assert summary["answer"][0].startswith("Profitable, but not clearly better")
