"""A running campaign as a report."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from quietarm.live.status import Status
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COPY_WARNING = (
    "This store is a copy or a restored backup. If it is used further, people whose feedback the "
    "original had released spend their privacy twice. If it was moved with nothing lost, run "
    "`quietarm confirm STORE --moved`."
)
_MOST_PLOTTED = 20
_MOST_PRINTED = 60


def status_report(status: Status) -> Report:
    """Progress, estimates and the guarantee; and the exact figures if `status` holds them."""
    budgeted, progress = status.kind == "budgeted", status.progress
    answer = [f"{state_of(progress)}: {decisions_made(progress)}."]
    answer += filter(None, [" ".join(pace(progress)), *calendar(progress), *learning(progress)])
    if paused := progress.get("paused"):
        answer.append(f"Paused: {', '.join(map(str, paused))}.")
    if status.operator:
        answer.append(_exact_answer(status.operator))
    if status.guarantee.reserve == "expected":
        answer.append(status.guarantee.about_money() or "")
    answer.append(status.guarantee.headline())
    report = Report("Campaign status", answer, status.as_dict())
    figures = {name: f"{progress[name]:,}" for name in ("decisions", "open", "releases")}
    if progress.get("estimated_spend") is not None:
        figures["of the budget, estimated"] = percent(
            progress["estimated_spend"] / progress["budget"]
        )
    report.highlights(figures)
    for warning in status_warnings(status):
        report.warning(warning)
    if status.operator:
        report.section("The operator's books")
        report.warning("The exact figures are not private. Do not share them.")
        books = pl.DataFrame([{k: v for k, v in status.operator.items() if v is not None}])
        report.table(
            books,
            caption="Settled decisions have an answer or a default.",
            formats=dict.fromkeys(books.columns, exactly),
        )
    report.section("What has been learnt")
    (_add_arms if budgeted else _add_weights)(report, status.estimates)
    return report.section("The guarantee").guarantee(status.guarantee)


def estimates_frame(status: Status) -> pl.DataFrame:
    """The estimates as numbers, in columns such as reward_value and reward_low."""
    rows = [
        row | {"arm": None if row["arm"] is None else str(row["arm"])} for row in status.estimates
    ]
    return pl.json_normalize(rows, separator="_", infer_schema_length=None)


def estimates_lines(status: Status) -> list[str]:
    """The estimates, with their 95% intervals, as a table for a terminal."""
    return table_lines(
        (_arms_table if status.kind == "budgeted" else _weights_table)(status.estimates)
    )


def table_lines(table: pl.DataFrame) -> list[str]:
    """The start of a table, in columns for a terminal."""
    rows = [table.columns, *(list(map(str, row)) for row in table.head(_MOST_PRINTED).rows())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"... and {table.height - _MOST_PRINTED:,} more"] * (
        table.height > _MOST_PRINTED
    )


def state_of(progress: dict[str, Any]) -> str:
    """Whether the campaign still makes decisions, in a few words."""
    if progress.get("finished"):
        return "Finished"
    if progress.get("ends") and datetime.fromisoformat(progress["ends"]) <= datetime.now(UTC):
        return "Ended"
    if progress.get("budget") is None:
        return "Running"
    if progress["decisions"] == progress["horizon"]:
        return "At its horizon"
    return "Stopped for lack of money" if progress["stopped"] else "Running"


def decisions_made(progress: dict[str, Any]) -> str:
    """How many decisions have been made, and how many are open."""
    count, horizon = progress["decisions"], progress["horizon"]
    made = (
        f"{count:,} of {horizon:,} decisions"
        if horizon
        else f"{count:,} decision{'s' * (count != 1)}"
    )
    return f"{made} made, {progress['open']:,} still open"


def calendar(progress: dict[str, Any]) -> list[str]:
    """When the campaign ends, and which arms have reached their caps."""
    lines = []
    if ends := progress.get("ends"):
        lines.append(f"Its end is at {datetime.fromisoformat(ends):%Y-%m-%d %H:%M %Z}.")
    if capped := progress.get("capped"):
        lines.append(f"At their caps: {', '.join(map(str, capped))}.")
    return lines


def pace(progress: dict[str, Any]) -> list[str]:
    """The money so far against the plan; the last sentence says how far to trust it."""
    if (budget := progress.get("budget")) is None:
        return []
    spend, plan = progress["estimated_spend"], progress.get("planned_spend")
    if spend is None:
        return [f"The budget is {exactly(budget)}.", "No spend has been released yet."]
    lines = [f"About {figure(spend)} of the budget of {exactly(budget)} is spent or promised."]
    if plan is not None and progress["decisions"]:
        near = abs(spend - plan) <= max(0.1 * plan, 0.02 * budget)
        verdict = "close to" if near else "ahead of" if spend > plan else "behind"
        lines.append(f"That is {verdict} the plan of {figure(plan)} by now.")
    return [*lines, "Spend is estimated from releases, and can be far out early on."]


def learning(progress: dict[str, Any]) -> list[str]:
    """When the model next learns, and from which of a federation's syncs it has."""
    lines = []
    if progress.get("next_release") and not progress.get("finished"):
        lines.append(f"The model next learns when {progress['next_release']:,} have closed.")
    if "sync_due" in progress:
        learnt, due = (progress[name] or "none" for name in ("sync_learnt", "sync_due"))
        lines.append(f"The federation's latest sync: {due}. The latest learnt from: {learnt}.")
    return lines


def status_warnings(status: Status) -> list[str]:
    """What needs someone's attention, as far as public facts and releases show."""
    warnings = list(status.progress.get("warnings", ()))
    if not status.guarantee.private:
        warnings.append("No guarantee holds, so the estimates may reveal what a person did.")
    if unreachable := status.progress.get("unreachable"):
        warnings.append(f"{unreachable:,} of the federation's parties cannot be reached.")
    return warnings


def _exact_answer(books: dict[str, Any]) -> str:
    answer = f"Exactly {books['settled']:,} of the decisions are settled"
    if books.get("spent") is not None:
        answer += (
            f", {exactly(books['spent'])} is spent and {exactly(books['reserved'])} is reserved"
        )
        if (worst := books.get("worst_case") or 0) > books["reserved"]:
            answer += f", though the rest could cost as much as {exactly(worst)}"
    return f"{answer}."


def exactly(value: float) -> str:
    """A number with all its digits."""
    return f"{value:,.15g}"


def with_interval(value: float | None, low: float, high: float) -> str:
    """An estimate, and the ends of its interval in brackets."""
    if value is None:
        return "no release yet"
    return figure(value) if low == high else f"{figure(value)} ({figure(low)} to {figure(high)})"


def _fewer_plays(arm: dict[str, Any]) -> int:
    return -arm["pulls"]


def _arms_table(arms: list[dict[str, Any]]) -> pl.DataFrame:
    arms = sorted(arms, key=_fewer_plays)
    return pl.DataFrame(
        {
            "arm": [f"{arm['arm']}{' (paused)' * arm['paused']}" for arm in arms],
            "played": [arm["pulls"] for arm in arms],
            "released": [arm["observations"] for arm in arms],
            "reward": [with_interval(**arm["reward"]) for arm in arms],
            "cost": [with_interval(**arm["cost"]) for arm in arms],
        }
    )


def _weights_table(weights: list[dict[str, Any]]) -> pl.DataFrame:
    table = {
        "arm": [str(each["arm"]) for each in weights],
        "feature": [each["feature"] for each in weights],
        "weight": [with_interval(each["weight"], each["low"], each["high"]) for each in weights],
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


def _add_weights(report: Report, weights: list[dict[str, Any]]) -> None:
    report.table(
        _weights_table(weights),
        caption="The change in reward for one unit of a feature, with approximate 95% intervals.",
    )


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
