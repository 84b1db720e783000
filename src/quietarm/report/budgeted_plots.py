"""The plots of a budgeted simulation. Matplotlib loads only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.report.formats import compact
from quietarm.simulate.budgeted.compare import Comparison, Setting
from quietarm.simulate.budgeted.run import CURVE_POINTS
from quietarm.simulate.intervals import mean_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROGRESS = np.arange(CURVE_POINTS + 1) / CURVE_POINTS
_ARMS_DRAWN = 10


def label(setting: Setting, comparison: Comparison | None = None) -> str:
    """A setting's name, with its budget if the comparison has several."""
    name = policy_named(setting.policy).label
    if setting.policy != "random":
        name += ", no privacy" if setting.epsilon is None else f", ε = {setting.epsilon:g}"
    several = comparison is not None and len(comparison.optimum) > 1
    return f"{name}, budget {compact(setting.budget)}" if several else name


def _style(comparison: Comparison, setting: Setting) -> dict[str, Any]:
    """A policy keeps its colour from plot to plot, and references are dashed."""
    from quietarm.report.figures import COLOURS, GREY, INK

    if setting == setting.at_random():
        return {"colour": GREY, "dashed": True}
    if setting == comparison.reference(setting):
        return {"colour": INK, "dashed": True}
    place = list(dict.fromkeys(s.policy for s in comparison.results)).index(setting.policy)
    return {"colour": COLOURS[place % len(COLOURS)], "dashed": place >= len(COLOURS)}


def _regret_band(comparison: Comparison, setting: Setting) -> tuple[Any, Any, Any]:
    lost = comparison.regret_curves(setting)
    low, high = np.quantile(lost, [0.1, 0.9], axis=0)
    return lost.mean(axis=0), low, high


def regret_table(comparison: Comparison) -> pl.DataFrame:
    """Every setting's regret curve, with the ends of its band."""
    return pl.concat(
        pl.DataFrame(
            {"policy": setting.policy, "epsilon": setting.epsilon, "budget": setting.budget}
            | {"progress": _PROGRESS}
            | dict(zip(("regret", "low", "high"), _regret_band(comparison, setting), strict=True)),
            schema_overrides={"epsilon": pl.Float64},
        )
        for setting in comparison.results
    )


def regret(comparison: Comparison, settings: Sequence[Setting]) -> "Figure":
    """Regret as the campaign goes on. Choosing at random may run off the top."""
    from quietarm.report.figures import Line, lines

    horizon = comparison.problem.horizon
    x = _PROGRESS * (horizon or comparison.main.budget)
    bands = {setting: _regret_band(comparison, setting) for setting in settings}
    curves = [Line(label(s), x, *band, **_style(comparison, s)) for s, band in bands.items()]
    plot = lines(curves, x_label="Rounds" if horizon else "Money spent", y_label="Regret")
    axes = plot.axes[0]
    learners = [band for setting, band in bands.items() if setting.policy != "random"]
    if learners and 0 < (top := 1.5 * np.max(learners)) < axes.get_ylim()[1]:
        axes.set_ylim(min(np.min(learners), 0) - 0.03 * top, top)
    return plot


def reward_by_epsilon(comparison: Comparison) -> "Figure":
    """Each private policy's reward at the main budget, between the levels of the others."""
    from quietarm.report.figures import Line, lines

    settings = [s for s in comparison.results if s.budget == comparison.main.budget]
    curves = []
    for policy in dict.fromkeys(s.policy for s in settings if s.privacy):
        own = [s for s in settings if s.privacy and s.policy == policy]
        own.sort(key=lambda setting: setting.epsilon or 0)
        band = np.transpose([mean_of(comparison.rewards(s)) for s in own])
        name, style = policy_named(policy).label, _style(comparison, own[0])
        curves.append(Line(name, [s.epsilon for s in own], *band, **style))
    for setting in (s for s in settings if not s.privacy):
        level, style = comparison.rewards(setting).mean(), _style(comparison, setting)
        curves.append(Line(label(setting), None, level, colour=style["colour"], dashed=True))
    return lines(curves, x_label="ε", y_label="Reward", log_x=True)


def reward_by_budget(comparison: Comparison) -> "Figure":
    """The share of the best possible reward at each budget, at the main ε."""
    from quietarm.report.figures import Line, lines

    main, curves = comparison.main, []
    for first in comparison.results:
        if first.budget == main.budget and first.privacy in (main.privacy, None):
            own = [first._replace(budget=budget) for budget in sorted(comparison.optimum)]
            own = [setting for setting in own if setting in comparison.results]
            shares = [mean_of(comparison.rewards(s) / comparison.optimum[s.budget]) for s in own]
            x, style = [s.budget for s in own], _style(comparison, first)
            curves.append(Line(label(first), x, *np.transpose(shares), **style))
    y_label = "Share of the best possible reward"
    return lines(curves, x_label="Budget", y_label=y_label, log_x=True, percent_y=True)


def money(comparison: Comparison, arms: pl.DataFrame) -> "Figure":
    """The arms that took the most, then the rest together, then what was left."""
    from quietarm.report.figures import COLOURS, GREY, bars

    main = comparison.main
    columns = {label(main): "spent", "Best plan": "spent by the best plan"}
    ranked = arms.sort(pl.max_horizontal(*columns.values()), descending=True, maintain_order=True)
    drawn = arms.height if arms.height <= _ARMS_DRAWN + 1 else _ARMS_DRAWN
    top, rest = ranked[:drawn], ranked[drawn:]
    others = [f"{rest.height:,} other arms"] if rest.height else []
    values = {}
    for name, column in columns.items():
        parts = [*top[column], *[float(rest[column].sum())] * len(others)]
        values[name] = np.array([*parts, max(main.budget - sum(parts), 0)]) / main.budget
    return bars(
        [*top["arm"], *others, "Unspent"],
        values,
        x_label="Share of the budget",
        colours=[COLOURS[0], GREY],
        percent=True,
    )
