"""The plots of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from quietarm.report.figures import (
    COLOURS,
    GREY,
    INK,
    Line,
    as_percent,
    bars,
    canvas,
    legend,
    lines,
)
from quietarm.report.formats import shortened
from quietarm.report.study.summary import PROGRESS, regret_band, site_names
from quietarm.report.study.verdict import BASELINES, label
from quietarm.simulate.baselines import Gains
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.intervals import mean_of
from quietarm.simulate.play.log import PEOPLE
from quietarm.simulate.scenario import Scenario, Variant

_ARMS_DRAWN, _BARS_DRAWN, _MOST_LABELS = 7, 10, 24
_X_LABELS = {"privacy": "ε", "budget": "Budget", "sites": "Sites", "syncs": "Bytes sent"}


def _style(runs: Comparison, variant: Variant) -> dict[str, Any]:
    """A policy and a way of learning keep their colour from plot to plot. No privacy is dashed."""
    if variant.policy == "random":
        return {"colour": GREY, "dashed": True}
    kinds = list(dict.fromkeys((each.policy, each.way, each.cold) for each in runs.results))
    colour = COLOURS[kinds.index((variant.policy, variant.way, variant.cold)) % len(COLOURS)]
    return {"colour": colour, "dashed": variant.privacy is None and bool(runs.main.privacy)}


def _gain_label(gains: Gains) -> str:
    if gains.without:
        return "Gain in profit"
    return f"{'Gain' if gains.sign > 0 else 'Change'} in reward a person"


def _scale(gains: Gains) -> float:
    """A profit is shown for all the people, and a reward for one."""
    return gains.people if gains.without else 1.0


def gains(gains: Gains, names: Sequence[str]) -> Figure:
    """The gain over each of these baselines."""
    mean, low, high = np.transpose([gains.over[name] for name in names]) * _scale(gains)
    plot = bars(
        [BASELINES[name][1] for name in names],
        {"Gain": mean},
        x_label=_gain_label(gains),
        intervals={"Gain": (low, high)},
        colours=[[COLOURS[0] if gains.beats(name) else GREY for name in names]],
    )
    plot.axes[0].axvline(0, color=INK, linewidth=0.8)
    plot.axes[0].locator_params(axis="x", nbins=5)
    plot.set_figheight(plot.get_figheight() + 0.12 * len(names))
    return plot


def regret(runs: Comparison, variants: Sequence[Variant]) -> Figure:
    """Regret as the campaign goes on. Choosing at random may run off the top."""
    people = runs.scenario.people and runs.scenario.people * runs.main.sites
    x, bands = PROGRESS * (people or runs.main.money), {v: regret_band(runs, v) for v in variants}
    curves = [
        Line(label(runs, v, "budget"), x, *band, **_style(runs, v)) for v, band in bands.items()
    ]
    plot = lines(curves, x_label="People" if people else "Money spent", y_label="Regret")
    axes, learners = plot.axes[0], [band for v, band in bands.items() if v.policy != "random"]
    if learners and 0 < (top := 1.5 * np.max(learners)) < axes.get_ylim()[1]:
        axes.set_ylim(min(np.min(learners), 0) - 0.03 * top, top)
    return plot


def sweep(
    runs: Comparison, field: str, series: Sequence[list[Variant]], levels: Sequence[Variant]
) -> Figure:
    """A curve for each series of variants that differ in one field, and a line for each level."""
    scenario, main, rival = runs.scenario, runs.gains(), runs.gains().rival
    y_label = "Reward a person" if scenario.people else "Reward"
    y_label = "Profit" if main.without else y_label
    if field == "budget":
        y_label, rival = (
            _gain_label(main),
            "best_fixed" if scenario.contextual else "random",
        )

    def x(variant: Variant) -> Any:
        sent = max(runs.each("bytes", variant).mean(), 1)
        return {"privacy": variant.epsilon, "syncs": sent}.get(field) or getattr(variant, field)

    def y(variant: Variant) -> Any:
        if field != "budget" and scenario.people is None:
            return mean_of(runs.each("reward", variant))
        # Gains are paired with the baseline's, so the luck of the judged rows cancels out.
        own = runs.gains(variant)
        return np.add(own.over[rival], own.baselines[rival] * (field != "budget")) * _scale(own)

    curves = []
    for own in (sorted(each, key=x) for each in series if each[0].policy != "random"):
        name, band = label(runs, own[0], field, "budget"), np.transpose(list(map(y, own)))
        curves.append(Line(name, list(map(x, own)), *band, **_style(runs, own[0])))
    curves += [Line(label(runs, v, "budget"), None, y(v)[0], **_style(runs, v)) for v in levels]
    values = np.concatenate([np.zeros(0), *(np.ravel(curve.y) for curve in curves)])
    base = (
        0
        if field == "budget"
        else main.baselines[rival] * (_scale(main) if scenario.people else main.people)
    )
    # A baseline that is far worse would press the curves together.
    near = len(values) and main.sign * base > (main.sign * values).min() - 3 * np.ptp(values)
    if near or not len(values) or field == "budget":
        curves.append(Line(BASELINES[rival][1], None, base, colour=GREY, dashed=True))
    plot = lines(curves, x_label=_X_LABELS[field], y_label=y_label, log_x=True)
    if field == "sites":
        plot.axes[0].set_xticks(sorted({variant.sites for own in series for variant in own}))
    return plot


def spending(runs: Comparison, arms: pl.DataFrame) -> Figure:
    """The arms that took the most, then the rest together, then what was left."""
    main = runs.main
    columns = {"The campaign": "spent", "Best plan": "spent by the best plan"}
    ranked = arms.sort(pl.max_horizontal(*columns.values()), descending=True, maintain_order=True)
    drawn = arms.height if arms.height <= _BARS_DRAWN + 1 else _BARS_DRAWN
    top, rest = ranked[:drawn], ranked[drawn:]
    others = [f"{rest.height:,} other arms"] if rest.height else []
    values = {}
    for name, column in columns.items():
        parts = [*top[column], *[float(rest[column].sum())] * len(others)]
        values[name] = np.array([*parts, max(main.money - sum(parts), 0)]) / main.money
    return bars(
        [*top["arm"], *others, "Unspent"],
        values,
        x_label="Share of the budget",
        colours=[COLOURS[0], GREY],
        percent=True,
    )


def _commonest(arms: list[str], shares: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Shares by (anything, arms), with the rarest arms of a long list put together."""
    if len(arms) <= _ARMS_DRAWN + 1:
        return arms, shares
    top = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[:_ARMS_DRAWN])
    rest = np.delete(shares, top, axis=1).sum(axis=1)
    names = [*(arms[arm] for arm in top), f"{len(arms) - _ARMS_DRAWN:,} others"]
    return names, np.column_stack([shares[:, top], rest])


def groups(table: pl.DataFrame) -> Figure:
    """A bar for each group, divided among the arms."""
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


def _time(course: pl.DataFrame) -> tuple[Any, str]:
    return (course["day"], "Day") if "day" in course else (course["people"], "People")


def money(runs: Comparison, course: pl.DataFrame) -> Figure:
    """Spend and reservations over time, under the budget."""
    (x, x_label), budget = _time(course), runs.main.money
    curves = [Line("Spent", np.append(0, x), np.append(0, course["spent"]))]
    if course["held"].to_numpy().any():
        curves.append(Line("Held", np.append(0, x), np.append(0, course["held"])))
    curves.append(Line("Budget", None, budget, colour=GREY, dashed=True))
    return lines(curves, x_label=x_label, y_label="Money")


def arms_over_time(runs: Comparison, course: pl.DataFrame) -> Figure:
    """Each arm's share of the people, stacked, with those who were refused on top."""
    x, x_label = _time(course)
    people = np.maximum(runs.each("course").mean(axis=0)[PEOPLE], 1)
    arms = list(map(str, runs.scenario.population.arms))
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


def network(scenario: Scenario) -> Figure:
    """The sites and their links."""
    import networkx as nx

    topology, names = scenario.topology(), site_names(scenario)
    if topology.graph is None:
        nodes, links = list(range(topology.sites)), [(-1, site) for site in range(topology.sites)]
        places = nx.circular_layout(nodes) | {-1: np.zeros(2)}
    else:
        nodes, links = topology.nodes, list(topology.graph.edges())
        small = len(nodes) <= 100 and nx.is_connected(topology.graph)
        layout = nx.kamada_kawai_layout if small else nx.circular_layout
        places = layout(nx.Graph(links) if small and links else topology.graph)
    figure, axes = canvas(height=3.8)
    ends = np.array([[places[a], places[b], [np.nan] * 2] for a, b in links]).reshape(-1, 2)
    axes.plot(*ends.T, color=GREY, linewidth=1, zorder=1)
    points, traffic = np.array([places[node] for node in nodes]), scenario.horizons(scenario.sites)
    areas = 8 + min(420, 6000 / len(nodes)) * traffic / traffic.max()
    axes.scatter(points[:, 0], points[:, 1], s=areas, color=COLOURS[0], zorder=2)
    tags = list(zip(names, points, areas, strict=True)) if len(nodes) <= _MOST_LABELS else []
    if topology.graph is None:
        axes.scatter([0], [0], s=160, marker="s", color=INK, zorder=2)
        tags.append(("Coordinator", np.zeros(2), 200))
    for name, point, area in tags:
        axes.annotate(
            shortened(name, 18),
            point,
            (0, -4 - area**0.5 / 2),
            textcoords="offset points",
            ha="center",
            va="top",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    axes.margins(0.16)
    axes.set_axis_off()
    return figure
