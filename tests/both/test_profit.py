"""With value_per_reward an offer is given only where it pays, and the readout has the profit."""

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import InvalidInput
from tests.both.campaign import ARMS, decide_many, start

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
RATES, PRICES = np.array([0.1, 0.4, 0.5]), np.array([0, 5, 10])


def run(bandit, rounds=60):
    """The places of the arms that were given, and who was held out."""
    random, places, held = np.random.default_rng(0), [], []
    for _ in range(rounds):
        ids, arms, holdout = decide_many(bandit, 200, alike=False)
        places += (given := [ARMS.index(arm) for arm in arms])
        held += holdout
        bandit.feedback_many(ids, random.random(len(ids)) < RATES[given])
    bandit.finish()
    return np.array(places), np.array(held)


@pytest.mark.parametrize(("value", "best"), [(5.5, 0), (12, 1), (200, 2)])
@pytest.mark.parametrize(
    "money", [{"budget": None}, {"budget": 1e6}, {"budget": None, "horizon": 12_000}]
)
def test_the_arm_that_pays_most_is_given(kind, value, best, money):
    places, _ = run(start(kind, value_per_reward=value, **money))
    assert np.mean(places[6000:] == best) > 0.8


def test_a_budget_that_binds_is_still_paced(kind):
    bandit = start(kind, value_per_reward=200, budget=12_000, horizon=12_000)
    places, _ = run(bandit)
    assert 10_000 < bandit.operator_view().spent <= 12_000
    assert np.mean(places[9000:] > 0) == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(("value", "headline"), [(30, "made money"), (5.5, "lost money")])
def test_the_readout_has_the_profit(kind, value, headline, tmp_path):
    settings = {"value_per_reward": value, "budget": None, "holdout": 0.3, "horizon": 12_000}
    start(kind, store=tmp_path / "shop.db", **settings).close()
    with start(kind, store=tmp_path / "shop.db", **settings) as bandit:
        assert bandit.readout().profit is None
        if value < 6:  # A past that promised far more has the campaign give offers at a loss.
            told = {"contexts": np.zeros((90_000, 1))} if kind != "budgeted" else {}
            bandit.warm_start(arms=ARMS * 30_000, rewards=[0, 1, 0] * 30_000, **told)
        places, held = run(bandit)
        found, spent = bandit.readout(), bandit.operator_view().spent
    truth = value * (RATES[places[~held]] - RATES[0]).sum() - spent
    assert found.profit.low < truth < found.profit.high
    assert found.profit.high - found.profit.low < 800 * value
    assert found.return_on_spend.low < truth / spent < found.return_on_spend.high
    assert headline in found.headline()


def test_without_a_budget_nothing_stops_and_no_epsilon_goes_to_a_stop(kind):
    bandit = start(kind, value_per_reward=12, budget=None)
    run(bandit, 5)
    progress, guarantee = bandit.progress(), bandit.guarantee
    assert (progress.budget, progress.planned_spend, bandit.operator_view().budget) == (None,) * 3
    assert guarantee.epsilon == 5 and "stop" not in str(guarantee) and not guarantee.reserve
    before = bandit.operator_view().spent
    bandit.book_cost(7.25)
    assert bandit.operator_view().spent == before + 7.25
    for change in (bandit.top_up, bandit.lower_budget):
        with pytest.raises(InvalidInput, match="no budget"):
            change(5)


def test_avoiding_churn_has_a_value_too(kind):
    costs = {"cost_per_reward": None, "cost_range": {"five": (1, 1), "ten": (9, 9)}}
    bandit = start(kind, value_per_reward=20, budget=None, minimize=True, holdout=0.2, **costs)
    random, churn = np.random.default_rng(0), {"none": 0.5, "five": 0.3, "ten": 0.2}
    for _ in range(50):
        ids, arms, _ = decide_many(bandit, 200, alike=False)
        bandit.feedback_many(ids, random.random(200) < [churn[arm] for arm in arms])
    bandit.finish()
    assert arms.count("five") > 120 and bandit.readout().profit.low > 8000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": None}, "value_per_reward="),
        ({"value_per_reward": 0}, "above zero"),
        ({"value_per_reward": 9, "budget": None, "daily_budget": 50}, "need a budget"),
    ],
)
def test_bad_settings_are_refused(kind, settings, message):
    with pytest.raises(InvalidInput, match=message):
        start(kind, **settings)


def test_a_plain_trial_keeps_its_shares_and_reports_the_profit():
    trial = {"policy": "fixed", "options": {"five": 1}, "holdout": 0.5, "budget": None}
    bandit = start("budgeted", value_per_reward=2, **trial)
    places, held = run(bandit)
    profit = bandit.readout().profit
    assert set(places[~held]) == {1} and profit.low < (0.6 - 2) * sum(~held) < profit.high < 0


def test_a_policy_that_knows_no_price_of_money_is_refused():
    with pytest.raises(qa.InvalidInput, match='value_per_reward needs policy="auto"'):
        start("budgeted", value_per_reward=9, policy="opbm")
