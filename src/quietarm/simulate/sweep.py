"""Which variants of a scenario a study runs."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from quietarm.algorithms.budgeted.registry import POLICIES, policy_named
from quietarm.algorithms.contextual.registry import LINEAR, LOGISTIC
from quietarm.federation.sharing import no_gain_note
from quietarm.privacy.settings import Privacy
from quietarm.simulate.comparison import Comparison, compared
from quietarm.simulate.play import is_compiled
from quietarm.simulate.population import ArmPopulation
from quietarm.simulate.runner import Runner
from quietarm.simulate.scenario import ALONE, GRAPH, PLAIN, SECURE, Scenario, Variant


def with_policy(variant: Variant, policy: str) -> Variant:
    """A variant with another policy, and with no privacy if that has no private form."""
    exact = policy in POLICIES and POLICIES[policy].releases == "exact"
    variant = variant._replace(policy=policy)
    return variant.without_privacy() if exact or policy in ("linucb", "random") else variant


def _rival(scenario: Scenario, variant: Variant, policy: str) -> Variant:
    """The same, where another policy that cannot start from the past starts cold."""
    able = policy in (variant.policy, "auto", *LOGISTIC, policy_named("auto").name)
    return with_policy(variant._replace(cold=scenario.starts_warm and not able), policy)


def main_variant(spec: Any, scenario: Scenario) -> Variant:
    """The spec's first ε, budget and policy. With features, a private policy comes first."""
    way, privacy = scenario.way if scenario.sites > 1 else ALONE, spec.privacies()[0]
    base = Variant("auto", privacy, spec.budget and spec.budget[0], way, scenario.sites)
    names = [name for name in spec.policy if name != "random" or not scenario.contextual]
    asked = [with_policy(base, spec.policy_for(name)) for name in names or ["auto"]]
    main = next((each for each in asked if each.privacy and scenario.contextual), asked[0])
    return main if main.privacy else main.without_privacy()


def run_grid(
    scenario: Scenario,
    policies: Sequence[str],
    privacies: Sequence[Privacy | None],
    budgets: Sequence[float | None],
    *,
    seeds: list[int],
    runner: Runner,
    further: Iterable[Variant] = (),
) -> Comparison:
    """Every combination, and at each budget the first policy without privacy, and random choice."""
    asked = [
        _rival(scenario, Variant(policies[0], privacy, budget), policy)
        for budget, policy, privacy in product(budgets, policies, privacies)
    ]
    plain = [policies[0], *["random"] * isinstance(scenario.population, ArmPopulation)]
    references = [Variant(policy, None, budget) for budget in budgets for policy in plain]
    return compared(scenario, [asked[0], *references], [*asked, *further], seeds, runner)


def run_study(spec: Any, scenario: Scenario, runner: Runner) -> Comparison:
    """Run the spec's own campaign, those that it is set against, and those for the plots.

    Where the spec does not list the points of its plots, a compiled loop gives them more.
    """
    main, quick, seeds = main_variant(spec, scenario), is_compiled(scenario), spec.all_seeds()
    policies = [spec.policy_for(name) for name in spec.policy]
    factors = (0.3, 3) if not quick else (0.1, 10) if scenario.contextual else (0.1, 0.3, 3, 10)
    further = [main._replace(privacy=each) for each in spec.swept(*factors) if main.privacy]
    cold = [main._replace(cold=True)] * scenario.starts_warm
    if not scenario.contextual:
        lists, further = (
            (policies, spec.privacies(), [*(spec.budget or [None]), *spec.swept_budgets()]),
            further + cold,
        )
        return run_grid(scenario, *lists, seeds=seeds, runner=runner, further=further)

    def ways(variant: Variant) -> list[Variant]:
        """The same sites alone and together; with masks too, where they can be used."""
        if variant.sites == scenario.sites == 1:
            return [variant]
        masks = variant.privacy and variant.policy in ("auto", *LOGISTIC, LINEAR)
        masks = masks and variant.way != GRAPH and variant.sites > scenario.federation.colluders
        joined = [ALONE, GRAPH if variant.way == GRAPH else PLAIN, *[SECURE] * bool(masks)]
        return [variant._replace(way=way) for way in joined]

    if quick:
        further = [each for variant in further for each in ways(variant)]
    further += [
        _rival(scenario, main.unmasked(), policy) for policy in policies if policy != main.policy
    ]
    further += [main._replace(budget=budget) for budget in spec.swept_budgets(0.3, 3)]
    counts = spec.sweep.sites
    if counts is None:
        counts = [max(1, round(main.sites**power)) for power in (0, 1 / 3, 2 / 3, 1) if quick]
    for count in sorted(set(counts)) if len(set(counts)) > 1 else ():
        further += ways(main._replace(sites=count, way=PLAIN))
    # FedUCB's syncs follow its data, so it has no schedule to vary.
    if (
        main.sites > 1
        and main.policy != "feducb"
        and (quick or "syncs" in spec.sweep.model_fields_set)
    ):
        further += [main._replace(syncs=syncs) for syncs in sorted(set(spec.sweep.syncs))]
    needed = [main, main.alone(), *ways(main.without_privacy())]
    return compared(scenario, needed, [*ways(main), *cold, *further], seeds, runner)


def quorum_notes(scenario: Scenario, variants: Iterable[Variant]) -> list[str]:
    """The quorum of any secure aggregation among some variants, and whether it saves noise."""
    section, sites = scenario.federation, scenario.sites
    if not any(variant.way == SECURE and variant.sites == sites for variant in variants):
        return []
    if (quorum := section.quorum_of(sites)) - section.colluders == 1:
        return [no_gain_note(sites, quorum, section.colluders)]
    whose = "the spec's" if section.quorum else "the one that a manifest has by default"
    return [f"Secure aggregation is simulated with a quorum of {quorum}, which is {whose}."]
