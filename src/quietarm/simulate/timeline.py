"""When people come, how late they answer, and how their answers change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.spec.calendar import CalendarSection, Drift
from quietarm.spec.campaign import of_each_arm

DAY = 86_400.0
POINTS = 100  # a campaign is watched at each hundredth of its people
MOST_DAYS = 3660
_A_MONDAY = date(2024, 1, 1)


@dataclass(frozen=True, eq=False)
class Timeline:
    """`arrived` is the share of the people who have come by the start of each day.

    A delay, in days, is one of `delays`, all equally likely. With `lists`, a day's people are
    decided together, at its start.
    """

    start: float  # seconds since 1970
    arrived: np.ndarray
    delays: np.ndarray
    lists: bool = False

    def day_at(self, progress: Any) -> Any:
        """When this share of the people has come, in days since the start."""
        return np.interp(progress, self.arrived, np.arange(len(self.arrived)))

    def progress_at(self, day: float) -> float:
        """The share of the people who have come by then."""
        return float(np.interp(day, np.arange(len(self.arrived)), self.arrived))


def timeline_of(
    section: CalendarSection,
    *,
    horizon: int | None,
    usual: int,
    ends: datetime | None,
    zone: tzinfo,
    dates: np.ndarray | None,
    delays: np.ndarray | None,
) -> tuple[int, Timeline | None]:
    """The people at each site, and their calendar if anything gives one.

    They are the `horizon`, or those who come in the campaign's days, or else the `usual` number.
    `dates` are in seconds, and `delays` in days. The first day starts at midnight in `zone`.
    """
    first = section.start or (_A_MONDAY if ends is None else datetime.now(zone).date())
    if dates is not None and section.start is None and ends is None:
        first = date(1970, 1, 1) + timedelta(days=float(np.clip(dates[0] // DAY, 0, 100_000)))
    start = datetime.combine(first, time(), zone).timestamp()
    days = section.days or (None if ends is None else (ends.timestamp() - start) / DAY)
    if days is not None and days <= 0:
        raise InvalidInput("ends is not after the start. Move it, or set start under [calendar].")
    people = horizon or usual
    if section.arrivals:
        turn = first.weekday() if len(section.arrivals) == 7 else 0
        daily = np.resize(np.roll(section.arrivals, -turn), MOST_DAYS + 1)
        if days is not None and days <= MOST_DAYS:
            coming = max(
                round(np.interp(days, range(len(daily) + 1), np.append(0, daily.cumsum()))), 1
            )
            people = min(horizon or coming, coming)
        daily = daily[: daily.cumsum().searchsorted(people) + 1] / people
    elif days is not None:
        daily = np.full(min(math.ceil(days), MOST_DAYS + 1), 1 / days)
    elif dates is not None:
        since = np.minimum(dates // DAY - dates[0] // DAY, MOST_DAYS)
        daily = np.bincount(since.astype(int)) / len(dates)
    elif section.delay is not None or delays is not None or section.lists:
        needs = "Lists" if section.lists else "Delays"
        raise InvalidInput(f"{needs} need a calendar. Add arrivals = N, a day, under [calendar].")
    else:
        return people, None
    if max(len(daily), days or 0) > MOST_DAYS:
        raise InvalidInput(
            f"The campaign lasts over {MOST_DAYS:,} days, the limit for a study. "
            "Raise arrivals under [calendar], or shorten it."
        )
    arrived = np.append(0, daily.cumsum())
    return people, Timeline(start, arrived, _delays(section.delay, delays), section.lists)


def _delays(given: Any, found: np.ndarray | None) -> np.ndarray:
    if given is not None and found is not None:
        raise InvalidInput("problem.delay and calendar.delay both give the delays. Keep one.")
    shares = (np.arange(1000) + 0.5) / 1000
    if found is not None:
        return np.quantile(found, shares)
    if isinstance(given, dict):
        return -given["mean"] * np.log1p(-shares)
    return np.interp(shares, [0, 1], given or (0, 0))


def drift_of(changes: Sequence[Drift], arms: Sequence[Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """At each point, the arm whose rewards each arm has, and the share of them that it keeps."""
    if not changes:
        return None
    sources = np.tile(np.arange(len(arms)), (POINTS, 1))
    kept = np.ones(sources.shape)
    for change in sorted(changes, key=lambda change: change.at):
        later = slice(round(change.at * POINTS), None)
        if change.swap is None:
            kept[later] *= of_each_arm(change.scale, arms, "calendar.drift.scale", 1.0)
            continue
        named = of_each_arm(dict.fromkeys(change.swap, 1), arms, "calendar.drift.swap", 0)
        pair = np.flatnonzero(named)
        for table in (sources, kept):
            table[later, pair] = table[later, pair[::-1]]
    return sources, kept
