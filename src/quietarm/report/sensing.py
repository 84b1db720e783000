"""The report on local noise: each predicted error beside the measured one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from quietarm.report.figures import COLOURS, GREY, Line, lines
from quietarm.report.formats import percent
from quietarm.report.page import Report
from quietarm.sensing.predict import epsilon_for_average, epsilon_for_classes, epsilon_for_histogram
from quietarm.sensing.trial import SPLITS, SensingTrial

Rows = Sequence[Mapping[str, Any]]
_RAW = "These figures are computed from raw data with seeded noise, so they are not private."
_MODELS = {"knn": "kNN", "svm": "SVM"}
# A classifier "survives" if it loses no more accuracy than this.
_TOLERATED_LOSS = 0.05


def sensing_report(
    trial: SensingTrial, errors: Rows, accuracy: Rows, *, wanted: float, warnings: Sequence[str]
) -> Report:
    """`accuracy` is empty, or starts with the row without noise. `wanted` is a share of a range."""
    frame, people = pl.DataFrame(errors), trial.people
    needs = {
        "average": epsilon_for_average(wanted, range=(0, 1), people=people),
        "histogram": epsilon_for_histogram(wanted, people=people),
    }
    ratios = {kind: frame[f"{kind}_measured"] / frame[f"{kind}_predicted"] for kind in needs}
    squares = {kind: (ratio.drop_nans() ** 2).mean() for kind, ratio in ratios.items()}
    pooled = {kind: math.sqrt(mean) for kind, mean in squares.items() if isinstance(mean, float)}
    answer = [
        f"With {people:,} people, an average is off by {percent(wanted)} of its range at "
        f"ε = {needs['average']:.3g} for each sensor, and a histogram's shares are off by "
        f"{percent(wanted)} at ε = {needs['histogram']:.3g}.",
        "Measured errors, as a share of the predicted ones: "
        + ", ".join(f"{percent(ratio)} for {kind}s" for kind, ratio in pooled.items())
        + ".",
    ]
    summary = {"people": people, "ranges": trial.ranges, "errors": errors, "accuracy": accuracy}
    if accuracy:
        summary["class_distance"] = distance = trial.class_distance()
        needs["classes"] = epsilon_for_classes(sensors=len(trial.ranges), class_distance=distance)
        answer.append(_verdict(accuracy, needs["classes"], len(trial.ranges)))
    summary |= {"smallest_epsilon": needs, "measured_over_predicted": pooled}
    report = Report("What local noise costs", answer, summary)
    for warning in warnings:
        report.warning(warning)
    _errors(report, frame, trial)
    if accuracy:
        _accuracy(report, accuracy)
    return report.note(_RAW)


def _verdict(accuracy: Rows, epsilon: float, sensors: int) -> str:
    exact, *noisy = accuracy
    start = (
        f"The added distance is half of that between classes at ε = {epsilon:.3g} for each sensor, "
        f"{epsilon * sensors:.3g} for a person."
    )
    if not (under := [row for row in noisy if row["distance_ratio"] <= 0.5]):
        return f"{start} No ε that was tried reaches it."
    loss = max(exact[model] - row[model] for row in under for model in _MODELS)
    return (
        f"{start} Above that, accuracy falls by at most {100 * max(loss, 0):.1f} points, "
        f"so the rule of 0.5 {'holds' if loss <= _TOLERATED_LOSS else 'does not hold'} here."
    )


def _errors(report: Report, frame: pl.DataFrame, trial: SensingTrial) -> None:
    widths = {name: high - low for name, (low, high) in trial.ranges.items()}
    width = pl.col("sensor").replace_strict(widths, return_dtype=pl.Float64)
    shares = frame.with_columns(pl.col("^average_.*$", "reconstruction") / width)
    mean = shares.group_by("epsilon").agg(pl.exclude("sensor").pow(2).mean().sqrt()).sort("epsilon")
    curves = [
        Line(f"{kind}, {side}", mean["epsilon"], mean[f"{kind}_{side}"], None, None, colour, dashed)
        for kind, colour in zip(("average", "histogram"), COLOURS, strict=False)
        for side, dashed in (("measured", False), ("predicted", True))
    ]
    report.section("Averages and histograms").figure(
        lambda: lines(
            curves,
            x_label="ε for each sensor",
            y_label="Error",
            log_x=True,
            log_y=True,
            percent_y=True,
        ),
        caption="Root-mean-square error over all sensors: of an average as a share of its range, "
        "and of each bin's share of the people.",
    )
    report.table(
        frame.rename(lambda name: name.replace("_", ", ")),
        caption="Averages are in each sensor's units. Reconstruction is the error of the best "
        "guess of one person's reading, by someone who knew only its range. A dash means "
        "that too few bits were flipped to measure their effect.",
    ).export(frame, "errors")


def _accuracy(report: Report, accuracy: Rows) -> None:
    frame = pl.DataFrame(accuracy)
    noisy = frame[1:].sort("distance_ratio")
    curves = []
    for (model, name), colour in zip(_MODELS.items(), COLOURS, strict=False):
        curves.append(Line(name, noisy["distance_ratio"], noisy[model], colour=colour))
        curves.append(Line(f"{name}, no noise", 0, frame[model][0], colour=colour, dashed=True))

    def draw() -> Any:
        label = "Added distance over the distance between classes"
        plot = lines(curves, x_label=label, y_label="Accuracy", log_x=True, percent_y=True)
        plot.axes[0].axvline(0.5, color=GREY, linewidth=1)
        return plot

    report.section("Classification").figure(
        draw,
        caption=f"Trained on noised rows and tested on exact ones, over {SPLITS} random splits. "
        "The upright line is the rule of 0.5.",
    )
    report.table(
        frame.rename(_MODELS | {"distance_ratio": "distance ratio"}),
        caption="The first row has no noise.",
        formats=dict.fromkeys(_MODELS.values(), "{:.1%}"),
    ).export(frame, "accuracy")
