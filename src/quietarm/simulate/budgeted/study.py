"""The runs behind the report on a budgeted spec, and behind its plan."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.privacy.settings import Privacy
from quietarm.simulate.budgeted.compare import (
    Comparison,
    Rules,
    Setting,
    check_setting,
    compare_settings,
    grid,
    noiseless,
    run_settings,
)
from quietarm.simulate.budgeted.from_spec import Source, problem_from
from quietarm.simulate.budgeted.gains import scores
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.run import Run
from quietarm.simulate.planning import Outcome, Size, StudyPlan, make_plan, starting
from quietarm.simulate.runner import Runner
from quietarm.spec.budgeted import BudgetedSpec


class BudgetedRuns(NamedTuple):
    """A spec's runs. `asked` leaves out the references and the added values of ε."""

    spec: BudgetedSpec
    source: Source
    asked: list[Setting]
    comparison: Comparison


def rules_of(spec: BudgetedSpec) -> Rules:
    """The spec's stop and options."""
    return Rules(
        spec.stop, {policy_named(name).name: spec.options_of(name) for name in spec.policy}
    )


def run_study(spec: BudgetedSpec, runner: Runner) -> BudgetedRuns:
    """Run the spec's settings on its problem."""
    rules, asked = (
        rules_of(spec),
        grid(spec.policy, spec.privacies(), [*spec.budget, *spec.swept_budgets()]),
    )
    source, main = problem_from(spec), asked[0]
    swept = spec.swept(0.1, 0.3, 3, 10) if main.privacy else []
    settings = list(dict.fromkeys([*asked, *(main._replace(privacy=each) for each in swept)]))
    comparison = compare_settings(
        source.problem, settings, seeds=spec.all_seeds(), rules=rules, runner=runner
    )
    return BudgetedRuns(spec, source, asked, comparison)


def plan_study(spec: BudgetedSpec, runner: Runner) -> StudyPlan:
    """A larger campaign has more money and, in step, a longer horizon."""
    rules, seeds, policy = rules_of(spec), spec.all_seeds(), policy_named(spec.policy[0]).name
    problem, notes, warnings = problem_from(spec)

    @cache
    def runs(policy: str, privacy: Privacy | None, size: float) -> tuple[Problem, list[Run]]:
        horizon = problem.horizon and max(round(problem.horizon * size), 1)
        sized = replace(problem, horizon=horizon, budget=problem.budget * size)
        setting = Setting(policy, privacy, sized.budget)
        with starting():
            check_setting(sized, setting, rules)
        return sized, run_settings(sized, [setting], seeds=seeds, rules=rules, runner=runner)[
            setting
        ]

    def trial(privacy: Privacy | None, size: Size) -> Outcome:
        (sized, mine), (_, random) = (
            runs(policy, privacy, size.people),
            runs("random", None, size.people),
        )
        by_arm = spec.privacy.unit == "arm"
        people = float(np.mean([run.pulls.sum() if by_arm else run.rounds for run in mine]))
        return Outcome(scores(sized, mine, random, seeds), people, mine[0].guarantee)

    return make_plan(spec, trial, noiseless=noiseless(), notes=notes, warnings=warnings)
