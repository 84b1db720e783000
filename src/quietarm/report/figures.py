"""Plots in one style, sized to be read on a phone. No text is ever parsed as mathematics.

`lines` and `bars` give a Figure; draw more on `figure.axes[0]`, or start from `canvas`.
"""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from quietarm.report.formats import compact, shortened

# Okabe and Ito's colours, which readers with colour blindness can tell apart, and two more.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6A3D9A", "#8C6D31")
INK, GREY, FAINT = "#1c2733", "#7d8a97", "#e4e9ee"
_WIDTH = 5.8
_STYLE: Any = {
    "font.size": 10.5,
    "text.color": INK,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "svg.fonttype": "none",
}


@dataclass(frozen=True)
class Line:
    """A curve, with a band from `low` to `high` if they are given. A single `y` is a level."""

    label: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    colour: str | None = None
    dashed: bool = False


def canvas(*, x_label: str = "", y_label: str = "", height: float = 3.5) -> tuple[Figure, Axes]:
    """An empty plot in the shared style."""
    figure, (axes,) = panels(1, x_label=x_label, y_label=y_label, height=height)
    return figure, axes


def panels(
    count: int, *, x_label: str = "", y_label: str = "", height: float = 1.9
) -> tuple[Figure, list[Axes]]:
    """Several of them, each of this height, one above the other."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(_WIDTH, count * height), layout="constrained")
        for axes in figure.subplots(count, squeeze=False).ravel():
            axes.set(xlabel=x_label, ylabel=y_label)
            axes.grid(color=FAINT)
            axes.tick_params(which="both", length=0, pad=5, labelcolor=INK)
    return figure, figure.axes


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put a key above the plot, and make room for it."""
    labels = [shortened(label, 56) for label in labels]
    widths = [len(label) + 6 for label in labels]
    columns = len(labels) if sum(widths) <= 66 else max(1, 66 // max(widths))
    with mpl.rc_context(_STYLE):
        key = figure.legend(
            handles,
            ["x"] * len(labels),  # a label that starts with "_" would be dropped
            loc="outside upper center",
            ncols=columns,
            frameon=False,
            columnspacing=1.2,
            handlelength=1.6,
        )
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(label)
    figure.set_figheight(figure.get_figheight() + 0.23 * -(-len(labels) // columns))


def as_percent(axis: Any) -> None:
    """Label an axis of shares as percentages."""
    axis.set_major_formatter(lambda share, _: f"{compact(round(100 * share, 9))}%")


def lines(
    curves: Sequence[Line],
    *,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
    percent_y: bool = False,
) -> Figure:
    """Curves with bands. Those with few points get markers."""
    figure, axes = canvas(x_label=x_label, y_label=y_label)
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    handles = []
    for place, curve in enumerate(curves):
        colour = curve.colour or COLOURS[place % len(COLOURS)]
        dashed = curve.dashed or (place >= len(COLOURS) and not curve.colour)
        style: Any = {"color": colour, "linewidth": 1.8, "linestyle": "--" if dashed else "-"}
        if np.ndim(curve.y) == 0:
            handles.append(axes.axhline(curve.y, **style))
            axes.autoscale(axis="y")
            continue
        marker = "o" if len(curve.y) <= 16 and not curve.dashed else ""
        handles += axes.plot(curve.x, curve.y, marker=marker, markersize=4.5, **style)
        if curve.low is not None:
            axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.16, linewidth=0)
    if percent_y:
        as_percent(axes.yaxis)
    if len(curves) > 1:
        legend(figure, handles, [curve.label for curve in curves])
    return figure


def bars(
    labels: Sequence[str],
    values: Mapping[str, Any],
    *,
    x_label: str,
    intervals: Mapping[str, tuple[Any, Any]] | None = None,
    colours: Sequence[Any] = COLOURS,
    percent: bool = False,
) -> Figure:
    """A group of level bars for each label, with one bar from each named series of `values`.

    `intervals` maps a series to its (low, high) arrays.
    """
    height = 0.9 + len(labels) * (0.13 + 0.1 * len(values))
    figure, axes = canvas(x_label=x_label, height=max(height, 1.6))
    thickness, handles = 0.76 / len(values), []
    for place, (name, series) in enumerate(values.items()):
        rows = np.arange(len(labels)) + (place - (len(values) - 1) / 2) * thickness
        handles.append(axes.barh(rows, series, thickness, color=colours[place % len(colours)]))
        if intervals and name in intervals:
            axes.hlines(rows, *intervals[name], color=INK, linewidth=1.2)
    axes.set_yticks(range(len(labels)), [shortened(label, 28) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    if percent:
        as_percent(axes.xaxis)
    if len(values) > 1:
        legend(figure, handles, list(values))
    return figure


def to_svg(figure: Figure, *, salt: str = "") -> str:
    """Any Figure as SVG to put inside a page. Figures on one page need different salts."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            _plain_ticks(axis)
    output = io.StringIO()
    with mpl.rc_context(_STYLE | {"svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(output, format="svg", metadata=unsigned)
    svg = output.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _plain_ticks(axis: Any) -> None:
    """Replace Matplotlib's own tick labels, which use offsets and mathematical notation."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        axis.set_minor_formatter(ticker.NullFormatter())
        if isinstance(axis.get_major_locator(), ticker.LogLocator) and high < 300 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    formatter = axis.get_major_formatter()
    wide = high - low > 0.02 * max(-low, high)
    if isinstance(formatter, ticker.LogFormatter | ticker.ScalarFormatter):
        tiny = 0 if axis.get_scale() == "log" else 1e-9 * (high - low)
        label = compact if wide else "{:,.10g}".format
        axis.set_major_formatter(lambda value, _: label(value if abs(value) > tiny else 0))
