"""The share of reward that the default loses: the chapter's problem, bank calls and paced prices.

For the chapter's problem a new seed is a new problem.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm.releases.arms import DEVIATIONS
from quietarm.simulate.baselines import Alternatives
from quietarm.simulate.budgeted.from_spec import problem_from
from quietarm.simulate.budgeted.problems import Problem, chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.simulate.population import ArmPopulation
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.load import load_spec

FIRST_SEED = 1000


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


def ab_test_loss(problem: Problem, seeds: range = range(FIRST_SEED, FIRST_SEED + 20)) -> float:
    """What a study's A/B test loses. It has no privacy, and is told the mean costs."""
    people = ArmPopulation.of(problem, None)
    others = Alternatives(problem.constraint, problem.horizon, problem.budget)
    rewards, _, squares = people.moments[0]
    known = problem.means, np.sqrt(np.maximum(squares - rewards**2, 0)), people.random_shares
    earned = [sum(others.ab_test(*known, seed)) @ rewards for seed in seeds]
    return float(1 - np.mean(earned) / problem.optimum())


def chapter_row(arms: int, size: int, epsilon: float, unit: str) -> list[object]:
    constraint, privacy = qa.Uniform(range(arms), size=size), qa.Privacy(epsilon, unit=unit)
    problems = [chapter_problem(constraint, seed=FIRST_SEED + run) for run in range(30)]
    lost, _, covered = outcomes(problems, privacy=privacy, stop="exact")
    test = np.mean([ab_test_loss(each, range(1)) for each in problems])
    cells = [f"{share:.2%}" for share in (lost.mean(), lost.max(), test)]
    return [f"{arms}, {size}", epsilon, unit, *cells, f"{covered.mean():.0%}"]


def campaign_cells(problem: Problem, runs: int) -> list[str]:
    lost, unspent, covered = outcomes([problem] * runs, privacy=qa.Privacy(1.0))
    exact = outcomes([problem] * 5, privacy=None)[0].mean()
    shares = lost.mean(), lost.max(), unspent.mean(), exact, ab_test_loss(problem, range(5))
    return [*(f"{share:.1%}" for share in shares), f"{covered.mean():.0%}"]


def example(name: str) -> tuple[Problem, BudgetedSpec]:
    spec = load_spec(f"examples/{name}.toml", BudgetedSpec)
    return problem_from(spec).problem, spec


def main() -> None:
    cells = [(10, 5, 1.0, "value"), (50, 20, 1.0, "value"), (50, 20, 0.1, "value")]
    print_table(
        ["Arms, a round", "ε", "Unit", "Lost", "Worst run", "A/B test", "Covered"],
        (chapter_row(*cell) for cell in [*cells, (50, 20, 1.0, "person")]),
    )
    columns = ["Lost", "Worst run", "Unspent", "No privacy", "A/B test", "Covered"]
    bank, _ = example("bank_marketing")
    a_round = bank.budget / (bank.best_pulls().sum() / bank.constraint.max_size)
    budgets = [(3e3 * a_round, 60), (3e4 * a_round, 20), (3e5 * a_round, 5)]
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
            [f"{b:,.0f}", *campaign_cells(replace(prices, budget=b), 10)]
            for b in sorted(spec.budget)
        ),
    )


if __name__ == "__main__":
    main()
