"""Comparing arms only among rows of the same day or site, where their shares differed."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.tables.table import Table, renumbered

_FEWEST_ROWS = 30  # An arm with fewer is a slip, which need not be in every stratum.


def _periods(seconds: np.ndarray, unit: str) -> np.ndarray:
    days = np.floor(seconds / 86_400).astype(np.int64)
    if unit == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return (days + 3) // 7 if unit == "week" else days  # 1970 began on a Thursday.


def strata_of(table: Table, within: Mapping[str, str]) -> np.ndarray:
    """Each row's stratum, from 0. `within` maps a column to "value", "day", "week" or "month"."""
    strata = np.zeros(table.rows, np.int64)
    for column, unit in within.items():
        if unit == "value":
            own = table.categories(column, gaps=True)[1]
        else:
            own = renumbered(_periods(table.times(column), unit))
        strata = renumbered(strata * (int(own.max()) + 1) + own)
    return strata


def with_chances(table: Table, arm: Sequence[str], within: Mapping[str, str], name: str) -> Table:
    """The table with a column `name`, which holds the share that each row's arm has of its stratum.

    Weighting rows by one over it gives every arm the same mix of strata. A stratum that lacks an
    arm allows no comparison, and is left out.
    """
    names, given = table.combinations(arm)
    strata, sizes = strata_of(table, within), np.bincount(given)
    pairs = renumbered(strata * len(names) + given)
    alike = np.bincount(pairs)[pairs]
    needed = sizes >= min(_FEWEST_ROWS, sizes.max() / 10)
    complete = np.bincount(strata, needed[given] / alike).round() == needed.sum()
    units = " and ".join(f"{unit} of {shown(column)}" for column, unit in within.items())
    if not complete.any():
        raise InvalidInput(
            f"{table.name}: no {units} has every arm, so the arms cannot be compared within one. "
            "Use a longer period in problem.within, or only the arms that ran side by side."
        )
    table = table.replaced({name: pl.Series(alike / np.bincount(strata)[strata])})
    table = table.where(complete[strata], f"whose {units} lacks an arm")
    return table.noting(f"arms are compared within each {units}.")
