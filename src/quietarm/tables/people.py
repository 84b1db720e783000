"""From a row for each event to a row for each person."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from quietarm._checks import counted, shown
from quietarm.errors import InvalidInput
from quietarm.tables.table import MOST_LEFT_OUT, Table

_ROUNDED_ID = r"^\s*\d[.,]\d+E\+\d+\s*$"


def rounded_ids(table: Table, person: str) -> pl.Series:
    """Which ids a spreadsheet has cut to a few digits, so that many people share one."""
    return table.cells(person).cast(pl.String).str.contains(_ROUNDED_ID).fill_null(False)


def hashed_ids(table: Table, person: str) -> pl.Series:
    """64 bits for each row's id. Among 50 million ids, two share them once in 10,000 tables."""
    return table.cells(person).cast(pl.String).str.strip_chars().hash()


def people_of_rows(table: Table, person: str) -> np.ndarray:
    """For each row, the index of its person's first. A row with no id is a person of its own."""
    ids = hashed_ids(table, person).to_numpy()
    order = ids.argsort()
    ids = ids[order]
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    first = np.empty_like(order)
    first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(ids)))
    return np.where(table.blanks(person), np.arange(table.rows), first)


class _People:
    """Which person each row is about, numbered in the order of the file, and when it happened."""

    def __init__(self, first_rows: np.ndarray, times: np.ndarray | None) -> None:
        is_first = first_rows == np.arange(len(first_rows))
        self.count, self.of_rows = int(is_first.sum()), (is_first.cumsum() - 1)[first_rows]
        self.times = np.arange(len(first_rows), dtype=float) if times is None else times
        self._earliest = self._earliest_of(np.arange(len(first_rows)))

    def _earliest_of(self, rows: np.ndarray) -> np.ndarray:
        people, times = self.of_rows[rows], self.times[rows]
        soonest, found = np.full(self.count, np.inf), np.full(self.count, len(self.times))
        np.minimum.at(soonest, people, times)
        tied = times == soonest[people]
        np.minimum.at(found, people[tied], rows[tied])
        return found

    def earliest(self, wanted: np.ndarray) -> np.ndarray:
        """Each person's earliest row of those wanted, or of all if they have none."""
        if wanted.all():
            return self._earliest
        found = self._earliest_of(np.flatnonzero(wanted))
        return np.where(found < len(wanted), found, self._earliest)

    def total(self, values: np.ndarray, rule: str) -> pl.Series:
        """Each person's "sum" or "max", or null if all their values are NaN."""
        totals = np.full(self.count, np.nan)
        known = ~np.isnan(values)
        np.fmax.at(totals, self.of_rows[known], values[known])
        if rule == "sum":
            totals = 0 * totals + np.bincount(self.of_rows[known], values[known], self.count)
        return pl.Series(totals, nan_to_null=True)


def usual_rule(values: np.ndarray) -> str:
    """How a person's values add up: someone who said yes twice still said yes."""
    return "max" if ((values == 0) | (values == 1) | np.isnan(values)).all() else "sum"


def merged(
    table: Table, person: str, time: str | None, arm: Sequence[str], rules: Mapping[str, str | None]
) -> Table:
    """A row for each person, with their first arm and the totals of the columns in `rules`.

    Any other column has its first value that is not blank. With a `time`, "first" goes by it, and
    what happened before a person's first arm adds nothing.
    """
    for row in rounded_ids(table, person).arg_true()[:1]:
        raise InvalidInput(
            f"{table.place(row, person)}: a spreadsheet has rounded this id, so people cannot be "
            "told apart. Export the ids again, as text."
        )
    for column in rules if table.options.missing == "skip" else ():
        readable = table.blanks(column) | ~np.isnan(table.numbers(column, gaps=True))
        table = table.where(readable, f"with no number in {shown(table.column(column))}")
    times = None if time is None else np.nan_to_num(table.times(time, gaps=True), nan=np.inf)
    people = _People(people_of_rows(table, person), times)
    has_arm = ~np.all([table.blanks(column) for column in arm], axis=0)
    starts = people.earliest(has_arm)
    early = (people.times < people.times[starts][people.of_rows]) & (time is not None)
    columns, uncounted = {}, np.zeros(table.rows, bool)
    for column, rule in rules.items():
        values = table.numbers(column, gaps=True)
        rule = rule or usual_rule(values)
        uncounted |= early & (np.nan_to_num(values) != 0)
        values[early] *= 0
        columns[table.column(column)] = people.total(values, rule)
    at_start = {*columns, *(table.column(name) for name in (person, time, *arm) if name)}
    for column in table.columns:
        if column not in at_start and (blanks := table.blanks(column)).any():
            columns[column] = table.cells(column).gather(people.earliest(~blanks))
    # Rows are far quicker to filter than to gather, so people stand in the order of their starts.
    kept, order = np.zeros(table.rows, bool), starts.argsort(kind="stable")
    kept[starts] = True
    result = table.taken(kept).replaced({name: c.gather(order) for name, c in columns.items()})
    if people.count < table.rows:
        result = result.noting(
            f"merged {table.rows:,} rows into {people.count:,} people, by {shown(person)}."
        )
    if uncounted.any():
        rows = counted(int(uncounted.sum()), "row")
        result = result.noting(f"{rows} came before the person's first arm, and added nothing.")
    given = table.combinations(arm)[1]
    switched = np.unique(people.of_rows[has_arm & (given != given[starts][people.of_rows])]).size
    return _noting_switches(result, switched) if switched else result


def _noting_switches(people: Table, switched: int) -> Table:
    fact = f"{switched:,} of {people.rows:,} people saw several arms, and count under their first."
    if switched <= MOST_LEFT_OUT * people.rows:
        return people.noting(fact)
    return people.warning(
        f"{fact} That makes the arms look more alike than they are. If each row was a decision of "
        "its own, remove merge from the spec (flag: --no-merge)."
    )
