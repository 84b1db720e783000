"""The report of `quietarm evaluate`."""

import math
from typing import Any

import polars as pl

from quietarm.evaluate import Estimate, Evaluation
from quietarm.evaluate.estimators import ESTIMATORS
from quietarm.evaluate.result import with_interval
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report

_METHODS = (
    "IPS weights each reward by how much more often the target takes that action than the log did.",
    "Self-normalised IPS divides by the total weight, which steadies it.",
    "Doubly robust predicts each reward from other rows, and weights only the errors.",
    "Replay keeps a sample of rows that looks as if the target had written them.",
)


def _plot(rows: dict[str, Estimate]) -> Any:
    from quietarm.report.figures import COLOURS, GREY, canvas

    drawing, axes = canvas(x_label="Mean reward per decision", height=0.9 + 0.4 * len(rows))
    for place, (label, estimate) in enumerate(rows.items()):
        colour = COLOURS[0] if label in ESTIMATORS.values() else GREY
        axes.hlines(place, estimate.low, estimate.high, color=colour, linewidth=2.2)
        axes.plot(estimate.value, place, "o", color=colour)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", nbins=5)
    return drawing


def details(result: Evaluation) -> list[str]:
    """A line for each estimate, the sample's size, and the notes: what the terminal adds."""
    lines = [f"{ESTIMATORS[name]}: {with_interval(e)}" for name, e in result.estimates.items()]
    if result.effective_sample_size is not None:
        size = f"{result.effective_sample_size:,.0f} of {result.rows:,} rows"
        lines.append(f"Effective sample size: {size}")
    return lines + result.notes


def evaluation_report(result: Evaluation) -> Report:
    """The answer, the estimates side by side, and what they rest on."""
    report = Report(
        f"What a policy would earn, from {result.log}", result.answer(), result.as_dict()
    )
    for warning in result.warnings:
        report.warning(warning)
    sizes = {"Rows": f"{result.rows:,}"}
    if result.effective_sample_size is not None and result.largest_weight is not None:
        sizes["Effective sample size"] = f"{result.effective_sample_size:,.0f}"
        sizes["Largest weight"] = figure(result.largest_weight)
    report.highlights(sizes).section("Estimates")
    rows = {ESTIMATORS[name]: estimate for name, estimate in result.estimates.items()}
    if result.logged is not None:
        rows["The log's own mean"] = result.logged
    caption = f"Mean reward per decision, with {percent(result.level)} intervals."
    if drawn := {label: e for label, e in rows.items() if math.isfinite(e.high - e.low)}:
        report.figure(lambda: _plot(drawn), caption=caption)
    frame = pl.DataFrame([{"estimator": label, **vars(e)} for label, e in rows.items()])
    report.table(frame, caption="The estimates as numbers.", name="estimates")
    report.bullets(
        [text for name, text in zip(ESTIMATORS, _METHODS, strict=True) if name in result.estimates]
    )
    if result.actions is not None:
        report.section("Actions").table(
            result.actions,
            caption="What the log did, and how the weights shift it towards the target.",
            name="actions",
            formats={"share in log": percent, "share under target": percent},
        )
    report.section("What was read").bullets(result.notes)
    if result.guarantee is not None:
        return report.section("Privacy").guarantee(result.guarantee)
    return report.note(
        "These figures are computed from raw data and are not private. "
        "Use --epsilon for an estimate that can be shared."
    )
