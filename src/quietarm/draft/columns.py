"""What can be told of a table's columns without knowing what they mean."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtrc

from quietarm.draft.vocabulary import CODES, IDENTIFIER, rank, words
from quietarm.tables import Table
from quietarm.tables.table import EMPTY_NAME
from quietarm.tables.times import time_readings

MOST_LEVELS = 50
IDENTIFIES, DATES, NEARLY_EMPTY = "it identifies rows", "it holds dates", "it is nearly empty"
_LEAST_FILLED, _ROWS_A_CELL = 0.05, 10


@dataclass(frozen=True, eq=False)
class Column:
    """`values` are numbers, or places in `names`; a gap is NaN. `unusable` rules out a feature."""

    name: str
    numeric: bool
    values: np.ndarray
    levels: int
    unusable: str | None
    names: tuple[str, ...] = ()

    @property
    def is_class(self) -> bool:
        """Whether it sorts the rows into a few kinds."""
        return 1 < self.levels <= (12 if self.numeric else MOST_LEVELS)

    def groups(self, fewest: int) -> np.ndarray:
        """Each row's value or quintile as an integer. Groups under `fewest` rows are joined."""
        values = np.nan_to_num(self.values, nan=np.inf)
        if self.numeric and not self.is_class and self.levels:
            edges = np.unique(np.nanquantile(self.values, [0.2, 0.4, 0.6, 0.8]))
            values = np.searchsorted([*edges, np.finfo(float).max], values)
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.unique(np.where(counts[places] < fewest, -1, places), return_inverse=True)[1]

    def dependence(self, kinds: np.ndarray) -> tuple[float, float]:
        """How far it goes with these kinds of row, in standard deviations, and the p-value."""
        width = int(kinds.max()) + 1
        own = self.groups(_ROWS_A_CELL * width)
        seen = np.bincount(own * width + kinds, minlength=(own.max() + 1) * width)
        seen = seen.reshape(-1, width)[:, np.bincount(kinds) > 0]
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(kinds)
        if not (freedom := (seen.shape[0] - 1) * (seen.shape[1] - 1)):
            return 0.0, 1.0
        statistic = ((seen - expected) ** 2 / expected).sum()
        return (statistic - freedom) / (2 * freedom) ** 0.5, float(chdtrc(freedom, statistic))


def _holds_dates(names: list[str]) -> bool:
    """Whether most are whole dates. A band such as 2-3 or 2.5-3 is none."""
    sample = pl.Series(names[:: len(names) // 100 + 1], dtype=pl.String)
    spelt = sample.filter(sample.str.contains(r"\d{4}|^\d\d?/\d\d?/\d\d\b"))
    day, month = time_readings(spelt)
    return day.fill_null(month).count() > sample.len() / 2


def _described(table: Table, name: str) -> Column:
    names: list[str] = []
    if numeric := table.is_numeric(name):
        values = table.numbers(name, gaps=True)
    else:
        names, places = table.categories(name, gaps=True)
        values = np.where(np.array(names)[places] == EMPTY_NAME, np.nan, places)
    present = values[~np.isnan(values)]
    levels = len(np.unique(present))
    counts_rows = numeric and levels > 12 and (np.diff(present) == 1).all()
    is_text = not numeric or rank(name, CODES) is not None
    faults = {
        NEARLY_EMPTY: len(present) < _LEAST_FILLED * len(values),
        "it never varies": levels + (len(present) < len(values) and not numeric) < 2,
        IDENTIFIES: counts_rows or IDENTIFIER.fullmatch(words(name)),
        DATES: not numeric and _holds_dates(names),
        "it has too many different values": is_text and levels > min(MOST_LEVELS, table.rows * 0.9),
    }
    fault = next((why for why, found in faults.items() if found), None)
    return Column(name, numeric, values, levels, fault, tuple(names))


def describe(table: Table) -> list[Column]:
    """Every column of the table. Slips in a column of numbers count as gaps here."""
    lenient = table.with_missing("skip")
    return [_described(lenient, name) for name in table.columns]


def named(columns: Iterable[Column], phrases: tuple[str, ...]) -> list[Column]:
    """The columns that one of these phrases names, the best first."""
    ranks = {column: rank(column.name, phrases) for column in columns}
    return sorted((c for c in ranks if ranks[c] is not None), key=lambda c: ranks[c] or 0)
