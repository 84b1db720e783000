"""The report on a budgeted simulation: what privacy costs, and where the money goes."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.report import budgeted_plots as plots
from quietarm.report.budgeted_plots import label
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report
from quietarm.report.study import Verdict, add_method, study_report
from quietarm.simulate.budgeted.compare import Comparison, Setting
from quietarm.simulate.budgeted.run import design_for
from quietarm.simulate.budgeted.study import BudgetedRuns, rules_of


def budgeted_report(study: BudgetedRuns) -> Report:
    """The answer for the spec's first policy, ε and budget, then the evidence."""
    spec, comparison = study.spec, study.comparison
    problem, main = comparison.problem, comparison.main
    guarantee, table = comparison.results[main][0].guarantee, comparison.summary()
    rows = dict(zip(comparison.results, table.to_dicts(), strict=True))
    mine, plain, random = rows[main], rows[main.without_privacy()], rows[main.at_random()]
    verdict = Verdict(comparison.gains(), main.epsilon)
    report = study_report(
        spec,
        f"{problem.name}: is it worth running?",
        verdict,
        guarantee,
        answer=[verdict.opening(), verdict.alternatives(), _in_all(mine, plain)],
        summary={
            **mine,
            "reward_without_privacy": plain["reward"],
            "reward_at_random": random["reward"],
            "optimum": comparison.optimum[main.budget],
            "arms": len(problem.constraint.arms),
            "horizon": problem.horizon,
            "settings": table,
            "notes": study.source.notes,
        },
        highlights=_highlights(mine),
        warnings=[*_warnings(study), *study.source.warnings],
    )
    _add_regret(report, study)
    _add_epsilon(report, comparison)
    _add_money(report, comparison)
    _add_settings(report, comparison, table)
    limit = f", over at most {problem.horizon:,} rounds" if problem.horizon else ""
    size = (
        f"{len(problem.constraint.arms):,} arms, up to {problem.constraint.max_size:,} a round, "
        f"with a budget of {figure(main.budget)}{limit}."
    )
    method = "Reward is counted by the true means of the arms played, which removes some luck."
    if problem.horizon is None:
        method += " With no horizon, every total is divided by the people that the campaign meets."
    add_method(report, spec, guarantee, [size, *study.source.notes, method])
    return report.export(comparison.runs(), "runs", parquet=True)


def _in_all(mine: dict[str, Any], plain: dict[str, Any]) -> str:
    earned = f"In all it earns {figure(mine['reward'])}"
    if mine["epsilon"] is not None:
        share = "against" if mine["kept"] is None else f"which is {percent(mine['kept'])} of"
        earned += f", {share} the {figure(plain['reward'])} it earns without privacy"
    return (
        f"{earned}. It leaves {figure(mine['unspent'] * mine['budget'])} of the budget of "
        f"{figure(mine['budget'])} unspent ({percent(mine['unspent'])}), after about "
        f"{mine['rounds']:,.0f} rounds."
    )


def _highlights(mine: dict[str, Any]) -> dict[str, str]:
    figures = {}
    if mine["epsilon"] is not None and mine["kept"] is not None:
        figures["of the reward without privacy"] = percent(mine["kept"])
    return figures | {"of the budget unspent": percent(mine["unspent"])}


def _warnings(study: BudgetedRuns) -> list[str]:
    comparison, found = study.comparison, []
    main, horizon = comparison.main, comparison.problem.horizon
    if comparison.optimum[main.budget] <= 0:
        found.append("No set of arms earns anything on average, so it is best not to play at all.")
    design = design_for(comparison.problem, **rules_of(study.spec).keywords(main))
    if stranded := design.terms.warning():
        found.append(stranded)
    if horizon and not policy_named(main.policy).paces and main.policy != "random":
        found.append(f"{label(main, comparison)} does not spread its spending over the horizon.")
    return found + [
        f"{label(setting, comparison)} was left out: {comparison.refused[setting]}"
        for setting in study.asked
        if setting in comparison.refused
    ]


def _add_regret(report: Report, study: BudgetedRuns) -> None:
    comparison = study.comparison
    main = comparison.main
    policies = [
        s for s in study.asked if s.budget == main.budget and s.privacy in (main.privacy, None)
    ]
    shown = [
        setting
        for setting in dict.fromkeys([*policies, main.without_privacy(), main.at_random()])
        if setting in comparison.results
    ]
    report.section("Regret").text(
        "Regret is the reward lost against a player who knows every arm's means from the start, "
        f"and earns {figure(comparison.optimum[main.budget])}. A curve flattens once its policy "
        "has learnt."
    )
    report.figure(
        partial(plots.regret, comparison, shown),
        caption="Lines are means, and bands hold the middle 80% of runs. "
        "A rise at the very end is money left unspent.",
    )
    report.export(plots.regret_table(comparison), "regret")


def _add_epsilon(report: Report, comparison: Comparison) -> None:
    main = comparison.main
    if len({s.privacy for s in comparison.results if s.budget == main.budget} - {None}) > 1:
        report.section("Reward against ε").figure(
            partial(plots.reward_by_epsilon, comparison),
            caption="A smaller ε is more private. Bands are 95% intervals for the mean.",
        )
    if missing := [
        s.epsilon for s in comparison.refused if s._replace(privacy=main.privacy) == main
    ]:
        report.note(f"The campaign cannot start at ε = {', '.join(f'{e:g}' for e in missing)}.")
    if len(comparison.optimum) > 1 and min(comparison.optimum.values()) > 0:
        report.section("Reward against budget").figure(
            partial(plots.reward_by_budget, comparison),
            caption="Larger campaigns lose a smaller share to learning and to noise. "
            "Bands are 95% intervals for the mean.",
        )


def _add_money(report: Report, comparison: Comparison) -> None:
    problem, main = comparison.problem, comparison.main

    def mean(setting: Setting, field: str) -> np.ndarray:
        return np.mean([getattr(run, field) for run in comparison.results[setting]], axis=0)

    arms = pl.DataFrame(
        {
            "arm": [str(arm) for arm in problem.constraint.arms],
            "spent": mean(main, "arm_spent"),
            "spent without privacy": mean(main.without_privacy(), "arm_spent"),
            "spent by the best plan": problem.best_pulls() * problem.means[1],
            "pulls": mean(main, "pulls"),
            "mean reward": problem.means[0],
            "mean cost": problem.means[1],
        }
    ).sort("spent", descending=True, maintain_order=True)
    report.section("Where the money went").figure(
        partial(plots.money, comparison, arms),
        caption="The best plan is what a player who knows every mean would spend.",
    )
    report.table(arms, caption="Each arm, averaged over the runs.", name="arms")


def _add_settings(report: Report, comparison: Comparison, table: pl.DataFrame) -> None:
    shares = {
        "kept": "against no privacy",
        "lost": "lost against the best",
        "worst_lost": "lost in the worst run",
        "unspent": "unspent",
    }
    names = pl.Series("setting", [label(setting, comparison) for setting in comparison.results])
    shown = table.with_columns(names).sort("budget", "policy", "epsilon", nulls_last=True)
    report.section("Every setting").export(table, "settings").table(
        shown.select("setting", "reward", *shares).rename(shares),
        caption="Means over the runs.",
        formats=dict.fromkeys(shares.values(), percent),
    )
    leaky = {
        s.policy: runs[0].guarantee.leaks
        for s, runs in comparison.results.items()
        if runs[0].guarantee.leaks
    }
    for policy, leaks in leaky.items():
        report.warning(f"{policy_named(policy).label} does not deliver its ε: {' '.join(leaks)}")
