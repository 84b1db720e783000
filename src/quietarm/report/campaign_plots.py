"""The plots of a campaign that a real bandit played, and the tables behind them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from quietarm.report.study import BASELINES
from quietarm.simulate.campaign.study import CampaignRuns
from quietarm.simulate.campaign.timeline import POINTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARMS_DRAWN = 7
_SMALLEST_GROUP = 0.01


def groups_table(runs: CampaignRuns) -> pl.DataFrame | None:
    """Each arm's share of each group of people, with the features that matter most first."""
    records, tables = runs.scenario.records, []
    for place, (feature, (names, _)) in enumerate(records.groups.items()):
        given = np.sum([run["groups"][place] for run in runs.results[runs.main]], axis=0)
        sizes = given.sum(axis=1)
        if not sizes.any() or (kept := sizes > _SMALLEST_GROUP * sizes.sum()).sum() < 2:
            continue
        shares = given[kept] / sizes[kept, None]
        spread = sizes[kept] @ ((shares - given.sum(axis=0) / sizes.sum()) ** 2).sum(axis=1)
        columns = {
            "feature": feature,
            "group": np.repeat(np.array(names)[kept], len(records.arms)),
            "arm": list(map(str, records.arms)) * len(shares),
            "share": shares.ravel(),
        }
        tables.append((-spread, place, pl.DataFrame(columns)))
    return pl.concat([table for *_, table in sorted(tables)]) if tables else None


def course_table(runs: CampaignRuns) -> pl.DataFrame:
    """The mean run at each hundredth of its people. Shares are of that hundredth's people."""
    scenario, progress = runs.scenario, np.arange(1, POINTS + 1) / POINTS
    people, spent, held, control, refused, choked = runs.each("course").mean(axis=0)
    columns = {"people": people.cumsum(), "spent": spent, "held": held}
    if scenario.timeline is not None:
        columns = {"day": scenario.timeline.day_at(progress)} | columns
    shares = {"given_control": control, "refused": refused, "choked": choked}
    return pl.DataFrame(columns | {name: x / np.maximum(people, 1) for name, x in shares.items()})


def _commonest(arms: list[str], shares: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Shares by (anything, arms), with the rarest arms of a long list put together."""
    if len(arms) <= _ARMS_DRAWN + 1:
        return arms, shares
    top = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[:_ARMS_DRAWN])
    rest = np.delete(shares, top, axis=1).sum(axis=1)
    names = [*(arms[arm] for arm in top), f"{len(arms) - _ARMS_DRAWN:,} others"]
    return names, np.column_stack([shares[:, top], rest])


def groups(table: pl.DataFrame) -> "Figure":
    """A bar for each group, divided among the arms."""
    from quietarm.report.figures import COLOURS, as_percent, canvas, legend, shortened

    arms = table["arm"].unique(maintain_order=True).to_list()
    labels = table.gather_every(len(arms))
    names, shares = _commonest(arms, table["share"].to_numpy().reshape(-1, len(arms)))
    rows = np.arange(len(shares)) + 0.6 * labels["feature"].rle_id().to_numpy()
    plot, axes = canvas(x_label="Share of the group's offers", height=0.9 + 0.27 * rows[-1])
    starts = shares.cumsum(axis=1) - shares
    handles = [
        axes.barh(rows, share, 0.8, start, color=colour)
        for share, start, colour in zip(shares.T, starts.T, COLOURS, strict=False)
    ]
    ticks = [
        f"{shortened(f, 16)}: {shortened(g, 18)}" for f, g in labels["feature", "group"].rows()
    ]
    axes.set_yticks(rows, ticks)
    axes.set(xlim=(0, 1), ylim=(rows[-1] + 0.6, -0.6))
    axes.grid(visible=False)
    as_percent(axes.xaxis)
    legend(plot, handles, names)
    return plot


def by_budget(runs: CampaignRuns, baseline: str) -> "Figure":
    """The gain over a baseline at each budget."""
    from quietarm.report.figures import INK, Line, lines

    band = np.transpose([runs.gains(variant).over[baseline] for variant in runs.by_budget])
    curve = Line("Gain", [variant.budget for variant in runs.by_budget], *band)
    plot = lines([curve], x_label="Budget", y_label="Gain in reward a person", log_x=True)
    plot.axes[0].axhline(0, color=INK, linewidth=0.8)
    return plot


def by_epsilon(runs: CampaignRuns) -> "Figure":
    """Reward against ε, between no privacy and the strongest baseline."""
    from quietarm.report.figures import GREY, INK, Line, lines

    gains, plain = runs.gains(), runs.gains(runs.main._replace(privacy=None))
    # Gains are paired with the baseline's, so the luck of the judged rows cancels out.
    band = np.transpose([runs.gains(v).over[gains.rival] for v in runs.by_epsilon])
    band += gains.baselines[gains.rival]
    curves = [
        Line("With privacy", [variant.epsilon for variant in runs.by_epsilon], *band),
        Line("No privacy", None, plain.reward, colour=INK, dashed=True),
        Line(
            BASELINES[gains.rival][1], None, gains.baselines[gains.rival], colour=GREY, dashed=True
        ),
    ]
    return lines(curves, x_label="ε", y_label="Reward a person", log_x=True)


def _time(course: pl.DataFrame) -> tuple[Any, str]:
    return (course["day"], "Day") if "day" in course else (course["people"], "People")


def money(runs: CampaignRuns, course: pl.DataFrame) -> "Figure":
    """Spend and reservations over time, under the budget."""
    from quietarm.report.figures import GREY, Line, lines

    (x, x_label), budget = _time(course), (runs.main.budget or 0) * runs.scenario.sites
    curves = [Line("Spent", np.append(0, x), np.append(0, course["spent"]))]
    if course["held"].to_numpy().any():
        curves.append(Line("Held", np.append(0, x), np.append(0, course["held"])))
    curves.append(Line("Budget", None, budget, colour=GREY, dashed=True))
    return lines(curves, x_label=x_label, y_label="Money")


def arms_over_time(runs: CampaignRuns, course: pl.DataFrame) -> "Figure":
    """Each arm's share of the people, stacked, with those who were refused on top."""
    from quietarm.report.figures import COLOURS, GREY, as_percent, canvas, legend

    x, x_label = _time(course)
    people = np.maximum(runs.each("course").mean(axis=0)[0], 1)
    arms = list(map(str, runs.scenario.records.arms))
    names, shares = _commonest(arms, runs.each("pulls_by_point").mean(axis=0) / people[:, None])
    colours = list(COLOURS[: len(names)])
    if course["refused"].to_numpy().any():
        names, colours = [*names, "Refused"], [*colours, GREY]
        shares = np.column_stack([shares, course["refused"]])
    plot, axes = canvas(x_label=x_label, y_label="Share of people", height=3.0)
    handles = axes.stackplot(np.append(0, x), np.vstack([shares[:1], shares]).T, colors=colours)
    axes.margins(0)
    as_percent(axes.yaxis)
    legend(plot, handles, names)
    return plot
