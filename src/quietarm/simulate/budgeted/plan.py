"""Planning a budgeted campaign. A larger one has more money and, in step, a longer horizon."""

from dataclasses import replace

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy
from quietarm.simulate.budgeted.compare import Setting, check_setting, grid, run_settings
from quietarm.simulate.budgeted.from_spec import problem_from
from quietarm.simulate.planning import CannotStart, Outcome, Plan, Size, make_plan
from quietarm.simulate.runner import Runner
from quietarm.spec.budgeted import BudgetedSpec


def plan_budgeted(spec: BudgetedSpec, runner: Runner) -> Plan:
    """The ε and the size that the spec's campaign needs."""
    if grid(spec.policy[0], spec.privacy.build(), spec.budget)[0].privacy is None:
        raise InvalidInput(
            f'policy {shown(spec.policy[0])} has no ε to plan for. Put "auto" first.'
        )
    problem, notes, warnings = problem_from(spec)

    def trial(policy: str, privacy: Privacy | None, size: Size) -> Outcome:
        horizon = problem.horizon and max(round(problem.horizon * size.people), 1)
        sized = replace(problem, horizon=horizon)
        setting = Setting(policy, privacy, problem.budget * size.people)
        try:
            check_setting(sized, setting, spec.stop)
        except InvalidInput as error:
            raise CannotStart(str(error)) from None
        seeds = spec.all_seeds()
        runs = run_settings(sized, [setting], seeds=seeds, stop=spec.stop, runner=runner)[setting]
        people = [run.pulls.sum() if spec.privacy.unit == "arm" else run.rounds for run in runs]
        rewards = np.array([run.expected_reward for run in runs])
        return Outcome(rewards, float(np.mean(people)), runs[0].guarantee)

    return make_plan(spec, trial, notes=notes, warnings=warnings)
