"""Posted prices at ε = 1, with and without `ladders=`, beside a private isotonic fit by hand.

Five tasks bring 7, 9, 12, 14 and 16. Their workers ask for 0.7, 0.85, 1, 1.15 and 1.3 times a wage,
prices run from 2 to 12, and the budget is 12 a worker.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

import quietarm as qa
from benchmarks.common import print_table
from quietarm.algorithms.planned_index.policy.plans import SetSearch
from quietarm.releases.arms import REWARD
from quietarm.releases.ladders import along_ladders
from quietarm.settings.ladders import ladder_places
from quietarm.simulate.budgeted.problems import Problem, posted_price_problem, table_problem
from quietarm.simulate.budgeted.run import design_for, run_once
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.load import load_spec

PRIVACY = qa.Privacy(1.0)
REVENUES = {"a": 7, "b": 9, "c": 12, "d": 14, "e": 16}
FACTORS = (0.7, 0.85, 1, 1.15, 1.3)


def market(wages: np.ndarray, workers: int, prices: int = 50) -> Problem:
    asked = {task: factor * wages for task, factor in zip(REVENUES, FACTORS, strict=True)}
    limits = {"budget": 12 * workers, "horizon": workers}
    levels = np.linspace(2, 12, prices).tolist()
    return posted_price_problem(asked, prices=levels, revenue=REVENUES, **limits)


def reordered(problem: Problem, order: Callable[[list[str]], list[str]]) -> Problem:
    return replace(problem, ladders=[order(list(ladder)) for ladder in problem.ladders])


def distorted(problem: Problem, change: Callable[[np.ndarray], np.ndarray]) -> Problem:
    """The same ladders, where the shares who accept, shaped (tasks, prices), are changed."""
    shares = change((problem.means / problem.high)[REWARD].reshape(len(REVENUES), -1))
    taken = shares.reshape(-1, 1) > (np.arange(200) + 0.5) / 200
    rewards, costs = (problem.high[:, :, None] * taken).reshape(2, -1)
    arms = np.repeat(problem.constraint.arms, 200).tolist()
    limits = {"budget": problem.budget, "horizon": problem.horizon} | problem.ranges()
    made = table_problem(problem.constraint, arms=arms, rewards=rewards, costs=costs, **limits)
    return replace(made, ladders=problem.ladders)


def by_hand(problem: Problem, seed: int) -> float:
    """Seven batches, Laplace counts, an isotonic fit and the best mixture: its expected reward.

    It has the ε that the product learns with, and leaves the margin of the product's private stop.
    """
    design = design_for(problem, policy="auto", privacy=PRIVACY, stop="private")
    rng, tasks, left = np.random.default_rng(seed), len(REVENUES), design.campaign().budget
    scale, rungs = tasks / design.calibration.guarantee.epsilon, len(problem.ladders[0])
    search = SetSearch(problem.constraint.structure(), np.ones(tasks * rungs, bool))
    truth, (totals, weights) = (problem.means / problem.high)[REWARD], np.zeros((2, tasks * rungs))
    starts = np.arange(tasks) * rungs
    mixture = [((starts + int(rungs * place)).tolist(), 1 / 3) for place in (0.1, 0.3, 0.6)]
    ends = (problem.horizon * np.array([0, 0.1, 0.18, 0.28, 0.42, 0.6, 0.8, 1])).astype(int)
    earned, believed = 0.0, left
    for start, end in pairwise(ends):
        given = np.zeros(tasks * rungs, int)
        for arms, share in mixture:
            given[arms] += int(share * (end - start))
        taken = rng.binomial(given, truth)
        earned += given @ problem.means[REWARD] * np.clip(left / (taken @ problem.high[1]), 0, 1)
        left -= taken @ problem.high[1]
        noisy = (given > 0) * (taken + rng.laplace(0, scale, len(given)))
        weight = given / (given / 4 + 2 * scale**2)
        totals, weights = totals + weight * noisy, weights + weight * given
        fit, believed = [], believed - noisy @ problem.high[1]
        for total, known in zip(totals.reshape(tasks, -1), weights.reshape(tasks, -1), strict=True):
            seen = np.flatnonzero(known)
            rising = isotonic_regression(total[seen] / known[seen], weights=known[seen]).x
            fit.append(np.interp(range(rungs), [-1, *seen, rungs], [0, *rising.clip(0.01, 1), 1]))
        rate = max(believed, 1) / max(problem.horizon - end, 1)
        mixture = search.best_mixture(*(problem.high * np.concatenate(fit)), rate)[1]
    return earned


def played(problem: Problem, seed: int) -> list[float]:
    """The reward, the share of ladders contradicted, and the bands' coverage as two fractions.

    The first is of the rungs that were measured, and the second of those between them.
    """
    run = run_once(problem, privacy=PRIVACY, seed=seed)
    ladders = ladder_places(problem.ladders, problem.constraint.arms)
    found, flags = along_ladders(run.measured, ladders, problem.low, problem.high, tied=False)
    (value, low, high), truth = found[REWARD], problem.means[REWARD]
    shown, inside = ~np.isnan(value), (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    kinds = run.measured.counts > 0, shown & (run.measured.counts == 0)
    counts = [count for kind in kinds for count in ((kind & inside).sum(), kind.sum())]
    return [run.expected_reward, sum(flags) / len(REVENUES), *counts]


def cells(problem: Problem, seeds: range, *, ordered: bool) -> list[str]:
    rewards, flagged, *counts = np.array([played(problem, seed) for seed in seeds]).T
    plain = [played(replace(problem, ladders=()), seed)[0] for seed in seeds]
    best = problem.optimum()
    lost = [f"{1 - each / best:.1%}" for each in (rewards.mean(), rewards.min(), np.mean(plain))]
    last = 1 - np.mean([by_hand(problem, seed) for seed in seeds]) / best if ordered else None
    return [
        *lost,
        f"{flagged.mean():.0%}" if last is None else f"{last:.1%}",
        *(
            f"{sum(counts[k]) / sum(counts[k + 1]):.0%}" if any(counts[k + 1]) else ""
            for k in (0, 2)
        ),
        f"{rewards.mean() / problem.horizon:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="half as many for a false order")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.runs)
    wages = load_spec("examples/wage_prices.toml", BudgetedSpec).data.read().numbers("wage")
    markets = [
        ("`wage1`, 50 prices", wages, 50),
        ("`wage1`, 12 prices", wages, 12),
        ("Steps", np.repeat([3, 5, 8, 10], [3, 3, 2, 2]), 50),
        ("A flat stretch", np.r_[np.linspace(2, 3, 40), np.linspace(7, 10, 60)], 50),
    ]
    covered = ["Covered: measured", "Between"]
    columns = ["Workers", "Lost", "Worst run", "No ladders"]
    print_table(
        ["Wages", *columns, "Isotonic fit", *covered, "Reward a worker"],
        (
            [name, f"{workers:,}", *cells(market(asked, workers, prices), seeds, ordered=True)]
            for name, asked, prices in markets
            for workers in (20_000, 4_000)
        ),
    )
    shuffle, rungs = np.random.default_rng(0).permutation, np.arange(50)
    falsehoods = {
        "Reversed": lambda problem: reordered(problem, lambda arms: arms[::-1]),
        "Shuffled": lambda problem: reordered(problem, lambda arms: shuffle(arms).tolist()),
        "Fewer accept above 5": lambda problem: distorted(
            problem, lambda shares: shares * np.minimum(1.45 - rungs / 33, 1).clip(0.1)
        ),
        "A price near 3 draws 30 points more": lambda problem: distorted(
            problem, lambda shares: np.minimum(shares + 0.3 * (rungs == 5), 1)
        ),
    }
    half = seeds[: max(given.runs // 2, 1)]
    print_table(
        ["False order", *columns, "Noticed", *covered],
        (
            [name, f"{workers:,}", *cells(falsify(market(wages, workers)), half, ordered=False)[:6]]
            for name, falsify in falsehoods.items()
            for workers in (20_000, 4_000)
        ),
    )


if __name__ == "__main__":
    main()
