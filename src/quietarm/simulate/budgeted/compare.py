"""Paired runs of several policies, guarantees and budgets on one problem."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import positive, whole
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.population import ArmPopulation
from quietarm.simulate.runner import Runner
from quietarm.simulate.scenario import Scenario
from quietarm.simulate.sweep import run_grid


def compare(
    problem: Problem,
    *,
    privacy: Privacy | Sequence[Privacy] | None,
    policy: str | Sequence[str] = "auto",
    budgets: Sequence[float] | None = None,
    seeds: int | Sequence[int] = 20,
    stop: str = "private",
    options: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> Comparison:
    """Run every combination, beside the first policy without privacy and choosing at random.

    `seeds` is a count or a list. A policy that has no private form runs once, without privacy.
    `options` are the first policy's.

    >>> from quietarm import Privacy, Uniform
    >>> from quietarm.simulate.budgeted.problems import chapter_problem
    >>> problem = chapter_problem(Uniform(range(10), size=2), seed=1, budget=5_000)
    >>> table = compare(problem, privacy=Privacy(1.0), seeds=3).summary()
    >>> table.select("policy", "epsilon").rows()
    [('planned-index', 1.0), ('planned-index', None), ('random', None)]
    """
    policies = [policy_named(name).name for name in _several(policy, "policy")]
    privacies = [checked_privacy(each) for each in _several(privacy, "privacy")]
    amounts = _several(problem.budget if budgets is None else budgets, "budgets")
    if np.ndim(seeds) == 0:
        seeds = range(whole(seeds, "seeds"))
    scenario = Scenario(
        job="budgeted",
        name=problem.name,
        population=ArmPopulation.of(problem),
        people=problem.horizon,
        arguments={"stop": stop, "horizon": problem.horizon},
        options={policies[0]: dict(options or {})},
    )
    return run_grid(
        scenario,
        policies,
        privacies,
        [positive(amount, "budget") for amount in amounts],
        seeds=[*dict.fromkeys(whole(seed, "A seed", least=0) for seed in _several(seeds, "seeds"))],
        runner=runner or Runner(),
    )


def _several(value: Any, place: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InvalidInput(f"{place} is empty. Give at least one value.")
    return values
