"""What can be told of a table's columns without knowing what they mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from quietarm.draft.vocabulary import BEFOREHAND, CODES, IDENTIFIER, TIMES, rank, words
from quietarm.tables import Table
from quietarm.tables.table import EMPTY_NAME, renumbered
from quietarm.tables.times import from_digits, likely_unit, time_readings

MOST_LEVELS, FEWEST_ROWS, SAMPLE_ROWS = 50, 30, 100_000
LARGEST = 1e50  # Sums of squares of anything larger could overflow.
SURE = 1e-5  # a p-value below which two things do not go together by chance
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
    when: str | tuple[str, ...] | None = None  # the spec's reward_when, if that made its values

    @property
    def is_class(self) -> bool:
        """Whether it sorts the rows into a few kinds."""
        return 1 < self.levels <= (12 if self.numeric else MOST_LEVELS)

    @property
    def filled(self) -> np.ndarray:
        """Which rows have a value."""
        return ~np.isnan(self.values)

    @property
    def marked(self) -> np.ndarray:
        """Which rows have a value other than the number 0."""
        return np.nan_to_num(self.values) != 0 if self.numeric else self.filled

    @property
    def is_flag(self) -> bool:
        """Whether it says yes, and otherwise no or nothing."""
        return self.numeric and 0 < (self.values == 1).sum() == self.marked.sum() < len(self.values)

    @property
    def is_earlier(self) -> bool:
        """Whether its name says that it is from before the choice."""
        return rank(self.name, BEFOREHAND) is not None

    def groups(self, fewest: int) -> np.ndarray:
        """Each row's value or quintile as an integer. Groups under `fewest` rows are joined."""
        values = np.nan_to_num(self.values, nan=np.inf)
        if self.numeric and not self.is_class and self.levels:
            edges = np.unique(np.nanquantile(self.values, [0.2, 0.4, 0.6, 0.8]))
            values = np.searchsorted([*edges, np.finfo(float).max], values)
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.unique(np.where(counts[places] < fewest, -1, places), return_inverse=True)[1]

    def dependence(
        self, kinds: np.ndarray, strata: np.ndarray | None = None
    ) -> tuple[float, float]:
        """How far it goes with these kinds of row, in standard deviations, and the p-value."""
        return dependence(self.groups(_ROWS_A_CELL * (int(kinds.max()) + 1)), kinds, strata)


def crossed(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The count of each pair of codes."""
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def dependence(
    groups: np.ndarray, kinds: np.ndarray, strata: np.ndarray | None = None
) -> tuple[float, float]:
    """Pearson's test that two codes are independent within each stratum: a z-score and p-value."""
    groups, kinds = renumbered(groups), renumbered(kinds)
    strata = 0 * kinds if strata is None else renumbered(strata)
    seen, mixes = crossed(groups, kinds), crossed(strata, kinds)
    if not (freedom := (seen.shape[0] - 1) * (seen.shape[1] - 1)):
        return 0.0, 1.0
    shares = mixes / mixes.sum(axis=1, keepdims=True)
    expected = np.column_stack([np.bincount(groups, share[strata]) for share in shares.T])
    statistic = ((seen - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    return (statistic - freedom) / (2 * freedom) ** 0.5, float(chdtrc(freedom, statistic))


def _holds_dates(names: list[str]) -> bool:
    """Whether most are whole dates. A band such as 2-3 or 2.5-3 is none."""
    sample = pl.Series(names[:: len(names) // 100 + 1], dtype=pl.String)
    spelt = sample.filter(
        sample.str.contains(r"\d{4}|^\d\d?[/.]\d\d?[/.]\d\d\b|^\d\d?-\p{L}+-\d\d")
    )
    day, month = time_readings(spelt)
    return day.fill_null(month).count() > sample.len() / 2


def _counts_time(name: str, present: np.ndarray) -> bool:
    """Whether these numbers are dates: spelt as 20240131, or counted in a column so named."""
    values = pl.Series(present[:: len(present) // 1000 + 1])
    if values.is_empty() or from_digits(values) is not None:
        return not values.is_empty()
    counted = likely_unit(values) != "s" or values.is_between(1e9, 2.5e9).all()
    return counted and rank(name, TIMES) is not None


def _described(table: Table, name: str, rows: int) -> Column:
    names: list[str] = []
    if numeric := table.is_numeric(name):
        values = table.numbers(name, gaps=True).clip(-LARGEST, LARGEST)
    else:
        names, places = table.categories(name, gaps=True)
        empty = names.index(EMPTY_NAME) if EMPTY_NAME in names else -1
        values = np.where(places == empty, np.nan, places)
    present = values[~np.isnan(values)]
    levels, steps = len(np.unique(present)), np.diff(present)
    counts_rows = levels > 12 and (steps >= 1).all() and (steps % 1 == 0).all()
    is_text = not numeric or rank(name, CODES) is not None
    faults = {
        DATES: _counts_time(name, present) if numeric else _holds_dates(names),
        NEARLY_EMPTY: len(present) < _LEAST_FILLED * len(values),
        "it never varies": levels + (len(present) < len(values) and not numeric) < 2,
        IDENTIFIES: (numeric and counts_rows and steps.sum() < rows)
        or IDENTIFIER.fullmatch(words(name)),
        "it has too many different values": is_text and levels > min(MOST_LEVELS, table.rows * 0.9),
    }
    fault = next((why for why, found in faults.items() if found), None)
    return Column(name, numeric, values, levels, fault, tuple(names))


def describe(sample: Table, rows: int) -> list[Column]:
    """Every column of a sample of so many rows. Slips in a column of numbers count as gaps here."""
    lenient = sample.with_missing("skip")
    return [_described(lenient, name, rows) for name in sample.columns]


def sampled(table: Table, kinds: np.ndarray | None = None, also: Iterable[int] = ()) -> Table:
    """Enough rows to guess from, with some of each of these `kinds` of row, and those `also`."""
    if table.rows <= SAMPLE_ROWS:
        return table
    chance: Any = SAMPLE_ROWS / table.rows
    if kinds is not None:
        chance = np.maximum(chance, FEWEST_ROWS / np.bincount(kinds))[kinds]
    # A plain seed might be the very one with which a made-up table drew its arms.
    taken = np.random.default_rng([SAMPLE_ROWS, table.rows]).random(table.rows) < chance
    taken[list(also)] = True
    return table.taken(taken)


def named(columns: Iterable[Column], phrases: tuple[str, ...]) -> list[Column]:
    """The columns that one of these phrases names, the best first."""
    ranks = {column: rank(column.name, phrases) for column in columns}
    return sorted((c for c in ranks if ranks[c] is not None), key=lambda c: ranks[c] or 0)
