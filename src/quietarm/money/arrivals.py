"""How many people are still to come, judging by when requests have come so far.

When each decision was asked for is public, so nothing here spends privacy.
"""

import math

import numpy as np

HOUR, DAY = 3600.0, 86_400.0
_WEEK = 168  # hours
_HALF_LIFE = 3 * _WEEK
_START, _HOUR, _ASKED = range(3)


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

    def set_back(self, now: float) -> None:
        """Forget the hours that a fast clock added, and with them the pattern of the week."""
        totals, hour = self.totals, int(now // HOUR)
        if not self.asked or hour >= totals[_HOUR]:
            return
        if self.start > now:  # the clock was fast from the first request on
            totals[_START] -= (totals[_HOUR] - hour) * HOUR
        hours = _hours_of_week(self.start // HOUR, hour + 1)
        self.by_hour[:], totals[_HOUR] = (hours * self.asked / hours.sum(), hours), hour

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
