"""Lists, late sales and people who come back, beside an uplift model and the cheapest offer."""

import gc
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks import list_campaigns as worlds
from benchmarks.common import data_file
from benchmarks.list_campaigns import DAY, NIGHTLY, RETURNING, START, knapsack, uplift_model
from benchmarks.populations import Runs, print_tables, seeded, summary

PLAYERS = "quietarm", "uplift", "cheapest"


def skewed(seed: int, player: str) -> worlds.Outcome:
    table = pl.read_csv(data_file("magic/magic04.data.gz"))[:, :8].to_numpy()
    features = (2 * (table - table.min(axis=0)) / np.ptp(table, axis=0) - 1) / 8**0.5
    return worlds.coupon_lists(seed, player, features=features, **NIGHTLY)


PROBLEMS: dict[str, Callable[..., worlds.Outcome]] = {
    "Mailing, shuffled": worlds.mailing,
    "Mailing, the best last": partial(worlds.mailing, best_last=True),
    "Nightly": partial(worlds.coupon_lists, **NIGHTLY),
    "Nightly, with stale rates": partial(worlds.coupon_lists, **NIGHTLY, rates=1.3),
    "Nightly, with skewed features": skewed,
    "Returning": partial(worlds.coupon_lists, **RETURNING),
}


def lifts(runs: Runs) -> Iterator[list[str]]:
    for name, problem in PROBLEMS.items():
        own, *peers = (np.array([problem(seed, who) for seed in runs(20)]).T for who in PLAYERS)
        spent = f"{own[1].mean():.0%} ({own[1].min():.0%} to {own[1].max():.0%})"
        yield [name, summary(own[0], worst=True), spent, *(summary(peer[0]) for peer in peers)]


def overspending(runs: Runs) -> Iterator[list[str]]:
    dear, small = worlds.moving_to_a_dear_arm, {"size": 2000, **NIGHTLY}
    cases: dict[str, Callable[[int], float]] = {
        "A move to a dear arm, costs learnt, no horizon": lambda seed: dear(seed)[0],
        "The same, with costs by price and a horizon": lambda seed: dear(
            seed, priced=True, horizon=48_000, budget=20_000
        )[0],
        "The dearest day, under `daily_budget`": lambda seed: dear(
            seed, budget=10**5, daily_budget=1500, expected_cost=1
        )[1],
        "Nightly lists of 2,000, with stale rates": lambda seed: (
            worlds.coupon_lists(seed, "quietarm", rates=1.3, **small).spent
        ),
    }
    for name, case in cases.items():
        spent = np.array([case(seed) for seed in runs(500)])
        yield [
            name,
            f"{(spent > 1).sum()} of {len(spent)}",
            f"{spent.mean():.0%}",
            f"{spent.max():.0%}",
        ]


def hard_cap(runs: Runs) -> Iterator[list[str]]:
    for hold in ("chosen", "flat"):
        *shares, sales = np.mean([worlds.hard_cap(seed, hold=hold) for seed in runs(20)], axis=0)
        yield [f'`hold="{hold}"`', *(f"{share:.1%}" for share in shares), f"{sales:,.0f}"]


def sizes(_: Runs) -> Iterator[list[str]]:
    worlds.mailing(0, "quietarm")
    for people in (100_000, 1_000_000):
        started = time.process_time()
        worlds.mailing(0, "quietarm", people=people)
        taken = time.process_time() - started
        gc.collect()
        tracemalloc.start()
        worlds.mailing(0, "quietarm", people=people)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [f"{people:,}", f"{taken / people * 1e6:.1f}", f"{peak / 1e6:,.0f}"]


def letters(seed: int) -> list[float]:
    """Extra votes for 100 people, and the share of the budget that is spent.

    A letter costs 1, and there is money for 30% of people. Of the trial's rows, 100,000 are the
    past. The others come in 20 nightly lists. The bandit is answered at the past rates of like
    people, so it never sees a later row's vote. Those votes judge it, by inverse propensities.
    """
    table = pl.read_csv(data_file("social_pressure/social.csv.gz")).sample(
        fraction=1, shuffle=True, seed=seed
    )
    names = ["Control", "Civic Duty", "Hawthorne", "Neighbors"]
    arms, voted = (
        table["messages"].replace_strict(names, range(4)).to_numpy(),
        table["primary2006"].to_numpy(),
    )
    age, before = (
        (2006 - table["yearofbirth"]).clip(20, 90).to_numpy(),
        table["primary2004"].to_numpy(),
    )
    columns = {"age": age, "voted": before, "household": table["hhsize"].clip(1, 4).to_numpy()}
    past, later = slice(100_000), np.arange(100_000, 300_000)
    money, generator, now = 0.3 * len(later), np.random.default_rng([seed, 25]), [float(START)]
    bandit = seeded(
        seed,
        features={"age": (20, 90), "voted": (0, 1), "household": (1, 4)},
        arms=range(4),
        control=0,
        cost_range=dict.fromkeys((1, 2, 3), (1, 1)),
        budget=money,
        horizon=len(later),
        deadline=14 * DAY,
        clock=lambda: now[0],
    )
    bandit.warm_start(
        contexts={k: x[past] for k, x in columns.items()}, arms=arms[past], rewards=voted[past]
    )
    kinds, given = age // 15 * 2 + before, []
    rates = np.zeros((kinds.max() + 1, 4, 2))
    np.add.at(rates, (kinds[past], arms[past], voted[past]), 1)
    for rows in np.split(later, 20):
        made = bandit.decide_many(contexts={name: x[rows] for name, x in columns.items()})
        chances = (rates[..., 1] / np.maximum(rates.sum(axis=2), 1))[kinds[rows], made.arms]
        bandit.feedback_many(made.ids, generator.random(len(rows)) < chances)
        given.append(made.arms)
        now[0] += DAY
    rows = np.column_stack([age / 50, before, columns["household"]])
    predicted = uplift_model(rows[past], arms[past], voted[past])(rows[later])
    lottery = generator.random(len(later)) < 0.3
    plans = (
        np.concatenate(given),
        knapsack(predicted, (np.arange(4) > 0) + 0 * predicted, money),
        3 * lottery,
        1 * lottery,
    )
    weights = (voted[later] - voted[later].mean()) / (np.bincount(arms) / len(arms))[arms[later]]
    gains = [
        100 * np.mean(weights * (1.0 * (plan == arms[later]) - (arms[later] == 0)))
        for plan in plans
    ]
    return [*gains, bandit.operator_view().spent / money]


def social(runs: Runs) -> Iterator[list[Any]]:
    *gains, spent = np.array([letters(seed) for seed in runs(10)]).T
    yield [
        *(summary(each, worst=not place) for place, each in enumerate(gains)),
        f"{spent.mean():.0%}",
    ]


TABLES = {
    "lift": (["Problem", "Lift (worst)", "Spent", "Uplift model", "Cheapest for all"], lifts),
    "overspending": (["Case", "Overspent", "Spent on average", "At most"], overspending),
    "cap": (["A hard cap", "Unfunded", "Rationed", "Spent", "Extra sales"], hard_cap),
    "sizes": (["One list", "µs a person", "Peak MB"], sizes),
    "social": (
        [
            "quietarm (worst)",
            "Uplift model",
            "The best letter, by lot",
            "The mildest, by lot",
            "Spent",
        ],
        social,
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_tables(TABLES, __doc__)
