"""Personalised offers under a budget: lift, money used, sets of offers and memory."""

import gc
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.generators import COUPON_WORTHS, FEATURES, coupon_budget, coupons
from benchmarks.populations import PRIVACY, Runs, arrivals, print_tables, seeded, serve, summary
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

WORTHS = np.array(COUPON_WORTHS)
OFFERS: dict[str, Any] = {"dim": FEATURES, "arms": range(4), "control": 0}
PRICED = {"cost_per_reward": dict(enumerate(COUPON_WORTHS))}
RANGED = {"cost_range": {arm: (0, worth) for arm, worth in enumerate(COUPON_WORTHS)}}
SLOTS, BATCH = 3, 1000


def optimum(chances: np.ndarray, money: float) -> tuple[float, float]:
    """The most reward a person that this money buys, and what it spends.

    `chances` is (people, slots, arms). The optimum is the least, over prices, of the dual.
    """
    costs = chances * WORTHS
    dual = min(
        (chances - price * costs).max(axis=2).sum(axis=1).mean() + price * money
        for price in np.linspace(0, 0.15, 76)
    )
    free = np.take_along_axis(costs, chances.argmax(axis=2)[..., None], axis=2)
    return float(dual), min(money, float(free.sum(axis=1).mean()))


def campaign(seed: int, people: int, share: float, costs: Any, **more: Any) -> list[float]:
    """The lift, that of the best plan without features, two shares of money, and refusals."""
    population = features, chances = coupons(seed)
    money, visitors = coupon_budget(population, share), arrivals(seed, len(chances), people)
    bandit = seeded(seed, **OFFERS, **costs, **more, horizon=people, budget=money * people)
    arms = serve(bandit, features, chances, visitors, worths=WORTHS if costs is RANGED else None)
    (best, used), base = optimum(chances[:, None], money), chances[:, 0].mean()
    gain = (chances[visitors[0], arms] - chances[visitors[0], 0]).mean()
    blind, spent = optimum(chances.mean(axis=0)[None, None], money)[0], bandit.operator_view().spent
    lifts = [gain / (best - base), (blind - base) / (best - base)]
    return [*lifts, spent / (used * people), spent / (money * people), people - len(arms)]


def lifts(runs: Runs) -> Iterator[list[str]]:
    for name, people, share, costs, more in [
        ("30,000 people", 30_000, 0.3, PRICED, {}),
        ("100,000 people", 100_000, 0.3, PRICED, {}),
        ("100,000, no privacy", 100_000, 0.3, PRICED, {"privacy": None}),
        ("100,000, costs learnt", 100_000, 0.3, RANGED, {}),
        ("100,000, a tight budget (10%)", 100_000, 0.1, PRICED, {}),
        ("100,000, a loose budget (90%)", 100_000, 0.9, PRICED, {}),
    ]:
        seeds = runs(20 if share == 0.3 and costs is PRICED and not more else 8)
        results = np.array([campaign(seed, people, share, costs, **more) for seed in seeds]).T
        own, blind, used, spent, refused = results
        faults = [f"{(spent > 1).sum()}", f"{refused.sum():.0f}"]
        yield [name, summary(own, worst=True), summary(blind), summary(used, worst=True), *faults]


def slotted(seed: int, people: int, *, personal: bool) -> float:
    """The lift where each of three slots shows one of four coupons, and sells something else."""
    features = coupons(seed).features
    populations = [coupons(seed + 1000 * slot, features) for slot in range(SLOTS)]
    chances = np.stack([each.chances for each in populations], axis=1)
    money, flat = sum(map(coupon_budget, populations)), chances.reshape(len(features), -1)
    settings: dict[str, Any] = {
        "constraint": qa.Partition({slot: range(4 * slot, 4 * slot + 4) for slot in range(SLOTS)}),
        "cost_per_reward": dict(enumerate(COUPON_WORTHS * SLOTS)),
        "control": list(range(0, 4 * SLOTS, 4)),
        "horizon": people,
        "budget": money * people,
    }
    if personal:
        bandit = seeded(seed, dim=FEATURES, **settings)
    else:
        noise = SeededNoise(new_stream(seed, 2))
        bandit = qa.BudgetedBandit(privacy=PRIVACY, reward_range=(0, 1), _noise=noise, **settings)
    generator, gain = np.random.default_rng([seed, 5]), 0.0
    for _ in range(people // 100):
        rows = generator.integers(len(features), size=100)
        if personal:
            ids, sets, _ = bandit.decide_many(contexts=features[rows])
        else:
            ids, sets = zip(*bandit.decide_many(100), strict=True)
        met = flat[rows[:, None], list(sets)]
        sales = (generator.random(met.shape) < met).astype(float).tolist()
        rewards = [dict(zip(*pair, strict=True)) for pair in zip(sets, sales, strict=True)]
        bandit.feedback_many(ids, rewards=rewards)
        gain += met.sum() - chances[rows, :, 0].sum()
    return float(gain / people / (optimum(chances, money)[0] - chances[:, :, 0].sum(axis=1).mean()))


def sets(runs: Runs) -> Iterator[list[str]]:
    for name, personal in [("`ContextualBandit`", True), ("`BudgetedBandit`", False)]:
        yield [name, summary((slotted(s, 100_000, personal=personal) for s in runs(4)), worst=True)]


def memory(_: Runs) -> Iterator[list[str]]:
    features, chances = coupons(0)
    campaign(0, 10_000, 0.3, PRICED)  # loads what is loaded once
    tracemalloc.start()
    bandit, served = seeded(0, **OFFERS, **PRICED, budget=1e7), 0
    for people in (10_000, 100_000, 1_000_000, 3_000_000):
        serve(bandit, features, chances, arrivals(people, 20_000, people - served), step=BATCH)
        served = people
        gc.collect()
        yield [f"{people:,}", f"{tracemalloc.get_traced_memory()[0] / 1e6:.2f}"]
    tracemalloc.stop()


TABLES = {
    "lift": (
        [
            "Coupons",
            "Lift (worst)",
            "Best plan without features",
            "Money used (worst)",
            "Overspent",
            "Refused",
        ],
        lifts,
    ),
    "sets": (["Three slots, 100,000 people", "Lift (worst)"], sets),
    "memory": (["Decisions", "MB held"], memory),
}


if __name__ == "__main__":
    print_tables(TABLES, __doc__)
