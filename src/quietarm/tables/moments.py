"""A column of times at which things happened, where a zone or the time of day may be left out."""

from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import polars as pl

from quietarm.tables.table import Table
from quietarm.tables.times import from_digits

_DAY = 86_400
_CLOCK = r"\d:\d\d|\dT\d{4}"
_ZONE = rf"(?i)(?:{_CLOCK}).*(?:z|utc|gmt|[+-]\d\d?(?::?\d\d)?)\s*$"


class Moments(NamedTuple):
    """Seconds since 1970, and how many cells had no zone, and no time of day."""

    seconds: np.ndarray
    without_zone: int
    without_clock: int


def moments(table: Table, column: str, zone: tzinfo | None, *, gaps: bool = False) -> Moments:
    """A time that names no zone is in `zone`, or else in UTC. A date means the end of that day.

    >>> from zoneinfo import ZoneInfo
    >>> from quietarm.tables import read_table
    >>> table = read_table({"at": ["1970-01-02 01:00", "1970-01-02T01:00Z", "1970-01-02"]})
    >>> (moments(table, "at", ZoneInfo("Europe/Oslo")).seconds / 3600).round(3).tolist()
    [24.0, 25.0, 47.0]
    """
    seconds, cells = table.times(column, gaps=gaps), table.cells(column)
    local, whole_day = (np.isfinite(seconds) & x for x in _left_out(table, cells, seconds))
    seconds[whole_day] += _DAY - 0.001
    if zone is not None and local.any():
        seconds[local] -= _offsets(seconds[local], zone)
    return Moments(seconds, int(local.sum()), int(whole_day.sum()))


def _left_out(
    table: Table, cells: pl.Series, seconds: np.ndarray
) -> tuple[np.ndarray | bool, np.ndarray | bool]:
    """Which cells name no zone, and which no time of day."""
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dtype.time_zone is None, False
    if cells.dtype == pl.Date:
        return True, True
    at_midnight = seconds % _DAY == 0
    if table.is_numeric(cells.name):
        numbers = pl.Series(table.numbers(cells.name, gaps=True), nan_to_null=True)
        dated = table.options.time_unit == "days" or from_digits(numbers) is not None
        return dated, dated and bool(at_midnight.all())
    text = cells.cast(pl.String).fill_null("")
    local, has_clock = ~text.str.contains(_ZONE).to_numpy(), text.str.contains(_CLOCK).to_numpy()
    # Workbooks and some databases write their dates so.
    is_dates = bool(text.str.ends_with(" 00:00:00").all())
    return local, local & at_midnight & (is_dates | ~has_clock)


def _offsets(seconds: np.ndarray, zone: tzinfo) -> np.ndarray:
    """How far ahead of UTC a zone's clocks are when they show these times."""
    # Clocks change on a quarter of an hour, so each quarter is looked up once.
    quarters, places = np.unique(np.clip(seconds, 0, 1e11) // 900, return_inverse=True)
    start = datetime(1970, 1, 1, tzinfo=zone)
    ahead = [(start + timedelta(seconds=900 * x)).utcoffset() for x in quarters.tolist()]
    return np.array([each.total_seconds() for each in ahead if each is not None])[places]
