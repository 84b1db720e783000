"""A study's answer and its warnings, in sentences."""

import math
from typing import Any

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.report.formats import figure, listing, percent
from quietarm.report.study.metrics import metrics_paragraph
from quietarm.report.study.verdict import (
    FEDERATE,
    GO_ALONE,
    UNCLEAR,
    Verdict,
    at,
    capital,
    label,
    on_federating,
    policy_label,
)
from quietarm.simulate.baselines import Gains
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.population import RowPopulation, SpherePopulation
from quietarm.simulate.scenario import SECURE, Variant
from quietarm.spec.campaign import CampaignSpec

_NOTICEABLE = 0.05  # of the people
_Z = 1.96  # standard errors on each side of a 95% interval
# By the verdict on federating, and whether the campaign is worthwhile.
_OPENINGS = {
    (None, True): "Worthwhile:",
    (FEDERATE, True): "Yes, federate:",
    (GO_ALONE, True): "No: going alone wins, though federating is worthwhile too:",
    (GO_ALONE, False): "No: going alone wins, and federating is not worthwhile:",
    (UNCLEAR, True): "Worthwhile, but federating is too close to call:",
}


def answer(runs: Comparison, verdict: Verdict, summary: dict[str, Any]) -> list[str]:
    """The paragraphs at the top of the report."""
    opening = _OPENINGS.get(
        (summary["verdict"], summary["worthwhile"]), _other_opening(verdict.gains)
    )
    testable = not isinstance(runs.scenario.population, SpherePopulation)
    holdout = runs.scenario.arguments.get("holdout", 0)
    held_out = f" Unlike the campaign, they keep no holdout of {percent(holdout)}."
    paragraphs = [
        f"{opening} {verdict.claim()}",
        doubt(runs, verdict),
        metrics_paragraph(summary),
        verdict.alternatives(testable=testable) + (held_out if holdout else ""),
        _start(runs, verdict) if runs.scenario.starts_warm else "",
        *(_together(runs, verdict, summary) if runs.main.sites > 1 else ()),
        _privacy(runs, verdict, summary) if runs.main.privacy else "",
        _money(runs, summary) if runs.scenario.has_costs else "",
        " ".join([runs.guarantee().headline(), *runs.guarantee().about_the_past()]),
    ]
    return list(filter(None, paragraphs))


def _other_opening(gains: Gains) -> str:
    """The opening for a campaign that is not worthwhile, which may still clearly pay."""
    if gains.unsettled and gains.without and gains.beats(gains.without):
        return "Profitable, but not clearly better than a simpler plan:"
    return "Not worthwhile:"


def _worthwhile(gains: Gains) -> str:
    return f"{'not ' * (not gains.worthwhile)}{'clearly ' * gains.unsettled}worthwhile"


def doubt(runs: Comparison, verdict: Verdict) -> str:
    """Where a campaign is neither clearly better nor clearly worse: why, and what would tell."""
    gains = verdict.gains
    if not gains.unsettled:
        return ""
    _, low, high = gains.over[rival := gains.unbeaten()[0]]
    best = high if gains.sign > 0 else -low
    if not 0 < best < math.inf or low == high:
        return ""
    said = f"A gain over {verdict.name(rival)} is not ruled out."
    table, luck = runs.doubts(rival)
    if table <= luck:
        return f"{said} Most of the doubt is the luck of {len(runs.seeds):,} runs, so raise runs."
    reach = verdict.style(_Z * math.sqrt(table) / gains.people)
    said += (
        f" Most of the doubt is the table's, which is only a sample: it alone leaves {reach} "
        "either way. More rows would narrow that, and more runs would not."
    )
    leanings = ["its runs learn from only half of the table"]
    leanings *= isinstance(runs.scenario.population, RowPopulation)
    leanings += ["that rival is picked in hindsight, which flatters it"] * (rival == "best_fixed")
    return (
        f"{said} The study also leans against the campaign: {', and '.join(leanings)}."
        if leanings
        else said
    )


def _start(runs: Comparison, verdict: Verdict) -> str:
    """What starting from the past is worth."""
    source = "the export" if runs.scenario.past else "the earlier model"
    if (cold := runs.main._replace(cold=True)) not in runs.results:
        return f"It starts from {source}."
    gains = runs.gains(cold)
    return (
        f"It starts from {source}. A cold start gets {verdict.said(gains.score)}, "
        f"which is {_worthwhile(gains)}."
    )


def _privacy(runs: Comparison, verdict: Verdict, summary: dict[str, Any]) -> str:
    share = "against" if summary["kept"] is None else f"which is {percent(summary['kept'])} of"
    said = (
        f"In all it earns {figure(summary['reward'])}, {share} the "
        f"{figure(summary['reward_without_privacy'])} that it would earn without privacy."
    )
    if verdict.gains.without:
        exact = runs.gains(runs.main.without_privacy()).score
        said = f"Without privacy it would make {verdict.said(exact)}."
    elif summary["minimize"]:
        said = (
            f"In all that comes to {figure(summary['reward'])}, against "
            f"{figure(summary['reward_without_privacy'])} without privacy."
        )
    if summary["worthwhile"]:
        return said
    if (plain := runs.gains(runs.main.without_privacy())).worthwhile:
        return (
            f"{said} It would then be worthwhile. Run quietarm plan to find the size or the ε "
            "that it needs."
        )
    return f"{said} Even then it is {_worthwhile(plain)}."


def _money(runs: Comparison, summary: dict[str, Any]) -> str:
    scenario = runs.scenario
    said = f"It spends {figure(summary['spent'])}"
    said += f" of the budget of {figure(runs.main.money)}" if runs.main.budget else ""
    if scenario.timeline:
        said += f" in {scenario.timeline.day_at(1):,.0f} days"
    elif scenario.people is None:
        said += f", on about {summary['rounds']:,.0f} people"
    if summary["given_control"]:
        said += f", and {percent(summary['given_control'])} of people get the control"
    elif summary["refused"]:
        said += f", and {percent(summary['refused'])} of people are refused"
    if scenario.arguments.get("reserve") == "expected":
        return f"{said}. Open decisions hold their expected cost, so the budget is not a hard cap."
    return f"{said}."


def _together(runs: Comparison, verdict: Verdict, summary: dict[str, Any]) -> list[str]:
    """What the sites gain by federating."""
    main, sites = runs.main, summary["sites"]

    def score(variant: Variant) -> str:
        return verdict.said(runs.gains(variant).score)

    def against(variant: Variant, other: Variant) -> str:
        return on_federating(runs.advantages(variant, other))

    lines = [
        f"{capital(at(main.epsilon))}, {main.sites:,} sites get {score(main)} together, and "
        f"{score(main.alone())} alone."
    ]
    losers = sites.filter(verdict=GO_ALONE)["site"].to_list()
    if losers and len(losers) < main.sites:
        more = f" and {len(losers) - 5:,} more" if len(losers) > 5 else ""
        lines.append(f"Going alone wins for {', '.join(losers[:5])}{more}.")
    if main.privacy is None:
        return lines
    unprotected, masked = main.without_privacy().alone(), main._replace(way=SECURE)
    beside = {
        FEDERATE: "Federating with privacy even beats going alone with none",
        GO_ALONE: "Going alone with no privacy at all beats the private federation",
        UNCLEAR: "The private federation is about level with going alone with no privacy",
    }[against(main, unprotected)]
    lines.append(f"{beside} ({score(unprotected)}).")
    if masked in runs.results and against(masked, main) == FEDERATE:
        lines.append(f"Secure aggregation needs less noise, and gets {score(masked)}.")
    return lines


def run_warnings(runs: Comparison) -> list[str]:
    """Warnings about the main variant's bandit, and how its money and its answers went."""
    scenario, main, found = runs.scenario, runs.main, []
    held, late = (runs.each(key).mean() / runs.gains().people for key in ("choked", "late"))
    if held > _NOTICEABLE:
        fate = "are refused" if scenario.population.control is None else "get only the control"
        remedy = 'Set reserve = "expected" with an expected_cost'
        if scenario.arguments.get("reserve") == "expected":
            remedy = "Lower expected_cost if it is too generous"
        found.append(
            f"Reservations tie up the budget: {held:.0%} of people {fate} because the money "
            f"is held for open decisions. {remedy}, shorten the deadline, or narrow the costs."
        )
    if scenario.sign < 0 and (refused := runs.each("refused").mean() / runs.gains().people) > 0.001:
        found.append(
            f"{refused:.1%} of people are refused. What becomes of them is not known, so they "
            "count as if they had got the worst arm. Name a control to measure it."
        )
    if late > _NOTICEABLE / 25:
        found.append(
            f"For {late:.1%} of people an answer comes after the deadline. Its reward counts here, "
            "but the bandit never learns it, and its cost is not in the spend. "
            "Lengthen the deadline."
        )
    visits = -(-(scenario.people or 0) // (scenario.different or math.inf))
    covered = main.privacy.visits if main.privacy else visits
    if scenario.different and visits > covered and "per_person" not in scenario.arguments:
        found.append(
            f"People come up to {visits:,.0f} times, and the guarantee covers {covered:,}. Their "
            "later visits teach nothing, and get no offer that costs money. Set per_person."
        )
    if (most := runs.each("spent").max()) > main.money * (1 + 1e-9):
        found.append(f"The worst run went {most / main.money - 1:.1%} over the budget.")
    name = policy_label(runs, main).removesuffix(" (leaks)")
    if not scenario.contextual:
        if runs.optimum(main)[0] <= 0:
            found.append("No set of arms earns anything on average, so it is best not to play.")
        paces = policy_named(main.policy).paces or main.policy == "random"
        if main.budget and "horizon" in scenario.arguments and not paces:
            found.append(f"{name} does not spread its spending over the horizon.")
    leaks = [f"{name} does not deliver its ε. {leak}" for leak in runs.guarantee().leaks]
    return [*found, *runs.warnings, *leaks]


def left_out(spec: CampaignSpec, runs: Comparison) -> tuple[list[str], list[str]]:
    """Why variants could not start: those that the spec asks for, and those added for plots."""
    privacies, budgets = {None, *spec.privacies()}, {None, *(spec.budget or ())}
    said = {v: f"{label(runs, v)} was left out: {why}" for v, why in runs.refused.items()}
    asked = [said.pop(v) for v in runs.refused if v.privacy in privacies and v.budget in budgets]
    return asked, list(said.values())


def spec_warnings(spec: CampaignSpec) -> list[str]:
    """What a spec says of itself that a reader must know."""
    found, declared = spec.doubts_about_the_start(), spec.declared()
    if spec.from_data:
        found.append(
            f"The values of {listing(spec.from_data)} were read from the data, which is not "
            "private. Before going live, declare them without looking at any record, and delete "
            "from_data."
        )
    dated = spec.calendar or "ends" in declared or getattr(spec.problem, "date", None)
    if spec.budget and "deadline" in declared and not dated:
        found.append(
            "Every answer comes at once here, so no money is held until the deadline. To see "
            "whether reservations would choke the campaign, add arrivals and delay under "
            "[calendar]."
        )
    return found
