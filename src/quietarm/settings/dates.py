"""Dates and time zones as users give them."""

import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput, QuietarmWarning


def zone_name(given: Any, place: str) -> str:
    """A time zone as text: its name, or else its offset from UTC.

    >>> zone_name(ZoneInfo("Europe/Oslo"), "timezone"), zone_name(UTC, "timezone")
    ('Europe/Oslo', 'UTC')
    """
    name = given
    if isinstance(given, tzinfo):
        name = getattr(given, "key", None) or getattr(given, "zone", None) or _file_name(given)
        if name is None and (offset := given.utcoffset(None)) is not None:
            name = time(tzinfo=given).isoformat()[8:] if offset else "UTC"
    try:
        zone_named(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise InvalidInput(
            f'{place} cannot be {shown(given)}. Give a name such as "Europe/Oslo", or "+02:00".'
        ) from None
    return name


def _file_name(zone: tzinfo) -> str | None:
    """The name of a zone of dateutil 2, which knows only the file that it was read from."""
    path = getattr(zone, "_filename", "")
    return path.rpartition("zoneinfo/")[2] or None


def zone_named(name: str | None) -> tzinfo:
    """The zone that `zone_name` described."""
    if name == "UTC":
        return UTC
    if isinstance(name, str) and name.startswith(("+", "-")):
        return time.fromisoformat(f"00:00{name}").tzinfo or UTC
    return ZoneInfo(name)  # type: ignore[arg-type]


def moment(given: Any, zone: str | None, place: str) -> datetime:
    """An aware datetime. A date means the end of that day, and a naive time is one in `zone`.

    >>> moment("2030-03-30", "Europe/Oslo", "ends").isoformat()
    '2030-03-31T00:00:00+01:00'
    """
    value = given.item() if _is_numpy_day(given) else given
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    for kind in (date, datetime):
        if isinstance(value, str):
            with suppress(ValueError):
                value = kind.fromisoformat(value.strip())
    if not isinstance(value, date) or not 1970 < value.year < 3000:
        raise InvalidInput(
            f"{place} cannot be {shown(given)}. Give a datetime, a date, or text such as "
            '"2030-06-30T18:00+02:00".'
        )
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value
    if zone is None:
        message = f"{place} has no time zone, so it is read as UTC. Give it one, or pass timezone=."
        warnings.warn(message, QuietarmWarning, stacklevel=2)
    local = zone_named(zone or "UTC")
    if not isinstance(value, datetime):
        return datetime.combine(value + timedelta(days=1), time(), local)
    first, second = (datetime.combine(value, value.time(), local).replace(fold=n) for n in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise InvalidInput(
            f"{place} is {value:%Y-%m-%d %H:%M}, which the clocks of {zone} skip or repeat. "
            "Choose another time, or give its offset from UTC."
        )
    return first


def own_zone(at: datetime) -> str:
    """The name of a moment's zone, or else its offset."""
    try:
        return zone_name(at.tzinfo, "")
    except InvalidInput:
        offset = time(tzinfo=timezone(at.utcoffset() or timedelta())).isoformat()[8:]
    message = (
        f"The time zone of ends has no name, so days follow UTC{offset} all year. "
        'Pass timezone=, such as "Europe/Oslo".'
    )
    warnings.warn(message, QuietarmWarning, stacklevel=2)
    return offset


def _is_numpy_day(value: Any) -> bool:
    return isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] == "D"
