"""Figures and times as a manager reads them, in a spec's units."""

import unicodedata
from collections.abc import Callable
from datetime import datetime

import numpy as np

from quietarm.live.results import Interval
from quietarm.spec.units import UnitsSection

NOT_KNOWN = "not known yet"
_SPANS = ("day", 86_400), ("hour", 3600), ("minute", 60)


def plain(value: float, digits: int = 3) -> str:
    """A number to about `digits` figures, with no exponent.

    >>> [plain(value) for value in (1490.2, 12.345, 0.000012, -1e-17)]
    ['1,490', '12.3', '0.000012', '0']
    """
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 9) + 0.0, digits, fractional=False, trim="-")


def exactly(value: float) -> str:
    """A number with all its digits.

    >>> exactly(1234.5), exactly(0.1 + 0.2), exactly(2e-5)
    ('1,234.5', '0.3', '0.00002')
    """
    return f"{float(f'{value:.14g}'):,.{max(14 - len(f'{value:.0f}'), 1)}f}".rstrip("0").rstrip(".")


def known(interval: Interval | None) -> Interval | None:
    """An estimate, unless it is absent."""
    return interval if interval and interval.value is not None else None


def with_ends(
    interval: Interval | None, write: Callable[[float], str] = plain, absent: str = NOT_KNOWN
) -> str:
    """An estimate, and the ends of its interval in brackets."""
    if interval is None or interval.value is None:
        return absent
    value, low, high = map(write, (interval.value, interval.low, interval.high))
    return value if low == high else f"{value} ({low} to {high})"


def per_hundred(value: float) -> str:
    """A mean of one person as that of a hundred."""
    return plain(100 * value)


def chance(value: float | None) -> str:
    """A probability, which is never shown as certain."""
    if value is None:
        return "–"
    return "under 1%" if value < 0.01 else "over 99%" if value > 0.99 else f"{value:.0%}"


def when(moment: datetime | str) -> str:
    """A time with its zone.

    >>> when("2030-01-07T09:05:00+01:00")
    '7 Jan 2030, 09:05 UTC+01:00'
    """
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{moment.day} {moment:%b %Y, %H:%M %Z}"


def duration(seconds: float) -> str:
    """A length of time, in its largest whole unit.

    >>> duration(5), duration(3700), duration(3e5)
    ('less than a minute', '1 hour', '3 days')
    """
    for name, size in _SPANS:
        if (count := int(seconds // size)) > 0:
            return f"{count:,} {name}{'s' * (count > 1)}"
    return "less than a minute"


class Units(UnitsSection):
    """A spec's units, which write amounts.

    >>> Units(money="€").cash(7.8), Units(money="kr").cash(-1490.2), Units().cash(0.0123)
    ('€7.80', '-1,490 kr', '0.0123')
    """

    def cash(self, amount: float) -> str:
        """Money that is estimated."""
        size = abs(amount)
        return self._with_sign(amount, f"{size:.2f}" if 0.1 <= size < 100 else plain(size))

    def exact_cash(self, amount: float) -> str:
        """Money to the last digit."""
        digits = exactly(abs(amount))
        return self._with_sign(amount, digits + "0" * (digits[-2:-1] == "."))

    def _with_sign(self, amount: float, digits: str) -> str:
        if self.money:
            leads = unicodedata.category(self.money[-1]) == "Sc"  # a currency's symbol
            digits = f"{self.money}{digits}" if leads else f"{digits} {self.money}"
        return "-" * (amount < 0) + digits
