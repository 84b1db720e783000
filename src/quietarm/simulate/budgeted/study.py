"""Everything that the report on a budgeted spec needs."""

from typing import NamedTuple

from quietarm.policies.budgeted.registry import policy_named
from quietarm.privacy.settings import EPSILON_RANGE
from quietarm.simulate.budgeted.compare import Comparison, Setting, compare_settings, grid
from quietarm.simulate.budgeted.from_spec import Source, problem_from
from quietarm.simulate.runner import Runner
from quietarm.spec.budgeted import BudgetedSpec, CampaignSpec

# With a single ε there would be no curve of reward against ε, so these multiples are run too.
_NEIGHBOURS = (0.1, 0.3, 3, 10)


class Study(NamedTuple):
    """A spec's runs. `asked` leaves out the references and the added values of ε."""

    spec: CampaignSpec
    source: Source
    asked: list[Setting]
    comparison: Comparison


def run_study(spec: BudgetedSpec, runner: Runner) -> Study:
    """Run the spec on its own problem."""
    for name in spec.policy:
        policy_named(name)  # before a large file is read
    return study_of(spec, problem_from(spec), runner)


def study_of(spec: CampaignSpec, source: Source, runner: Runner) -> Study:
    """Run a campaign's settings on any problem."""
    asked = grid(spec.policy, spec.privacy.build(), spec.budget)
    main, added = asked[0], []
    if main.epsilon is not None and len(spec.privacy.epsilon) == 1:
        epsilons = [float(f"{main.epsilon * factor:.6g}") for factor in _NEIGHBOURS]
        added = [
            main._replace(privacy=spec.privacy.at(epsilon))
            for epsilon in epsilons
            if EPSILON_RANGE[0] <= epsilon <= EPSILON_RANGE[1]
        ]
    comparison = compare_settings(
        source.problem, asked + added, seeds=spec.all_seeds(), stop=spec.stop, runner=runner
    )
    return Study(spec, source, asked, comparison)
