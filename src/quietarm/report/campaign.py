"""The report on a campaign that a real bandit played: who gets what, and how the money goes."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm.report import campaign_plots as plots
from quietarm.report.contextual import FEDERATE, GO_ALONE, verdict
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report
from quietarm.report.study import HELD_OUT, Verdict, add_method, at, capital, study_report
from quietarm.simulate.campaign.scenario import Variant
from quietarm.simulate.campaign.study import CampaignRuns
from quietarm.simulate.intervals import ratio_of

_FEATURES_SHOWN = 3


def campaign_report(runs: CampaignRuns) -> Report:
    """The answer for the spec's first policy, ε and budget, then the evidence."""
    main, records = runs.main, runs.scenario.records
    first, rows = runs.results[main][0], {variant: _row(runs, variant) for variant in runs.results}
    best = first["plans"].get("best_fixed")
    alone = best is not None and np.isclose(best.max(), 1) and np.isclose(best.sum(), 1)
    said = Verdict(runs.gains(), main.epsilon, records.arms[best.argmax()] if alone else None)
    mine, plain, arms = rows[main], rows[main._replace(privacy=None)], _arms(runs)
    summary: dict[str, Any] = mine | {
        "reward_without_privacy": plain["reward"],
        "reward_at_random": said.gains.baselines["random"] * said.gains.people,
        "verdict": None,
        "horizon": runs.scenario.people,
        "arms": len(records.arms),
        "who_gets_what": arms,
        "settings": list(rows.values()),
        "notes": runs.found.notes,
    }
    answer = [said.opening(), said.alternatives(), _privacy(runs, said), _money(runs, mine)]
    if runs.scenario.sites > 1:
        gains = runs.each("reward") - runs.each("reward", main._replace(alone=True))
        summary |= {"verdict": verdict(gains), "alone": rows[main._replace(alone=True)]}
        answer.append(_together(runs, summary["verdict"]))
    highlights = {}
    if main.privacy is not None:
        highlights["a person without privacy"] = said.style(plain["reward_per_person"])
    if main.budget is not None:
        highlights["of the budget spent"] = percent(1 - mine["unspent"])
    question = "is it worth personalising?" if records.features else "is it worth running?"
    report = study_report(
        runs.spec,
        f"{runs.found.name}: {question}",
        said,
        first["guarantee"],
        answer=answer,
        summary=summary,
        highlights=highlights,
        warnings=[*runs.warnings, *_left_out(runs), *runs.found.warnings],
    )
    _add_arms(report, runs, arms)
    _add_sweeps(report, runs)
    _add_course(report, runs)
    _add_settings(report, runs, list(rows.values()))
    return add_method(report, runs.spec, first["guarantee"], _method(runs))


def _row(runs: CampaignRuns, variant: Variant) -> dict[str, Any]:
    gains, rewards = runs.gains(variant), runs.each("reward", variant)
    plain, spent = variant._replace(privacy=None), runs.each("spent", variant)
    kept = ratio_of(rewards, runs.each("reward", plain)).mean if plain in runs.results else None
    budget = variant.budget and variant.budget * runs.scenario.sites
    shares = ("given_control", "refused", "choked", "late")
    return {
        "policy": runs.results[variant][0]["policy"],
        "epsilon": variant.epsilon,
        "budget": variant.budget,
        "federated": runs.scenario.sites > 1 and not variant.alone,
        "private": runs.results[variant][0]["guarantee"].private,
        "people": round(gains.people),
        "reward": rewards.mean(),
        "reward_per_person": gains.reward,
        "kept": kept,
        "worthwhile": gains.worthwhile,
        "spent": spent.mean(),
        "unspent": budget and 1 - spent.mean() / budget,
        "most_spent": spent.max(),
        **{name: runs.each(name, variant).mean() / gains.people for name in shares},
    }


def _privacy(runs: CampaignRuns, verdict: Verdict) -> str:
    if runs.main.privacy is None:
        return ""
    plain = runs.gains(runs.main._replace(privacy=None))
    said = f"Without privacy it would earn {verdict.style(plain.reward)} a person"
    if verdict.gains.worthwhile:
        return f"{said}."
    if plain.worthwhile:
        return (
            f"{said}, and be worthwhile. Run quietarm plan to find the size or the ε that it needs."
        )
    return f"{said}, and still not be worthwhile."


def _money(runs: CampaignRuns, mine: dict[str, Any]) -> str:
    if runs.main.budget is None:
        return ""
    budget, timeline = runs.main.budget * runs.scenario.sites, runs.scenario.timeline
    days = f" in {timeline.day_at(1):,.0f} days" if timeline else ""
    said = f"It spends {figure(mine['spent'])} of the budget of {figure(budget)}{days}"
    if runs.scenario.records.control is not None:
        said += f", and {percent(mine['given_control'])} of people get the control"
    elif mine["refused"]:
        said += f", and {percent(mine['refused'])} of people are refused"
    if runs.scenario.arguments.get("reserve") == "expected":
        return f"{said}. Open decisions hold their expected cost, so the budget is not a hard cap."
    return f"{said}."


def _together(runs: CampaignRuns, outcome: str) -> str:
    alone = figure(runs.gains(runs.main._replace(alone=True)).reward)
    said = {FEDERATE: "Federating helps", GO_ALONE: "Going alone wins"}
    opening = said.get(outcome, "Federating makes no clear difference")
    return f"{opening}: on their own, the {runs.scenario.sites:,} sites earn {alone} a person."


def _left_out(runs: CampaignRuns) -> list[str]:
    """A warning for each setting that the spec asked for and the bandit refused."""
    privacies, budgets = runs.spec.privacies(), {None, *(runs.spec.budget or ())}
    return [
        f"{variant.policy!r} {at(variant.epsilon)} was left out: {why}"
        for variant, why in runs.refused.items()
        if variant.privacy in privacies and variant.budget in budgets
    ]


def _arms(runs: CampaignRuns) -> pl.DataFrame:
    scenario, pulls = runs.scenario, runs.each("pulls").mean(axis=0)
    rewards, costs, _ = scenario.moments().mean(axis=0)
    columns = {"arm": list(map(str, scenario.records.arms)), "share": pulls / runs.gains().people}
    columns["mean_reward"] = rewards
    if runs.main.budget is not None:
        columns |= {"mean_cost": costs, "spent": runs.each("arm_spent").mean(axis=0)}
    return pl.DataFrame(columns)


def _add_arms(report: Report, runs: CampaignRuns, arms: pl.DataFrame) -> None:
    names = {"share": "people given it", "mean_reward": "reward if given to all"}
    names["mean_cost"] = "cost if given to all"
    report.section("Who gets what").export(arms, "arms").table(
        arms.rename(names, strict=False),
        caption="Each arm over the whole campaign. Rewards and costs are for one person.",
        formats={names["share"]: percent},
    )
    if (groups := plots.groups_table(runs)) is not None:
        shown = groups["feature"].unique(maintain_order=True)[:_FEATURES_SHOWN].to_list()
        report.export(groups, "groups").figure(
            partial(plots.groups, groups.filter(pl.col("feature").is_in(shown))),
            caption="What the policy chooses in the second half of the campaign, by the features "
            "on which its choice depends most. Differences mean little unless it is worthwhile.",
        )


def _add_sweeps(report: Report, runs: CampaignRuns) -> None:
    if len(runs.by_budget) > 1:
        personal = bool(runs.scenario.records.features)
        over = "the best plan that ignores features" if personal else "choosing at random"
        report.section(f"The gain {'from personalising ' * personal}against the budget").figure(
            partial(plots.by_budget, runs, "best_fixed" if personal else "random"),
            caption=f"The gain over {over}, with the same budget. The band is a 95% interval.",
        )
    if len(runs.by_epsilon) > 1:
        report.section("Reward against ε").figure(
            partial(plots.by_epsilon, runs),
            caption="A smaller ε is more private. The band is a 95% interval.",
        )


def _add_course(report: Report, runs: CampaignRuns) -> None:
    course, has_control = plots.course_table(runs), runs.scenario.records.control is not None
    if runs.main.budget is None and runs.scenario.timeline is None:
        return
    report.section("As the campaign goes on").export(course, "course")
    if runs.main.budget is not None:
        report.figure(
            partial(plots.money, runs, course),
            caption="Money spent so far"
            + (", and money held for open decisions." if course["held"].to_numpy().any() else "."),
        )
    report.figure(
        partial(plots.arms_over_time, runs, course),
        caption="The people who get each arm"
        + (". The control includes those who get it for lack of money." if has_control else "."),
    )


def _add_settings(report: Report, runs: CampaignRuns, rows: list[dict[str, Any]]) -> None:
    table = pl.DataFrame(rows, infer_schema_length=None)
    varied = [c for c in ("policy", "budget", "federated") if table[c].n_unique() > 1]
    names = {"reward_per_person": "reward a person", "epsilon": "ε"}
    shown = table.select(*varied, "epsilon", "reward_per_person", "worthwhile", "unspent")
    report.section("Every setting").export(table, "settings").table(
        shown.drop(["unspent"] * (runs.main.budget is None)).rename(names),
        caption="Means over the runs. A setting with no ε has no privacy.",
        formats={"unspent": percent},
    )
    each = [
        {key: row[key] for key in ("policy", "epsilon", "budget", "federated")}
        | {"seed": seed, "reward": run["reward"], "spent": run["spent"]}
        for row, own in zip(rows, runs.results.values(), strict=True)
        for seed, run in zip(runs.spec.all_seeds(), own, strict=True)
    ]
    report.export(pl.DataFrame(each, infer_schema_length=None), "runs", parquet=True)


def _method(runs: CampaignRuns) -> list[str]:
    scenario, records = runs.scenario, runs.scenario.records
    where = f" at each of {scenario.sites:,} sites, on average" * (scenario.sites > 1)
    lines = [f"{scenario.people:,} people{where}, met by a real bandit in small batches."]
    lines += [HELD_OUT] * (runs.spec.problem.kind == "table")
    if records.given is not None and records.features:
        lines.append(
            "A person who gets an arm answers as a similar row that really got it. The judging "
            "uses only what each row really did, weighted by the chance of its arm."
        )
    if records.in_order:
        lines.append(f"The rows are replayed in order, in {records.periods} periods of equal size.")
    if scenario.timeline is not None and scenario.timeline.delays.any():
        lines.append(
            f"An answer takes {figure(scenario.timeline.delays.mean())} days on average. "
            "The A/B test is spared that wait."
        )
    if limits := sorted(scenario.arguments.keys() & {"holdout", "arm_caps", "daily_budget"}):
        lines.append(f"The alternatives are free of {' and '.join(limits)}, which favours them.")
    return [*map(capital, lines), *runs.found.notes]
