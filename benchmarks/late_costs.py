"""Coupons that are redeemed late, and money that must last until a date."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

DAY, START = 86_400, 1_900_000_000 // 86_400 * 86_400
DAYS, PEOPLE_A_DAY, BUDGET = 90, 2_000, 20_000
ARMS, WORTH, RATES = ["none", "five", "ten"], np.array([0, 5, 10]), np.array([0.01, 0.02, 0.03])
# The best plan gives everyone five, and spends the rest on moving some of them to ten.
BEST = np.interp(BUDGET / (DAYS * PEOPLE_A_DAY), WORTH * RATES, RATES)
HOURS = np.array([0.1, 0.3, 0.4, 0.2])  # the share of a day's people in each quarter of it
WEEK = np.array([1, 1, 1.5, 2, 3, 3, 1.5]) * 7 / 13


@dataclass
class Run:
    lift: float
    spent: float
    refused: float
    last_day: int  # on which a coupon was given


def campaign(kind: str, seed: int, now: list[float], **settings: Any) -> Any:
    settings = {
        "budget": BUDGET,
        "privacy": qa.Privacy(1.0),
        "reward_range": (0, 1),
        "cost_per_reward": dict(zip(ARMS, WORTH.tolist(), strict=True)),
        "deadline": 14 * DAY,
        "clock": lambda: now[0],
        "_noise": SeededNoise(new_stream(seed)),
    } | settings
    if kind == "budgeted":
        return qa.BudgetedBandit(qa.Uniform(ARMS, size=1), seed=seed, **settings)
    return qa.ContextualBandit(features={"age": (18, 90)}, arms=ARMS, seed=seed, **settings)


def serve(bandit: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """Give coupons to some people, and report those who redeem. Gives the arms' places."""
    if isinstance(bandit, qa.BudgetedBandit):
        decisions = bandit.decide_many(count)
        ids, arms = np.array([each.id for each in decisions]), [each.arms[0] for each in decisions]
    else:
        ids, arms, _ = bandit.decide_many(contexts={"age": random.uniform(18, 90, count)})
    places = np.fromiter(map(ARMS.index, arms), int)
    # An answer is held until its deadline, so the day on which it comes changes nothing.
    sold = np.flatnonzero(random.random(len(places)) < RATES[places])
    if isinstance(bandit, qa.BudgetedBandit):
        bandit.feedback_many(ids[sold], rewards=[{arms[row]: 1} for row in sold])
    else:
        bandit.feedback_many(ids[sold], np.ones(len(sold)))
    return places


def play(kind: str, seed: int, *, uneven: bool = False, **settings: Any) -> Run:
    now, random, given = [float(START)], np.random.default_rng(seed), np.zeros((DAYS, 3))
    bandit, asked = campaign(kind, seed, now, **settings), 0
    for day in range(DAYS):
        people = PEOPLE_A_DAY * (WEEK[(day + seed) % 7] if uneven else 1)
        for quarter, share in enumerate(HOURS):
            now[0], count = START + (day + quarter / 4) * DAY, round(people * share)
            asked += count
            with suppress(qa.BudgetReserved, qa.BudgetExhausted):
                given[day] += np.bincount(serve(bandit, count, random), minlength=3)
    gain = given.sum(axis=0) @ (RATES - RATES[0]) / asked
    return Run(
        lift=gain / (BEST - RATES[0]),
        spent=bandit.operator_view().spent / BUDGET,
        refused=1 - given.sum() / asked,
        last_day=int(np.flatnonzero(given[:, 1:].sum(axis=1)).max()) + 1,
    )


def guess(rates: Any) -> dict[str, Any]:
    costs = dict(zip(ARMS, (WORTH * rates).tolist(), strict=True))
    return {"control": "none", "reserve": "expected", "expected_cost": costs}


HORIZON = {"horizon": DAYS * PEOPLE_A_DAY}
ENDS = {"ends": datetime.fromtimestamp(START + DAYS * DAY, UTC), "uneven": True}
# Each case's settings, and its runs without features and with them.
CASES: dict[str, tuple[dict[str, Any], int, int]] = {
    "Hard cap, no control": (HORIZON, 3, 3),
    "Expected, guess of 5%": (HORIZON | guess(0.05), 500, 5),
    "The same, exact stop": (HORIZON | guess(0.05) | {"stop": "exact"}, 10, 5),
    "Guess of half the truth": (HORIZON | guess(RATES / 2), 10, 5),
    "`ends=`, threefold traffic": (ENDS | guess(0.05), 10, 5),
}
HEADER = (
    "Bandit",
    "Case",
    "Runs",
    "Refused",
    "Lift (worst)",
    "Spent (least, most)",
    "Overspent",
    "Last coupon, day (earliest)",
)


def row(kind: str, case: str, count: int) -> list[object]:
    runs = [play(kind, seed, **CASES[case][0]) for seed in range(count)]
    lift, spent, refused, last = np.array([list(vars(run).values()) for run in runs]).T
    return [
        kind,
        case,
        count,
        f"{refused.mean():.0%}",
        f"{lift.mean():.2f} ({lift.min():.2f})",
        f"{spent.mean():.1%} ({spent.min():.1%}, {spent.max():.1%})",
        int((spent > 1).sum()),
        f"{last.mean():.1f} ({last.min():.0f})",
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    kinds = enumerate(("budgeted", "contextual"), 1)
    print_table(HEADER, (row(kind, case, CASES[case][n]) for n, kind in kinds for case in CASES))


if __name__ == "__main__":
    main()
