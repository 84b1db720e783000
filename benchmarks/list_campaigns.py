"""Campaigns that are served as lists. Each gives its share of the best gain, and of the budget."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.coupons import OFFERS, PRICED, WORTHS, optimum
from benchmarks.generators import FEATURES, coupon_budget, coupons
from benchmarks.populations import seeded

DAY, START, PAST = 86_400, 1_900_000_000, 60_000


class Outcome(NamedTuple):
    lift: float
    spent: float


def knapsack(gains: np.ndarray, costs: np.ndarray, money: float) -> np.ndarray:
    """Each person's arm, at the least price of money at which the expected costs fit."""
    low, high, rows = 0.0, 1.0, np.arange(len(gains))
    for _ in range(25):
        price = (low + high) / 2
        over = costs[rows, (gains - price * costs).argmax(axis=1)].sum() > money
        low, high = (price, high) if over else (low, price)
    return (gains - high * costs).argmax(axis=1)


def uplift_model(features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> Callable[..., Any]:
    """A logistic regression for each arm, without privacy."""
    from sklearn.linear_model import LogisticRegression

    models = [LogisticRegression().fit(features[arms == a], rewards[arms == a]) for a in set(arms)]
    return lambda rows: np.column_stack([model.predict_proba(rows)[:, 1] for model in models])


def within(gains: np.ndarray, costs: np.ndarray, money: float, best: float) -> Outcome:
    """The outcome of serving people in order, until the money is gone."""
    served = costs.cumsum() <= money
    return Outcome(gains[served].sum() / best, costs[served].sum() / money)


def mailing(seed: int, player: str, *, best_last: bool = False, people: int = 50_000) -> Outcome:
    """One list. A letter costs 1, there is money for 30% of them, and predictions are true."""
    generator, money = np.random.default_rng([seed, 21]), 0.3 * people
    features = generator.uniform(-1, 1, (people, FEATURES))
    scores = features @ generator.standard_normal(FEATURES)
    gains = 0.04 * np.maximum(scores / scores.std() + 0.5, 0)
    if best_last:
        features, gains = features[gains.argsort()], np.sort(gains)
    predicted = 0.05 + np.outer(gains, [0, 1])
    if player == "quietarm":
        costs = {"arms": [0, 1], "control": 0, "cost_range": {1: (1, 1)}}
        bandit = seeded(seed, dim=FEATURES, predictions=True, budget=money, horizon=people, **costs)
        given = bandit.decide_many(contexts=features, predicted=predicted).arms
    elif player == "uplift":  # which has the true predictions too
        given = knapsack(predicted, np.tile([0.0, 1.0], (people, 1)), money)
    else:
        given = np.ones(people, int)
    return within(gains * given, given, money, np.sort(gains)[-round(money) :].sum())


def coupon_lists(
    seed: int,
    player: str,
    *,
    lists: int = 20,
    size: int = 5000,
    same: bool = False,
    rates: float = 1.0,
    features: np.ndarray | None = None,
    **settings: Any,
) -> Outcome:
    """Coupons after a warm start, to new people each night or to the `same` ones.

    Today's chances are `rates` times those of the past rows.
    """
    (features, past), generator = coupons(seed, features), np.random.default_rng([seed, 22])
    rows, arms = generator.integers(len(past), size=PAST), generator.integers(4, size=PAST)
    bought, chances = generator.random(PAST) < past[rows, arms], np.minimum(past * rates, 1)
    each = coupon_budget(coupons(seed, features))
    served = lists * size * (1 - settings.get("holdout", 0))
    money, gains = each * served, chances - chances[:, :1]
    best = served * (optimum(chances[:, None], each)[0] - chances[:, 0].mean())
    people = generator.integers(len(past), size=(1 if same else lists, size))
    people = np.broadcast_to(people, (lists, size))
    if player != "quietarm":
        met, given = people[:, : round(served / lists)].ravel(), 1
        if player == "uplift":
            predicted = uplift_model(features[rows], arms, bought)(features)[met]
            given = knapsack(predicted, predicted * WORTHS, money)
        return within(gains[met, given], (chances * WORTHS)[met, given], money, best)
    now, guesses = [float(START)], 1.25 * WORTHS * past.mean(axis=0)
    settings = {"reserve": "expected", "expected_cost": dict(enumerate(guesses))} | settings
    sizes = {"budget": money, "horizon": lists * size}
    bandit = seeded(seed, **OFFERS, **PRICED, **sizes | settings, clock=lambda: now[0])
    bandit.warm_start(contexts=features[rows], arms=arms, rewards=bought)
    gain = spent = 0.0
    for met in people:
        made = bandit.decide_many(contexts=features[met], people=range(size) if same else None)
        sales = generator.random(size) < chances[met, made.arms]
        bandit.feedback_many(made.ids, sales)
        gain, spent = gain + gains[met, made.arms].sum(), spent + sales @ WORTHS[made.arms]
        now[0] += DAY
    return Outcome(gain / best, spent / money)


NIGHTLY: dict[str, Any] = {"deadline": 14 * DAY}
RETURNING: dict[str, Any] = {
    "lists": 6,
    "size": 20_000,
    "same": True,
    "holdout": 0.2,
    "per_person": {"cost": 24, "reward": 4},
}


def moving_to_a_dear_arm(
    seed: int, *, priced: bool = False, **settings: Any
) -> tuple[float, float]:
    """The best of five arms costs five times as much as the others, or ten times if it is `priced`.

    The guess is twice its cost. Gives the share of the budget that is spent, and the dearest day's.
    """
    generator, now = np.random.default_rng([seed, 23]), [float(START)]
    rates = np.array([0.02, 0.01, 0.01, 0.01, 0.1] if priced else [0.02, 0.03, 0.03, 0.03, 0.3])
    costs: dict[str, Any] = {"cost_per_reward": 10} if priced else {"cost_range": (0, 10)}
    settings = {"budget": 10_000, "deadline": 7 * DAY, "expected_cost": 2} | costs | settings
    bandit = seeded(
        seed, dim=1, arms=range(5), control=0, reserve="expected", clock=lambda: now[0], **settings
    )
    days = []
    for _ in range(16):
        made = bandit.decide_many(contexts=generator.uniform(-1, 1, (3000, 1)))
        bought, paid = generator.random(3000) < rates[made.arms], 10.0 * (made.arms > 0)
        paid *= bought if priced else generator.random(3000) < np.where(made.arms == 4, 0.1, 0.02)
        bandit.feedback_many(made.ids, bought, paid)
        days.append(paid.sum())
        now[0] += DAY
    return sum(days) / settings["budget"], max(days) / settings.get("daily_budget", np.inf)


def hard_cap(seed: int, **settings: Any) -> tuple[float, float, float, float]:
    """The tutorial's shop with a hard cap of 20,000, a cold start and 500 people a call.

    Gives the shares of people who got the control for want of money and who were in a list that
    was priced higher for it, the share of the budget that is spent, and the extra sales.
    """
    generator, worths, gain = np.random.default_rng([seed, 24]), np.array([0, 5, 10]), 0.0
    bandit = seeded(
        seed,
        features={"days": (0, 180), "orders": (0, 20), "device": [0, 1]},
        arms=range(3),
        cost_per_reward=dict(enumerate(worths)),
        **{"control": 0, "holdout": 0.1, "horizon": 100_000, "budget": 20_000} | settings,
    )
    for _ in range(200):
        days, orders, device = generator.integers([[181], [21], [2]], size=(3, 500))
        made = bandit.decide_many(contexts={"days": days, "orders": orders, "device": device})
        extra = 0.07 * (days / 180) ** 2 * np.sqrt(worths[made.arms])
        usual = 0.03 + 0.2 * (1 - days / 180) * orders / 20
        bandit.feedback_many(made.ids, generator.random(500) < usual + extra)
        gain += extra.sum()
    books = bandit.operator_view()
    return books.unfunded / 100_000, books.rationed / 100_000, books.spent / 20_000, gain
