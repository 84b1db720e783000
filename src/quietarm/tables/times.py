"""Dates and times as people write them, as seconds since 1970 in UTC."""

import re
import warnings
from datetime import UTC, datetime
from functools import cache
from typing import Any

import polars as pl

from quietarm.tables.numbers import tidy

_CLOCK = r"^(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?$"
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": 86_400.0}
_SPREADSHEET_DAY_OF_1970, _LATEST = 25_569, 1e18
_DAY_AND_CLOCK = (
    r"(?i)^(.{6,}?),? +([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])m)?$"
)
_MONTHS = (
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "jän feb mrz apr maj jun jul aug sep okt nov dez",
)


def from_count(values: pl.Series, unit: str) -> pl.Series:
    """Seconds from a count of units. Days are counted as spreadsheets count them."""
    seconds = (values - _SPREADSHEET_DAY_OF_1970 * (unit == "days")) * _SECONDS_IN[unit]
    return seconds.set(seconds.abs() > _LATEST, None)


def from_digits(values: pl.Series) -> pl.Series | None:
    """Seconds, if all these numbers spell dates, as 20240131 and 20240131235959 do."""
    for form, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 10**6)):
        if values.is_between(19e6 * scale, 21e6 * scale).all() and (values % 1 == 0).all():
            text = values.cast(pl.Int64).cast(pl.String)
            moments = text.str.to_datetime(form, time_unit="us", strict=False)
            if moments.count() == values.count():
                return moments.dt.epoch("us") / 1e6
    return None


def likely_unit(values: pl.Series) -> str:
    """The unit in which all these counts fall between the years 2001 and 2050, or seconds."""
    for unit in ("ms", "us", "ns", "days"):
        if from_count(values.drop_nulls(), unit).is_between(1e9, 2.5e9).all(ignore_nulls=False):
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
    """Seconds for the cells that start with a year. No zone means UTC."""
    year_first = text.str.extract(r"^\d{4}[-/].*", 0).str.strip_suffix(" UTC")
    if year_first.head(100).str.contains(" [+Z-]").any():
        year_first = year_first.str.replace(" ([+Z-])", "$1")
    try:
        moments = year_first.str.to_datetime(time_unit="us", time_zone="UTC", strict=False)
    except pl.exceptions.PolarsError:  # No form that Polars knows.
        return pl.Series(text.name, [None] * text.len(), pl.Float64)
    return moments.dt.epoch("us") / 1e6


@cache
def _parser() -> Any:
    """A parser of dates that knows the months in several languages, in full or cut short."""
    from dateutil import parser

    class Languages(parser.parserinfo):
        JUMP = [*parser.parserinfo.JUMP, "de", "年", "月", "日"]  # noqa: RUF012
        MONTHS = [  # noqa: RUF012
            (*english, *{name[:cut] for name in names for cut in (3, 4, 5, None)} - {"jui"})
            for english, *names in zip(
                parser.parserinfo.MONTHS, *map(str.split, _MONTHS), strict=True
            )
        ]

    return parser.parser(Languages())


def _spelt(text: str, day_first: bool) -> float | None:
    """Seconds for a full date in any other form, or None if it is not one in this order."""
    if len(text) > 60:
        return None
    day_first &= not re.match(r"\d{4}", text)
    try:
        with warnings.catch_warnings(action="error"):  # An unknown zone is only a warning.
            first, second = (
                _parser().parse(text, dayfirst=day_first, default=datetime(year, month, month))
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
    if cells.head(10_000).n_unique() < min(cells.len(), 10_000) / 2:  # Read each day only once.
        distinct = cells.drop_nulls().unique().sort()
        if distinct.len():
            places = cells.cast(pl.Enum(distinct)).to_physical()
            day, month = (times.gather(places) for times in time_readings(distinct))
            return day, month
    text = tidy(cells)
    standard = _standard(text)
    if not (rest := (standard.is_null() & (text != "")).arg_true()).len():
        return standard, standard
    text = text.gather(rest)
    # The parser is slow, so it is given only the days, which are few.
    days, hours, minutes, seconds, half = text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    hours, afternoon = hours.cast(pl.Float64), half.str.to_lowercase() == "p"
    clock = 3600 * (hours % 12 + 12 * afternoon.cast(pl.Int8)).fill_null(hours)
    clock += 60 * minutes.cast(pl.Float64) + seconds.cast(pl.Float64).fill_null(0)
    alone, days = clock_seconds(text, whole=False), days.fill_null(text)
    distinct = days.filter(alone.is_null()).unique()

    def under(day_first: bool) -> pl.Series:
        starts = {day: _spelt(day, day_first) for day in distinct}
        found = days.replace_strict(starts, default=None, return_dtype=pl.Float64)
        return standard.clone().scatter(rest, alone.fill_null(found + clock.fill_null(0)))

    return under(True), under(False)
