"""Rare rewards with features: lift, a user's predictions, a change, and the intervals' coverage."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from benchmarks.common import data_file
from benchmarks.generators import FEATURES, clicks, messages
from benchmarks.populations import (
    PRIVACY,
    Runs,
    arrivals,
    lift,
    print_tables,
    seeded,
    serve,
    summary,
)
from quietarm.tables import read_table

LINEAR = "toeplitz-thompson"
MESSAGES = {
    "Messages, 2% of 100,000": (0.02, 0.5, 100_000),
    "Messages, 10% of 20,000": (0.1, 0.5, 20_000),
    "Messages, 10% of 100,000": (0.1, 0.5, 100_000),
    "The same for all, 10% of 20,000": (0.1, 0.0, 20_000),
}
WABBIT = "--cb_explore 4 --epsilon 0.05"


@cache
def telescope() -> np.ndarray:
    """Eight skewed and correlated columns of the MAGIC table."""
    table = read_table(data_file("magic/magic04.data.gz"))
    return np.column_stack([table.numbers(name) for name in table.columns[:FEATURES]])


def message_lift(
    seed: int, problem: Any, table: Any = None, predict: Any = None, **more: Any
) -> float:
    rate, personal, people = problem
    features, chances = messages(seed, rate, personal, table)
    settings: dict[str, Any] = {"arms": range(4), "horizon": people, "dim": FEATURES}
    predicted = predict and predict(seed, features, chances)
    if table is not None:
        features = {f"x{j}": column for j, column in enumerate(table.T)}
        ranges = {name: (column.min(), column.max()) for name, column in features.items()}
        settings |= {"dim": None, "features": ranges}
    bandit = seeded(seed, **settings | more, predictions=bool(predict))
    visitors = arrivals(seed, len(chances), people)
    return lift(
        chances,
        visitors[0],
        serve(bandit, features, chances, visitors, step=people // 200, predicted=predicted),
    )


def click_lift(seed: int, **more: Any) -> float:
    segments, chances = clicks(seed)
    bandit = seeded(seed, features={"segment": range(4)}, arms=range(34), horizon=10**6, **more)
    visitors, named = arrivals(seed, 4, 10**6), {"segment": segments[:, 0].astype(int)}
    return lift(chances, visitors[0], serve(bandit, named, chances, visitors, step=5000))


def wabbit_lift(seed: int, problem: Any, options: str = WABBIT) -> float:
    import vowpalwabbit

    features, chances = messages(seed, *problem[:2])
    lines = ["| " + " ".join(f"x{j}:{x:.3f}" for j, x in enumerate(row)) for row in features]
    (rows, luck), arms = arrivals(seed, len(chances), problem[2]), []
    model, draws = vowpalwabbit.Workspace(options, quiet=True), np.random.default_rng(seed)
    for row, lucky, draw in zip(rows.tolist(), luck, draws.random(len(rows)), strict=True):
        shares = model.predict(lines[row])
        arms.append(arm := min(int(np.searchsorted(np.cumsum(shares), draw)), 3))
        model.learn(f"{arm + 1}:{-int(lucky < chances[row, arm])}:{shares[arm]} {lines[row]}")
    model.finish()
    return lift(chances, rows, arms)


def blind(chances: np.ndarray) -> float:
    return lift(chances, np.arange(len(chances)), chances.mean(axis=0).argmax())


def lifts(runs: Runs) -> Iterator[list[str]]:
    for name, problem in MESSAGES.items():
        seeds = runs(60 if problem[2] < 50_000 else 20)
        ways = [{"policy": LINEAR}, {"privacy": None}]
        yield [
            name,
            summary((message_lift(seed, problem) for seed in seeds), worst=True),
            *(summary(message_lift(seed, problem, **way) for seed in runs(10)) for way in ways),
            summary(wabbit_lift(seed, problem) for seed in runs(5)),
            summary(blind(messages(seed, *problem[:2]).chances) for seed in seeds),
        ]
    yield [
        "Clicks, a million",
        summary((click_lift(seed) for seed in runs(20)), worst=True),
        *(summary(click_lift(seed, **way) for seed in runs(3)) for way in ways),
        "",
        summary(blind(clicks(seed).chances) for seed in runs(20)),
    ]


def variations(runs: Runs) -> Iterator[list[str]]:
    small, large = (0.1, 0.5, 20_000), (0.1, 0.5, 100_000)
    for name, problem, settings in [
        ("No horizon, 10% of 20,000", small, {"horizon": None}),
        ("No horizon, 10% of 100,000", large, {"horizon": None}),
        ("Real features, 10% of 20,000", small, {"table": telescope()}),
        ("Real features, 10% of 100,000", large, {"table": telescope()}),
    ]:
        own = [message_lift(seed, problem, **settings) for seed in runs(10)]
        linear = (message_lift(seed, problem, policy=LINEAR, **settings) for seed in runs(10))
        yield [name, summary(own, worst=True), summary(linear)]


def _true(seed: int, features: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return chances


def _unrelated(seed: int, features: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return messages(seed + 10_000, features=features).chances


def _reversed(seed: int, features: np.ndarray, chances: np.ndarray) -> np.ndarray:
    places = 3 - chances.argsort(axis=1).argsort(axis=1)
    return np.take_along_axis(np.sort(chances, axis=1), places, axis=1)


def predictions(runs: Runs) -> Iterator[list[str]]:
    for name, predict, people in [
        ("The truth, 5,000 people", _true, 5000),
        ("Unrelated, 100,000 people", _unrelated, 100_000),
        ("Reversed, 100,000 people", _reversed, 100_000),
    ]:
        problem, followed = (0.1, 0.5, people), []
        for seed in runs(10):
            features, chances = messages(seed)
            best = predict(seed, features, chances).argmax(axis=1)
            followed.append(lift(chances, np.arange(len(chances)), best))
        own = [message_lift(seed, problem, predict=predict) for seed in runs(10)]
        without = [message_lift(seed, problem) for seed in runs(10)]
        yield [name, summary(own, worst=True), summary(followed), summary(without)]


def swaps(runs: Runs) -> Iterator[list[str]]:
    before = np.tile([0.03, 0.01], (5000, 1))
    for name, settings in [
        ("No setting", {"horizon": 200_000}),
        ("No setting, and no horizon", {}),
        ("`half_life=20_000`", {"horizon": 200_000, "half_life": 20_000}),
    ]:
        shares, noticed = [], 0
        for seed in runs(10):
            features = np.random.default_rng(seed).uniform(-1, 1, (5000, FEATURES))
            bandit = seeded(seed, dim=FEATURES, arms=[0, 1], **settings)
            rows, luck = (np.split(each, 2) for each in arrivals(seed, 5000, 200_000))
            first = serve(bandit, features, before, (rows[0], luck[0]), step=500)
            later = serve(bandit, features, before[:, ::-1], (rows[1], luck[1]), step=500)
            shares.append((1 - first.mean(), later.mean()))
            noticed += bool(bandit.progress().changes)
        early, late = zip(*shares, strict=True)
        yield [name, summary(early), summary(late, worst=True), f"{noticed} of {len(shares)}"]


def coverage(runs: Runs) -> Iterator[list[str]]:
    """The truth is linear here, so that every weight has a true value."""
    ranges = {f"x{j}": (-1, 1) for j in range(4)}
    for rate, people, skew in [
        (0.05, 5000, 1),
        (0.05, 50_000, 1),
        (0.5, 20_000, 1),
        (0.2, 50_000, 4),
    ]:
        covered = []
        for seed in runs(20):
            generator = np.random.default_rng([seed, 9])
            table = 2 * generator.random((5000, 4)) ** skew - 1
            weights = np.c_[generator.uniform(-0.2, 0.2, (3, 4)), np.ones(3)] * rate
            bandit = seeded(seed, PRIVACY, features=ranges, arms=range(3), horizon=people)
            chances = table @ weights[:, :4].T + rate
            named = dict(zip(ranges, table.T, strict=True))
            serve(bandit, named, chances, arrivals(seed, 5000, people), step=500)
            pairs = zip(bandit.estimates(), weights.ravel(), strict=True)
            covered += [each.low <= true <= each.high for each, true in pairs]
        yield [
            f"{rate:.0%} of {people:,}" + ", skewed features" * (skew > 1),
            f"{np.mean(covered):.1%}",
        ]


TABLES = {
    "lift": (
        ["Problem", "Default (worst)", "Linear", "No privacy", "Vowpal Wabbit", "Best single arm"],
        lifts,
    ),
    "variations": (["Messages", "Default (worst)", "Linear"], variations),
    "predictions": (["Predictions", "With them (worst)", "Following them", "Without"], predictions),
    "swap": (["Swap", "Best arm before", "Best arm after (worst)", "Noticed"], swaps),
    "coverage": (["Rewards", "95% intervals that cover"], coverage),
}


if __name__ == "__main__":
    print_tables(TABLES, __doc__)
