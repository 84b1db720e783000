"""Whether the budgeted default shuts a good arm out, and whether it follows a change."""

from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.budgeted_regret import ab_test_loss, outcomes
from benchmarks.common import print_table
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.budgeted.problems import Problem, table_problem

FIRST_SEED = 2000
PRIVACY, PEOPLE, BATCH = qa.Privacy(1.0), 200_000, 500
STEPS = (np.arange(1000) + 0.5) / 1000


def coin(chance: float) -> np.ndarray:
    return 1.0 * (chance > STEPS)


def single_arms(rewards: list[Any], costs: list[Any], **settings: Any) -> Problem:
    """One arm a round, each with these equally likely rewards and, independently, costs."""
    rng = np.random.default_rng(0)
    return table_problem(
        qa.Uniform(range(len(rewards)), size=1),
        arms=np.repeat(range(len(rewards)), len(STEPS)).tolist(),
        rewards=np.concatenate(rewards),
        costs=np.concatenate([rng.permutation(each) for each in costs]),
        reward_range=(0, 1),
        **settings,
    )


def fixed_costs(chances: list[float], people: int) -> Problem:
    rewards, costs = [coin(chance) for chance in chances], [coin(1)] * len(chances)
    return single_arms(rewards, costs, cost_range=(1, 1), budget=people)


def cheap_arm(budget: float) -> Problem:
    rewards, costs = ([*[coin(0.5)] * 5, coin(last)] for last in (0.05, 0.02))
    return single_arms(rewards, costs, cost_range=(0, 1), budget=budget)


def shut_out_cells(problem: Problem, runs: int, privacy: qa.Privacy | None) -> list[object]:
    lost = outcomes([problem] * runs, FIRST_SEED, privacy=privacy)[0]
    shut_out = f"{(lost > 0.4).sum()} of {runs}"
    return [f"{lost.mean():.1%}", f"{lost.max():.0%}", shut_out, f"{ab_test_loss(problem):.1%}"]


def later_share(seed: int, before: list[float], after: list[float], **settings: Any) -> float:
    """The share of the second half of the people who get arm 1, which is then the best."""
    bandit = qa.BudgetedBandit(
        qa.Uniform([0, 1], size=1),
        budget=PEOPLE,
        privacy=PRIVACY,
        reward_range=(0, 1),
        cost_range=(1, 1),
        _noise=SeededNoise(new_stream(seed, 0)),
        seed=seed,
        **settings,
    )
    rng, given = np.random.default_rng(seed), []
    for first in range(0, PEOPLE, BATCH):
        ids, arms = map(np.ravel, zip(*bandit.decide_many(BATCH), strict=True))
        chances = np.array(before if first < PEOPLE / 2 else after)
        bandit.feedback_many(ids, rewards=rng.random(BATCH) < chances[arms])
        given.append(arms.mean())
    return float(np.mean(given[len(given) // 2 :]))


def drift_row(name: str, runs: int, **settings: Any) -> list[object]:
    seeds, cells = range(FIRST_SEED, FIRST_SEED + runs), [name, runs]
    for after in ([0.01, 0.03], [0.03, 0.05]):
        shares = [later_share(seed, [0.03, 0.01], after, **settings) for seed in seeds]
        cells += [f"{np.mean(shares):.0%}", f"{min(shares):.0%}"]
    steady = outcomes(
        [fixed_costs([0.03, 0.01], PEOPLE)] * 10, FIRST_SEED, privacy=PRIVACY, **settings
    )[0]
    return [*cells, f"{steady.mean():.2%}"]


def main() -> None:
    rare = fixed_costs([0.01] * 4 + [0.02] + [0.01] * 5, 100_000)
    tails = [np.minimum(least * STEPS ** (-1 / 1.5), 200) for least in (2, 3, 1.3, 1, 2.5, 1.6)]
    pareto = single_arms([coin(0.5)] * 6, tails, cost_range=(0, 200), budget=300_000)
    cases = [
        ("Rare rewards", rare, 300, PRIVACY),
        ("Rare rewards, no privacy", rare, 50, None),
        ("A cheap arm, budget 10,000", cheap_arm(10_000), 50, PRIVACY),
        ("A cheap arm, budget 2,000", cheap_arm(2_000), 50, PRIVACY),
        ("Pareto costs", pareto, 50, PRIVACY),
    ]
    print_table(
        ["Problem", "Lost", "Worst run", "Over 40%", "A/B test"],
        ([name, *shut_out_cells(*case)] for name, *case in cases),
    )
    settings = [("Default", 8, {}), ("`half_life=20_000`", 4, {"half_life": 20_000})]
    print_table(
        ["Setting", "Runs", "Swap", "Worst run", "Overtaken", "Worst run", "Lost with no drift"],
        (drift_row(name, runs, **more) for name, runs, more in settings),
    )


if __name__ == "__main__":
    main()
