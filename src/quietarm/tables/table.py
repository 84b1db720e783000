"""A table whose columns become numbers, names or times only when they are asked for."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from quietarm._checks import counted, shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.tables.columns import CellError, Converter
from quietarm.tables.files import check_shape
from quietarm.tables.numbers import is_blank
from quietarm.tables.options import ReadOptions, setting

Kind = Literal["number", "name", "time"]
EMPTY_NAME = "(empty)"
MOST_LEFT_OUT = 0.03  # the share of rows that may go without a warning


def renumbered(codes: np.ndarray) -> np.ndarray:
    """Integers as their ranks among the distinct ones, from 0."""
    codes = codes.astype(np.int64) - codes.min()
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return ((np.bincount(codes) > 0).cumsum() - 1)[codes]


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


class LeftOut(NamedTuple):
    """Some rows of data that are not used, out of those that there were before."""

    rows: int
    of: int
    why: str


class Table:
    """Rows of a user's data. Columns are found whatever their letter case and spacing.

    `notes` holds a sentence for each thing that was left out, filled in or guessed. Under
    `missing="skip"`, call `complete` with the columns that will be used; otherwise a gap in any
    column drops its row.

    >>> from quietarm.tables import read_table
    >>> cells = {"Arm ": ["007", "NA", "x"], "Cost": ["$1,200.50", "(3)", "n/a"]}
    >>> table = read_table(pl.DataFrame(cells), ReadOptions(missing="skip"))
    >>> table.names("arm").tolist(), table.numbers("cost").tolist()
    (['007', 'NA'], [1200.5, -3.0])
    >>> table.notes
    ["The data frame: left out 1 row with no number in 'Cost' (the first is row 3)."]
    """

    def __init__(
        self,
        cells: pl.DataFrame,
        name: str,
        options: ReadOptions,
        *,
        lines: np.ndarray | range | None = None,
        notes: Iterable[str] = (),
        usual_decimal: str | None = ".",
        left_out: Iterable[LeftOut] = (),
    ) -> None:
        if cells.is_empty():
            raise InvalidInput(f"{name} has no rows of data. Export it again.")
        check_shape(name, *cells.shape)
        self.name, self.options, self._cells, self._notes = name, options, cells, list(notes)
        self._lines = range(1, cells.height + 1) if lines is None else lines
        self._converter = Converter(cells, options, usual_decimal)
        self._converted: dict[tuple[str, Kind], pl.Series] = {}
        self._gaps_decided = options.missing != "skip"
        self._left_out, self._warnings = tuple(left_out), tuple[str, ...]()

    @property
    def columns(self) -> list[str]:
        """The names of the columns, as the file spells them."""
        return self._cells.columns

    @property
    def rows(self) -> int:
        """The number of rows in use."""
        return self._in_use._cells.height

    @property
    def notes(self) -> list[str]:
        """What was left out, filled in or guessed so far."""
        return list(dict.fromkeys(self._in_use._notes + self._converter.notes))

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        """The rows of data that were left out so far, by cause."""
        return self._in_use._left_out

    @property
    def warnings(self) -> list[str]:
        """What was done to the rows that may well change a result, and how."""
        lost = 1 - float(np.prod([1 - each.rows / each.of for each in self.left_out]))
        causes = "; ".join(f"{each.rows:,} {each.why}" for each in self.left_out)
        loss = (
            f"{self.name}: {lost:.0%} of the rows are left out ({causes}). Every figure describes "
            "only the rest, and is biased if those left out did better or worse."
        )
        return [*self._in_use._warnings, *[loss] * (lost > MOST_LEFT_OUT)]

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the first rows or the options settle it."""
        return self._converter.decimal

    def find(self, *candidates: str) -> str | None:
        """The first of these columns that exists, as the file spells it."""
        for candidate in map(str, candidates):
            if candidate in self._cells.schema:
                return candidate
            alike = [column for column in self.columns if _key(column) == _key(candidate)]
            if len(alike) > 1:
                raise InvalidInput(
                    f"{self.name} has columns {' and '.join(map(shown, alike))}. "
                    f"Spell the one that {shown(candidate)} means exactly."
                )
            if alike:
                return alike[0]
        return None

    def column(self, name: str) -> str:
        """A column's name as the file spells it. One that is absent is refused."""
        if (found := self.find(name)) is None:
            raise InvalidInput(f"{self.name} has no column {shown(name)}. {self.listing()}")
        return found

    def listing(self) -> str:
        """A sentence that lists the columns."""
        more = f" and {len(self.columns) - 60:,} more" if len(self.columns) > 60 else ""
        return f"Its columns are {', '.join(map(shown, self.columns[:60]))}{more}."

    def place(self, index: int, column: str) -> str:
        """Where the cell at `index` of a returned array stands in the file, for a message."""
        return self._in_use._place(index, self.column(column))

    @property
    def row_numbers(self) -> np.ndarray:
        """Where each row in use stands in the file, as `place` counts."""
        return np.asarray(self._in_use._lines)

    def is_numeric(self, column: str) -> bool:
        """Whether the column holds numbers or yes and no. Codes such as 007 are names."""
        return self._converter.is_numeric(self._cells[self.column(column)])

    def numbers(self, column: str, *, gaps: bool = False, writable: bool = True) -> np.ndarray:
        """A column as finite floats. With `gaps`, a cell that says "no value" is NaN.

        Args:
            column: Its name.
            gaps: Whether a cell may have no value.
            writable: False may save a copy.
        """
        return self._in_use._values(column, "number", gaps).rechunk().to_numpy(writable=writable)

    def names(self, column: str, *, gaps: bool = False) -> np.ndarray:
        """A column as an array of str objects. With `gaps`, an empty cell is "(empty)".

        Args:
            column: Its name.
            gaps: Whether a cell may be empty.
        """
        return self._in_use._values(column, "name", gaps).to_numpy()

    def categories(self, column: str, *, gaps: bool = False) -> tuple[list[str], np.ndarray]:
        """A column's distinct names in sorted order, and each row's index into them."""
        table, column = self._in_use, self.column(column)
        names = table._values(column, "name", gaps)
        if names.dtype not in (pl.Categorical, pl.Enum):
            names = names.cast(pl.Enum(names.unique()))
            if not table._converted[column, "name"].has_nulls():
                table._converted[column, "name"] = names  # to look up its text only once
        distinct = names.unique()
        distinct = distinct.gather(distinct.cast(pl.String).arg_sort())
        stored = distinct.to_physical().to_numpy()
        ranks = np.zeros(int(stored.max()) + 1, np.int32)
        ranks[stored] = np.arange(len(stored))
        return distinct.to_list(), ranks[names.to_physical().to_numpy()]

    def combinations(self, columns: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """The same for columns taken together, with names such as "student / (empty)"."""
        if len(columns) == 1:
            return self.categories(columns[0], gaps=True)
        found, codes = [tuple[str, ...]()], np.zeros(self.rows, np.int64)
        for column in columns:
            names, own = self.categories(column, gaps=True)
            pairs = codes * len(names) + own
            codes = renumbered(pairs)
            distinct = np.zeros(codes.max() + 1, np.int64)
            distinct[codes] = pairs
            found = [(*found[at // len(names)], names[at % len(names)]) for at in distinct.tolist()]
        joined = list(map(" / ".join, found))
        if len(set(joined)) < len(joined):  # Some cell holds the separator.
            joined = [" / ".join(map(repr, each)) for each in found]
        return joined, codes

    def times(self, column: str, *, gaps: bool = False) -> np.ndarray:
        """A column as seconds: since 1970 in UTC for dates, and as they stand for numbers.

        Args:
            column: Its name.
            gaps: Whether a cell may have no value, which is then NaN.
        """
        return self._in_use._values(column, "time", gaps).to_numpy(writable=True)

    def cells(self, column: str) -> pl.Series:
        """A column as it was read, for lists and other values that need no conversion."""
        return self._in_use._cells[self.column(column)]

    def blanks(self, column: str) -> np.ndarray:
        """Which cells are empty, or hold what a database writes for that, such as NULL."""
        return is_blank(self.cells(column)).to_numpy()

    def complete(
        self, *, numbers: Iterable[str] = (), names: Iterable[str] = (), times: Iterable[str] = ()
    ) -> "Table":
        """The table with `missing` applied to just these columns. The others are still there.

        Args:
            numbers: The columns that will be used as numbers.
            names: Those that will be used as names.
            times: Those that will be used as times.
        """
        table = self._copy()
        used: dict[Kind, Iterable[str]] = {"number": numbers, "name": names, "time": times}
        for kind, columns in used.items():
            for column in [self.column(column) for column in columns]:
                if self.options.missing != "skip":
                    continue
                present = table._convert(column, kind).is_not_null().to_numpy()
                table = table._where(present, f"with no {kind} in {shown(column)}")
        return table

    def with_missing(self, rule: str) -> "Table":
        """The same rows under another `missing` rule, which only `complete` then applies."""
        return self.with_options(missing=rule)

    def with_options(self, **changes: Any) -> "Table":
        """The same rows under other options. Only `complete` then applies `missing`."""
        table = self._copy()
        table.options = self.options.model_copy(update=changes)
        table._converter = self._converter.with_options(table.options)
        return table

    def where(self, kept: np.ndarray, why: str) -> "Table":
        """The table with only the `kept` rows. A note counts the rest, as "rows `why`"."""
        return self._in_use._where(kept, why)

    def taken(self, kept: np.ndarray) -> "Table":
        """The table with only the `kept` rows, and no note."""
        return self._in_use._taken(kept)

    def replaced(self, columns: Mapping[str, pl.Series]) -> "Table":
        """The table with these columns added, or put in place of those so named."""
        table = self._in_use._copy()
        table._cells = table._cells.with_columns(c.alias(name) for name, c in columns.items())
        table._converted = {key: c for key, c in table._converted.items() if key[0] not in columns}
        return table

    def renamed(self, names: Sequence[str]) -> "Table":
        """The table with these names for its columns, by position."""
        if len(names) != len(self.columns):
            raise InvalidInput(
                f"{self.name} has {len(self.columns)} columns, but data.columns names "
                f"{len(names)}. Name them all, in order."
            )
        table = self._copy()
        table._cells = table._cells.rename(dict(zip(self.columns, names, strict=True)))
        table._notes = [note for note in self._notes if "has no header" not in note]
        table._converted = {}
        return table

    def filled(self, column: str, rows: np.ndarray, value: str | float) -> "Table":
        """The table with a name or a number in the cells of a column that `rows` marks."""
        column, kept = self.column(column), pl.Series(~rows)
        text = pl.Series([value if isinstance(value, str) else f"{value:.15g}"])
        table = self.replaced(
            {column: self._converter.text(self.cells(column)).zip_with(kept, text)}
        )
        if not isinstance(value, str):  # Its text might not read alike beside "1,5" or "yes".
            numbers = self._in_use._convert(column, "number")
            table._converted[column, "number"] = numbers.zip_with(kept, pl.Series([float(value)]))
        return table

    def as_flag(self, column: str, values: Sequence[str] | None) -> "Table":
        """The table with a column as 1 where it holds one of `values` (if None, anything)."""
        if values is None:
            return self.replaced({self.column(column): pl.Series(~self.blanks(column))})
        names, codes = self.categories(column, gaps=True)
        known, wanted = [name.casefold() for name in names], [each.casefold() for each in values]
        if not (marked := np.isin(known, wanted)).any():
            raise InvalidInput(
                f"{self.name}: no row has {shown(list(values))} in column {shown(column)}. "
                f"{suggestion(''.join(values[:1]), names)}"
            )
        return self.replaced({self.column(column): pl.Series(marked[codes])})

    def noting(self, fact: str) -> "Table":
        """The table with one more note."""
        table = self._in_use._copy()
        table._notes.append(f"{self.name}: {fact}")
        return table

    def warning(self, fact: str) -> "Table":
        """The table with one more warning."""
        table = self._in_use._copy()
        table._warnings += (f"{self.name}: {fact}",)
        return table

    def _copy(self) -> "Table":
        table = copy(self)
        table.__dict__.pop("_without_gaps", None)
        table._gaps_decided, table._notes = True, list(self._notes)
        return table

    def _taken(self, kept: np.ndarray) -> "Table":
        table, lines, mask = self._copy(), self._lines, pl.Series(kept)
        rows = np.flatnonzero(kept)
        table._lines = rows + lines.start if isinstance(lines, range) else lines[rows]
        table._cells = self._cells.filter(mask)
        table._converted = {key: values.filter(mask) for key, values in self._converted.items()}
        return table

    def _where(self, kept: np.ndarray, why: str) -> "Table":
        if kept.all():
            return self
        if not kept.any():
            raise InvalidInput(f"{self.name} has no rows left without those {why}.")
        table, dropped = self._taken(kept), int((~kept).sum())
        table._left_out += (LeftOut(dropped, len(kept), why),)
        first = f"(the first is row {self._lines[kept.argmin()]})"
        return table.noting(f"left out {counted(dropped, 'row')} {why} {first}.")

    @property
    def _in_use(self) -> "Table":
        return self if self._gaps_decided else self._without_gaps

    @cached_property
    def _without_gaps(self) -> "Table":
        used = [
            column for column in self.columns if self._converter.has_values(self._cells[column])
        ]
        numbers = [column for column in used if self.is_numeric(column)]
        return self.complete(numbers=numbers, names=[c for c in used if c not in numbers])

    def _place(self, index: int, column: str) -> str:
        return f"{self.name}, row {self._lines[index]}, column {shown(column)}"

    def _convert(self, column: str, kind: Kind) -> pl.Series:
        """The column's values, with null wherever there is none."""
        if (column, kind) not in self._converted:
            convert = getattr(self._converter, f"{kind}s")
            try:
                self._converted[column, kind] = convert(self._cells[column])
            except CellError as error:
                raise InvalidInput(f"{self._place(error.index, column)}: {error}") from None
        return self._converted[column, kind]

    def _values(self, column: str, kind: Kind, gaps: bool) -> pl.Series:
        column = self.column(column)
        values = self._convert(column, kind)
        if not values.has_nulls():
            return values
        bad, filler = values.is_null(), EMPTY_NAME if kind == "name" else 0.0
        if gaps and kind == "name":
            return values.fill_null(filler)
        if gaps and self.options.missing == "refuse":
            bad &= self._cells[column].is_not_null()
            bad = bad & ~self._converter.gaps(self._cells[column]) if bad.any() else bad
        if gaps and (self.options.missing != "refuse" or not bad.any()):
            return values
        if self.options.missing == "zero" and kind != "time" and not bad.all():
            cells = counted(values.null_count(), "cell")
            self._notes.append(f"{self.name}: {cells} of {shown(column)} read as {filler!r}.")
            return values.fill_null(filler)
        index = bad.arg_true()[0]
        cell = self._cells[column][index]
        cause = "the cell is empty"
        if cell is not None and str(cell).strip():
            cause = f"{shown(cell)} is not a {kind}"
        remedy = f"Fix the cell, or set {setting('missing', 'skip')}."
        if bad.all() or self.options.missing != "refuse":
            remedy = f"Use a column that holds only {kind}s."
        raise InvalidInput(f"{self._place(index, column)}: {cause}. {remedy}")
