"""Ordered arms: what they save, whether their bands hold, and what a false order costs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from scipy.stats import lognorm

import quietarm as qa
from benchmarks.prices import market, played, reordered
from quietarm.cli.commands.serve import open_bandit
from quietarm.releases.arms import REWARD, Measured
from quietarm.releases.ladders import along_ladders, never_falling
from quietarm.simulate.budgeted.run import run_once
from quietarm.study.serving import load_service
from tests.budgeted.helpers import make

WAGES = lognorm(0.5, scale=5).ppf(np.linspace(0.001, 0.999, 500))
PRICES = list(range(1, 13))
TAKEN = {price: price / 13 for price in PRICES}


def posted(arms=PRICES, **changes):
    """One price a worker, with money for a price of about 6."""
    settings = {"budget": 16_000, "horizon": 6000, "cost_range": None, "ladders": [arms], "seed": 0}
    costs = {"cost_per_reward": {price: price for price in arms}}
    return make(qa.Uniform(arms, size=1), **settings | costs | changes)


def serve(bandit, chances, people, seed=0):
    rng, given = np.random.default_rng(seed), []
    for _ in range(people // 100):
        made = bandit.decide_many(100)
        given += (arms := [decision.arm for decision in made])
        bandit.feedback_many(made.ids, rewards=rng.random(len(arms)) < [chances[a] for a in arms])
    return given


def lost(problem, seeds):
    return 1 - np.mean([played(problem, seed)[0] for seed in seeds]) / problem.optimum()


@pytest.mark.parametrize(
    ("ladders", "message"),
    [
        ([["a", "bb"]], r"ladders\[0\] names 'bb', which is no arm"),
        ([["a", "b", "a"]], r"ladders\[0\] names 'a' twice"),
        ([["a", "b"], ["c", "b"]], r"ladders\[1\] names 'b' and so does ladders\[0\]"),
        ([["a", ["b"]]], "which is no arm"),
        (["a", "b"], "second pair of brackets"),
        ([{"a", "b"}], "a set, which has no order"),
        ([["a"]], "two arms or more"),
        ("ab", "ladders must be a list"),
        ([range(10**12)], "more than 200 items"),
    ],
)
def test_a_bad_ladder_is_refused_by_name(ladders, message):
    with pytest.raises(qa.InvalidInput, match=message):
        make(ladders=ladders)


def test_the_isotonic_fit_is_scipys():
    rng = np.random.default_rng(0)
    for size in (1, 2, 5, 40):
        means, variances = rng.normal(size=size), rng.uniform(0.01, 1, size)
        expected = isotonic_regression(means, weights=1 / variances).x
        assert never_falling(means, variances) == pytest.approx(expected)


@pytest.mark.parametrize(
    "truth", [np.full(30, 0.4), np.repeat([0.1, 0.5, 0.9], 10), np.linspace(0.1, 0.9, 30)]
)
def test_a_band_holds_at_every_rung_under_laplace_noise(truth):
    rng, ends = np.random.default_rng(0), (np.zeros((2, 30)), np.ones((2, 30)))
    missed, shown, alarms = np.zeros(30), np.zeros(30), 0
    for _ in range(1000):
        counts, deviations = 1 * (rng.random(30) < 0.35), rng.uniform(0.02, 0.15, 30)
        means = truth + rng.laplace(0, deviations / np.sqrt(2))
        measured = Measured(counts, np.tile(means, (2, 1)), np.tile(deviations**2, (2, 1)))
        found, (alarm,) = along_ladders(measured, [np.arange(30)], *ends, tied=False)
        value, low, high = found[REWARD]
        missed, shown = missed + ((truth < low) | (high < truth)), shown + ~np.isnan(value)
        alarms += alarm
        assert alarm or (np.diff(value[~np.isnan(value)]) > -1e-12).all()
    assert missed.sum() / shown.sum() < 0.05 and (missed / shown).max() < 0.09
    assert alarms < 120  # a flat curve under pure Laplace noise is the worst case


@pytest.mark.slow
def test_fifty_prices_lose_little():
    problem = market(WAGES, 4000)
    assert lost(problem, range(5)) < 0.08 and lost(replace(problem, ladders=()), range(2)) > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("order", [reversed, np.random.default_rng(0).permutation])
def test_a_false_order_costs_little_more_than_none(order):
    problem = reordered(market(WAGES, 20_000), lambda arms: list(map(str, order(arms))))
    assert lost(problem, range(3)) < lost(replace(problem, ladders=()), range(3)) + 0.05


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [None, qa.Privacy(1.0), qa.LocalPrivacy(4.0)])
def test_rungs_that_nobody_takes_do_not_break_the_fit(privacy):
    problem = market(np.array([4.0, 9.0]), 100_000, prices=8)
    run = run_once(problem, privacy=privacy)
    assert run.expected_reward > 0.95 * problem.optimum()


@pytest.mark.parametrize("minimize", [False, True])
def test_estimates_are_a_curve_in_the_users_sign(minimize):
    costs = {"cost_per_reward": None, "cost_range": {p: (13 - p, 13 - p) for p in PRICES}}
    bandit = posted(**costs | {"minimize": True, "budget": 40_000} if minimize else {})
    assert {each.reward for each in bandit.estimates().values()} == {(None, 0, 1)}
    serve(bandit, TAKEN, 5000)
    found = bandit.estimates()
    assert [(each.ladder, each.rung) for each in found.values()] == [(0, n) for n in range(12)]
    known = {price: each for price, each in found.items() if each.reward.value is not None}
    values = [each.reward.value for each in known.values()]
    assert values == sorted(values) and not any(each.out_of_order for each in found.values())
    assert len(known) >= 4
    assert all(each.reward.low <= TAKEN[p] <= each.reward.high for p, each in known.items())
    for price, each in known.items():
        cost = [13 - price] * 3 if minimize else price * np.array(each.reward)
        assert each.cost == pytest.approx(tuple(cost))


def test_a_contradicted_ladder_says_so_and_shows_each_rung_alone():
    bandit = posted(ladders=[PRICES[::-1]])
    serve(bandit, TAKEN, 5000)
    found = bandit.estimates().values()
    assert all(each.out_of_order for each in found)
    assert all((each.reward.value is None) == (each.observations == 0) for each in found)


def test_a_store_keeps_ladders_through_new_arms_and_a_pause(tmp_path):
    even, store = PRICES[1::2], tmp_path / "prices.db"
    new = {"reward_range": (0, 1), "cost_per_reward": {price: price for price in PRICES[::2]}}
    with posted(even, store=store) as bandit:
        serve(bandit, TAKEN, 1500)
        with pytest.raises(qa.InvalidInput, match="names 13, which is no arm"):
            bandit.add_arms(qa.Uniform(PRICES, size=1), **new, ladders=[[*PRICES, 13]])
        bandit.add_arms(qa.Uniform(PRICES[::-1], size=1), **new, ladders=[PRICES])
        bandit.pause(6)
        before = bandit.estimates()
    assert [before[price].rung for price in PRICES] == list(range(12))
    assert before[5].reward.value is not None and before[5].pulls == 0
    with qa.BudgetedBandit.reopen(store) as bandit:
        assert bandit.estimates() == before
        given = serve(bandit, TAKEN, 2000)
    assert 6 not in given and np.isin(given, [4, 5, 7, 8]).mean() > 0.8
    with pytest.raises(qa.QuietarmError, match="ladders"):
        posted(even, store=store, ladders=None)


def test_new_arms_stay_off_the_ladders_unless_they_are_named():
    bandit = posted([2, 4])
    bandit.add_arms(qa.Uniform([3, 4, 2], size=1), reward_range=(0, 1), cost_per_reward=3)
    assert {arm: each.rung for arm, each in bandit.estimates().items()} == {2: 0, 3: None, 4: 1}
    assert 3 in serve(bandit, TAKEN, 500)


def test_ladders_cross_http_and_reach_the_dashboard(serving):
    service = serving(bandit := posted(PRICES[:-1], privacy=None))
    assert "Along each ladder" not in service.http.get("/").text
    new = {"reward_range": (0, 1), "cost_per_reward": 12, "ladders": np.array([PRICES])}
    service.operator.add_arms(qa.Uniform(PRICES, size=1), **new)
    serve(service.caller, TAKEN, 1000)
    assert service.caller.estimates() == bandit.estimates() and bandit.estimates()[12].rung == 11
    page = service.http.get("/").text
    assert "<polygon" in page.partition("From 1 to 12")[2].partition("</figure>")[0]


SPEC = """job = "budgeted"
budget = 9000
horizon = 3000
runs = 1
{}
[sweep]
epsilons = []
budgets = []
[data]
path = "wages.csv"
[problem]
kind = "prices"
wage = "wage"
prices = [8, 2, 4, 6]
"""


def spec_file(folder, more=""):
    (folder / "wages.csv").write_text("\n".join(["wage", *map(str, WAGES)]))
    (path := folder / "prices.toml").write_text(SPEC.format(more))
    return path


def test_prices_are_a_ladder_unless_their_store_began_without_one(tmp_path):
    def ladders(store, more=""):
        with open_bandit(load_service(spec_file(tmp_path, more)), str(tmp_path / store)) as bandit:
            return bandit.settings.ladders

    assert ladders("new.db") == ladders("new.db") == [[f"task at {n}" for n in (2, 4, 6, 8)]]
    assert ladders("old.db", "ladders = []") is ladders("old.db") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "drawn"), [("", True), ("half_life = 5000", True), ("ladders = []", False)]
)
def test_a_study_draws_its_ladders_whoever_plays_it(tmp_path, more, drawn):
    page = qa.Study(spec_file(tmp_path, more)).simulate(workers=1).report.html()
    assert ("Along each ladder" in page) == ("Truth" in page) == drawn
