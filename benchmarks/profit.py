"""Coupons with no budget, where a sale is worth money: the share of the possible profit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.coupons import OFFERS, PRICED, WORTHS
from benchmarks.generators import coupons
from benchmarks.list_campaigns import PAST, uplift_model
from benchmarks.personal import telescope
from benchmarks.populations import Runs, arrivals, print_tables, seeded, serve, summary

PEOPLE, VALUE, STEP = 50_000, 12.0, 250
WARM, SECOND = "Warm start", "The next campaign, by `start_from`"


class Shop:
    """One problem, with the rows of a past trial."""

    def __init__(self, seed: int, features: Any = None, *, sways: bool = True) -> None:
        self.seed, self.value = seed, VALUE
        self.features, self.chances = coupons(seed, features)
        self.chances = self.chances if sways else self.chances[:, [0] * len(WORTHS)]
        generator = np.random.default_rng([seed, 31])
        rows, arms = generator.integers([[len(self.chances)], [len(WORTHS)]], size=(2, PAST))
        self.past = self.features[rows], arms, generator.random(PAST) < self.chances[rows, arms]

    def play(self, *, warm: bool = False, number: int = 0, **settings: Any) -> tuple[Any, ...]:
        """A campaign's bandit, whom it met, and what they got. Each `number` meets new people."""
        seed = self.seed + 1000 * number
        bandit = seeded(
            seed, **OFFERS, **PRICED, value_per_reward=self.value, horizon=PEOPLE, **settings
        )
        if warm:
            bandit.warm_start(**dict(zip(("contexts", "arms", "rewards"), self.past, strict=True)))
        visitors = arrivals(seed, len(self.chances), PEOPLE)
        return bandit, visitors[0], serve(bandit, self.features, self.chances, visitors, step=STEP)

    def frozen(self) -> tuple[np.ndarray, np.ndarray]:
        """The same people and arms for a model of the past rows that has no privacy."""
        rows = arrivals(self.seed, len(self.chances), PEOPLE)[0]
        predicted = uplift_model(*self.past)(self.features)[rows]
        return rows, (predicted * (self.value - WORTHS)).argmax(axis=1)

    def share(self, rows: np.ndarray, arms: Any) -> float:
        """Of the profit that knowing everyone's chances would bring."""
        profits = self.chances * (self.value - WORTHS) - self.value * self.chances[:, :1]
        return float(profits[rows, arms].sum() / profits[rows].max(axis=1).sum())


def shares_of(seed: int, features: Any) -> dict[str, float]:
    shop = Shop(seed, features)
    first, *played = shop.play(warm=True)
    first.finish()
    found = {WARM: shop.share(*played)}
    found[SECOND] = shop.share(*shop.play(number=1, start_from=first.model())[1:])
    found["Cold start"] = shop.share(*shop.play()[1:])
    found["scikit-learn's logistic regressions, frozen, no privacy"] = shop.share(*shop.frozen())
    everyone = np.arange(len(shop.chances))
    found["The best one arm for all"] = max(shop.share(everyone, arm) for arm in range(len(WORTHS)))
    shop.chances = coupons(seed + 5000, shop.features).chances
    wrong = shop.play(number=2, start_from=first.model())[1:]
    return found | {"By `start_from`, in an unrelated world": shop.share(*wrong)}


def shares(runs: Runs, features: Any = None) -> Iterator[list[str]]:
    found = [shares_of(seed, features) for seed in runs(20)]
    for name in found[0]:
        yield [name, summary((each[name] for each in found), worst=True)]
    yield [
        "The next campaign less the first",
        summary((x[SECOND] - x[WARM] for x in found), worst=True),
    ]


def skewed(runs: Runs) -> Iterator[list[str]]:
    table = telescope()
    return shares(runs, (2 * (table - table.min(axis=0)) / np.ptp(table, axis=0) - 1) / 8**0.5)


def offers(runs: Runs) -> Iterator[list[str]]:
    for name, shop_of in [
        ("No coupon sways anyone", lambda seed: Shop(seed, sways=False)),
        ("A sale is worth just too little for any to pay", _barely_unprofitable),
    ]:
        given = [
            [np.mean(shop.play(warm=True)[2] > 0), np.mean(shop.frozen()[1] > 0)]
            for shop in map(shop_of, runs(20))
        ]
        yield [name, *(f"{own.mean():.1%} ({own.max():.1%})" for own in np.transpose(given))]


def _barely_unprofitable(seed: int) -> Shop:
    shop = Shop(seed)
    extra = np.maximum(shop.chances[:, 1:] - shop.chances[:, :1], 1e-12)
    shop.value = float((shop.chances[:, 1:] * WORTHS[1:] / extra).min())
    return shop


TABLES = {
    "shares": (["Profit", "Share of the possible profit (worst)"], shares),
    "skewed": (["Profit, with real features", "Share (worst)"], skewed),
    "offers": (["People who get a coupon (worst)", "Warm start", "scikit-learn"], offers),
}


if __name__ == "__main__":
    print_tables(TABLES, __doc__)
