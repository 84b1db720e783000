"""Several sites' result on one page, with a forest plot of each outcome."""

from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from quietarm.live.pooling import PooledReadout
from quietarm.live.results import Interval, metric_lines
from quietarm.report.page import Report
from quietarm.report.readout import text_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLOTTED = 60


def pooled_report(result: PooledReadout) -> Report:
    """The overall figures, and each site's beside them."""
    answer = [f"{result.headline()} {result.agreement()}"]
    for name, line in zip(result.metrics, metric_lines(result.metrics), strict=True):
        answer.append(f"{line} {result.agreement(name)}")
    report = Report(result.title(), [*answer, " ".join(result.notes)], result.as_dict())
    return add_sites(report, result)


def add_sites(report: Report, result: PooledReadout) -> Report:
    """Add the plots and the table to a report."""
    report.section("Each site, and all together")
    for outcome, overall in ({"reward": result.lift} | result.metrics).items():
        if overall.value is not None:
            report.figure(
                partial(_forest, result, outcome, overall),
                caption=f"The change in {outcome}, with 95% intervals. A square's area follows its "
                f"site's size, and the diamond is all sites. {result.agreement(outcome)}",
            )
    rows = [
        (site.name, site.decisions, outcome, *interval)
        for site in result.sites
        for outcome, interval in ({"reward": site.lift} | site.metrics).items()
    ]
    schema = {"site": str, "decisions": int, "outcome": str} | dict.fromkeys(
        Interval._fields, float
    )
    report.export(pl.DataFrame(rows, schema, orient="row"), "sites")
    return report.table(
        text_frame(result.table()), caption="The campaign less the holdout, for one person."
    )


def _forest(result: PooledReadout, outcome: str, overall: Interval) -> "Figure":
    from quietarm.report.figures import COLOURS, GREY, INK, canvas, shortened

    sites = sorted(result.sites, key=lambda site: -site.decisions)[:_MOST_PLOTTED]
    label = f"{shortened(outcome, 24)} a person, campaign less holdout"
    figure, axes = canvas(x_label=label, height=1.3 + 0.28 * len(sites))
    for row, site in enumerate(sites):
        value, low, high = site.metrics.get(outcome, site.lift)
        if value is not None:
            size = max(11 * (site.decisions / (sites[0].decisions or 1)) ** 0.5, 3)
            axes.hlines(row, low, high, color=INK, linewidth=1.2)
            axes.plot(value, row, "s", color=COLOURS[0], markersize=size)
    last, middle = len(sites) + 0.3, overall.guess()
    corners = [overall.low, middle, overall.high, middle], [last, last - 0.35, last, last + 0.35]
    axes.fill(*corners, color=COLOURS[1])
    axes.axvline(0, color=INK, linewidth=0.9)
    axes.axvline(middle, color=GREY, linewidth=0.9, linestyle="--", zorder=1)
    names = [shortened(site.name, 28) for site in sites]
    axes.set_yticks([*range(len(sites)), last], [*names, "All sites"])
    axes.set_ylim(last + 0.8, -0.7)
    axes.grid(axis="y", visible=False)
    return figure
