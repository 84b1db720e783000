"""The report of `quietarm plan`: the ε and the size that a campaign needs."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from quietarm.report.formats import figure, listing, percent
from quietarm.report.page import Report, source_note
from quietarm.report.study.answer import doubt, run_warnings, spec_warnings
from quietarm.report.study.page import add_method
from quietarm.report.study.summary import gains_summary
from quietarm.report.study.verdict import BASELINES, Verdict, capital
from quietarm.simulate.planning import Search, StudyPlan
from quietarm.spec.campaign import CampaignSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAND = "The band is a 95% interval, and the upright line marks the answer."


def plan_report(plan: StudyPlan) -> Report:
    """A sentence and a plot for each question."""
    spec, now = plan.spec, plan.now
    keep = spec.plan.keep
    summary = {
        "computed_from_raw_data": True,
        "keep": keep,
        "of": _measure(spec),
        **(gains_summary(spec, now.gains) if now.gains else {"worthwhile": False}),
        "epsilon": now.x,
        "kept": None if now.refused else now.kept._asdict(),
        "beats_random": now.beats_random,
        "smallest_epsilon": _needed(plan.epsilon, float),
        "size_needed": _needed(plan.size, float),
        "people_needed": _needed(plan.size, plan.size.people_at),
        "sites_needed": plan.sites and _needed(plan.sites, math.ceil),
        "seeds": spec.all_seeds(),
        "notes": plan.notes,
    }
    answer = [_epsilon_answer(plan), _size_answer(plan)]
    if plan.sites:
        answer.append(_sites_answer(plan, plan.sites))
    if math.isnan(now.kept.mean):
        answer[0] = "At this size there is no clear gain to keep a share of, even without privacy."
    elif not now.refused:
        answer.append(
            f"As it stands, with about {_rough(now.people)} people at ε = {now.x:g}, it keeps "
            f"{percent(now.kept.mean)} ({percent(now.kept.low)} to {percent(now.kept.high)})."
        )
    if plan.runs:
        verdict = Verdict.of(plan.runs)
        answer += [capital(verdict.claim())] if verdict.gains.without else []
        answer += filter(None, [doubt(plan.runs, verdict)])
    report = Report(f"Plan: {spec.title}" if spec.title else "Plan", answer, summary)
    report.note(source_note(spec))
    troubles = run_warnings(plan.runs) if plan.runs else []
    for warning in (*_too_small(plan), *troubles, *plan.warnings, *spec_warnings(spec)):
        report.warning(warning)
    questions = [
        ("How small can ε be?", "epsilon", "ε", plan.epsilon, float),
        (
            f"How many people does ε = {now.x:g} need?",
            "size",
            "People",
            plan.size,
            plan.size.people_at,
        ),
        (f"How many sites does ε = {now.x:g} need?", "sites", "Sites", plan.sites, float),
    ]
    for title, name, x_label, search, place in questions:
        if search and any(not point.refused for point in search.points):
            report.export(_points(search, name), name)
            if any(not (p.refused or math.isnan(p.kept.mean)) for p in search.points):
                plot = partial(_plot, search, place, x_label, spec)
                report.section(title).figure(plot, caption=_BAND)
    method = (
        "Each point is set against the same campaign without privacy. Ranges in brackets are "
        "where the band crosses the share to keep."
    )
    if spec.plan.of == "gain":
        method += " The gain is over the strongest of the baselines that a campaign must beat."
    guarantee = plan.runs.guarantee() if plan.runs else None
    return add_method(report, spec, guarantee, [*plan.notes, method])


def _measure(spec: Any) -> str:
    """What a share is kept of."""
    return "profit" if spec.value_per_reward and spec.plan.of == "reward" else spec.plan.of


def _needed(search: Search, convert: Callable[[float], float]) -> dict[str, float | None]:
    """The answer and its interval. Null is past the end of the search, and 0 before its start."""
    return {
        end: None if math.isinf(x) else x and convert(x)
        for end, x in search.needed._asdict().items()
    }


def _rough(value: float) -> str:
    return figure(float(f"{value:.2g}"))


def _range(search: Search, show: Callable[[float], str]) -> str:
    _, low, high = search.needed
    first, last = search.points[0].x, search.points[-1].x
    start = show(low) if low else f"under {show(first)}"
    end = show(high) if math.isfinite(high) else f"over {show(last)}"
    return "" if start == end else f" ({start} to {end})"


def _epsilon_answer(plan: StudyPlan) -> str:
    search, goal = (
        plan.epsilon,
        f"{percent(plan.spec.plan.keep)} of the {_measure(plan.spec)} without privacy",
    )
    if math.isinf(search.needed.mean):
        return f"At this size, no ε up to {search.points[-1].x:g} keeps {goal}."
    if search.needed.mean == 0:
        return f"Every ε tried, down to {search.points[0].x:g}, keeps {goal}."
    needed = _rough(search.needed.mean) + _range(search, _rough)
    return f"The smallest ε that keeps {goal} is about {needed}."


def _size_answer(plan: StudyPlan) -> str:
    search, goal = plan.size, f"{percent(plan.spec.plan.keep)} at ε = {plan.now.x:g}"
    started, scale = [point for point in search.points if not point.refused], search.needed.mean

    def people(x: float) -> str:
        return _rough(search.people_at(x))

    if math.isinf(scale):
        reached = "None of them can start."
        if started:
            best = started[-1]
            reached = f"With {people(best.x)} people it keeps {percent(best.kept.mean)}."
        sizes = f"No campaign up to {search.points[-1].x:g} times this size"
        if started and math.isnan(started[-1].kept.mean):
            return f"{sizes} shows a clear gain without privacy, so no size can be advised."
        return f"{sizes} keeps {goal}. {reached} Raise largest under [plan] to look further."
    if scale == 0:
        return f"Every size tried, down to {people(search.points[0].x)} people, keeps {goal}."
    means = f"{_rough(scale)} times this campaign"
    if plan.spec.budget:
        means += f", or a budget of {_rough(scale * plan.spec.budget[0])}"
    return f"Keeping {goal} takes about {people(scale)} people{_range(search, people)}: {means}."


def _sites_answer(plan: StudyPlan, search: Search) -> str:
    opening, needed = "With the same number of people at each site,", search.needed.mean
    if math.isinf(needed):
        best = search.points[-1]
        if math.isnan(best.kept.mean):
            return f"{opening} no number of sites up to {best.x:,.0f} shows a clear gain."
        return (
            f"{opening} no number of sites up to {best.x:,.0f} is enough: "
            f"that many keep {percent(best.kept.mean)}."
        )
    if needed == 0:
        return (
            f"{opening} every number of sites tried is enough, down to {search.points[0].x:,.0f}."
        )
    span = _range(search, lambda x: f"{math.ceil(x):,}")
    return f"{opening} it takes about {math.ceil(needed):,} sites{span}."


def _too_small(plan: StudyPlan) -> list[str]:
    """The warning for a campaign that is not worthwhile, by the rule of `simulate`."""
    if (now := plan.now).worthwhile:
        return []
    rivals = listing(
        [BASELINES[name][0] for name in now.gains.unbeaten()]
        if now.gains
        else ["choosing at random"],
        "or",
    )
    enough = [point for point in plan.size.points if point.worthwhile and point.x > 1]
    fault = "is too small to beat" if enough or now.refused else "does not clearly beat"
    warning = f"Not worthwhile: this campaign {fault} {rivals} at ε = {now.x:g}."
    if now.refused:
        warning += f" It cannot start: {now.refused}"
    if enough:
        warning += f" It does with about {_rough(enough[0].people)} people."
    if not plan.learning_helps:
        warning += " At its present size it does not even without privacy."
    return [warning]


def _points(search: Search, name: str) -> pl.DataFrame:
    rows: list[dict[str, Any]] = [
        {name: float(point.x), "people": point.people}
        | dict(zip(("kept", "kept_low", "kept_high"), point.kept, strict=True))
        | {
            "random": point.random,
            "beats_random": point.beats_random,
            "worthwhile": point.worthwhile,
        }
        for point in search.points
        if not point.refused
    ]
    return pl.DataFrame(rows).fill_nan(None)


def _plot(
    search: Search, place: Callable[[float], float], x_label: str, spec: CampaignSpec
) -> "Figure":
    from quietarm.report.figures import COLOURS, GREY, Line, lines

    points = [point for point in search.points if not point.refused]
    x, keep = [place(point.x) for point in points], spec.plan.keep
    curves = [
        Line("With privacy", x, *np.transpose([point.kept for point in points])),
        Line(f"Goal: {percent(keep)}", None, keep, colour=COLOURS[2], dashed=True),
        Line("Random", x, [point.random for point in points], colour=GREY, dashed=True),
    ]
    y_label = f"Share of the {_measure(spec)} without privacy"
    plot = lines(curves, x_label=x_label, y_label=y_label, log_x=True, percent_y=True)
    if 0 < search.needed.mean < math.inf:
        plot.axes[0].axvline(place(search.needed.mean), color=COLOURS[2], linewidth=1)
    return plot
