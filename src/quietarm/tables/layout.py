"""Where a table starts in a grid of text, and whether its first row holds names."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.tables.numbers import is_gap, readings
from quietarm.tables.options import ReadOptions, setting

SAMPLE_ROWS = 300
_MOST_TITLE_ROWS = 30
_TIME = r"^\s*(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|-?\d{1,6}:\d\d|\d{1,2}[ -]\p{L}{3,9}[ -]\d{2,4})"


class Layout(NamedTuple):
    """The index of the table's first row, whether that is a header, and whether units follow it."""

    start: int
    header: bool
    units: bool


class _Row(NamedTuple):
    """A row's non-empty cells by column, and which columns hold numbers or times, or words."""

    cells: dict[int, str]
    values: set[int]
    words: set[int]


def _classified(grid: Sequence[Sequence[str]]) -> list[_Row]:
    filled = [{i: cell.strip() for i, cell in enumerate(row) if cell.strip()} for row in grid]
    texts = pl.Series(list({cell for row in filled for cell in row.values()}), dtype=pl.String)
    is_value = readings(texts).either().is_not_null() | texts.str.contains(_TIME)
    # A single letter is as likely to be a column's name as to mean yes or no.
    is_value &= ~texts.str.contains(r"^\p{L}$")
    values, words = set(texts.filter(is_value)), set(texts.filter(~is_value & ~is_gap(texts)))
    return [
        _Row(
            row,
            {i for i, cell in row.items() if cell in values},
            {i for i, cell in row.items() if cell in words},
        )
        for row in filled
    ]


def _value_columns(rows: list[_Row]) -> set[int]:
    """The columns that hold numbers or times, judged away from any title."""
    body = [row for row in rows if row.cells]
    body = body[min(len(body) // 2, _MOST_TITLE_ROWS) :]
    return {
        column
        for column in set().union(*(row.values for row in body))
        if sum(column in row.values for row in body) >= sum(column in row.words for row in body)
    }


def _recurring(row: _Row, below: list[_Row]) -> set[int]:
    """The columns in which this row's word comes again further down, as data does."""
    others = [other.cells for other in below if other.cells != row.cells]
    return {i for i in row.words if any(other.get(i) == row.cells[i] for other in others)}


def _start(rows: list[_Row], typed: set[int]) -> int:
    """The first row that is not a title, an export's details or a row of group names."""
    top = [index for index, row in enumerate(rows) if row.cells][:_MOST_TITLE_ROWS]
    fills = sorted(len(row.cells) for row in rows if row.cells)
    usual = fills[len(fills) * 3 // 4]

    def heads(index: int) -> bool:
        row = rows[index]
        is_names = bool(typed & row.words) and not row.values
        return is_names and len(row.cells) >= usual - 1 and not _recurring(row, rows[index + 1 :])

    if not typed:
        least = max(usual - 1, usual // 2 + 1)
        return next((index for index in top if len(rows[index].cells) >= least), top[0])
    after_gap = [index for index in top[1:-1] if not rows[index - 1].cells and heads(index)]
    if after_gap and (not heads(top[0]) or len(rows[top[0]].cells) < usual or usual <= 2):
        top = top[top.index(after_gap[0]) :]
    data = [i for i in top if rows[i].values & typed and len(rows[i].cells) > usual / 2]
    first = data[0] if data else top[-1]
    above = [index for index in top if index < first]
    if not above:
        return first
    best = max(above, key=lambda index: len(set(rows[index].cells.values())))
    return best if len(rows[best].cells) > usual / 2 else first


def _has_header(first: _Row, below: list[_Row], typed: set[int]) -> bool | None:
    """Whether the first row holds names, or None if the file does not say."""
    recurring = _recurring(first, below)
    if not first.values:
        return bool(typed & first.words) or len(recurring) <= len(first.words) / 2
    numbers = [
        pl.Series([first.cells[i]]).cast(pl.Float64, strict=False)[0] for i in sorted(first.values)
    ]
    if first.words & typed:
        rising = None not in numbers and all(a < b for a, b in pairwise(numbers))
        leads = min(first.cells) in first.words
        return True if leads and (rising or len(first.words) > len(numbers)) else None
    whole = all(number is not None and number.is_integer() for number in numbers)
    counts = whole and len(numbers) >= 3 and all(b - a == 1 for a, b in pairwise(numbers))
    if recurring:
        return False
    if first.words:
        return True if counts or not first.values & typed else None
    return None if counts else False


def _starts_with_units(body: list[_Row], typed: set[int]) -> bool:
    """Whether the first row has only words or dashes over the numbers, and nothing like data."""
    if len(body) < 2 or body[0].values or not body[0].cells.keys() & typed:
        return False
    words = {column: body[0].cells[column] for column in body[0].words}
    return len(body[1].cells) > 1 and all(
        word[0] in "([" or (column in typed and not any(map(str.isdigit, word)))
        for column, word in words.items()
    )


def find_layout(grid: Sequence[Sequence[str]], name: str, options: ReadOptions) -> Layout:
    """Lay out a table from its first rows, those that `skip_rows` names already left out."""
    rows = _classified(grid)
    filled = [index for index, row in enumerate(rows) if row.cells]
    if not filled:
        raise InvalidInput(f"{name} has no rows{' after those skipped' * bool(options.skip_rows)}.")
    typed = _value_columns(rows)
    fixed = options.skip_rows is not None or options.header is False
    start = filled[0] if fixed else _start(rows, typed)
    header = options.header
    if header is None:
        header = _has_header(rows[start], rows[start + 1 :], typed)
    if header is None:
        first, row = rows[start], start + 1 + (options.skip_rows or 0)
        other = (
            f"If it is no part of the table, set {setting('skip_rows', row)}."
            if first.words & typed
            else f"If it is data, set {setting('header', False)}."
        )
        raise InvalidInput(
            f"{name}, row {row}: {shown(', '.join(first.cells.values()))} is not plainly a header "
            f"or data. {other} If it names the columns, set {setting('header', True)}."
        )
    return Layout(start, header, header and _starts_with_units(rows[start + 1 :], typed))
