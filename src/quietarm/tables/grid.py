"""From a grid of text to a table: names for the columns, and no rows that are not data."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import counted
from quietarm.errors import InvalidInput
from quietarm.tables.layout import Layout
from quietarm.tables.numbers import readings, tidy
from quietarm.tables.options import ReadOptions, setting
from quietarm.tables.table import LeftOut, Table

TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|sum|summe|gesamt|totaal|somme)\s*:?")


@dataclass(frozen=True)
class Grid:
    """Text cells from a table's first row on.

    `lines` numbers the rows as the user's editor does. `titles` counts the rows left out above
    them. `widths` is each row's number of cells, where rows may differ. `usual_decimal` is the mark
    that the format implies, unless cells show otherwise.
    """

    cells: pl.DataFrame
    lines: np.ndarray
    layout: Layout
    titles: int
    widths: np.ndarray | None = None
    usual_decimal: str | None = None
    separator: str = ","


def column_names(header: list[str]) -> list[str]:
    """Distinct names. Twins are both numbered, so that neither is taken for the other."""
    names = pl.Series(header, dtype=pl.String).str.normalize("NFC")
    spaced = tidy(names).str.replace_all(r"\s+", " ")
    given = [name or f"column{place}" for place, name in enumerate(spaced, 1)]
    while twins := {name for name, count in Counter(given).items() if count > 1}:
        given = [f"{name} ({i})" if name in twins else name for i, name in enumerate(given, 1)]
    return given


def _filled(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.len_bytes().fill_null(0) > 0


def _rows_where_all(cells: pl.DataFrame, wanted: list[str]) -> np.ndarray:
    """The indices of rows that read `wanted`. Each column narrows the search in the next."""
    first = cells.to_series()
    if wanted[0]:
        found = (first == wanted[0]).arg_true()
    else:  # Empty text, and text that starts with a space, sort before "!".
        found = (first < "!").fill_null(True).arg_true()
    for column, text in zip(cells, wanted, strict=True):
        if found.len():
            found = found.filter(tidy(column.gather(found)) == text.strip())
    return found.to_numpy()


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """Whether the last row is labelled as a total, and some cell in it is its column's sum."""
    if cells.height < 3 or not any(TOTAL.fullmatch((c or "").strip()) for c in cells.row(-1)):
        return False
    for column in cells:
        for values in readings(column)[:2]:
            total = values[-1]
            if total and abs(float(values[:-1].sum()) - total) <= 0.005 * abs(total):
                return True
    return False


def _footer(grid: Grid, kept: np.ndarray, width: int) -> np.ndarray:
    """The indices of closing remarks: rows of one cell, after an empty row, at the very end."""
    tail = np.flatnonzero(kept[-20:]) + max(len(kept) - 20, 0)
    for index in tail[::-1]:
        if width < 3 or sum(bool((cell or "").strip()) for cell in grid.cells.row(int(index))) > 1:
            break
        if index > 1 and not kept[index - 1]:
            return tail[tail >= index]
    return tail[:0]


def _width(grid: Grid, kept: np.ndarray) -> int:
    """The number of columns, less those at the end that have no name and hardly a value."""
    width = grid.cells.width
    while width > 1:
        filled = _filled(grid.cells[:1000, width - 1]).to_numpy()
        beyond_header = grid.layout.header and grid.widths is not None and width > grid.widths[0]
        if filled[0] or (not beyond_header and filled.sum() > kept[:1000].sum() / 2):
            break
        usual = grid.widths is None or width <= np.median(grid.widths[kept])
        if not grid.layout.header and usual and _filled(grid.cells[:, width - 1]).any():
            break
        width -= 1
    return width


def _ragged(grid: Grid, width: int, options: ReadOptions) -> np.ndarray:
    """Which rows have values past the last column, or stop before it."""
    ragged = np.zeros(grid.cells.height, bool)
    for column in grid.cells.get_columns()[width:]:
        ragged |= _filled(column).to_numpy()
    if grid.widths is not None and options.missing != "zero":
        ragged |= grid.widths < width
    return ragged


def table_from_grid(grid: Grid, name: str, options: ReadOptions, notes: list[str]) -> Table:
    """Name the columns and leave out what is not data, with a note for each kind."""
    kept = np.ones(grid.cells.height, bool)
    kept[_rows_where_all(grid.cells, [""] * grid.cells.width)] = False
    last = len(kept) - int(np.argmax(kept[::-1]))
    left_out = {"above the table": grid.titles, "with no cells filled": last - int(kept.sum())}
    width = _width(grid, kept)
    footer = _footer(grid, kept, width)
    kept[footer], left_out["of remarks below the table"] = False, len(footer)
    cells = grid.cells[:, :width]
    header = [cell or "" for cell in cells.row(0)] if grid.layout.header else [""] * width
    if grid.layout.header:
        repeats = _rows_where_all(cells, header)
        kept[repeats], kept[0] = False, False
        left_out["repeating the header"] = max(len(repeats) - 1, 0)
        if grid.layout.units:
            kept[1], left_out["of units below the header"] = False, 1
    else:
        notes.append(f"{name} has no header, so its columns are column1 to column{width}.")
    ragged = _ragged(grid, width, options) & kept
    if ragged.any() and options.missing != "skip":
        raise InvalidInput(
            f"{name}, row {grid.lines[ragged.argmax()]}: its cells do not line up with the table's "
            f"{width} columns ({counted(int(ragged.sum()), 'such row')} in all). Fix the row, or "
            f"set {setting('missing', 'skip')}."
        )
    kept &= ~ragged
    lost = LeftOut(int(ragged.sum()), int((kept | ragged).sum()), "with too many or too few cells")
    left_out[lost.why] = lost.rows
    cells.columns = column_names(header)
    if kept[1:].all():  # Slicing copies nothing.
        cells, lines = cells[int(not kept[0]) :], grid.lines[int(not kept[0]) :]
    else:
        cells, lines = cells.filter(kept), grid.lines[kept]
    if _ends_with_totals(cells):
        cells, lines, left_out["of totals"] = cells[:-1], lines[:-1], 1
    notes += [f"{name}: left out {counted(n, 'row')} {why}." for why, n in left_out.items() if n]
    origin: dict[str, Any] = {"lines": lines, "notes": notes, "left_out": [lost] * bool(lost.rows)}
    return Table(cells, name, options, usual_decimal=grid.usual_decimal, **origin)
