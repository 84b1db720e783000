"""A running campaign as a report."""

from typing import TYPE_CHECKING, Any

import polars as pl

from quietarm.live.results import Interval
from quietarm.live.status import Status
from quietarm.report.answers import answers
from quietarm.report.campaign import CampaignView
from quietarm.report.ladders import ABOUT_BANDS, ladder_curves, ladders_plot
from quietarm.report.page import Report
from quietarm.report.phrases import with_ends

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLOTTED = 20
_MOST_PRINTED = 60
_BOOKS = {
    "settled": "decisions settled",
    "spent": "is spent",
    "overspent": "of that is over the budget",
    "reserved": "is held for open decisions",
    "worst_case": "is the most that they can cost",
    "unfunded": "got the control for want of money",
    "choked": "of those, while money was only held",
    "rationed": "were on lists that got fewer offers while money was held",
    "returned": "got the control as their visits were used up",
    "at_own_cap": "visits had an offer ruled out by the person's own cap",
    "unlearnt": "repeat visits taught nothing",
    "clipped": "rewards were clipped to their range",
    "over_own_cap": "visits were cut by the person's cap on reward",
}
_MONEY = ("spent", "overspent", "reserved", "worst_case")


def status_report(view: CampaignView) -> Report:
    """Progress, estimates and the guarantee; and the exact figures if the status holds them."""
    status = view.status
    answer = [" ".join([f"{view.state}:", *view.activity()])]
    answer += [" ".join([str(each), *each.notes]) for each in answers(view)]
    answer += filter(None, [" ".join(view.workings())])
    books = exact_books(view, status.operator or {})
    if books:
        answer.append(f"Exactly: {'; '.join(f'{x} {label}' for label, x in books.items())}.")
    title = ": ".join(filter(None, [status.title, "Campaign status"]))
    report = Report(title, [*answer, status.guarantee.headline()], status.as_dict())
    if books:
        report.warning("The exact figures are not private. Do not share them.")
    for warning in view.warnings:
        report.warning(warning)
    report.section("What has been learnt")
    (_add_arms if status.kind == "budgeted" else _add_weights)(report, status.estimates)
    if curves := ladder_curves(status.estimates):
        report.figure(lambda: ladders_plot(curves), caption=f"Along each ladder. {ABOUT_BANDS}")
    return report.section("The guarantee").guarantee(status.guarantee)


def exact_books(view: CampaignView, books: dict[str, Any]) -> dict[str, str]:
    """The operator's exact figures by their labels, without those that say nothing."""
    if books.get("budget"):
        books = books | {"overspent": max(round(books["spent"] - books["budget"], 9), 0)}
    if books.get("worst_case") == books.get("reserved"):
        books = books | {"worst_case": None}
    return {
        label: view.units.exact_cash(value) if name in _MONEY else f"{value:,}"
        for name, label in _BOOKS.items()
        if (value := books.get(name)) or (value == 0 and name in ("settled", "spent"))
    }


def estimates_frame(status: Status) -> pl.DataFrame:
    """The estimates as numbers, in columns such as reward_value and reward_low."""
    rows = [
        row | {"arm": None if row["arm"] is None else str(row["arm"])} for row in status.estimates
    ]
    return pl.json_normalize(rows, separator="_", infer_schema_length=None)


def estimates_lines(status: Status) -> list[str]:
    """The estimates, with their 95% intervals, as a table for a terminal."""
    if status.kind == "budgeted":
        return table_lines(_arms_table(status.estimates))
    return [*table_lines(_weights_table(status.estimates)), "", _about(status.estimates)]


def table_lines(table: pl.DataFrame) -> list[str]:
    """The start of a table, in columns for a terminal."""
    rows = [table.columns, *(list(map(str, row)) for row in table.head(_MOST_PRINTED).rows())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"... and {table.height - _MOST_PRINTED:,} more"] * (
        table.height > _MOST_PRINTED
    )


def _fewer_plays(arm: dict[str, Any]) -> int:
    return -arm["pulls"]


def _arms_table(arms: list[dict[str, Any]]) -> pl.DataFrame:
    arms = sorted(arms, key=_fewer_plays)
    return pl.DataFrame(
        {
            "arm": [f"{arm['arm']}{' (paused)' * arm['paused']}" for arm in arms],
            "played": [arm["pulls"] for arm in arms],
            "released": [arm["observations"] for arm in arms],
            "reward": [with_ends(Interval(**arm["reward"])) for arm in arms],
            "cost": [with_ends(Interval(**arm["cost"])) for arm in arms],
        }
    )


def _weights_table(weights: list[dict[str, Any]]) -> pl.DataFrame:
    table = {
        "arm": [str(each["arm"]) for each in weights],
        "feature": [each["feature"] for each in weights],
        "weight": [with_ends(Interval(x["weight"], x["low"], x["high"])) for x in weights],
    }
    return pl.DataFrame(table).drop(["arm"] * (weights[0]["arm"] is None))


def _add_arms(report: Report, arms: list[dict[str, Any]]) -> None:
    arms = sorted(arms, key=_fewer_plays)
    if plotted := [arm for arm in arms if arm["observations"]][:_MOST_PLOTTED]:
        report.figure(
            lambda: _plot(plotted),
            caption="The most played arms' mean reward and cost, with 95% intervals.",
        )
    report.table(
        _arms_table(arms),
        caption="Mean reward and cost, with 95% intervals. They rest on the plays released so far.",
    )


def about_categories(weights: list[dict[str, Any]]) -> list[str]:
    """How to read the weights of categories, if there are any."""
    return [
        "A category's weight means something only beside those of the feature's other categories. "
        "Their common level is not measured, which widens each one's interval and the intercept's."
    ] * any("=" in each["feature"] for each in weights)


def _about(weights: list[dict[str, Any]]) -> str:
    meaning = "The change in reward for one unit of a feature, with approximate 95% intervals."
    return " ".join([meaning, *about_categories(weights)])


def _add_weights(report: Report, weights: list[dict[str, Any]]) -> None:
    report.table(_weights_table(weights), caption=_about(weights))


def _plot(arms: list[dict[str, Any]]) -> "Figure":
    from quietarm.report.figures import bars

    def column(side: str, end: str) -> list[float]:
        return [arm[side][end] for arm in arms]

    sides = ("reward", "cost")
    return bars(
        [str(arm["arm"]) for arm in arms],
        {side: column(side, "value") for side in sides},
        x_label="mean of one play",
        intervals={side: (column(side, "low"), column(side, "high")) for side in sides},
    )
