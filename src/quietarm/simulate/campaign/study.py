"""The runs behind the report on a campaign that a real bandit plays, and behind its plan."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.privacy.settings import Privacy
from quietarm.simulate.baselines import Gains, gains_of
from quietarm.simulate.budgeted import compare
from quietarm.simulate.campaign.from_spec import Found, scenario_of
from quietarm.simulate.campaign.scenario import Scenario, Variant
from quietarm.simulate.contextual.study import NOISELESS
from quietarm.simulate.journal import Record
from quietarm.simulate.planning import Outcome, Size, StudyPlan, make_plan, starting
from quietarm.simulate.runner import Runner
from quietarm.spec.campaign import CampaignSpec

_NOTICEABLE = 0.05  # of the people


class Driver(NamedTuple):
    """What a higher layer lends: it can `check` that a bandit starts, and `play` one run."""

    check: Callable[[Scenario, Variant], list[str]]
    play: Callable[[Scenario, tuple[Variant, int]], Record]


@dataclass(frozen=True)
class CampaignRuns:
    """`main` is the variant that the spec asks about, and the lists hold others to show."""

    spec: CampaignSpec
    found: Found
    scenario: Scenario
    main: Variant
    by_epsilon: list[Variant]
    by_budget: list[Variant]
    results: dict[Variant, list[Record]]
    refused: dict[Variant, str]
    warnings: list[str]

    def gains(self, variant: Variant | None = None) -> Gains:
        """A variant beside what a user could do instead."""
        return gains_of(self.results[variant or self.main])

    def each(self, key: str, variant: Variant | None = None) -> np.ndarray:
        """One figure of each of a variant's runs."""
        return np.array([run[key] for run in self.results[variant or self.main]])


def _noiseless() -> set[str]:
    return {*NOISELESS, *compare.noiseless()}


def variants_of(spec: CampaignSpec) -> list[Variant]:
    """The first ε and budget with each policy. Random choice is always among the baselines."""
    policies = [spec.policy_for(name) for name in spec.policy if name != "random"] or ["auto"]
    budget, privacy = spec.budget[0] if spec.budget else None, spec.privacies()[0]
    return [Variant(name, None if name in _noiseless() else privacy, budget) for name in policies]


def _played(
    driver: Driver, runner: Runner, scenario: Scenario, variants: list[Variant], seeds: list[int]
) -> list[Record]:
    # The report gives the bandit's warnings once, where every run would repeat them.
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        return runner.map(driver.play, scenario, [(v, seed) for v in variants for seed in seeds])


def _troubles(scenario: Scenario, runs: list[Record]) -> list[str]:
    """Warnings about how the money and the answers went in the spec's own campaign."""
    found, budget = [], scenario.arguments.get("budget", math.inf) * scenario.sites
    choked, late = (np.mean([run[k] / run["people"] for run in runs]) for k in ("choked", "late"))
    if choked > _NOTICEABLE:
        fate = "are refused" if scenario.records.control is None else "get only the control"
        remedy = 'Set reserve = "expected" with an expected_cost'
        if scenario.arguments.get("reserve") == "expected":
            remedy = "Lower expected_cost if it is too generous"
        found.append(
            f"Reservations choke this campaign: {choked:.0%} of people {fate} because the money "
            f"is held for open decisions. {remedy}, shorten the deadline, or narrow the costs."
        )
    if late > _NOTICEABLE / 25:
        found.append(
            f"For {late:.1%} of people an answer comes after the deadline. Its reward counts here, "
            "but the bandit never learns it, and its cost is not in the spend. "
            "Lengthen the deadline."
        )
    if (most := max(run["spent"] for run in runs)) > budget * (1 + 1e-9):
        found.append(f"The worst run went {most / budget - 1:.1%} over the budget.")
    return found


def run_study(spec: CampaignSpec, found: Found, driver: Driver, runner: Runner) -> CampaignRuns:
    """Run every variant with the same seeds, so that comparisons are paired."""
    scenario, (main, *others), seeds = scenario_of(spec, found), variants_of(spec), spec.all_seeds()
    doubts = driver.check(scenario, main)
    budgets = spec.swept_budgets(0.3, 3) if found.records.features else spec.swept_budgets()
    by_epsilon = [main._replace(privacy=each) for each in spec.swept(0.3, 3) if main.privacy]
    by_budget = [main._replace(budget=budget) for budget in budgets]
    references = [main._replace(privacy=None), main._replace(alone=scenario.sites > 1)]
    ready, refused = [], {}
    for variant in dict.fromkeys([main, *references, *others, *by_epsilon, *by_budget]):
        try:
            driver.check(scenario, variant)
            ready.append(variant)
        except InvalidInput as error:
            if variant in references:
                raise
            refused[variant] = str(error)
    runs = iter(_played(driver, runner, scenario, ready, seeds))
    results = {variant: [next(runs) for _ in seeds] for variant in ready}
    by_epsilon, by_budget = ([v for v in own if v in results] for own in (by_epsilon, by_budget))
    doubts = [*_troubles(scenario, results[main]), *doubts]
    return CampaignRuns(
        spec, found, scenario, main, by_epsilon, by_budget, results, refused, doubts
    )


def plan_study(spec: CampaignSpec, found: Found, driver: Driver, runner: Runner) -> StudyPlan:
    """A larger campaign has more people and more money on each of the same days."""
    scenario, main = scenario_of(spec, found), variants_of(spec)[0]

    @cache
    def trial(privacy: Privacy | None, size: Size) -> Outcome:
        with starting():
            sized = scenario.scaled(size.people)
            variant = main._replace(privacy=privacy, budget=sized.arguments.get("budget"))
            driver.check(sized, variant)
        runs = _played(driver, runner, sized, [variant], spec.all_seeds())
        return Outcome(runs, runs[0]["people"], runs[0]["guarantee"])

    plan = make_plan(
        spec, trial, noiseless=_noiseless(), notes=found.notes, warnings=found.warnings
    )
    if plan.now.refused:
        return plan
    troubles = _troubles(scenario, trial(main.privacy, Size()).runs)
    return replace(plan, warnings=[*troubles, *plan.warnings])
