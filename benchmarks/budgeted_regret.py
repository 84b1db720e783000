"""The share of reward that the default loses: the chapter's problem, bank calls and paced prices.

The default was tuned on seeds below 1000; these runs use seeds from 1000 on. For the chapter's
problem a new seed is a new problem. The bank and pricing problems were among those tuned on.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm.releases.arms import DEVIATIONS
from quietarm.simulate.budgeted.from_spec import problem_from
from quietarm.simulate.budgeted.problems import Problem, chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.load import load_spec

FIRST_SEED, OLD = 1000, "batched-thompson"


def outcomes(problems: list[Problem], first_seed: int = FIRST_SEED, **settings: Any) -> np.ndarray:
    """A column for each run: the shares of reward lost, money unspent and intervals that cover."""

    def one(problem: Problem, seed: int) -> tuple[float, float, float]:
        run, span = run_once(problem, seed=seed, **settings), problem.high - problem.low
        counts, means, variances = run.measured
        errors = np.abs(problem.low + span * means.clip(0, 1) - problem.means)
        covered = (errors <= DEVIATIONS * span * np.sqrt(variances))[(span > 0) & (counts > 0)]
        lost = 1 - run.expected_reward / problem.optimum()
        return lost, 1 - run.spent / problem.budget, covered.mean()

    return np.array(list(map(one, problems, range(first_seed, 10**6)))).T


def chapter_row(arms: int, size: int, epsilon: float, unit: str) -> list[object]:
    constraint, privacy = qa.Uniform(range(arms), size=size), qa.Privacy(epsilon, unit=unit)
    problems = [chapter_problem(constraint, seed=FIRST_SEED + run) for run in range(100)]
    lost, _, covered = outcomes(problems, privacy=privacy, stop="exact")
    old = outcomes(problems, privacy=privacy, stop="exact", policy=OLD)[0].mean()
    cells = [f"{share:.2%}" for share in (lost.mean(), lost.max(), old)]
    return [f"{arms}, {size}", epsilon, unit, *cells, f"{covered.mean():.0%}"]


def campaign_cells(problem: Problem, runs: int) -> list[str]:
    lost, unspent, covered = outcomes([problem] * runs, privacy=qa.Privacy(1.0))
    old = outcomes([problem] * runs, privacy=qa.Privacy(1.0), policy=OLD)[0].mean()
    others = [
        outcomes([problem] * 10, privacy=None, policy=p)[0].mean() for p in ("auto", "random")
    ]
    shares = lost.mean(), lost.max(), unspent.mean(), old, *others
    return [*(f"{share:.1%}" for share in shares), f"{covered.mean():.0%}"]


def example(name: str) -> tuple[Problem, BudgetedSpec]:
    spec = load_spec(f"examples/{name}.toml", BudgetedSpec)
    return problem_from(spec).problem, spec


def main() -> None:
    cells = [(10, 5, 1.0, "value"), (50, 20, 1.0, "value"), (50, 20, 0.1, "value")]
    print_table(
        ["Arms, a round", "ε", "Unit", "Lost", "Worst run", f"`{OLD}`", "Covered"],
        (chapter_row(*cell) for cell in [*cells, (50, 20, 1.0, "person")]),
    )
    columns = ["Lost", "Worst run", "Unspent", f"`{OLD}`", "No privacy", "At random", "Covered"]
    bank, _ = example("bank_marketing")
    a_round = bank.budget / (bank.best_pulls().sum() / bank.constraint.max_size)
    budgets = [(3e3 * a_round, 200), (3e4 * a_round, 60), (1.2e8, 20), (3e5 * a_round, 10)]
    print_table(
        ["Bank budget (s)", "People", *columns],
        (
            [f"{b:.2g}", f"{b / a_round:,.0f}", *campaign_cells(replace(bank, budget=b), runs)]
            for b, runs in budgets
        ),
    )
    prices, spec = example("wage_prices")
    print_table(
        ["Pricing budget", *columns],
        (
            [f"{b:,.0f}", *campaign_cells(replace(prices, budget=b), 20)]
            for b in sorted(spec.budget)
        ),
    )


if __name__ == "__main__":
    main()
