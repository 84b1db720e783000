"""One sheet of an Excel or OpenDocument workbook, as a grid of cells."""

import io
import zipfile
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.tables.files import check_bytes, check_shape
from quietarm.tables.grid import Grid
from quietarm.tables.layout import SAMPLE_ROWS, find_layout
from quietarm.tables.options import ReadOptions, setting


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


def read_workbook(data: bytes, name: str, options: ReadOptions) -> Grid:
    """The cells of the one sheet with a table, or of the sheet that the options name."""
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_bytes(name, sum(member.file_size for member in archive.infolist()))
        book = fastexcel.read_excel(data)
        sheet = _chosen_sheet(book, name, options.sheet)
        text = _load(book, sheet, "string")
        check_shape(name, text.height, text.width)
        columns = zip(text.to_polars(), _load(book, sheet, "float").to_polars(), strict=True)
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InvalidInput(
            f"{name} is not a workbook that can be opened: it may be damaged, locked with a "
            "password, or an archive. Save it again as .xlsx or CSV."
        ) from None
    skipped = options.skip_rows or 0
    cells = pl.DataFrame([_exact(*pair) for pair in columns])[skipped:]
    sample = cells.head(SAMPLE_ROWS).fill_null("").rows()
    layout = find_layout(sample, name, options)
    titles = skipped + sum(bool("".join(row).strip()) for row in sample[: layout.start])
    cells = cells[layout.start :]
    cells = cells.select(column for column in cells if column.null_count() < cells.height)
    lines = np.arange(cells.height) + skipped + layout.start + 1
    return Grid(cells, lines, layout, titles, usual_decimal=".")
