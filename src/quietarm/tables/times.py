"""Dates and times as people write them, as seconds since 1970 in UTC."""

import re
import warnings
from datetime import UTC, datetime

import polars as pl

from quietarm.tables.numbers import tidy

_CLOCK = r"^(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?$"
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": 86_400.0}
_SPREADSHEET_DAY_OF_1970 = 25_569


def from_count(values: pl.Series, unit: str) -> pl.Series:
    """Seconds from a count of units. Days are counted as spreadsheets count them."""
    return (values - _SPREADSHEET_DAY_OF_1970 * (unit == "days")) * _SECONDS_IN[unit]


def likely_unit(values: pl.Series) -> str:
    """The unit in which all these counts fall between the years 2001 and 2050, or seconds."""
    for unit in ("ms", "us", "ns", "days"):
        if from_count(values, unit).is_between(1e9, 2.5e9).all():
            return unit
    return "s"


def clock_seconds(cells: pl.Series, *, whole: bool) -> pl.Series:
    """Seconds for each cell written h:mm:ss; else null. Unless `whole`, h:mm counts too."""
    sign, hours, minutes, seconds = tidy(cells).str.extract_groups(_CLOCK).struct.unnest()
    seconds = seconds.str.replace(",", ".").cast(pl.Float64)
    total = 3600 * hours.cast(pl.Float64) + 60 * minutes.cast(pl.Float64)
    total += seconds if whole else seconds.fill_null(0)
    return (total * (1 - 2 * (sign == "-").cast(pl.Int8))).rename(cells.name)


def _standard(text: pl.Series) -> pl.Series:
    """Seconds for the cells that start with a year, or are a time of day. No zone means UTC."""
    year_first = text.str.extract(r"^\d{4}[-/].*", 0)
    try:
        moments = year_first.str.to_datetime(time_unit="us", time_zone="UTC", strict=False)
    except pl.exceptions.PolarsError:  # No form that Polars knows.
        return clock_seconds(text, whole=False)
    return (moments.dt.epoch("us") / 1e6).fill_null(clock_seconds(text, whole=False))


def _spelt(text: str, day_first: bool) -> float | None:
    """Seconds for a full date in any other form, or None if it is not one in this order."""
    from dateutil import parser

    if len(text) > 60:
        return None
    day_first &= not re.match(r"\d{4}", text)
    try:
        with warnings.catch_warnings(action="error"):  # An unknown zone is only a warning.
            first, second = (
                parser.parse(text, dayfirst=day_first, default=datetime(year, month, month))
                for year, month in ((2001, 1), (2002, 2))
            )
    except (ValueError, OverflowError, Warning):
        return None
    lead = re.match(r"(\d{1,2})[-/.]\d{1,2}[-/.]", text)
    swapped = lead and int(lead[1]) != (first.day if day_first else first.month)
    if first != second or swapped:  # The parser fills in missing parts, and tries both orders.
        return None
    return first.replace(tzinfo=first.tzinfo or UTC).timestamp()


def time_readings(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's time if days come before months, and if they come after; else null."""
    text = tidy(cells)
    standard = _standard(text)
    others = text.filter(standard.is_null()).unique()

    def under(day_first: bool) -> pl.Series:
        if others.is_empty():
            return standard
        times = pl.Series([_spelt(cell, day_first) for cell in others], dtype=pl.Float64)
        return standard.fill_null(text.replace_strict(others, times, default=None))

    return under(True), under(False)
