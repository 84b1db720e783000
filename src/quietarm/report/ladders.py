"""Each ladder as a curve with its band, for the dashboard and the reports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quietarm.report.formats import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWN = 12
ABOUT_BANDS = (
    "Bands are 95% intervals. They reach from the first rung that has been measured to the last. "
    "Between measured rungs the line is drawn straight, and the band rests on the declared order."
)
OUT_OF_ORDER = "Its results speak against the declared order, so each rung is judged alone."


class LadderCurve(NamedTuple):
    """`rewards` has rows for the values, which are NaN where unknown, and for the band's ends."""

    arms: list[str]
    rewards: np.ndarray  # (3, rungs)
    out_of_order: bool = False
    truth: np.ndarray | None = None  # which only a study knows

    @property
    def title(self) -> str:
        """Its first rung and its last."""
        return f"From {self.arms[0]} to {self.arms[-1]}"

    @property
    def known(self) -> np.ndarray:
        """The rungs that have a value."""
        return np.flatnonzero(~np.isnan(self.rewards[0]))

    @property
    def labelled(self) -> list[int]:
        """The rungs that an axis names."""
        return sorted({0, len(self.arms) // 2, len(self.arms) - 1})


def ladder_curves(estimates: Sequence[dict[str, Any]]) -> list[LadderCurve]:
    """The first ladders of a status of which something is known."""
    ladders: dict[int, list[dict[str, Any]]] = {}
    on_ladders = (row for row in estimates if row.get("ladder") is not None)
    for row in sorted(on_ladders, key=lambda row: (row["ladder"], row["rung"])):
        ladders.setdefault(row["ladder"], []).append(row)
    curves = [
        LadderCurve(
            [str(row["arm"]) for row in rows],
            np.array([[row["reward"][k] for row in rows] for k in ("value", "low", "high")], float),
            rows[0]["out_of_order"],
        )
        for rows in ladders.values()
    ]
    return [curve for curve in curves if len(curve.known)][:MOST_DRAWN]


def ladders_plot(curves: Sequence[LadderCurve]) -> "Figure":
    """A panel for each ladder."""
    from quietarm.report.figures import COLOURS, INK, legend, panels

    figure, all_axes = panels(len(curves), y_label="Reward a person")
    handles: dict[str, Any] = {}
    for curve, axes in zip(curves, all_axes, strict=True):
        value, low, high = curve.rewards[:, curve.known]
        (handles["Estimate"],) = axes.plot(curve.known, value, ".-", color=COLOURS[0], markersize=4)
        axes.fill_between(curve.known, low, high, color=COLOURS[0], alpha=0.16, linewidth=0)
        if curve.truth is not None:
            (handles["Truth"],) = axes.plot(curve.truth, "--", color=INK, linewidth=1.2)
        axes.set_xticks(curve.labelled, [shortened(curve.arms[at], 22) for at in curve.labelled])
        axes.get_xticklabels()[0].set_horizontalalignment("left")
        axes.get_xticklabels()[-1].set_horizontalalignment("right")
        axes.set_xlim(-0.01 * len(curve.arms), 1.01 * len(curve.arms) - 1)
        if curve.out_of_order:
            axes.set_title("Not in the declared order", fontsize=10, loc="left")
    if len(handles) > 1:
        legend(figure, list(handles.values()), list(handles))
    return figure
