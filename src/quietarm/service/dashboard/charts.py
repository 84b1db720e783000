"""Where a chart's lines and labels go, in percent of its box, so that it fits any screen.

The reports' plots are not used here: drawing one would hold up decisions for a large part of a
second, and its text shrinks with the picture.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from quietarm.report.formats import compact, percent

_DAY = 86_400


@dataclass(frozen=True)
class Series:
    """Points of (time, value), or of (time, value, low, high) for a band, and a CSS class."""

    label: str
    style: str
    points: Sequence[tuple[float, ...]]


@dataclass(frozen=True)
class Curve:
    """A series as SVG coordinates."""

    label: str
    style: str
    line: str
    band: str
    end: tuple[float, float]


@dataclass(frozen=True)
class Chart:
    """Each tick is a position and its text."""

    curves: list[Curve]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(
    series: Sequence[Series],
    times: Sequence[float],
    *,
    scale: Sequence[float] = (),
    shares: bool = False,
    labels: Mapping[int, str] | None = None,
) -> Chart | None:
    """Series over the span of `times`, or None if there is nothing to draw.

    The axis holds zero, and `scale` or else every value. What lies beyond it is cut off.
    With `labels` for some of them, the times are places in a list.
    """
    series = [each for each in series if each.points]
    if not series or times[-1] <= times[0]:
        return None
    values = [0, *(scale or (point[1] for each in series for point in each.points))]
    levels = round_levels(min(values), max(values))
    span = times[-1] - times[0]

    def place(time: float, value: float) -> tuple[float, float]:
        height = (value - levels[0]) / (levels[-1] - levels[0])
        return round(100 * (time - times[0]) / span, 2), round(100 - 100 * height, 2)

    def path(points: Sequence[tuple[float, ...]], column: int) -> str:
        return " ".join("{},{}".format(*place(point[0], point[column])) for point in points)

    curves = [
        Curve(
            each.label,
            each.style,
            path(each.points, 1),
            f"{path(each.points, 2)} {path(each.points[::-1], 3)}" if each.points[0][2:] else "",
            place(*each.points[-1][:2]),
        )
        for each in series
    ]
    return Chart(
        curves,
        [(place(at, 0)[0], text) for at, text in labels.items()]
        if labels
        else [(at, _moment(times[0] + span * at / 100, span)) for at in (0, 50, 100)],
        [(place(0, level)[1], (percent if shares else compact)(level)) for level in levels],
    )


def round_levels(low: float, high: float) -> list[float]:
    """A few round numbers that reach from `low` to `high`.

    >>> round_levels(0, 730), round_levels(-0.3, 0.9), round_levels(0, 0)
    ([0, 200, 400, 600, 800], [-0.5, 0.0, 0.5, 1.0], [0.0, 0.25, 0.5, 0.75, 1.0])
    """
    high = high if high > low else low + (abs(low) or 1)
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(size * power for size in (1, 2, 2.5, 5, 10, 20) if 4 * size * power >= high - low)
    return [round(n * step, 12) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _moment(time: float, span: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    if span > 3 * _DAY:
        return f"{moment.day} {moment:%b}"
    if span > _DAY / 2:
        return f"{moment:%a %H:%M}"
    return f"{moment:%H:%M}" if span > 600 else f"{moment:%H:%M:%S}"
