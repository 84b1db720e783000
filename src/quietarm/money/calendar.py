"""A campaign's days, and how many people are still to come before its end.

When each decision was asked for is public, so nothing here spends privacy.
"""

import math
from datetime import datetime, time, timedelta, tzinfo

import numpy as np

HOUR, DAY = 3600.0, 86_400.0
_WEEK = 168  # hours
_HALF_LIFE = 3 * _WEEK
_START, _HOUR, _ASKED = range(3)


def day_around(now: float, zone: tzinfo) -> tuple[float, float]:
    """When the local day begins and ends. It may have 23 or 25 hours.

    >>> from zoneinfo import ZoneInfo
    >>> start, end = day_around(1_901_181_600, ZoneInfo("Europe/Oslo"))  # 31 March 2030
    >>> (end - start) / HOUR
    23.0
    """
    today = datetime.fromtimestamp(now, zone).date()
    start, end = (datetime.combine(today + timedelta(days), time(), zone) for days in (0, 1))
    return start.timestamp(), end.timestamp()


class Arrivals:
    """Counts requests by the hour of the week, and expects later weeks to be like recent ones."""

    def __init__(self) -> None:
        self.totals = np.array([np.nan, 0.0, 0.0])
        self.by_hour = np.zeros((2, _WEEK))  # requests, and the hours over which they came

    @property
    def start(self) -> float:
        """When the first request came."""
        return self.totals.item(_START)

    @property
    def asked(self) -> float:
        """How many requests there have been."""
        return self.totals.item(_ASKED)

    def add(self, count: int, now: float) -> None:
        """Count requests."""
        totals, hour = self.totals, int(now // HOUR)
        if not now >= totals.item(_START):  # the first request, or a clock that was set back
            totals[[_START, _HOUR]] = now, hour - 1
        if (passed := hour - int(totals.item(_HOUR))) > 0:
            self.by_hour *= 0.5 ** (passed / _HALF_LIFE)
            self.by_hour[1] += _hours_of_week(hour + 1 - passed, hour + 1)
        totals[_HOUR] = hour
        totals[_ASKED] += count
        self.by_hour[0, hour % _WEEK] += count

    def expected(self, now: float, ends: float) -> float:
        """How many requests there will be from now until the end."""
        if now >= ends or not self.asked:
            return 0.0
        if (elapsed := now - self.start) < DAY:
            # The first requests may be one batch, which stands for some stretch of time.
            return self.asked * (ends - now) / max(elapsed, min(HOUR, (ends - self.start) / 100))
        requests, hours = self.by_hour
        by_day = self.by_hour.reshape(2, 7, 24).sum(axis=1)
        any_day = np.tile(by_day[0] / np.maximum(by_day[1], 1e-9), 7)
        rates = np.where(hours > 1e-9, requests / np.maximum(hours, 1e-9), any_day)
        return float(rates @ _hours_of_week(now / HOUR, ends / HOUR))


def _hours_of_week(start: float, end: float) -> np.ndarray:
    """How much of the time between two readings, in hours, falls in each hour of the week."""

    def until(hours: float) -> np.ndarray:
        return math.floor(hours / _WEEK) + (hours % _WEEK - np.arange(_WEEK)).clip(0, 1)

    return until(end) - until(start)
