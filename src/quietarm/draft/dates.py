"""Which column says when each row happened, and how its dates are written."""

from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import DATES, Column, named
from quietarm.draft.roles import Roles
from quietarm.draft.vocabulary import rank
from quietarm.tables import Table
from quietarm.tables.times import from_digits, likely_unit, time_readings


def time_of_rows(roles: Roles) -> Column | None:
    """The dates of the choice. Those of a birth, a purchase or a last visit are not."""
    if roles.hints.date:
        return roles.given(roles.hints.date)
    dates = [c for c in roles.free if c.unusable == DATES and c.levels > 1]
    dates = [column for column in dates if rank(column.name, usual.OTHER_TIMES) is None]
    dates.sort(key=lambda column: column.filled.mean() < 0.9)
    return next(iter(named(dates, usual.TIMES) + dates), None)


def date_options(table: Table, column: Column) -> tuple[dict[str, Any], str]:
    """The reader's options that settle what these dates leave open, and the reason."""
    name = shown(column.name)
    if column.numeric:
        values = pl.Series(column.values[column.filled])
        if (
            table.options.time_unit
            or likely_unit(values) != "days"
            or from_digits(values) is not None
        ):
            return {}, ""
        return {"time_unit": "days"}, f"{name} counts days, as a spreadsheet does (--time-unit)."
    day, month = time_readings(pl.Series(column.names, dtype=pl.String))
    if table.options.day_first is not None or day.count() != month.count() or day.equals(month):
        return {}, ""
    by_day, by_month = (np.ptp(times.drop_nulls().to_numpy()) for times in (day, month))
    first = "day" if by_day < by_month else "month"
    why = f"{name} gives the {first} first, as its dates then lie closer together (--day-first)."
    return {"day_first": first == "day"}, why
