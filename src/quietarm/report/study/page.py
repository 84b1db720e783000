"""The report on a study: the answer for the spec's own campaign, then the evidence."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from quietarm.privacy.guarantee import Guarantee
from quietarm.report.formats import compact, figure, percent
from quietarm.report.ladders import ABOUT_BANDS, MOST_DRAWN, LadderCurve, ladders_plot
from quietarm.report.page import Report, source_note
from quietarm.report.study import summary as tables
from quietarm.report.study.answer import answer, left_out, run_warnings, spec_warnings
from quietarm.report.study.verdict import BASELINES, Verdict, at, capital, label
from quietarm.settings.ladders import ladder_places
from quietarm.simulate.baselines import TEST_SHARE
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.population import ArmPopulation, RowPopulation
from quietarm.simulate.scenario import Variant
from quietarm.spec.campaign import CampaignSpec

_FEATURES_SHOWN, _HIGHLIGHTS = 3, 4
_LIMITS = {"holdout", "arm_caps", "daily_budget", "per_person"}
_SWEPT = ("privacy", "budget", "sites", "syncs")


def study_report(spec: CampaignSpec, runs: Comparison) -> Report:
    """The answer for the spec's first policy, ε and budget, then the evidence."""
    scenario, verdict, settings = runs.scenario, Verdict.of(runs), runs.summary()
    summary = tables.study_summary(spec, runs, settings)
    question = "is it worth personalising?" if scenario.contextual else "is it worth running?"
    question = "does it pay?" if scenario.value else question
    title = f"{scenario.name}: {'should we federate?' if scenario.sites > 1 else question}"
    report = Report(spec.title or title, answer(runs, verdict, summary), summary)
    report.highlights(_highlights(runs, verdict, summary)).note(source_note(spec))
    asked, added = left_out(spec, runs)
    for warning in (*run_warnings(runs), *asked, *scenario.warnings, *spec_warnings(spec)):
        report.warning(warning)
    if len(runs.seeds) == 1:
        report.warning("One run gives no intervals, so it cannot show a gain. Raise runs.")
    _add_baselines(report, runs, verdict)
    if summary["who_gets_what"].height and (scenario.contextual or not runs.main.budget):
        _add_who_gets_what(report, runs)
    if runs.knows_best:
        _add_regret(report, runs)
    if scenario.sites > 1:
        _add_sites(report, runs, verdict, summary["sites"])
    if runs.results[runs.main][0]["estimates"] is not None:
        _add_ladders(report, runs)
    _add_sweeps(report, runs)
    if not scenario.contextual and runs.main.budget:
        _add_spending(report, runs)
    if runs.main.budget or scenario.timeline:
        _add_course(report, runs)
    _add_settings(report, runs, verdict, settings)
    for note in added:
        report.note(note)
    report.export(summary["sites"], "sites").export(runs.runs(), "runs", parquet=True)
    return add_method(report, spec, runs.guarantee(), [*_method(spec, runs), *summary["notes"]])


def _plot(name: str, *arguments: Any) -> Any:
    """One of `plots`, to be drawn later. Matplotlib loads only if a page is written."""
    return lambda: getattr(import_module("quietarm.report.study.plots"), name)(*arguments)


def _highlights(runs: Comparison, verdict: Verdict, summary: dict[str, Any]) -> dict[str, str]:
    figures, main = verdict.highlights(), runs.main
    if main.sites > 1:
        alone = verdict.style(runs.gains(main.alone()).score)
        figures[f"{'profit' if summary['profit'] else 'a person'} at sites that go alone"] = alone
    if runs.scenario.value and summary["spent"]:
        figures["profit for each 1 spent"] = f"{summary['return_on_spend']:,.2f}"
    if summary["cold_start"]:
        figures["from a cold start"] = verdict.style(runs.gains(main._replace(cold=True)).score)
    if main.privacy and summary["kept"] is not None:
        figures[f"of the {summary['judged_by']} without privacy"] = percent(summary["kept"])
    if main.budget:
        figures["of the budget spent"] = percent(1 - summary["unspent"])
    return dict(list(figures.items())[:_HIGHLIGHTS])


def _add_baselines(report: Report, runs: Comparison, verdict: Verdict) -> None:
    gains = verdict.gains
    names = [name for name in BASELINES if name in gains.baselines]
    lower = gains.sign < 0
    difference = "the campaign's difference" if lower else "the campaign's gain"
    scale, what = (gains.people, "profit") if gains.without else (1, "reward a person")
    table = pl.DataFrame(
        [
            (capital(verdict.name(n)), *scale * np.array([gains.baselines[n], *gains.over[n]]))
            for n in names
        ],
        schema=["instead", what, difference, "at least", "at most"],
        orient="row",
    )
    money = " with the same money, spread over the horizon if there is one" * bool(runs.main.budget)
    report.section("Against the alternatives").text(
        f"Each meets the same people{money}, and has no privacy. The A/B test takes the first "
        f"{TEST_SHARE:.0%} of the campaign."
    )
    report.figure(
        _plot("gains", gains, names),
        caption=f"{capital(difference)} {'from each: less is better' if lower else 'over each'}. "
        "Lines are 95% intervals, which allow for the luck of a run and, "
        "with a table, for its being only a sample.",
    )
    formats = dict.fromkeys(table.columns[1:], lambda value: verdict.style(value / scale))
    report.table(table, caption="The same in figures.", name="baselines", formats=formats)


def _add_arms(report: Report, runs: Comparison, arms: pl.DataFrame) -> None:
    names = {"arm": "arm", "share": "people given it", "mean_reward": "reward if given to all"}
    if runs.scenario.has_costs:
        names |= {"mean_cost": "cost if given to all", "spent": "spent"}
    report.export(arms, "arms").table(
        arms.select(*names).rename(names),
        caption="Each arm over the whole campaign. Rewards and costs are for one person.",
        formats={names["share"]: percent},
    )


def _add_who_gets_what(report: Report, runs: Comparison) -> None:
    _add_arms(report.section("Who gets what"), runs, tables.arms_table(runs))
    if (groups := tables.groups_table(runs)) is not None:
        shown = groups["feature"].unique(maintain_order=True)[:_FEATURES_SHOWN].to_list()
        report.export(groups, "groups").figure(
            _plot("groups", groups.filter(pl.col("feature").is_in(shown))),
            caption="What the policy chooses in the second half of the campaign, by the features "
            "on which its choice depends most. Differences mean little unless it is worthwhile.",
        )


def _add_ladders(report: Report, runs: Comparison) -> None:
    scenario, first = runs.scenario, runs.results[runs.main][0]
    arms, truth = scenario.population.arms, scenario.moments()[0]
    places = ladder_places(scenario.arguments["ladders"], arms)
    curves = [
        LadderCurve(
            [str(arms[at]) for at in rungs], first["estimates"][:, rungs], flag, truth[rungs]
        )
        for rungs, flag in zip(places[:MOST_DRAWN], first["out_of_order"], strict=False)
    ]
    report.section("Along each ladder").figure(
        lambda: ladders_plot(curves),
        caption=f"What the first run had learnt by its end. {ABOUT_BANDS}",
    )


def _add_spending(report: Report, runs: Comparison) -> None:
    report.section("Where the money went").figure(
        _plot("spending", runs, arms := tables.arms_table(runs)),
        caption="The best plan is what a player who knows every mean would spend.",
    )
    _add_arms(report, runs, arms)


def _rivals(runs: Comparison, but: str = "") -> list[Variant]:
    """The variants that have the main one's sizes, and its privacy or none, but for one field."""
    main, fields = runs.main, [field for field in _SWEPT if field != but]
    usual = {field: {getattr(main, field)} for field in _SWEPT} | {"privacy": {main.privacy, None}}
    return [v for v in runs.results if all(getattr(v, field) in usual[field] for field in fields)]


def _add_regret(report: Report, runs: Comparison) -> None:
    best, random = runs.optimum(runs.main).mean(), runs.baseline("random").mean()
    knows = "each person's best action" if runs.scenario.contextual else "every arm's means"
    report.section("Regret").text(
        f"Regret is the reward lost against a player who knows {knows} from the start, and earns "
        f"{figure(best)}. Choosing at random loses {figure(best - random)}. "
        "A curve flattens once its policy has learnt."
    )
    unspent = " A rise at the very end is money left unspent." * bool(runs.main.budget)
    report.export(tables.regret_table(runs), "regret").figure(
        _plot("regret", runs, _rivals(runs)),
        caption=f"Lines are means, and bands hold the middle 80% of runs.{unspent}",
    )


def _add_sites(report: Report, runs: Comparison, verdict: Verdict, sites: pl.DataFrame) -> None:
    what = "Share right" if verdict.shares else "Reward a person"
    report.section("Each site").table(
        sites,
        caption=f"{'Profit a person' if verdict.gains.without else what} at each site. "
        f"The verdict compares the first two columns, {at(runs.main.epsilon)}.",
        name="sites",
        formats=dict.fromkeys(
            sites.columns[2:6], figure if verdict.gains.without else verdict.style
        ),
    )
    caption = "Each site sends its noisy sums to a coordinator, which returns their total."
    if (topology := runs.scenario.topology()).graph is not None:
        reached = np.mean([len(topology.circles[circle]) for circle in topology.circle_of])
        caption = (
            f"Noisy sums travel at most {topology.hops} hop{'s' * (topology.hops > 1)}, so a "
            f"site gets those of {percent(reached / topology.sites)} of the sites on average."
        )
    report.figure(_plot("network", runs.scenario), caption=f"{caption} Area shows traffic.")


def _add_sweeps(report: Report, runs: Comparison) -> None:
    personal = runs.scenario.contextual
    over = BASELINES["best_fixed" if personal else "random"][0]
    sections = {
        "privacy": (
            f"{'Profit' if runs.scenario.value else 'Reward'} against ε",
            "A smaller ε is more private.",
        ),
        "budget": (
            f"The gain {'from personalising ' * personal}against the budget",
            f"The {'difference from' if runs.scenario.score_sign < 0 else 'gain over'} {over}, "
            "with the same budget.",
        ),
        "sites": ("More sites", "The sites have a coordinator, and the same traffic on average."),
        "syncs": (
            "More syncs",
            "More syncs send more bytes, share news sooner and need more noise.",
        ),
    }
    for field, (title, caption) in sections.items():
        curves: dict[Variant, list[Variant]] = {}
        for variant in _rivals(runs, but=field):
            if getattr(variant, field) is not None:
                curves.setdefault(variant._replace(**{field: None}), []).append(variant)  # type: ignore[arg-type]
        if series := [own for own in curves.values() if len(own) > 1]:
            levels = [v for v in _rivals(runs) if v.privacy is None and v.policy != "random"]
            report.section(title).figure(
                _plot("sweep", runs, field, series, levels if field == "privacy" else []),
                caption=f"{caption} Bands are 95% intervals.",
            )


def _add_course(report: Report, runs: Comparison) -> None:
    course = tables.course_table(runs)
    report.section("As the campaign goes on").export(course, "course")
    if runs.main.budget:
        held = ", and money held for open decisions" * bool(course["held"].to_numpy().any())
        report.figure(_plot("money", runs, course), caption=f"Money spent so far{held}.")
    if runs.results[runs.main][0]["pulls_by_point"] is not None and "arms" in report.exports:
        lacking = " The control includes those who get it for lack of money."
        report.figure(
            _plot("arms_over_time", runs, course),
            caption="The people who get each arm."
            + " Each gets several, so the shares add up to over 100%."
            * (runs.scenario.population.constraint.max_size > 1)
            + lacking * bool(runs.main.budget and runs.scenario.population.control is not None),
        )


def _add_settings(report: Report, runs: Comparison, verdict: Verdict, table: pl.DataFrame) -> None:
    shares = {"kept": "against no privacy"} if runs.scenario.score_sign > 0 else {}
    if not runs.scenario.contextual and runs.knows_best:
        shares |= {"lost": "lost against the best", "worst_lost": "lost in the worst run"}
    shares |= {"unspent": "unspent"} if runs.main.budget else {}
    names = (
        {"reward": "reward"} if runs.scenario.people is None else {"mean_reward": "reward a person"}
    )
    names = {"profit": "profit", "spent": "spent"} if runs.scenario.value else names
    names |= {"worthwhile": "worthwhile"} | shares
    names |= {"regret": "regret"} if runs.scenario.contextual and runs.knows_best else {}
    names |= {"bytes": "bytes"} if runs.main.sites > 1 else {}
    shown = table.with_columns(setting=pl.Series([label(runs, each) for each in runs.results]))
    shown = shown.sort("sites", "budget", "epsilon", nulls_last=True, maintain_order=True)
    formats: dict[str, Any] = dict.fromkeys(shares.values(), percent)
    formats |= {"reward a person": verdict.style, "bytes": compact}
    report.section("Every setting").export(table, "settings").table(
        shown.select("setting", *names).rename(names),
        caption="Means over the runs.",
        formats=formats,
    )
    rivals = {v.policy: v for v in runs.results if v.policy != runs.main.policy and v.privacy}
    for policy, variant in rivals.items():
        if leaks := runs.guarantee(variant).leaks:
            report.warning(f"{policy} does not deliver its ε: {' '.join(leaks)}")
        if policy == "feducb" and not runs.each("syncs", variant).any():
            report.note("FedUCB never asked for a sync: each site ran alone on its raw data.")


def _method(spec: CampaignSpec, runs: Comparison) -> list[str]:
    scenario, population = runs.scenario, runs.scenario.population
    most, arms = population.constraint.max_size, len(population.arms)
    gets = f"Each gets {f'up to {most:,}' if most > 1 else 'one'} of {arms:,} arms."
    if scenario.people is None:
        lines = [
            f"People come until the money is gone. {gets} Every total is divided by the people "
            "that the campaign meets."
        ]
    else:
        where = f" to each of {scenario.sites:,} sites, on average" * (scenario.sites > 1)
        lines = [f"{scenario.people:,} people come{where}. {gets}"]
    if scenario.value:
        without = BASELINES[scenario.without or ""][0]
        lines.append(
            f"A profit is {figure(scenario.value)} for each unit of reward that is "
            f"{'gained' if scenario.sign > 0 else 'avoided'} against {without}, less the costs."
        )
    elif scenario.sign < 0:
        lines.append("Less is better. Regret and the share of the reward kept are not measured.")
    if isinstance(population, ArmPopulation):
        lines.append("Reward is counted by the means of the arms played, which removes some luck.")
    elif isinstance(population, RowPopulation) and spec.problem.kind == "table":
        lines.append(
            "Each run learns from half of the rows, drawn with replacement, and is judged on the "
            "other half, so that resampling cannot look like a gain. A campaign that is larger "
            "than the table may therefore do better than is shown."
        )
        if population.given is not None and scenario.contextual:
            lines.append(
                "A person who gets an arm answers as a similar row that really got it. The judging "
                "uses only what each row really did, weighted by the chance of its arm."
            )
        if population.in_order:
            lines.append(f"The rows are replayed in order, in {population.periods} equal periods.")
    lines += _about_the_start(spec, runs)
    if scenario.timeline and scenario.timeline.lists:
        lines.append("Each day's people are one list, which is decided at the start of that day.")
    if scenario.different:
        lines.append(
            f"They are {scenario.different:,} different people at a site, who come in turn. Each "
            "visit counts as a person here, and no offer changes how someone answers the next."
        )
    if scenario.timeline is not None and scenario.timeline.delays.any():
        lines.append(
            f"An answer takes {figure(scenario.timeline.delays.mean())} days on average. "
            "The A/B test is spared that wait."
        )
    if limits := sorted(scenario.arguments.keys() & _LIMITS):
        lines.append(f"The alternatives are free of {' and '.join(limits)}, which favours them.")
    return lines


def _about_the_start(spec: CampaignSpec, runs: Comparison) -> list[str]:
    scenario, lines = runs.scenario, []
    if (past := scenario.past) and past.studied:
        lines.append(
            f"Each run, and the uplift model, starts from the {len(past.of_run(0)):,} rows that do "
            "not judge it. The live campaign starts from twice as many."
        )
        if past.table.in_order:
            lines.append("Those rows are from every period, so a change over time is foreseen.")
    elif past:
        lines.append(
            f"Each run, and the uplift model, starts from {len(past.table):,} rows of another "
            "table. They are taken not to be among the rows that judge it."
        )
    if spec.warm_start and spec.warm_start.person:
        lines.append("Every simulated person is new, so no past row uses up one of their visits.")
    if "start_from" in scenario.arguments and spec.problem.kind == "table":
        lines.append("If the earlier model was learnt from this table, the result flatters it.")
    return lines


def add_method(
    report: Report, spec: CampaignSpec, guarantee: Guarantee | None, lines: Sequence[str]
) -> Report:
    """The last sections: the guarantee, and what was simulated."""
    if guarantee is not None:
        report.section("The guarantee").guarantee(guarantee)
    report.section("What was simulated")
    if spec.about:
        report.text(spec.about)
    runs = f"Runs of each setting: {len(spec.all_seeds()):,}, on the same seeds for all settings."
    return report.bullets([*lines, runs])
