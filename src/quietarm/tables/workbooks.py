"""One sheet of an Excel or OpenDocument workbook, as a grid of cells."""

import io
import zipfile
import zlib
from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.tables.extents import check_workbook
from quietarm.tables.files import check_shape
from quietarm.tables.grid import Grid
from quietarm.tables.layout import SAMPLE_ROWS, find_layout
from quietarm.tables.options import ReadOptions, setting

_DAMAGED = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ExpatError, ParseError)
# A workbook holds a duration as a date in the first year of its calendar.
_FIRST_YEAR = r"^(?:1899|1900|1904)-\d\d-\d\d "


def _load(book: Any, sheet: str, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _chosen_sheet(book: Any, name: str, wanted: str | None) -> str:
    sheets: list[str] = book.sheet_names
    if wanted is not None:
        for sheet in sheets:
            if sheet.strip().casefold() == wanted.strip().casefold():
                return sheet
        raise InvalidInput(f"{name} has no sheet {shown(wanted)}. {suggestion(wanted, sheets)}")
    if len(sheets) == 1:
        return sheets[0]
    loaded = [_load(book, sheet, "string") for sheet in sheets]
    filled = [sheet for sheet in loaded if sheet.height > 1 and sheet.visible == "visible"]
    tables = [sheet.name for sheet in filled if sheet.width > 1] or [s.name for s in filled]
    if len(tables) > 1:
        raise InvalidInput(
            f"{name} has tables on the sheets {', '.join(map(shown, tables[:20]))}. "
            f"Choose one, as in {setting('sheet', tables[0])}."
        )
    return (tables or sheets)[0]


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The text of a column, with the digits restored that the library rounds away."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).rename(text.name)


def _as_clock(text: pl.Series, durations: pl.Series) -> pl.Series:
    """A column of durations as h:mm:ss, which is how a spreadsheet would export it."""
    if not (durations.abs() < timedelta(days=366)).all():
        return text
    length = pl.col(durations.name).dt.total_milliseconds()
    hours, rest = length.abs() // 3_600_000, length.abs() % 3_600_000
    sign = pl.when(length < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    minutes = (rest * 1_000_000).cast(pl.Time).dt.to_string("%M:%S%.f")
    clock = durations.to_frame().select(pl.format("{}{}:{}", sign, hours, minutes)).to_series()
    return clock.fill_null(text).rename(text.name)


def read_workbook(data: bytes, name: str, options: ReadOptions) -> Grid:
    """The cells of the one sheet with a table, or of the sheet that the options name."""
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_workbook(archive, name, options.sheet)
        book = fastexcel.read_excel(data)
        sheet = _chosen_sheet(book, name, options.sheet)
        text = _load(book, sheet, "string")
        check_shape(name, text.height, text.width)
        pairs = zip(text.to_polars(), _load(book, sheet, "float").to_polars(), strict=True)
        columns = [_exact(*pair) for pair in pairs]
        if any(column.str.contains(_FIRST_YEAR).any() for column in columns):
            columns = list(map(_as_clock, columns, _load(book, sheet, "duration").to_polars()))
    except InvalidInput:
        raise
    except (*_DAMAGED, LookupError, ValueError, StopIteration, RuntimeError):
        raise InvalidInput(
            f"{name} is not a workbook that can be opened: it may be damaged, locked with a "
            "password, or an archive. Save it again as .xlsx or CSV."
        ) from None
    skipped = options.skip_rows or 0
    cells = pl.DataFrame(columns)[skipped:]
    sample = cells.head(SAMPLE_ROWS).fill_null("").rows()
    layout = find_layout(sample, name, options)
    titles = skipped + sum(bool("".join(row).strip()) for row in sample[: layout.start])
    cells = cells[layout.start :]
    cells = cells.select(column for column in cells if column.null_count() < cells.height)
    lines = np.arange(cells.height) + skipped + layout.start + 1
    return Grid(cells, lines, layout, titles, usual_decimal=".")
