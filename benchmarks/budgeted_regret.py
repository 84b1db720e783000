"""The share of reward that the default loses: the chapter's problem, bank calls and paced prices.

The default was tuned on seeds below 100; these runs use seeds from 1000 on. For the chapter's
problem a new seed is a new problem. The bank and pricing problems were among those tuned on.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm.simulate.budgeted.from_spec import problem_from
from quietarm.simulate.budgeted.problems import Problem, chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.load import load_spec

FIRST_SEED = 1000


def losses(problems: list[Problem], **settings: Any) -> np.ndarray:
    """Two rows, with a column for each run: the share of reward lost, and of money unspent."""

    def one(problem: Problem, seed: int) -> tuple[float, float]:
        run = run_once(problem, seed=seed, **settings)
        return 1 - run.expected_reward / problem.optimum(), 1 - run.spent / problem.budget

    with ThreadPoolExecutor() as pool:
        return np.array(list(pool.map(one, problems, range(FIRST_SEED, 10**6)))).T


def chapter_row(arms: int, size: int, epsilon: float, unit: str, target: str) -> list[object]:
    constraint = qa.Uniform(range(arms), size=size)
    problems = [chapter_problem(constraint, seed=FIRST_SEED + run) for run in range(100)]
    lost, _ = losses(problems, privacy=qa.Privacy(epsilon, unit=unit), stop="exact")
    return [f"{arms}, {size}", epsilon, unit, f"{lost.mean():.2%}", f"{lost.max():.2%}", target]


def campaign_cells(problem: Problem, runs: int) -> list[str]:
    lost, unspent = losses([problem] * runs, privacy=qa.Privacy(1.0))
    others = [losses([problem] * 10, privacy=None, policy=p)[0].mean() for p in ("auto", "random")]
    return [f"{share:.1%}" for share in (lost.mean(), lost.max(), unspent.mean(), *others)]


def example(name: str) -> tuple[Problem, BudgetedSpec]:
    spec = load_spec(f"examples/{name}.toml", BudgetedSpec)
    return problem_from(spec).problem, spec


def main() -> None:
    cells = [
        (10, 5, 1.0, "value", "0.3%"),
        (50, 20, 1.0, "value", "1.2%"),
        (50, 20, 0.1, "value", "5.5%"),
        (50, 20, 1.0, "person", "10%"),
    ]
    print_table(
        ["Arms, a round", "ε", "Unit", "Lost", "Worst run", "Target"],
        (chapter_row(*cell) for cell in cells),
    )
    columns = ["Lost", "Worst run", "Unspent", "Lost without privacy", "Lost at random"]
    bank, _ = example("bank_marketing")
    a_round = bank.budget / (bank.best_pulls().sum() / bank.constraint.max_size)
    budgets = [(3e3 * a_round, 100), (3e4 * a_round, 50), (1.2e8, 30), (3e5 * a_round, 20)]
    print_table(
        ["Bank budget (s)", "People", *columns],
        (
            [f"{b:.2g}", f"{b / a_round:,.0f}", *campaign_cells(replace(bank, budget=b), runs)]
            for b, runs in budgets
        ),
    )
    print("\nTarget: at most 6% lost at 1.2e+08 s.")
    prices, spec = example("wage_prices")
    print_table(
        ["Pricing budget", *columns],
        (
            [f"{b:,.0f}", *campaign_cells(replace(prices, budget=b), 20)]
            for b in sorted(spec.budget)
        ),
    )
    print("\nTarget: at most 10% of the LP optimum lost at each.")


if __name__ == "__main__":
    main()
