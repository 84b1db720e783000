"""One column as numbers, names or times. What the file leaves ambiguous is refused."""

from copy import copy
from functools import cached_property

import polars as pl

from quietarm._checks import shown
from quietarm.tables.names import clean_names, merged_names
from quietarm.tables.numbers import Readings, is_gap, plain_numbers, readings, tidy
from quietarm.tables.options import ReadOptions, setting
from quietarm.tables.times import clock_seconds, from_count, from_digits, likely_unit, time_readings

_SAMPLE_CELLS = 50_000


class CellError(Exception):
    """A cell, by its index, that cannot be read without a guess."""

    def __init__(self, cells: pl.Series, where: pl.Series, message: str) -> None:
        self.index: int = where.arg_true()[0]
        super().__init__(f"{shown(cells[self.index])} {message}")


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(cells.name, [None] * cells.len(), dtype=pl.String)
    return cells.cast(pl.String)


def _is_typed_number(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype == pl.Boolean


def _durations(cells: pl.Series) -> pl.Series | None:
    """The seconds in a column of durations, or None if it holds something else."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.Time:
        return cells.to_physical() / 1e9
    if cells.dtype != pl.String or not (head := cells.head(1000)).str.contains(":").any():
        return None
    found = clock_seconds(head, whole=True).count()
    return clock_seconds(cells, whole=True) if found > (~is_gap(head)).sum() / 2 else None


def _counts(cells: pl.Series, distinct: pl.Series) -> pl.Series:
    return distinct.replace_strict(*_as_text(cells).rename("cell").value_counts())


class Converter:
    """Converts the columns of one table, which settle each other's decimal mark.

    Each method gives null for a cell that holds no such value.
    """

    def __init__(
        self, cells: pl.DataFrame, options: ReadOptions, usual_decimal: str | None
    ) -> None:
        self._sample = cells.head(max(_SAMPLE_CELLS // cells.width, 20))
        self._options, self._usual_decimal = options, usual_decimal
        self.notes: list[str] = []

    def with_options(self, options: ReadOptions) -> "Converter":
        """A converter of the same table, which shares these notes."""
        other = copy(self)
        other._options = options
        return other

    @cached_property
    def decimal(self) -> str | None:
        """The table's decimal mark, from the option, its cells or its format."""
        if self._options.decimal:
            return self._options.decimal
        text = [column for column in self._sample if column.dtype == pl.String]
        with_commas = [column for column in text if column.str.contains(",", literal=True).any()]
        if self._usual_decimal and not with_commas:
            return self._usual_decimal
        marks: set[str] = set()
        for column in text:
            if column.str.contains("[0-9][.,][0-9]").any() and self.is_numeric(column):
                marks |= readings(column.unique()).marks()
        return marks.pop() if len(marks) == 1 else None

    def text(self, cells: pl.Series) -> pl.Series:
        """The cells as a file of text would hold them."""
        text = _as_text(cells)
        return text.str.strip_suffix(".0") if cells.dtype.is_float() else text

    def gaps(self, cells: pl.Series) -> pl.Series:
        """Which cells say that they have no number."""
        return is_gap(_as_text(cells))

    def has_values(self, cells: pl.Series) -> bool:
        """Whether any cell holds a single value."""
        return cells.dtype == pl.Duration or bool((tidy(_as_text(cells)) != "").any())

    def is_numeric(self, cells: pl.Series) -> bool:
        """Whether nearly all values are numbers, so that the rest are slips and not names."""
        if _is_typed_number(cells) or _durations(cells.head(1000)) is not None:
            return True
        text = _as_text(cells).gather_every(max(cells.len() // _SAMPLE_CELLS, 1))
        if text.str.contains(r"""^\s*(?:'|=")?0[0-9]+"?\s*$""").any():
            return False
        if plain_numbers(text) is not None:
            return True
        counts = text.rename("text").value_counts()
        counts = counts.filter(~is_gap(counts["text"]))
        numbers = counts.filter(readings(counts["text"]).either().is_not_null())
        total = int(counts["count"].sum())
        slips = total - int(numbers["count"].sum())
        return slips < total / 2 and slips <= max(1, total / 100)

    def numbers(self, cells: pl.Series) -> pl.Series:
        """Finite floats."""
        if _is_typed_number(cells):
            # By way of text, a 32-bit 0.1 is 0.1 and not 0.10000000149.
            values = (cells.cast(pl.String) if cells.dtype == pl.Float32 else cells).cast(
                pl.Float64
            )
            return values if values.is_finite().all() else (values + 0 * values).fill_nan(None)
        if (seconds := _durations(cells)) is not None:
            self.notes.append(f"Column {shown(cells.name)} holds durations, read as seconds.")
            return seconds
        cells = _as_text(cells)
        if self.decimal == "." and (plain := plain_numbers(cells)) is not None:
            return plain
        distinct = cells.unique(maintain_order=True)
        try:
            values = self._written_numbers(distinct, readings(distinct))
        except CellError as error:
            error.index = (cells == distinct[error.index]).arg_true()[0]
            raise
        return cells.replace_strict(distinct, values, return_dtype=pl.Float64)

    def _written_numbers(self, cells: pl.Series, read: Readings) -> pl.Series:
        is_number = read.either().is_not_null()
        currencies = read.currency.filter(is_number).drop_nulls()
        if currencies.n_unique() > 1:
            other = is_number & (read.currency != currencies[0])
            raise CellError(cells, other, "is in another currency than those above. Convert it.")
        bare = is_number & ~read.percent & (read.either().abs() > 1)
        if (read.percent & is_number).any() and bare.any():
            raise CellError(cells, bare, "has no percent sign, though others do. Add or drop them.")
        if self._options.decimal:
            return read.point if self._options.decimal == "." else read.comma
        marks = read.marks()
        mark = (marks.pop() if len(marks) == 1 else None) if marks else self.decimal
        if mark is None and (differ := read.point != read.comma).any():
            index = differ.arg_true()[0]
            raise CellError(
                cells,
                differ,
                f"could be {read.point[index]:g} or {read.comma[index]:g}. For the first, set "
                f"{setting('decimal', '.')}; for the second, {setting('decimal', ',')}.",
            )
        return read.comma.fill_null(read.point) if mark == "," else read.either()

    def names(self, cells: pl.Series) -> pl.Series:
        """Text, spelt one way where a spreadsheet would have spelt it another."""
        text = cells.fill_nan(None) if cells.dtype.is_float() else cells
        text = text if text.dtype == pl.Categorical else _as_text(text)
        distinct = text.unique().cast(pl.String)
        names = clean_names(distinct)
        if cells.dtype.is_float():
            names = names.str.strip_suffix(".0")
        if not self._options.exact_names:
            given, names = names, merged_names(names, lambda: _counts(text, distinct))
            if names.n_unique() < given.n_unique():
                odd, usual = min(
                    pair for pair in zip(given, names, strict=True) if len({*pair}) > 1
                )
                self.notes.append(
                    f"Column {shown(cells.name)}: spellings such as {shown(odd)} were read as "
                    f"{shown(usual)}. To keep them apart, set {setting('exact_names', True)}."
                )
        if names.equals(distinct) and not names.has_nulls():
            return text
        return _as_text(text).replace_strict(distinct, names, return_dtype=pl.String)

    def times(self, cells: pl.Series) -> pl.Series:
        """Seconds."""
        if (seconds := _durations(cells)) is not None:
            return seconds.fill_null(clock_seconds(_as_text(cells), whole=False))
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.dt.epoch("us") / 1e6
        if self.is_numeric(cells):
            return self._counted_times(cells)
        day, month = time_readings(_as_text(cells))
        if self._options.day_first is not None:
            return day if self._options.day_first else month
        if day.null_count() == month.null_count() and (differ := day != month).any():
            raise CellError(
                cells,
                differ,
                f"could give the day or the month first. Set {setting('day_first', True)} or "
                f"{setting('day_first', False)}.",
            )
        return day if day.null_count() < month.null_count() else month

    def _counted_times(self, cells: pl.Series) -> pl.Series:
        values = self.numbers(cells)
        if (dates := from_digits(values)) is not None and self._options.time_unit in (None, "days"):
            self.notes.append(f"Column {shown(cells.name)} was read as year, month and day.")
            return dates
        unit = self._options.time_unit or likely_unit(values)
        if unit == "days" and not self._options.time_unit:
            raise CellError(
                cells,
                values.is_not_null(),
                f"could be seconds or a spreadsheet's date. Set {setting('time_unit', 's')} or "
                f"{setting('time_unit', 'days')}.",
            )
        if unit != "s" and not self._options.time_unit:
            self.notes.append(f"Column {shown(cells.name)} was read as {unit} since 1970.")
        return from_count(values, unit)
